"""Summing the words recorded at each step into time series."""

import numpy as np
from numba import njit


@njit(nogil=True, cache=True)
def sum_taps(samples: np.ndarray, taps: np.ndarray, weights: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Sum s adds terms first[s] to first[s + 1], in that order, for each row of samples, in float64."""
    sums = np.empty((len(samples), len(first) - 1))
    for step in range(len(samples)):
        for series in range(len(first) - 1):
            total = 0.0
            for term in range(first[series], first[series + 1]):
                total += weights[term] * samples[step, taps[term]]
            sums[step, series] = total
    return sums
