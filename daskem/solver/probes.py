"""Reading a block's share of the time series."""

import numpy as np

from daskem.constants import Z0
from daskem.kernels.series import sum_taps
from daskem.mesh.grid import Region
from daskem.mesh.readings import TERM, Readings
from daskem.solver.coefficients import Coefficients
from daskem.solver.outputs import Series
from daskem.solver.state import Records


class Probes:
    def __init__(
        self, groups: list[Readings], owned: Region, records: Records, coefficients: Coefficients
    ) -> None:
        terms = _terms_in(groups, owned)
        keys = np.column_stack([terms["series"], terms["anchor"]])
        self.order, first, sum_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        terms = terms[np.argsort(sum_of, kind="stable")]
        self.first = np.r_[0, np.cumsum(np.bincount(sum_of))].astype(np.uint32)
        self.is_magnetic = terms["component"][self.first[:-1]] >= 3
        self.weights = (
            terms["weight"] * _shares(terms, coefficients) / np.where(terms["component"] < 3, 1, Z0)
        )
        words = records.field_word(terms["i"], terms["j"], terms["k"], terms["component"])
        self.words, first, taps = np.unique(words, return_index=True, return_inverse=True)
        self.taps = taps.astype(np.uint32)
        self.columns = records.flat_column(terms["i"], terms["j"])[first]

    def series(self, step: int, samples: np.ndarray) -> Series:
        """From the taps before each step and after the last. H is averaged to the times of E."""
        sums = sum_taps(samples, self.taps, self.weights, self.first)
        return Series(step, self.order, np.where(self.is_magnetic, (sums[:-1] + sums[1:]) / 2, sums[:-1]))


def _terms_in(groups: list[Readings], owned: Region) -> np.ndarray:
    found, before = [np.zeros(0, TERM)], 0
    for group in groups:
        found.append(group.terms[owned.holds(*group.terms["anchor"].T)])
        found[-1]["series"] += before
        before += group.count
    return np.concatenate(found)


def _shares(terms: np.ndarray, coefficients: Coefficients) -> np.ndarray:
    """E jumps across a building's face, so there a probe takes the nearer side, or on a tie the outside."""
    place = np.stack([terms["i"], terms["j"], terms["k"]])
    opposite = place + (np.arange(3)[:, None] == terms["component"]) * terms["across"]
    here, there = (coefficients.gain(i, j, k, terms["component"]) for i, j, k in (place, opposite))
    is_chosen = np.where(np.isclose(terms["share"], 0.5), here > there, terms["share"] > 0.5)
    return np.where(here == there, terms["share"], is_chosen)
