"""How much more potential a wire's charge or current makes in the continuum than on the grid.

In the Lorenz gauge the scalar potential, and each component of the vector potential, follow from one static
Green's function. It is 1 / (4π r) in the continuum. On a lattice of cells h it is a product of the axes' heat
kernels, with n the steps between two sites along an axis and I a modified Bessel function:

    G = ∫ Π_axes exp(−2t/h²) I_n(2t/h²) / h  dt        over t from 0 to ∞, in m²

In graded cells h is the mean size between the two sites. The two functions differ by only about h²/r³, so
their difference is summed over a few cells, and does not depend on frequency while the cells resolve it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ive

from daskem.fdtd.grid.places import cell_sizes
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.ragged import offsets
from daskem.fdtd.wires.lattice import NODE, Weights
from daskem.kernels.caching import cached_njit

RANGE = 3.2
"""How far the difference is summed, in the cell's greatest size."""
LOG_STEP = 0.9
"""The step in ln t of the trapezoidal rule, which is then good to 1e-4."""
BATCH = 512
GAUSS = np.array(np.polynomial.legendre.leggauss(3))


class Distributions(NamedTuple):
    """Items of charge or current, each both as straight pieces of wire and as weights on the grid."""

    centres: np.ndarray
    """In m, over (item, axis)."""
    item: np.ndarray
    """Of each piece, in rising order."""
    pieces: np.ndarray
    """Their ends in m, over (piece, 2, axis)."""
    radius: np.ndarray
    strength: np.ndarray
    """Of each piece, over (piece, 1) for a charge, or over (piece, 3) for a current times a length."""
    weights: Weights
    """The same amounts, on nodes or on edges."""


class Mirror(NamedTuple):
    """A plane of nodes, in which sources have images. For a perfect conductor `factor` is −1."""

    axis: int
    node: int
    factor: np.ndarray | float
    """For each target, or for all."""


Coupling = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Given the indices of pairs of a target and a source, the factor with which each pair counts."""


def excess_energy(
    targets: Distributions, sources: Distributions, coupling: Coupling, mirrors: list[Mirror], grid: Grid
) -> np.ndarray:
    """For each target, Σ over the sources in `RANGE` of ∬ ρ ρ′ (G_continuum − G_lattice).

    A piece's field is that of a line along its axis, taken no nearer to that than the radius.
    """
    sizes, total = cell_sizes(grid, targets.centres), np.zeros(len(targets.centres))
    reach = RANGE * sizes.max(axis=1)
    first_target, first_source = (offsets(each.item, len(each.centres)) for each in (targets, sources))
    for mirror in (None, *mirrors):
        factors = np.broadcast_to(mirror.factor if mirror else 1.0, len(total))
        centres, pieces, strength = _reflected(sources, mirror, grid)
        tree = KDTree(centres)
        in_reach = np.flatnonzero((factors != 0) & (tree.query(targets.centres)[0] <= reach))
        for batch in np.split(in_reach, range(BATCH, len(in_reach), BATCH)) if len(in_reach) else ():
            near = KDTree(targets.centres[batch]).sparse_distance_matrix(
                tree, reach[batch].max(), output_type="ndarray"
            )
            target, source = batch[near["i"]], near["j"].astype(int)
            factor = factors[target] * coupling(target, source) * (near["v"] <= reach[target])
            pairs, factor = np.stack([target, source])[:, factor != 0], factor[factor != 0]
            if not len(factor):
                continue
            exact = _continuum_energies(
                pairs,
                (first_target, targets.pieces, targets.radius, targets.strength),
                (first_source, pieces, sources.radius, strength),
            )
            on_grid = _lattice_energies(pairs, targets.weights, sources.weights, mirror, grid)
            total += np.bincount(pairs[0], factor * (exact - on_grid), len(total))
    return total


def _reflected(sources: Distributions, mirror: Mirror | None, grid: Grid) -> tuple[np.ndarray, ...]:
    """The centres, pieces and strengths of the sources' mirror images."""
    centres, pieces, strength = sources.centres.copy(), sources.pieces.copy(), sources.strength.copy()
    if mirror:
        for points in (centres, pieces):
            points[..., mirror.axis] = (
                2 * grid.axes[mirror.axis].nodes[mirror.node] - points[..., mirror.axis]
            )
        if strength.shape[1] > 1:
            strength[:, mirror.axis] *= -1
    return centres, pieces, strength


@cached_njit(nogil=True)
def _continuum_energies(pairs: np.ndarray, targets: tuple, sources: tuple) -> np.ndarray:
    """Each pair's ∬ ρ ρ′ / (4π r): exactly along the source, and by Gauss's rule along the target."""
    first, pieces, radius, strength = targets
    source_first, source_pieces, source_radius, source_strength = sources
    energies = np.zeros(pairs.shape[1])
    for pair in range(pairs.shape[1]):
        for one in range(first[pairs[0, pair]], first[pairs[0, pair] + 1]):
            for other in range(source_first[pairs[1, pair]], source_first[pairs[1, pair] + 1]):
                product = 0.0
                for n in range(strength.shape[1]):
                    product += strength[one, n] * source_strength[other, n]
                least = max(radius[one], source_radius[other])
                energies[pair] += product * _mean_potential(pieces[one], source_pieces[other], least)
    return energies


