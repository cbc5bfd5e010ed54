"""Stacks. A stack is the sequence of materials, from bottom to top, over one point of the plan.

Every solid is a vertical prism, so a volume fraction is an area fraction of stacks times a height fraction
within each.
"""

import math
from typing import NamedTuple

import numpy as np

from daskem.fdtd.geometry.scene import Strata
from daskem.fdtd.geometry.solids import Solids
from daskem.fdtd.geometry.trapezoids import Spans
from daskem.fdtd.ragged import changes, expand, expand_in_batches, sorted_stops

FRACTION_STEP = 2.0**-20
"""Fractions of a cell are rounded to this, so that rounding errors leave no slivers."""


class Stacks(NamedTuple):
    """The intervals of height, in m, that are not air, sorted by stack and then by height."""

    total: int
    """The number of stacks. The other fields are over intervals."""
    stack: np.ndarray
    material: np.ndarray
    bottom: np.ndarray
    top: np.ndarray

    @property
    def materials(self) -> np.ndarray:
        """Those that occur, in rising order, or else just air."""
        return np.unique(self.material) if len(self.material) else np.zeros(1, np.intp)

    def fractions(self, spans: Spans) -> np.ndarray:
        """The fraction of each span of z that each of `materials` fills, over (stack, material, span)."""
        materials, count = self.materials, len(spans.low)
        shape = self.total, len(materials), count + 1
        row = np.tile(self.stack * shape[1] + np.searchsorted(materials, self.material), 2)
        z, sign = np.r_[self.bottom, self.top], np.repeat([1, -1], len(self.top))
        # Only the span that holds an interval's end is filled in part. So the changes from span to span are
        # found, and summed. As multiples of `FRACTION_STEP` they add up exactly.
        span = np.searchsorted(spans.high, z, "right").clip(max=count - 1)
        below = np.clip((z - spans.low[span]) / (spans.high - spans.low)[span], 0, 1)
        below, place = np.rint(below / FRACTION_STEP) * FRACTION_STEP, row * shape[2] + span
        steps = np.bincount(
            np.r_[place, place + 1], np.r_[sign * (1 - below), sign * below], math.prod(shape)
        )
        return steps.reshape(shape)[..., :count].cumsum(axis=-1, dtype=float)

    def means(self, values: np.ndarray, spans: Spans) -> np.ndarray:
        """The mean of the materials' `values` in each span of z, over (stack, span)."""
        return weighted_means(values[None, self.materials], self.fractions(spans).swapaxes(0, 1))[0]

    def reaching(self, z: float) -> tuple["Stacks", np.ndarray]:
        """The stacks that are not all air above a height, and which those are. The first always stays."""
        intervals = self.top > z
        kept, stack = np.unique(np.r_[0, self.stack[intervals]], return_inverse=True)
        return Stacks(
            len(kept), stack[1:], self.material[intervals], self.bottom[intervals], self.top[intervals]
        ), kept

    def only(self, materials: np.ndarray) -> "Stacks":
        """With the materials for which a flag is set as material 1, and the others as air."""
        kept = materials[self.material]
        return Stacks(
            self.total, self.stack[kept], np.ones(kept.sum(), np.intp), self.bottom[kept], self.top[kept]
        )

    def material_at(self, z: np.ndarray) -> np.ndarray:
        """The material over (stack, z), for rising z."""
        interval, level = expand(np.searchsorted(z, self.bottom), np.searchsorted(z, self.top))
        material = np.zeros((self.total, len(z)), np.intp)
        material[self.stack[interval], level] = self.material[interval]
        return material


def weighted_means(values: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Σ_material value × fraction, over (property, ...).

    `values` is over (property, material), and `fractions` over (material, ...). Materials are added one by
    one, so that absent ones change no bit.
    """
    means = np.multiply.outer(values[:, 0], fractions[0])
    for value, fraction in zip(values.T[1:], fractions[1:], strict=True):
        for row in np.flatnonzero(value):
            means[row] += value[row] * fraction
    return means


def build_stacks(ground: np.ndarray, strata: Strata, stack: np.ndarray, solids: Solids) -> Stacks:
    """One stack for each ground height in m: the ground's layers, overwritten by solids in their order.

    `stack` gives the stack in which each of `solids` stands.
    """
    count, layers = len(ground), len(strata.depth)
    tops = ground[:, None] - strata.depth
    bottoms = np.c_[tops[:, 1:], np.full(count, -np.inf)]
    bottom = np.r_[bottoms.ravel(), solids.bottom + solids.bottom_follows * ground[stack]]
    top = np.r_[tops.ravel(), solids.top + solids.top_follows * ground[stack]]
    material = np.r_[np.tile(strata.material, count), solids.material, 0]
    stack = np.r_[np.repeat(np.arange(count), layers), stack]

    stack_of, heights, index = sorted_stops(np.r_[stack, stack], np.r_[bottom, top])
    last_prism = np.full(len(heights), -1)
    # The pairs grow as the square of the solids that overlap.
    for prism, interval in expand_in_batches(index[: len(stack)], index[len(stack) :]):
        np.maximum.at(last_prism, interval, prism)
    material = material[last_prism]

    fresh = changes(stack_of, material)
    stack_of, material, heights = stack_of[fresh], material[fresh], heights[fresh]
    filled = np.flatnonzero(material)
    return Stacks(count, stack_of[filled], material[filled], heights[filled], heights[filled + 1])
