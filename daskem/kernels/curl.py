"""Half a Yee step for one column, through its materials and absorbing layers.

With H scaled by Z0, and differences taken forwards for H and backwards for E, both halves have one form.
"""

from typing import Any, NamedTuple

import numpy as np

from daskem.kernels.formulas import Value, add_curl, layer_memory, lossy_update, pole_memory
from daskem.kernels.layout import ELECTRIC, LANES, Tables
from daskem.kernels.processor import prefetch
from daskem.kernels.simd import column_at, fma, inline, load, load_unaligned, spread, store

# The next of taller columns would push this one out of the cache.
TALLEST_FETCHED = 1000


class Stencil(NamedTuple):
    """Where one half-step of one column finds its words."""

    half: int
    updated: int
    own: int
    beside_x: int
    beside_y: int
    x_memory: int
    y_memory: int
    z_memory: int
    rows: int
    top: int
    pole_memory: int
    pole_top: int


@inline
def stretch(words: np.ndarray, at: int, apart: int, one: Value, other: Value, a: Value, b: Value) -> Value:
    """Both differences along an axis, as they are inside its layer."""
    psi_one = layer_memory(load(words, at), one, a, b)
    psi_other = layer_memory(load(words, at + apart), other, a, b)
    store(words, at, psi_one)
    store(words, at + apart, psi_other)
    return one + psi_one, other + psi_other


@inline
def through_material(
    words: np.ndarray,
    rows: np.ndarray,
    rates: np.ndarray,
    s: Stencil,
    axis: int,
    k: int,
    field: Value,
    curl: Value,
) -> Value:
    gain = load(rows, s.rows + axis * s.top + k)
    if s.half != ELECTRIC:
        return fma(gain, curl, field)
    if k < s.pole_top:
        for pole in range(len(rates)):
            row = (3 * pole + axis) * s.pole_top + k
            current, weight = load(words, s.pole_memory + row), load(rows, s.rows + 6 * s.top + row)
            store(words, s.pole_memory + row, pole_memory(current, field, weight, spread(words, rates[pole])))
            curl = curl + current
    return lossy_update(field, curl, gain, load(rows, s.rows + (3 + axis) * s.top + k))


@inline
def fetch_ahead(words: np.ndarray, s: Stencil, n: int, k: int, in_x: bool, in_y: bool) -> None:
    """Ask for what the next columns along y will need. Rows are too short for the processor to guess."""
    record = abs(s.beside_y - s.own) * (n <= TALLEST_FETCHED)
    prefetch(words, s.beside_x + record + n + 2 * k)
    if in_x:
        prefetch(words, s.x_memory + record + 2 * k)
    if in_y:
        prefetch(words, s.y_memory + record + 2 * k)
    if s.half == ELECTRIC:
        for line in range(3):
            prefetch(words, s.updated + 2 * record + 6 * k + 2 * LANES * line)


