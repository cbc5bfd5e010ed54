"""The return stroke as impressed currents on the grid.

An engineering model prescribes the current along each channel, as legs that each carry P(l) i0(t − l/v).
`deposition` puts it on the edges, `channel_base` joins it to the ground or a roof, `cpml_channel` continues
it above the domain, and `channel_top` ends it. A strike outside the domain enters through `tfsf` instead.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from daskem.analytic.legs import Leg, Point, Superposition, Waveform, delayed, tower_waves
from daskem.analytic.profiles import TooManyKnotsError, as_rising
from daskem.analytic.stroke import channel_legs
from daskem.constants import C0
from daskem.errors import DaskemError, ScenarioError
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.sources.channel_base import ChannelBase, landing
from daskem.fdtd.sources.channel_top import needs_sheet, top_sheet
from daskem.fdtd.sources.cpml_channel import CpmlCurrents
from daskem.fdtd.sources.deposition import cell_crossings, edge_densities
from daskem.fdtd.sources.impressed_currents import SOURCE, Sources
from daskem.fdtd.sources.tfsf import tfsf_sources
from daskem.fdtd.sources.waveforms import (
    FIRST_WINDOW,
    ConcatenatedWaves,
    DelayedWaves,
    Excitation,
    RunningMeans,
    WindowedWaves,
)
from daskem.geodata.footprints import some
from daskem.scenario import Channel, Scenario

MOST_HALVINGS = 6
MOST_DOWNWARD_WAVES = 64
"""Above the domain. They largely cancel, so the CPML's error grows with their number."""
BLUR_REACH = 8
"""How many times its blur a blurred jump reaches back."""
_STEEP_DOWNWARD = "Use a slower current, or a lower height, so that less of the channel is above the domain."
_LATE_FRONT = "Give each front of the current a channel of its own, with a delay."


class Attachment(NamedTuple):
    """How a channel meets what it strikes."""

    base: Point
    """Where the impressed current ends below, in m."""
    tower: float
    """The height in m of the tower model that stands on the base."""
    current: Waveform

    @property
    def foot(self) -> Point:
        x, y, z = self.base
        return x, y, z + self.tower


def strike_sources(
    scenario: Scenario, scene: Scene, grid: Grid, feet: Mapping[str, Point] | None = None
) -> Sources:
    """The sources of the scenario's channels. `feet` are the points of wires that they strike, by key."""
    feet, excitations, quiet_steps = feet or {}, [], []
    for key, channel in scenario.keyed_channels.items():
        try:
            if channel.is_distant(scenario.domain):
                (entries, waves, count), wait, quiet = _distant(channel, scene, grid)
            else:
                wait = math.floor((channel.current.onset - BLUR_REACH * _blur(channel, grid)) / grid.dt)
                quiet = max(wait, 0)
                entries, waves, count = _near(channel, scenario, scene, grid, feet, key, wait * grid.dt)
        except TooManyKnotsError as error:
            remedy = _STEEP_DOWNWARD if channel.is_time_invariant else _LATE_FRONT
            raise ScenarioError([f"{key}.current: {error} {remedy}"]) from None
        except ScenarioError as error:
            raise ScenarioError([re.sub(r"^channel\b", key, line) for line in error.problems]) from None
        excitations.append((entries, DelayedWaves(waves, wait), count))
        quiet_steps.append(quiet)
    return Sources(*_join(excitations)[:2], min(quiet_steps, default=0))


def without_towers(scenario: Scenario, scene: Scene, feet: Mapping[str, object]) -> Scene:
    """The scene less the unreinforced buildings that are struck by name: the tower model stands for them."""
    for name in {channel.strikes for key, channel in scenario.keyed_channels.items() if key not in feet}:
        scene = scene.without(name) if name and not scene.is_reinforced(name) else scene
    return scene


def strike_legs(channel: Channel, scene: Scene, foot: Point | None = None) -> list[Leg]:
    """The stroke's legs, from a point of a wire (`foot`), from a roof, or from the ground."""
    base, tower, current = attachment(channel, scene, foot)
    return channel_legs(channel, base, tower, current=current)


