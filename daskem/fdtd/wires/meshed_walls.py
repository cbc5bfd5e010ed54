"""Walls and roofs as the grid has them: their surfaces, their nodes, and paths along their edges."""

import numpy as np
import shapely

from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.fill_fractions import gridded_solids
from daskem.fdtd.geometry.reinforcement import reinforcement_edges
from daskem.fdtd.grid.places import STEPS, cell_sizes, cells_of, in_cells, in_metres
from daskem.fdtd.wires.contact import columns_round, cuts_at
from daskem.fdtd.wires.cross_sections import are_metals

AROUND = np.array(list(np.ndindex(4, 4, 4))) - 1
"""The steps from a cell's lowest node to the nodes of that cell and of its neighbours."""


class MeshedWalls:
    """The conductors round some points in m. Where `is_metal`, only metal and reinforcement count."""

    def __init__(self, cut_cells: CutCells, points: np.ndarray) -> None:
        self.cut_cells, self.grid = cut_cells, cut_cells.grid
        region = columns_round(self.grid, points, 5)
        starts, axis, _ = reinforcement_edges(cut_cells.scene, self.grid, region)
        self.steel_edges = 3 * self._keys(starts) + axis
        self.steel_nodes = self._keys(np.r_[starts, starts + STEPS[axis]])

    def displacement(
        self, feet: np.ndarray, normals: np.ndarray, is_steep: np.ndarray, is_metal: np.ndarray
    ) -> np.ndarray:
        """How far in m the grid's surface stands out from the true one, at points of that with their normals.

        It is 0 for a solid, and up to half a cell either way for a sheet. A field a cell away feels the mean
        over a few steps of a staircase. So it is measured on the 4 × 4 lines of nodes round each point that
        run most nearly along the normal, with weights that fall to 0 at two cells.
        """
        grid, count = self.grid, len(feet)
        axis = (np.abs(normals) * cell_sizes(grid, feet)).argmax(axis=1)
        outwards = (STEPS[axis] * np.sign(normals)).astype(int)[:, None, None]
        cells = cells_of(grid, feet)
        lines = np.array([AROUND[AROUND[:, n] == 0] for n in range(3)])[axis]
        within = (in_cells(grid, feet) - cells)[:, None]
        weights = np.where(STEPS[axis, None], 1, 2 - np.abs(lines - within)).prod(axis=-1)

        # Over (point, line, node, axis). The surface is where an edge that leads out of the wall opens.
        nodes = (cells[:, None] + lines)[:, :, None] + outwards * np.arange(-3, 5)[:, None]
        is_metal = is_metal[:, None, None]
        conducts = self._nodes_conduct(nodes, is_metal)
        conducts &= self._carry_upright(nodes, is_metal) | ~is_steep[:, None, None]
        _, gaps = cuts_at(self.cut_cells, np.minimum(nodes[:, :, :-1], nodes[:, :, 1:]))
        gaps = gaps[np.arange(count), ..., axis]
        surface = in_metres(grid, nodes[:, :, :-1] + outwards * np.where(gaps > 0, 1 - gaps, 0)[..., None])
        heights = np.where(
            (axis == 2)[:, None, None],
            (surface[..., 2] - feet[:, None, None, 2]) * outwards[..., 2],
            self._beyond_outlines(feet, normals, surface),
        )
        heights[~conducts[..., :-1] | conducts[..., 1:]] = np.inf
        heights = np.take_along_axis(heights, np.abs(heights).argmin(axis=2)[..., None], 2)[..., 0]
        # A line may pass beside a corner, and meet another wall or none.
        is_met = np.abs(heights) < np.vecdot(np.abs(normals), cell_sizes(grid, feet))[:, None]
        weights = (weights + 1e-6) * is_met
        return np.vecdot(weights, np.where(is_met, heights, 0)) / weights.sum(axis=1).clip(1e-9)

    def _beyond_outlines(self, feet: np.ndarray, normals: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The distance in plan of points from the outline that each foot is on, positive along its normal."""
        outlines = gridded_solids(self.cut_cells.scene, self.grid).solids.outline
        rims = shapely.boundary(outlines)
        solid = shapely.STRtree(rims).nearest(shapely.points(feet[:, :2]))[:, None, None]
        in_front = (feet + 1e-3 * cell_sizes(self.grid, feet).min(axis=1)[:, None] * normals)[:, None, None]
        sides = (shapely.contains_xy(outlines[solid], at[..., 0], at[..., 1]) for at in (points, in_front))
        signs = np.where(np.equal(*sides), 1, -1)
        return signs * shapely.distance(rims[solid], shapely.points(points[..., :2]))

    def nearest_nodes(self, feet: np.ndarray, on_wall: np.ndarray, is_metal: np.ndarray) -> np.ndarray:
        """The node nearest to each point, in m. It is a conducting one if there is any round the point.

        `on_wall` prefers nodes that carry upright currents.
        """
        nodes, is_metal = cells_of(self.grid, feet)[:, None] + AROUND, is_metal[:, None]
        costs = np.linalg.norm(nodes - in_cells(self.grid, feet)[:, None], axis=-1)
        costs += on_wall[:, None] * ~self._carry_upright(nodes, is_metal)
        costs += len(AROUND) * ~self._nodes_conduct(nodes, is_metal)
        return in_metres(self.grid, nodes[np.arange(len(feet)), costs.argmin(axis=1)])

    def paths(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, ...]:
        """Paths between nodes in m, on metal edges if there are any: each step's path, tail and head."""
        at, stops = (in_cells(self.grid, ends).round().astype(int) for ends in (starts, stops))
        steps = [(np.zeros(0, int), at[:0], at[:0])]
        while len(path := np.flatnonzero((at != stops).any(axis=1))):
            left = (stops - at)[path]
            moves = np.sign(left)[:, None] * STEPS
            conducts = self._edges_conduct(at[path, None] + moves.clip(max=0), np.arange(3), np.array(True))
            axis = np.where(left != 0, conducts - 1 / (1 + np.abs(left)), -np.inf).argmax(axis=1)
            steps.append((path, at[path], at[path] + moves[np.arange(len(path)), axis]))
            at[path] = steps[-1][2]
        path, tails, heads = map(np.concatenate, zip(*steps, strict=True))
        return path, in_metres(self.grid, tails), in_metres(self.grid, heads)

    def _nodes_conduct(self, nodes: np.ndarray, is_metal: np.ndarray) -> np.ndarray:
        material, _ = cuts_at(self.cut_cells, nodes)
        return self._counts(material, is_metal) | np.isin(self._keys(nodes), self.steel_nodes)

    def _edges_conduct(self, nodes: np.ndarray, axis: np.ndarray, is_metal: np.ndarray) -> np.ndarray:
        """Of edges that are given by their lower ends."""
        material, gaps = cuts_at(self.cut_cells, np.stack([nodes, nodes + STEPS[axis]]))
        is_closed = self._counts(material, is_metal).all(axis=0) & (np.vecdot(gaps[0], STEPS[axis]) == 0)
        return is_closed | np.isin(3 * self._keys(nodes) + axis, self.steel_edges)

    def _carry_upright(self, nodes: np.ndarray, is_metal: np.ndarray) -> np.ndarray:
        """Which nodes have an upright edge that conducts. Some in turned reinforcement have none."""
        below, above = self._edges_conduct(np.stack([nodes - STEPS[2], nodes]), np.array(2), is_metal)
        return below | above

    def _counts(self, material: np.ndarray, is_metal: np.ndarray) -> np.ndarray:
        conducts = self.cut_cells.scene.materials.sigma[material] > 0
        return np.where(is_metal, are_metals(self.cut_cells)[material], conducts)

    def _keys(self, nodes: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index(tuple(np.moveaxis(nodes, -1, 0)), np.add(self.grid.shape, 1), "clip")
