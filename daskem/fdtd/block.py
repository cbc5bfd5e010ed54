"""Advancing one block by several steps, given its columns and its halo."""

import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from daskem.fdtd.feature import Block
from daskem.fdtd.grid.yee import Region
from daskem.fdtd.growth_guard import UnboundedFieldError
from daskem.fdtd.influence import DomainOfInfluence
from daskem.fdtd.materials.coefficients import Memo, build_coefficients, pole_rates
from daskem.fdtd.memory import MOST_VOXELIZING_THREADS, halo_for
from daskem.fdtd.model import Model
from daskem.fdtd.monitors.outputs import Outputs
from daskem.fdtd.state import BlockState, Records, record_height
from daskem.fdtd.tables import assemble_tables
from daskem.kernels.layout import KernelCall
from daskem.kernels.processor import CACHE_LINE
from daskem.kernels.wavefront import in_threads, take_steps

MOST_STEPS_PER_CALL = 512


class BlockSolver:
    """Steps the `owned` columns, as many steps at a time as `halo_for` allows, or the whole grid."""

    def __init__(
        self, model: Model, owned: Region, halo: int, threads: int, memo: Memo | None = None
    ) -> None:
        self.model, self.owned, self.threads = model, owned, threads
        self.padded = owned.grown(halo).overlap(model.grid.columns)
        grid, dtype = model.grid, model.dtype
        rates = pole_rates(model.pole_times, grid.dt)
        builders = min(threads, MOST_VOXELIZING_THREADS)
        build = partial(build_coefficients, model.media, grid, self.padded, rates, dtype, builders)
        self.records = Records(self.padded, record_height(grid))
        coefficients = memo.get(self.padded, build) if memo else build()
        block = Block(grid, dtype, owned, self.records, coefficients, builders, memo)
        self.features = [feature.in_block(block) for feature in model.features]
        self.tables = assemble_tables(block, self.features)
        self.influence = model.influence
        self._unused: list[Any] = []

    def at_rest(self) -> BlockState:
        """The padded block with every field zero."""
        state = self._allocate()
        _zero(state.values, self.threads)
        return state

    def claim_memory(self) -> None:
        """Take the pages of a round's input and output now, so that a lack of them shows before any work."""
        self._unused = [self._fresh_memory() for _ in range(2)]
        for memory in self._unused:
            _zero(memory, self.threads)

    def compile(self) -> None:
        """Take a step, which loads the kernels and compiles those that are not cached."""
        step = self.model.sources.quiet_steps
        self._call_kernels(self.at_rest().values, step, step + 1, step + 1)

    def advance(
        self, source: Callable[[], Iterable[BlockState]], start: int, stop: int
    ) -> tuple[BlockState, Outputs]:
        """Take steps start to stop from the pieces that `source` gives, which are left as they are.

        At step 0, no pieces stand for fields at rest. Any there are initial fields, which may lie anywhere,
        so from then on this solver steps every column. Returns the owned columns and their outputs.
        """
        if start == 0 and any(True for _ in source()):
            self.influence = DomainOfInfluence.throughout(self.padded)
        state, outputs = self.gather(source()), Outputs()
        step = start
        while step < stop:
            end = min(step + MOST_STEPS_PER_CALL, stop)
            for feature in self.features:
                end = feature.call_end(step, end)
            found, step = self._call_kernels(state.values, step, end, stop), end
            if found is None:
                del state
                raise self._find_unbounded(self.gather(source()), start, stop)
            outputs += found
        return state.crop(self.owned), outputs

    def _fresh_memory(self) -> np.ndarray:
        return np.empty(self.records.length * self.model.dtype.itemsize + CACHE_LINE, np.uint8)

    def _allocate(self) -> BlockState:
        """Reuse the memory of a state that nobody holds any more: fresh pages cost several steps."""
        memory = self._unused.pop() if self._unused else self._fresh_memory()
        aligned = memory.data[-memory.ctypes.data % CACHE_LINE :][: len(memory) - CACHE_LINE]
        values = np.frombuffer(aligned, self.model.dtype)
        self._reuse(memory, after=values)
        values[self.records.spare :] = 0
        return BlockState(self.padded, values, self.records.starts)

    def _reuse(self, memory: Any, after: object) -> None:
        weakref.finalize(after, _give_back, weakref.ref(self), memory)

    def gather(self, pieces: Iterable[BlockState]) -> BlockState:
        """A padded block that holds a copy of the pieces."""
        state = None
        for piece in pieces:
            state = state or self._allocate()
            threads = self.threads if piece.nbytes > 2_000_000 else 1
            in_threads(threads, partial(state.copy_from, piece, shares=threads))
        return state or self.at_rest()

    def _active(self, start: int, stop: int, end: int) -> np.ndarray:
        """For each step, the columns that the field can have reached and that can reach outputs by `end`."""
        halos = np.array([halo_for(end - step, self.model.reach) for step in range(start, stop)])[:, None]
        needed = np.array(self.owned) - np.repeat(self.padded[::2], 2)
        active = self.influence.within(self.padded, start, stop)
        active[:, :4] = active[:, :4].clip(
            (needed[::2] - halos).repeat(2, 1), (needed[1::2] + halos - 1).repeat(2, 1)
        )
        return active

    def _call_kernels(self, values: np.ndarray, start: int, stop: int, end: int) -> Outputs | None:
        """Take steps start to stop, on the way to `end`. None means that the fields left their bounds."""
        inputs: dict[str, Any] = {}
        for feature in self.features:
            inputs |= feature.before_call(values, start, stop)
        call = KernelCall(int(start), self._active(start, stop, end), **inputs)
        if stop > self.influence.first_step and not self._take_steps(values, call):
            return None
        return sum((feature.after_call(values, call) for feature in self.features), Outputs())

    def _take_steps(self, values: np.ndarray, call: KernelCall) -> bool:
        return take_steps(values, self.tables, call, self.threads)

    def _find_unbounded(self, state: BlockState, start: int, stop: int) -> UnboundedFieldError:
        """Go through the round again, a step at a time, to where the fields first leave their bounds."""
        step = next(n for n in range(start, stop) if self._call_kernels(state.values, n, n + 1, stop) is None)
        return self.model.guard.error(state, self.model.grid, step)


def _zero(array: np.ndarray, threads: int) -> None:
    in_threads(threads, lambda share: np.array_split(array, threads)[share].fill(0))


def _give_back(solver: "weakref.ref[BlockSolver]", memory: np.ndarray) -> None:
    if (alive := solver()) and not alive._unused:
        alive._unused.append(memory)
