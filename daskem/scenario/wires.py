"""Thin wires: single polylines, and the lines, electrodes and cages that are made of many."""

import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from daskem.scenario.base import Name, Part, Problems
from daskem.scenario.circuits import MOST_POINTS, Curve, Points, stray_points
from daskem.scenario.outputs import misplaced
from daskem.scenario.units import (
    FieldStrength,
    Length,
    Point,
    PositiveLength,
    Resistance,
    ResistancePerLength,
    Ring,
    Volts,
    to_si,
)

if TYPE_CHECKING:
    from daskem.scenario.scenario import Scenario

Depth = Annotated[Length, Field(ge=0)]

LONGEST_OUTSIDE = 100e3
"""In m, of a route that leaves the domain."""


def walls_at(scenario: "Scenario", point: tuple[float, ...]) -> list[int]:
    """The axes on whose side wall a point in m lies."""
    size = scenario.domain.size
    return [axis for axis in (0, 1) if math.isclose(abs(point[axis]), size[axis] / 2, rel_tol=1e-9)]


def _endless_problems(scenario: "Scenario", points: tuple[tuple[float, ...], ...]) -> Problems:
    domain = scenario.domain
    if domain.boundary != "open":
        yield "endless", f'nothing can run on through boundary = "{domain.boundary}". Use the open one.'
    elif not walls_at(scenario, points[0]) and not walls_at(scenario, points[-1]):
        walls = f"x = ±{domain.size[0] / 2:g} m or y = ±{domain.size[1] / 2:g} m"
        yield "endless", f"neither end is on the domain's side wall ({walls}). Run one out to there."


class _Wires(Part):
    name: Name = Field(description="A name, for strikes, parts and messages.")


class Wire(_Wires):
    """A bare, perfectly conducting wire. It runs from its first point on, and joins whatever it touches."""

    kind: Literal["wire"] = "wire"
    points: Points = Field(description="Corners in m, as [[x, y, z], ...], with z above the local ground.")
    radius: PositiveLength = Field(description="Radius in m, up to half a cell.")
    endless: bool = Field(False, description="Whether an end on the domain's wall runs on through it.")

    def check_points(self, scenario: "Scenario") -> Problems:
        yield from stray_points(scenario, "points", self.points)

    def check_endless(self, scenario: "Scenario") -> Problems:
        if self.endless:
            yield from _endless_problems(scenario, self.points)


class Insulator(Part):
    """What holds a conductor at every pole. Once it has flashed over, it joins the two."""

    cfo: Volts = Field(gt=0, description="Critical flashover voltage in V, under a 1.2/50 µs impulse.")
    model: Literal["threshold", "disruptive_effect", "leader_progression"] = Field(
        "disruptive_effect", description="When it flashes over. The threshold is 1.5 times cfo."
    )


class LineConductor(Part):
    """One conductor of an overhead line."""

    height: PositiveLength = Field(description="Height above the ground at the poles, in m.")
    offset: Length = Field(0.0, description="Distance to the left of the route in m.")
    radius: PositiveLength = Field(description="Radius in m.")
    resistance: ResistancePerLength | None = Field(
        None, le=1e3, description="DC resistance in Ω/m, to which the skin effect adds; none if left out."
    )
    earthed: bool = Field(False, description="Whether it is bonded to every pole, as a shield wire is.")
    arrester: Curve | None = Field(None, description="Its arresters' curve, as [[A, V], ...].")
    insulator: Insulator | None = Field(None, description="Its insulators; they never flash if left out.")

    @property
    def meets_poles(self) -> bool:
        return self.earthed or self.arrester is not None or self.insulator is not None

    def check_bond(self, scenario: "Scenario") -> Problems:
        for key in ("arrester", "insulator"):
            if self.earthed and getattr(self, key):
                yield "", f"earthed would short the {key}. Keep one of the two."


