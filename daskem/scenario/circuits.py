"""Lumped parts on wires, and the voltages and currents to record."""

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from daskem.scenario.base import Name, Part, Problems
from daskem.scenario.currents import Current
from daskem.scenario.messages import suggest
from daskem.scenario.outputs import misplaced
from daskem.scenario.units import (
    Amperes,
    Capacitance,
    Count,
    Inductance,
    Length,
    Point3,
    Resistance,
    Volts,
    to_si,
)

if TYPE_CHECKING:
    from daskem.scenario.scenario import Scenario

MOST_POINTS = 100_000
MOST_CURVE_POINTS = 200


def from_origin(curve: tuple[tuple[float, float], ...]) -> list[tuple[float, float]]:
    """An arrester's (A, V) points, starting at (0, 0) whether or not that was given."""
    return [(0.0, 0.0), *curve[curve[0] == (0, 0) :]]


def _rising(curve: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    points = from_origin(curve)
    for before, (amperes, volts) in pairwise(points):
        if amperes < before[0] or volts < before[1] or (amperes, volts) == before:
            raise ValueError(
                f"[{amperes:g} A, {volts:g} V] does not lie beyond [{before[0]:g} A, {before[1]:g} V]. "
                "Give [current, voltage] pairs in rising order, for positive currents only."
            )
    if len(points) < 2 or points[-1][0] == points[-2][0]:
        raise ValueError("the current does not rise to the last point. Add one with a greater current.")
    return curve


def _in_volts(wave: Any) -> Any:
    if not isinstance(wave, Mapping):
        return wave
    wave = dict(wave)
    if "amplitude" in wave:
        wave["amplitude"] = to_si(wave["amplitude"], "V")
    if isinstance(wave.get("terms"), list | tuple):
        wave["terms"] = [_in_volts(term) for term in wave["terms"]]
    return wave


Curve = Annotated[
    tuple[tuple[Amperes, Volts], ...],
    Field(min_length=1, max_length=MOST_CURVE_POINTS),
    AfterValidator(_rising),
]
Points = Annotated[tuple[Point3, ...], Field(min_length=2, max_length=MOST_POINTS)]


def stray_points(scenario: "Scenario", key: str, points: tuple[tuple[float, ...], ...]) -> Problems:
    """What is wrong with the first point that lies outside the domain or inside perfect ground."""
    for point in points:
        if problems := list(misplaced(scenario, key, **dict(zip("xyz", point, strict=False)))):
            yield from problems
            return


class _OnWire(Part):
    wire: Name | None = Field(None, description="The wire's name, where several meet at that place.")


class OnLine(Part):
    """An output that may be taken on a conductor of an overhead line."""

    line: Name | None = Field(None, description="The name of an overhead line, with conductor and along.")
    conductor: Count | None = Field(None, ge=0, description="Which of its conductors, counted from 0.")
    along: Length | None = Field(None, ge=0, description="The distance in m along its route.")

    def check_line(self, scenario: "Scenario") -> Problems:
        lines = {wire.name: wire for wire in scenario.wires if wire.kind == "line"}
        if self.line is None:
            if (self.conductor, self.along) != (None, None):
                yield "line", "missing, though conductor or along is given. Name the line."
        elif (line := lines.get(self.line)) is None:
            remedy = f"{suggest(self.line, list(lines)):.300}" if lines else 'Add one with kind = "line".'
            yield "line", f'no overhead line is named "{self.line}". {remedy}'
        else:
            last = len(line.conductors) - 1
            if (self.conductor is None and last) or (self.conductor or 0) > last:
                yield "conductor", f'say which of "{self.line}" is meant, by a number from 0 to {last}.'
            # A length that was rounded up, as in the message, still means the end.
            if self.along is None or self.along > line.length * (1 + 1e-4):
                yield "along", f"give a distance along the route, from 0 to {line.length:.6g} m."


class LumpedPart(_OnWire):
    """Lies in a gap in a segment of a wire. What is given is in series, and `current` is across it all."""

    name: Name | None = Field(None, description="A name, for voltages and currents.")
    at: Point3 = Field(description="A point of the wire in m, as [x, y, z], with z above the local ground.")
    resistance: Resistance | None = Field(None, le=1e30, description="Resistance in Ω.")
    inductance: Inductance | None = Field(None, le=1e6, description="Inductance in H.")
    capacitance: Capacitance | None = Field(None, ge=1e-30, description="Capacitance in F.")
    arrester: Curve | None = Field(None, description="A surge arrester's curve, as [[A, V], ...].")
    voltage: Annotated[Current, BeforeValidator(_in_volts)] | None = Field(
        None, description="A source in V, shaped like a current. It drives current the way the wire runs."
    )
    current: Current | None = Field(None, description="A source in A, which flows the way the wire runs.")

    @property
    def has_series_circuit(self) -> bool:
        keys = self.resistance, self.inductance, self.capacitance, self.arrester, self.voltage
        return any(key is not None for key in keys)

    def check_contents(self, scenario: "Scenario") -> Problems:
        if not self.has_series_circuit and self.current is None:
            yield "", "it is empty. Give resistance, inductance, capacitance, arrester, voltage or current."


class VoltageProbe(OnLine):
    """The voltage of a path's end above its start, across a part, or of a point above remote earth."""

    name: Name = Field(description="The label in the results.")
    path: Points | None = Field(None, description="Points in m, as [[x, y, z], ...], z above the ground.")
    part: Name | None = Field(None, description="The name of a part, in place of a path.")
    at: Point3 | None = Field(
        None, description="A point on or in the ground in m, as [x, y, z], for its potential to remote earth."
    )
    maps: bool = Field(False, description="With at: also record what maps of step and touch voltage need.")

    def check_choice(self, scenario: "Scenario") -> Problems:
        if sum(key is not None for key in (self.path, self.part, self.at, self.line)) != 1:
            yield "", "it needs either path, part, line or at. Give just one."

    def check_at(self, scenario: "Scenario") -> Problems:
        if self.at is None:
            return
        yield from misplaced(scenario, "at", x=self.at[0], y=self.at[1])
        ground = scenario.ground
        if self.at[2] > 0:
            yield "at", f"z = {self.at[2]:g} m is above the ground. Lower it, or give a path up to there."
        elif scenario.has_perfect_ground:
            yield "at", "perfect ground is remote earth itself. Give ground.material."
        elif any(region.material == "pec" for region in ground.regions):
            yield "at", 'the current in a region of "pec" is not known. Give it a material with a sigma.'
        elif ground.material in (*scenario.materials, "air") and not scenario.material(ground.material).sigma:
            yield "at", f'no current reaches remote earth through "{ground.material}". Give it a sigma.'

    def check_maps(self, scenario: "Scenario") -> Problems:
        if self.maps and self.at is None:
            yield "maps", "touch voltages need a point of the earthed metal. Give at."
        elif self.maps and (scenario.ground.terrain or scenario.ground.regions):
            yield "maps", "they need level layers, with no terrain or regions. Give each point its own at."

    def check_path(self, scenario: "Scenario") -> Problems:
        yield from stray_points(scenario, "path", self.path or ())
        if self.path and len(set(self.path)) == 1:
            yield "path", "its points are all the same. Give two that differ."


class CurrentProbe(OnLine, _OnWire):
    """The current in a wire or a part. It is positive the way the wire runs."""

    name: Name = Field(description="The label in the results.")
    at: Point3 | None = Field(None, description="A point of a wire in m, as [x, y, z], z above the ground.")
    part: Name | None = Field(None, description="The name of a part, in place of a point.")

    def check_choice(self, scenario: "Scenario") -> Problems:
        if sum(key is not None for key in (self.at, self.part, self.line)) != 1:
            yield "", "it needs either at, part or line. Give just one."
