"""All that a scenario needs of its cells for its accuracy, by the output that needs it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from daskem.constants import C0
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.meshing.conductors import CELLS_IN_A_GAP, wire_needs
from daskem.fdtd.meshing.dispersion import Pulse
from daskem.fdtd.meshing.needs import Need
from daskem.fdtd.meshing.surfaces import Surfaces
from daskem.fdtd.sources.channel_base import landing
from daskem.fdtd.wires.polylines import Polyline, Segments, above_ground, lay_out
from daskem.scenario import Channel, PeakMap, Scenario, Snapshot
from daskem.scenario.domain import DEFAULT_ACCURACY

ORDER = 1.5
"""Errors near buildings fall about as the cell to this power: 4/3 from their edges, and 2 from the rest."""
DISPERSION_SHARE = 0.7
"""Of the accuracy. It is a bound, and seldom peaks when the geometry's error does."""
GROWTH = 0.14
"""How fast cells grow with the distance from a need, in m for each m."""
CELLS_TO_A_LINE = 7
"""Between a point and the channel or a wire, whose field falls as 1/r.

A looser accuracy does not lower it, since the companion run would then have too few to show their error.
"""
CELLS_TO_AN_END = 16
"""Between a point and a channel's start in the air, whose charge and its image have a field of 1/r³."""
ON_A_LINE = 0.05
"""In m: a point so near the channel or a wire is on it."""
CELLS_IN_THE_DOMAIN = 6
CELLS_IN_THE_CHANNEL = 20
"""In its height, and its decay length."""
MAP_POINTS = 80
"""At the least, along the domain's longest side."""
MOST_PULSES = 4
"""How many of the fastest waveforms the averaging of derivatives is chosen for."""
PATH_STEP = 1.25
"""Paths are rounded up to a power of this, so that probes share the search for a cell."""
OFF_THE_PATH = np.array([2, 2, 1])
"""How much larger cells may be off the paths to derivatives. Uneven ones up the channel leave a ripple."""
_IN_AIR = (-np.inf, -np.inf, 0)


class Source(NamedTuple):
    """Where a waveform enters the scene."""

    pulse: Pulse
    at: np.ndarray
    """In m."""
    channel: Channel | None

    def starts_of_paths(self, points: np.ndarray, scenario: Scenario) -> np.ndarray:
        """Where the waves to points in m enter the cells: at the source, or for a distant one at a side."""
        half = np.array(scenario.domain.size[:2]) / 2
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = (np.copysign(half, self.at[:2]) - points[:, :2]) / (self.at - points)[:, :2]
        inside = shares[:, np.abs(self.at[:2]) > half].min(axis=1, initial=1)
        return points + inside[:, None] * (self.at - points)


def sources_of(scenario: Scenario, scene: Scene) -> list[Source]:
    """The channels' feet and the lumped sources, each with as much of its waveform as the run can see."""
    pulse, found = cache(Pulse), []
    for channel in scenario.channels:
        if channel.strikes and channel.strikes in scene.buildings.name:
            centre, _, top = scene.building(channel.strikes)
            foot = np.array([*centre, top])
        else:
            foot = np.array([*channel.at, landing(scene, *channel.at).roof])
        away = math.hypot(*np.maximum(np.abs(foot[:2]) - np.array(scenario.domain.size[:2]) / 2, 0))
        seen = scenario.duration - away / C0
        found.append(Source(pulse(channel.current, seen if seen > 0 else scenario.duration), foot, channel))
    for part in scenario.parts:
        for wave in filter(None, (part.voltage, part.current)):
            found.append(Source(pulse(wave, scenario.duration), above_ground(scene, part.at)[0], None))
    return found


def probe_points(scenario: Scenario, scene: Scene) -> np.ndarray:
    """In m, over (probe, axis)."""
    return above_ground(scene, [(*probe.at, probe.z) for probe in scenario.all_probes])


