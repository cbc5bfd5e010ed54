"""Timing whole runs through the command line."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import tomli_w

DASKEM = str(Path(sys.executable).with_name("daskem"))


class Timing(NamedTuple):
    cells: int
    steps: int
    cell_updates: int
    stepping_seconds: float
    first_step_seconds: float
    peak_bytes: int
    """Of the largest process."""

    @property
    def rate(self) -> float:
        """Millions of cell updates a second."""
        return self.cell_updates / self.stepping_seconds / 1e6


def timed_run(keys: dict, *options: str, environment: dict[str, str] | None = None) -> Timing:
    """`daskem run` on a scenario's keys, into a scratch folder."""
    with tempfile.TemporaryDirectory() as scratch:
        scenario, store = Path(scratch, "scenario.toml"), Path(scratch, "run.zarr")
        scenario.write_text(tomli_w.dumps(keys))
        command = [DASKEM, "run", str(scenario), "-o", str(store), *options]
        began, first_step, lines = time.perf_counter(), float("nan"), []
        settings = os.environ | (environment or {})
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=settings
        )
        for line in process.stdout:
            lines.append(line)
            if "step 0 of" in line.lower():
                first_step = time.perf_counter() - began
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError("".join(lines))
        found = json.loads((store / "zarr.json").read_text())["attributes"]
    return Timing(*(found[name] for name in Timing._fields[:4]), first_step, 1024 * usage.ru_maxrss)
