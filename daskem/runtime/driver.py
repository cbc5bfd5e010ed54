"""The run loop: step, record, checkpoint, and go back to a checkpoint when something is lost."""

import logging
import math
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from distributed import Future

from daskem.errors import RunError
from daskem.fdtd.model import Model
from daskem.io import Commit
from daskem.options import RunOptions
from daskem.progress import progress
from daskem.runtime import lines, workspace
from daskem.runtime.decomposition import CELLS_PER_THREAD_SECOND, Decomposition, decompose
from daskem.runtime.interrupts import Interrupts
from daskem.runtime.pool import Pool
from daskem.runtime.recorder import Recorder
from daskem.runtime.streaming import step_through_store
from daskem.runtime.worker_group import WorkerGroup
from daskem.runtime.workspace import WorkerLostError
from daskem.store.checkpoint import Checkpoint, DamagedCheckpointError
from daskem.store.field_layout import FieldLayout
from daskem.store.final_checkpoint import FinalCheckpoint
from daskem.store.result_store import ResultStore

log = logging.getLogger("daskem")

# A batch is the steps that the client submits at once. These bound its wall time, its outputs and its graph.
BATCH_SECONDS = 3.0
BATCH_OUTPUT_BYTES = 24_000_000
BATCH_BLOCK_ROUNDS = 128
LOSSES_WITHOUT_PROGRESS = 5
MOST_TILES_AT_ONCE = 4


def drive(model: Model, store: ResultStore, pool: Pool, interrupts: Interrupts) -> float:
    """Take a run from its newest sound checkpoint to its end. Returns the seconds spent stepping."""
    client, options = pool.client, pool.options
    failures: Counter[int] = Counter()
    with progress(model.steps, model.cell_updates, client.dashboard_link, show=options.progress) as report:
        while True:
            decomposition = decompose(model, pool.resources, options)
            log.log(logging.INFO if options.progress else logging.DEBUG, "%s", decomposition)
            attempt = Attempt(WorkerGroup(client, model, decomposition), store, options, interrupts)
            try:
                return attempt.finish(report)
            except DamagedCheckpointError as error:
                log.warning("%s Going back to the one before.", problem := str(error))
                assert attempt.commit
                store.commits.discard(attempt.commit)
            except WorkerLostError as error:
                interrupts.raise_if_any()
                log.warning("%s Going back to step %d.", problem := str(error), attempt.saved_step)
                pool = pool.after_loss()
            failures[attempt.saved_step] += 1
            if failures[attempt.saved_step] > LOSSES_WITHOUT_PROGRESS:
                raise RunError(
                    f"The run keeps failing after step {attempt.saved_step}: {problem} "
                    "Look at the workers' logs and memory limits, then resume."
                )


def _stepping_of(decomposition: Decomposition) -> Callable[[WorkerGroup, int, int], list[Future]]:
    """What submits the steps of blocks in memory. A single one does without the import of `dask.array`."""
    if decomposition.exchanges_halos:
        from daskem.runtime.halo_exchange import step_in_rounds

        return step_in_rounds
    return lambda workers, start, stop: [
        workers.submit(workspace.advance_whole_grid, workers.run, start, stop, on=workers.placement[0])
    ]


