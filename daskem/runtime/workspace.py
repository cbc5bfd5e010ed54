"""The workers' side of a run: the tasks, and what they keep between graphs."""

import threading
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from distributed import get_worker

from daskem.errors import RunError, StoreError
from daskem.fdtd.block import BlockSolver
from daskem.fdtd.grid.yee import Region
from daskem.fdtd.materials.coefficients import Memo
from daskem.fdtd.model import Model
from daskem.fdtd.monitors.outputs import Outputs
from daskem.io import Location
from daskem.runtime.chunk import Chunk, register_join
from daskem.runtime.compiling import compiling_meanwhile
from daskem.runtime.decomposition import Decomposition
from daskem.store.checkpoint import Checkpoint
from daskem.store.final_checkpoint import FinalCheckpoint

MEMO_SHARE = 0.02
"""The share of a worker's memory that keeps the tables of streamed blocks from round to round."""
STEPPING_KERNEL = "daskem.kernels.wavefront:draw_tiles"
_WORKSPACES: "WeakValueDictionary[tuple[str, str], Workspace]" = WeakValueDictionary()


class WorkerLostError(RunError):
    """A worker went away, and its blocks with it."""


@dataclass(frozen=True)
class Assignment:
    """What every worker needs to know of a run."""

    run: str
    """Names this attempt, so that what is left of an earlier one cannot be taken for it."""
    model: Model
    decomposition: Decomposition
    handshake: Location
    checkpoint: Checkpoint | None


class Workspace:
    """One worker's blocks.

    It lives as a Dask actor, which is never spilled or moved and goes when its client does. Blocks wait here
    between graphs, so that no graph depends on the last and the scheduler forgets each in turn.
    """

    def __init__(self, assignment: Assignment, worker: int) -> None:
        self.model, self.decomposition, self.checkpoint = (
            assignment.model,
            assignment.decomposition,
            assignment.checkpoint,
        )
        self.blocks = self.decomposition.blocks
        # A block's own threads fill the worker, so it steps one block at a time.
        self.lock = threading.Lock()
        self.solvers: dict[int, BlockSolver] = {}
        self.parked: dict[tuple[int, int], Chunk] = {}
        self.memo = Memo(
            int(MEMO_SHARE * self.decomposition.resources.memory) * (self.decomposition.mode == "streamed")
        )
        address = self.decomposition.resources.addresses[worker]
        self.gpu = self.decomposition.resources.gpus.get(address)
        if self.decomposition.exchanges_halos:
            register_join()
        _check_store(assignment.handshake, worker)
        _WORKSPACES[assignment.run, address] = self

    def solver(self, block: int) -> BlockSolver:
        return self.solver_for(
            self.blocks[block], self.decomposition.halo, self.decomposition.resources.threads, self.memo
        )

    def solver_for(self, owned: Region, halo: int, threads: int, memo: Memo | None = None) -> BlockSolver:
        if self.gpu is None:
            return BlockSolver(self.model, owned, halo, threads, memo)
        from daskem.fdtd.gpu_block import GpuBlockSolver

        return GpuBlockSolver(self.model, owned, halo, threads, memo, gpu=self.gpu)


def _check_store(handshake: Location, worker: int) -> None:
    if not (handshake / "client").exists():
        raise StoreError(
            f"A worker cannot see {handshake.parent.parent}. "
            "Use a shared file system or a URL, such as hdfs://, that every worker reaches."
        )
    (handshake / str(worker)).write(b"")


def workspace_of(run: str) -> Workspace:
    """That of the worker on which this task runs."""
    if (found := _WORKSPACES.get((run, get_worker().address))) is None:
        raise WorkerLostError("A worker was restarted.")
    return found


def prepare(run: str, blocks: list[int]) -> None:
    """Voxelise and load this worker's blocks, unless they are streamed, and get the kernels ready."""
    space = workspace_of(run)
    # The voxeliser and the sampler have loops of their own to compile, so a first run compiles on two cores.
    with compiling_meanwhile(
        STEPPING_KERNEL, space.solver_for(Region(0, 1, 0, 1), halo=1, threads=1).compile
    ):
        if space.decomposition.mode == "memory":
            space.solvers = {block: space.solver(block) for block in blocks}
    for block, solver in space.solvers.items():
        chunk = Chunk(solver.owned, len(space.model.grid.z.nodes), space.model.dtype)
        solver.claim_memory()
        if space.checkpoint:
            chunk = replace(
                chunk, pieces=(solver.gather(space.checkpoint.load(solver.owned)).crop(solver.owned),)
            )
        space.parked[block, space.checkpoint.step if space.checkpoint else 0] = chunk


def take(run: str, block: int, step: int) -> Chunk:
    """Hand a block, which `park` kept, to the next graph."""
    if (chunk := workspace_of(run).parked.pop((block, step), None)) is None:
        raise WorkerLostError("A block was lost.")
    return chunk


def advance(chunk: Chunk, run: str, start: int, stop: int, block_id: tuple[int, ...]) -> Chunk:
    """The function that `map_overlap` maps: it takes a block with its halo, and gives it back without."""
    space = workspace_of(run)
    with space.lock:
        solver = space.solvers[block_id[0] * space.decomposition.counts[1] + block_id[1]]
        state, outputs = solver.advance(lambda: chunk.pieces, start, stop)
    return replace(chunk, region=state.region, pieces=(state,), outputs=chunk.outputs + outputs)


def park(chunk: Chunk, run: str, block: int, step: int) -> Outputs:
    """Keep a block in the worker once its graph ends, and return what it has recorded."""
    workspace_of(run).parked[block, step] = replace(chunk, outputs=Outputs())
    return chunk.outputs


def advance_whole_grid(run: str, start: int, stop: int) -> Outputs:
    """Take the steps of a run's only block, which needs no halo and so no graph."""
    return park(advance(take(run, 0, start), run, start, stop, (0, 0)), run, 0, stop)


def save(run: str, block: int, checkpoint: Checkpoint) -> None:
    """Write a block that `park` kept to a checkpoint."""
    if (chunk := workspace_of(run).parked.get((block, checkpoint.step))) is None:
        raise WorkerLostError("A block was lost.")
    checkpoint.save(block, *chunk.pieces)


def finish_fields(run: str, block: int, checkpoint: FinalCheckpoint) -> None:
    """Write the chunks of ``fields`` that a block shares with its neighbours, and its part of the mask."""
    space = workspace_of(run)
    with space.lock:
        checkpoint.finish(space.model, space.blocks, block)
