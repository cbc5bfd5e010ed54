"""Comparing a finished run with its companion, and storing the estimated errors and averaged derivatives."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import zarr

from daskem.fdtd.grid.yee import FIELDS
from daskem.fdtd.meshing.estimates import (
    MAP_SHARE,
    RICHARDSON,
    Estimates,
    derivative_dispersion,
    error_variables,
    estimates_from,
    grids_of_probes,
)
from daskem.fdtd.model import Model
from daskem.fdtd.monitors.monitor import FieldMonitor
from daskem.fdtd.monitors.probes import derivative_name
from daskem.store.chunks import open_to_write
from daskem.store.layout import MASK
from daskem.store.result_store import ResultStore

SLAB_VALUES = 2**20
"""About how many values of a series are read at a time."""
GAUSSIAN_REACH = 4
"""In standard deviations."""


class _Results:
    """The arrays of a run that has taken its last step."""

    def __init__(self, store: ResultStore) -> None:
        self.store, self.chunks = store, store.stepped_chunks()

    def __getitem__(self, path: str) -> zarr.Array:
        return zarr.open_array(self.chunks, path=path, mode="r")

    def writable(self, path: str) -> zarr.Array:
        return open_to_write(self.store.location.zarr_store(), path)


def _slabs(array: zarr.Array) -> Iterator[tuple[int, int]]:
    """Ranges of steps, in whole chunks."""
    chunks = getattr(array, "chunks", (1, *array.shape[1:]))
    length = chunks[0] * max(SLAB_VALUES // math.prod(chunks), 1)
    return ((start, min(start + length, array.shape[0])) for start in range(0, array.shape[0], length))


def average_derivatives(model: Model, store: ResultStore) -> None:
    """Replace the probes' derivatives by their Gaussian means, if the mesh has an `averaging`.

    They are taken afresh from the fields, so this may be repeated.
    """
    if not (model.mesh and model.mesh.averaging and any(p.derivatives for p in model.scenario.all_probes)):
        return
    results, dt = _Results(store), model.grid.dt
    widths = [(mesh.averaging / dt, probes) for mesh, probes in grids_of_probes(model)]
    halo = _reach(max(width for width, _ in widths))
    for field in FIELDS:
        values, target = results[f"probes/{field}"], results.writable(f"probes/{derivative_name(field)}")
        for start, stop in _slabs(values):
            first = max(start - halo, 0)
            slopes = np.gradient(np.asarray(values[first : stop + halo]), dt, axis=0)
            for width, probes in widths:
                slopes[:, probes] = gaussian_means(slopes[:, probes], width)
            target[start:stop] = slopes[start - first : stop - first]


def gaussian_means(values: np.ndarray, width: float) -> np.ndarray:
    """Of values over (step, series), with a standard deviation of `width` steps.

    The straight line that fits the last steps continues them, so that the means do not lag at the end.
    """
    from scipy.ndimage import gaussian_filter1d

    last = values[-_reach(width) :]
    slope, level = np.polyfit(np.arange(-len(last), 0), last, 1)
    continued = np.r_[values, level + np.arange(_reach(width))[:, None] * slope]
    return gaussian_filter1d(continued, width, axis=0, truncate=GAUSSIAN_REACH)[: len(values)]


def _reach(width: float) -> int:
    """The steps on either side that the mean of a derivative depends on."""
    return math.ceil(GAUSSIAN_REACH * width) + 2


def write_errors(model: Model, store: ResultStore, companion: ResultStore) -> Estimates:
    """Store the estimates of all outputs, and return those of the series."""
    own, other = _Results(store), _Results(companion)
    estimates = series_errors(model, own, other, model.grid.dt / companion.attributes()["dt"])
    for group, named in estimates.items():
        for name, values in named.items():
            own.writable(f"{group}/{name}")[:] = values
    for field_monitor in model.field_monitors:
        _write_map_errors(model, field_monitor, own, other)
    return estimates


def series_errors(model: Model, own: Any, other: Any, ratio: float) -> Estimates:
    """From a run's and its companion's Zarr or NumPy arrays, by path. `ratio` is that of their time steps."""
    differences: Estimates = {}
    for monitor in model.series_monitors:
        for name, variables in error_variables(monitor).items():
            arrays, others = ([run[f"{monitor.group}/{each}"] for each in variables] for run in (own, other))
            off, peak, other_peak = _greatest(arrays, others, ratio)
            # A derivative may jump, so only its peak can converge.
            off = np.abs(other_peak - peak) if name.startswith("d") else off
            differences.setdefault(monitor.group, {})[name] = _share(off, peak)
    return estimates_from(model, differences)


def _vectors(arrays: list[zarr.Array], *index: slice | int) -> np.ndarray:
    """With the components along the first axis."""
    return np.array([array[index] for array in arrays], float)


def _share(difference: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """It is 1 where only the companion has a field, and 0 where neither has."""
    return difference / np.where(peak > 0, peak, np.where(difference > 0, difference, 1))


def _greatest(arrays: list[zarr.Array], others: list[zarr.Array], ratio: float) -> np.ndarray:
    """The greatest magnitudes of the difference of two series, and of each, at the times of the first.

    `ratio` is its time step over the other's.
    """
    last, greatest = others[0].shape[0] - 1, np.zeros((3, arrays[0].shape[1]))
    for start, stop in _slabs(arrays[0]):
        places = (np.arange(start, stop) * ratio).clip(max=last)
        before = places.astype(int).clip(max=last - 1)
        own, other = _vectors(arrays, slice(start, stop)), _vectors(others, slice(before[0], before[-1] + 2))
        earlier, later = (other[:, before - before[0] + n] for n in (0, 1))
        other = earlier + (places - before)[:, None] * (later - earlier)
        greatest = np.maximum(greatest, np.linalg.norm([own - other, own, other], axis=1).max(axis=1))
    return greatest


def _write_map_errors(model: Model, monitor: FieldMonitor, own: _Results, other: _Results) -> None:
    """At each point: the greatest difference in any frame, as a share of the greatest magnitude there."""
    group, axes = monitor.group, monitor.lattice.stored_axes
    frames = [()] if monitor.times is None else [(n,) for n in range(len(monitor.times))]
    coarse = [np.asarray(other[f"{group}/{'xyz'[axis]}"][:]) for axis in axes]
    mask, other_mask = own[f"{group}/{MASK}"], other[f"{group}/{MASK}"]
    usual = MAP_SHARE * (model.scenario.domain.wanted_accuracy or 0)
    dispersion = np.broadcast_to(usual, mask.shape)
    if any(name.startswith("d") for name in error_variables(monitor)):
        found = derivative_dispersion(model, monitor.lattice.positions).clip(usual)
        dispersion = np.moveaxis(found, axes, range(len(axes))).reshape(mask.shape)
    for chunk in product(*(range(0, size, step) for size, step in zip(mask.shape, mask.chunks, strict=True))):
        box = tuple(slice(start, start + step) for start, step in zip(chunk, mask.chunks, strict=True))
        fine = [monitor.lattice.positions[axis][span] for axis, span in zip(axes, box, strict=True)]
        resample = _Resampler(coarse, fine, other_mask, np.asarray(mask[box]))
        for name, variables in error_variables(monitor).items():
            arrays, others = ([run[f"{group}/{each}"] for each in variables] for run in (own, other))
            greatest = np.zeros((2, *map(len, fine)))
            for frame in frames:
                values = _vectors(arrays, *frame, *box)
                off = values - [resample(part) for part in _vectors(others, *frame, *resample.box)]
                greatest = np.maximum(greatest, np.linalg.norm([off, values], axis=1))
            errors = RICHARDSON * _share(*greatest)
            expected = dispersion[box] if name.startswith("d") else usual
            own.writable(f"{group}/{name}")[box] = np.where(errors == 0, 0, np.hypot(errors, expected))


class _Resampler:
    """Linear interpolation from a coarse lattice to a fine one, from points in the same medium if it can."""

    def __init__(
        self, coarse: list[np.ndarray], fine: list[np.ndarray], coarse_mask: zarr.Array, fine_mask: np.ndarray
    ) -> None:
        self.steps, spans = [], []
        for known, wanted in zip(coarse, fine, strict=True):
            below = (np.searchsorted(known, wanted) - 1).clip(0, max(len(known) - 2, 0))
            above = (below + 1).clip(max=len(known) - 1)
            weight = (wanted - known[below]) / np.where(above > below, known[above] - known[below], np.inf)
            self.steps.append((below - below[0], above - below[0], weight.clip(-1, 2)))
            spans.append(slice(int(below[0]), int(above[-1]) + 1))
        self.box = tuple(spans)
        """The part of the coarse lattice that is read."""
        mask = np.asarray(coarse_mask[self.box])
        self.media = []
        for medium in np.unique(fine_mask):
            share = self._linear(1.0 * (mask == medium))
            self.media.append((mask == medium, (fine_mask == medium) & (share > 0.05), share))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        found = self._linear(values)
        for is_known, is_wanted, share in self.media:
            found[is_wanted] = self._linear(values * is_known)[is_wanted] / share[is_wanted]
        return found

    def _linear(self, values: np.ndarray) -> np.ndarray:
        # Each axis in turn is the last, and then goes to the front.
        for below, above, weight in reversed(self.steps):
            values = np.moveaxis(values[..., below] * (1 - weight) + values[..., above] * weight, -1, 0)
        return values