class Attempt:
    """A run from its newest checkpoint, on one set of workers, until it ends or something is lost."""

    def __init__(
        self, workers: WorkerGroup, store: ResultStore, options: RunOptions, interrupts: Interrupts
    ) -> None:
        self.workers, self.store, self.interrupts = workers, store, interrupts
        self.model, self.decomposition = workers.model, workers.decomposition
        self.commit: Commit | None = next(iter(store.commits.newest_first()), None)
        self.step = self.saved_step
        self.seconds: float = self.commit.body["stepping_seconds"] if self.commit else 0.0
        self.checkpoint_seconds = options.checkpoint_seconds
        self._step_in_memory = _stepping_of(self.decomposition)
        threads = (
            min(self.decomposition.resources.workers, len(workers.blocks))
            * self.decomposition.resources.strength
        )
        self.updates_per_second = CELLS_PER_THREAD_SECOND * threads / 2

    @property
    def saved_step(self) -> int:
        return self.commit.step if self.commit else 0

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.store.checkpoint(self.commit) if self.commit else None

    def finish(self, report: Callable[[int], None]) -> float:
        """Take the remaining steps, and keep only the last checkpoint. Returns the seconds spent stepping."""
        with closing(Recorder(self.workers, self.store)) as recorder, self.workers:
            self.store.commits.prune()
            if self.commit:
                self._publish_checkpoint()
            if recorder.series.lines and self.checkpoint:
                lines.load_state(recorder.series.lines.state, self.checkpoint)
            self.workers.prepare(self.store.handshake, self.checkpoint)
            self.interrupts.raise_if_any()
            report(self.step)
            saved_at = time.monotonic()
            began = saved_at - self.seconds
            while self.step < self.model.steps:
                written = self._take_batch(recorder)
                self.seconds = time.monotonic() - began
                report(self.step)
                is_stopping = self.interrupts.received is not None
                is_due = time.monotonic() - saved_at >= self.checkpoint_seconds
                if written or is_due or is_stopping or self.step == self.model.steps:
                    self._commit(written or self._save(), recorder)
                    saved_at = time.monotonic()
                if is_stopping and self.step < self.model.steps:
                    self.interrupts.raise_if_any()
            for commit in self.store.commits.newest_first():
                if self.commit and commit.manifest != self.commit.manifest:
                    self.store.commits.discard(commit)
        return self.seconds

    def _take_batch(self, recorder: Recorder) -> Checkpoint | None:
        """Returns the checkpoint that a streamed run writes as it goes."""
        start, stop, began, written = self.step, self._batch_end(), time.monotonic(), None
        if self.decomposition.mode == "streamed":
            written = self._new_checkpoint(stop)
            outputs = step_through_store(self.workers, self.checkpoint, written)
        else:
            outputs = self._step_in_memory(self.workers, start, stop)
        self.workers.wait(outputs)
        self.step = stop
        if updates := self.model.cell_updates(stop) - self.model.cell_updates(start):
            self.updates_per_second = updates / (time.monotonic() - began)
        if self.store.lease.lost:
            self.store.lease.check()
        recorder.record(outputs, start, stop)
        return written

    def _batch_end(self) -> int:
        """The step at which the next batch stops."""
        per_round = self.decomposition.steps_per_exchange
        allowed = self.updates_per_second * min(BATCH_SECONDS, self.checkpoint_seconds)
        goal, updates = self.model.cell_updates(self.step) + allowed, self.model.cell_updates
        steps = 1 + bisect_left(range(self.step + 1, self.model.steps), goal, key=updates)
        if per_round:
            rounds = (
                1 if self.decomposition.mode == "streamed" else BATCH_BLOCK_ROUNDS // len(self.workers.blocks)
            )
            steps = per_round * max(min(math.ceil(steps / per_round), rounds), 1)
        stop = min(self.step + steps, self.model.steps)
        return self.model.steps_within(BATCH_OUTPUT_BYTES, self.step, stop)

    def _new_checkpoint(self, step: int) -> Checkpoint:
        folder = self.store.commits.attempt(step)
        if step == self.model.steps and self.store.has_fields:
            final = FinalCheckpoint.over(FieldLayout.of(self.model), step, folder, self.store.location)
            # A streamed block is as large as its worker can hold, and leaves room for one tile only.
            threads = 1 if self.decomposition.mode == "streamed" else self.decomposition.resources.threads
            return replace(final, tiles_at_once=min(threads, MOST_TILES_AT_ONCE))
        return Checkpoint(step, folder, self.workers.blocks, self.decomposition.halo)

    def _save(self) -> Checkpoint:
        """Have every block write its present state to a new checkpoint."""
        checkpoint = self._new_checkpoint(self.step)
        self._for_each_block(workspace.save, checkpoint)
        return checkpoint

    def _for_each_block(self, task: Callable[..., None], checkpoint: Checkpoint) -> None:
        workers = self.workers
        placed = enumerate(workers.placement)
        workers.wait([workers.submit(task, workers.run, block, checkpoint, on=at) for block, at in placed])

    def _commit(self, checkpoint: Checkpoint, recorder: Recorder) -> None:
        """Make a checkpoint count, once every block has written to it."""
        if isinstance(checkpoint, FinalCheckpoint):
            self._for_each_block(workspace.finish_fields, checkpoint)
            checkpoint.close()
        # A resumed run starts after this step, so all that was recorded before it must be in the store.
        recorder.flush()
        if recorder.series.lines:
            lines.save_state(recorder.series.lines.state, checkpoint)
        self.store.lease.check()
        body = {**checkpoint.manifest, "stepping_seconds": self.seconds}
        self.commit = self.store.commits.commit(self.step, body, checkpoint.folder)
        self.store.commits.prune()
        self._publish_checkpoint()

    def _publish_checkpoint(self) -> None:
        """Tell readers how much of the results is there to stay."""
        counts = {monitor.group: monitor.times_before(self.step) for monitor in self.model.monitors}
        times = {group: count for group, count in counts.items() if count}
        work = {"stepping_seconds": self.seconds, "cell_updates": self.model.cell_updates(self.step)}
        self.store.update(checkpoint_step=self.step, checkpoint_times=times, **work)
