"""The total-field/scattered-field (TF/SF) source, for a strike outside the domain.

Equivalent currents on a closed surface with the outward normal n radiate the incident field inside it, and
nothing outside:

    J = −n × H_inc / Δ̃    in A/m², on the tangential E in the surface
    M =  n × E_inc / Δ    in V/m², on the tangential H half a cell outside it

Δ̃ and Δ are the dual and primary cell sizes along n. The incident field is that of the channel over flat,
layered ground, tabulated in radius and height by `incident_field`.

Each current takes the mean of the incident field along its edge. Values at points would not do: round a cell
they would not quite cancel, and under a lasting field the remainder would pile up charge without bound.
"""

import math
from collections.abc import Iterator
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from daskem.analytic.legs import Leg
from daskem.constants import C0
from daskem.errors import ScenarioError
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.yee import FIELDS, Grid, is_half
from daskem.fdtd.sources.impressed_currents import SOURCE, Sources
from daskem.fdtd.sources.incident_field import AZIMUTHAL_H, RADIAL_E, VERTICAL_E, IncidentGrid, incident_waves
from daskem.fdtd.sources.waveforms import DelayedWaves

# The incident grid's spacing, as a fraction of the distance from the channel.
FINEST, COARSEST = 0.025, 0.05
MOST_POINTS = 2000
"""The most points of the incident grid in the air, above which it is made coarser."""
FEWEST_RADII, FEWEST_HEIGHTS = 4, 12

Weights = list[tuple[np.ndarray, np.ndarray]]
"""Indices on one axis of the incident grid, each with its weight, for every edge."""


class _Edges(NamedTuple):
    """Primary edges (for E) or dual edges (for H), by their ends in m over (axis, edge)."""

    kind: int
    """The incident component that they read: `RADIAL_E`, `VERTICAL_E` or `AZIMUTHAL_H`."""
    tails: np.ndarray
    heads: np.ndarray

    @classmethod
    def of(cls, grid: Grid, component: int, index: np.ndarray) -> "_Edges":
        tails = np.array(
            [axis.positions(is_half(component, n))[index[n]] for n, axis in enumerate(grid.axes)]
        )
        heads, along, magnetic = tails.copy(), component % 3, component >= 3
        ends, first = grid.axes[along].positions(magnetic), index[along] - magnetic
        tails[along], heads[along] = ends[first], ends[first + 1]
        return cls(AZIMUTHAL_H if magnetic else VERTICAL_E if along == 2 else RADIAL_E, tails, heads)

    def polar(self, leg: Leg) -> tuple[np.ndarray, np.ndarray]:
        """The offset from the channel as x + iy, and the height, each over (tail, middle and head, edge)."""
        x, y, z = np.stack([self.tails, (self.tails + self.heads) / 2, self.heads], axis=1)
        return x - leg.start[0] + 1j * (y - leg.start[1]), z


def tfsf_sources(legs: list[Leg], scene: Scene, grid: Grid) -> Sources:
    """The TF/SF currents for the legs of a vertical channel.

    Each is a weighted sum of the incident grid's waves, delayed by its own travel time sqrt(r² + z²) / c from
    the channel's foot, with z = 0 for points in the ground. The steps before the first arrival are
    `quiet_steps`.
    """
    faces = list(_surface_corrections(grid))
    offsets, heights = np.concatenate([edges.polar(legs[0]) for _, edges in faces], axis=-1)
    incident_grid = _incident_grid(abs(offsets), heights.real, grid)
    first_waves = np.cumulative_sum(
        [math.prod(incident_grid.shape(kind)) for kind in range(3)], include_initial=True
    )
    corners = []
    for entries, edges in faces:
        offset, z = edges.polar(legs[0])
        # A current on E acts half a step later than one on H.
        entries["delay"] = (
            np.hypot(abs(offset[1]), z[1].clip(0)) / (C0 * grid.dt) - (edges.kind == AZIMUTHAL_H) / 2
        )
        entries["amplitude"] /= np.linalg.norm(edges.heads - edges.tails, axis=0)
        for (z_index, along_z), (r_index, along_r) in product(
            *_line_integral(edges.kind, offset, z, incident_grid)
        ):
            corner = entries.copy()
            corner["wave"] = first_waves[edges.kind] + np.ravel_multi_index(
                (z_index, r_index), incident_grid.shape(edges.kind)
            )
            corner["amplitude"] *= along_z * along_r
            corners.append(corner[corner["amplitude"] != 0])
    entries = np.concatenate(corners)
    quiet = int(entries["delay"].min())
    entries["delay"] -= quiet
    return Sources(
        entries, DelayedWaves(incident_waves(legs, scene.soil_layers, incident_grid, grid.dt), quiet), quiet
    )


