"""The outer walls and roofs of rooms, meshed so that from outdoors the building is its solid.

The *envelope* is the conductors together with the rooms. An edge is *closed* if it lies wholly in that. The
closed edges of every cell that reaches outdoors conduct, which is watertight, and puts the sheet on the
outermost nodes within the wall's outer face. An edge that leaves the sheet is open only where it is outdoors,
as one that leaves a solid is. Where it meets no wall, as in a window, the sheet has a hole.

Arrays are over (axis, i, j, k), or (i, j, k).
"""

from collections.abc import Iterable
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from daskem.fdtd.geometry.wall_samples import Fillings, WallSamples, shifted
from daskem.fdtd.materials.averaging import NO_GAP

ACROSS = (1, 2), (2, 0), (0, 1)
"""The other two axes."""
LONGEST_CHORD = 4
"""In edges behind a node. A step of the staircase with a longer chord has almost no resistance anyway."""


class OuterWalls(NamedTuple):
    """Each array is 0 where the walls change nothing."""

    sigma: np.ndarray
    """Of the sheet's edges, in S/m."""
    covered_length: np.ndarray
    """The fraction of each edge that leaves the sheet which is in the envelope."""
    covered_area: np.ndarray
    """The same for faces, if the walls are of metal."""
    is_indoors: np.ndarray
    """The edges that have no part in any cell that reaches outdoors."""


def outer_walls(samples: WallSamples, fillings: Fillings, is_metal: bool) -> OuterWalls:
    z, is_conductor = samples.z, fillings.sigma > 0
    along_x, along_y, at_nodes = samples.plans(("cells", "sides"), ("sides", "cells"), ("sides", "sides"))

    def on_edges(values: np.ndarray) -> np.ndarray:
        return np.array(
            [along_x.mean(values, z.sides), along_y.mean(values, z.sides), at_nodes.mean(values, z.cells())]
        )

    is_envelope = is_conductor | fillings.is_room
    envelope, conductor = on_edges(is_envelope), on_edges(is_conductor)
    is_closed, is_in_wall, has_room = (
        envelope > 1 - NO_GAP,
        conductor > 1 - NO_GAP,
        envelope > conductor + NO_GAP,
    )
    node_in_envelope, node_in_wall = (
        at_nodes.mean(each, z.sides) > 0.5 for each in (is_envelope, is_conductor)
    )
    chords = np.array(
        [
            _chords(
                axis,
                mean * samples.cells[axis].astype(np.float32),
                is_closed[axis],
                node_in_envelope,
                node_in_wall,
            )
            for axis, mean in enumerate(on_edges(fillings.sigma))
        ]
    )

    is_cut = reduce(np.logical_or, (_in_cells(np.logical_or, ~is_closed[a], a) for a in range(3)))
    is_indoors = np.array([~_round_edges(np.logical_or, is_cut, a) for a in range(3)])
    by_room = _around(np.logical_or, has_room.any(axis=0), range(3))
    is_shell = is_closed & ~is_indoors & by_room
    sigma = _sheet_conductivities(samples, fillings, chords, is_shell, is_in_wall)

    leaves = has_room & ~is_closed & (chords > 0)
    if fillings.poorer_sigma.any():
        # Where soil lies against a basement's wall, the edge through the wall joins the two.
        is_joined = leaves & (on_edges(is_envelope | (fillings.poorer_sigma > 0)) > 1 - NO_GAP)
        sigma[is_joined] = on_edges(fillings.poorer_sigma)[is_joined] / (1 - envelope[is_joined]) ** 2

    area = np.zeros_like(envelope)
    if is_metal:
        [level] = samples.plans(("cells", "cells"))
        faces = (along_y, z.cells()), (along_x, z.cells()), (level, z.sides)
        for axis, (plan, heights) in enumerate(faces):
            is_face = _on_faces(has_room, axis) & _on_faces(~is_closed, axis) & ~_on_faces(chords == 0, axis)
            area[axis] = plan.mean(is_envelope, heights) * is_face
    return OuterWalls(sigma, envelope * leaves, area, is_indoors)


