"""Writing a run's time series to its store."""

import numpy as np
import zarr

from daskem.errors import DamagedStoreError
from daskem.fdtd.model import Model
from daskem.fdtd.monitors.probes import ProbeMonitor, SeriesMonitor, derivative_name
from daskem.store.chunks import Written, open_to_write
from daskem.store.local_probes import LocalProbes
from daskem.store.result_store import ResultStore


class SeriesWriter:
    """Appends to the stored time series, and to their derivatives. Some probes come from local grids."""

    def __init__(self, model: Model, store: ResultStore) -> None:
        self.model, self.location, self._local = model, store.location, LocalProbes(model, store)
        self._arrays: dict[str, zarr.Array] = {}
        self._written = Written({})
        self.lines = model.line_stepper()

    def write(self, start: int, totals: np.ndarray) -> None:
        """Store the steps from `start` on, given the sums of the model's `summed_monitors`."""
        totals = self.lines.advance(start, totals) if self.lines else totals
        for monitor in self.model.series_monitors:
            values, totals = np.split(totals, [monitor.count], axis=1)
            try:
                self._write_group(monitor, start, values)
            except ValueError as error:
                raise DamagedStoreError(f"{self.location} is damaged in {monitor.group}: {error}") from None

    def _write_group(self, monitor: SeriesMonitor, start: int, totals: np.ndarray) -> None:
        series = {}
        for variable, values in zip(monitor.units, np.hsplit(totals, len(monitor.units)), strict=True):
            series[variable] = start, values.copy()
            if monitor.has_derivatives and start + len(values) > 1:
                slopes = self._slopes(monitor.group, variable, start, values)
                series[derivative_name(variable)] = max(start - 1, 0), slopes
        if isinstance(monitor, ProbeMonitor):
            self._local.overlay(series)
        for variable, (first, values) in series.items():
            self._append(monitor.group, variable, first, values)

    def _slopes(self, group: str, variable: str, start: int, values: np.ndarray) -> np.ndarray:
        """Central differences. The last is one-sided until the next samples come and replace it."""
        earlier = np.asarray(self._array(group, variable)[max(start - 2, 0) : start])
        return np.gradient(np.concatenate([earlier, values]), self.model.grid.dt, axis=0)[len(earlier) // 2 :]

    def _append(self, group: str, variable: str, start: int, values: np.ndarray) -> None:
        array = self._array(group, variable)
        # Zarr would fill a lost chunk's earlier samples with NaN, and give that a good checksum.
        self._written.chunks_in_time[array.path] = -(-start // array.chunks[0])
        array[start : start + len(values)] = values

    def _array(self, group: str, variable: str) -> zarr.Array:
        if (path := f"{group}/{variable}") not in self._arrays:
            self._arrays[path] = open_to_write(self.location.zarr_store(strict=self._written), path)
        return self._arrays[path]
