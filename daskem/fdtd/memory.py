"""How many bytes a model takes, estimated without voxelising it."""

import numpy as np
import shapely

from daskem.fdtd.feature import StateSize
from daskem.fdtd.geometry.solids import Solids
from daskem.fdtd.geometry.voxelize import voxelizing_bytes
from daskem.fdtd.grid.yee import FIELDS, Grid
from daskem.fdtd.materials.coefficients import NODES_AT_ONCE
from daskem.fdtd.materials.dispersion import ground_levels
from daskem.fdtd.model import Model
from daskem.fdtd.monitors.lattice_share import tap_bytes
from daskem.fdtd.state import record_height
from daskem.kernels.layout import whole_vectors

MOST_VOXELIZING_THREADS = 4
"""Each needs memory for a tile, and more would mostly wait for Python's lock."""
COLUMN_TABLE_BYTES = 200
COEFFICIENTS_PER_NODE = 9
"""Cb, Ca and 1/μ_r along three axes."""
SOLID_BYTES, VERTEX_BYTES = 3000, 200
"""What a building or region takes in the scenario, the scene and the voxeliser's tables of outlines."""


def halo_for(steps: int, reach: int) -> int:
    """Each step spoils `Model.reach` columns of the halo, and outputs read one column beyond the block."""
    return reach * steps + 1


class MemoryEstimate:
    """A model's sizes in bytes."""

    def __init__(self, model: Model, threads: int = 1) -> None:
        grid, self._value_bytes = model.grid, model.dtype.itemsize
        terms = [StateSize(len(FIELDS) * record_height(grid))]
        terms += [term for feature in model.features for term in feature.state_sizes()]
        nx, ny = grid.columns.shape
        # The state in columns before (i, j) is the sum over terms of `_before[0][:, i] * _before[1][:, j]`.
        self._before = [
            np.pad(np.cumsum(along, axis=1, dtype=float), ((0, 0), (1, 0)))
            for along in (
                [np.broadcast_to(term.values * term.along_x, nx) for term in terms],
                [np.broadcast_to(term.along_y, ny) for term in terms],
            )
        ]
        self.state_bytes = int(self.padded_blocks(((0, nx), (0, ny)), 0).sum())
        tables = (COLUMN_TABLE_BYTES + self._value_bytes * _unshared_coefficients(model)) * grid.columns.size
        tables += sum(tap_bytes(monitor, model.scene, grid) for monitor in model.field_monitors)
        self.table_share = tables / self.state_bytes
        """The tables' size, as a fraction of the state's."""
        vertices = shapely.get_num_coordinates(model.scene.solids.outline)
        self.scene_bytes = int((SOLID_BYTES + VERTEX_BYTES * vertices).sum())
        self.voxelizing_bytes = _voxelizing_bytes(model, min(threads, MOST_VOXELIZING_THREADS))
        """What a process needs while it voxelises, whatever its blocks."""
        self.frame_bytes = self._value_bytes * sum(each.values_per_time() for each in model.field_monitors)
        """One frame of every map."""
        self.skipped_bytes = self._value_bytes * sum(each.buffer_values() for each in model.field_monitors)
        """What the kernels capture of one frame of every map, and a stride then drops."""
        once = sum(each.values_per_time() for each in model.field_monitors if each.times is None)
        self.result_bytes = model.output_bytes(0, model.steps) + self._value_bytes * once

    def padded_blocks(self, cuts: tuple[tuple[int, ...], ...], halo: int) -> np.ndarray:
        """The state's bytes in each block with its halo, over the blocks along x and y."""
        along_x, along_y = (
            before.take(np.add(at[1:], halo), 1, mode="clip")
            - before.take(np.subtract(at[:-1], halo), 1, mode="clip")
            for before, at in zip(self._before, cuts, strict=True)
        )
        return self._value_bytes * along_x.T @ along_y


def _cut_columns(solids: Solids, grid: Grid) -> np.ndarray:
    """About how many columns each solid's outline affects."""
    return 2 * shapely.length(solids.outline) / np.median(grid.x.sizes)


def _voxelizing_bytes(model: Model, threads: int) -> int:
    """Each thread takes a part of its block at a time, and works only on the columns of it that differ."""
    grid, solids, poles = model.grid, model.scene.solids, len(model.pole_times)
    columns = grid.columns.size if model.scene.relief else _cut_columns(solids, grid).sum()
    nodes = NODES_AT_ONCE // (1 + poles)
    share = min(min(columns, grid.columns.size) * len(grid.z.nodes) / nodes, 1)
    return int(share * threads * voxelizing_bytes(nodes // threads, poles))


def _unshared_coefficients(model: Model) -> float:
    """For each column, on average. Columns share theirs, except on terrain and where a wall cuts them."""
    grid, scene, buildings = model.grid, model.scene, model.scene.buildings
    in_ground = (COEFFICIENTS_PER_NODE + 3 * len(model.pole_times)) * ground_levels(scene, grid)
    cut = _cut_columns(buildings, grid)
    levels = whole_vectors(np.searchsorted(grid.z.nodes, buildings.top) + 1)
    in_walls = COEFFICIENTS_PER_NODE * float(cut @ levels / max(grid.columns.size, cut.sum()))
    return in_ground * (scene.relief > 0) + in_walls
