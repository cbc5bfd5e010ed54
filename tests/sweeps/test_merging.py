"""Cases whose outputs differ."""

import numpy as np
import xarray as xr

from daskem.io import Location
from daskem.store.result_store import ResultStore
from daskem.sweeps.definition import Sweep
from daskem.sweeps.merging import merge_cases
from tests.scenarios import town


def series(name, values):
    labels = {"time": np.linspace(0, 1, len(values)), "probe": np.array(["pole"], object)}
    return xr.Dataset({name: (("time", "probe"), np.array(values, float)[:, None])}, labels).chunk()


def merged(folder, group, *cases):
    sweep = Sweep(town(), {"channel.speed": [1e8, 2e8]})
    counts = xr.Dataset(attrs={"cells": 0, "steps": 1, "stepping_seconds": 0})
    runs = {n: xr.DataTree.from_dict({"/": counts} | case) for n, case in enumerate(cases)}
    store = ResultStore(Location(folder), has_fields=False)
    with store.lease:
        merge_cases(store, sweep, (), runs)
    return xr.open_zarr(str(store.next.location), group=group).squeeze("probe")


def test_a_group_that_a_case_lacks_is_nan_there(tmp_path):
    bare = {"voltages": series("V", [0, 1])}
    found = merged(tmp_path, "arresters", bare, bare | {"arresters": series("energy", [0, 2])})
    np.testing.assert_array_equal(found.energy, [[np.nan, np.nan], [0, 2]])


def test_flashed_stays_0_or_1_at_another_time_step(tmp_path):
    cases = ({"insulators": series("flashed", values)} for values in ([0, 0, 1], [0, 0, 0, 1, 1, 1]))
    found = merged(tmp_path, "insulators", *cases)
    np.testing.assert_array_equal(found.flashed, [[0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1]])
