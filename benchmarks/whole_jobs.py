"""Whole jobs, from the command to its exit, beside another checkout of daskem in the same run.

    git worktree add ../released a588754
    python benchmarks/whole_jobs.py --beside ../released

`--seed` draws the jobs' sizes and cities. Each time is the best of --repeats, after short runs that
compile the kernels.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tomli_w

from workflows.surface_cases import terrain

HERE = Path(__file__).resolve().parents[1]
CONCRETE = {"eps_r": 6, "sigma": 0.05}
STROKE = {"kind": "heidler", "amplitude": 28e3, "tau1": 1.8e-6, "tau2": 95e-6, "n": 2}


def city(random: np.random.Generator, side: float, height: float, duration: float) -> dict:
    """Turned blocks on a sixth of the ground, with probes in the streets and a map of peaks."""
    side = 10 * round(side * random.uniform(0.9, 1.1) / 10)
    plots = np.arange(-side / 2 + 80, side / 2 - 70, 100)
    buildings = [
        {
            "at": random.uniform([x - 8, y - 8], [x + 8, y + 8]).tolist(),
            "size": random.uniform(25, 55, 2).tolist(),
            "angle": random.uniform(0, 90),
            "height": random.uniform(12, min(height / 2, 90)),
            "material": "concrete",
        }
        for x in plots
        for y in plots
    ]
    crossings = plots[:-1] + 50
    return {
        "duration": duration,
        "domain": {"size": [side, side, height], "cell": 10},
        "materials": {"concrete": CONCRETE},
        "buildings": buildings,
        "channel": {"at": [crossings[len(crossings) // 2]] * 2, "current": STROKE},
        "probes": [{"name": str(n), "at": [x, crossings[0]], "z": 2} for n, x in enumerate(crossings[:4])],
        "peaks": [{"name": "street", "z": 5}],
    }


def feeder(random: np.random.Generator) -> dict:
    """A straight line whose conductors are a cell apart, as a meshed one must be."""
    half = 10 * round(random.uniform(28, 34))
    conductors = [{"height": 10, "offset": offset, "radius": 0.005} for offset in (-2, 2)]
    conductors.append({"height": 6, "radius": 0.005, "earthed": True})
    line = {"name": "feeder", "kind": "line", "route": [[-half, 30], [half, 30]], "span": 150}
    return {
        "duration": 6e-6,
        "domain": {"size": [2 * half + 40, 120, 40], "cell": 2},
        "channel": {"at": [0, -40], "current": {"kind": "rachidi", "stroke": "subsequent"}},
        "wires": [line | {"conductors": conductors}],
        "voltages": [{"name": "phase", "path": [[20, 32, 0], [20, 32, 10]]}],
    }


def jobs(random: np.random.Generator, folder: Path) -> dict[str, tuple[dict, list[str]]]:
    """Each job's scenario, and its command."""

    def on(soil: dict, keys: dict, **ground: object) -> dict:
        return keys | {
            "materials": keys["materials"] | {"soil": soil},
            "ground": {"material": "soil", **ground},
        }

    soil = on({"model": "alipio_visacro", "sigma": 0.001}, city(random, 1000, 300, 20e-6))
    distant = city(random, 1000, 300, 40e-6) | {"channel": {"at": [-6000, 0], "current": STROKE}}
    kx, ky = random.uniform(1 / 250, 1 / 150, 2)
    land = terrain(folder / "hills.tif", lambda x, y: 30 * np.cos(kx * x) * np.sin(ky * y), 700)
    hilly = on({"eps_r": 10, "sigma": 0.01}, city(random, 1000, 200, 20e-6), terrain=land)
    swept = city(random, 600, 300, 20e-6)
    del swept["peaks"]
    fronts = "channel.current.tau1=[1.8e-6, 2.4e-6, 3e-6, 4e-6, 5e-6, 6e-6]"
    return {
        "A small study": (city(random, 600, 300, 20e-6), ["run"]),
        "A wide flat city": (city(random, 3000, 150, 20e-6), ["run"]),
        "Frequency-dependent soil": (soil, ["run"]),
        "A distant strike": (distant, ["run"]),
        "Terrain": (hilly, ["run"]),
        "A feeder": (feeder(random), ["run"]),
        "A sweep of six currents": (swept, ["sweep", "--vary", fronts]),
    }


def seconds(checkout: Path, keys: dict, command: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.toml").write_text(tomli_w.dumps(keys))
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "daskem", *command, "job.toml", "-o", "job.zarr"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--beside", type=Path, required=True, help="the other checkout")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=1)
    asked, ratios = parser.parse_args(), []
    checkouts, random = (asked.beside.resolve(), HERE), np.random.default_rng(asked.seed)
    for checkout in checkouts:
        seconds(checkout, city(random, 400, 100, 1e-6), ["run"])
        seconds(checkout, feeder(np.random.default_rng(0)) | {"duration": 1e-7}, ["run"])
    print("| Job | The other, s | This, s | Times as fast |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, job in jobs(random, Path(folder)).items():
            other, ours = (min(seconds(each, *job) for _ in range(asked.repeats)) for each in checkouts)
            ratios.append(other / ours)
            print(f"| {name} | {other:.1f} | {ours:.1f} | {ratios[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
