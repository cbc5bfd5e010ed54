"""A surface impedance boundary condition (SIBC) for coarse cells of ground, as a fitted Debye medium.

To a plane wave from above, a column of cells is a ladder network. Each horizontal edge is a shunt admittance
Y = (σ + s ε) Δ̃z in S, and each face between two is a series impedance Z = s μ Δz in Ω. Cells thicker than
the skin depth give the ladder too much admittance. So the top edge gets the admittance that makes the whole
equal to the ground's own, H/E at the surface:

    Y_top(s) = Y_ground(s) − 1 / (Z_1 + 1 / (Y_2 + 1 / (Z_2 + ...)))

That is a conductance which falls with frequency, as that of a resistor in series with an inductor does: a
Debye pole of negative strength, with a conductivity that outweighs it. Every branch of the fit is passive, so
the time step stays as it is, and the column's conductance at zero frequency stays exact.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskem.constants import C0, EPS0, MU0
from daskem.fdtd.materials.averaging import METAL
from daskem.fdtd.materials.debye import Materials

TOLERANCE = 0.03
"""Cells whose surface impedance has at most this relative error are not fitted."""
BAND = np.geomspace(2e-5, 0.4, 40)
"""The fitted values of ω Δ / c, where Δ is the largest cell."""
RESOLVED = 0.1
"""Above this ω Δ / c the grid's own dispersion begins to count, and errors are weighted down."""
SHORTEST, SPACING, LONGEST = 4.0, 7.0, 2.0
"""The relaxation times: the first in units of Δ / c, their ratio, and their limit in units of μ σ d²."""
TOP_DEPTHS = (0.5, 0.75, 1.0)
"""Depths to try, as fractions of the second edge's, down to which soil is assigned to the top edge.

It needs more where better soil lies below.
"""
LEAST_CONDUCTION = 1e-4
"""This fraction of the conductance never relaxes, so that rounding cannot make an edge active."""


class GroundColumn(NamedTuple):
    """The ground under one point, and its cells. Depths are in m below the surface."""

    tops: tuple[float, ...]
    """The depth of each layer's top. The last has no bottom."""
    materials: tuple[int, ...]
    nodes: tuple[float, ...]
    """Depths of the horizontal edges. The first is in the air, and the second is the top edge."""
    edge_depth: float = 0
    """The depth at which the top edge acts. It is 0 unless the face above it is left partly open."""
    conformal_eps: tuple[float, float] = (0, 0)
    """The Δε_r Δ̃z in m that the conformal face adds to the top edge, and to the edge in the air."""

    def thicknesses(self, depths: np.ndarray) -> np.ndarray:
        """How much of each layer lies between each depth and the next, over (span, layer)."""
        return np.diff(depths[:, None].clip(self.tops, [*self.tops[1:], np.inf]), axis=0)


def domain_cfl_limit(cell: Sequence[float]) -> float:
    """The CFL limit in s of the domain's own cells: 1 / (c sqrt(1/Δx² + 1/Δy² + 1/Δz²))."""
    return 1 / (C0 * math.hypot(*(1 / size for size in cell)))


def thinnest_cell(eps_r: np.ndarray, sigma: np.ndarray, step: float, across: float) -> float:
    """The least Δz in m whose CFL limit is `step` in all of some soils. `across` is 1/Δx² + 1/Δy².

        Δz = (ε_r / (c Δt)² − 1/Δx² − 1/Δy²)^(−1/2),    ε_r = the least max(eps_r, σ Δt / (2 ε0))

    Waves are slow in soil, so its cells may be thin. A good conductor may also be given the permittivity
    σ Δt / 2, which delays its current by only half a step. Its thinnest cell is then the depth to which a
    field diffuses in a step, so every skin depth that the time step can follow is resolved.
    """
    least = np.maximum(eps_r, sigma * step / (2 * EPS0)).min(initial=np.inf)
    return (least / (C0 * step) ** 2 - across) ** -0.5


def sibc_pole_times(
    materials: Materials, soils: np.ndarray, cell: Sequence[float], relief: float
) -> np.ndarray:
    """The relaxation times in s that the SIBC of some soils needs, less those near one of the materials' own.

    They run from 4 Δ / c by factors of 7, up to twice the diffusion time μ σ d² of the top two cells.
    """
    dx, dy, dz = cell
    step = domain_cfl_limit(cell)
    soils = soils[materials.sigma[soils] * step / EPS0 <= METAL]
    if len(soils) < (1 if relief else 2):
        return np.zeros(0)
    eps_r, sigma = materials.eps_r[soils], materials.sigma[soils]
    # Ground above z = 0 lies among the air's cells, so the top cells are as thick as the relief, up to those.
    thickness = 2 * max(min(relief, dz), thinnest_cell(eps_r, sigma, step, dx**-2 + dy**-2))
    diffusion = MU0 * (materials.mu_r[soils] * sigma).max() * thickness**2
    shortest = SHORTEST * max(cell) / C0
    times = shortest * SPACING ** np.arange(math.log(max(LONGEST * diffusion / shortest, 1), SPACING))
    return times[(np.abs(np.log(times[:, None] / materials.pole_times)) > math.log(SPACING) / 2).all(axis=1)]


