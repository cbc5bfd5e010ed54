"""Every kind of wire as plain polylines in m. Generated vertical wires run upwards, as the channel does."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from daskem.errors import DaskemError, ScenarioError
from daskem.fdtd.geometry.scene import Scene
from daskem.lines.parameters import DEFAULT_ROD
from daskem.lines.route import Route
from daskem.scenario import Cage, EarthingGrid, LumpedPart, OverheadLine, Rod, Scenario, Wire
from daskem.scenario.circuits import MOST_POINTS, stray_points
from daskem.scenario.messages import place
from daskem.scenario.wires import walls_at


class Polyline(NamedTuple):
    """One continuous conductor, with its radius in m."""

    points: np.ndarray
    """Over (point, axis), with z from the grid's z = 0."""
    radius: float
    member: str = ""
    """Which conductor of a wire it belongs to, for wires that have several."""
    endless: bool = False
    parts: tuple[LumpedPart, ...] = ()


class Segments(NamedTuple):
    """Straight segments: their ends in m over (segment, axis), and their polyline's index."""

    tails: np.ndarray
    heads: np.ndarray
    polyline: np.ndarray

    @classmethod
    def of(cls, polylines: list[np.ndarray]) -> "Segments":
        points = np.concatenate([np.empty((0, 3)), *polylines])
        polyline = np.repeat(np.arange(len(polylines)), [len(line) for line in polylines])
        return cls.through(points, polyline)

    @classmethod
    def through(cls, points: np.ndarray, polyline: np.ndarray) -> "Segments":
        """From each point to the next of its polyline, unless the two coincide."""
        kept = (np.diff(polyline) == 0) & (np.abs(np.diff(points, axis=0)).sum(axis=1) > 1e-9)
        return cls(points[:-1][kept], points[1:][kept], polyline[:-1][kept])

    def take(self, which: np.ndarray) -> "Segments":
        return Segments(*(field[which] for field in self))

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """Each segment's point that is nearest to the given one."""
        spans = self.heads - self.tails
        along = np.vecdot(points - self.tails, spans) / np.vecdot(spans, spans)
        return self.tails + along.clip(0, 1)[:, None] * spans


def lay_out(scenario: Scenario, scene: Scene) -> tuple[list[Polyline], np.ndarray]:
    """The polylines of all wires, and the index in `scenario.wires` of each."""
    polylines, owners, problems = [], [], []
    for index, wire in enumerate(scenario.wires):
        try:
            found = list(_polylines(wire, scenario, scene))
        except DaskemError as error:
            problems.append(f"{place(scenario, ('wires', index))}: {error}")
            continue
        polylines += found
        owners += [index] * len(found)
        # The scenario checks a plain wire's points, and a line that is not meshed may leave the domain.
        if wire.meshed if isinstance(wire, OverheadLine) else not isinstance(wire, Wire):
            points = np.concatenate([polyline.points for polyline in found]).round(9)
            highest = points.max(axis=0) - (0, 0, scene.relief)
            for _, problem in stray_points(scenario, "", (tuple(points.min(axis=0)[:2]), tuple(highest))):
                problems.append(f"{place(scenario, ('wires', index))}: {problem}")
    if problems:
        raise ScenarioError(problems)
    return polylines, np.array(owners, int)


def above_ground(scene: Scene, points: ArrayLike) -> np.ndarray:
    """Points over (point, axis), with z changed from a height above the local ground to the grid's z."""
    points = np.array(points, float).reshape(-1, 3)
    if scene.surface.heights.size > 4 or scene.relief:
        points[:, 2] += scene.ground_height(points[:, 0], points[:, 1])
    return points


