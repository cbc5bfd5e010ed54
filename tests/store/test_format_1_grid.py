"""The grids of format 1 can still be built, so that its checkpoints can be read."""

import numpy as np
import pytest
import rasterio

from daskem.fdtd.geometry.scene import build_scene
from daskem.fdtd.model import build_model
from daskem.geodata.terrain import read_terrain
from daskem.store.format_1 import can_continue, stored_grid
from tests.fdtd.wires.benches import bench
from tests.scenarios import SOIL, town

SEA = {"material": "sea", "depth": 7, "footprint": [[40, -100], [120, -100], [120, 100], [40, 100]]}
WET = {"materials": {"concrete": {"eps_r": 6}, "soil": {"sigma": 0.01, "eps_r": 10}, "sea": {"sigma": 4}}}
LINE = {"name": "l", "points": [[-120, -83, 13], [120, -83, 13]], "radius": 0.005, "endless": True}
BURIED = {"name": "b", "points": [[-90, 70, -0.6], [-40, 83, -0.6]], "radius": 0.01}


def changes(case, folder):
    with rasterio.open(
        folder / "hill.tif",
        "w",
        "GTiff",
        30,
        30,
        1,
        dtype="float32",
        transform=rasterio.Affine(10, 0, -150, 0, -10, 150),
    ) as file:
        file.write(np.float32(np.add.outer(np.arange(30) * 0.3, np.arange(30) * 0.1)), 1)
    hill = {"material": "soil", "terrain": {"file": str(folder / "hill.tif"), "crs": "local"}}
    distant = town().to_dict()["channel"] | {"at": [900, -30]}
    cut = [{"at": [110, 0], "size": [90, 30], "height": 115, "material": "pec"}]
    return {
        "cut building": {"buildings": cut},
        "default cpml": {"domain": {"size": [240, 200, 120], "cell": 10}},
        "distant": {"channel": distant, "buildings": cut, **SOIL},
        "buried probe": WET
        | {
            "ground": {"material": "soil", "regions": [SEA]},
            "probes": [{"name": "p", "at": [0, 80], "z": -3}],
        },
        "low map": WET | {"ground": hill},
        "wires": WET | {"ground": hill, "wires": [BURIED], "peaks": []},
        "oblique": {"wires": [LINE | {"points": [[-100, -83, 13], [-60, 80, 41]], "endless": False}]},
        "endless": {"wires": [LINE], "domain": {"size": [240, 200, 120], "cell": 10}},
    }[case]


def summary(grid):
    return (*grid.shape, grid.dt, *(float(np.abs(axis.nodes).sum()) for axis in grid.axes))


# Cells along x, y and z, the time step, and each axis's Σ|node|, as daskem 0.1.0 chose them.
GRIDS = {
    "cut building": (32, 28, 16, 1.886792453e-08, 2720, 2100, 1360),
    "default cpml": (50, 46, 32, 1.886792453e-08, 6500, 5520, 5280),
    "distant": (36, 32, 29, 1.886792453e-08, 3420, 2720, 2116.311808),
    "buried probe": (32, 28, 36, 5.780346821e-09, 2720, 2100, 1658.851838),
    "low map": (32, 28, 39, 6.25e-09, 2720, 2100, 2002.40986),
    "wires": (32, 28, 34, 5.494505495e-09, 2720, 2100, 1896.371239),
    "oblique": (32, 28, 16, 1.492537313e-08, 2720, 2100, 1360),
    "endless": (60, 57, 32, 1.754385965e-08, 9300, 8168.5, 5240.727273),
}


@pytest.mark.parametrize("case", GRIDS)
def test_the_grid_is_the_one_that_was_stepped(case, tmp_path, monkeypatch):
    # A stored scene has its terrain at one point a cell, half as many as are read now.
    monkeypatch.setattr(
        "daskem.fdtd.geometry.scene.read_terrain",
        lambda file, site, spacing: read_terrain(file, site, 2 * spacing),
    )
    scenario = town(**changes(case, tmp_path))
    assert summary(stored_grid(scenario, build_scene(scenario))) == pytest.approx(
        GRIDS[case], rel=1e-9, abs=0
    )


def test_a_run_with_wires_starts_again():
    bare = bench((240, 200, 120), cell=10)
    assert can_continue(build_model(bare))
    assert not can_continue(build_model(bare.replace(wires=[LINE])))


def test_a_run_starts_again_if_its_layers_are_now_damped():
    def on(rock):
        materials = {"loam": {"eps_r": 20, "sigma": 0.01}, "rock": {"eps_r": 6, "sigma": rock}}
        ground = {"material": "rock", "layers": [{"material": "loam", "thickness": 5}]}
        return build_model(bench((240, 200, 120), cell=10, materials=materials, ground=ground))

    assert can_continue(on(0.01)) and not can_continue(on(1e-5))
