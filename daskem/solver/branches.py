"""Lumped parts, each solved together with the field on its edge."""

import numpy as np

from daskem.constants import EPS0
from daskem.kernels.layout import BRANCH
from daskem.mesh.grid import Grid
from daskem.solver.coefficients import METAL_DAMPING, Coefficients
from daskem.solver.state import Records

MEMORY_WORDS = 3


class BlockBranches:
    """The parts that lie in a block."""

    def __init__(self, parts: np.ndarray, records: Records) -> None:
        self.parts, self.records = parts[records.region.holds(parts["i"], parts["j"])], records
        self.columns = records.flat_column(self.parts["i"], self.parts["j"])
        self.offset = records.reserve_each(self.parts["i"], self.parts["j"], MEMORY_WORDS)

    def entries(self, grid: Grid, coefficients: Coefficients) -> np.ndarray:
        parts, entries = self.parts, np.zeros(len(self.parts), BRANCH)
        place = parts["i"], parts["j"], parts["k"], parts["component"]
        length, area = grid.edge_sizes(np.column_stack(place[:3]), place[3])
        # The share of the new voltage in a step's mean. Any from 1/2 up is passive; 1/2 itself lets a small
        # impedance ring, and only 1 lets an arrester switch without overshoot.
        lead = np.where(np.ptp(parts["curve"], axis=1) > 0, 1, (1 + METAL_DAMPING) / 2)
        entries["word"] = self.records.field_word(*place)
        entries["memory"] = self.records.word(*place[:2], self.offset)
        entries["new_weight"], entries["old_weight"] = lead * length, (1 - lead) * length
        entries["recoil"] = grid.dt * coefficients.gain(*place) / (EPS0 * area)
        entries["inductor"] = 2 * parts["inductance"] / grid.dt
        entries["capacitor"] = grid.dt * parts["elastance"]
        entries["impedance"] = (
            parts["resistance"]
            + entries["inductor"]
            + lead * (entries["capacitor"] + length * entries["recoil"])
        )
        entries["emf"], entries["wave"] = parts["emf"], parts["wave"]
        entries["curve_start"], entries["curve_stop"] = parts["curve"].T
        return entries
