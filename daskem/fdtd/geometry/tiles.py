"""Splits a region into tiles that can each be voxelised in bounded memory.

The voxeliser's temporary arrays grow with the outlines in a region, and not only with its cells. So their
size is estimated from the outlines, and a region is halved until the estimate is within `TILE_BYTES`.
"""

from collections.abc import Iterator

import numpy as np

from daskem.fdtd.geometry.fill_fractions import TERRAIN_SAMPLES, axis_window, gridded_solids
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.materials.conformal import CONFORMAL_HALO

TILE_BYTES = 100_000_000
"""The bound on the temporary arrays of one tile."""
SMALLEST_TILE = 4
"""Columns a side. A smaller tile would be nearly all halo, so halving it would save little."""

# Bytes of temporary arrays for each item that `_estimated_bytes` counts.
PIECE_BYTES, COVER_BYTES, SIDE_BYTES = 200, 80, 150
STACK_BYTES, COLUMN_BYTES = 900, 3000
"""For one slab of levels: of each material in a stack, and of each property in a column."""


def tiles(scene: Scene, grid: Grid, region: Region) -> Iterator[Region]:
    """Regions that cover `region` without overlap. With little geometry in it, that is the region itself."""
    if max(region.shape) <= SMALLEST_TILE or _estimated_bytes(scene, grid, region) <= TILE_BYTES:
        yield region
        return
    for half in region.divided(2):
        yield from tiles(scene, grid, half)


def _estimated_bytes(scene: Scene, grid: Grid, region: Region) -> float:
    """The temporary arrays of voxelising a region whole, from what lies in each quarter of a cell.

    Each side that crosses a quarter adds about three pieces to it, and half a stack. Each piece is paired
    with every solid whose bounding box reaches the quarter.
    """
    i0, i1, j0, j1 = region.grown(CONFORMAL_HALO)
    x, _ = axis_window(grid.x, i0, i1, extend_solids=True)
    y, _ = axis_window(grid.y, j0, j1, extend_solids=True)
    xs, ys, gridded = x.halves, y.halves, gridded_solids(scene, grid)
    shape, sides = (len(xs.low), len(ys.low)), gridded.near(x, y)

    along_x = xs.met_by(sides.x0, sides.x1)
    along_y = ys.met_by(np.minimum(sides.y0, sides.y1), np.maximum(sides.y0, sides.y1))
    width, length = ((stop - start).clip(1) for start, stop in (along_x, along_y))
    # A side crosses only this fraction of the quarters in its bounding box.
    crossings = box_sums(along_x, along_y, (width + length - 1) / (width * length), shape)
    west, south, east, north = gridded.bounds[:, np.unique(sides.solid)]
    overlaps = box_sums(xs.met_by(west, east), ys.met_by(south, north), np.ones(len(west)), shape)

    on_terrain = scene.relief > 0
    pieces = np.minimum(3 + 3 * crossings, 30) + TERRAIN_SAMPLES * on_terrain
    stacks = np.minimum(crossings / 2 + 6 * on_terrain * (overlaps > 0.5), pieces)
    distinct_columns = np.minimum(crossings + on_terrain, 1) / 4
    materials, properties = len(scene.materials.sigma), 3 + len(scene.pole_times)
    return float(
        (pieces * (PIECE_BYTES + COVER_BYTES * overlaps)).sum()
        + SIDE_BYTES * width.sum()
        + STACK_BYTES * materials * stacks.sum()
        + COLUMN_BYTES * properties * distinct_columns.sum()
    )


def box_sums(
    along_x: tuple[np.ndarray, np.ndarray],
    along_y: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    shape: tuple[int, int],
) -> np.ndarray:
    """Over `shape`, the total weight of the boxes that hold each index. Boxes are (start, stop) ranges."""
    corners = np.zeros(np.add(shape, 1))
    for a, b in np.ndindex(2, 2):
        np.add.at(corners, (along_x[a], along_y[b]), weights if a == b else -weights)
    return corners.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
