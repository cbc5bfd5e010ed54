"""Diagnostics: warnings, before a run, of what a model will not resolve or will get wrong."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import shapely

from daskem.constants import C0
from daskem.fdtd.geometry.solids import ON_A_NODE
from daskem.fdtd.meshing.demands import Demands, probe_points
from daskem.fdtd.meshing.estimates import SINGULAR
from daskem.fdtd.meshing.report import cell_for, expected_dispersion
from daskem.fdtd.meshing.steel import is_too_near_steel
from daskem.fdtd.model import Model
from daskem.fdtd.monitors.placement import coarsely_buried
from daskem.fdtd.monitors.sampling import cell_of
from daskem.fdtd.sources.channel_base import landing
from daskem.geodata.footprints import some
from daskem.scenario import Channel, Record
from daskem.scenario.units import show

TOLERATED_DISPERSION = 0.02
"""The greatest error from dispersion that stated cells may have without a warning."""
CELLS_FROM_THE_CHANNEL = 5
"""The fewest cells between the channel and a probe."""
FAINT = 0.01
"""A current or a speed under this fraction of its usual value suggests a missing unit."""

_CUT_CHANNEL = (
    "The channel above the domain is missing, and no absorbing wall can supply its field: once the front "
    "passes the lid, E near the ground comes out wrong by tens of per cent."
)
BOUNDARY_FAULTS = {
    "mur1": "First-order Mur walls reflect waves that meet them obliquely, and distort static fields. "
    + _CUT_CHANNEL,
    "mur2": f"With charge left in the box, second-order Mur walls let H drift without end. {_CUT_CHANNEL}",
    "pec": "Conducting walls reflect everything and short the channel at the lid. Results hold only until "
    "the first reflection arrives.",
}


def diagnose(model: Model, *, of_strike_points: bool = True) -> list[str]:
    """All warnings for a model, each with its place in the scenario and a remedy."""
    if not model.needs_grid:
        channels = model.scenario.keyed_channels.items()
        return [
            *_outputs(model),
            *_sources(model),
            *(each for keyed in channels for check in (_strike, _record) for each in check(model, *keyed)),
        ]
    checks: list[Callable[[Model], Iterator[str]]] = [
        _boundary,
        _outputs,
        _frames,
        _sources,
        _arrival,
        partial(_channels, of_strike_points=of_strike_points),
    ]
    checks += [_singular_probes] if model.mesh else [_dispersion, _small_buildings, _skin_depths, _near_steel]
    return [warning for check in checks for warning in check(model)]


def _boundary(model: Model) -> Iterator[str]:
    if fault := BOUNDARY_FAULTS.get(model.grid.boundary):
        yield f'domain.boundary: {fault} The default, "open", has none of these faults.'


def _outputs(model: Model) -> Iterator[str]:
    if not model.monitors:
        yield "Nothing is recorded. Add probes, snapshots or peaks."
    if not model.mesh:
        yield from coarsely_buried(model.scenario, model.cut_cells)
    for wanted in model.scenario.peaks:
        if wanted.shielding and not len(model.scene.buildings.name):
            yield f'peaks "{wanted.name}": there are no buildings, so the shielding is 0 dB.'


def _near_steel(model: Model) -> Iterator[str]:
    scene, probes = model.scene, model.scenario.all_probes
    if not scene.solids.reinforcement.any():
        return
    points = zip(probes, probe_points(model.scenario, scene), strict=True)
    if near := [f'"{probe.name}"' for probe, point in points if is_too_near_steel(scene, model.grid, point)]:
        yield (
            f"probes {some(near)}: so near the reinforcement, they may read some of the far stronger field "
            "outside. Move them 1.5 cells from it, or use smaller cells there."
        )


def _arrival(model: Model) -> Iterator[str]:
    if (quiet := model.sources.quiet_steps) >= model.steps:
        arrival = show(quiet * model.grid.dt, "s")
        yield f"duration: the run ends before the strike's field reaches the domain, at {arrival}. Raise it."


def _frames(model: Model) -> Iterator[str]:
    for wanted in model.scenario.snapshots:
        if wanted.every and wanted.every < model.grid.dt:
            yield (
                f'snapshots "{wanted.name}": every = {show(wanted.every, "s")} is under a step '
                f"({show(model.grid.dt, 's')}), so the extra frames are only interpolated. Raise it."
            )


def _sources(model: Model) -> Iterator[str]:
    if not (model.scenario.channels or any(part.voltage or part.current for part in model.scenario.parts)):
        yield "There is no source, so every field stays zero. Add a channel."


def _channels(model: Model, *, of_strike_points: bool) -> Iterator[str]:
    """Each warning once, since the branches of a channel share its strike point."""
    checks: list[Callable[[Model, str, Channel], Iterator[str]]] = [_strike, _record]
    if of_strike_points:
        checks += [_landing] if model.mesh else [_landing, _near_probes]
    yield from dict.fromkeys(
        warning
        for key, channel in model.scenario.keyed_channels.items()
        for check in checks
        for warning in check(model, key, channel)
    )


def _strike(model: Model, key: str, channel: Channel) -> Iterator[str]:
    """Warnings of implausible values, most of which come from a unit left out."""
    scenario, bare = model.scenario, "Check the units: a bare number is SI."
    reached = np.abs(channel.current(np.linspace(0, scenario.duration, 10_000))).max()
    if reached <= FAINT * abs((shape := channel.current.shape).peak):
        yield (
            f"{key}.current: it reaches only {show(reached, 'A', 2)} by the run's end, against "
            f"{show(shape.peak, 'A')} at {show(shape.peak_time, 's', 3)}. {bare}"
        )
    lengths = {"height": channel.height} | ({"decay": channel.decay} if channel.model == "mtle" else {})
    for name, length in lengths.items():
        if length < 2 * model.grid.cell[2]:
            yield f"{key}.{name}: {length:g} m is under two cells. {bare}"
    if channel.speed < FAINT * C0:
        yield f'{key}.speed: {channel.speed:g} m/s is very slow. For a part of c, write as in "0.5 c".'


def _dispersion(model: Model) -> Iterator[str]:
    faults = [each for each in expected_dispersion(model) if abs(each.error) > TOLERATED_DISPERSION]
    for fault in faults[-1:]:
        smaller = (
            f"Use cells of {cell:.2g} m or less, or leave" if (cell := cell_for(model, fault)) else "Leave"
        )
        yield (
            f"domain.cell: cells of {max(model.grid.cell):g} m will smear the current's front and ring, with "
            f"an error of {fault}. {smaller} out cell to have them chosen."
        )


def _singular_probes(model: Model) -> Iterator[str]:
    demands, probes = Demands(model.for_mesher, model.scene), model.scenario.all_probes
    placed = zip(probes, probe_points(model.scenario, model.scene), strict=True)
    if names := [f'"{probe.name}"' for probe, point in placed if demands.is_singular(point)]:
        yield f"probes {some(names)}: {SINGULAR}"


def _record(model: Model, key: str, channel: Channel) -> Iterator[str]:
    if isinstance(record := channel.current, Record) and record.end < model.scenario.duration - model.grid.dt:
        yield f"{key}.current: the record ends at {show(record.end, 's')}, and its last value then holds."


def _landing(model: Model, key: str, channel: Channel) -> Iterator[str]:
    if channel.strikes or not channel.touches_down or channel.is_distant(model.scenario.domain):
        return
    roof, earthed = landing(model.scene, *channel.at)
    if roof > earthed:
        yield (
            f"{key}.at: the roof struck at z = {roof:g} m does not conduct to the ground, so the current "
            f"is taken straight down to z = {earthed:g} m. For another path, build wires and strike one."
        )
    buildings, cell = model.scene.buildings, _cell_at_the_channel(model, channel)
    taller = buildings.outline[(buildings.top > roof + cell) & (buildings.material > 0)]
    point = shapely.Point(channel.at)
    if (
        not channel.path
        and shapely.dwithin(taller[~shapely.intersects(taller, point)], point, 0.999 * cell).any()
    ):
        yield (
            f"{key}.at: the channel rises within a cell ({cell:g} m) of a taller building, whose wall will "
            "take some of its current. Move it, or use smaller cells."
        )


def _cell_at_the_channel(model: Model, channel: Channel) -> float:
    grid = model.grid
    return max(grid.axes[axis].sizes[cell_of(grid, axis, np.array(at))] for axis, at in enumerate(channel.at))


def _near_probes(model: Model, key: str, channel: Channel) -> Iterator[str]:
    if channel.strikes or not channel.touches_down:
        return
    scene, reach = model.scene, CELLS_FROM_THE_CHANNEL * _cell_at_the_channel(model, channel)
    base = landing(scene, *channel.at).earthed
    if near := [
        f'"{probe.name}"'
        for probe in model.scenario.all_probes
        if (across := math.dist(probe.at, channel.at)) < reach
        and math.hypot(across, max(base - float(scene.ground_height(*probe.at)) - probe.z, 0)) < reach
    ]:
        yield f"probes {some(near)}: within {reach:g} m of the channel, cells are too coarse for its field."


def count_small_buildings(model: Model) -> int:
    """How many meshed buildings fall between the nodes, or are narrower than their cell."""
    scene = model.meshed_scene
    small, bounds = scene.too_small(model.grid), shapely.bounds(scene.buildings.outline)
    for axis in (0, 1):
        low, high = bounds[:, axis], bounds[:, axis + 2]
        cells = model.grid.axes[axis].sizes[cell_of(model.grid, axis, (low + high) / 2)]
        small |= high - low < cells * (1 - ON_A_NODE)
    return int(small[(scene.buildings.material > 0) | (scene.buildings.reinforcement > 0)].sum())


def _small_buildings(model: Model) -> Iterator[str]:
    if count := count_small_buildings(model):
        yield f"buildings: {count:,} too small for a cell, and so only roughly meshed. Use smaller cells."


def _skin_depths(model: Model) -> Iterator[str]:
    """A warning if cells exceed a meshed building's skin depth at 1 / (4 × the front time).

    The ground needs none, since its surface has its true impedance in any cells.
    """
    fronts, scene = (
        [channel.current.shape.front_time for channel in model.scenario.channels],
        model.meshed_scene,
    )
    if not 0 < (front := min(fronts, default=0)) < math.inf:
        return
    frequency, cell = 1 / (4 * front), max(model.grid.cell)
    depths = [_skin_depth(model, material, frequency) for material in np.unique(scene.buildings.material)]
    if (depth := min(depths, default=math.inf)) < cell:
        yield (
            f"domain.cell: the skin depth in the buildings is {depth:.2g} m at the front's "
            f"{show(frequency, 'Hz', 2)}, under a cell ({cell:g} m), so fields inside are not resolved."
        )


def _skin_depth(model: Model, material: int, frequency: float) -> float:
    """δ = c / (ω |Im sqrt(μ_r ε_r(jω))|) in m. A perfect conductor has no field to resolve, and gives ∞."""
    materials, omega = model.scene.materials, 2 * math.pi * frequency
    if np.isinf(materials.sigma[material]):
        return math.inf
    index = np.sqrt(materials.mu_r[material] * materials.permittivity(material, np.array(1j * omega)))
    return C0 / (omega * abs(index.imag)) if index.imag else math.inf
