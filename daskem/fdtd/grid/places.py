"""Where points lie among the grid's nodes and cells."""

import numpy as np

from daskem.fdtd.geometry.solids import ON_A_NODE
from daskem.fdtd.grid.yee import Grid

STEPS = np.eye(3, dtype=int)
"""The step in (i, j, k) along each axis."""
CORNERS = np.array(list(np.ndindex(2, 2, 2)))
"""The steps from a cell's lowest node to each of its eight."""


def in_cells(grid: Grid, points: np.ndarray) -> np.ndarray:
    """Points in m, over (..., 3), as fractional indices of nodes."""
    places = [
        np.interp(points[..., n], axis.nodes, np.arange(axis.cells + 1)) for n, axis in enumerate(grid.axes)
    ]
    return np.stack(places, axis=-1)


def in_metres(grid: Grid, places: np.ndarray) -> np.ndarray:
    """The inverse of `in_cells`."""
    points = [
        np.interp(places[..., n], np.arange(axis.cells + 1), axis.nodes) for n, axis in enumerate(grid.axes)
    ]
    return np.stack(points, axis=-1)


def onto_planes(places: np.ndarray) -> np.ndarray:
    """Fractional indices, with those that miss a node only by rounding made whole."""
    return np.where(np.abs(places - places.round()) < ON_A_NODE, places.round(), places)


def cells_of(grid: Grid, points: np.ndarray) -> np.ndarray:
    """The (i, j, k) of the cells that hold points. One on a plane of nodes is in the cell above."""
    return np.minimum(onto_planes(in_cells(grid, points)).astype(int), np.subtract(grid.shape, 1))


def cell_sizes(grid: Grid, points: np.ndarray) -> np.ndarray:
    """The sizes in m of the cells that hold points, over (..., 3)."""
    cells = cells_of(grid, points)
    return np.stack([axis.sizes[cells[..., n]] for n, axis in enumerate(grid.axes)], axis=-1)
