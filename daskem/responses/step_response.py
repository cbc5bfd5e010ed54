"""A recorded step response, and the waveforms and transfer functions that follow from it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import dask
import dask.array as da
import numpy as np
import psutil
import xarray as xr

from daskem.constants import C0
from daskem.errors import DaskemError
from daskem.fdtd.grid.mesh import Mesh
from daskem.fdtd.model import steps_for
from daskem.fdtd.monitors.probes import derivative_name
from daskem.fdtd.sources.antialiasing import antialiased
from daskem.responses.duhamel import LOOKAHEAD, step_transform, step_weights, superpose
from daskem.responses.tail_fit import STARTS, Tails, fit_tails
from daskem.scenario import Scenario
from daskem.scenario.currents import Waveform
from daskem.scenario.units import show
from daskem.store.error_estimates import gaussian_means

TOLERANCE = 0.004
"""How far a tail's fits may part, as a share of a result's size."""
FAINT_COMPONENT, FAINT_SERIES = 0.1, 1e-4
"""A series counts as no smaller than these shares of its vector, and of the largest of its kind.

Symmetry can leave nothing but rounding in a series, which no tail fits.
"""
TINY = np.finfo(float).tiny
FEWEST_FITTED = 1024
SAMPLES_AT_ONCE = 2**21
SERIES = ("time", "probe")
LEAKAGE = "leakage"
"""The group whose many currents serve only to be summed into maps of step and touch voltage."""


class UnsettledError(DaskemError):
    """The record is too short for what was asked. The message says why."""


def earliest_tail(scenario: Scenario, dt: float) -> float:
    """The shortest record in s that may be carried on.

    Its last stretch must come after the field from the channel's far end, and be too long to fall between two
    echoes in the scene or on a wire.
    """
    x, y, z = scenario.domain.size
    routes = (getattr(wire, "points", None) or getattr(wire, "route", ()) for wire in scenario.wires)
    echo = max([math.hypot(x, y, z), *(2 * _length(route) for route in routes)]) / C0
    last_front = 0.0
    for channel in scenario.channels:
        east, north, up = np.abs(channel.corners).max(axis=0)
        farthest = math.hypot(abs(channel.at[0]) + east + x / 2, abs(channel.at[1]) + north + y / 2, up + z)
        last_front = _length(channel.corners) / channel.speed + farthest / C0
    return max(last_front / STARTS[-1], echo / (1 - STARTS[-1]), FEWEST_FITTED * dt)


def _length(points: list[tuple[float, float, float]] | tuple[tuple[float, ...], ...]) -> float:
    return sum(math.dist(*ends) for ends in pairwise(points))


class StepResponse:
    """The results of a run that `step_current` drove, read into memory."""

    def __init__(self, results: xr.DataTree) -> None:
        self.attributes, self.scene = dict(results.attrs), results.encoding.get("scene")
        self.dt: float = results.attrs["dt"]
        self.earliest_tail = earliest_tail(Scenario.from_dict(results.attrs["scenario"]), self.dt)
        self._groups = {path: node.to_dataset() for path, node in results.children.items()}
        self._rows: dict[tuple[str, str], slice] = {}
        """Where each recorded variable lies among the series. Derivatives are taken afresh."""
        arrays, count = [], 0
        for path, group in self._groups.items():
            derivatives = {derivative_name(str(name)) for name in group.data_vars}
            for name, values in group.data_vars.items():
                if values.dims == SERIES and name not in derivatives:
                    arrays.append(values.data)
                    self._rows[path, str(name)] = slice(count, count := count + values.sizes["probe"])
        self.record = np.ascontiguousarray(np.hstack(arrays).compute(scheduler="threads").T)  # type: ignore[attr-defined]
        """Over (series, step)."""
        for group in self._groups.values():
            group.coords.update(group.coords.to_dataset().compute(scheduler="synchronous").coords)
        self._tails: dict[int, Tails] = {}
        self._without_leakage = StepResponse(results.drop_nodes(LEAKAGE)) if LEAKAGE in self._groups else None

    @property
    def longest(self) -> float:
        """The duration in s of the longest waveforms that need no tail."""
        return (self.record.shape[1] - LOOKAHEAD - 1) * self.dt

    def covers(self, duration: float) -> bool:
        """Whether waveforms of this duration need no tail."""
        return steps_for(duration, self.dt) + LOOKAHEAD <= self.record.shape[1]

    def waveforms(self, current: Waveform, duration: float) -> xr.DataTree:
        """What a run with this current would record. Raises `UnsettledError` if the tail fails its check."""
        count = steps_for(duration, self.dt)
        self._check_memory(count, duration)
        tails = None if self.covers(duration) else self._tails_until(count)
        weights = step_weights(antialiased(current, self.dt), self.dt, count)
        values, errors = np.empty((len(self.record), count)), np.zeros(len(self.record))
        for rows in self._batches(count):
            record = self.record[rows]
            if tails:
                record, *others = (tail[rows].continued(record, len(weights)) for tail in tails)
                errors[rows] = abs(superpose(np.array(others) - record, weights)).max(axis=(0, 2))
            values[rows] = superpose(record, weights)
        self._check(errors, np.maximum(values.max(axis=1), -values.min(axis=1)))
        return self._over_time(values)

    def lazy_waveforms(self, current: Waveform, duration: float) -> xr.DataTree:
        """As `waveforms`, which must have passed its check, but computed a variable at a time when read."""
        count = steps_for(duration, self.dt)
        tail = None if self.covers(duration) else self._tails_until(count).best
        weights = dask.delayed(partial(step_weights, antialiased(current, self.dt)))(self.dt, count)

        def waveforms_of(rows: slice, weights: np.ndarray) -> np.ndarray:
            record = self.record[rows]
            return superpose(tail[rows].continued(record, len(weights)) if tail else record, weights)

        parts = (
            da.from_delayed(dask.delayed(waveforms_of)(rows, weights), (rows.stop - rows.start, count), float)
            for rows in self._rows.values()
        )
        return self._over_time(da.concatenate(list(parts)))

    def spectrum(self, frequencies: np.ndarray) -> xr.DataTree:
        """The transfer functions at frequencies in Hz. Raises `UnsettledError` as `waveforms` does."""
        if self._without_leakage:  # maps have no spectrum
            return self._without_leakage.spectrum(frequencies)
        s = 2j * np.pi * frequencies
        tails = self._tails_until(math.ceil(1 / (frequencies.min() * self.dt)))
        values, *others = (
            tail.transform(self.record, s.imag * self.dt) * self.dt / step_transform(s, self.dt)
            for tail in tails
        )
        self._check(abs(np.array(others) - values).max(axis=0), abs(values))
        frequency = xr.Variable("frequency", frequencies, {"units": "Hz"})
        return self._tree(values, frequency, lambda series: series * s, " per A")

    def _tails_until(self, sample: int) -> Tails:
        length = self.record.shape[1]
        if length * self.dt < self.earliest_tail:
            raise UnsettledError(f"fronts may still arrive until {show(self.earliest_tail, 's', 3)}")
        # In half decades, so that like requests share their fits.
        reach = max(math.ceil(2 * math.log10(sample / length)), 1)
        if reach not in self._tails:
            is_electric = np.zeros(len(self.record), bool)
            for (_, name), rows in self._rows.items():
                is_electric[rows] = name[0] in "EV"
            self._tails[reach] = fit_tails(self.record, is_electric, round(length * 10 ** (reach / 2)))
        return self._tails[reach]

    def _batches(self, count: int) -> Iterator[slice]:
        width = max(SAMPLES_AT_ONCE // count, 1)
        return (slice(n, n + width) for n in range(0, len(self.record), width))

    def _check(self, errors: np.ndarray, sizes: np.ndarray) -> None:
        """Raise `UnsettledError` for the worst of the errors, which like the sizes are over (series, ...)."""
        worst, where = 0.0, ""
        for (path, name), rows in self._rows.items():
            if path == LEAKAGE:
                share = np.nan_to_num(errors[rows].sum() / max(sizes[rows].sum(), TINY), nan=np.inf)
                worst, where = max((worst, where), (share, "the leakage currents"))
                continue
            kin = (own for (group, other), own in self._rows.items() if (group, other[0]) == (path, name[0]))
            vectors = np.max([sizes[own] for own in kin], axis=0)
            floor = np.maximum(FAINT_COMPONENT * vectors, FAINT_SERIES * vectors.max(axis=0))
            shares = errors[rows] / np.maximum(sizes[rows], floor).clip(TINY)
            shares = np.nan_to_num(shares, nan=np.inf).reshape(len(shares), -1).max(axis=1)
            if shares.max() > worst:
                worst, where = shares.max(), f'{name} of "{self._groups[path].probe.values[shares.argmax()]}"'
        if worst > TOLERANCE:
            raise UnsettledError(f"the tail of {where} is uncertain by {min(worst, 1):.1%}")

    def _check_memory(self, count: int, duration: float) -> None:
        series = sum(group.sizes["probe"] * len(group.data_vars) for group in self._groups.values())
        # The transforms of one series take about as much as 16 more.
        if (needed := 8 * count * (series + 16)) > (free := psutil.virtual_memory().available):
            raise DaskemError(
                f"duration = {show(duration, 's')}: {count:,} samples of {series:,} series need "
                f"{needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. Shorten it, or record less."
            )

    def _over_time(self, values: np.ndarray) -> xr.DataTree:
        time = xr.Variable("time", np.arange(values.shape[1]) * self.dt, {"units": "s"})
        slopes = (
            self._slopes
            if isinstance(values, np.ndarray)
            else partial(da.map_blocks, self._slopes, dtype=float)
        )
        return self._tree(values, time, slopes, "")

    def _slopes(self, series: np.ndarray) -> np.ndarray:
        """The probes' derivatives over (probe, time), averaged as a run on the same mesh averages them."""
        slopes = np.gradient(series, self.dt, axis=1)
        if (mesh := Mesh.from_dict(self.attributes.get("mesh"))) and mesh.averaging:
            widths = {name: local.mesh.averaging for local in mesh.local for name in local.probes}
            for row, name in zip(slopes, self._groups["probes"].probe.values, strict=True):
                row[:] = gaussian_means(row[:, None], widths.get(name, mesh.averaging) / self.dt)[:, 0]
        return slopes

    def _tree(
        self,
        values: np.ndarray,
        axis: xr.Variable,
        differentiate: Callable[[np.ndarray], np.ndarray],
        per: str,
    ) -> xr.DataTree:
        """Values over (series, axis) with the run's groups, names and coordinates."""
        groups = {
            path: group.drop_vars([*group.data_vars, "time"]).assign_coords({axis.dims[0]: axis})
            for path, group in self._groups.items()
        }
        for (path, name), rows in self._rows.items():
            stored, found = self._groups[path], {name: values[rows]}
            if derivative_name(name) in stored:
                found[derivative_name(name)] = differentiate(values[rows])
            for label, series in found.items():
                attributes = stored[label].attrs | {"units": stored[label].units + per}
                groups[path][label] = (axis.dims[0], "probe"), series.T, attributes
        tree = xr.DataTree.from_dict(groups)
        tree.encoding["scene"] = self.scene
        return tree
