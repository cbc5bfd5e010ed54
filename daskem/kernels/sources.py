"""Impressed currents. Those on H are added before its Yee update, and those on E after it."""

from typing import Any

import numpy as np

from daskem.kernels.formulas import interpolate
from daskem.kernels.simd import inline


@inline
def add_impressed_current(state: np.ndarray, source: Any, waves: np.ndarray, sample: int) -> None:
    """F' = F + amplitude · wave[n − delay − fraction], with the wave interpolated linearly."""
    wave, at = waves[np.uint64(source.wave)], np.uint64(sample - source.delay)
    value = interpolate(wave[at], wave[at - np.uint64(1)], source.fraction)
    state[np.uint64(source.field)] += source.amplitude * value
