"""The processor time to read and voxelise a city, on one core.

Usage: python -m benchmarks.voxelize [FOOTPRINTS ...]

Each city lies on 300 × 300 × 152 cells for every 50,000 footprints, and is voxelised as a worker does it.
"""

import json
import math
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.city import CELL, CONCRETE, LAYERS, scenario_keys
from daskem.fdtd.geometry.scene import build_scene
from daskem.fdtd.geometry.voxelize import voxelize
from daskem.fdtd.grid.grading import build_grid
from daskem.fdtd.materials.coefficients import build_coefficients
from daskem.scenario import Scenario

SHAPE = 300, 300, 152
FOOTPRINTS = 50_000


def footprint_city(count: int, file: Path, tallest: float = 100) -> dict:
    """Turned rectangles of 6 to 16 m a side, which overlap at random, up to `tallest` m tall."""
    random = np.random.default_rng(count)
    width = CELL * round((SHAPE[0] - 2 * LAYERS) * math.sqrt(max(count / FOOTPRINTS, 1)))
    centres = random.uniform(-width / 2, width / 2, (count, 2)) @ [1, 1j]
    sides = random.uniform(3, 8, (count, 1, 2)) * [[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]] @ [1, 1j]
    corners = centres[:, None] + sides * np.exp(1j * random.uniform(0, np.pi, (count, 1)))
    rings = np.stack([121.5 + corners.real / 95_260, 31.24 + corners.imag / 110_870], axis=-1).round(7)
    features = [
        {
            "type": "Feature",
            "properties": {"height": h},
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }
        for h, ring in zip(random.uniform(6, tallest, count).round(1).tolist(), rings.tolist(), strict=True)
    ]
    file.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return {
        "duration": 1e-6,
        "domain": {"size": [width, width, CELL * (SHAPE[2] - LAYERS)], "cell": CELL, "layers": LAYERS},
        "materials": {"concrete": CONCRETE},
        "buildings": [{"file": str(file), "material": "concrete"}],
    }


def measure(name: str, keys: dict) -> None:
    scenario = Scenario(**keys)
    start = time.process_time()
    scene = build_scene(scenario)
    grid = build_grid(scenario, scene)
    read = time.process_time()
    build_coefficients(partial(voxelize, scene, grid), grid, grid.columns, np.zeros(0), np.dtype("f4"), 1)
    times = f"read {read - start:6.2f} s, voxelise {time.process_time() - read:6.2f} s"
    print(f"{name:<22}{scene.report.read:>8,} buildings {grid.cells / 1e6:6.1f} M cells: {times}", flush=True)


def main(counts: list[int]) -> None:
    city = scenario_keys(SHAPE, "layers", 1)
    shifted = [block | {"at": np.add(block["at"], [3, 4]).tolist()} for block in city["buildings"]]
    measure("one, to load the loops", city | {"buildings": shifted[:1]})
    measure("blocks on grid lines", city)
    measure("blocks between them", city | {"buildings": shifted})
    with tempfile.TemporaryDirectory() as folder:
        for tallest in 400, 1200:
            measure(
                f"up to {tallest} m tall", footprint_city(FOOTPRINTS, Path(folder) / "city.geojson", tallest)
            )
        for count in counts:
            measure("GeoJSON footprints", footprint_city(count, Path(folder) / "city.geojson"))


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [FOOTPRINTS, 10 * FOOTPRINTS])
