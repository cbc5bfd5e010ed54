"""The last guard against an instability: a bound on the magnetic energy that the sources can put in a cell.

A passive scene, resonant or not, carries currents of the order of the sources' total variation ∫|dI/dt| dt.
A current I through a cell of size Δ has |H| of about I/(4Δ) round it. A run fails where |H| exceeds
`HEADROOM` · I/Δ, since that energy has no source.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskem.constants import MU0, Z0
from daskem.errors import RunError
from daskem.fdtd.feature import Block, BlockFeature, Feature
from daskem.fdtd.grid.yee import FIELDS, Grid, is_half
from daskem.fdtd.state import BlockState, record_height
from daskem.scenario import Scenario
from daskem.scenario.currents import Current

HEADROOM = 10
MOST_SAMPLES = 100_000


class UnboundedFieldError(RunError):
    """The fields overflowed, or grew without a source."""

    step: int


@dataclass(frozen=True, eq=False)
class GrowthGuard(Feature):
    greatest_h: float
    """In A/m. Infinite with no sources, where only an overflow is looked for."""

    @classmethod
    def of(cls, scenario: Scenario, grid: Grid, steps: int) -> "GrowthGuard":
        times, interval = np.linspace(0, steps * grid.dt, min(steps, MOST_SAMPLES) + 1, retstep=True)
        cell = grid.finest_air_cell
        amperes = sum(_variation(part.current, times) for part in scenario.parts if part.current)
        # A voltage source drives most into the loop of one cell, whose inductance is about μ₀Δ.
        for source in (part.voltage for part in scenario.parts if part.voltage):
            amperes += np.abs(source(times)).sum() * interval / (MU0 * cell)
        for channel in scenario.channels:
            # A stroke at a distance r drives about I L/r round a conductor of length L.
            length = math.hypot(*scenario.domain.size)
            amperes += _variation(channel.current, times) * length / max(math.hypot(*channel.at), length)
        return cls(float(HEADROOM * amperes / cell) or math.inf)

    def in_block(self, block: Block) -> "BlockGuard":
        return BlockGuard(np.array([1 / (Z0 * self.greatest_h)]))

    def error(self, state: BlockState, grid: Grid, step: int) -> UnboundedFieldError:
        """Names the worst place in a state, on the host or a GPU, that the kernels have found unbounded."""
        region, height, worst = state.region, record_height(grid), (-1.0, 0, 0, 0, 0)
        for i in range(region.i0, region.i1):
            row = state.values[state.crop(region._replace(i0=i, i1=i + 1)).field_indices(height)[0]]
            size = np.where(np.isfinite(row), 0, np.inf)
            for axis, at in enumerate(np.ix_([i], range(region.j0, region.j1), range(height))):
                is_inside = np.broadcast_to((at > 0) & (at < grid.shape[axis]), (1, *row[:, 0].shape))[0]
                size[:, 3 + axis] += np.where(is_inside, np.nan_to_num(np.abs(row[:, 3 + axis])), 0)
            j, component, k = map(int, np.unravel_index(size.argmax(), size.shape))
            if size.max() > worst[0]:
                worst = float(size.max()), component, i, j + region.j0, k
        size_found, component, *node = worst
        x, y, z = (
            line.positions(is_half(component, axis)).take(node[axis], mode="clip")
            for axis, line in enumerate(grid.axes)
        )
        where = (
            f"after step {step} (t = {(step + 1) * grid.dt:.4g} s), near x = {x:g}, y = {y:g}, z = {z:g} m"
        )
        if math.isinf(size_found):
            error = UnboundedFieldError(
                f"{FIELDS[component]} is not finite {where}. Check the materials and sources there; "
                'a very large current needs precision = "float64".'
            )
        else:
            remedy = 'Use boundary = "open"' if grid.boundary.startswith("mur") else "Try other cells there"
            error = UnboundedFieldError(
                f"The field's energy grows without a source: {FIELDS[component]} has reached "
                f"{size_found / Z0:.2g} A/m {where}. {remedy}, or give the materials there some conductivity."
            )
        error.step = step
        return error


@dataclass(frozen=True, eq=False)
class BlockGuard(BlockFeature):
    per_greatest_h: np.ndarray

    def tables(self) -> dict[str, Any]:
        return {"per_greatest_h": self.per_greatest_h}


def _variation(current: Current, times: np.ndarray) -> float:
    """In A. A run may end long before the peak, but the sources' transforms leave a trace of that in it."""
    return max(float(np.abs(np.diff(current(times), prepend=0)).sum()), abs(current.shape.peak))