def fit_surface_edges(materials: Materials, column: GroundColumn, cell: float) -> np.ndarray:
    """The top two edges' media, over (2, edge, property): as averaged, and the SIBC's correction.

    The properties are eps_r, sigma and each pole's strength, and count only the soil. `cell` is the largest
    cell in m. With d the `edge_depth` and C the `conformal_eps` in the air times ε0, the ladder must have the
    admittance

        Y = 1 / (1 / (Y_ground − s C) − s μ0 d)

    at the top edge. The weight |Y_ground / Y²| turns an error in Y into a relative error of surface
    impedance.
    """
    s, nodes, layers = 1j * BAND * C0 / cell, np.array(column.nodes), list(column.materials)
    table = np.c_[materials.eps_r, materials.sigma.clip(max=1e12), materials.delta_eps][layers]
    # From properties times a thickness to an admittance, over (property, frequency).
    response = np.array([s * EPS0, s**0, *(s * EPS0 / (1 + s * time) for time in materials.pole_times)])
    shunt, series = table @ response, s * MU0 * materials.mu_r[layers, None]
    true, deep = (_admittance(column, shunt, series, depth) for depth in (0, nodes[-1]))
    series_impedances = column.thicknesses(np.r_[0, nodes[2:]]) @ series
    series_impedances[0] -= s * MU0 * column.edge_depth
    wanted = 1 / (1 / (true - column.conformal_eps[1] * response[0]) - s * MU0 * column.edge_depth)
    weight = np.abs(true / wanted**2) / np.hypot(1, (BAND / RESOLVED) ** 2)

    def required_shunt(shunts: np.ndarray) -> np.ndarray:
        """The admittance in S that the top edge needs, given the shunts below it."""
        below = deep
        for shunt_y, series_z in zip(shunts[:0:-1] @ response, series_impedances[::-1], strict=True):
            below = 1 / (series_z + 1 / (below + shunt_y))
        return wanted - below

    def error(shunts: np.ndarray) -> float:
        return np.abs((shunts[0] @ response - required_shunt(shunts)) * weight).max()

    def split_at(depth: float) -> np.ndarray:
        """Each edge's properties times thickness, with all the soil down to a depth in the top edge."""
        return column.thicknesses(np.r_[0, depth, middles[2:], nodes[-1]]) @ table

    def fitted(shunts: np.ndarray) -> np.ndarray:
        target = required_shunt(shunts) - column.conformal_eps[0] * response[0]
        shunts[0] = _passive_fit(response * weight, target * weight, shunts[0, 1], materials.pole_times)
        shunts[0, 0] += column.conformal_eps[0]
        return shunts

    middles = (nodes[1:] + nodes[:-1]) / 2
    meshed = column.thicknesses(np.r_[middles, nodes[-1]]) @ table
    # Soil above the top edge's own cell belongs to an edge in the air, which does not conduct.
    best = split_at(middles[1])
    best[0, 0] = max(best[0, 0], column.conformal_eps[0])
    for fraction in TOP_DEPTHS:
        if error(best) > TOLERANCE:
            best = min(best, fitted(split_at(fraction * nodes[2])), key=error)
    return np.array([meshed[:2], (best - meshed)[:2]]) / np.diff(middles)[:2, None]


def _admittance(column: GroundColumn, shunt: np.ndarray, series: np.ndarray, depth: float) -> np.ndarray:
    """H/E in S of a plane wave at a depth in m, given each layer's y = σ + s ε and z = s μ.

    From the bottom up, each layer of thickness d is a transmission line:

        Y <- Y0 (Y + Y0 tanh γd) / (Y0 + Y tanh γd),    Y0 = sqrt(y / z),    γ = sqrt(y z)
    """
    own = np.sqrt(shunt / series)
    found = own[-1]
    for n, thickness in reversed(list(enumerate(np.diff(np.maximum(column.tops, depth))))):
        tanh = np.tanh(own[n] * series[n] * thickness)
        found = own[n] * (found + own[n] * tanh) / (own[n] + found * tanh)
    return found


def _passive_fit(response: np.ndarray, target: np.ndarray, direct: float, times: np.ndarray) -> np.ndarray:
    """The properties whose admittance is nearest to `target`, with the conductance `direct` in S at s = 0.

    The fit is by non-negative least squares, over passive branches in parallel: C, R, and for each relaxation
    time a series RC and a series RL. `response` is each property's admittance, over (property, frequency).
    """
    from scipy.optimize import nnls

    # A capacitor, a resistor, resistors behind capacitors, and resistors behind inductors.
    plain = np.eye(len(response))
    branches = np.r_[plain, plain[1] - plain[2:] * (times / EPS0)[:, None]]
    kept, dc_weight = LEAST_CONDUCTION * direct * plain[1], 1e4
    basis, rest = branches @ response, target - kept @ response
    rows = np.r_[basis.real.T, basis.imag.T, [dc_weight * branches[:, 1] / direct]]
    norms = np.linalg.norm(rows, axis=0)
    amounts, _ = nnls(
        rows / norms, np.r_[rest.real, rest.imag, dc_weight * (1 - LEAST_CONDUCTION)], maxiter=1000
    )
    return kept + amounts / norms @ branches