def _chords(
    axis: int, along: np.ndarray, is_closed: np.ndarray, in_envelope: np.ndarray, in_wall: np.ndarray
) -> np.ndarray:
    """∫σ dl in S through the wall, on the line of each edge that leaves the envelope, and ∞ on other edges.

    `along` is that over each edge alone. The wall goes on behind a node that lies in it, and an edge that
    crosses an alley has two walls.
    """
    before = after = np.zeros_like(along)
    for _ in range(LONGEST_CHORD):
        before = in_wall * shifted(along + before, {axis: -1})
        after = shifted(in_wall * (along + after), {axis: 1})
    ends = in_envelope.astype(np.float32) + shifted(in_envelope, {axis: 1})
    return np.divide(
        before + along + after, ends, out=np.full_like(along, np.inf), where=~is_closed & (ends > 0)
    )


def _sheet_conductivities(
    samples: WallSamples, fillings: Fillings, chords: np.ndarray, is_shell: np.ndarray, is_in_wall: np.ndarray
) -> np.ndarray:
    """σ in S/m of the closed edges of the cells that reach outdoors, as far as those have a wall.

    A horizontal edge takes the chord of each of its faces that leads outdoors, which makes up for the
    staircase's extra length as in `sheet_faces`. Other edges keep the wall's cross-section.
    """
    sigma, z, duals = np.zeros_like(chords), samples.z, samples.duals
    in_cells = _finite(reduce(np.minimum, (_in_cells(np.minimum, chords[a], a) for a in range(3))))
    plans = samples.plans(("cells", "duals"), ("duals", "cells"), ("duals", "duals"))
    for axis, (plan, heights) in enumerate(zip(plans, (z.duals, z.duals, z.centres), strict=True)):
        by_chords, has_face = np.zeros_like(in_cells), np.zeros(in_cells.shape, bool)
        for b, step in product(ACROSS[axis], (-1, 0)):
            least = np.minimum(shifted(chords[b], {b: step}), shifted(chords[b], {b: step, axis: 1}))
            by_chords += _finite(least) / duals[b].astype(np.float32)
            has_face |= np.isfinite(least)
        # An edge in a re-entrant corner of the staircase has no such face.
        b, c = ACROSS[axis]
        by_cells = _round_edges(np.maximum, in_cells, axis) / np.maximum(duals[b], duals[c]).astype(
            np.float32
        )
        conducts = is_shell[axis] & (np.where(has_face, by_chords, by_cells) > 0)

        area = (duals[b] * duals[c]).astype(np.float32)
        own = plan.mean(fillings.wall_sigma, heights)
        by_area = own + _shared(own * area, conducts | is_in_wall[axis], axis) / area
        value = np.where(has_face & ~is_in_wall[axis] & (axis < 2), by_chords, by_area)
        sigma[axis] = conducts * np.where(
            (value > 0) | is_in_wall[axis], value, np.maximum(by_chords, by_cells)
        )
    return sigma


def _shared(amounts: np.ndarray, carries: np.ndarray, axis: int) -> np.ndarray:
    """What each edge along an axis gets, if those that cannot carry their amounts share them out."""
    takers = _around(np.add, carries.astype(np.float32), ACROSS[axis])
    return _around(np.add, amounts * ~carries / np.maximum(takers, 1), ACROSS[axis])


def _over(join: np.ufunc, values: np.ndarray, axes: Iterable[int], step: int) -> np.ndarray:
    for axis in axes:
        values = join(values, shifted(values, {axis: step}))
    return values


def _around(join: np.ufunc, values: np.ndarray, axes: Iterable[int]) -> np.ndarray:
    """Joins each value with those up to a node away along some axes."""
    for axis in axes:
        values = join(join(shifted(values, {axis: -1}), values), shifted(values, {axis: 1}))
    return values


def _in_cells(join: np.ufunc, edges: np.ndarray, axis: int) -> np.ndarray:
    """Joins the values of each cell's four edges along an axis."""
    return _over(join, edges, ACROSS[axis], 1)


def _round_edges(join: np.ufunc, cells: np.ndarray, axis: int) -> np.ndarray:
    """Joins the values of the four cells round each edge along an axis."""
    return _over(join, cells, ACROSS[axis], -1)


def _on_faces(edges: np.ndarray, axis: int) -> np.ndarray:
    """Whether any edge of each face that is normal to an axis has a flag."""
    b, c = ACROSS[axis]
    return edges[b] | shifted(edges[b], {c: 1}) | edges[c] | shifted(edges[c], {b: 1})


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isinf(values), 0, values)
