"""Fields on and near buildings and hills, against independent solutions. Each case gives errors as shares."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from daskem import Scenario, analytic
from daskem.constants import C0, EPS0
from daskem.errors import import_extra
from daskem.fdtd.block import BlockSolver
from daskem.fdtd.grid.yee import FIELDS
from daskem.fdtd.model import Model, build_model
from daskem.runtime.recorder import series_of, series_totals
from workflows.boundary_elements import Box, static_field
from workflows.field_cases import lossy, strike, stroke

CELL = 10.0
FAR = 100e3
"""A stroke this far away, in m, has a uniform field over a building."""
SLOW_STEP = {"kind": "heidler", "amplitude": 1e4, "tau1": 3e-6, "tau2": 1e-3, "n": 2}
FAST_STEP = {"kind": "heidler", "amplitude": 1e4, "tau1": 1e-6, "tau2": 5e-5, "n": 2}
PULSE = {"kind": "heidler", "amplitude": 3e4, "tau1": 1.5e-6, "tau2": 2e-6, "n": 2}
NEAR_STROKE = {"at": [-70, 0], "model": "mtle", "speed": 1.5e8, "height": 3000, "current": FAST_STEP}
HILL_RADIUS, HILL_CENTRE = 10 * CELL, np.array([103.0, -4, 0])
HEIGHTS = (0, 2, 5, 10)


def solve(model: Model) -> tuple[np.ndarray, np.ndarray, dict[str, dict[str, np.ndarray]]]:
    """Times, the probes' fields over (component, time, probe), and each map's variables over (x, y, z)."""
    _, outputs = BlockSolver(model, model.grid.columns, 1, 1).advance(tuple, 0, model.steps)
    maps: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for patch in outputs.patches:
        maps[patch.group][patch.variable] = patch.values
    probes = series_totals(model, [series_of(outputs)]).reshape(model.steps, len(FIELDS), -1).swapaxes(0, 1)
    return np.arange(model.steps) * model.grid.dt, probes, maps


def relative_errors(found: np.ndarray, expected: np.ndarray, least: float = 0.1) -> np.ndarray:
    """|found − expected| over the greater of |expected| and `least`, for vectors along the last axis."""
    return np.linalg.norm(found - expected, axis=-1) / np.maximum(np.linalg.norm(expected, axis=-1), least)


def random_boxes(random: np.random.Generator) -> list[Box]:
    """One box, or two with a street between them: 6 to 12 cells a side, anywhere in a cell, mostly turned."""
    boxes: list[Box] = []
    for side in (0,) if random.random() < 0.7 else (-1, 1):
        width, depth, height = CELL * random.uniform(6, 12, 3)
        x = side * (np.hypot(width, depth) / 2 + 1.5 * CELL) + CELL * random.uniform(-0.5, 0.5)
        angle = random.uniform(0, 90) * (random.random() < 0.8)
        boxes.append(Box((x, CELL * random.uniform(-0.5, 0.5)), (width, depth), height, angle))
    return boxes


def points_round(boxes: Sequence[Box], random: np.random.Generator, count: int) -> np.ndarray:
    """Points more than two cells from every roof's edge and upright corner.

    A third are on a wall or a roof, a third within a cell of one, and a third up to four cells away. Those
    that would lie under the ground are put on it.
    """
    found: list[np.ndarray] = []
    while len(found) < count:
        box, kind, normal = boxes[int(random.integers(len(boxes)))], len(found) % 3, random.integers(3)
        local = random.uniform([-1, -1, -0.05], 1) * (box.half + 3 * CELL * (kind == 2))
        away = CELL * (0, random.uniform(0, 1), random.uniform(1, 4))[kind]
        local[normal] = (box.half[normal] + away) * (1 if normal == 2 else random.choice([-1, 1]))
        point = np.maximum(local @ box.axes + [*box.at, 0], [-np.inf, -np.inf, 0])
        if all(_is_clear(each, point) for each in boxes):
            found.append(point)
    return np.array(found)


def _is_clear(box: Box, point: np.ndarray) -> bool:
    beyond = np.abs(box.local(point)) - box.half
    to_edges = np.linalg.norm(np.where(np.eye(3), beyond.clip(0), beyond), axis=1)
    return bool(beyond.max() > -1e-9 and to_edges.min() > 2 * CELL)


def among_boxes(boxes: Sequence[Box], points: np.ndarray) -> Scenario:
    """A distant stroke, run until its field has long been level."""
    reach = np.max([np.abs([*box.at, 0]) + box.half @ np.abs(box.axes) for box in boxes], axis=0)
    size = CELL * np.ceil(np.maximum(reach + 2 * CELL, np.abs(points).max(axis=0)) / CELL) * [2, 2, 1]
    buildings = [box._asdict() | {"material": "pec"} for box in boxes]
    channel = {"at": [-FAR, 0], "model": "tl", "current": SLOW_STEP}
    return strike(size.tolist(), CELL, FAR / C0 + 16e-6, points, channel, buildings=buildings)


def enhancement(boxes: Sequence[Box], points: np.ndarray, **changes: Any) -> np.ndarray:
    """daskem's E over (point, axis), as a multiple of Ez over open ground: both means of the last 4 µs."""
    scenario = among_boxes(boxes, points).changed(changes)
    time, fields, _ = solve(build_model(scenario))
    late = time > time[-1] - 4e-6
    bare = analytic.exact_fields(stroke(scenario), [0, 0, 0], time[late][::20]).Ez
    return fields[:3, late].mean(axis=1).T / bare.mean()


