"""Every feature's speed through the commands that users call, to find the worst gap.

    python benchmarks/breadth.py [start features shapes commands scaling large streamed]

Rates are millions of cell updates a second, as the store's `stepping_seconds` gives them. The last three
parts run only if named: "large" and "streamed" need 24 GiB of memory and 30 GB of disk.
Linear algebra is in benchmarks/linalg.py.
"""

import math
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tomli_w
from city import scenario_keys
from runs import DASKEM, timed_run

from workflows.lightning import pudong

SMALL, LARGE = (150, 150, 76), (300, 300, 152)
SOIL = {"eps_r": 10, "sigma": 0.01}


def best_rate(keys: dict, *options: str, repeats: int = 1) -> float:
    return max(timed_run(keys, *options).rate for _ in range(repeats))


def seconds(*command: str, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return min(times)


def start() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        pudong().to_toml(file := Path(scratch, "pudong.toml"))
        yield f"import daskem | {seconds(sys.executable, '-c', 'import daskem'):.2f} s"
        yield f"daskem --help | {seconds(DASKEM, '--help'):.2f} s"
        yield f"daskem plan, Pudong | {seconds(DASKEM, 'plan', str(file)):.2f} s"
        keys = scenario_keys(LARGE, "layers", 100)
        warm = min((timed_run(keys) for _ in range(2)), key=lambda run: run.first_step_seconds)
        cold = timed_run(keys, environment={"NUMBA_CACHE_DIR": scratch})
    yield f"First step on 13.7 million cells | {warm.first_step_seconds:.1f} s"
    yield f"The same, compiling the kernels | {cold.first_step_seconds:.1f} s"
    base = timed_run(scenario_keys((40, 40, 20), "layers", 100)).peak_bytes
    yield f"Memory of a tiny run | {base / 1e6:.0f} MB"
    for boundary, steps in ("layers", 100), ("layers", 2000), ("open", 100):
        run = timed_run(scenario_keys(LARGE, boundary, steps))
        each = (run.peak_bytes - base) / run.cells
        yield f"Memory beyond that: {boundary}, {run.steps} steps | {each:.1f} bytes a cell"


def variants(keys: dict) -> dict[str, dict]:
    draw, (width, _, height) = random.Random(1).uniform, keys["domain"]["size"]
    probes = [
        {"name": str(n), "at": [draw(-width, width) / 2, draw(-width, width) / 2], "z": draw(0, height)}
        for n in range(1000)
    ]
    on_soil = {"materials": keys["materials"] | {"soil": SOIL}, "ground": {"material": "soil"}}
    dispersive = {"sigma": 0.001, "model": "alipio_visacro"}
    graded = keys["domain"] | {"refine": [{"x": [100, 250], "y": [-70, 70], "z": [0, 80], "cell": 5}]}
    peaks = [{"name": "street", "z": 5}]
    return {
        "1,000 probes": {"probes": probes},
        "A plan of Ez every 10 steps": {
            "snapshots": [{"name": "plan", "z": 50, "every": 1.9e-7, "fields": ["Ez"]}]
        },
        "A plan of six components every 1 µs": {"snapshots": [{"name": "plan", "z": 50, "every": 1e-6}]},
        "A volume of Ez every 2 µs": {"snapshots": [{"name": "all", "every": 2e-6, "fields": ["Ez"]}]},
        "A map of peaks": {"peaks": peaks},
        "Lossy ground": on_soil,
        "Graded mesh, lossy ground and a map of peaks": on_soil
        | {"domain": graded, "peaks": peaks, "duration": 0.6 * keys["duration"]},
        "Frequency-dependent soil": on_soil | {"materials": keys["materials"] | {"soil": dispersive}},
        "A strike 3 km away": {
            "channel": keys["channel"] | {"at": [3000 + width / 2, 0]},
            "duration": keys["duration"] + 10e-6,
        },
        "float64": {"precision": "float64"},
    }


def features() -> Iterator[str]:
    cases = [scenario_keys(SMALL, "layers", 1500), scenario_keys(LARGE, "layers", 250)]
    plain = [best_rate(keys, repeats=2) for keys in cases]
    yield f"One probe | {plain[0]:.0f} | {plain[1]:.0f}"
    for name in variants(cases[0]):
        shares = [
            best_rate(keys | variants(keys)[name], repeats=2) / rate
            for keys, rate in zip(cases, plain, strict=True)
        ]
        yield f"{name} | {shares[0]:.0%} | {shares[1]:.0%}"


def shapes() -> Iterator[str]:
    grids = [
        LARGE,
        (100, 100, 100),
        (211, 199, 97),
        (600, 600, 24),
        (1000, 1000, 16),
        (500, 500, 17),
        (40, 40, 1500),
        (4000, 40, 40),
        (40, 4000, 40),
    ]
    rates = {
        shape: best_rate(scenario_keys(shape, "layers", 2_000_000_000 // math.prod(shape)), repeats=3)
        for shape in grids
    }
    for shape, rate in rates.items():
        yield f"{' × '.join(map(str, shape))} | {rate:.0f} | {rate / max(rates.values()):.0%}"


def commands() -> Iterator[str]:
    maps = {"snapshots": [{"name": "plan", "z": 50, "every": 1e-7}]}
    for shape, steps in (SMALL, 100), (LARGE, 100):
        with tempfile.TemporaryDirectory() as scratch:
            file, store = Path(scratch, "city.toml"), f"{scratch}/city.zarr"
            file.write_text(tomli_w.dumps(scenario_keys(shape, "layers", steps) | maps))
            script = f"import daskem as d; d.run(d.Scenario.from_toml('{file}'), '{store}', overwrite=True)"
            timed = {
                "plan": seconds(DASKEM, "plan", str(file)),
                "run": seconds(DASKEM, "run", str(file), "-o", store, "--overwrite", repeats=2),
                "run, from Python": seconds(sys.executable, "-c", script, repeats=2),
                "resume for 2 steps": seconds(
                    DASKEM, "resume", store, "--duration", str(1.94e-8 * steps), repeats=1
                ),
                "info": seconds(DASKEM, "info", store),
                "export to NetCDF": seconds(DASKEM, "export", store, f"{scratch}/city.nc", repeats=1),
                "export to Parquet": seconds(DASKEM, "export", store, f"{scratch}/city.parquet", repeats=1),
            }
        yield from (f"{name}, {'×'.join(map(str, shape))} | {value:.1f} s" for name, value in timed.items())


def scaling() -> Iterator[str]:
    keys = scenario_keys(LARGE, "layers", 600)
    one = best_rate(keys, "--workers", "1", "--threads", "1", repeats=2)
    yield f"1 process of 1 thread | {one:.0f} | 1"
    for name, workers, threads in ("1 process of 2 threads", 1, 2), ("2 processes of 1 thread", 2, 1):
        rate = best_rate(keys, "--workers", str(workers), "--threads", str(threads), repeats=2)
        yield f"{name} | {rate:.0f} | {rate / one:.2f}"
    plain, often = (timed_run(keys, *options) for options in [(), ("--checkpoint-every", "2s")])
    each = (often.stepping_seconds - plain.stepping_seconds) / (plain.stepping_seconds // 2)
    yield f"One checkpoint | {each:.2f} s |"


def large() -> Iterator[str]:
    usual, run = (
        best_rate(scenario_keys(LARGE, "layers", 250)),
        timed_run(scenario_keys((1000, 1000, 300), "layers", 100)),
    )
    yield f"300 million cells in {run.peak_bytes / 2**30:.1f} GiB | {run.rate:.0f} | {run.rate / usual:.0%}"


def streamed() -> Iterator[str]:
    usual = best_rate(scenario_keys(LARGE, "layers", 250))
    run = timed_run(
        scenario_keys((1100, 1100, 280), "layers", 94), "--workers", "2", "--memory-limit", "1GiB"
    )
    yield f"{run.cells:,} cells in 2 workers of 1 GiB | {run.rate:.0f} | {run.rate / usual:.0%}"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, features, shapes, commands, scaling, large, streamed)}
    for chosen in sys.argv[1:] or list(parts)[:4]:
        print(f"\n{chosen}")
        for row in parts[chosen]():
            print(f"| {row} |", flush=True)
