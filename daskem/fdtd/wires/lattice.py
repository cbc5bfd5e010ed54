"""Points and straight paths on the grid's lattice of nodes and edges."""

from typing import NamedTuple

import numpy as np

from daskem.fdtd.grid.places import CORNERS, cells_of, in_cells, onto_planes
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.ragged import changes, expand
from daskem.fdtd.sources.deposition import NEGLIGIBLE, edge_densities

NODE = 3
"""The `axis` of a weight on a node, where 0 to 2 are those on edges."""


class Weights(NamedTuple):
    """The weights of some items on the grid's nodes or edges, in order of item."""

    item: np.ndarray
    node: np.ndarray
    """(i, j, k) of the node, or of the edge's lower end, over (weight, 3)."""
    axis: np.ndarray
    value: np.ndarray

    def take(self, which: np.ndarray) -> "Weights":
        return Weights(*(field[which] for field in self))

    def keys(self, grid: Grid) -> np.ndarray:
        """A number for each node or edge."""
        return 4 * np.ravel_multi_index(tuple(self.node.T), tuple(np.add(grid.shape, 1))) + self.axis

    @classmethod
    def summed(cls, parts: list["Weights"], grid: Grid) -> "Weights":
        """Weights in any order, as one for each node or edge that an item has."""
        every = cls(*map(np.concatenate, zip(*parts, strict=True)))
        keys = every.keys(grid)
        order = np.lexsort((keys, every.item))
        first = np.flatnonzero(changes(keys[order], every.item[order]))
        value = np.add.reduceat(every.value[order], first)
        return every.take(order[first])._replace(value=value).take(np.abs(value) > NEGLIGIBLE)


def between(tails: np.ndarray, heads: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """The points at some fractions of the way from tails to heads."""
    return tails + fractions[:, None] * (heads - tails)


def cut_at_planes(grid: Grid, tails: np.ndarray, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Straight paths as pieces that each lie in one cell, in order.

    Returns each piece's path, and the fractions of that at which it starts and stops, over (2, piece).
    """
    ends = onto_planes(in_cells(grid, np.stack([tails, heads])))
    paths, fractions = [np.arange(len(tails))] * 2, [np.zeros(len(tails)), np.ones(len(tails))]
    for n, axis in enumerate(grid.axes):
        low, high = ends[..., n].min(axis=0), ends[..., n].max(axis=0)
        path, plane = expand(low.astype(int) + 1, np.ceil(high).astype(int))
        paths.append(path)
        fractions.append((axis.nodes[plane] - tails[path, n]) / (heads - tails)[path, n])
    path, fraction = np.concatenate(paths), np.concatenate(fractions)
    order = np.lexsort((fraction, path))
    path, fraction = path[order], fraction[order]
    kept = np.diff(fraction) > 0
    return path[:-1][kept], np.stack([fraction[:-1][kept], fraction[1:][kept]])


def edge_weights(grid: Grid, tails: np.ndarray, heads: np.ndarray) -> Weights:
    """The current on each edge for 1 A along each straight path, as `edge_densities` deposits it."""
    path, fractions = cut_at_planes(grid, tails, heads)
    entries = edge_densities(grid, *(between(tails[path], heads[path], along) for along in fractions))
    entries = entries[np.argsort(entries["wave"], kind="stable")]
    node, axis = np.column_stack([entries[index] for index in "ijk"]).astype(int), entries["component"]
    return Weights(path[entries["wave"]], node, axis, entries["amplitude"] * grid.edge_sizes(node, axis)[1])


def node_weights(grid: Grid, points: np.ndarray) -> Weights:
    """The trilinear weights of points: the charges that `edge_weights` leaves at the end of a path."""
    cells = cells_of(grid, points)
    within = (onto_planes(in_cells(grid, points)) - cells)[:, None]
    values = np.where(CORNERS, within, 1 - within).prod(axis=-1)
    point, corner = np.nonzero(values)
    return Weights(point, cells[point] + CORNERS[corner], np.full(len(point), NODE), values[point, corner])