def _polylines(
    wire: Wire | OverheadLine | Rod | EarthingGrid | Cage, scenario: Scenario, scene: Scene
) -> Iterator[Polyline]:
    match wire:
        case Wire():
            yield Polyline(above_ground(scene, wire.points), wire.radius, endless=wire.endless)
        case Rod():
            yield Polyline(_vertical(scene, wire.at, -wire.depth - wire.length, -wire.depth), wire.radius)
        case OverheadLine():
            yield from _line(wire, scenario, scene)
        case EarthingGrid():
            yield from (Polyline(points, wire.radius) for points in _earthing_grid(wire, scene))
        case Cage():
            yield from (Polyline(points, wire.radius) for points in _cage(wire, scenario, scene))


def _vertical(scene: Scene, at: ArrayLike, low: float, high: float) -> np.ndarray:
    return above_ground(scene, [np.append(at, low), np.append(at, high)])


def _horizontal(plan: np.ndarray, z: float) -> np.ndarray:
    return np.column_stack([plan, np.full(len(plan), z)])


def _divided(corners: ArrayLike, spacing: float) -> np.ndarray:
    """The corners of a path, and between them points evenly at most `spacing` apart."""
    corners = np.array(corners, float)
    lengths = np.linalg.norm(np.diff(corners, axis=0).reshape(len(corners) - 1, -1), axis=1)
    counts = np.ceil(lengths / spacing - 1e-6).astype(int)
    if counts.sum() > MOST_POINTS:
        raise DaskemError(f"it has {counts.sum():,} spans, above the limit of {MOST_POINTS:,}. Widen them.")
    sides = zip(pairwise(corners), counts, strict=True)
    return np.concatenate(
        [*(np.linspace(*ends, count, endpoint=False) for ends, count in sides), corners[-1:]]
    )


def _line(line: OverheadLine, scenario: Scenario, scene: Scene) -> Iterator[Polyline]:
    """An overhead line's conductors, and the leads of its poles."""
    route = Route(line)
    poles = route.centres
    lefts, runs_on = route.lefts.copy(), np.zeros(len(poles), bool)
    for end, inner in ((0, 1), (-1, -2)) * line.endless:
        if axes := walls_at(scenario, tuple(poles[end])):
            # Slide the conductors' ends along the route until they too lie on the wall.
            ahead = poles[end] - poles[inner]
            axis = max(axes, key=lambda axis: abs(ahead[axis]))
            if ahead[axis]:
                lefts[end] -= ahead * lefts[end, axis] / ahead[axis]
                runs_on[end] = True
    for n, conductor in enumerate(line.conductors):
        points = above_ground(scene, _horizontal(poles + conductor.offset * lefts, conductor.height))
        yield Polyline(points, conductor.radius, f"conductor {n}", line.endless)
    if any(conductor.meets_poles for conductor in line.conductors):
        for number, (at, left) in enumerate(zip(poles[~runs_on], lefts[~runs_on], strict=True)):
            yield from _pole(line, number, at, left, scenario, scene)


def _pole(
    line: OverheadLine, number: int, at: np.ndarray, left: np.ndarray, scenario: Scenario, scene: Scene
) -> Iterator[Polyline]:
    """A down lead, and an arm from it to each conductor that it serves. Arresters sit at the conductors."""
    served = [(n, conductor) for n, conductor in enumerate(line.conductors) if conductor.meets_poles]
    name, member = f"{line.name}.pole{number}", f"pole {number}"
    (x, y), on_lead = at, []
    earthing = LumpedPart.model_construct(
        name=f"{name}.earthing", at=(x, y, 0), resistance=line.earthing or 0.0
    )
    named = [probe.part for probe in scenario.voltages] + [probe.part for probe in scenario.currents]
    if line.earthing is not None or earthing.name in named:
        on_lead.append(earthing)
    for n, conductor in served:
        end = (x + conductor.offset * left[0], y + conductor.offset * left[1], conductor.height)
        arrester = LumpedPart.model_construct(name=f"{name}.arrester{n}", at=end, arrester=conductor.arrester)
        parts = (arrester,) if conductor.arrester else ()
        if conductor.offset:
            yield Polyline(
                above_ground(scene, [(*at, conductor.height), end]), line.lead_radius, member, parts=parts
            )
        else:
            on_lead += parts
    foot = 0 if scenario.has_perfect_ground else -(line.rod_length or DEFAULT_ROD)
    top = max(conductor.height for _, conductor in served)
    yield Polyline(_vertical(scene, at, foot, top), line.lead_radius, member, parts=tuple(on_lead))


