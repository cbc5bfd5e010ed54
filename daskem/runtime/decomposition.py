"""Choosing the blocks, the steps between exchanges, and whether the state fits in memory."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from daskem.errors import RunError
from daskem.fdtd.grid.yee import Axis, Region
from daskem.fdtd.memory import MemoryEstimate, halo_for
from daskem.fdtd.model import Model
from daskem.options import MOST_BLOCKS, RunOptions
from daskem.runtime.resources import PROCESS_BYTES, Resources

# Rough costs. They steer only the choice of blocks and halo width, never a result.
CELLS_PER_THREAD_SECOND = 4e8
EXCHANGE_SECONDS = 0.02
# The time to copy a block, and to move it to or from the store, in time steps of that block.
COPY_IN_STEPS = 1.0
STORE_IN_STEPS = 15.0
# The time to update a CPML column, over that for a plain one.
CPML_WORK = 1.7
NARROWEST_BLOCK = 8
BUFFER_BYTES = 60_000_000
# The two newest checkpoints, and one being written.
CHECKPOINTS_ON_DISK = 3


@dataclass(frozen=True)
class Decomposition:
    """How a run is spread over its workers."""

    mode: Literal["memory", "streamed"]
    resources: Resources
    cuts: tuple[tuple[int, ...], tuple[int, ...]]
    """The columns at which blocks begin and end, along x and along y."""
    steps_per_exchange: int | None
    """None where a single block needs no exchange."""
    worker_bytes: int
    """The most memory that a worker needs."""
    state_bytes: int
    disk_bytes: int
    """Results and checkpoints together, at their largest."""
    reach: int = 1
    """The columns of halo that a step spoils."""

    @property
    def counts(self) -> tuple[int, int]:
        return len(self.cuts[0]) - 1, len(self.cuts[1]) - 1

    @property
    def blocks(self) -> list[Region]:
        return [
            Region(*along_x, *along_y)
            for along_x in pairwise(self.cuts[0])
            for along_y in pairwise(self.cuts[1])
        ]

    @property
    def fits(self) -> bool:
        return self.worker_bytes <= self.resources.usable(self.mode)

    @property
    def exchanges_halos(self) -> bool:
        """Whether halos pass between blocks in memory, and not through the store or not at all."""
        return self.mode == "memory" and self.steps_per_exchange is not None

    @property
    def halo(self) -> int:
        return halo_for(self.steps_per_exchange or 0, self.reach)

    def __str__(self) -> str:
        where = "in memory" if self.mode == "memory" else "streamed through the store"
        exchange = f", {self.steps_per_exchange} steps an exchange" if self.steps_per_exchange else ""
        each = f"of {self.resources.threads} thread(s)" if self.resources.gpu_memory is None else "with a GPU"
        workers = f"{self.resources.workers} worker(s) {each}"
        return f"{self.counts[0]} × {self.counts[1]} blocks {where} on {workers}{exchange}"

    def worker_of(self, block: int) -> int:
        """The index of a block's worker. Neighbours share one where they can, so halos need not travel."""
        return block * self.resources.workers // max(math.prod(self.counts), self.resources.workers)


def decompose(model: Model, resources: Resources, options: RunOptions) -> Decomposition:
    """Divide a run so that it fits in the workers' memory or, failing that, streams through the store.

    Raises `RunError`, with the size needed, if it can do neither.
    """
    decomposer = Decomposer(model, resources, options)
    resident = decomposer.in_memory()
    if options.mode != "streamed" and resident.fits:
        return resident
    # Streaming would leave a GPU waiting for the store, so there it has to be asked for.
    may_stream = options.mode == "streamed" or (options.mode is None and resources.gpu_memory is None)
    if may_stream and (streamed := decomposer.streamed()):
        return streamed
    if resources.gpu_memory is not None:
        raise RunError(
            f"{model.grid.cells:,} cells need {gigabytes(resident.worker_bytes)} of memory on each of "
            f"{resources.workers} GPU(s), which can spare {gigabytes(resources.usable('memory'))}. "
            'Use larger cells, a smaller domain, more GPUs, or device = "cpu".'
        )
    raise RunError(
        f"{model.grid.cells:,} cells need {gigabytes(resident.worker_bytes)} of memory in each of "
        f"{resources.workers} worker(s), which can spare {gigabytes(resources.usable('memory'))}"
        f"{'' if options.mode == 'memory' else ', too little even to stream the run through the store'}. "
        "Use larger cells, a smaller domain, a stride on volume snapshots, or more memory."
    )


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def cut_axis(axis: Axis, parts: int, narrowest: int) -> tuple[int, ...]:
    """The columns that cut an axis into parts of equal work, in which a CPML column counts for more.

    Parts that average under `narrowest` columns are equally wide instead, so that each holds a step's halo.
    """
    work = np.full(axis.cells + 1, CPML_WORK)
    work[axis.inner.start : axis.inner.stop + 1] = 1
    if len(work) < narrowest * parts:
        work[:] = 1
    done = np.r_[0, work.cumsum()]
    return tuple(
        np.interp(np.linspace(0, done[-1], parts + 1), done, np.arange(len(done)))
        .round()
        .astype(int)
        .tolist()
    )


