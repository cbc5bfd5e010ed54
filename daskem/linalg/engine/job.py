"""A set of tasks that goes to the cluster together."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from daskem.linalg.engine import layout, ops, relay, scheduler
from daskem.linalg.engine.evaluate import Block, Call, Ref, Step, Strips, reach
from daskem.linalg.engine.layout import Cuts, Shape
from daskem.linalg.engine.ops import Array, Key
from daskem.linalg.engine.scheduler import Tile
from daskem.linalg.engine.value import Part, Value, ancestry

LONGEST_HISTORY = 16


@dataclass(frozen=True)
class Rows:
    """A task's argument that arrives as `Strips`: parts of equal height, under the slot that they add to."""

    items: Sequence[tuple[Hashable, Sequence[Part]]]
    least: int = 1


def _flatten(argument: Any) -> Iterator[Part | Ref]:
    if isinstance(argument, Part | Ref):
        yield argument
    elif isinstance(argument, Rows):
        for _, parts in argument.items:
            yield from parts
    elif type(argument) in (list, tuple):
        for item in argument:
            yield from _flatten(item)


def _encode(argument: Any, steps: dict[Value, int]) -> Any:
    if isinstance(argument, Part):
        return Block(steps[argument.value], argument.rows, argument.cols)
    if isinstance(argument, Rows):
        return Strips([(slot, _encode(list(parts), steps)) for slot, parts in argument.items], argument.least)
    if type(argument) in (list, tuple):
        return type(argument)(_encode(item, steps) for item in argument)
    return argument