def _earthing_grid(grid: EarthingGrid, scene: Scene) -> Iterator[np.ndarray]:
    """A buried grid's conductors along x and y, and its corner rods."""
    x, y = (
        _divided([centre - side / 2, centre + side / 2], grid.mesh)
        for centre, side in zip(grid.at, grid.size, strict=True)
    )
    # Only a grid under terrain needs a point at every crossing.
    along_x, along_y = (x, y) if scene.relief else (x[[0, -1]], y[[0, -1]])
    for plan in (*((along_x, row) for row in y), *((column, along_y) for column in x)):
        yield above_ground(scene, np.column_stack(np.broadcast_arrays(*plan, -grid.depth)))
    if grid.rod_length:
        for corner in ((east, north) for east in x[[0, -1]] for north in y[[0, -1]]):
            yield _vertical(scene, corner, -grid.depth - grid.rod_length, -grid.depth)


def _cage(cage: Cage, scenario: Scenario, scene: Scene) -> Iterator[np.ndarray]:
    """A cage's vertical bars, the meshes of its roof and floor, and the rings round its walls."""
    outline, base, top = cage_shape(cage, scene)
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(outline))]
    feet = np.concatenate([_divided(ring, cage.mesh)[:-1] for ring in rings])
    lowest = float(scene.ground_height(*feet.T).min())
    floor = lowest if scenario.has_perfect_ground else lowest - cage.depth
    yield from (np.array([(*foot, floor), (*foot, top)]) for foot in feet)

    mesh, is_closed = _mesh_over(outline, rings[0], cage.mesh), cage.kind == "cage"
    yield from (_horizontal(plan, top) for plan in rings + mesh)
    if not scenario.has_perfect_ground:
        yield from (_horizontal(plan, floor) for plan in rings + mesh * is_closed)
    if is_closed:
        yield from (_horizontal(ring, z) for z in _divided([base, top], cage.mesh)[1:-1] for ring in rings)


def cage_shape(cage: Cage, scene: Scene) -> tuple[shapely.Geometry, float, float]:
    """A cage's outline without details finer than its mesh, and the heights of its base and top."""
    if cage.building:
        _, base, top = scene.building(cage.building)
        buildings = scene.buildings
        outline = buildings.outline[(buildings.name == cage.building) & (buildings.top == top)][0]
    else:
        outline = shapely.Polygon(cage.footprint)
        if not outline.is_valid:
            raise DaskemError("the footprint crosses itself or has no area. Give its corners in order.")
        base = float(scene.ground_height(*outline.centroid.coords[0]))
        top = base + (cage.height or 0)
    return shapely.simplify(outline, min(cage.mesh / 8, math.sqrt(outline.area) / 50)), base, top


def _mesh_over(outline: shapely.Geometry, ring: np.ndarray, mesh: float) -> list[np.ndarray]:
    """Lines across an outline, along its ring's longest side and at right angles to it."""
    sides = np.diff(ring, axis=0)
    along = max(sides, key=np.linalg.norm)
    frame = np.array([along, along[::-1] * (-1, 1)]) / np.linalg.norm(along)
    turned = shapely.get_coordinates(outline) @ frame.T
    u, v = (_divided(ends, mesh) for ends in zip(turned.min(axis=0), turned.max(axis=0), strict=True))
    lines = [[(u[0] - 1, at), (u[-1] + 1, at)] for at in v[1:-1]]
    lines += [[(at, v[0] - 1), (at, v[-1] + 1)] for at in u[1:-1]]
    cut = shapely.intersection(shapely.linestrings(np.reshape(lines, (-1, 2, 2)) @ frame), outline)
    return [shapely.get_coordinates(piece) for piece in shapely.get_parts(cut) if piece.length > 0]