@dataclass(frozen=True, eq=False)
class Demands:
    """The needs of a scenario that has an accuracy. Each is found when it is first asked for."""

    scenario: Scenario
    scene: Scene
    has_strike_points: bool = True
    """A strike map's channel stands everywhere, so no cells are spent round its `at`."""

    @property
    def accuracy(self) -> float:
        return self.scenario.domain.wanted_accuracy or DEFAULT_ACCURACY

    @property
    def looseness(self) -> float:
        """The factor on the sizes that geometry needs, which are stated for the default accuracy."""
        return min((self.accuracy / DEFAULT_ACCURACY) ** (1 / ORDER), 2.5)

    @property
    def growth(self) -> float:
        return GROWTH * self.looseness

    @cached_property
    def largest(self) -> list[Need]:
        """The limits on every cell."""
        domain, size = self.scenario.domain, np.array(self.scenario.domain.size)
        limits: list[tuple[str, ArrayLike]] = [("the domain's size", size / CELLS_IN_THE_DOMAIN)]
        limits += [("domain.cell", np.array(domain.cell))] if domain.cell else []
        for source in self.sources:
            limits.append(("the current's front", self._cell(source.pulse, 0, False)))
            if self.has_derivatives:
                limits.append(("the current's derivative", OFF_THE_PATH * self._cell(source.pulse, 0, True)))
            if channel := source.channel:
                length = min(channel.height, channel.decay if channel.model == "mtle" else math.inf)
                limits.append(("the channel's length", self.looseness * length / CELLS_IN_THE_CHANNEL))
                if (away := math.hypot(*np.maximum(np.abs(source.at[:2]) - size[:2] / 2, 0))) > 0:
                    reason = f"the strike, {away:.3g} m outside the domain"
                    limits.append((reason, away / CELLS_TO_A_LINE / 2))
        return [Need.round(reason, self.corners, cell) for reason, cell in limits]

    @cached_property
    def common(self) -> list[Need]:
        """What every grid needs: its wires, the user's own regions, and what the channels land on."""
        needs = [need.scaled(self.looseness) for need in wire_needs(*self._wires, self.scene)]
        for index, region in enumerate(self.scenario.domain.refine):
            spans = region.x, region.y, region.z
            cell = [size if span else np.inf for span, size in zip(spans, region.cell, strict=True)]
            needs.append(
                Need.round(f"domain.refine[{index}]", np.transpose([span or (0, 0) for span in spans]), cell)
            )
        for source in self._fixed_sources:
            if source.channel and not source.channel.is_distant(self.scenario.domain):
                near = self.surfaces.needs(source.at, "the strike point", with_edge=False)
                needs += [need.scaled(2 * self.looseness) for need in near]
                if (room := self._room_round(source)) < math.inf:
                    cell = [room / CELLS_IN_A_GAP] * 2 + [np.inf]
                    reason = f"the {room:.2g} m from the channel to a wall"
                    needs.append(Need.round(reason, source.at, cell)._replace(is_limit=True))
                start = source.at + source.channel.start
                planes = [start[0]], [start[1]], [start[2]] * (not source.channel.touches_down)
                needs.append(Need.round("the channel's foot", start, np.inf)._replace(planes=planes))
                if source.channel.path:
                    corners = source.at + np.array([source.channel.start, *source.channel.path])
                    needs += self._paths([source], corners.clip(*self.corners), "the channel's path", False)
        return needs

    @cached_property
    def base(self) -> list[Need]:
        """What the voltages, currents and maps need."""
        scenario, needs = self.scenario, list[Need]()
        if polylines := self._wires[0]:
            points = np.concatenate([polyline.points for polyline in polylines]).clip(*self.corners)
            needs += self._paths(self.sources, points, "the wires", False)
        for meter in scenario.voltages:
            for point in above_ground(self.scene, meter.path)[[0, -1]] if meter.path else ():
                needs += self._at(point, f'voltage "{meter.name}"', False, near_wires=False)
        maps: list[Snapshot | PeakMap] = [*scenario.snapshots, *scenario.peaks]
        for wanted in maps:
            name, corners = f'the map "{wanted.name}"', self.corners.copy()
            cell = np.full(3, max(scenario.domain.size) / MAP_POINTS * self.looseness)
            if wanted.plane:
                axis, at = wanted.plane
                corners[:, axis] = at, at + self.scene.relief * (wanted.height is not None)
                if axis == 2 and at < 0:
                    needs += self.surfaces.buried(np.array([0, 0, at]), name, 0)
            needs.append(Need.round(name, corners.clip(_IN_AIR), cell))
            if any(field.startswith("d") for field in wanted.fields):
                # Cells that grow up the channel leave a ripple in the derivatives.
                needs.append(Need.round(name, self.corners, [np.inf, np.inf, cell[2]]))
        return needs

    @cached_property
    def probes(self) -> dict[str, list[Need]]:
        """What each probe needs, by its name. One within half a cell of the last shares its needs."""
        found, needs, last, reach = {}, list[Need](), (np.zeros(3), False), 0.0
        for probe, point in zip(
            self.scenario.all_probes, probe_points(self.scenario, self.scene), strict=True
        ):
            if math.dist(point, last[0]) >= reach or probe.derivatives != last[1]:
                needs, last = (
                    self._at(point, f'probe "{probe.name}"', probe.derivatives),
                    (point, probe.derivatives),
                )
                reach = (
                    min((need.cell.min() for need in needs), default=0) / 2 * (not self.is_singular(point))
                )
            found[probe.name] = needs
        return found

    def needs(self, probes: Iterable[str], is_base: bool) -> list[Need]:
        """Those of a grid for some probes and, if it is the base, for the other outputs."""
        distinct = {id(self.probes[name]): self.probes[name] for name in probes}
        return [*self.common, *(self.base if is_base else ()), *chain.from_iterable(distinct.values())]

    @cached_property
    def least_cell(self) -> float:
        """In m. A wire's radius may be half a cell, and snapping may shrink that by a quarter."""
        return 3 * max((polyline.radius for polyline in self._wires[0]), default=0)

    @cached_property
    def averaging(self) -> float:
        """The standard deviation in s of the Gaussian that averages the probes' derivatives."""
        points = probe_points(self.scenario, self.scene)[
            [probe.derivatives for probe in self.scenario.all_probes]
        ]
        if not (len(points) and self.sources):
            return 0
        error, paths = DISPERSION_SHARE * self.accuracy, dict[Pulse, float]()
        for source in self.sources:
            path = np.linalg.norm(points - source.starts_of_paths(points, self.scenario), axis=1).max()
            paths[source.pulse] = max(path, paths.get(source.pulse, 0))
        fastest = sorted(paths, key=lambda pulse: pulse.rise_time)[:MOST_PULSES]
        return max(
            sorted({pulse.best_averaging(error, paths[pulse]) for pulse in fastest}),
            key=lambda averaging: min(
                pulse.largest_cell(error, paths[pulse], averaging) for pulse in fastest
            ),
        )

    @property
    def has_derivatives(self) -> bool:
        return any(each.derivatives for each in self.scenario.probes) or any(
            line.derivatives for line in self.scenario.probe_lines
        )

    @cached_property
    def sources(self) -> list[Source]:
        return sources_of(self.scenario, self.scene)

    @property
    def _fixed_sources(self) -> list[Source]:
        """The sources that stand at one place, and so need cells round it. A strike map has none."""
        return self.sources if self.has_strike_points else []

    @cached_property
    def surfaces(self) -> Surfaces:
        """At the frequency whose period is four times the fastest rise."""
        rise = min((source.pulse.rise_time for source in self.sources), default=math.inf)
        return Surfaces(self.scene, math.pi / 2 / rise)

    def is_singular(self, point: np.ndarray) -> bool:
        """Whether a point in m lies on a salient edge, the channel or a wire, where no cell will do."""
        lines = self._channels, self._segments
        is_on_line = any(
            math.dist(point, near) < ON_A_LINE for each in lines for near in _nearest(each, point)
        )
        return is_on_line or self.surfaces.is_on_edge(point)

    def _room_round(self, source: Source) -> float:
        """The distance in m to a taller building or a closed boundary, which must not share its cell."""
        buildings, (x, y, z) = self.scene.buildings, source.at
        taller = buildings.outline[(buildings.top > z + ON_A_LINE) & (buildings.material > 0)]
        distances = shapely.distance(taller, shapely.Point(x, y))
        if self.scenario.domain.boundary != "open":
            distances = np.r_[distances, self.corners[1, :2] - np.abs([x, y])]
        return float(distances[distances > ON_A_LINE].min(initial=np.inf))

    def _at(self, point: np.ndarray, name: str, has_derivatives: bool, near_wires: bool = True) -> list[Need]:
        needs = list(self.surfaces.needs(point, name))
        needs = [need.scaled(self.looseness) for need in needs]
        lines = [
            ("the channel", self._channels, CELLS_TO_A_LINE),
            ("an end of the channel", self._starts, CELLS_TO_AN_END),
        ]
        for what, segments, cells in lines + [("a wire", self._segments, CELLS_TO_A_LINE)] * near_wires:
            for near in _nearest(segments, point):
                if (distance := math.dist(point, near)) >= ON_A_LINE:
                    reason = f"{name}, {distance:.3g} m from {what}"
                    needs.append(Need.round(reason, [point, near], min(self.looseness, 1) * distance / cells))
        return [*needs, *self._paths(self.sources, point[None], name, has_derivatives)]

    def _paths(
        self, sources: Iterable[Source], points: np.ndarray, name: str, has_derivatives: bool
    ) -> Iterator[Need]:
        """Cells h/|n_i| give the direction n the phase error of h. For several points, any direction."""
        for source in sources:
            ends = np.array([source.starts_of_paths(points, self.scenario), points])
            spans = np.abs(ends[1] - ends[0]).max(axis=0)
            if length := float(np.linalg.norm(spans)):
                path = PATH_STEP ** math.ceil(math.log(length, PATH_STEP))
                with np.errstate(divide="ignore"):
                    cell = self._cell(source.pulse, path, has_derivatives) * length / spans
                cell = np.minimum(cell, self._cell(source.pulse, 0, has_derivatives))
                what = "the derivatives at " * has_derivatives + name
                yield Need.round(f"dispersion over the {length:,.0f} m to {what}", ends.clip(_IN_AIR), cell)

    def _cell(self, pulse: Pulse, path: float, has_derivatives: bool) -> float:
        key = pulse, path, has_derivatives
        if key not in self._cells:
            averaging = self.averaging if has_derivatives else None
            self._cells[key] = pulse.largest_cell(DISPERSION_SHARE * self.accuracy, path, averaging)
        return self._cells[key]

    @cached_property
    def _cells(self) -> dict[tuple[Pulse, float, bool], float]:
        return {}

    @cached_property
    def corners(self) -> np.ndarray:
        """The domain's lowest and highest, in m."""
        width, length, height = self.scenario.domain.size
        return np.array([[-width / 2, -length / 2, 0], [width / 2, length / 2, height + self.scene.relief]])

    @cached_property
    def _wires(self) -> tuple[list[Polyline], np.ndarray]:
        return lay_out(self.scenario, self.scene)

    @cached_property
    def _segments(self) -> Segments:
        return Segments.of([polyline.points for polyline in self._wires[0]])

    @cached_property
    def _channels(self) -> Segments:
        """Those in the domain. One that strikes a building by name runs on down it."""
        lines = []
        for _, foot, channel in self._fixed_sources:
            if channel and not channel.is_distant(self.scenario.domain):
                base = above_ground(self.scene, [*foot[:2], 0])[: bool(channel.strikes)]
                lines.append(np.r_[base, foot + np.array(channel.corners)])
        return Segments.of(lines)

    @cached_property
    def _starts(self) -> Segments:
        """The first metre of each channel that starts in the air."""
        starts = [at + each.start for _, at, each in self._fixed_sources if each and not each.touches_down]
        return Segments.of([start + np.outer([0, 1], [0, 0, 1]) for start in starts])


def _nearest(segments: Segments, point: np.ndarray) -> np.ndarray:
    """The segments' nearest point to a given one, over (1, axis), or nothing if there are none."""
    points = segments.nearest(point)
    return points[np.argsort(np.linalg.norm(points - point, axis=1))[:1]]