def attachment(channel: Channel, scene: Scene, foot: Point | None = None) -> Attachment:
    """Where a channel lands. A `foot` in m is the point of a wire that it strikes.

    The tower model stands for a building that is struck by name, unless it is reinforced. It also takes the
    current down from a roof that does not conduct to the ground, where charge would otherwise pile up without
    limit. A meshed building that does conduct is given the current at that model's top: under the bare i0, an
    ideal current source, it would ring with no loss to the channel.
    """
    current: Waveform = channel.current
    if foot:
        return Attachment(foot, 0, current)
    if not channel.strikes or scene.is_reinforced(channel.strikes):
        at = scene.building(channel.strikes).centre if channel.strikes else channel.at
        roof, earthed = landing(scene, *at)
        base, top = (*at, float(scene.ground_height(*at))), (*at, earthed)
        if top != base and channel.touches_down and channel.direction == "up":
            _, current = tower_waves(base, top, current, channel.top_reflection, channel.base_reflection)
        return Attachment(top, roof - earthed, current)
    try:
        centre, ground, roof = scene.building(channel.strikes)
    except DaskemError as error:
        raise ScenarioError([f"channel.strikes: {error}"]) from None
    return Attachment((*centre, ground), roof - ground, current)


def _distant(channel: Channel, scene: Scene, grid: Grid) -> tuple[Excitation, int, int]:
    """The TF/SF currents, the steps by which to delay their waves, and the steps until they start."""
    legs, steps = channel_legs(channel), channel.current.onset / grid.dt
    # The incident field counts time from the foot's arrival, which that of a higher start may precede.
    early = math.ceil(grid.z.nodes[-1] / (C0 * grid.dt)) * (legs[0].start[2] > 0)
    legs = [replace(leg, onset=early * grid.dt) for leg in legs]
    sources, wait = tfsf_sources(legs, scene, grid), int(steps) - early
    sources.entries["delay"] += steps % 1
    return (
        (sources.entries, sources.waves, len(sources.waves(0, 0))),
        wait,
        max(sources.quiet_steps + wait, 0),
    )


def _near(
    channel: Channel,
    scenario: Scenario,
    scene: Scene,
    grid: Grid,
    feet: Mapping[str, Point],
    key: str,
    start: float,
) -> Excitation:
    """The currents of a channel that stands in the domain, with their waves counted from the time `start`."""
    place, base = attachment(channel, scene, feet.get(key)), None
    _check_path(channel, place.foot, grid)
    if key not in feet:
        if channel.strikes and not scene.is_reinforced(channel.strikes):
            _check_probes_outside(channel.strikes, scenario, scene)
        base = ChannelBase(without_towers(scenario, scene, feet), grid, place.base)
    point = base.point if base else place.base
    legs = [
        replace(leg, current=delayed(leg.current, leg.onset - start), onset=0.0)
        for leg in channel_legs(channel, point, place.tower, current=place.current, blur=_blur(channel, grid))
    ]
    feed = base.feed(current_from(point, legs)) if base and channel.touches_down else []
    entries, waves, count = _join([*(part for leg in legs for part in _below_cpml(leg, grid)), *feed])
    if not channel.is_time_invariant:  # its many currents are slow to sample a few steps at a time
        waves = WindowedWaves(waves, count, FIRST_WINDOW)
    above = [part for leg in legs for part in _in_top_cpml(leg, grid, scenario.duration - start)]
    excitation = _join([(entries, waves, count), *above])
    _check_clear_of_walls(excitation[0], grid, point)
    return excitation


def _blur(channel: Channel, grid: Grid) -> float:
    """The time in s over which a jump at the front is spread: that in which the front crosses a cell."""
    return 0.0 if channel.is_time_invariant else grid.air_cell / channel.speed


def current_from(point: Point, legs: list[Leg]) -> Waveform:
    """The whole current that the legs take away from a point."""
    leaving = [(1.0, 0.0, leg.current_at(0)) for leg in legs if leg.start == point]
    arriving = [(-1.0, 0.0, leg.current_at(leg.length)) for leg in legs if leg.end == point]
    return Superposition((*leaving, *arriving))


def _check_path(channel: Channel, foot: Point, grid: Grid) -> None:
    """The CPML carries only a vertical channel, so the channel's foot and corners must lie in the domain."""
    low, high = np.array([axis.nodes[[axis.inner.start, axis.inner.stop]] for axis in grid.axes]).T
    offsets = {"strikes" if channel.strikes else "at": (0.0, 0.0, 0.0), "start": channel.start}
    for key, offset in (offsets | {f"path[{n}]": corner for n, corner in enumerate(channel.path)}).items():
        corner = np.add(foot, offset)
        if np.any((corner < low - 1e-6) | (corner > high + 1e-6)):
            place = "[{:g}, {:g}, {:g}] m".format(*corner)
            raise ScenarioError([f"channel.{key}: {place} is not inside the domain. Enlarge domain.size."])


