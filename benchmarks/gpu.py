"""Check the GPU against the CPU, then time it: python benchmarks/gpu.py"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from city import scenario_keys
from runs import timed_run

import daskem
from daskem.errors import DaskemError

TOLERANCE = 1e-4
CHECKED_SHAPE, CHECKED_STEPS = (120, 120, 60), 400
# The grid with 10-cell layers whose region of interest is run, the steps, and the target in Mcells/s.
TIMED = [((300, 300, 152), 20_000, 20_000), ((768, 768, 384), 3_000, 33_000)]
MAPS = {
    "snapshots": [{"name": "street", "z": 15, "every": "2.5 us"}],
    "peaks": [{"name": "street", "z": 15, "fields": ["E", "H", "dHdt"]}],
}


def largest_difference(shape: tuple[int, int, int], steps: int) -> float:
    """Between the devices, over probes and maps, as a fraction of the peak of E or H there."""
    scenario = daskem.Scenario.from_dict(scenario_keys(shape, "open", steps) | MAPS)
    with tempfile.TemporaryDirectory() as scratch:
        gpu, cpu = (
            daskem.run(scenario, Path(scratch, device), device=device, progress=False).load()
            for device in ("cuda", "cpu")
        )
    differences = []
    for group in cpu.groups:
        expected = {name: variable.values for name, variable in cpu[group].data_vars.items()}
        for name, values in expected.items():
            peak = max(np.abs(other).max() for kin, other in expected.items() if kin[0] == name[0])
            differences.append(np.abs(gpu[group][name].values - values).max() / peak)
    return float(np.max(differences))


def main() -> None:
    difference = largest_difference(CHECKED_SHAPE, CHECKED_STEPS)
    print(
        f"The GPU differs from the CPU by {difference:.1e} of peak; the limit is {TOLERANCE:g}.", flush=True
    )
    if not difference <= TOLERANCE:
        sys.exit(1)
    for shape, steps, target in TIMED:
        timing = timed_run(scenario_keys(shape, "open", steps), "--device", "cuda", "--workers", "1")
        print(
            f"{timing.cells / 1e6:.1f} million cells: {timing.rate:,.0f} Mcells/s (target on an H100: "
            f"{target:,}), first step after {timing.first_step_seconds:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    try:
        main()
    except DaskemError as error:
        sys.exit(str(error))
