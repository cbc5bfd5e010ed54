"""Several steps of a block on a GPU. Each is one graph of launches, in the order of `step_row`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from daskem.kernels.cuda import threads
from daskem.kernels.cuda.arrays import DeviceArray
from daskem.kernels.cuda.driver import Gpu, Launch
from daskem.kernels.cuda.threads import THREAD_LANES
from daskem.kernels.layout import LANES, KernelCall, Tables


class GpuStepper:
    """A block's tables on a GPU."""

    def __init__(self, gpu: Gpu, tables: Tables) -> None:
        self.gpu, self.precision = gpu, tables.coefficients.dtype.name
        self.column_threads, self.columns = tables.height // THREAD_LANES, tables.columns.size
        e_sources, e_first = _by_field(tables.e_sources)
        h_sources, h_first = _by_field(tables.h_sources)
        self.tables = self._upload(
            tables._replace(
                columns=tables.columns.ravel(),
                first=tables.first[:0],
                e_sources=e_sources,
                h_sources=h_sources,
                mur=_single_levels(tables.mur),
            )
        )
        self.e_first, self.h_first = (DeviceArray.copy_of(gpu, first) for first in (e_first, h_first))
        gpu.wait()

    def __call__(self, state: DeviceArray, call: KernelCall) -> bool:
        """Take a call's steps in place, and say whether the fields are still bounded."""
        gpu = self.gpu
        outputs: Any = {
            name: DeviceArray.zeros_like(gpu, getattr(call, name))
            for name in ("samples", "partials", "frames")
        }
        inputs = self._upload(call._replace(**outputs))
        # Compiled now, so that the first snapshot does not hold up the steps.
        self._launch(threads.capture_box, 0, state, self.tables, inputs, 0)
        clock = DeviceArray.zeros_like(gpu, np.zeros(1, np.int64))
        record = self._launch(threads.record_sums, len(self.tables.sums), state, self.tables, inputs, clock)
        with gpu.graph([record, *self._step(state, inputs, clock)]) as step:
            for moment in range(2 * len(call.active)):
                if moment % 2:
                    step()
                for index in range(call.first_capture[moment], call.first_capture[moment + 1]):
                    size = np.diff(call.captures["box"][index])[::2].prod(dtype=np.int64)
                    gpu.start(self._launch(threads.capture_box, size, state, self.tables, inputs, index))
        gpu.start(record)
        call.samples[:], call.frames[:] = np.asarray(inputs.samples), np.asarray(inputs.frames)
        return self._is_bounded(state, call.active[-1, :4])

    def _step(self, state: DeviceArray, call: KernelCall, clock: DeviceArray) -> list[Launch]:
        tables, cells, launch = self.tables, self.columns * self.column_threads, self._launch
        h_sources, e_sources = (
            launch(threads.add_sources, len(first) - 1, state, sources, first, call, clock)
            for sources, first in ((tables.h_sources, self.h_first), (tables.e_sources, self.e_first))
        )
        peaks = len(tables.peaks) * LANES // THREAD_LANES
        return [
            launch(threads.update_wires, len(tables.wire_currents), state, tables, tables.wire_currents),
            h_sources,
            launch(threads.update_h, cells, state, tables, call, clock),
            launch(threads.update_e, cells, state, tables, call, clock),
            e_sources,
            launch(threads.update_wires, len(tables.wire_voltages), state, tables, tables.wire_voltages),
            launch(threads.update_lumped_elements, len(tables.lumped_elements), state, tables, call, clock),
            launch(threads.update_mur, len(tables.mur), state, tables, call, clock),
            launch(threads.track_peaks, peaks, state, tables, call, clock),
            launch(threads.add_up_parts, len(tables.partial_sums), state, tables, call),
            launch(threads.track_tapped_peaks, len(tables.tapped_peaks), state, tables, call, clock),
            launch(threads.add_to_delayed_sums, len(tables.delayed_sums), state, tables, call, clock),
            launch(threads.tick, 1, clock),
        ]

    def _is_bounded(self, state: DeviceArray, active: np.ndarray) -> bool:
        box = DeviceArray.copy_of(self.gpu, active)
        found = DeviceArray.zeros_like(self.gpu, np.zeros(1, np.int64))
        cells = np.diff(active)[::2].prod() * self.column_threads
        self.gpu.start(self._launch(threads.find_unbounded, cells, state, self.tables, box, found))
        return not np.asarray(found)[0]

    def _launch(self, thread: Callable[..., None], count: int, *arguments: Any) -> Launch:
        return self.gpu.prepare(thread, self.precision, count, *arguments)

    def _upload(self, record: Any) -> Any:
        return record._make(
            DeviceArray.copy_of(self.gpu, item) if isinstance(item, np.ndarray) else item for item in record
        )


def _by_field(sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sources grouped by their field value, each group in its order, and where each group begins."""
    sources = sources.take(np.argsort(sources["field"], kind="stable"))
    return sources, np.r_[np.unique(sources["field"], return_index=True)[1], len(sources)]


def _single_levels(mur: np.ndarray) -> np.ndarray:
    """An entry for each level, so that neighbouring threads take neighbouring values."""
    levels = mur["levels"].astype(np.int64)
    single = mur.repeat(levels)
    above = np.arange(len(single)) - (np.cumsum(levels) - levels).repeat(levels)
    for index in ("field", "inner", "auxiliary"):
        single[index] += above.astype(np.uint64)
    single["levels"] = 1
    return single