@inline
def update_span(
    words: np.ndarray, tables: Tables, s: Stencil, i: int, j: int, k0: int, k1: int, meets: tuple[Any, ...]
) -> None:
    """Update levels k0 to k1. `meets` says whether they lie in the x, y and z layers, and in material."""
    in_x, in_y, in_z, in_material = meets
    n, half = tables.height, s.half
    x_row, y_row = tables.along_x[np.uint64(i), half], tables.along_y[np.uint64(j), half]
    z_rows = 3 * half * n
    dx, ax, bx = spread(words, x_row[0]), spread(words, x_row[1]), spread(words, x_row[2])
    dy, ay, by = spread(words, y_row[0]), spread(words, y_row[1]), spread(words, y_row[2])
    vertical = s.own + (-1 if half == ELECTRIC else 1)
    z_levels = n - tables.high_layer_start + tables.low_layer_end
    z_memory = s.z_memory + 2 * half * z_levels - (n - z_levels if k0 >= tables.high_layer_start else 0)
    for k in range(k0, k1, LANES):
        fetch_ahead(words, s, n, k, in_x, in_y)
        x, y, z = load(words, s.own + k), load(words, s.own + n + k), load(words, s.own + 2 * n + k)
        z_over_x, y_over_x = load(words, s.beside_x + 2 * n + k) - z, y - load(words, s.beside_x + n + k)
        x_over_y, z_over_y = load(words, s.beside_y + k) - x, z - load(words, s.beside_y + 2 * n + k)
        y_over_z = load_unaligned(words, vertical + n + k) - y
        x_over_z = x - load_unaligned(words, vertical + k)
        # Loads cannot pass a store, so these come before the layers', and a GPU waits for all at once.
        dz, at = load(tables.along_z, z_rows + k), s.updated + k
        x, y, z = load(words, at), load(words, at + n), load(words, at + 2 * n)
        if in_x:
            z_over_x, y_over_x = stretch(words, s.x_memory + k, n, z_over_x, y_over_x, ax, bx)
        if in_y:
            x_over_y, z_over_y = stretch(words, s.y_memory + k, n, x_over_y, z_over_y, ay, by)
        if in_z:
            az, bz = load(tables.along_z, z_rows + n + k), load(tables.along_z, z_rows + 2 * n + k)
            y_over_z, x_over_z = stretch(words, z_memory + k, z_levels, y_over_z, x_over_z, az, bz)
        if in_material:
            rows, rates = tables.coefficients, tables.pole_rates
            x = through_material(words, rows, rates, s, 0, k, x, fma(y_over_z, dz, z_over_y * dy))
            y = through_material(words, rows, rates, s, 1, k, y, fma(z_over_x, dx, x_over_z * dz))
            z = through_material(words, rows, rates, s, 2, k, z, fma(x_over_y, dy, y_over_x * dx))
        else:
            x = add_curl(x, y_over_z, dz, z_over_y, dy)
            y = add_curl(y, z_over_x, dx, x_over_z, dz)
            z = add_curl(z, x_over_y, dy, y_over_x, dx)
        store(words, at, x)
        store(words, at + n, y)
        store(words, at + 2 * n, z)


@inline
def find_stencil(tables: Tables, half: int, i: int, j: int) -> Stencil:
    n, column = tables.height, column_at(tables, i, j)
    electric = half == ELECTRIC
    # At the block's edge a column is its own neighbour: there lies a wall, or halo that is thrown away.
    near_i = max(i - 1, 0) if electric else min(i + 1, tables.along_x.shape[0] - 1)
    near_j = max(j - 1, 0) if electric else min(j + 1, tables.along_y.shape[0] - 1)
    other = 3 * n * (1 - half)
    return Stencil(
        half,
        column.start + 3 * n * half,
        column.start + other,
        column_at(tables, near_i, j).start + other,
        column_at(tables, i, near_j).start + other,
        column.start + column.x_memory + 2 * n * half,
        column.start + column.y_memory + 2 * n * half,
        column.start + 6 * n,
        column.e_rows if electric else column.h_rows,
        column.e_top if electric else column.h_top,
        column.start + column.pole_memory,
        column.pole_top,
    )


@inline
def update_air(
    words: np.ndarray, tables: Tables, s: Stencil, i: int, j: int, k: int, in_x: bool, in_y: bool
) -> None:
    """Update from level k, above all material, to the top."""
    high = tables.high_layer_start
    update_span(words, tables, s, i, j, k, min(high, tables.levels), (in_x, in_y, False, False))
    update_span(words, tables, s, i, j, max(k, high), tables.levels, (in_x, in_y, True, False))


@inline
def update_half(words: np.ndarray, tables: Tables, half: int, i: int, j: int) -> None:
    """Cut the column where what it meets changes. Constant flags give the common cases loops of their own."""
    s, column = find_stencil(tables, half, i, j), column_at(tables, i, j)
    low, high = tables.low_layer_end, tables.high_layer_start
    in_x, in_y = column.x_memory != 0, column.y_memory != 0
    k, air = 0, min(max(s.top, low), tables.levels)
    if low == 0 and not (in_x or in_y):
        update_span(words, tables, s, i, j, 0, min(air, high), (False, False, False, True))
        update_span(words, tables, s, i, j, high, air, (False, False, True, True))
        k = air
    while k < air:
        end = low if k < low else high if k < high else air
        end = min(end, s.top) if k < s.top else end
        update_span(words, tables, s, i, j, k, end, (in_x, in_y, k < low or k >= high, k < s.top))
        k = end
    if not (in_x or in_y):
        update_air(words, tables, s, i, j, air, False, False)
    elif not in_y:
        update_air(words, tables, s, i, j, air, True, False)
    else:
        update_air(words, tables, s, i, j, air, in_x, True)
