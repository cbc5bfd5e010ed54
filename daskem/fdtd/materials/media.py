"""Material properties at each field component of some columns of the grid."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Media:
    """Columns with the same materials from bottom to top share a profile.

    The properties are float64 over (profile, axis, k), with one k for each node of the z axis.
    """

    profile: np.ndarray
    """Each column's profile, over (i, j)."""
    eps_r: np.ndarray
    """Relative permittivity at infinite frequency, at Ex, Ey and Ez."""
    sigma: np.ndarray
    """Conductivity in S/m at Ex, Ey and Ez; infinite in a perfect conductor."""
    mu_r: np.ndarray
    """Relative permeability at Hx, Hy and Hz."""
    delta_eps: np.ndarray
    """Each pole's strength Δε, over (profile, pole, axis, k). For a Drude pole it is ω_p² in 1/s²."""
