"""How many bytes a model takes, estimated without voxelising it."""

import numpy as np

from daskem.kernels.layout import whole_vectors
from daskem.mesh.grid import Axis
from daskem.solver.model import Model

COLUMN_TABLE_BYTES = 100


def halo_for(steps: int) -> int:
    """Each step spoils one column of the halo, and outputs read one column beyond the block."""
    return steps + 1


class Footprint:
    TABLE_ALLOWANCE = 1.05
    """A factor for the rows of coefficients, which depend on how much of the grid is built on."""

    def __init__(self, model: Model) -> None:
        self.grid = grid = model.grid
        word, height = model.dtype.itemsize, int(whole_vectors(len(grid.z.nodes)))
        layered = whole_vectors(grid.z.low.cells) + whole_vectors(grid.z.high.cells + 1) * (
            grid.z.high.cells > 0
        )
        ground = model.scene.ground_height(
            *np.meshgrid(grid.x.nodes[:: 1 + grid.x.cells // 50], grid.y.nodes)
        )
        soil = whole_vectors(np.searchsorted(grid.z.nodes, np.mean(ground)) + 1)
        peaks = sum(
            (len(whole.fields) + 3 * ("dHdt" in whole.fields))
            * whole.lattice.shape[0]
            * whole.lattice.shape[1]
            * (8 if whole.lattice.cut == 2 else min(height, 8 * whole.lattice.shape[2]))
            for whole in model.peaks
        )
        words = 6 * height + 4 * layered + 3 * len(model.scene.pole_times) * soil + peaks / grid.columns.size
        self._column_bytes, self._layer_bytes = float(word * words) + COLUMN_TABLE_BYTES, 4 * height * word
        self.state_bytes = int(self.padded_blocks(((0, grid.x.cells + 1), (0, grid.y.cells + 1)), 0).sum())
        maps = model.snapshots + model.peaks
        self.frame_bytes = word * sum(whole.frame_values for whole in maps)
        slopes = 8 * model.steps * sum(group.count for group in model.readings if group.has_derivatives)
        peak_bytes = word * sum(whole.frame_values for whole in model.peaks)
        self.result_bytes = model.output_bytes(0, model.steps) + slopes + peak_bytes

    def padded_blocks(self, cuts: tuple[tuple[int, ...], ...], halo: int) -> np.ndarray:
        """The state's bytes in each block with its halo, over the blocks along x and y."""
        (nx, layer_x), (ny, layer_y) = _spans(self.grid.x, cuts[0], halo), _spans(self.grid.y, cuts[1], halo)
        return self._column_bytes * np.outer(nx, ny) + self._layer_bytes * (
            np.outer(layer_x, ny) + np.outer(nx, layer_y)
        )


def _spans(axis: Axis, cuts: tuple[int, ...], halo: int) -> tuple[np.ndarray, np.ndarray]:
    """How many columns each padded block has along an axis, and how many of those lie in a layer."""
    start, stop = (
        np.maximum(np.array(cuts[:-1]) - halo, 0),
        np.minimum(np.array(cuts[1:]) + halo, axis.cells + 1),
    )
    plain = np.minimum(stop, axis.inner.stop + (axis.high.cells == 0)) - np.maximum(start, axis.inner.start)
    return stop - start, stop - start - plain.clip(0)
