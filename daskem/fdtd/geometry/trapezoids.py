"""Cuts rectangles of the plan along outlines, into pieces that lie wholly in or out of every solid.

The method is a trapezoidal decomposition. Each rectangle is split into bands at the x of every corner in it
and wherever a side enters or leaves it, and each band is split along the sides that cross it. The pieces are
trapezoids, so their areas are exact, unless two outlines cross each other within a band.

A *lattice* is the set of rectangles made by some spans in x and some in y. A *strip* is one of its spans in
x.
"""

from typing import NamedTuple

import numpy as np

from daskem.fdtd.ragged import changes, expand, expand_in_batches, sorted_stops

MOST_SIDES, SAMPLES = 10, 16
"""A rectangle that more sides cross is sampled at points, since its pieces grow as their square."""


class Spans(NamedTuple):
    """Intervals along one axis, in rising order and not overlapping."""

    low: np.ndarray
    high: np.ndarray

    def met_by(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each interval, the range (start, stop) of the spans whose interior it overlaps."""
        return np.searchsorted(self.high, low, "right"), np.searchsorted(self.low, high, "left")


class OutlineSides(NamedTuple):
    """The straight sides of outlines in m, sorted by solid, each with x0 <= x1."""

    solid: np.ndarray
    x0: np.ndarray
    y0: np.ndarray
    x1: np.ndarray
    y1: np.ndarray

    def take(self, which: np.ndarray) -> "OutlineSides":
        return OutlineSides(*(field[which] for field in self))

    def y_at(self, x: np.ndarray) -> np.ndarray:
        return self.y0 + (x - self.x0) / (self.x1 - self.x0) * (self.y1 - self.y0)

    def between_x(self, low: np.ndarray, high: np.ndarray) -> "OutlineSides":
        """The sides clipped to low <= x <= high."""
        with np.errstate(all="ignore"):
            y0 = np.where(self.x0 < low, self.y_at(low), self.y0)
            y1 = np.where(self.x1 > high, self.y_at(high), self.y1)
        return OutlineSides(self.solid, np.maximum(self.x0, low), y0, np.minimum(self.x1, high), y1)

    def x_range_between_y(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest x of the part of each side with low <= y <= high."""
        with np.errstate(all="ignore"):
            run = (self.x1 - self.x0) / (self.y1 - self.y0)
            ends = [
                np.where((low <= y) & (y <= high), x, self.x0 + (np.clip(y, low, high) - self.y0) * run)
                for x, y in ((self.x0, self.y0), (self.x1, self.y1))
            ]
        return np.clip(ends[0], self.x0, self.x1), np.clip(ends[1], self.x0, self.x1)


class CutPieces(NamedTuple):
    """The pieces of a lattice, sorted by rectangle, and which solids cover them."""

    rectangle: np.ndarray
    """Each piece's rectangle, as a flat index over (x span, y span)."""
    fraction: np.ndarray
    """Each piece's area over that of its rectangle."""
    covered: np.ndarray
    """With `solid`, every pair of a piece and a solid over it, sorted by piece and then by solid."""
    solid: np.ndarray


def cut_rectangles(sides: OutlineSides, xs: Spans, ys: Spans, most_sides: int = MOST_SIDES) -> CutPieces:
    """Cut every rectangle of the lattice `xs` by `ys`."""
    owner, strip = expand(*xs.met_by(sides.x0, sides.x1))
    in_strips = sides.take(owner).between_x(xs.low[strip], xs.high[strip])
    cut_rectangle, cut_x, cut_y, cut_share = _split(in_strips, strip, xs, ys, most_sides)

    count = len(ys.low)
    cuts = np.bincount(cut_rectangle, minlength=len(xs.low) * count)
    rectangle = np.repeat(np.arange(len(cuts)), np.maximum(cuts, 1))
    x = np.repeat((xs.low + xs.high) / 2, count)[rectangle]
    y = np.tile((ys.low + ys.high) / 2, len(xs.low))[rectangle]
    fraction = np.ones(len(rectangle))
    is_cut = np.flatnonzero((cuts > 0)[rectangle])
    x[is_cut], y[is_cut], fraction[is_cut] = cut_x, cut_y, cut_share

    starts = np.r_[0, np.cumsum(np.maximum(cuts, 1))]
    return CutPieces(rectangle, fraction, *_cover(in_strips, strip, ys, starts, x, y))


def _split(
    in_strips: OutlineSides, strip: np.ndarray, xs: Spans, ys: Spans, most_sides: int
) -> list[np.ndarray]:
    """Each piece's rectangle, centre (x, y) and area fraction, in the rectangles that sides cross."""
    count = len(ys.low)
    owner, column = expand(
        *ys.met_by(np.minimum(in_strips.y0, in_strips.y1), np.maximum(in_strips.y0, in_strips.y1))
    )
    parts, rectangle = in_strips.take(owner), strip[owner] * count + column
    crowded = np.bincount(rectangle) > most_sides
    clear = ~crowded[rectangle]
    found = (
        _trapezoids(parts.take(clear), rectangle[clear], xs, ys),
        _samples(np.flatnonzero(crowded), xs, ys),
    )
    pieces = [np.concatenate(pair) for pair in zip(*found, strict=True)]
    order = np.argsort(pieces[0], kind="stable")
    return [part[order] for part in pieces]


def _samples(rectangles: np.ndarray, xs: Spans, ys: Spans) -> tuple[np.ndarray, ...]:
    """As `_split`, by points of equal weight, of which no two in a rectangle share an x or a y."""
    rectangle, n = rectangles.repeat(SAMPLES), np.tile(np.arange(SAMPLES), len(rectangles))
    x, y = (
        spans.low[span] + (place + 0.5) / SAMPLES * (spans.high - spans.low)[span]
        for spans, span, place in zip(
            (xs, ys), np.divmod(rectangle, len(ys.low)), (n, (7 * n + 3) % SAMPLES), strict=True
        )
    )
    return rectangle, x, y, np.full(len(n), 1 / SAMPLES)


def _trapezoids(parts: OutlineSides, rectangle: np.ndarray, xs: Spans, ys: Spans) -> tuple[np.ndarray, ...]:
    """As `_split`, by exact trapezoids. Each of `parts` is a side that crosses its `rectangle`."""
    count = len(ys.low)
    left, right = parts.x_range_between_y(ys.low[rectangle % count], ys.high[rectangle % count])
    cut_ones = np.unique(rectangle)
    sides = xs.low[cut_ones // count], xs.high[cut_ones // count]
    stop_of, stops, stop_index = sorted_stops(
        np.r_[rectangle, rectangle, cut_ones, cut_ones], np.r_[left, right, *sides]
    )
    bands = np.flatnonzero(stop_of[1:] == stop_of[:-1])

    owner, band = expand(stop_index[: len(left)], stop_index[len(left) : 2 * len(left)])
    column = stop_of % count
    crossing = parts.take(owner).y_at((stops[band] + stops[band + 1]) / 2)
    crossing = np.clip(crossing, ys.low[column[band]], ys.high[column[band]])
    band_of, y_stops, _ = sorted_stops(
        np.r_[band, bands, bands], np.r_[crossing, ys.low[column[bands]], ys.high[column[bands]]]
    )
    piece = np.flatnonzero(band_of[1:] == band_of[:-1])

    band = band_of[piece]
    rectangle = stop_of[band]
    area = (stops[band + 1] - stops[band]) * (y_stops[piece + 1] - y_stops[piece])
    whole = (xs.high - xs.low)[rectangle // count] * (ys.high - ys.low)[rectangle % count]
    return (
        rectangle,
        (stops[band] + stops[band + 1]) / 2,
        (y_stops[piece] + y_stops[piece + 1]) / 2,
        area / whole,
    )


def _cover(
    in_strips: OutlineSides, strip: np.ndarray, ys: Spans, starts: np.ndarray, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (piece, solid) pairs in which the solid holds the piece's centre (x, y), by the even-odd rule.

    A ray south from the centre then crosses an odd number of the solid's sides. `starts` gives each
    rectangle's first piece.
    """
    order = np.flatnonzero(in_strips.x0 < in_strips.x1)
    order = order[np.argsort(strip[order], kind="stable")]
    sides, strip = in_strips.take(order), strip[order]
    # A group is the sides of one solid in one strip. It is paired with the pieces that lie abreast of it.
    first = np.flatnonzero(changes(strip, sides.solid))
    south, north = ys.met_by(
        np.minimum.reduceat(np.minimum(sides.y0, sides.y1), first),
        np.maximum.reduceat(np.maximum(sides.y0, sides.y1), first),
    )
    # With the largest groups first, those that have an nth side come before all others, as do their pairs.
    sizes = np.diff(first, append=len(strip))
    by_size = np.argsort(-sizes)
    first, sizes = first[by_size], sizes[by_size]
    start, stop = (starts[strip[first] * len(ys.low) + end[by_size]] for end in (south, north))
    bits, found = int(sides.solid.max(initial=0)).bit_length(), [np.zeros(0, np.intp)]
    for group, piece in expand_in_batches(start, stop):
        groups, at_x, at_y = group[changes(group)], x[piece], y[piece]
        is_inside = np.zeros(len(piece), bool)
        for n in range(sizes[groups].max(initial=0)):
            groups = groups[sizes[groups] > n]
            counts = stop[groups] - start[groups]
            nth = OutlineSides(*(field.repeat(counts) for field in sides.take(first[groups] + n)))
            px, py = at_x[: counts.sum()], at_y[: counts.sum()]
            is_inside[: len(px)] ^= (nth.x0 <= px) & (px < nth.x1) & (nth.y_at(px) < py)
        found.append(piece[is_inside] << bits | sides.solid[first[group[is_inside]]])
    # A piece and a solid share one integer, which sorts several times faster than two.
    pairs = np.sort(np.concatenate(found))
    return pairs >> bits, pairs & (1 << bits) - 1
