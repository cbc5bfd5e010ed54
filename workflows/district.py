"""Ten sensors across a 1.5 km district: the time and the cell-steps to 2%, checked against finer grids.

With no file of footprints, the district is a seeded one of turned blocks.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import numpy as np
import shapely
from typer import Option

import daskem
from daskem import Scenario
from daskem.cli.common import main, new_app, with_run_options
from daskem.fdtd.block import BlockSolver
from daskem.fdtd.geometry.scene import Scene, build_scene
from daskem.fdtd.grid.mesh import Mesh
from daskem.fdtd.grid.yee import FIELDS
from daskem.fdtd.meshing.choice import mesh_of
from daskem.fdtd.meshing.demands import Demands
from daskem.fdtd.model import Model, build_model
from daskem.runtime import driver
from daskem.runtime.recorder import series_of, series_totals
from daskem.scenario import Probe

app = new_app()

FINER = 0.7
"""The check's cells over the run's."""
UNIFORM_CELLS = (3, 2, 1.5, 1.2)
UNIFORM_REACH, BEYOND = 40, 50
"""In m: how far from a sensor the cells that stand for a uniform mesh go, and the largest beyond them."""
SIZE = (1500, 1500, 750)
MATERIALS = {"concrete": {"eps_r": 6, "sigma": 0.05}, "soil": {"eps_r": 10, "sigma": 0.01}}
FROM_EDGES, FROM_WALLS, FROM_THE_CHANNEL, APART = 3.0, (2.0, 10.0), 0.1, 0.1
"""Where sensors may stand: the first two in m, and the others as shares of the district's side."""


def seeded_blocks(side: float, random: np.random.Generator) -> list[dict]:
    """Blocks of 10 to 40 m in height, 70 m apart on a turned plan."""
    angle, places = random.uniform(10, 35), np.arange(-side, side, 70)
    centres = (places[:, None] + 1j * places).ravel() * np.exp(1j * np.radians(angle))
    return [
        {
            "at": [centre.real, centre.imag],
            "size": random.uniform(25, 55, 2).tolist(),
            "height": random.uniform(10, 40),
            "angle": angle,
            "material": "concrete",
        }
        for centre in centres[np.maximum(abs(centres.real), abs(centres.imag)) < side / 2 - 45].tolist()
    ]


def district(
    footprints: str | None = None, seed: int = 0, sensors: int = 10, size: tuple[float, ...] = SIZE
) -> Scenario:
    """A first stroke to open ground near the centre, with sensors 1 m over roofs and streets in turn."""
    random = np.random.default_rng(seed)
    from_file = [{"file": footprints, "material": "concrete", "default_height": 18}]
    keys: dict[str, Any] = {
        "duration": "20 us",
        "domain": {"size": size},
        "materials": MATERIALS,
        "ground": {"material": "soil"},
        "buildings": from_file if footprints else seeded_blocks(size[0], random),
        "channel": {"at": [0, 0], "current": {"kind": "rachidi", "stroke": "first"}},
    }
    buildings = build_scene(Scenario.from_dict(keys)).buildings
    places = random.uniform(-0.48 * size[0], 0.48 * size[0], (5000, 2))
    points, tree = shapely.points(places), shapely.STRtree(buildings.outline)
    point, building = tree.query(points, "intersects")
    roofs = np.zeros(len(points))
    np.maximum.at(roofs, point, buildings.top[building])
    edges = shapely.STRtree(shapely.boundary(buildings.outline))
    clear = edges.query_nearest(points, return_distance=True, all_matches=False)[1]
    in_the_open = places[(roofs == 0) & (clear > FROM_WALLS[1])]
    strike = in_the_open[np.hypot(*in_the_open.T).argmin()]

    on_roof = (roofs > 0) & (clear >= FROM_EDGES)
    in_street = (roofs == 0) & (clear >= FROM_WALLS[0]) & (clear <= FROM_WALLS[1])
    is_free, probes = np.hypot(*(places - strike).T) > FROM_THE_CHANNEL * size[0], []
    for number in range(sensors):
        kind, suits = ("street", in_street) if number % 2 else ("roof", on_roof)
        chosen = np.flatnonzero(suits & is_free)[0]
        is_free &= np.hypot(*(places - places[chosen]).T) > APART * size[0]
        probes.append(
            {"name": f"{kind}_{number // 2}", "at": places[chosen].tolist(), "z": roofs[chosen] + 1}
        )
    return Scenario.from_dict(keys | {"probes": probes, "channel": keys["channel"] | {"at": strike.tolist()}})


def waveforms(model: Model, folder: Path, threads: int) -> np.ndarray:
    """The time and the six components at a model's one probe, over (7, step). They are kept in a folder."""
    inputs = model.scenario.to_json() + repr(model.mesh)
    if not (file := folder / f"{hashlib.sha256(inputs.encode()).hexdigest()[:16]}.npy").exists():
        _, outputs = BlockSolver(model, model.grid.columns, 1, threads).advance(tuple, 0, model.steps)
        np.save(file, [np.arange(model.steps) * model.grid.dt, *series_totals(model, [series_of(outputs)]).T])
    return np.load(file)


