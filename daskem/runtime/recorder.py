"""Writing outputs while the next steps are taken: series from the client, and maps from the workers."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future as Pending
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from distributed import Future

from daskem.fdtd.grid.yee import Region
from daskem.fdtd.model import Model
from daskem.fdtd.monitors.monitor import FieldMonitor
from daskem.fdtd.monitors.outputs import MapPatch, Outputs, Series
from daskem.fdtd.monitors.sampling import cell_of
from daskem.io import Location
from daskem.runtime.series_writer import SeriesWriter
from daskem.runtime.worker_group import WorkerGroup
from daskem.store.chunks import open_to_write
from daskem.store.layout import map_chunks
from daskem.store.result_store import ResultStore

log = logging.getLogger("daskem")


class Recorder:
    """Writes the outputs of one batch of steps at a time, in a thread of its own."""

    def __init__(self, workers: WorkerGroup, store: ResultStore) -> None:
        self.workers, self.model, self.location = workers, workers.model, store.location
        self.series = SeriesWriter(self.model, store)
        self._thread = ThreadPoolExecutor(1, "daskem-recorder")
        self._writing: Pending | None = None

    def record(self, outputs: list[Future], start: int, stop: int) -> None:
        """Start to write each block's outputs of some steps, once the earlier ones are written."""
        self.flush()
        self._writing = self._thread.submit(self._write, outputs, start, stop)

    def flush(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._thread.shutdown()

    def _write(self, outputs: list[Future], start: int, stop: int) -> None:
        workers, model = self.workers, self.model
        due = [monitor for monitor in model.field_monitors if monitor.is_due(start, stop)]
        maps = {monitor: list(self._submit_map(monitor, outputs)) for monitor in due}
        if model.summed_monitors:
            parts = [
                workers.submit(series_of, found, on=home)
                for found, home in zip(outputs, workers.placement, strict=True)
            ]
            self.series.write(start, series_totals(model, workers.gather(parts)))
        for monitor, futures in maps.items():
            _report_flags(monitor, sum(workers.gather(futures), Counter()))

    def _submit_map(self, monitor: FieldMonitor, outputs: list[Future]) -> Iterator[Future]:
        """One task writes each column of chunks, on the worker that has the most of it."""
        workers, lattice = self.workers, monitor.lattice
        i, j = (cell_of(self.model.grid, axis, lattice.positions[axis]) for axis in (0, 1))
        step_x, step_y, _ = map_chunks(monitor)
        for x, y in product(range(0, len(i), step_x), range(0, len(j), step_y)):
            points = Region(x, min(x + step_x, len(i)), y, min(y + step_y, len(j)))
            cells = Region(i[x], i[points.i1 - 1] + 1, j[y], j[points.j1 - 1] + 1)
            shares = {
                n: size for n, block in enumerate(workers.blocks) if (size := block.overlap(cells).size)
            }
            parts = [
                workers.submit(patches_of, outputs[n], monitor.group, points, on=workers.placement[n])
                for n in shares
            ]
            home = workers.placement[max(shares, key=shares.__getitem__)]
            yield workers.submit(
                write_map, self.location, monitor.group, lattice.stored_axes, points, *parts, on=home
            )


def _report_flags(monitor: FieldMonitor, raised: Counter[str]) -> None:
    for variable in monitor.variables:
        if count := raised[variable.name]:
            share = count / math.prod(monitor.lattice.shape)
            where = f"{share:.0%} of the points" if share >= 0.01 else f"{count:,} point(s)"
            log.info("%s: %s at %s.", monitor.group, variable.long_name, where)


def series_of(outputs: Outputs) -> Series:
    """A block's series, joined in time."""
    return outputs.series[0]._replace(values=np.concatenate([part.values for part in outputs.series]))


def series_totals(model: Model, parts: list[Series]) -> np.ndarray:
    """Over (step, series). The order of the additions does not depend on the blocks."""
    _, order, values = parts[0]
    if len(parts) > 1:
        order = np.concatenate([part.order for part in parts])
        by_series = np.lexsort(order.T[::-1])
        order, values = order[by_series], np.hstack([part.values for part in parts]).take(by_series, axis=1)
    series, first = np.unique(order[:, 0], return_index=True)
    count = sum(monitor.count for monitor in model.summed_monitors)
    if len(series) == len(order) == count:
        return values
    totals = np.zeros((len(values), count))
    totals[:, series] = np.add.reduceat(values, first, axis=1)
    return totals


def patches_of(outputs: Outputs, group: str, points: Region) -> Outputs:
    """What a block has of some points of a map."""
    found = []
    for patch in outputs.patches:
        (x, y), (nx, ny, _) = patch.corner, patch.values.shape
        if patch.group == group and (part := points.overlap(Region(x, x + nx, y, y + ny))).size:
            values = patch.values[part.i0 - x : part.i1 - x, part.j0 - y : part.j1 - y]
            found.append(patch._replace(corner=(part.i0, part.j0), values=values))
    return Outputs(patches=found)


def write_map(
    location: Location, group: str, stored_axes: list[int], points: Region, *parts: Outputs
) -> Counter[str]:
    """Join the blocks' patches of some points of a map, and store them. Counts each flag's true points."""
    by_variable: dict[str, list[MapPatch]] = defaultdict(list)
    for patch in (patch for part in parts for patch in part.patches):
        by_variable[patch.variable].append(patch)
    raised = Counter[str]()
    for variable, patches in by_variable.items():
        first, last = min(patch.frame for patch in patches), max(patch.frame for patch in patches)
        like = patches[0].values
        frames = np.empty((last + 1 - first, like.shape[2], *points.shape[::-1]), like.dtype)
        for patch in patches:
            x, y = np.subtract(patch.corner, points[::2])
            frames[patch.frame - first, :, y:, x:][:, : patch.values.shape[1], : len(patch.values)] = (
                patch.values.T
            )
        array = open_to_write(location.zarr_store(), f"{group}/{variable}")
        spans = slice(*points[:2]), slice(*points[2:]), slice(0, like.shape[2])
        index = [slice(first, last + 1), *(spans[axis] for axis in stored_axes)][-array.ndim :]
        array[tuple(index)] = frames.reshape([span.stop - span.start for span in index])
        if frames.dtype == bool:
            raised[variable] = int(frames.sum())
    return raised