@cached_njit(nogil=True)
def _mean_potential(target: np.ndarray, source: np.ndarray, least: float) -> float:
    mean = 0.0
    for point in range(GAUSS.shape[1]):
        length_squared = along = distance_squared = 0.0
        for axis in range(3):
            at = target[0, axis] + (target[1, axis] - target[0, axis]) * (1 + GAUSS[0, point]) / 2
            offset, span = at - source[0, axis], source[1, axis] - source[0, axis]
            length_squared, along = length_squared + span**2, along + offset * span
            distance_squared += offset**2
        length = math.sqrt(length_squared)
        along /= length
        across = math.sqrt(max(distance_squared - along**2, least**2))
        integral = math.asinh(along / across) + math.asinh((length - along) / across)
        mean += GAUSS[1, point] / 2 * integral / (4 * math.pi * length)
    return mean


def _lattice_energies(
    pairs: np.ndarray, targets: Weights, sources: Weights, mirror: Mirror | None, grid: Grid
) -> np.ndarray:
    """Each pair's Σ w w′ G, over the weights that lie on nodes, or on edges along one axis."""
    items, pairs = zip(*(np.unique(side, return_inverse=True) for side in pairs), strict=True)
    both = [
        weights.take(np.isin(weights.item, used, kind="table"))
        for weights, used in zip((targets, sources), items, strict=True)
    ]
    energies = np.zeros(len(pairs[0]))
    if not len(components := np.intersect1d(both[0].axis, both[1].axis)):
        return energies
    sizes = np.concatenate(
        [axis.sizes.take(both[0].node[:, n], mode="clip") for n, axis in enumerate(grid.axes)]
    )
    times = np.exp(np.arange(2 * math.log(sizes.min()) - 6, 2 * math.log(sizes.max()) + 8, LOG_STEP))
    # Beyond the ends the integrand goes as t and as 1/√t, so the sums there are geometric.
    steps = LOG_STEP * times
    steps[[0, -1]] /= 1 - np.exp([-LOG_STEP, -LOG_STEP / 2])
    for component in components:
        one, other = (weights.take(weights.axis == component) for weights in both)
        kernels = [_heat_kernels(one, other, axis, mirror, times, grid) for axis in range(3)]
        first = tuple(
            np.searchsorted(weights.item, np.r_[used, used[-1] + 1])
            for weights, used in zip((one, other), items, strict=True)
        )
        sign = -1 if mirror and mirror.axis == component != NODE else 1
        _add_products(energies, pairs, first, (one.value, sign * other.value), *kernels, steps)
    return energies


def _heat_kernels(
    targets: Weights, sources: Weights, axis: int, mirror: Mirror | None, times: np.ndarray, grid: Grid
) -> tuple[np.ndarray, ...]:
    """The kernels along an axis. That between two weights is ``kernels[rows[target's, source's]]``."""
    line, is_half = grid.axes[axis], bool(targets.axis[0] == axis)
    (here, target), (there, source) = (
        np.unique(weights.node[:, axis], return_inverse=True) for weights in (targets, sources)
    )
    places = line.positions(is_half)
    far = places[there]
    if mirror and mirror.axis == axis:
        there, far = 2 * mirror.node - is_half - there, 2 * line.nodes[mirror.node] - far
    steps = np.abs(here[:, None] - there)
    own = (line.sizes if is_half else np.r_[line.sizes[0], line.duals[1:-1], line.sizes[-1]])[here]
    size = np.where(steps > 0, np.abs(places[here, None] - far) / steps.clip(1), own[:, None])
    # Across a mirror in graded cells, sites of different index may coincide.
    size = size.clip(line.sizes.min())
    # Sizes are rounded to a part in 10,000, so that few kernels differ.
    kinds, rows = np.unique(np.rint(1e4 * np.log(size)).astype(int) * 2**24 + steps, return_inverse=True)
    size, steps = np.exp((kinds >> 24)[:, None] / 1e4), kinds[:, None] % 2**24
    spread = 2 * times / size**2
    gaussian = np.exp(-(steps**2) / (2 * spread)) / np.sqrt(2 * np.pi * spread)
    kernels = np.where(spread < 1e6, ive(steps, spread.clip(max=1e6)), gaussian) / size
    return target, source, rows.reshape(len(here), len(there)), kernels


@cached_njit(nogil=True)
def _add_products(
    energies: np.ndarray,
    pairs: tuple,
    first: tuple,
    values: tuple,
    x: tuple,
    y: tuple,
    z: tuple,
    steps: np.ndarray,
) -> None:
    for pair in range(len(energies)):
        target, source = pairs[0][pair], pairs[1][pair]
        for one in range(first[0][target], first[0][target + 1]):
            for other in range(first[1][source], first[1][source + 1]):
                i, j = x[2][x[0][one], x[1][other]], y[2][y[0][one], y[1][other]]
                k, green = z[2][z[0][one], z[1][other]], 0.0
                for t in range(len(steps)):
                    green += steps[t] * x[3][i, t] * y[3][j, t] * z[3][k, t]
                energies[pair] += values[0][one] * values[1][other] * green