def random_scene(seed: int, count: int = 150, wall: float | None = None) -> np.ndarray:
    """The error of E at each point of a random scene, against boundary elements. A `wall` makes it hollow."""
    random = np.random.default_rng(seed)
    boxes = random_boxes(random)
    points = points_round(boxes, random, count)
    buildings = [box._asdict() | {"material": "pec", "wall": wall} for box in boxes]
    return relative_errors(enhancement(boxes, points, buildings=buildings), static_field(boxes, points))


def sliding_building(seed: int, places: int = 6, count: int = 150) -> np.ndarray:
    """The greatest change of E at each point that moves with a box, as that slides a cell along x and y."""
    random = np.random.default_rng(seed)
    box = random_boxes(random)[0]._replace(at=(0, 0), angle=random.uniform(0, 90) * (seed % 2))
    points = points_round([box], random, count)
    shifts = CELL * np.arange(places)[:, None] / places * np.array([1, 1, 0])
    found = np.array([enhancement([box._replace(at=tuple(by[:2]))], points + by) for by in shifts])
    return relative_errors(found[:, None], found).max(axis=(0, 1))


def terrain(
    path: Path, height: Callable[[np.ndarray, np.ndarray], np.ndarray], half: float
) -> dict[str, str]:
    """A `ground.terrain` table for a function of x and y, which is written to a GeoTIFF of 2 m pixels."""
    rasterio, at = import_extra("rasterio", "geo"), np.arange(1 - half, half, 2)
    transform = rasterio.Affine(2, 0, -half, 0, -2, half)
    with rasterio.open(path, "w", "GTiff", len(at), len(at), 1, None, transform, "float32") as file:
        file.write(height(*np.meshgrid(at, at[::-1])).astype(np.float32), 1)
    return {"file": str(path), "crs": "local"}


