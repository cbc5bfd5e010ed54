"""A Yee step for one column, through its materials and the CPML.

    Z₀Hⁿ⁺¹ᐟ² = Z₀Hⁿ⁻¹ᐟ² − (cΔt / μ_r) ∇×Eⁿ
    Eⁿ⁺¹ = Ca Eⁿ + Cb (cΔt ∇×Z₀Hⁿ⁺¹ᐟ² + Σ_poles J)

H takes its differences from the next node and E from the one before. Either way they are "neighbour minus
own", which supplies the opposite signs of the two laws, so both halves have one form.
"""

from typing import Any, NamedTuple

import numpy as np

from daskem.kernels.formulas import Value, add_curl, cpml_psi, debye_current, lossy_update
from daskem.kernels.layout import ELECTRIC, LANES, MAGNETIC, KernelCall, Tables
from daskem.kernels.processor import prefetch
from daskem.kernels.simd import (
    column_at,
    fma,
    inline,
    load,
    load_unaligned,
    next_level,
    one_level_down,
    spread,
    store,
)

# Prefetching the neighbour of a taller column would push that column out of the cache.
TALLEST_FETCHED = 1000


class CurlStencil(NamedTuple):
    """Where one half-step of column (i, j) finds its values in the state, and its rows of coefficients."""

    half: int
    i: int
    j: int
    start: int
    beside_x: int
    """The other field's y in the neighbour along x."""
    beside_y: int
    """Its x in the neighbour along y."""
    cpml_x: Any
    cpml_y: Any
    rows: int
    top: np.int64
    ahead: int
    """How far on the next column's values lie. Rows are too short for the processor to prefetch unasked."""


@inline
def active_columns(call: KernelCall, t: int, i: int) -> tuple[int, int]:
    """The range of j in row i that takes step t of a call. It may be empty."""
    bounds = call.active[t]
    j0, j1 = (
        max(bounds[2], max(bounds[4] - i, bounds[6] + i)),
        min(bounds[3], min(bounds[5] - i, bounds[7] + i)),
    )
    return j0, j1 if bounds[0] <= i < bounds[1] else j0


@inline
def find_stencil(tables: Tables, half: int, i: int, j: int) -> CurlStencil:
    """The stencil of the `ELECTRIC` or `MAGNETIC` half-step of column (i, j)."""
    n, column, electric = tables.height, column_at(tables, i, j), half == ELECTRIC
    # At the block's edge a column is its own neighbour: there lies an outer face, or halo to be discarded.
    east, north = min(i + 1, tables.along_x.shape[0] - 1), min(j + 1, tables.along_y.shape[0] - 1)
    other = 3 * n * (1 - half)
    return CurlStencil(
        half,
        i,
        j,
        column.start,
        column_at(tables, max(i - 1, 0) if electric else east, j).start + other + n,
        column_at(tables, i, max(j - 1, 0) if electric else north).start + other,
        np.int64(column.cpml_x),
        np.int64(column.cpml_y),
        column.e_rows if electric else column.h_rows,
        np.int64(column.e_top if electric else column.h_top),
        (column_at(tables, i, north).start - column.start) * (n <= TALLEST_FETCHED),
    )


@inline
def load_three(array: np.ndarray, start: int, k: int, length: int, which: int) -> Value:
    """Vectors from level k of the first (0) or second (1) three rows of a `length`, such as E's or H's."""
    row = 3 * which * length
    return (
        load(array, start, k, row),
        load(array, start, k, row + length),
        load(array, start, k, row + 2 * length),
    )


@inline
def load_beside_z(state: np.ndarray, tables: Tables, s: CurlStencil, k: int) -> Value:
    """The other field's x and y, a level up for H's update and a level down for E's."""
    row = 3 * tables.height - 1 if s.half == ELECTRIC else 1
    return load_unaligned(state, s.start, k, row), load_unaligned(state, s.start, k, row + tables.height)


@inline
def through_cpml(
    state: np.ndarray, start: int, k: int, apart: int, one: Value, other: Value, a: Value, b: Value
) -> Value:
    """Both differences along an axis as the CPML makes them, δF + ψ, with two rows of ψ from `start`."""
    psi_one = cpml_psi(load(state, start, k, 0), one, a, b)
    psi_other = cpml_psi(load(state, start, k, apart), other, a, b)
    store(state, start, k, 0, psi_one)
    store(state, start, k, apart, psi_other)
    return one + psi_one, other + psi_other


@inline
def differences(
    state: np.ndarray, tables: Tables, s: CurlStencil, k: int, other: Value, beside_z: Value
) -> Value:
    """The other field's six signed differences, two for each component of its curl. Advances the CPML."""
    n, half = tables.height, s.half
    x, y, z = other
    prefetch(state, s.beside_x + s.ahead, 2 * k)
    z_over_x, y_over_x = load(state, s.beside_x, k, n) - z, y - load(state, s.beside_x, k, 0)
    x_over_y, z_over_y = load(state, s.beside_y, k, 0) - x, z - load(state, s.beside_y, k, 2 * n)
    y_over_z, x_over_z = beside_z[1] - y, x - beside_z[0]
    if s.cpml_x != 0:
        psi, row = s.start + s.cpml_x + 2 * n * half, tables.along_x[np.uint64(s.i), half]
        prefetch(state, psi + s.ahead, 2 * k)
        a, b = spread(state, row[1]), spread(state, row[2])
        z_over_x, y_over_x = through_cpml(state, psi, k, n, z_over_x, y_over_x, a, b)
    if s.cpml_y != 0:
        psi, row = s.start + s.cpml_y + 2 * n * half, tables.along_y[np.uint64(s.j), half]
        prefetch(state, psi + s.ahead, 2 * k)
        a, b = spread(state, row[1]), spread(state, row[2])
        x_over_y, z_over_y = through_cpml(state, psi, k, n, x_over_y, z_over_y, a, b)
    low, plain = tables.low_cpml_end, tables.high_cpml_start - tables.low_cpml_end
    # Unsigned, so that one test finds the levels both below and above the plain ones.
    if np.uint64(k - low) >= np.uint64(plain):
        psi, level = s.start + 6 * n + 2 * half * (n - plain), k if k < low else k - plain
        prefetch(state, psi + s.ahead, 2 * level)
        _, a, b = load_three(tables.along_z, 0, k, n, half)
        y_over_z, x_over_z = through_cpml(state, psi, level, n - plain, y_over_z, x_over_z, a, b)
    return y_over_z, z_over_y, z_over_x, x_over_z, x_over_y, y_over_x