def errors(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The greatest difference in E and in H between two `waveforms`, as a share of the expected peak."""
    found = found[:, found[0] <= expected[0, -1]]
    wanted = np.array([np.interp(found[0], expected[0], row) for row in expected[1:]])
    difference, peak = (
        np.linalg.norm(rows.reshape(2, 3, -1), axis=1).max(axis=1) for rows in (found[1:] - wanted, wanted)
    )
    return difference / peak


def finer_model(scenario: Scenario, scene: Scene, probe: Probe, scale: float) -> Model:
    """A grid for one probe alone, in cells `scale` times as large as the mesher's first choice."""
    alone = scenario.replace(probes=[probe])
    return build_model(alone, scene, mesh_of(Demands(alone, scene), [probe.name], True, scale))


def uniform_near(scenario: Scenario, scene: Scene, probe: Probe, cell: float) -> Model:
    """A grid for one probe alone that has a uniform mesh's own nodes round it."""
    spans = {}
    for axis, at, size in zip("xyz", (*probe.at, probe.z), scenario.domain.size, strict=True):
        first = 0 if axis == "z" else -size / 2
        ends = np.clip([at - UNIFORM_REACH - first, at + UNIFORM_REACH - first], 0, size)
        spans[axis] = (first + cell * np.round(ends / cell)).tolist()
    domain = {"size": scenario.domain.size, "cell": BEYOND, "refine": [{**spans, "cell": cell}]}
    return build_model(scenario.replace(probes=[probe], domain=domain), scene)


def report(scenario: Scenario, folder: Path, checked: float, options: daskem.RunOptions) -> Iterator[str]:
    """Run a district unless the folder has it, and check its first `checked` seconds."""
    store, record = folder / "district.zarr", folder / "cost.json"
    if not record.exists():
        began, busy = time.monotonic(), time.process_time()
        # The store lists only the grids of its last refinement, and all must be counted.
        with mock.patch.object(driver, "drive", wraps=driver.drive) as drive:
            daskem.run(scenario, store, **vars(options) | {"overwrite": True})
        works = [call.args[0].grid.cells * call.args[0].steps for call in drive.call_args_list]
        record.write_text(
            json.dumps([time.monotonic() - began, time.process_time() - busy, sum(works), len(works)])
        )
    results, (seconds, busy, work, grids) = daskem.open_results(store), json.loads(record.read_text())
    yield f"{seconds:.0f} s, with {busy:.0f} s of CPU in this process; {work:.3g} cell-steps on {grids} grids"

    mesh, scene, threads = Mesh.from_dict(results.attrs["mesh"]), build_scene(scenario), options.threads or 2
    assert mesh
    scales = {name: local.mesh.scale for local in mesh.local for name in local.probes}
    short, finer = scenario.replace(duration=checked), {}
    yield "\n| Sensor | E | Its estimate | H | Its estimate |\n|---|--:|--:|--:|--:|"
    for probe in scenario.probes:
        own = results["probes"].ds.sel(probe=probe.name)
        model = finer_model(short, scene, probe, FINER * scales.get(probe.name, mesh.scale))
        finer[probe] = waveforms(model, folder, threads), model.grid.dt
        e, h = errors(np.array([own[name] for name in ("time", *FIELDS)]), finer[probe][0])
        yield f"| {probe.name} | {e:.1%} | {float(own.E_error):.1%} | {h:.1%} | {float(own.H_error):.1%} |"

    yield "\n| Uniform cell | A sensor that misses | Cell-steps, over the run's |\n|--:|---|--:|"
    for cell in UNIFORM_CELLS:
        whole = build_model(scenario.changed({"domain.cell": cell}), scene)
        hardest_first = sorted(finer, key=lambda probe: finer[probe][1])
        found = (
            (
                probe,
                errors(
                    waveforms(uniform_near(short, scene, probe, cell), folder, threads), finer[probe][0]
                ).max(),
            )
            for probe in hardest_first
        )
        miss = next((f"{probe.name}, by {error:.1%}" for probe, error in found if error > 0.02), None)
        yield f"| {cell} m | {miss or 'none'} | {whole.grid.cells * whole.steps / work:.1f} |"
        if not miss:
            return


@app.command()
@with_run_options
def run_district(
    footprints: Annotated[Path | None, Option(help="A map file of buildings.")] = None,
    seed: Annotated[int, Option(help="For the sensors, and the blocks if there is no file.")] = 0,
    checked: Annotated[float, Option(help="How many seconds of the 20e-6 to run in finer cells.")] = 20e-6,
    output: Annotated[Path, Option("--output", "-o", help="A folder for the runs.")] = Path("district"),
    *,
    options: daskem.RunOptions,
) -> None:
    """Run ten sensors across a district to 2%, and check them against finer and uniform cells."""
    output.mkdir(parents=True, exist_ok=True)
    for line in report(
        district(str(footprints.resolve()) if footprints else None, seed), output, checked, options
    ):
        print(line, flush=True)


if __name__ == "__main__":
    main(app)
