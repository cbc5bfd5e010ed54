"""Flat, layered ground, and the transverse magnetic waves in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from daskem.constants import C0, EPS0

HIGHEST_CONDUCTIVITY = 1e9
"""In S/m. It stands in for a perfect conductor."""


@dataclass(frozen=True)
class Soil:
    """A layer of ground: `sigma` in S/m, `thickness` in m, and Debye `poles` as (delta_eps, tau in s)."""

    sigma: float
    eps_r: float = 10.0
    mu_r: float = 1.0
    thickness: float = inf
    poles: tuple[tuple[float, float], ...] = ()

    def permittivity(self, s: ArrayLike) -> np.ndarray:
        """The complex relative permittivity, conduction included, at s = jω in 1/s."""
        s = np.asarray(s)
        relaxation = sum(strength / (1 + s * tau) for strength, tau in self.poles)
        return self.eps_r + relaxation + min(self.sigma, HIGHEST_CONDUCTIVITY) / (s * EPS0)

    def propagation(self, s: ArrayLike) -> np.ndarray:
        """The propagation constant in 1/m."""
        return np.asarray(s) / C0 * np.sqrt(self.mu_r * self.permittivity(s))


def downward_wave(
    layers: Sequence[Soil], s: complex, radial: np.ndarray, depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The TM wave in layered ground under a surface H of 1, for each radial wavenumber λ in 1/m.

    Each layer is a transmission line with the propagation constant u = sqrt(λ² + γ²) and the impedance
    u / (s ε0 ε_r). The last has no bottom.

    Returns the surface impedance times s eps0, and over (3, depth, wavenumber): s eps0 Er, H / eps_r and H.
    """
    vertical = [np.sqrt(radial**2 + layer.propagation(s) ** 2) for layer in layers]
    impedances = [u / layer.permittivity(s) for u, layer in zip(vertical, layers, strict=True)]
    thicknesses = [*(layer.thickness for layer in layers[:-1]), 0.0]

    load = impedances[-1]
    reflections: list[np.ndarray] = []
    for u, impedance, thickness in zip(vertical[::-1], impedances[::-1], thicknesses[::-1], strict=True):
        reflections.insert(0, (impedance - load) / (impedance + load))
        echo = reflections[0] * np.exp(-2 * u * thickness)
        load = impedance * (1 - echo) / (1 + echo)

    tops = np.cumulative_sum(thicknesses[:-1], include_initial=True)
    owner = np.searchsorted(tops, depths, side="right") - 1
    fields, at_top = np.empty((3, len(depths), len(radial)), complex), np.ones_like(radial)
    for index, (u, reflection, thickness) in enumerate(zip(vertical, reflections, thicknesses, strict=True)):
        below = depths[owner == index, None] - tops[index]
        amplitude = at_top / (1 + reflection * np.exp(-2 * u * thickness))
        down = amplitude * np.exp(-u * below)
        up = amplitude * reflection * np.exp(-u * (2 * thickness - below)) if thickness else 0
        magnetic = down + up
        fields[:, owner == index] = (
            impedances[index] * (up - down),
            magnetic / layers[index].permittivity(s),
            magnetic,
        )
        at_top = amplitude * (1 + reflection) * np.exp(-u * thickness)
    return load, fields
