"""Puts a scenario's wires, lumped elements and circuit probes on the grid."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from daskem.analytic.legs import Point, Waveform
from daskem.constants import EPS0
from daskem.errors import DaskemError, ScenarioError
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.places import in_cells, onto_planes
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.monitors.circuits import CircuitProbe, circuit_monitor, voltage_probe
from daskem.fdtd.monitors.probes import SeriesMonitor
from daskem.fdtd.sources.channel import without_towers
from daskem.fdtd.sources.impressed_currents import SOURCE, Sources
from daskem.fdtd.sources.waveforms import ConcatenatedWaves, RunningMeans
from daskem.fdtd.wires.along_walls import along_walls
from daskem.fdtd.wires.channel_attachment import drawn_current, struck_node
from daskem.fdtd.wires.contact import keeping_contact
from daskem.fdtd.wires.lumped_elements import LUMPED_CIRCUIT, LumpedCircuits
from daskem.fdtd.wires.network import Network, Place, format_point
from daskem.fdtd.wires.polylines import above_ground
from daskem.fdtd.wires.probes import WireProbes, scaled
from daskem.fdtd.wires.thin_wires import ThinWires
from daskem.scenario import CurrentProbe, LumpedPart, Scenario, VoltageProbe
from daskem.scenario.circuits import from_origin
from daskem.scenario.messages import place, suggest

if TYPE_CHECKING:
    from daskem.fdtd.earthing.leakage import Leakage


@dataclass(frozen=True, eq=False)
class Wiring:
    """What wires add to a model: their own unknowns, lumped elements, sources and monitors."""

    thin_wires: ThinWires = field(default_factory=ThinWires)
    lumped_circuits: LumpedCircuits = field(default_factory=LumpedCircuits)
    monitors: tuple[SeriesMonitor, ...] = ()
    injections: np.ndarray = field(default_factory=lambda: np.zeros(0, SOURCE))
    """`SOURCE` records of the parts' current sources, and of the currents that channels draw from wires."""
    waves: tuple[RunningMeans, ...] = ()
    """The waveforms of those sources and of the parts' voltages, as they number them."""
    struck: dict[str, Point] = field(default_factory=dict)
    """The foot of each channel that strikes a wire, by the channel's key."""

    def sources_with(self, others: Sources) -> Sources:
        """The wires' sources joined with others. The wires' waves come first, and so keep their numbers."""
        if not self.waves:
            return others
        entries = np.concatenate([self.injections, others.entries])
        entries["wave"][len(self.injections) :] += len(self.waves)
        return Sources(entries, ConcatenatedWaves([*self.waves, others.waves]))


def build_wiring(scenario: Scenario, scene: Scene, grid: Grid) -> Wiring:
    """Raises a `ScenarioError` that names every wire, part or probe that the grid cannot hold."""
    if not (scenario.wires or scenario.parts or scenario.voltages or scenario.currents):
        return Wiring()
    builder = _WiringBuilder(scenario, scene, grid)
    monitors = (
        circuit_monitor("voltages", {"V": "V"}, list(builder.probes("voltages"))),
        circuit_monitor("currents", {"I": "A"}, list(builder.probes("currents"))),
        *([builder.leakage.monitor()] if any(voltage.maps for voltage in scenario.voltages) else []),
    )
    if builder.problems:
        raise ScenarioError(builder.problems)
    if not (wires := builder.on_wires):
        return Wiring(monitors=monitors)
    lumped_circuits, injections = builder.lumped_circuits(wires), builder.injections(wires)
    waves = tuple(RunningMeans(wave, (0.0,), grid.dt) for wave in builder.waves)
    struck = {key: wires.foot(node) for key, node in builder.struck.items()}
    return Wiring(wires.wires, lumped_circuits, monitors, injections, waves, struck)


