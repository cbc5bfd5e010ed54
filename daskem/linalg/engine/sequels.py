"""Folds that a loop asks for one after another, answered in one pass over the data.

A network's gradients are several small reductions of the same lazy layers. Each must come back at once, so
each would take a round trip, and the layers would have to be stored in between. Instead we remember which
folds followed the first, and compute them with it the next time that a like expression comes. A guess is
used only for the very values that it was computed from, so a wrong one costs just time.
"""

import pickle
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from daskem.linalg.engine import ops, running
from daskem.linalg.engine.layout import Edges, spans
from daskem.linalg.engine.ops import Array
from daskem.linalg.engine.running import Items, Merge
from daskem.linalg.engine.value import Value, ancestry

MOST_SEQUELS = 16

# These read all of their inputs, so a guess computes no element that was not asked for.
_THOROUGH = {ops.Stored, ops.Inline, ops.Source, ops.Map, ops.Product, ops.ByRow, ops.Transpose}


class _Fold(NamedTuple):
    """A fold down whole rows of some of an expression's values, given by their positions in it."""

    kernel: Callable[..., Any]
    merge: Merge
    least: int
    positions: tuple[int, ...]


@dataclass
class _Pass:
    """The latest pass over an expression. Folds go by their pickles, since partial functions never equal."""

    edges: Edges = ()
    positions: WeakKeyDictionary[Value, int] = field(default_factory=WeakKeyDictionary)
    sequels: dict[bytes, _Fold] = field(default_factory=dict)
    answers: dict[bytes, Any] = field(default_factory=dict)


_latest = _Pass()


@lru_cache(maxsize=32)
def _sequels_of(first: bytes, outline: Hashable) -> dict[bytes, _Fold]:
    """The folds that have followed this one on expressions of this outline. Callers add to them."""
    return {}


def _in_rows(slot: Hashable, values: Sequence[Value]) -> Items:
    return [(slot, [value.part(rows) for value in values]) for rows in spans(values[0].cuts[0])]


def _run_each(folds: Sequence[_Fold], rows: range, _: range, *strips: Array) -> list[Any]:
    rest = iter(strips)
    shares = ([next(rest) for _ in each.positions] for each in folds)
    return [each.kernel(rows, range(own[0].shape[1]), *own) for each, own in zip(folds, shares, strict=True)]


def _merge_each(folds: Sequence[_Fold], a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    return [each.merge(*pair) for each, *pair in zip(folds, a, b, strict=True)]


def _may_lead(expression: Sequence[Value]) -> bool:
    """Without a product, an expression is quick enough to repeat."""
    kinds = {type(value.op) for value in expression}
    return ops.Product in kinds and kinds <= _THOROUGH


def _lead(label: str, first: _Fold, expression: Sequence[Value]) -> Any:
    """Run a fold, together with those that are expected to follow it."""
    global _latest
    for unwanted in list(_latest.answers):
        _latest.sequels.pop(unwanted, None)
    outline = tuple((type(value.op).__name__, value.dtype.str, value.cuts) for value in expression)
    sequels = _sequels_of(pickle.dumps(first), outline)
    guesses = sequels.copy()
    folds = [first, *guesses.values()]
    answer, *answers = running.fold(
        label,
        partial(_run_each, folds),
        partial(_merge_each, folds),
        _in_rows(None, [expression[k] for each in folds for k in each.positions]),
        max(each.least for each in folds),
        last_use=bool(guesses),
    )[None]
    positions = WeakKeyDictionary({value: k for k, value in enumerate(expression)})
    _latest = _Pass(
        expression[first.positions[0]].cuts[0], positions, sequels, dict(zip(guesses, answers, strict=True))
    )
    return answer


def fold(
    label: str, kernel: Callable[..., Any], merge: Merge, items: Items, least: int = 1
) -> dict[Hashable, Any]:
    """As `running.fold`, for a kernel that suits any data and leaves its strips unchanged."""
    slot, values, latest = items[0][0], [part.value for part in items[0][1]], _latest
    if items != _in_rows(slot, values):
        return running.fold(label, kernel, merge, items, least)
    if values[0].cuts[0] == latest.edges and all(value in latest.positions for value in values):
        sequel = _Fold(kernel, merge, least, tuple(latest.positions[value] for value in values))
        if (name := pickle.dumps(sequel)) in latest.answers:
            return {slot: latest.answers.pop(name)}
        if len(latest.sequels) < MOST_SEQUELS:
            latest.sequels[name] = sequel
    elif _may_lead(expression := ancestry(values)):
        first = _Fold(kernel, merge, least, tuple(map(expression.index, values)))
        return {slot: _lead(label, first, expression)}
    return running.fold(label, kernel, merge, items, least)
