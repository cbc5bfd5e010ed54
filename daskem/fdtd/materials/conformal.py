"""Conformal FDTD: puts a conductor's surface in its true place for the magnetic field.

Where the surface cuts a face, flux passes only through the open fraction A of it, so the face's permeability
falls to about A:

    1/μ_r = 1 + ν,    ν = (15/16) (1 / max(A, 0.04) − 1)

A lossy conductor lets slow fields in, so there the permeability taken away is given to the neighbouring faces
inside it. In effect its outermost edges move out to the surface.

A permeability under 1 would lower the CFL limit. `cell_stability` keeps the plain time step instead: it adds
permittivity to the edges that carry no static voltage, and opens a face again as far as that is not enough.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskem.fdtd.geometry.fill_fractions import CellSizes
from daskem.fdtd.ragged import distinct, fingerprint

CONFORMAL_HALO = 3
"""How many nodes away a cut face changes the media."""
LEAST_OPEN_FRACTION = 0.04
"""A face is treated as no less open than this."""
FRACTION_TOLERANCE = 1e-5
"""A covered fraction this close to 0 or 1 counts as 0 or 1."""
# By Cauchy-Schwarz, (Σ e)² <= Σ w e² over a face's four edges if Σ 1/w = 1. Conducting edges take the most
# weight. Faces are closed a little less than they should be, so that an edge that leads out of a flat wall
# needs no more permittivity than its gap gives it.
CONDUCTOR_WEIGHT = 16
CLOSING = 1 - 1 / CONDUCTOR_WEIGHT

CROSS = (0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)
CELL_CORNERS, CELLS_ROUND_A_NODE = tuple(np.ndindex(2, 2)), tuple((-a, -b) for a, b in np.ndindex(2, 2))


class _Neighbourhoods(NamedTuple):
    """The distinct arrangements of the kinds of a column and of some of its neighbours."""

    kind: np.ndarray
    """The arrangement of every column, over (i, j). It is wrong where a neighbour is missing."""
    members: dict[tuple[int, int], np.ndarray]
    """For each offset (di, dj), the old kind there in each arrangement."""

    @classmethod
    def of(cls, kind: np.ndarray, offsets: Sequence[tuple[int, int]]) -> "_Neighbourhoods":
        shifted = [np.roll(kind, (-di, -dj), (0, 1)).ravel() for di, dj in offsets]
        first, new_kind = distinct(fingerprint(*shifted))
        return cls(
            new_kind.reshape(kind.shape), {at: old[first] for at, old in zip(offsets, shifted, strict=True)}
        )

    @property
    def table(self) -> np.ndarray:
        """The `members`, over (arrangement, offset)."""
        return np.stack(list(self.members.values()), axis=1)

    def beside(self, values: np.ndarray, *steps: tuple[int, int]) -> np.ndarray:
        """Values over (old kind, ..., level), read some steps away. Each is an axis and −1, 0 or 1."""
        di, dj, dk = (dict(steps).get(axis, 0) for axis in range(3))
        found = values.take(self.members[di, dj], axis=0)
        if dk > 0:
            found[..., :-1] = found[..., 1:]
        if dk < 0:
            found[..., 1:] = found[..., :-1]
        return found


def _others(axis: int) -> tuple[int, int]:
    return (axis + 1) % 3, (axis + 2) % 3


def conformal_faces(
    kind: np.ndarray,
    spare: np.ndarray,
    gap: np.ndarray,
    mu_r: np.ndarray,
    covered: np.ndarray,
    sizes: list[CellSizes],
    c_dt: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Apply the module's equations to a slab, less its outer `CONFORMAL_HALO` columns.

    `kind` is over (i, j). `spare`, the eps_r that an edge has beyond what plain cells need, is over (kind,
    axis, level), as are its `gap`, which is 0 if it conducts, and `mu_r`. `covered` is over (kind, 2, axis,
    level): the fraction of each face in any good conductor, and in metal. `c_dt` is c Δt / `COURANT`, in m.

    Returns the columns' new kinds, and for each of those its old kind, its mu_r, and the eps_r that its edges
    need beyond what plain cells do.
    """
    # Most plans do without numba.
    from daskem.fdtd.materials.cell_stability import stabilise_cells
    from daskem.fdtd.materials.conformal_means import cell_means, conformal_permeability

    first, sized = distinct(fingerprint(kind, sizes[0].after[:, None], sizes[1].after).ravel())
    i, j = np.unravel_index(first, kind.shape)
    old = kind.flat[first]
    widths, heights = np.c_[sizes[0].after[i], sizes[1].after[j]], sizes[2].after
    covered = covered.astype(np.float32)
    receives = (covered[:, 0] > 1 - FRACTION_TOLERANCE) & (covered[:, 1] < 0.5)

    faces = _Neighbourhoods.of(sized.reshape(kind.shape), CROSS)
    wanted, weighted, receivers = _cut_faces(faces, (gap == 0)[old], receives[old], covered[old])
    old, widths = faces.beside(old), faces.beside(widths)

    cells = _Neighbourhoods.of(faces.kind, CELL_CORNERS)
    old_spare, old_gap = spare.astype(np.float32)[old], gap.astype(np.float32)[old]
    widths = cells.beside(widths)
    in_cells = stabilise_cells(cells.table, widths, heights, wanted, weighted, old_spare, old_gap, c_dt)
    old, receivers = cells.beside(old), cells.beside(receivers)

    nodes = _Neighbourhoods.of(cells.kind, CELLS_ROUND_A_NODE)
    before = np.c_[nodes.beside(widths[:, 0], (0, -1)), nodes.beside(widths[:, 1], (1, -1))]
    old, receivers, widths = (nodes.beside(part) for part in (old, receivers, widths))
    reluctivity, added = cell_means(nodes.table, *in_cells, _shares(widths, before), _shares(*sizes[2]))

    around, inner = _Neighbourhoods.of(nodes.kind, CROSS), slice(CONFORMAL_HALO, -CONFORMAL_HALO)
    used, kind = np.unique(around.kind[inner, inner], return_inverse=True)
    columns, mu_r = around.table[used], np.ascontiguousarray(mu_r)
    mu_r = conformal_permeability(columns, old, reluctivity, receivers, widths, heights, mu_r, receives)
    return kind, old[columns[:, 0]], mu_r, added[columns[:, 0]].astype(float)


