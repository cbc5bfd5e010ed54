"""Currents in wires, and voltages that end on them, as sums of the model's unknowns."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from daskem.analytic.legs import Point
from daskem.fdtd.grid.places import cell_sizes
from daskem.fdtd.monitors.circuits import CircuitProbe
from daskem.fdtd.monitors.probes import TERM
from daskem.fdtd.wires.clouds import Clouds
from daskem.fdtd.wires.contact import on_steel, touched_conductivity
from daskem.fdtd.wires.network import REACH, Network, Place
from daskem.fdtd.wires.thin_wires import ThinWires

CLOSE = 0.01
"""In cells. So near to a wire's surface, a path runs along it, and a point of another conductor is on it."""


def wire_terms(unknowns: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
    """`TERM` records for some of the wires' `UNKNOWN` records."""
    terms = np.zeros(len(unknowns), TERM)
    for name in ("i", "j", "k", "component"):
        terms[name] = unknowns[name]
    terms["anchor"], terms["weight"] = np.column_stack([unknowns["i"], unknowns["j"]]), weights
    return terms


def scaled(terms: np.ndarray, factor: float) -> np.ndarray:
    terms = terms.copy()
    terms["weight"] *= factor
    return terms


class WireProbes:
    """`clouds` are the points at which the nodes meet the grid, and `parts` the lumped parts' places."""

    def __init__(
        self, network: Network, wires: ThinWires, clouds: Clouds, parts: list[Place], struck: np.ndarray
    ) -> None:
        self.network, self.wires, self.clouds, self.parts = network, wires, clouds, parts
        self.graph, self.struck = network.graph, struck
        self.across_parts = wires.voltages[len(self.graph.points) :][: len(parts)]

    def point(self, place: Place) -> np.ndarray:
        return np.array([1 - place.fraction, place.fraction]) @ self.graph.points[self._ends(place)]

    def foot(self, node: int) -> Point:
        """Where a channel starts that strikes a node."""
        return tuple(self.clouds.outer[node, 0].tolist())

    def part_voltage(self, name: str, part: int) -> CircuitProbe:
        place = self.parts[part]
        return CircuitProbe(name, self.point(place), wire_terms(self.across_parts[[part]], -place.sign))

    def part_current(self, name: str, part: int) -> CircuitProbe:
        """It includes the current in the part's stray capacitance."""
        place = self.parts[part]
        terms = wire_terms(self.wires.currents[[place.segment]], place.sign)
        return CircuitProbe(name, self.point(place), terms)

    def current(self, name: str, place: Place) -> CircuitProbe:
        """Interpolated between the middles of segments, but not past a junction, a strike or a surface."""
        graph, end = self.graph, int(place.fraction > 0.5)
        node = graph.ends[end, place.segment]
        other_end, other = np.nonzero(graph.ends == node)
        segments, weights = np.array([place.segment]), np.ones(1)
        if len(other) == 2 and node not in self.struck:
            pair = np.argsort(other != place.segment)
            middles = np.mean(self.network.segments.take(other[pair])[:2], axis=0)
            if np.equal(*touched_conductivity(self.network.cut_cells, middles)):
                lengths = np.linalg.norm(middles - graph.points[node], axis=1)
                share = 2 * abs(place.fraction - 0.5) * lengths[0] / lengths.sum()
                segments, weights = other[pair], np.array([1 - share, share * (-1) ** (sum(other_end) + 1)])
        terms = wire_terms(self.wires.currents[segments], place.sign * weights)
        return CircuitProbe(name, self.point(place), terms)

    def potential(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """A wire's potential at a point, if that is on one.

        It is the grid's potential at some points, times their weights, plus some terms. Returns the three.
        """
        cut_cells, points = self.network.cut_cells, point[None]
        [is_on_conductor] = (touched_conductivity(cut_cells, points) > 0) | on_steel(cut_cells, points)
        place = self.network.any_place_at(point, CLOSE if is_on_conductor else REACH)
        if place is None:
            return None
        shares = np.array([1 - place.fraction, place.fraction]).round(9)
        nodes, shares = self._ends(place)[shares > 0], shares[shares > 0]
        return *self.clouds.points(nodes, shares), wire_terms(self.wires.voltages[nodes], shares)

    def split(self, path: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The stretches of a path that run along no wire, and the terms of the parts that the rest cross.

        There is no voltage along a perfect conductor, though the grid has a field where a wire runs.
        """
        stretches, terms = [[path[0]]], [np.zeros(0, TERM)]
        of_parts = np.array([place.segment for place in self.parts], int)
        for start, end in pairwise(path):
            reached = 0.0
            for segment, low, high, share in self._along(start, end):
                if low > reached + 1e-9:
                    stretches[-1].append(start + low * (end - start))
                stretches.append([start + high * (end - start)])
                terms.append(wire_terms(self.across_parts[of_parts == segment], -share))
                reached = high
            if reached < 1 - 1e-9:
                stretches[-1].append(end)
        return [np.array(points) for points in stretches if len(points) > 1], terms

    def _along(self, start: np.ndarray, end: np.ndarray) -> Iterator[tuple[int, float, float, float]]:
        """The segments on a straight leg, in order: each with the fractions of the leg between which it lies.

        The last number is the share of the segment that the leg covers, negative from its head to its tail.
        """
        span, graph = end - start, self.graph
        if not span.any():
            return
        along = (graph.points - start) @ span / (span @ span)
        aside = np.linalg.norm(graph.points - start - along[:, None] * span, axis=1)
        slack = CLOSE * cell_sizes(self.network.grid, start).min()
        on_line = np.flatnonzero(aside[graph.ends].max(axis=0) <= graph.radius + slack)
        fractions = along[graph.ends[:, on_line]]
        (low, high), lengths = np.sort(fractions, axis=0).clip(0, 1), graph.lengths[on_line]
        for n in np.argsort(low, kind="stable"):
            covered = fractions[1, n] - fractions[0, n]
            if high[n] - low[n] > 1e-9 and abs(covered) * np.linalg.norm(span) > lengths[n] / 2:
                yield on_line[n], low[n], high[n], (high[n] - low[n]) / covered

    def _ends(self, place: Place) -> np.ndarray:
        return self.graph.ends[:, place.segment]