class Decomposer:
    """Chooses the decomposition of a model for each mode, keeping to what the options ask for."""

    def __init__(self, model: Model, resources: Resources, options: RunOptions) -> None:
        self.model, self.resources, self.options = model, resources, options
        self.shape, self.estimate = model.grid.columns.shape, MemoryEstimate(model, resources.threads)
        self.narrowest = max(NARROWEST_BLOCK, 2 * halo_for(1, model.reach))

    def in_memory(self) -> Decomposition:
        """One block for each worker, with halos narrowed as far as is needed to fit. It may still not fit."""
        counts = self._asked_counts()
        if not counts:
            fitting = (
                self._factor(blocks, self.narrowest) for blocks in range(self.resources.workers, 1, -1)
            )
            counts = next(filter(None, fitting), (1, 1))
        steps = self.options.steps_per_exchange
        if counts != (1, 1) and not steps:
            # Halo work grows with the steps and the cost of exchanging falls with them: make the two equal.
            cells = self.model.grid.cells / min(math.prod(counts), self.resources.workers)
            exchange = (
                COPY_IN_STEPS + EXCHANGE_SECONDS * CELLS_PER_THREAD_SECOND * self.resources.strength / cells
            )
            waste = sum(
                min(count - 1, 2) / 2 * count / n for count, n in zip(counts, self.shape, strict=True)
            )
            steps = 8 * max(round(math.sqrt(exchange / (waste * self.model.reach)) / 8), 1)
        decomposition = self._decomposition("memory", counts, steps)
        while not decomposition.fits and (steps or 0) > 4:
            decomposition = self._decomposition("memory", counts, steps := (steps or 0) // 2)
        return decomposition

    def streamed(self) -> Decomposition | None:
        """The fastest decomposition of which a worker can hold one block, if there is one."""
        asked = self._asked_counts()
        sides = np.unique(np.geomspace(NARROWEST_BLOCK, max(*self.shape, NARROWEST_BLOCK), 60).round())
        layouts = {(math.ceil(self.shape[0] / side), math.ceil(self.shape[1] / side)) for side in sides}
        if per_worker := self._factor(self.resources.workers, NARROWEST_BLOCK):
            layouts.add(per_worker)
        depths = (
            [self.options.steps_per_exchange] if self.options.steps_per_exchange else [8, 16, 24, 32, 48, 64]
        )
        candidates = [
            self._decomposition("streamed", counts, steps)
            for counts in ([asked] if asked else sorted(layouts))
            for steps in depths
            if math.prod(counts) <= MOST_BLOCKS
        ]
        fitting = [decomposition for decomposition in candidates if decomposition.fits]
        return min(fitting, key=self._streaming_cost, default=None)

    def _streaming_cost(self, decomposition: Decomposition) -> float:
        """The time for one step, in column updates: the shrinking halos, and reading and writing blocks."""
        steps, blocks = decomposition.steps_per_exchange or 1, math.prod(decomposition.counts)

        def area(halo: float) -> float:
            return math.prod(
                n + 2 * halo * decomposition.reach * (count - 1)
                for n, count in zip(self.shape, decomposition.counts, strict=True)
            )

        work = area(steps / 2) + STORE_IN_STEPS * self.resources.strength * (area(steps) + area(0)) / steps
        return work * math.ceil(blocks / self.resources.workers) / blocks

    def _asked_counts(self) -> tuple[int, int] | None:
        asked, narrowest = self.options.blocks, halo_for(1, self.model.reach)
        if asked is None:
            return None
        counts = (asked[0], asked[-1]) if isinstance(asked, tuple | list) else self._factor(asked, narrowest)
        if not counts or any(
            count > max(n // narrowest, 1) for count, n in zip(counts, self.shape, strict=True)
        ):
            raise RunError(
                f"blocks = {asked}: {self.shape[0]} × {self.shape[1]} columns do not make so many blocks "
                f"at least {narrowest} wide. Ask for fewer."
            )
        return counts

    def _factor(self, blocks: int, narrowest: int) -> tuple[int, int] | None:
        """The layout with the least halo. A cut across x is a little cheaper, as its halo is contiguous."""
        nx, ny = self.shape
        layouts = [(x, blocks // x) for x in range(1, blocks + 1) if blocks % x == 0]
        layouts = [
            (x, y) for x, y in layouts if x <= max(nx // narrowest, 1) and y <= max(ny // narrowest, 1)
        ]
        return min(
            layouts, key=lambda counts: (counts[0] - 1) * ny + 1.2 * (counts[1] - 1) * nx, default=None
        )

    def _decomposition(
        self, mode: Literal["memory", "streamed"], counts: tuple[int, int], steps: int | None
    ) -> Decomposition:
        grid, estimate, reach = self.model.grid, self.estimate, self.model.reach
        cuts = cut_axis(grid.x, counts[0], self.narrowest), cut_axis(grid.y, counts[1], self.narrowest)
        if mode == "memory" and steps:
            # `map_overlap` takes a halo from the next block only.
            widths = (int(np.diff(along).min()) for along in cuts if len(along) > 2)
            steps = min([steps, *((width - 1) // reach for width in widths)])
        blocks = estimate.padded_blocks(cuts, halo_for(steps or 0, reach))
        each = math.ceil(blocks.size / self.resources.workers)
        if mode == "memory":
            # A block's input, its output and the halos that arrive for it exist together.
            halos = blocks - estimate.padded_blocks(cuts, 0)
            fields = np.sort(((2 + estimate.table_share) * blocks + halos).ravel())[-each:].sum()
        else:
            fields = (1 + estimate.table_share) * blocks.max()
        frames = (3 * estimate.frame_bytes * each + estimate.skipped_bytes) / blocks.size
        # A block is voxelised before its state is allocated, so the two can use the same memory.
        voxelising = max(estimate.voxelizing_bytes - blocks.max() * (2 if mode == "memory" else 1), 0)
        needed = int(PROCESS_BYTES + BUFFER_BYTES + estimate.scene_bytes + fields + frames + voxelising)
        disk = CHECKPOINTS_ON_DISK * estimate.state_bytes + estimate.result_bytes
        return Decomposition(mode, self.resources, cuts, steps, needed, estimate.state_bytes, disk, reach)