def _shares(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The fractions of a dual cell after and before its node, along a new last axis."""
    return np.stack([after / (after + before), before / (after + before)], axis=-1).astype(np.float32)


def _cut_faces(
    around: _Neighbourhoods, conducts: np.ndarray, receives: np.ndarray, covered: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each face's ν, its w ν for an insulating and a conducting edge, and the count of its receivers.

    A face `receives` if it lies wholly in a good conductor, and less than half in metal. A cut face with no
    such neighbour is closed only by its part in metal. One whose four edges all conduct is left alone.
    """
    covered = around.beside(covered)
    conducting, receivers = np.zeros((2, *covered[:, 0].shape), np.uint8)
    for axis in range(3):
        for along, other in _others(axis), _others(axis)[::-1]:
            conducting[:, axis] += around.beside(conducts[:, along])
            conducting[:, axis] += around.beside(conducts[:, along], (other, 1))
            for step in -1, 1:
                receivers[:, axis] += around.beside(receives[:, axis], (other, step))
    part = np.where(receivers > 0, covered[:, 0], covered[:, 1])
    is_cut = (part > FRACTION_TOLERANCE) & (covered[:, 0] < 1 - FRACTION_TOLERANCE) & (conducting < 4)
    reluctivity, weighted = np.zeros_like(part), np.zeros((*part.shape, 2), np.float32)
    reluctivity[is_cut] = nu = _added_reluctivity(1 - part[is_cut])
    weighted[is_cut] = np.c_[_weighted_for_insulator(nu, conducting[is_cut]), nu * CONDUCTOR_WEIGHT]
    return reluctivity, weighted, receivers


def _added_reluctivity(open_fraction: np.ndarray) -> np.ndarray:
    """ν = 1/μ_r − 1 of a cut face."""
    return CLOSING * (1 / np.maximum(open_fraction, LEAST_OPEN_FRACTION) - 1)


def _weighted_for_insulator(reluctivity: np.ndarray, conducting: np.ndarray) -> np.ndarray:
    """w ν for the other edges of a face with n `conducting` ones, where w = (4 − n) / (1 − n/16)."""
    return reluctivity * (4 - conducting) / (1 - conducting / CONDUCTOR_WEIGHT)


def horizontal_cut_permittivity(open_fraction: float, size: float, c_dt: float) -> tuple[float, float]:
    """Δε_r Δ̃ in m of the edges under and over a horizontal surface, in a cell whose height is `size`."""
    reluctivity, scale = _added_reluctivity(np.array(open_fraction)), c_dt**2 / 4 / size
    return float(scale * reluctivity * CONDUCTOR_WEIGHT), float(
        scale * _weighted_for_insulator(reluctivity, np.array(1))
    )
