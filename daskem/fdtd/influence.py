"""The numerical domain of influence of a run's sources: the columns whose state may differ from zero.

Each half of Yee's step carries a change half a cell along one axis, so a step carries it one cell along x or
y, but not both. All other columns are exactly zero, and stepping them would change no bit.
"""

from dataclasses import dataclass

import numpy as np

from daskem.fdtd.grid.yee import Region

MARGIN = 8
"""How far in i + j a column can act ahead of that: 2 for the first step and the components' places in a
column, 2 for Mur's conditions on two faces, and 4 for a peak, which reads two columns south and west."""
OUTWARDS = np.tile([-1, 1], 4)


@dataclass(frozen=True, eq=False)
class DomainOfInfluence:
    """An octagon of columns that grows by one on each side in each step."""

    first_step: int
    octagon: np.ndarray
    """In that step: the start and stop of i, j, j + i and j − i."""

    @classmethod
    def of(cls, i: np.ndarray, j: np.ndarray, first_step: int) -> "DomainOfInfluence":
        """That of some columns, which may change from a step on."""
        ends = [(each.min(), each.max() + 1) if len(each) else (0, 0) for each in (i, j, j + i, j - i)]
        return cls(first_step, np.ravel(ends) + MARGIN * OUTWARDS)

    @classmethod
    def throughout(cls, region: Region) -> "DomainOfInfluence":
        return cls.of(np.repeat(region[:2], 2), np.tile(region[2:], 2), 0)

    def within(self, region: Region, start: int, stop: int) -> np.ndarray:
        """The octagon in steps start to stop, with i and j counted from a region's corner and cut to it."""
        i, j, taken = region.i0, region.j0, np.arange(start, stop)[:, None] - self.first_step
        octagons = (self.octagon + taken * OUTWARDS - np.repeat([i, j, j + i, j - i], 2)) * (taken >= 0)
        octagons[:, :4] = octagons[:, :4].clip(0, np.repeat(region.shape, 2))
        return octagons

    def column_steps(self, region: Region, stop: int) -> int:
        """How many steps the columns take in all before a step, in a region that holds the sources."""
        covered = min(max(stop, self.first_step), self.first_step + sum(region.shape))
        i0, i1, j0, j1, sum0, sum1, difference0, difference1 = self.within(region, self.first_step, covered).T
        width, length = i1 - i0, j1 - j0
        depths = sum0 - j0 - i0, j1 + i1 - 1 - sum1, difference0 - j0 + i1 - 1, j1 - i0 - difference1
        corners = sum(
            _triangle(cut)
            - _triangle(cut - width)
            - _triangle(cut - length)
            + _triangle(cut - width - length)
            for cut in depths
        )
        return int((width * length - corners).sum()) + region.size * max(stop - covered, 0)


def _triangle(depth: np.ndarray) -> np.ndarray:
    """The number of columns within so many diagonals of a corner."""
    return depth.clip(0) * (depth + 1) // 2
