"""Which of a map's points a block records, and how it samples them."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import shapely

from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.monitors.monitor import FieldMonitor
from daskem.fdtd.monitors.sampler import INTERPOLATED, Sampler, Taps, patches
from daskem.fdtd.monitors.sampling import Lattice, bracket, cell_of, has_surfaces
from daskem.threads import in_order

POINT_BYTES = 1800
"""The taps of E or of H at a point near a surface: about 40, of 44 bytes each until they are tabled."""


def _top_of_surfaces(scene: Scene, grid: Grid) -> float:
    """The z in m above which no point is near a surface."""
    cell = max(grid.air_cell, *(axis.sizes[axis.inner].max() for axis in (grid.x, grid.y)))
    return max(scene.relief, scene.buildings.top.max(initial=0)) + 3 * cell


def tap_bytes(monitor: FieldMonitor, scene: Scene, grid: Grid) -> float:
    """About what a map's taps take, estimated from the outlines without voxelising."""
    (nx, ny, _), z, outlines = monitor.lattice.shape, monitor.lattice.positions[2], scene.buildings.outline
    area, cell = 4 * np.prod(scene.surface.half_size), np.median(grid.x.sizes)
    walls = cell * shapely.length(outlines) @ np.searchsorted(z, scene.buildings.top + cell) / area
    levels = np.searchsorted(z, _top_of_surfaces(scene, grid))
    covered = (scene.relief > 0) + shapely.area(outlines).sum() / area
    kinds = len({"H" in field for field in monitor.fields})
    return float(POINT_BYTES * kinds * nx * ny * min(walls + covered * min(levels, 2), levels))


class LatticeShare:
    """The points of a lattice that lie in the cells of a region."""

    def __init__(self, grid: Grid, lattice: Lattice, region: Region) -> None:
        self.grid, self.lattice = grid, lattice
        x, y, z = lattice.positions
        i, j = cell_of(grid, 0, x), cell_of(grid, 1, y)
        (x0, x1), (y0, y1) = np.searchsorted(i, region[:2]), np.searchsorted(j, region[2:])
        self.corner, self.cells = (int(x0), int(y0)), (i[x0:x1], j[y0:y1])
        self.positions = x[x0:x1], y[y0:y1], z
        self.shape = int(x1 - x0), int(y1 - y0), len(z)
        self.is_empty = x0 == x1 or y0 == y1

    def bracket(self, component: int, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A component's indices on either side of each point along an axis, and the upper one's weight.

        Each is shaped to broadcast over (x, y, z).
        """
        x, y, _ = self.positions
        at = self.lattice.z_over(x, y) if axis == 2 else (x[:, None, None], y[None, :, None])[axis]
        return bracket(self.grid, component, axis, at)

    def near_surfaces(
        self, cut_cells: CutCells, fields: Sequence[bool], groups: np.ndarray, threads: int
    ) -> tuple[np.ndarray, dict[bool, Taps]]:
        """The flat indices of the points that `bracket` does not serve, and their taps.

        `fields` says whether each wanted field is magnetic, and keys the taps. `groups` numbers the heights,
        rising: with any point come the others of its column and group.
        """
        scene, found, parts = cut_cells.scene, [np.zeros(0, int)], {field: list[Taps]() for field in fields}
        x, y, z = self.positions
        levels = np.flatnonzero(np.isin(groups, groups[z < _top_of_surfaces(scene, self.grid)]))
        _, first, group = np.unique(groups[levels], return_index=True, return_inverse=True)

        def in_patch(patch: tuple[np.ndarray, ...]) -> tuple[np.ndarray, list[Taps]]:
            rows, columns = patch
            sampler = Sampler(cut_cells, self.cells[0][rows], self.cells[1][columns])
            heights = self.lattice.z_over(x[rows], y[columns])[..., levels]
            points = np.stack(np.broadcast_arrays(x[rows, None, None], y[columns, None], heights), axis=-1)
            kinds = sampler.readings(points.reshape(-1, 3)).reshape(points.shape[:-1])
            is_near = np.logical_or.reduceat(kinds != INTERPOLATED, first, axis=2)[..., group]
            taps = (sampler.taps(points[is_near], is_magnetic, kinds[is_near]) for is_magnetic in fields)
            return np.ravel_multi_index(np.ix_(rows, columns, levels), self.shape)[is_near], [
                some._replace(weights=some.weights.astype(np.float32)) for some in taps
            ]

        if has_surfaces(scene) and len(levels) and not self.is_empty:
            for near, taps in in_order(
                in_patch, product(*(patches(at[:, None]) for at in self.cells)), threads
            ):
                numbers = np.arange(len(near)) + sum(map(len, found))
                for part, some in zip(parts.values(), taps, strict=True):
                    part.append(some.of_points(numbers))
                found.append(near)
        return np.concatenate(found), {field: Taps.joined(taps) for field, taps in parts.items()}