def _hill(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.sqrt((HILL_RADIUS**2 - (x - HILL_CENTRE[0]) ** 2 - (y - HILL_CENTRE[1]) ** 2).clip(0))


def on_a_hemisphere(folder: Path, points: np.ndarray) -> Scenario:
    """A short MTLL stroke 450 m from the hill, run until only the static field of its charge is left."""
    channel = {"at": [-350, 0], "model": "mtll", "height": 1500, "speed": 2.5e8, "current": PULSE}
    maps = [{"name": str(h), "height": h, "times": [25e-6], "fields": FIELDS[:3]} for h in HEIGHTS]
    ground = {"terrain": terrain(folder / "hemisphere.tif", _hill, 420)}
    return strike([800, 300, 60], CELL, 26e-6, points, channel, ground=ground, snapshots=maps)


def kelvin_field(
    scenario: Scenario, points: np.ndarray, centre: np.ndarray = HILL_CENTRE, radius: float = HILL_RADIUS
) -> np.ndarray:
    """E in V/m of the channel's even charge, and its images in the ground and the sphere."""
    channel, time, parts = stroke(scenario), np.linspace(0, 60e-6, 6001), 300
    z = channel.height * (np.arange(-parts, parts) + 0.5) / parts
    charges = np.trapezoid(channel.current(time), time) / parts * np.sign(z)
    places = np.column_stack([np.tile(channel.at or (0, 0), (len(z), 1)), z]) - centre
    ratio = radius / np.linalg.norm(places, axis=1)
    places, charges = np.r_[places, places * ratio[:, None] ** 2], np.r_[charges, -charges * ratio]
    offsets = (points - centre)[:, None] - places
    return charges @ (offsets / np.linalg.norm(offsets, axis=2, keepdims=True) ** 3) / (4 * np.pi * EPS0)


def hemisphere(folder: Path, count: int = 400) -> tuple[np.ndarray, np.ndarray]:
    """The errors of E at probes, and at the points of maps, 0 to 10 m up and on slopes to 60°."""
    random, steepest = np.random.default_rng(0), np.radians(60)
    plan = (
        HILL_RADIUS * np.sin(random.uniform(0, steepest, count)) * np.exp(2j * np.pi * random.random(count))
    )
    points = np.column_stack([plan.real, plan.imag, random.choice(HEIGHTS, count)]) + HILL_CENTRE
    model = build_model(scenario := on_a_hemisphere(folder, points))
    time, fields, maps = solve(model)

    def errors(found: np.ndarray, at: np.ndarray) -> np.ndarray:
        return relative_errors(found, kelvin_field(scenario, at + np.outer(_hill(*at.T[:2]), [0, 0, 1])), 0)

    on_maps = []
    for monitor in model.field_monitors:
        at = np.stack(np.meshgrid(*monitor.lattice.positions, indexing="ij"), axis=-1)
        gentle = np.linalg.norm((at - HILL_CENTRE)[..., :2], axis=-1) <= HILL_RADIUS * np.sin(steepest)
        on_maps.append(errors(np.stack(list(maps[monitor.group].values()), axis=-1)[gentle], at[gentle]))
    return errors(fields[:3, time > 23e-6].mean(axis=1).T, points), np.concatenate(on_maps)


def _ground(sigma: float | None, surface: dict[str, str] | None) -> dict[str, Any]:
    keys = lossy(sigma) if sigma else {"ground": {}}
    return keys | {"ground": keys["ground"] | {"terrain": surface}}


def low_relief_models(
    folder: Path, sigma: float | None, side: float = 400, duration: float = 5e-6
) -> tuple[Model, ...]:
    """Flat ground, and ground that swells by 1 m, with probes and a map of peaks that follow it."""
    points = [(x, y, z) for x, y in [(33, 4), (85, -62), (-48, 137), (171, 90)] for z in HEIGHTS]
    swell = terrain(folder / "swell.tif", lambda x, y: np.sin(x / 110) * np.cos(y / 90) / 2, side / 2 + 20)
    peaks = [{"name": "street", "height": 2}]
    return tuple(
        build_model(
            strike(
                [side, side, 300], CELL, duration, points, NEAR_STROKE, peaks=peaks, **_ground(sigma, land)
            )
        )
        for land in (None, swell)
    )


def low_relief(folder: Path, sigma: float | None) -> np.ndarray:
    """The differences from flat ground: in E and H at each probe, and in peaks over 100 m away."""
    flat, swelling = low_relief_models(folder, sigma)
    (time, expected, flat_maps), (other_time, found, maps) = solve(flat), solve(swelling)
    found = np.apply_along_axis(lambda values: np.interp(time[:-2], other_time, values), 1, found)
    off, size = (
        np.linalg.norm(part.reshape(2, 3, *part.shape[1:]), axis=1).max(axis=1)
        for part in (found - expected[:, :-2], expected)
    )
    x, y, _ = flat.field_monitors[0].lattice.positions
    far = np.hypot(x[:, None] + 70, y) > 100
    ratios = [maps["peaks/street"][field][far] / flat_maps["peaks/street"][field][far] for field in "EH"]
    return np.concatenate([off / size, np.abs(np.array(ratios) - 1)], axis=None)


def slope_errors(folder: Path, slope: float, sigma: float | None) -> np.ndarray:
    """The errors of Er, of Ez and of E along the ground, over those and the probes of a line up a slope.

    The channel is at right angles to the slope as far up as the current gets, so the scene is flat ground
    turned, and Sommerfeld's integrals give its field. Each error is a share of that component's peak. Er has
    a part along the ground and a part from the normal field, which may cancel, so their peaks are added.
    """
    (cos, sin), x = np.array([1, slope]) / np.hypot(1, slope), np.arange(0.0, 130, 7)
    ground = _ground(sigma, terrain(folder / "slope.tif", lambda x, y: slope * x, 300))
    channel = NEAR_STROKE | {"path": [[-250 * sin, 0, 250 * cos]]}
    scenario = strike([560, 400, 260], CELL, 2e-6, [(at, 0, 0) for at in x], channel, **ground)
    time, fields, _ = solve(build_model(scenario))
    every, upright = (
        slice(0, -1, len(time) // 40),
        stroke(strike([560, 400, 260], CELL, 2e-6, [], NEAR_STROKE)),
    )
    flat = upright, [((at + 70) / cos - 70, 0, 0) for at in x], time[every]
    exact = analytic.sommerfeld(*flat, analytic.Soil(sigma)) if sigma else analytic.exact_fields(*flat)
    er = fields[0, every] - (cos * exact.Ex - sin * exact.Ez)
    ez = fields[2, every] - (sin * exact.Ex + cos * exact.Ez)
    along, normal = np.abs([exact.Ex, exact.Ez]).max(axis=1)
    sizes = [cos * along + sin * normal, normal, along if sigma else normal]
    return np.abs([er, ez, cos * er + sin * ez]).max(axis=1) / sizes


def plateau_errors(folder: Path, soils: Sequence[analytic.Soil], level: float) -> np.ndarray:
    """Er's errors, each as a share of its own peak, 0, 2 and 10 m over layered ground at a level in m."""
    points = [(83, 0, 0), (83, 0, 2), (83, 0, 10)]
    # A hollow in one far corner sets z = 0.
    land = terrain(folder / "plateau.tif", lambda x, y: level * (np.hypot(x - 180, y - 130) > 12), 250)
    materials = {str(n): {"eps_r": soil.eps_r, "sigma": soil.sigma} for n, soil in enumerate(soils)}
    layers = [{"material": str(n), "thickness": soil.thickness} for n, soil in enumerate(soils[:-1])]
    ground = {"material": str(len(layers)), "layers": layers, "terrain": land}
    scenario = strike([400, 300, 100], CELL, 3e-6, points, NEAR_STROKE, materials=materials, ground=ground)
    time, fields, _ = solve(build_model(scenario))
    every = slice(0, -1, len(time) // 40)
    exact = analytic.sommerfeld(stroke(scenario), points, time[every], soils).Ex
    return np.abs(fields[0, every] - exact).max(axis=0) / np.abs(exact).max(axis=0)