class _WiringBuilder:
    """Gathers problems while parts, channels and probes are placed on the network."""

    def __init__(self, scenario: Scenario, scene: Scene, grid: Grid) -> None:
        self.scenario, self.scene, self.grid = scenario, scene, grid
        self.network = Network(scenario, scene, grid) if scenario.wires else None
        self.problems: list[str] = []
        self.parts: list[tuple[LumpedPart, Place]] = []
        self.named: dict[str, int | None] = {}
        """The index in `parts` of each name, or None for a part that could not be placed."""
        self.struck: dict[str, int] = {}
        """The node of each channel that strikes a wire."""
        self.waves: dict[Waveform, int] = {}
        self.place_parts()
        for key, channel in scenario.keyed_channels.items():
            if self.network and not channel.is_distant(scenario.domain):
                with self.reporting(key):
                    if (node := struck_node(self.network, channel)) is not None:
                        self.struck[key] = node
        self.on_wires = self.modelled(self.network) if self.network else None

    @contextmanager
    def reporting(self, where: str) -> Iterator[None]:
        try:
            yield
        except DaskemError as error:
            self.problems.append(f"{where}: {error}")

    def modelled(self, network: Network) -> WireProbes:
        # Imported here, so that a plan without wires does not wait for numba and SciPy.
        from daskem.fdtd.wires.assembly import assemble
        from daskem.fdtd.wires.holland import holland_wires

        graph, places = network.graph, [at for _, at in self.parts]
        segments, struck = (
            np.array([at.segment for at in places], int),
            np.array([*self.struck.values()], int),
        )
        walls = along_walls(
            network, CutCells(without_towers(self.scenario, self.scene, self.struck), self.grid)
        )
        counts = np.bincount(segments, None, len(graph.radius))
        holland = holland_wires(graph, walls, struck, counts, network.cut_cells)
        wires = assemble(graph, holland, segments, network.cut_cells)
        return WireProbes(network, wires, holland.clouds, places, struck)

    def place_at(self, at: Point, wire: str | None, polyline: int | None = None) -> Place:
        [point], network = above_ground(self.scene, at), self.network
        if network is None:
            raise DaskemError(f"{format_point(point)} is on no wire. Add one under [[wires]].")
        chosen = (
            network.polylines_of(wire) if polyline is None else np.arange(len(network.polylines)) == polyline
        )
        found = network.place_at(point, chosen)
        ends = onto_planes(in_cells(self.grid, network.graph.points[network.graph.ends[:, found.segment]]))
        if ((ends == 0) | (ends == self.grid.shape)).all(axis=0).any():
            raise DaskemError(
                f"at {format_point(point)} the wire lies on perfect ground or a wall. Move it off."
            )
        return found

    def place_parts(self) -> None:
        """Put each lumped part, of the scenario or of a line's poles, in a segment."""
        network, taken = self.network, dict[int, list[float]]()
        wanted: list[tuple[str, LumpedPart, int | None]] = [
            (place(self.scenario, ("parts", n)), part, None) for n, part in enumerate(self.scenario.parts)
        ]
        if network:
            wanted += [
                (network.label(n), part, n) for n, each in enumerate(network.polylines) for part in each.parts
            ]
            is_shared = np.bincount(network.routes.segment) > 1
        for where, part, polyline in wanted:
            self.named[part.name or ""] = None
            with self.reporting(where):
                at = self.place_at(part.at, part.wire, polyline)
                others = taken.setdefault(at.segment, [])
                # Parts at one place might be meant to be in parallel.
                if is_shared[at.segment] or any(abs(at.fraction - other) < 0.25 for other in others):
                    other = "stretch of wire" if is_shared[at.segment] else "part"
                    raise DaskemError(
                        f"another {other} takes the same cell at {format_point(np.array(part.at))}. "
                        "Move them a cell apart or use smaller cells there; what is in series can go in "
                        "one part."
                    )
                others.append(at.fraction)
                self.named[part.name or ""] = len(self.parts)
                self.parts.append((part, at))

    def probes(self, key: str) -> Iterator[CircuitProbe]:
        """The scenario's "voltages" or "currents"."""
        probe: VoltageProbe | CurrentProbe
        for n, probe in enumerate(getattr(self.scenario, key)):
            with self.reporting(place(self.scenario, (key, n))):
                if probe.part:
                    yield from self.of_part(probe, probe.part)
                elif isinstance(probe, CurrentProbe) and probe.at:
                    at = self.place_at(probe.at, probe.wire)
                    assert self.on_wires
                    yield self.on_wires.current(probe.name, at)
                elif probe.at:
                    yield self.to_remote_earth(probe.name, probe.at)
                elif isinstance(probe, VoltageProbe) and probe.path:
                    yield self.along_path(probe.name, probe.path)

    def of_part(self, probe: VoltageProbe | CurrentProbe, name: str) -> Iterator[CircuitProbe]:
        if name not in self.named:
            known = sorted(self.named.keys() - {""})
            remedy = f"{suggest(name, known):.300}" if known else "Give the part a name."
            raise DaskemError(f'no part is named "{name}". {remedy}')
        if (wires := self.on_wires) and (part := self.named[name]) is not None:
            measure = wires.part_current if isinstance(probe, CurrentProbe) else wires.part_voltage
            yield measure(probe.name, part)

    def along_path(self, name: str, given: tuple[Point, ...]) -> CircuitProbe:
        """A voltage probe. Its points keep their contact with wires, buildings and terrain."""
        grid, points = self.grid, above_ground(self.scene, given)
        if points[:, 2].min() < (bottom := grid.z.nodes[grid.z.inner.start]):
            raise DaskemError(
                f"z = {points[:, 2].min():g} m is below the soil's cells, which end at {bottom:.3g} m. "
                "Extend them with [[domain.refine]]."
            )
        stretches, terms = self.on_wires.split(points) if self.on_wires else ([points], [])
        for stretch in stretches:
            moved = keeping_contact(CutCells(self.scene, grid), stretch)
            terms.append(voltage_probe(name, moved, grid).terms)
            for end, sign in ((0, -1), (-1, 1)):
                if found := self.on_wire(stretch[end]):
                    ways = (
                        voltage_probe(name, np.array([moved[end], point]), grid).terms for point in found[0]
                    )
                    terms += [scaled(each, sign) for each in (*map(scaled, ways, found[1]), found[2])]
            if self.has_soil_at(stretch[[0, -1]]):
                terms.append(self.leakage.subcell(stretch[[0, -1]]))
        return CircuitProbe(name, points[-1], np.concatenate(terms))

    def to_remote_earth(self, name: str, at: Point) -> CircuitProbe:
        """The potential of a point on or in the ground, or of the wire there."""
        points = above_ground(self.scene, at)
        if found := self.on_wire(points[0]):
            terms = [self.leakage.potential(points[0], *found[:2]), found[2]]
        else:
            moved = keeping_contact(CutCells(self.scene, self.grid), points)
            terms = [self.leakage.potential(points[0], moved, np.ones(1))]
        return CircuitProbe(name, points[0], np.concatenate(terms))

    def on_wire(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """`WireProbes.potential`, unless the point is in the soil beside a wire."""
        if not self.on_wires or (self.has_soil_at(point[None]) and self.leakage.is_in_soil(point)):
            return None
        return self.on_wires.potential(point)

    def has_soil_at(self, points: np.ndarray) -> bool:
        return bool(self.network and self.grid.z.nodes[0] < 0 and points[:, 2].min() <= 0)

    @cached_property
    def leakage(self) -> "Leakage":
        from daskem.fdtd.earthing.leakage import Leakage  # It imports much of SciPy.

        return Leakage(self.scenario, self.scene, self.grid)

    def wave(self, waveform: Waveform) -> int:
        return self.waves.setdefault(waveform, len(self.waves))

    def lumped_circuits(self, wires: WireProbes) -> LumpedCircuits:
        """The parts' series circuits."""
        points: list[tuple[float, float]] = []
        rows, spans = [], {}
        for (part, at), gap in zip(self.parts, wires.across_parts, strict=True):
            if not part.has_series_circuit:
                continue
            if (curve := part.arrester) and curve not in spans:
                whole = from_origin(curve)
                spans[curve] = len(points), len(points) + len(whole)
                points += whole
            circuit = part.resistance or 0, part.inductance or 0, 1 / (part.capacitance or np.inf)
            source = (at.sign, self.wave(part.voltage)) if part.voltage else (0, 0)
            place_and_stray = gap["i"], gap["j"], gap["k"], EPS0 / gap["cb"]
            rows.append((*place_and_stray, *circuit, *source, spans[curve] if curve else (0, 0)))
        return LumpedCircuits(np.array(rows, LUMPED_CIRCUIT), np.reshape(points, (-1, 2)).astype(float))

    def injections(self, wires: WireProbes) -> np.ndarray:
        """The parts' current sources, and the current that each channel draws from its node."""
        parts, channels = zip(self.parts, wires.across_parts, strict=True), self.scenario.keyed_channels
        drawn: list[tuple[np.void, Waveform, int]]
        drawn = [(gap, part.current, at.sign) for (part, at), gap in parts if part.current]
        drawn += [
            (wires.wires.voltages[node], drawn_current(channels[key], self.scene, wires.foot(node)), 1)
            for key, node in self.struck.items()
        ]
        return np.array(
            [
                (at["i"], at["j"], at["k"], at["component"], self.wave(wave), sign, 0)
                for at, wave, sign in drawn
            ],
            SOURCE,
        )
