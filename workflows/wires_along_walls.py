"""Random wires close along walls, roofs and corners, against the exact line of a wire and its images."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import exp1
from typer import Option

import daskem
from daskem.cli.common import main, new_app, with_run_options
from daskem.constants import C0, EPS0, MU0
from daskem.errors import DaskemError
from daskem.scenario import Scenario
from workflows import validate
from workflows.conductor_cases import Check, smooth_step
from workflows.field_cases import Solve

ROUTES = ("down a wall", "across a wall", "over a roof", "down a corner", "in a corner")
BUILDINGS: dict[str, dict[str, Any]] = {
    "solid": {"material": "pec"},
    "thin": {"material": "pec", "wall": 0.002},
    "reinforced": {"material": "air", "reinforcement": {"mesh": 0.15, "radius": 0.006}},
}
DEPTH = 0.15 / np.pi * math.log(0.15 / (2 * np.pi * 0.006))
"""b = 2 L / μ0 in m, with L that reinforcement's inductance per square."""
SIDE = 14.0
"""Of the cubic building, in m. The cells are 1 m."""
LENGTH, MEASURED = 11.0, 6.0
"""Of a wire, and of the stretch between its probes, in m."""

app = new_app()


class Sample(NamedTuple):
    """A building at any angle and offset, and a straight wire beside it. Lengths are in m."""

    name: str
    building: dict[str, Any]
    radius: float
    foot: np.ndarray
    """The building's point that is nearest to the wire's middle."""
    gap: np.ndarray
    """From there to the wire."""
    along: np.ndarray
    log_ratio: float
    """The exact 2π ε0 / C′, which beside metal is also 2π L′ / μ0."""
    notch: tuple[dict[str, Any], ...]

    @classmethod
    def drawn(cls, seed: int, number: int) -> "Sample":
        random = np.random.default_rng([seed, number])
        route, kind = ROUTES[number % len(ROUTES)], list(BUILDINGS)[number // len(ROUTES) % len(BUILDINGS)]
        if kind == "reinforced":  # Its L′ is known only along a plane.
            route = ROUTES[number % len(ROUTES) % 3]
        angle = random.uniform(0, 2 * np.pi) * (random.uniform() < 0.75)
        centre, height = np.r_[random.uniform(-0.5, 0.5, 2), 0], SIDE + random.uniform()
        out, up = np.array([math.cos(angle), math.sin(angle), 0]), np.array([0, 0, 1.0])
        left, turn = np.cross(up, out), random.uniform(0, np.pi)
        distance = 0.03 * 30 ** random.uniform()
        radius = distance * 10 ** random.uniform(-2, -1)
        foot, gap, along = centre + SIDE / 2 * (out + up), distance * out, up
        log_ratio, notch = math.acosh(distance / radius), list[dict[str, Any]]()
        building = {
            "at": centre[:2].tolist(),
            "size": [SIDE] * 2,
            "height": height,
            "angle": math.degrees(angle),
        }
        if route == "across a wall":
            along = math.cos(turn) * left + math.sin(turn) * up
        elif route == "over a roof":
            foot, gap, along = (
                centre + height * up,
                distance * up,
                math.cos(turn) * left + math.sin(turn) * out,
            )
        elif route == "down a corner":
            # z^(2/3) opens the corner into a plane. The wire is `bearing` from the wall, round the corner.
            bearing = np.pi / 2 + turn / 2
            foot, gap = (
                foot + SIDE / 2 * left,
                distance * (math.sin(bearing) * out - math.cos(bearing) * left),
            )
            log_ratio = math.log(3 * distance * math.sin(2 * bearing / 3) / radius)
        elif route == "in a corner":
            # A wing stands on half of the wall. The wire has three images.
            other = distance * random.uniform(1, 3)
            wing = centre + SIDE / 2 * out + SIDE / 4 * left
            notch = [building | BUILDINGS[kind] | {"at": wing[:2].tolist(), "size": [SIDE / 2] * 2}]
            gap = gap - other * left
            log_ratio = math.log(2 * distance * other / math.hypot(distance, other) / radius)
        name = f"{distance:.2f} m {route} of a {kind} building at {math.degrees(angle) % 90:.0f}°"
        return cls(name, building | BUILDINGS[kind], radius, foot, gap, along, log_ratio, tuple(notch))

    @property
    def through_steel(self) -> float:
        """What reinforcement adds to 2π L′ / μ0 at the distance d: ∫ exp(−2kd) b / (1 + kb) dk."""
        x = 2 * np.linalg.norm(self.gap) / DEPTH
        return float(np.exp(x) * exp1(x)) * ("reinforcement" in self.building)

    def on_wall(self, station: float) -> list[float]:
        return (self.foot + station * self.along).tolist()

    def on_wire(self, station: float) -> list[float]:
        return (self.foot + self.gap + station * self.along).tolist()


def line_constants(solve: Solve, sample: Sample, **keys: Any) -> tuple[float, float]:
    """L′ in H/m and C′ in F/m, from the telegrapher's equations between two probes on a matched line."""
    ends, probes = (-LENGTH / 2, LENGTH / 2), (-MEASURED / 2, MEASURED / 2)
    points = [sample.on_wall(ends[0]), *map(sample.on_wire, ends), sample.on_wall(ends[1])]
    load = {"resistance": 60 * sample.log_ratio}
    scenario = {
        "duration": 100 / C0,
        "domain": {"size": [30, 30, 19], "cell": 1, "boundary": "pec"},
        "buildings": [sample.building, *sample.notch],
        "wires": [{"name": "wire", "points": points, "radius": sample.radius}],
        "parts": [
            {"at": sample.on_wire(0.4 + ends[0]), "current": smooth_step(60 / C0), **load},
            {"at": sample.on_wire(ends[1] - 0.4), **load},
        ],
        "voltages": [{"name": str(s), "path": [sample.on_wall(s), sample.on_wire(s)]} for s in probes],
        "currents": [{"name": str(s), "at": sample.on_wire(s)} for s in probes],
    }
    results = solve(Scenario.from_dict(scenario | keys))
    time, volts, amperes = results["time"], results["voltages"]["V"], results["currents"]["I"]
    flux, charge = (cumulative_trapezoid(-np.diff(each)[:, 0], time, initial=0) for each in (volts, amperes))
    late = time > 70 / C0
    flux, amperes, charge, volts = (each[late].mean() for each in (flux, amperes, charge, volts))
    return flux / amperes / MEASURED, charge / volts / MEASURED


def shared_current(solve: Solve, sample: Sample) -> tuple[float, float]:
    """The current in a down conductor that is bonded at both ends, for 1 A to the roof: found, and exact.

    The loop's flux stays zero. By conformal mapping, the middle of a face of a square prism of side s has
    H = I / (2π √2 × 0.59017 s). The short link to the wall counts with the conductor's own L′.
    """
    top, distance = sample.on_wire(4), float(np.linalg.norm(sample.gap))
    scenario = {
        "duration": 8e-7,
        "domain": {"size": [26, 26, 18], "cell": 1},
        "buildings": [sample.building],
        "channel": {"at": sample.building["at"], "model": "tl", "current": smooth_step(3e-7, -1)}
        | {"top_reflection": 0, "base_reflection": 1},
        "wires": [{"name": "w", "points": [sample.on_wall(4), top, [*top[:2], 0]], "radius": sample.radius}],
        "currents": [{"name": "shared", "at": sample.on_wire(0)}],
    }
    found = solve(Scenario.from_dict(scenario))["currents"]["I"][-80:].mean()
    width = distance + DEPTH / 2 * ("reinforcement" in sample.building)
    log_ratio = (sample.log_ratio + sample.through_steel) * (1 + distance / top[2])
    return found, width / (2**0.5 * 0.59017 * SIDE * log_ratio)


def checks(solve: Solve, seed: int, number: int) -> Iterator[Check]:
    sample = Sample.drawn(seed, number)
    inductance, capacitance = line_constants(solve, sample)
    exact = MU0 * (sample.log_ratio + sample.through_steel) / (2 * np.pi)
    yield Check(f"{sample.name}: L′", inductance, exact, "H/m", 0.05)
    yield Check(f"{sample.name}: C′", capacitance, 2 * np.pi * EPS0 / sample.log_ratio, "F/m", 0.05)
    if number % len(ROUTES) == 0:
        yield Check(f"{sample.name}: share of a stroke", *shared_current(solve, sample), "A", 0.05)


@app.command()
@with_run_options
def wires_along_walls(
    count: Annotated[int, Option(help="How many random wires.")] = 60,
    seed: int = 0,
    *,
    options: daskem.RunOptions,
) -> None:
    """Compare the inductance and capacitance of random wires along metal buildings with image theory."""
    solve, found = partial(validate.solve, options), list[Check]()
    for check in (check for number in range(count) for check in checks(solve, seed, number)):
        print(f"{check.name}: {check.error:+.1%}", flush=True)
        found.append(check)
    for unit in dict.fromkeys(check.unit for check in found):
        print(f"Worst in {unit}: {max(abs(check.error) for check in found if check.unit == unit):.1%}")
    if failures := sum(not abs(check.error) <= check.tolerance for check in found):
        raise DaskemError(f"{failures} comparisons are outside their limits.")


if __name__ == "__main__":
    main(app)
