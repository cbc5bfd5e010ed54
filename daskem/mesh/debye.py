"""Materials as Debye poles on one shared set of relaxation times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskem.scenario import Material


class Materials(NamedTuple):
    """Properties over materials."""

    eps_r: np.ndarray
    sigma: np.ndarray
    mu_r: np.ndarray
    delta_eps: np.ndarray
    pole_times: np.ndarray


def material_table(materials: Sequence[Material]) -> Materials:
    times = sorted({pole.tau for m in materials for pole in m.poles})
    delta = np.array(
        [[sum(p.delta_eps for p in m.poles if p.tau == tau) for tau in times] for m in materials], float
    )
    return Materials(*np.array([(m.eps_r, m.sigma, m.mu_r) for m in materials]).T, delta, np.array(times))