def _check_probes_outside(name: str, scenario: Scenario, scene: Scene) -> None:
    """A struck building is not meshed, so the fields in it would be those of a bare line in the air."""
    buildings, probes = scene.buildings, scenario.all_probes
    parts = buildings.take(buildings.name == name)
    x, y, height = np.array([(*probe.at, probe.z) for probe in probes], float).reshape(-1, 3).T
    part, probe = shapely.STRtree(shapely.points(x, y)).query(parts.outline, "intersects")
    z = (scene.ground_height(x, y) + height)[probe]
    inside = np.unique(probe[(height[probe] >= 0) & (parts.bottom[part] <= z) & (z <= parts.top[part])])
    if names := [f'"{probes[n].name}"' for n in inside]:
        problem = (
            f'probes {some(names)}: in the struck building "{name}", whose currents are modelled as a line, '
            "which gives no fields inside. Move them out, give it reinforcement, or strike a cage of wires."
        )
        raise ScenarioError([problem])


def _join(excitations: Iterable[Excitation]) -> Excitation:
    """Excitations as one, with their waves numbered in turn."""
    groups, samplers, waves = [np.empty(0, SOURCE)], [], 0
    for entries, sampler, count in excitations:
        entries["wave"] += waves
        groups.append(entries)
        samplers.append(sampler)
        waves += count
    return np.concatenate(groups), ConcatenatedWaves(samplers), waves


def _below_cpml(leg: Leg, grid: Grid) -> Iterator[Excitation]:
    """The part of a leg below the top CPML, cut into pieces that each lie in one cell.

    A piece of length Δl at the distance l carries P(l) times the mean of i0 over about the crossing time Δl /
    v, centred on t − l/v.
    """
    if leg.is_vertical:
        (x, y, start), end, top = leg.start, leg.end[2], float(grid.z.nodes[grid.z.inner.stop])
        if min(start, end) >= top:
            return
        above = max(start - top, 0)
        leg = replace(
            leg, start=(x, y, min(start, top)), end=(x, y, min(end, top)), travelled=leg.travelled + above
        )
    cuts = cell_crossings(leg, grid, leg.length)
    entries = edge_densities(grid, leg.points(cuts[:-1]), leg.points(cuts[1:]))
    middles, crossing_times = (cuts[:-1] + cuts[1:]) / 2, np.diff(cuts) / leg.speed

    # Times are rounded down to the longest over a power of two, so that the pieces share a few waves.
    halvings = np.minimum(np.ceil(np.log2(crossing_times.max() / crossing_times) - 1e-6), MOST_HALVINGS)
    widths, wave = np.unique(crossing_times.max() / 2**halvings, return_inverse=True)
    piece = entries["wave"].copy()
    entries["amplitude"] *= leg.strength(middles)[piece]
    entries["delay"] = np.maximum(leg.delay(middles) - widths[wave] / 2, 0)[piece] / grid.dt
    entries["wave"] = wave[piece]
    yield entries, RunningMeans(leg.current, tuple(widths), grid.dt), len(widths)


def _in_top_cpml(leg: Leg, grid: Grid, duration: float) -> Iterator[Excitation]:
    """The part of a vertical leg above the domain: a wave for each cell of the CPML, and the top's sheet."""
    heights = grid.z.nodes[grid.z.inner.stop :]
    if not (leg.is_vertical and grid.z.high.cells):
        return
    for part in as_rising(leg, heights[0], MOST_DOWNWARD_WAVES):
        currents = CpmlCurrents(part, grid.z, grid.dt, needs_sheet(part, grid))
        if cells := currents.cells:
            points = part.points(heights[: cells + 1] - part.start[2])
            yield edge_densities(grid, points[:-1], points[1:]), WindowedWaves(currents, cells), cells
        if currents.is_split:
            yield from top_sheet(currents, grid, duration)


def _check_clear_of_walls(entries: np.ndarray, grid: Grid, base: Point) -> None:
    """A Mur or conducting wall sets the field on its own edges, so current on those would be lost."""
    for index, axis in enumerate((grid.x, grid.y)):
        nodes = entries["ij"[index]][entries["component"] != index]
        if np.any((nodes == 0) | (nodes == axis.cells)):
            problem = (
                f"channel: the channel at [{base[0]:g}, {base[1]:g}] comes within a cell of the "
                f'"{grid.boundary}" wall. Move it inwards, or use the open boundary.'
            )
            raise ScenarioError([problem])
