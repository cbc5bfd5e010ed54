"""From material properties to the update coefficients Ca and Cb, and those of the Debye poles' ADE.

The medium is ε(ω) = ε₀ [ε_r + Σ Δε/(1 + jωτ)] + σ/(jω). Conduction, and each pole's τ ∂P/∂t + P = ε₀ Δε E,
are taken by the trapezoidal rule. With K = cΔt ∇×Z₀H in V/m, and the pure numbers

    s = σΔt/(2ε₀),    r = 2Δt/(2τ + Δt),    χ = Δε r/2,    D = ε_r + s + Σχ

Ampère's law becomes

    E' = Ca E + Cb (K + ΣJ),    Cb = 1/D,    Ca − 1 = −[2s + Σ(2 − r)χ]/D
    J' = (1 − r) J + w E,       w = r (2 − r) χ

where J = r (P/ε₀ − χE) holds what the past contributes to a pole. A perfect conductor has Ca = Cb = 0.

A Drude pole, ∂J/∂t = ε₀ ω_p² E, has r = 0 and χ = (ω_p Δt / 2)². It adds 4χ to the bracket, and has w = −4χ.
"""

import math
import pickle
import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from daskem.constants import EPS0
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.materials.media import Media
from daskem.kernels.layout import COLUMN, whole_vectors
from daskem.threads import in_order

NODES_AT_ONCE = 2_000_000
"""The most nodes that are voxelised at once, in all threads together."""
# The trapezoidal rule lets E ring for ever in a metal. This much extra permittivity, relative to the
# conduction term, damps it, and shifts the phase by only a hundredth of omega dt.
METAL_DAMPING = 0.02
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The coefficients of a region's columns. Columns with the same materials share their rows."""

    region: Region
    columns: np.ndarray
    """`COLUMN` records with their rows and tops filled in."""
    values: np.ndarray

    def cb(self, i: np.ndarray, j: np.ndarray, k: np.ndarray, component: np.ndarray) -> np.ndarray:
        """Cb for a component of E, or 1/μ_r for one of H. It is 1 in air and 0 in a perfect conductor."""
        column, electric = self.columns[i - self.region.i0, j - self.region.j0], component < 3
        rows = np.where(electric, column["e_rows"], column["h_rows"])
        top = np.where(electric, column["e_top"], column["h_top"])
        values = self.values[np.where(k < top, rows + component % 3 * top + k, 0)]
        return np.where(k < top, values, 1.0) * ((k > 0) | (component > 1)).astype(np.float64)


class Memo:
    """Tables kept compressed, as far as a budget in bytes goes, for blocks that come round again."""

    def __init__(self, budget: int) -> None:
        self.budget, self._kept = budget, dict[Hashable, bytes]()

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        if key in self._kept:
            return pickle.loads(zlib.decompress(self._kept[key]))
        table = build()
        if self.budget > 0:
            packed = zlib.compress(pickle.dumps(table), 1)
            self.budget -= len(packed)
            if self.budget >= 0:
                self._kept[key] = packed
        return table


def pole_rates(pole_times: np.ndarray, dt: float) -> np.ndarray:
    """Each pole's r: the fraction of its current that is gone after a step."""
    return 2 * dt / (2 * np.asarray(pole_times, np.float64) + dt)


def stepped_permittivity(eps_r: np.ndarray, sigma: np.ndarray, dt: float) -> np.ndarray:
    """The eps_r that the update uses, with `METAL_DAMPING`. It is infinite in a perfect conductor."""
    return np.maximum(eps_r, METAL_DAMPING * (sigma * (dt / (2 * EPS0))))


def electric_rows(media: Media, rates: np.ndarray, dt: float) -> np.ndarray:
    """Cb, Ca − 1 and each pole's w, over (profile, row, k), with three rows for each."""
    perfect = np.isinf(media.sigma)
    conduction = np.where(perfect, 0, media.sigma) * (dt / (2 * EPS0))
    denominator, decay, weights = (
        stepped_permittivity(media.eps_r, np.where(perfect, 0, media.sigma), dt) + conduction,
        2 * conduction,
        [],
    )
    for rate, strength in zip(rates, media.delta_eps.swapaxes(0, 1), strict=True):
        chi = strength * (rate / 2 if rate else dt**2 / 4)
        denominator, decay = denominator + chi, decay + (2 - rate if rate else 4) * chi
        weights.append((rate * (2 - rate) if rate else -4) * chi)
    return np.concatenate(
        [np.where(perfect, 0, 1 / denominator), np.where(perfect, -1, -decay / denominator), *weights], 1
    )


def _top(is_material: np.ndarray) -> np.ndarray:
    """For each profile, the level above its last material, in whole vectors."""
    anywhere = is_material.any(axis=tuple(range(1, is_material.ndim - 1)))
    return whole_vectors((anywhere * np.arange(1, anywhere.shape[1] + 1)).max(axis=1))


def _pack(media: Media, rates: np.ndarray, dt: float, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """A `COLUMN` record for each profile, and its rows cut off where the air begins."""
    profiles = np.zeros(len(media.eps_r), COLUMN)
    pole_top = profiles["pole_top"] = _top(media.delta_eps != 0)
    is_material = (media.eps_r != 1) | (media.sigma != 0)
    # The floor is a conductor already, so perfect ground leaves a column on the fast path.
    is_material[:, :2, 0] = False
    e_top = profiles["e_top"] = np.maximum(_top(is_material), pole_top)
    h_top = profiles["h_top"] = _top(media.mu_r != 1)
    height = max(e_top.max(), h_top.max())
    properties = (media.eps_r, media.sigma, media.mu_r, media.delta_eps)
    lower = Media(media.profile, *(values[..., :height] for values in properties))
    rows = np.zeros((len(profiles), 9 + 3 * len(rates), height), dtype)
    levels = lower.eps_r.shape[-1]
    rows[:, :3, :levels], rows[:, 3:, :levels] = 1 / lower.mu_r, electric_rows(lower, rates, dt)
    tops = np.stack([h_top, e_top, pole_top], axis=1).repeat([3, 6, 3 * len(rates)], axis=1)
    lengths = tops.sum(axis=1)
    profiles["h_rows"] = np.cumsum(lengths) - lengths
    profiles["e_rows"] = profiles["h_rows"] + 3 * h_top
    return profiles, rows[np.arange(height) < tops[..., None]]


def build_coefficients(
    media_in: Callable[[Region], Media],
    grid: Grid,
    region: Region,
    rates: np.ndarray,
    dtype: np.dtype,
    threads: int,
) -> Coefficients:
    """Voxelise a region in parts, one for each thread, so that only the packed rows are ever held whole."""

    def voxelized(part: Region) -> tuple[np.ndarray, np.ndarray]:
        media = media_in(part)
        profiles, packed = _pack(media, rates, grid.dt, dtype)
        return profiles[media.profile], packed

    nodes = region.size * len(grid.z.nodes) * (1 + len(rates))
    parts = region.divided(threads * math.ceil(nodes / NODES_AT_ONCE))
    columns, values, offset = np.zeros(region.shape, COLUMN), [], 0
    for part, (records, packed) in zip(parts, in_order(voxelized, parts, threads), strict=True):
        records["e_rows"] += offset
        records["h_rows"] += offset
        columns[part.within(region)] = records
        values.append(packed)
        offset += len(packed)
    return Coefficients(region, columns, np.concatenate([*values, np.ones(1, dtype)]))