@inline
def through_pole(
    state: np.ndarray, currents: int, rows: np.ndarray, weights: int, at: int, rate: Value, field: Value
) -> Value:
    """One Debye pole's current in one component, which is then advanced by a step."""
    current = load(state, currents, at, 0)
    store(state, currents, at, 0, debye_current(current, field, load(rows, weights, at, 0), rate))
    return current


@inline
def through_poles(
    state: np.ndarray, tables: Tables, s: CurlStencil, k: int, field: Value, curl: Value
) -> Value:
    """K + Σ_poles J for each component of E."""
    column, rows, weights = column_at(tables, s.i, s.j), tables.coefficients, s.rows + 6 * s.top
    currents, top = s.start + column.pole_currents, np.int64(column.pole_top)
    x, y, z = curl
    if k < top:
        for pole in range(len(tables.pole_rates)):
            at, rate = 3 * pole * top + k, spread(state, tables.pole_rates[pole])
            prefetch(state, currents + s.ahead, at + 2 * k)
            prefetch(state, currents + s.ahead, at + 2 * k + 2 * LANES)
            x = x + through_pole(state, currents, rows, weights, at, rate, field[0])
            y = y + through_pole(state, currents, rows, weights, at + top, rate, field[1])
            z = z + through_pole(state, currents, rows, weights, at + 2 * top, rate, field[2])
    return x, y, z


@inline
def update_field(
    state: np.ndarray, tables: Tables, s: CurlStencil, k: int, field: Value, signed: Value
) -> Value:
    """Store and return the field's new x, y and z, from its old ones and the `differences`."""
    n, half = tables.height, s.half
    x, y, z = field
    y_over_z, z_over_y, z_over_x, x_over_z, x_over_y, y_over_x = signed
    dx = spread(state, tables.along_x[np.uint64(s.i), half, 0])
    dy = spread(state, tables.along_y[np.uint64(s.j), half, 0])
    dz = load(tables.along_z, 0, k, 3 * half * n)
    if k >= s.top:
        x = add_curl(x, y_over_z, dz, z_over_y, dy)
        y = add_curl(y, z_over_x, dx, x_over_z, dz)
        z = add_curl(z, x_over_y, dy, y_over_x, dx)
    else:
        curl = (
            fma(y_over_z, dz, z_over_y * dy),
            fma(z_over_x, dx, x_over_z * dz),
            fma(x_over_y, dy, y_over_x * dx),
        )
        cb = load_three(tables.coefficients, s.rows, k, s.top, 0)
        if half == ELECTRIC:
            drive = through_poles(state, tables, s, k, field, curl)
            ca_less_one = load_three(tables.coefficients, s.rows, k, s.top, 1)
            x = lossy_update(x, drive[0], cb[0], ca_less_one[0])
            y = lossy_update(y, drive[1], cb[1], ca_less_one[1])
            z = lossy_update(z, drive[2], cb[2], ca_less_one[2])
        else:
            x, y, z = fma(cb[0], curl[0], x), fma(cb[1], curl[1], y), fma(cb[2], curl[2], z)
    row = 3 * half * n
    store(state, s.start, k, row, x)
    store(state, s.start, k, row + n, y)
    store(state, s.start, k, row + 2 * n, z)
    return x, y, z


@inline
def step_column(state: np.ndarray, tables: Tables, i: int, j: int) -> None:
    """A whole step of a column on the CPU, in one pass upwards: each vector's new H goes straight into E."""
    of_h, of_e = find_stencil(tables, MAGNETIC, i, j), find_stencil(tables, ELECTRIC, i, j)
    n, start = tables.height, of_h.start
    k, hx, hy = 0, spread(state, 0.0), spread(state, 0.0)
    while k < tables.levels:
        for line in range(3):
            prefetch(state, start + 2 * of_h.ahead, 6 * k + 2 * LANES * line)
        e, above = load_three(state, start, k, n, ELECTRIC), load_beside_z(state, tables, of_h, k)
        signed = differences(state, tables, of_h, k, e, above)
        h = update_field(state, tables, of_h, k, load_three(state, start, k, n, MAGNETIC), signed)
        signed = differences(state, tables, of_e, k, h, (one_level_down(hx, h[0]), one_level_down(hy, h[1])))
        # E is loaded again, since there are too few registers to keep it.
        update_field(state, tables, of_e, k, load_three(state, start, k, n, ELECTRIC), signed)
        k, hx, hy = next_level(state, k), h[0], h[1]