def _named_or_ohms(end: Any) -> Any:
    if end in ("open", "matched"):
        return end
    with suppress(ValueError, TypeError):
        if 0 <= (ohms := to_si(end, "Ω")) < math.inf:
            return ohms
    raise ValueError(
        f'{end!r:.60} is no termination. Give "open", "matched" or a resistance such as "50 ohm".'
    )


Termination = Annotated[float | str, BeforeValidator(_named_or_ohms)]


class OverheadLine(_Wires):
    """Conductors along a route, and poles whose down leads earth some of them."""

    kind: Literal["line"] = "line"
    route: tuple[Point, ...] = Field(min_length=2, max_length=MOST_POINTS, description="As [[x, y], ...].")
    conductors: tuple[LineConductor, ...] = Field(min_length=1, max_length=32, description="Its conductors.")
    span: PositiveLength | None = Field(None, description="Longest distance in m between poles.")
    arrester_span: PositiveLength | None = Field(
        None, description="Longest distance in m between poles with arresters; the span if left out."
    )
    sag: Depth | None = Field(None, description="Sag in m at the middle of a span of the length span.")
    lead_radius: PositiveLength = Field(0.008, description="Radius in m of each pole's down lead and rod.")
    earthing: Resistance | None = Field(
        None,
        le=1e12,
        description="Each pole's whole resistance in Ω to remote earth, or that beyond its rod.",
    )
    rod_length: PositiveLength | None = Field(
        None, description="Length in m of each pole's rod in lossy ground; 3 m if earthing is left out too."
    )
    ionisation: FieldStrength | None = Field(
        None, description="The field in V/m at which the soil round each pole's earth breaks down."
    )
    terminations: tuple[Termination, Termination] | None = Field(
        None, description='At the first and last point: "open", "matched", or Ω from each conductor to earth.'
    )
    endless: bool = Field(False, description="Whether an end on the domain's wall runs on through it.")
    meshed: bool = Field(
        False, description="Whether to mesh it as wires, so that the fields include its own."
    )

    @property
    def length(self) -> float:
        """Of the route, in m."""
        return sum(map(math.dist, self.route, self.route[1:]))

    @property
    def has_arresters(self) -> bool:
        return any(conductor.arrester for conductor in self.conductors)

    def check_route(self, scenario: "Scenario") -> Problems:
        if self.meshed or scenario.domain.boundary != "open" or self.length > LONGEST_OUTSIDE:
            yield from stray_points(scenario, "route", self.route)
        stretches = [complex(*end) - complex(*start) for start, end in pairwise(self.route)]
        if 0 in stretches or any(
            (after / before).real < -0.9 * abs(after / before) for before, after in pairwise(stretches)
        ):
            yield "route", "it repeats a point or doubles back. Give each corner once, in order."

    def check_endless(self, scenario: "Scenario") -> Problems:
        if self.endless:
            yield from _endless_problems(scenario, self.route)
            for n, end in enumerate(self.terminations or ()):
                if end != "open" and walls_at(scenario, self.route[-n]):
                    yield f"terminations[{n}]", 'that end is endless. Give "open" here, or remove endless.'

    def check_span(self, scenario: "Scenario") -> Problems:
        if not self.span and any(conductor.meets_poles for conductor in self.conductors):
            yield "span", "missing, though a conductor is earthed or has arresters or insulators. Give it."
        elif not self.span and self.sag:
            yield "span", "missing, though the line has a sag. Give the poles' spacing."
        elif self.span and (spans := self.length / self.span) > MOST_POINTS:
            yield "span", f"it makes {spans:,.0f} spans, above the limit of {MOST_POINTS:,}. Widen them."

    def check_earthing(self, scenario: "Scenario") -> Problems:
        for key in ("earthing", "ionisation"):
            if getattr(self, key) is not None and not any(each.meets_poles for each in self.conductors):
                yield key, "no conductor leads to it. Give one earthed = true, an arrester or an insulator."

    def check_ionisation(self, scenario: "Scenario") -> Problems:
        if self.ionisation and scenario.has_perfect_ground:
            yield "ionisation", "it needs the soil's resistivity. Give ground.material."

    def check_arrester_span(self, scenario: "Scenario") -> Problems:
        if self.arrester_span and self.span and self.arrester_span < self.span:
            yield (
                "arrester_span",
                f"arresters stand on poles. Raise it to the span, {self.span:g} m, or more.",
            )

    def check_clearances(self, scenario: "Scenario") -> Problems:
        for n, one in enumerate(self.conductors):
            if one.height - (self.sag or 0) <= one.radius:
                yield f"conductors[{n}]", "it touches the ground. Raise its height, or give less sag."
            for m, other in enumerate(self.conductors[:n]):
                if (
                    math.hypot(one.height - other.height, one.offset - other.offset)
                    <= one.radius + other.radius
                ):
                    yield f"conductors[{n}]", f"it touches conductors[{m}]. Change its offset or height."
                    break

    def check_heights(self, scenario: "Scenario") -> Problems:
        yield from misplaced(scenario, "conductors", z=max(conductor.height for conductor in self.conductors))


