"""Keeps each reading to its own side of a room's outer wall.

That wall is meshed on the nodes inside it (see `geometry.outer_walls`). So a point indoors may lie outside
the meshed wall, and a point on its outer face may lie in a cell of the room.
"""

from collections.abc import Callable

import numpy as np

from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.solids import ON_A_NODE
from daskem.fdtd.grid.places import CORNERS, cell_sizes, in_cells, in_metres
from daskem.fdtd.grid.yee import is_half
from daskem.fdtd.monitors.sampling import readable_nodes

AROUND = np.array(list(np.ndindex(3, 3, 3))) - 1


class RoomSides:
    """Points are in m over (point, axis), each with its cell. `is_solid` tests nodes over (node, axis)."""

    def __init__(self, cut_cells: CutCells, is_solid: Callable[[np.ndarray], np.ndarray]) -> None:
        self.cut_cells, self.grid, self.is_solid = cut_cells, cut_cells.grid, is_solid

    def is_outside_meshed_wall(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Which points are indoors, in a cell whose air is all outdoors."""
        found = self.cut_cells.indoors(points)
        indoors, outdoors = self._air(cells[found, None] + CORNERS)
        found[found] = outdoors.any(axis=1) & ~indoors.any(axis=1)
        return found

    def steps_outdoors(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Over (point, axis): −1 if a point is on the outer face of a wall whose room has its cell, or 0."""
        is_on_side = in_cells(self.grid, points) - cells <= ON_A_NODE
        is_on_side[:, 2] &= points[:, 2] > 0
        some = np.flatnonzero(is_on_side.any(axis=1))
        indoors, outdoors = self._air(cells[some, None] + CORNERS)
        is_on_wall = indoors.any(axis=1) & ~outdoors.any(axis=1) & ~self.cut_cells.indoors(points[some])
        is_on_side[some[~is_on_wall]] = False
        return -is_on_side.astype(int)

    def values_indoors(
        self, points: np.ndarray, cells: np.ndarray, component: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A component's nodes round each point, over (point, 27, axis), and their weights.

        Those go as the inverse fourth power of distance (Shepard's interpolation), among the values over the
        ground that have no corner outdoors.
        """
        spans = np.array([is_half(component, axis) for axis in range(3)])
        first, last = np.transpose([readable_nodes(self.grid, axis) for axis in range(3)])
        nodes = (cells[:, None] + AROUND).clip(first, last - spans)
        corners = nodes[:, :, None] + np.unique(CORNERS * spans, axis=0)
        centres = in_metres(self.grid, corners).mean(axis=2)
        is_read = ~self._air(corners)[1].any(axis=2)
        is_read &= centres[..., 2] >= self.cut_cells.surface(*points.T[:2])[:, None]
        squares = (((centres - points[:, None]) / cell_sizes(self.grid, points)[:, None]) ** 2).sum(axis=2)
        weights = is_read / (squares + 1e-6) ** 2
        return nodes, weights / weights.sum(axis=1, keepdims=True).clip(1e-30)

    def _air(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which nodes, over (..., axis), are in the air indoors, and which outdoors."""
        shape = np.add(self.grid.shape, 1)
        keys, key = np.unique(
            np.ravel_multi_index(tuple(np.moveaxis(nodes, -1, 0)), shape), return_inverse=True
        )
        distinct = np.column_stack(np.unravel_index(keys, shape))
        in_air, indoors = ~self.is_solid(distinct), self.cut_cells.indoors(in_metres(self.grid, distinct))
        return (in_air & indoors)[key], (in_air & ~indoors)[key]
