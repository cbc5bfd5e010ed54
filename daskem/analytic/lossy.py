"""Sommerfeld's integrals for a vertical channel over flat, layered ground.

With λ the radial wavenumber, u = sqrt(λ² + s²/c²), and Z the ground's surface impedance times s ε0, finite
conductivity adds to the field over perfect ground

    Hφ = 1/(4π) ∫ −2Z / (u + Z) · exp(−u z) S(λ) J1(λ r) λ² / u dλ,    S = ∫ I(h) exp(−u h) dh

and Er and Ez follow from Ampère's law. The channel is a semi-infinite line of current (a *ray*) from its
foot, less one from its top, for each of which S has a closed form. With its own delay taken out, each ray's
field is smooth in frequency, so it is integrated at a few frequencies and interpolated.
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from daskem.analytic.laplace import DampedTransform
from daskem.analytic.legs import Leg
from daskem.analytic.soil import Soil, downward_wave
from daskem.constants import C0, EPS0

FREQUENCY_STEP = 0.15
"""The step in the logarithm of frequency."""
MOST_RADIANS = 6000
"""Waves shorter than this allows over the distance (52 m at 50 km) are attenuated like the shortest."""
PANEL_POINTS = 12


class _Ray(NamedTuple):
    """A current of ``(value + slope l) exp(-l/decay) exp(-s (delay + l/speed))`` at l above `height`."""

    height: float
    delay: float
    value: float
    slope: float


class LossyResponse:
    """What finite conductivity adds to Er, Ez and Hφ in the air, and the whole field in the ground.

    The transform must span light's time to the farthest radius, or the integrals lose their digits.
    """

    def __init__(
        self,
        leg: Leg,
        layers: Sequence[Soil],
        radii: np.ndarray,
        heights: np.ndarray,
        transform: DampedTransform,
    ) -> None:
        from scipy.interpolate import make_interp_spline

        self._leg, self._layers, self._radii, self._heights = leg, layers, radii, heights
        self._transform = transform
        damping = transform.s[0].real
        band = min(transform.s[-1].imag, MOST_RADIANS * C0 / radii.max())
        self._where = np.arcsinh(np.minimum(transform.s.imag, band) / damping)
        knots = np.linspace(0, self._where[-1], ceil(self._where[-1] / FREQUENCY_STEP) + 6)
        frequencies = damping + 1j * damping * np.sinh(knots)

        span = transform.size * transform.dt
        self._rays = [ray for ray in _rays(leg) if ray.delay - leg.travelled * leg.slowness < span]
        contour = _Contour(radii, max(map(self._last_singularity, frequencies)))
        table = np.array([self._integrate(s, contour) for s in frequencies])
        self._spline = make_interp_spline(knots, table, k=5)

    def at(self, radius: int, height: int, onset: float) -> np.ndarray:
        """The response per ampere over (component, s) at these indices, with time zero at `onset`."""
        spline = type(self._spline)(self._spline.t, self._spline.c[..., height, radius], self._spline.k)
        delays = np.array([self._arrivals(ray)[height, radius] - onset for ray in self._rays])
        return np.einsum("srf,sr->fs", spline(self._where), np.exp(-np.outer(self._transform.s, delays)))

    def _arrivals(self, ray: _Ray) -> np.ndarray:
        """When a ray's field first reaches each point, in s over (height, radius)."""
        return ray.delay + np.hypot(self._radii, np.maximum(self._heights, 0)[:, None] + ray.height) / C0

    def _last_singularity(self, s: complex) -> float:
        """The largest wavenumber of any wave that survives to the nearest radius."""
        waves = [s / C0, *(complex(layer.propagation(s)) for layer in self._layers)]
        return max(s.imag / C0, *(wave.imag * (wave.real * self._radii.min() < 15) for wave in waves))

    def _integrate(self, s: complex, contour: "_Contour") -> np.ndarray:
        """Each ray's field with its delay taken out, over (ray, component, height, radius)."""
        radial, weights, j0, j1 = contour.past(self._last_singularity(s))
        u, air = np.sqrt(radial**2 + (s / C0) ** 2), self._heights >= 0
        profiles = np.empty((3, len(air), len(radial)), complex)
        surface, in_ground = downward_wave(self._layers, s, radial, -self._heights[~air])
        profiles[:, ~air] = in_ground * (2 * u / (u + surface))
        profiles[1:, air] = -2 * surface / (u + surface) * np.exp(-u * self._heights[air, None])
        profiles[0, air] = u * profiles[2, air]

        rate = u + s * self._leg.slowness + 1 / self._leg.decay
        kernels = np.array([j1 / (s * EPS0), j0 * radial / (s * EPS0), j1])
        fields = []
        for ray in self._rays:
            # The climb's damping is kept out of the exponential, where it could underflow.
            climb = ray.height * (u - s / C0)
            source = (
                np.exp(-climb) * (ray.value + ray.slope / rate) / rate * radial**2 / u * weights / (4 * np.pi)
            )
            # einsum adds in a fixed order, which threaded BLAS does not promise.
            field = np.einsum("fzl,frl->fzr", profiles, kernels * source)
            fields.append(field * np.exp(s * (self._arrivals(ray) - ray.delay - ray.height / C0)))
        return np.array(fields)


def _rays(leg: Leg) -> list[_Ray]:
    rays = []
    for along, sign in ((0.0, 1), (leg.length, -1)):
        distance = leg.travelled + along
        size = sign * leg.scale * np.exp(-distance / leg.decay)
        rays.append(
            _Ray(
                leg.start[2] + along,
                distance / leg.speed,
                size * (1 - distance / leg.taper),
                -size / leg.taper,
            )
        )
    return rays


class _Contour:
    """A path for the radial wavenumber, just above the singularities on the real axis."""

    def __init__(self, radii: np.ndarray, last_singularity: float) -> None:
        from scipy.special import jv

        lift, self._fade = 2 / radii.max(), 10 / radii.min()
        rising = (1 + 1j) * lift * np.r_[0, 3.0 ** np.arange(-11, 0)]
        level = 1j * lift + np.arange(lift, last_singularity + 10 * self._fade + 2 * lift, 2 * lift)
        corners = np.r_[rising, level]
        nodes, weights = np.polynomial.legendre.leggauss(PANEL_POINTS)
        halves = np.diff(corners)[:, None] / 2
        self._radial = (corners[:-1, None] + halves * (nodes + 1)).ravel()
        self._weights = (halves * weights).ravel()
        self._j0, self._j1 = (jv(order, np.outer(radii, self._radial)) for order in (0, 1))

    def past(self, last_singularity: float) -> tuple[np.ndarray, ...]:
        """Wavenumbers, weights, J0 and J1. Fading out smoothly sums the oscillating tail."""
        from scipy.special import erfc

        used = slice(np.searchsorted(self._radial.real, last_singularity + 10 * self._fade))
        radial = self._radial[used]
        fading = erfc((radial - last_singularity) / self._fade - 5) / 2
        return radial, self._weights[used] * fading, self._j0[:, used], self._j1[:, used]