def compact(array: Array) -> Array:
    """The array, copied if it is a view that would keep something larger alive, or a broadcast."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    return array if array.flags.forc and owner.nbytes <= array.nbytes else array.copy(order="K")


_replayed: deque[tuple[Shape, ...]] = deque(maxlen=32)


def _is_costly(value: Value) -> bool:
    """A thin product is quicker fused than kept, so it counts only once its like has been computed twice."""
    if isinstance(value.op, ops.Product) and (value.shape[1] == 1 or value.inputs[0].shape[1] < 256):
        kind = tuple(factor.shape for factor in value.inputs)
        if value.evaluated and kind not in _replayed:
            _replayed.append(kind)
        return kind in _replayed
    return value.op.cost == ops.COSTLY


class Job:
    """Collects tasks, places each beside its data, and runs them."""

    def __init__(self, *operands: Value, last_use: bool = False) -> None:
        """With `last_use`, the products that the operands are made from will hardly be wanted again."""
        self.cluster = scheduler.resources()
        self.calls: dict[Key, tuple[Call, str]] = {}
        self.inputs: dict[Key, Tile] = {}
        self.outputs: dict[Value, ops.Stored] = {}
        self._recipes: dict[tuple[Value, ...], tuple[list[Step], dict[Value, int]]] = {}
        self._age = 0
        self._direct = True
        self._keep_held(operands, last_use)

    def _keep_held(self, operands: Sequence[Value], last_use: bool) -> None:
        """Keep what the user still holds, if it is costly or would be computed a second time."""
        values = ancestry(operands)
        streams = any(isinstance(v.op, ops.Source) and not self.cluster.holds(v.nbytes) for v in values)
        lazy: set[Value] = set()
        worth: set[Value] = set()
        for value in values:
            fits = self.cluster.holds(value.nbytes)
            if value.op.cost or lazy.intersection(value.inputs):
                lazy.add(value)
                repeated = value.evaluated and fits
                passing = streams or (last_use and isinstance(value.op, ops.Product))
                if (_is_costly(value) and not passing) or repeated or worth.intersection(value.inputs):
                    worth.add(value)
            value.evaluated = True
            if value in worth and value.holders and fits:
                self.store(value)
                lazy.remove(value)
                worth.remove(value)

    def _recipe(self, values: tuple[Value, ...]) -> tuple[list[Step], dict[Value, int]]:
        if values not in self._recipes:
            steps = {value: k for k, value in enumerate(ancestry(values, self.outputs))}
            recipe = []
            for value in steps:
                inputs = () if value in self.outputs else value.inputs
                op = self.outputs.get(value, value.op)
                recipe.append(
                    Step(op, tuple(steps[v] for v in inputs), tuple(v.shape for v in inputs), value.dtype)
                )
                scheduler.check_reachable(value.tiles.values())
                self.inputs |= value.tiles
                self._age = max(self._age, value.age)
                self._direct &= not isinstance(op, ops.Source)
            self._recipes[values] = recipe, steps
        return self._recipes[values]

    def footprint(self, parts: Iterable[Part]) -> dict[Key, int]:
        """The stored tiles that those parts are computed from, with the bytes of each."""
        parts = list(parts)
        recipe, steps = self._recipe(tuple(dict.fromkeys(part.value for part in parts)))
        sizes = {}
        for k, rows, cols in reach(recipe, _encode(parts, steps)):
            if isinstance(op := recipe[k].op, ops.Stored):
                down, across = op.cuts
                for i, j in op.tiles(rows, cols):
                    size = (down[i + 1] - down[i]) * (across[j + 1] - across[j])
                    sizes[op.key(i, j)] = size * recipe[k].dtype.itemsize
        return sizes

    @property
    def has_history(self) -> bool:
        """Whether the scheduler knows how any of the stored inputs were made."""
        return self._age > 0

    def worker_of(self, key: Key) -> str:
        return self.calls[key][1] if key in self.calls else self.inputs[key].worker

    def place(self, sizes: dict[Key, int], otherwise: str | None = None) -> str:
        """The worker that has clearly the most of those bytes."""
        held: Counter[str] = Counter()
        for key, size in sizes.items():
            held[self.worker_of(key)] += size
        if held and (otherwise is None or max(held.values()) > 0.6 * held.total()):
            return held.most_common(1)[0][0]
        return otherwise or self.cluster.slots[len(self.calls) % len(self.cluster.slots)]

    def add(
        self,
        name: Key,
        function: Callable[..., Any],
        *arguments: Any,
        on: str | None = None,
        near: str | None = None,
    ) -> Ref:
        """Add a task, named by a label or by the key of a `new` value's tile.

        Arguments may be parts and references, also in tuples and lists; a list arrives as an iterator. The
        task runs `on` a worker, or else beside its data, or `near` where that is spread out.
        """
        leaves = list(_flatten(arguments))
        parts = [leaf for leaf in leaves if isinstance(leaf, Part)]
        recipe, steps = self._recipe(tuple(dict.fromkeys(part.value for part in parts)))
        sizes = self.footprint(parts) | {leaf.key: 1 for leaf in leaves if isinstance(leaf, Ref)}
        key = scheduler.unique(name) if isinstance(name, str) else name
        worker = on or self.place(sizes, near)
        self._direct &= all(self.worker_of(other) == worker for other in sizes)
        self.calls[key] = Call(function, _encode(arguments, steps), recipe, tuple(sizes)), worker
        return Ref(key)

    def new(
        self, label: str, dtype: DTypeLike, cuts: Cuts, *, keep: bool = True
    ) -> tuple[Value, Callable[[int, int], Key]]:
        """A value that this job computes, and the function that names the task for each of its tiles.

        Unless it is to `keep`, it is only for this job's other tasks.
        """
        op = ops.Stored(scheduler.unique(label), cuts)
        value = Value(op, [], dtype, cuts)
        if keep:
            self.outputs[value] = op
        return value, op.key

    def home(self, cuts: Cuts, i: int, j: int) -> str:
        return layout.home(cuts, i, j, self.cluster)

    def store(self, value: Value, *, spread: bool = False) -> Value:
        """Compute a lazy value's tiles and keep them, beside their inputs or `spread` as the layout says."""
        if value not in self.outputs and not isinstance(value.op, ops.Stored):
            named = value.op.function if isinstance(value.op, ops.Map) else type(value.op)
            op = ops.Stored(
                scheduler.unique(getattr(named, "__name__", "map").strip("_<>").lower()), value.cuts
            )
            for i, j, part in value.grid():
                worker = self.home(value.cuts, i, j)
                self.add(op.key(i, j), compact, part, on=worker if spread else None, near=worker)
            self.outputs[value] = op
            self._recipes.clear()
        return value

    def _output_keys(self) -> dict[Value, list[Key]]:
        return {value: [op.key(i, j) for i, j, _ in value.grid()] for value, op in self.outputs.items()}

    def _commit(self, tiles: dict[Key, Tile], age: int) -> None:
        for value, keys in self._output_keys().items():
            value.op, value.inputs, value.age = self.outputs[value], (), age
            value.tiles = {key: tiles[key] for key in keys}
            if age > LONGEST_HISTORY:
                _forget_history(value)

    def start(self) -> None:
        """Set the job going, without waiting for it."""
        keep = [key for keys in self._output_keys().values() for key in keys]
        self._commit(scheduler.submit(self.calls, keep), self._age + 1)

    def generate(self) -> Collection[Key]:
        """As `start`, but tasks that need no others first run straight on the workers. Returns those done.

        The scheduler then finds their results in memory, and can recompute them if a worker dies.
        """
        done: dict[Key, Tile] = {}
        independent = not any(call.dependencies for call, _ in self.calls.values())
        if independent and self.calls and self.cluster.holds(sum(value.nbytes for value in self.outputs)):
            done, _ = scheduler.run_directly(self.calls, self.calls, ())
        self.start()
        return set(done)

    def finish(
        self, *refs: Ref, hold: Sequence[Ref] = (), light: bool = False, pipeline: bool = False
    ) -> list[Any]:
        """Run the job to its end, and fetch those results.

        A `light` job may bypass the scheduler's queue, and so may a `pipeline` across the workers.
        The job is then empty, and its further tasks may use the results that it was to `hold`.
        """
        keep = [key for keys in self._output_keys().values() for key in keys] + [ref.key for ref in hold]
        send = [ref.key for ref in refs]
        tiles: dict[Key, Tile] = {}
        results: dict[Key, Any] = {}
        if light and self._direct and self.calls and self._fits_in_memory():
            tiles, results = scheduler.run_directly(self.calls, keep, send)
        elif pipeline and self._suits_relay():
            if self.has_history:
                scheduler.wait(self.inputs.values())
                scheduler.locate(self.inputs.values())
            tiles, results = relay.run(self.calls, self.inputs, keep, send)
        if missing := [key for key in keep + send if key not in tiles and key not in results]:
            rest = scheduler.submit(self.calls, missing)
            scheduler.wait(rest.values())
            late = [key for key in send if key in rest]
            results |= zip(late, scheduler.gather([rest[key] for key in late]), strict=True)
            scheduler.locate([*self.inputs.values(), *rest.values()])
            tiles |= rest
        self._commit(tiles, self._age + 1 if missing else 0)
        self.calls, self.outputs, self._recipes = {}, {}, {}
        self.inputs |= {ref.key: tiles[ref.key] for ref in hold}
        return [results[key] for key in send]

    def _suits_relay(self) -> bool:
        """A relay cannot spill to disk, and each worker may come to hold a copy of everything."""
        values = {value for _, steps in self._recipes.values() for value in steps}
        widest = max(16 if value.dtype.kind == "c" else 8 for value in values | self.outputs.keys())
        return (
            not any(isinstance(value.op, ops.Source) for value in values)
            and max(value.size for value in values) * widest <= self.cluster.worker_memory // 6
            and self._fits_in_memory()
        )

    def _fits_in_memory(self) -> bool:
        values = {value for _, steps in self._recipes.values() for value in steps if value.tiles}
        return sum(value.nbytes for value in values | self.outputs.keys()) <= self.cluster.total_memory // 2


def _forget_history(value: Value) -> None:
    """Rename a value's tiles on their workers, so that the scheduler can drop the tasks that led to them."""
    scheduler.wait(value.tiles.values())
    scheduler.locate(value.tiles.values())
    old, new = value.op, ops.Stored(scheduler.unique("kept"), value.cuts)
    assert isinstance(old, ops.Stored)
    calls = {
        new.key(i, j): (Call(compact, (Ref(key),), (), (key,)), value.tiles[key].worker)
        for i, j, _ in value.grid()
        for key in [old.key(i, j)]
    }
    tiles, _ = scheduler.run_directly(calls, calls, ())
    if len(tiles) == len(calls):
        value.op, value.tiles, value.age = new, tiles, 0
