"""Fields at roofs, walls and hills against independent solutions, as the table of docs/validation.md.

python -m workflows.buildings_and_hills --scenes 100
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from daskem.analytic import Soil
from daskem.fdtd.model import build_model
from workflows import surface_cases as cases

SOILS = {"perfect ground": None, "10 mS/m": 0.01}
PLATEAUS = {
    "10 mS/m": [Soil(0.01)],
    "1 mS/m": [Soil(0.001)],
    "0.2 mS/m": [Soil(0.0002)],
    "4 m of 1 mS/m over 0.1 S/m": [Soil(0.001, thickness=4), Soil(0.1)],
}


def row(name: str, figure: float, limit: float) -> str:
    return f"| {name} | {figure:.1%} | {limit:.0%} | {'passes' if figure <= limit else 'FAILS'} |"


def buildings(scenes: int) -> Iterator[str]:
    for kind, count, wall in ("random", scenes, None), ("hollow", max(scenes // 4, 1), 0.2):
        errors = np.concatenate([cases.random_scene(seed, wall=wall) for seed in range(count)])
        name = f"{count} {kind} scenes, {len(errors):,} points: 95th percentile"
        yield row(name, np.percentile(errors, 95), 0.05)
        yield row(f"The same: worst, with {(errors > 0.1).sum()} points over the limit", errors.max(), 0.1)


def sliding() -> Iterator[str]:
    for seed, name in enumerate(["along the axes", "turned"]):
        changes = cases.sliding_building(seed)
        yield row(f"A box slid through a cell, {name}: greatest change", changes.max(), 0.04)
        yield row("The same: 95th percentile", np.percentile(changes, 95), 0.04)


def hills(folder: Path) -> Iterator[str]:
    for name, errors in zip(("probes", "maps"), cases.hemisphere(folder), strict=True):
        yield row(f"Hemisphere: worst of {len(errors):,} points of {name}", errors.max(), 0.05)
    for name, sigma in SOILS.items():
        yield row(
            f"1 m of relief on {name}: greatest difference", cases.low_relief(folder, sigma).max(), 0.02
        )
    for slope, sigma in (0.03, 0.001), (0.03, 0.01), (0.15, 0.01):
        er, _, along = cases.slope_errors(folder, slope, sigma).max(axis=1)
        yield row(f"Er on a slope of {slope:.0%}, {sigma * 1e3:g} mS/m: worst probe", er, 0.05)
        yield f"| The same: E along the ground | {along:.1%} | | |"
    for name, soils in PLATEAUS.items():
        errors = np.max([cases.plateau_errors(folder, soils, level) for level in (13, 19.5)], axis=0)
        yield f"| Er 0, 2 and 10 m over a plateau of {name} | {', '.join(f'{e:.1%}' for e in errors)} | | |"


def cost(folder: Path) -> Iterator[str]:
    """Processor time for meshing, the sampler's weights and 20 µs of steps: the least of two runs."""
    for (name, sigma), has_map in product(SOILS.items(), (False, True)):
        seconds = np.zeros((2, 2))
        for n, model in enumerate(cases.low_relief_models(folder, sigma, 600, 20e-6)):
            model = model if has_map else build_model(model.scenario.replace(peaks=[]))
            for attempt in range(2):
                start = time.process_time()
                cases.solve(model)
                seconds[attempt, n] = time.process_time() - start
        flat, swelling = seconds.min(axis=0)
        outputs = "a map of peaks" if has_map else "probes"
        yield row(f"1 m of relief on {name}, with {outputs}: added time", swelling / flat - 1, 0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=100, help="how many random scenes")
    parser.add_argument("--only", choices=["buildings", "sliding", "hills", "cost"], nargs="+")
    options, failures = parser.parse_args(), 0
    print("| Case | Figure | Limit | |\n|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as name:
        parts = {"buildings": buildings(options.scenes), "sliding": sliding()}
        parts |= {"hills": hills(Path(name)), "cost": cost(Path(name))}
        for line in (line for part in options.only or parts for line in parts[part]):
            print(line, flush=True)
            failures += "FAILS" in line
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