def _surface_corrections(grid: Grid) -> Iterator[tuple[np.ndarray, _Edges]]:
    """J and M on each face per unit of incident field, with the edges along which that field is taken.

    E on the surface is the total field, and H just outside it the scattered field. So the update of that E
    lacks H_inc, and the update of that H holds an E_inc too many. The surface lies one cell short of the
    CPML.
    """
    low = [axis.inner.start + (axis.low.cells > 0) for axis in grid.axes]
    high = [axis.inner.stop - 1 for axis in grid.axes]
    for (along, normal, across), side in product(permutations(range(3)), (-1, 1)):
        line, node = grid.axes[normal], high[normal] if side > 0 else low[normal]
        if node == 0:  # a conducting floor closes the surface
            continue
        spans = [np.arange(low[axis], high[axis] + (axis == across)) for axis in range(3)]
        spans[normal] = np.array([node])
        on_surface = np.array(np.meshgrid(*spans, indexing="ij")).reshape(3, -1)
        outside = on_surface - (np.arange(3)[:, None] == normal) * (side < 0)
        sign = -side if (normal - along) % 3 == 1 else side
        electric, magnetic = (along, on_surface), (3 + across, outside)
        lengths = line.duals[node], line.sizes[node - (side < 0)]
        for (driven, index), (wanted, taken), length in zip(
            (electric, magnetic), (magnetic, electric), lengths, strict=True
        ):
            entries = np.zeros(index.shape[1], SOURCE)
            entries["i"], entries["j"], entries["k"] = index
            entries["component"], entries["amplitude"] = driven, sign / length
            # The incident field has no Hz.
            if FIELDS[wanted] != "Hz":
                yield entries, _Edges.of(grid, wanted, taken)


def _incident_grid(r: np.ndarray, z: np.ndarray, grid: Grid) -> IncidentGrid:
    """A grid that spans the given radii and heights in m: logarithmic in r, and even in z in air."""
    across, up = math.log(r.max() / r.min()), z.max() / r.min()
    spacing = max(FINEST, math.sqrt(across * up / MOST_POINTS))
    if spacing > COARSEST:
        raise ScenarioError(
            [
                "channel.at: the strike is outside the domain, but too near it to be taken as distant. "
                "Enlarge domain.size to hold it."
            ]
        )
    nodes = grid.z.nodes
    return IncidentGrid(
        np.geomspace(r.min(), r.max(), max(math.ceil(across / spacing), FEWEST_RADII) + 1),
        nodes[(nodes >= nodes[nodes <= z.min()][-1]) & (nodes <= 0)],
        np.linspace(0, z.max(), max(math.ceil(up / spacing), FEWEST_HEIGHTS) + 1),
    )


def _line_integral(
    kind: int, offset: np.ndarray, z: np.ndarray, incident_grid: IncidentGrid
) -> tuple[Weights, Weights]:
    """The weights in height and in radius that give ∫ F · dl along edges from the incident grid's waves.

        ∫ Er dr  at the middle's height;    ∫ Ez dz  at the middle's radius;    (r Hφ) Δφ  at the middle

    For a static E these are differences of one bilinear potential, so their sum round a face vanishes.
    """
    r, radii, heights = abs(offset), incident_grid.radii, incident_grid.heights(kind)
    if kind == RADIAL_E:
        return _neighbours(heights, z[1]), _overlaps(radii, r[0], r[2])
    if kind == VERTICAL_E:
        return _overlaps(heights, z[0], z[2]), _neighbours(radii, r[1])
    turn = np.angle(offset[2] / offset[0])
    return _neighbours(heights, z[1]), [
        (r_index, weight * turn) for r_index, weight in _neighbours(radii, r[1])
    ]


def _overlaps(points: np.ndarray, tail: np.ndarray, head: np.ndarray) -> Weights:
    """The intervals between `points` that are passed from tail to head, each with the signed length in it."""
    first, last = (np.searchsorted(points[1:-1], end) for end in np.sort([tail, head], axis=0))
    weights = []
    for further in range((last - first).max() + 1):
        interval = np.minimum(first + further, last)
        start, end = np.clip([tail, head], points[interval], points[interval + 1])
        weights.append((interval, (end - start) * (first + further <= last)))
    return weights


def _neighbours(points: np.ndarray, at: np.ndarray) -> Weights:
    """The points on either side of `at`, with the weights of linear interpolation."""
    place = np.interp(at, points, np.arange(len(points)))
    below = place.astype(int)
    return [(below, 1 - (place - below)), (np.ceil(place).astype(int), place - below)]
