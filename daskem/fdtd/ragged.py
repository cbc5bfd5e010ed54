"""Vectorised operations on ragged arrays (lists of uneven length), and grouping of equal items by hash."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

BATCH_PAIRS = 200_000


def expand(start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (n, value) with ``start[n] <= value < stop[n]``, in order."""
    counts = np.maximum(stop - start, 0)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (start + counts - np.cumsum(counts))[owner]


def expand_in_batches(start: np.ndarray, stop: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The pairs of `expand`, about `BATCH_PAIRS` at a time. The pairs of one n are never split."""
    batch = np.cumsum(np.maximum(stop - start, 0)) // BATCH_PAIRS
    for first, last in pairwise([*np.flatnonzero(changes(batch)), len(batch)]):
        owner, value = expand(start[first:last], stop[first:last])
        yield owner + first, value


def offsets(owner: np.ndarray, count: int) -> np.ndarray:
    """Where each of `count` owners' items start in a list sorted by owner, then where the last ends."""
    return np.r_[0, np.cumsum(np.bincount(owner, minlength=count))]


def changes(*keys: np.ndarray) -> np.ndarray:
    """Whether each item differs from the one before it in any key."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return changed


def fingerprint(*keys: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each tuple of 8-byte numbers, by the mixing steps of SplitMix64."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        state = (state ^ key.view(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group equal keys into kinds, numbered in order of key.

    Returns the index of the first item of each kind, and each item's kind. Work that depends only on the key
    is then done once for each kind.
    """
    fresh = np.flatnonzero(changes(keys))
    order = np.argsort(keys[fresh])  # twice as fast as the stable sort of `np.unique`
    is_new, kind = changes(keys[fresh[order]]), np.empty_like(order)
    kind[order] = np.cumsum(is_new) - 1
    first = np.minimum.reduceat(order, np.flatnonzero(is_new))
    return fresh[first], np.repeat(kind, np.diff(fresh, append=len(keys)))


def sorted_stops(owner: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort the values `at` within each owner, and drop repeats.

    Returns the owners and values that remain, and the index among them of each given pair.
    """
    # Several times faster than lexsort: the low bits of one key hold each value's rank.
    by_value, bits = np.argsort(at), len(at).bit_length()
    order = by_value[np.sort(owner[by_value] << bits | np.arange(len(at))) & (1 << bits) - 1]
    owner, at = owner[order], at[order]
    fresh = changes(owner, at)
    index = np.empty_like(order)
    index[order] = np.cumsum(fresh) - 1
    return owner[fresh], at[fresh], index
