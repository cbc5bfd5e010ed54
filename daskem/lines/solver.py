"""Setting up Agrawal's equations for one line, and stepping them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskem.analytic.soil import Soil
from daskem.constants import C0
from daskem.kernels import poles as kernel
from daskem.kernels.agrawal import Circuit, State, step_line
from daskem.lines import parameters
from daskem.lines.segments import COURANT, SegmentedLine
from daskem.scenario import OverheadLine

LEAST_RESISTANCE = 1e-6
"""In Ω. It stands for a short circuit at a line's end."""
MODELS = {
    "threshold": kernel.THRESHOLD,
    "disruptive_effect": kernel.DISRUPTIVE_EFFECT,
    "leader_progression": kernel.LEADER_PROGRESSION,
}


class LineState(NamedTuple):
    """It is changed in place."""

    line: State
    poles: kernel.PoleState


class Readings(NamedTuple):
    """In SI units, each over (step, where, conductor). Currents flow along the route, or into a pole."""

    voltage: np.ndarray
    """To the ground below, at the taps."""
    current: np.ndarray
    """At the meters."""
    pole_voltage: np.ndarray
    """From each conductor to each pole. After the last conductor comes that of the pole's earth."""
    pole_current: np.ndarray
    """Through a bond or an arrester, and then through the earth."""
    arc_current: np.ndarray
    energy: np.ndarray
    flashed: np.ndarray


class LineSolver:
    """A line over some layers of `soil`, or none for perfect ground, with a time step in s."""

    def __init__(self, segmented: SegmentedLine, soil: Sequence[Soil], dt: float) -> None:
        self.segmented = segmented
        self.circuit = _circuit(segmented, soil, dt)
        self.poles = _poles(segmented, self.circuit, soil, dt)

    def at_rest(self) -> LineState:
        count, nodes, sections = (
            self.segmented.conductors,
            len(self.segmented.nodes),
            len(self.circuit.retained),
        )
        shapes = (count, nodes), (count, nodes - 1), (sections, count, nodes - 1), (2, count)
        at_poles = (np.zeros(self.poles.curves.shape) for _ in kernel.PoleState._fields)
        return LineState(State(*map(np.zeros, shapes)), kernel.PoleState(*at_poles))

    def advance(self, state: LineState, inputs: np.ndarray, nodes: tuple[int, int] | None = None) -> Readings:
        """Take a step for each row of inputs. `nodes` are the first and last that any field has reached."""
        circuit, count, steps = self.circuit, self.segmented.conductors, len(inputs)
        of_poles = len(self.poles.nodes), count + 1, kernel.BRANCH_READINGS
        ends = np.cumsum([len(circuit.taps) * count, len(circuit.meters) * count, np.prod(of_poles)])
        readings = np.zeros((steps, ends[-1]))
        first, last = nodes or (0, len(self.segmented.nodes) - 1)
        step_line(circuit, self.poles, *state, np.ascontiguousarray(inputs), readings, first, last)
        voltage, current, branches = np.split(readings, ends[:2], axis=1)
        return Readings(
            voltage.reshape(steps, -1, count),
            current.reshape(steps, -1, count),
            *np.moveaxis(branches.reshape(steps, *of_poles), 3, 0),
        )


def _circuit(segmented: SegmentedLine, soil: Sequence[Soil], dt: float) -> Circuit:
    route, line, points = segmented.route, segmented.route.line, segmented.points
    # Where a node cuts a corner, the route's length counts, and on a slope the conductors' own.
    lengths = np.hypot(np.diff(segmented.nodes), np.diff(points[..., 2], axis=0).mean(axis=1))
    assert C0 * dt <= COURANT * lengths.min() * (1 + 1e-6)
    heights = route.heights(route.points((segmented.nodes[:-1] + segmented.nodes[1:]) / 2))
    inductance = parameters.inductance(line.conductors, heights)
    first, last = segmented.segment_at([0, route.length - 1e-3])
    times, resistances = parameters.losses(line.conductors, heights[first : last + 1].mean(axis=0), soil)
    retained = 1 / (1 + dt / (2 * times))
    resistances = resistances * retained[:, None, None]

    surge_admittance = np.linalg.inv(inductance) / C0
    halves = np.pad(surge_admittance * lengths[:, None, None] / (2 * C0), ((1, 1), (0, 0), (0, 0)))
    shunt = (halves[:-1] + halves[1:]) / dt
    given = zip(line.terminations or ("open", "open"), route.run_on, surge_admittance[[0, -1]], strict=True)
    terminations = np.array([_admittance(end if on is None else "matched", own) for end, on, own in given])
    shunt[[0, -1]] += terminations / 2
    struck, places = np.reshape(segmented.strikes, (-1, 2)).T
    return Circuit(
        1 / lengths,
        np.moveaxis(np.linalg.inv(2 * inductance / dt + resistances.sum(axis=0)), 0, 2).copy(),
        retained,
        resistances,
        np.moveaxis(np.linalg.inv(shunt), 0, 2).copy(),
        terminations,
        np.array([float(end is None) for end in route.run_on]),
        segmented.taps,
        segmented.meters,
        np.column_stack([struck.astype(int), segmented.node_at(places)]),
    )


def _admittance(termination: float | str, surge_admittance: np.ndarray) -> np.ndarray:
    if isinstance(termination, str):
        return surge_admittance * (termination == "matched")
    return np.eye(len(surge_admittance)) / max(termination, LEAST_RESISTANCE)


def _poles(segmented: SegmentedLine, circuit: Circuit, soil: Sequence[Soil], dt: float) -> kernel.Poles:
    route, line = segmented.route, segmented.route.line
    nodes, insulators = segmented.node_at(route.poles), [each.insulator for each in line.conductors]
    without_arresters = [kernel.SHORT if each.earthed else kernel.OPEN for each in line.conductors]
    return kernel.Poles(
        dt,
        nodes,
        np.searchsorted(segmented.taps, nodes),
        np.moveaxis(circuit.shunt[..., nodes] / 2, 2, 0).copy(),
        parameters.lead_inductance(line),
        float(parameters.pole_resistance(line, soil)),
        float(parameters.ionising_current(line, soil)),
        np.where(
            np.outer(route.has_arresters, [each.arrester is not None for each in line.conductors]),
            2 + np.arange(len(line.conductors)),
            without_arresters,
        ),
        *_curves(line),
        np.array([MODELS[each.model] if each else kernel.NONE for each in insulators]),
        np.array([each.cfo if each else np.inf for each in insulators], float),
    )


def _curves(line: OverheadLine) -> tuple[np.ndarray, np.ndarray]:
    """`Poles.corners` and `Poles.pieces`: an open branch, a short one, and each conductor's arrester."""
    curves = [((0.0, 1.0),), ((1.0, 0.0),), *(each.arrester or ((0.0, 1.0),) for each in line.conductors)]
    most = 2 * max(map(len, curves)) - 1
    corners, pieces = np.full((len(curves), most + 1), np.inf), np.zeros((len(curves), most, 2))
    for n, curve in enumerate(curves):
        half = np.array([point for point in curve if any(point)])
        amperes, volts = np.r_[-half[::-1], half].T
        w = volts + kernel.REFERENCE * amperes
        slopes = np.diff(amperes) / np.diff(w)
        offsets = amperes[1:] - slopes * w[1:]
        offsets[len(half) - 1] = 0  # exactly, so that a line at rest stays so
        corners[n, : len(w) - 1] = -np.inf, *w[1:-1]
        pieces[n, : len(slopes)] = np.column_stack([offsets, slopes])
    return corners, pieces
