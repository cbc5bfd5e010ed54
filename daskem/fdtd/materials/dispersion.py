"""The state of the Debye poles, which are stepped by an auxiliary differential equation (ADE).

Each pole has a polarisation current on the three edges of each node, up to the column's highest dispersive
level. `coefficients` derives its update, and `daskem.kernels.formulas.debye_current` takes the step.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from daskem.fdtd.feature import Block, BlockFeature, Feature, StateSize
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.materials.coefficients import pole_rates
from daskem.kernels.layout import whole_vectors


def ground_levels(scene: Scene, grid: Grid) -> int:
    """The levels up to the ground's mean height, in whole vectors."""
    ground = scene.ground_height(*np.meshgrid(grid.x.nodes[:: 1 + grid.x.cells // 50], grid.y.nodes))
    return int(whole_vectors(np.searchsorted(grid.z.nodes, np.mean(ground)) + 1))


@dataclass(frozen=True, eq=False)
class DebyePoles(Feature):
    times: np.ndarray
    """Of relaxation, in s. That of the reinforcement's Drude pole is infinite."""
    scene: Scene
    grid: Grid

    def in_block(self, block: Block) -> "BlockPoles":
        return BlockPoles(pole_rates(self.times, self.grid.dt), block)

    def state_sizes(self) -> list[StateSize]:
        """Every pole has state in dispersive ground, and in the columns of buildings with any pole."""
        grid, buildings = self.grid, self.scene.buildings
        is_dispersive = self.scene.materials.delta_eps[buildings.material].any(axis=1)
        with_poles = buildings.take(is_dispersive | (buildings.reinforcement > 0))
        in_ground = ground_levels(self.scene, grid) * bool(np.isfinite(self.times).any())
        sizes = [StateSize(3 * len(self.times) * in_ground)]
        if len(with_poles.top):
            west, south, east, north = shapely.bounds(with_poles.outline).T[..., None]
            x = (west - grid.x.duals < grid.x.nodes) & (grid.x.nodes < east + grid.x.duals)
            y = (south - grid.y.duals < grid.y.nodes) & (grid.y.nodes < north + grid.y.duals)
            levels = whole_vectors(np.searchsorted(grid.z.centres, with_poles.top) + 1) - in_ground
            mean = (
                (x.sum(axis=1) * y.sum(axis=1))
                @ levels.clip(0)
                / max(x.any(axis=0).sum() * y.any(axis=0).sum(), 1)
            )
            sizes.append(StateSize(3 * len(self.times) * mean, x.any(axis=0), y.any(axis=0)))
        return sizes


class BlockPoles(BlockFeature):
    def __init__(self, rates: np.ndarray, block: Block) -> None:
        self.rates, columns = rates.astype(block.dtype), block.coefficients.columns
        columns["pole_currents"] = block.records.reserve(3 * len(rates) * columns["pole_top"])

    def tables(self) -> dict[str, Any]:
        return {"pole_rates": -self.rates}