class _Buried(_Wires):
    radius: PositiveLength = Field(0.008, description="Radius in m.")

    def check_soil(self, scenario: "Scenario") -> Problems:
        if scenario.has_perfect_ground:
            yield "", "it lies inside perfect ground. Give ground.material."


class Rod(_Buried):
    """A vertical earthing rod."""

    kind: Literal["rod"] = "rod"
    at: Point = Field(description="Position in m, as [x, y].")
    length: PositiveLength = Field(description="Length in m.")
    depth: Depth = Field(0.0, description="Depth of its top in m.")

    def check_position(self, scenario: "Scenario") -> Problems:
        yield from stray_points(scenario, "at", (self.at,))


class EarthingGrid(_Buried):
    """A buried rectangular mesh."""

    kind: Literal["grid"] = "grid"
    at: Point = Field((0.0, 0.0), description="Centre in m, as [x, y].")
    size: tuple[PositiveLength, PositiveLength] = Field(description="Sides in m, as [x, y].")
    mesh: PositiveLength = Field(description="Greatest distance in m between conductors.")
    depth: Depth = Field(0.5, description="Depth in m.")
    rod_length: PositiveLength | None = Field(None, description="Length in m of a rod under each corner.")

    def check_size(self, scenario: "Scenario") -> Problems:
        (x, y), (width, length) = self.at, self.size
        yield from stray_points(scenario, "", tuple((x + n * width, y + n * length) for n in (-0.5, 0.5)))


class Cage(_Wires):
    """A building's steel. A "cage" is a mesh all over; "down_conductors" have one only on the roof."""

    kind: Literal["cage", "down_conductors"] = "cage"
    building: Name | None = Field(None, description="The building whose outline and height it takes.")
    footprint: Ring | None = Field(None, description="Corners in m, as [[x, y], ...], in place of building.")
    height: PositiveLength | None = Field(None, description="Height of the roof in m, with footprint.")
    mesh: PositiveLength = Field(description="Greatest distance in m between conductors.")
    radius: PositiveLength = Field(0.008, description="Radius in m.")
    depth: Depth = Field(0.5, description="Depth in m of the floor's mesh, or earth ring, in lossy ground.")

    def check_shape(self, scenario: "Scenario") -> Problems:
        if [self.building is not None] * 2 != [self.footprint is None, self.height is None]:
            yield "", "it needs either building, or both footprint and height. Give just those."
        elif self.footprint and self.height:
            yield from stray_points(scenario, "footprint", tuple((*xy, self.height) for xy in self.footprint))


def _plain_by_default(keys: Any) -> Any:
    return {"kind": "wire", **keys} if isinstance(keys, Mapping) else keys


Wires = Annotated[
    Wire | OverheadLine | Rod | EarthingGrid | Cage,
    Field(discriminator="kind"),
    BeforeValidator(_plain_by_default),
]
