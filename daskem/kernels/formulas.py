"""The update equations, for one value or one vector of values."""

from typing import Any, TypeAlias

from daskem.kernels.simd import fma, inline

Value: TypeAlias = Any


@inline
def add_curl(base: Value, rise: Value, per_rise: Value, fall: Value, per_fall: Value) -> Value:
    """Add one component of a curl: two differences, each times c dt / D."""
    return fma(rise, per_rise, fma(fall, per_fall, base))


@inline
def layer_memory(psi: Value, difference: Value, a: Value, b: Value) -> Value:
    """The convolutional PML's recursion. The curl then uses ``difference + psi``."""
    return fma(a, difference, b * psi)


@inline
def lossy_update(field: Value, curl: Value, gain: Value, loss: Value) -> Value:
    """Ampère's law in a conductor. `loss` is negative; kept apart from 1, it holds small conductivities."""
    return fma(gain, curl, fma(loss, field, field))


@inline
def pole_memory(current: Value, field: Value, weight: Value, rate: Value) -> Value:
    """A Debye pole's polarisation current, by the trapezoidal rule. `rate` is negative."""
    return fma(weight, field, fma(rate, current, current))


@inline
def mix(low: Value, high: Value, weight: Value) -> Value:
    return fma(high - low, weight, low)


@inline
def squared_length(x: Value, y: Value, z: Value) -> Value:
    return fma(x, x, fma(y, y, z * z))
