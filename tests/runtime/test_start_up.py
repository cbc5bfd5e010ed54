"""A job imports only the slow libraries that it needs."""

import subprocess
import sys

import pytest

import daskem

CHANNEL = {"at": [0, -20], "current": {"kind": "rachidi", "stroke": "subsequent"}}
LINE = {"name": "feeder", "kind": "line", "route": [[-200, 30], [200, 30]], "span": 200}
ON_A_GRID = {"domain": {"size": [60, 60, 40], "cell": 10}, "probes": [{"name": "a", "at": [20, 20], "z": 2}]}
WITH_NO_GRID = {
    "domain": {"size": [440, 120, 40], "cell": 2},
    "wires": [LINE | {"conductors": [{"height": 10, "radius": 0.005}]}],
    "voltages": [{"name": "phase", "path": [[20, 30, 0], [20, 30, 10]]}],
}
PROGRAM = """
import sys
from daskem.cli import app
app(["run", "job.toml", "-o", "job.zarr"], standalone_mode=False)
print(*sys.modules)
"""


@pytest.mark.parametrize(("keys", "unneeded"), [(ON_A_GRID, {"dask.array"}), (WITH_NO_GRID, {"dask"})])
def test_a_short_run_leaves_out_what_it_does_not_need(tmp_path, keys, unneeded):
    daskem.Scenario(duration="0.3 us", channel=CHANNEL, **keys).to_toml(tmp_path / "job.toml")
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert {"zarr", "bokeh", "pandas", "pyarrow", "xarray", *unneeded} & set(done.stdout.split()) == {"zarr"}
