"""An overhead line that must be meshed, put in the terms that plain wires have."""

from itertools import permutations
from typing import TypeVar

import numpy as np

from daskem.errors import DaskemError
from daskem.fdtd.geometry.scene import Scene
from daskem.lines.parameters import DEFAULT_ROD, rod_resistance
from daskem.lines.route import Route
from daskem.scenario import CurrentProbe, OverheadLine, Scenario, VoltageProbe
from daskem.scenario.circuits import stray_points

Probe = TypeVar("Probe", VoltageProbe, CurrentProbe)

LONGEST_ROD = 300.0
"""In m."""


def as_meshed(line: OverheadLine, reason: str, scenario: Scenario, scene: Scene) -> tuple[OverheadLine, str]:
    """The line for the grid, and a note for the user. `reason` says why it is meshed."""
    line, note = line.model_copy(update={"meshed": True}), f"it is meshed as wires, because {reason}"
    for _, problem in stray_points(scenario, "route", line.route):
        raise DaskemError(f"{note}, and wires cannot leave the domain: {problem}")
    keys = [key for key in ("sag", "ionisation") if getattr(line, key)]
    keys += ["arrester_span"] * bool(line.arrester_span and line.has_arresters)
    keys += ["terminations"] * any(end != "open" for end in line.terminations or ())
    keys += [
        key for key in ("resistance", "insulator") if any(getattr(each, key) for each in line.conductors)
    ]
    if keys:
        raise DaskemError(
            f"{note}, and wires have no {' or '.join(keys)}. Remove either the cause or the keys."
        )
    for (n, passed), (_, served) in permutations(enumerate(line.conductors), 2):
        on_lead = passed.offset == 0 and passed.height <= served.height
        on_arm = passed.height == served.height and 0 < passed.offset * served.offset <= served.offset**2
        if served.meets_poles and not passed.earthed and (on_lead or on_arm):
            raise DaskemError(
                f"{note}, and another conductor's lead would touch conductors[{n}]. "
                "Remove the cause, or change that conductor's offset and height."
            )
    if line.earthing is None and not scenario.has_perfect_ground:
        for n, (x, y) in enumerate(Route(line).centres):
            if any(probe.part == f"{line.name}.pole{n}.earthing" for probe in scenario.voltages):
                raise DaskemError(
                    f"{note}, and pole {n} has a rod but no resistor to take a voltage across. "
                    f"Give at = [{x:.9g}, {y:.9g}, 0] in place of part, for its rise above remote earth."
                )
    if line.earthing is None or line.rod_length or not (soil := scene.soil_layers):
        return line, f"{note}."
    # The grid has no remote earth to lead a resistor to, so a real electrode must have the resistance.
    for length in np.geomspace(DEFAULT_ROD, LONGEST_ROD, 100).tolist():
        if (rod := rod_resistance(length, line.lead_radius, soil)) <= line.earthing:
            changed = line.model_copy(update={"rod_length": length, "earthing": line.earthing - rod})
            return changed, f"{note}. A rod of {length:.3g} m and a resistor make up each pole's earthing."
    raise DaskemError(
        f"{note}, and no rod up to {LONGEST_ROD:g} m long reaches earthing = {line.earthing:g} Ω in this "
        "ground. Remove the cause, or give rod_length to put earthing in series with a rod."
    )


def on_meshed_line(probe: Probe, route: Route) -> Probe:
    """A voltage or current that names a place along the line, as the path or the point there."""
    if probe.line != route.line.name:
        return probe
    point = route.points(np.array([min(probe.along or 0, route.length)]))[0, probe.conductor or 0]
    x, y, height = float(point[0]), float(point[1]), float(route.heights(point))
    if isinstance(probe, VoltageProbe):
        return VoltageProbe(name=probe.name, path=((x, y, 0), (x, y, height)))
    return CurrentProbe(name=probe.name, at=(x, y, height), wire=probe.line)
