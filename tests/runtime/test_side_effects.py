"""What a run does to the program that calls it."""

import copy
import json
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import LocalCluster

import daskem
from daskem.errors import DaskemError, RunError, StoreError
from daskem.fdtd.memory import MemoryEstimate
from daskem.fdtd.model import build_model
from daskem.io import Location
from daskem.options import RunOptions
from daskem.runtime import driver, launch
from daskem.runtime.driver import Attempt
from daskem.runtime.pool import open_pool
from daskem.store import layout
from daskem.store.status import status_rows
from daskem.sweeps import cases
from tests.scenarios import town
from tests.stepping import assert_same_bits, whole_grid

BRIEF = town(duration="0.6 us", snapshots=[], peaks=[])
UNGUARDED = """
import daskem
from tests.scenarios import town

try:
    daskem.run(town(), "run.zarr", workers=1)
except daskem.DaskemError as error:
    print(error)
"""


def test_a_local_cluster_leaves_no_settings_or_threads_behind(monkeypatch):
    def loops():
        return {thread for thread in threading.enumerate() if thread.name == "IO loop"}

    def settings():
        return dict(os.environ), copy.deepcopy(dask.config.get("distributed"))

    for name in ("OMP_NUM_THREADS", "MALLOC_ARENA_MAX", "PYTHONHASHSEED"):
        monkeypatch.delenv(name, raising=False)
    before, earlier_loops = settings(), loops()
    with open_pool(RunOptions(workers=1), lambda _: None) as pool:
        assert list(pool.client.run(os.getenv, "MALLOC_ARENA_MAX").values()) == ["1"]
        assert settings() == before
    assert settings() == before
    assert loops() <= earlier_loops


def test_a_script_with_no_main_guard_is_told_so(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert 'if __name__ == "__main__":' in done.stdout
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "run.zarr").exists()


def test_an_interrupt_in_the_last_steps_still_stops_the_script(client, tmp_path, monkeypatch):
    monkeypatch.setattr(
        Attempt, "_batch_end", lambda at: signal.raise_signal(signal.SIGINT) or at.model.steps
    )
    with pytest.raises(KeyboardInterrupt):
        daskem.run(BRIEF, tmp_path, scheduler=client)
    assert daskem.open_results(tmp_path).attrs["status"] == "complete"


def test_shielding_resumes_in_its_second_half(run, client, tmp_path, monkeypatch):
    def stop_the_second(model, store, pool, interrupts):
        interrupts.received = None if len(model.scene.buildings.name) else signal.SIGINT
        return drive(model, store, pool, interrupts)

    scenario, drive = BRIEF.replace(peaks=[{"name": "street", "z": 12, "shielding": True}]), driver.drive
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(driver, "drive", stop_the_second)
        daskem.run(scenario, tmp_path / "run", scheduler=client)
    resumed = daskem.resume(tmp_path / "run", scheduler=client)
    assert_same_bits(resumed, run(scenario))
    assert resumed.attrs["checkpoint_step"] == resumed.attrs["steps"]
    assert dict(status_rows(Location(tmp_path / "run")))["Status"] == "complete"


def test_a_missing_scenario_file_is_named(tmp_path):
    with pytest.raises(DaskemError, match="from_toml"):
        daskem.run("city.toml", tmp_path)


@pytest.mark.parametrize(
    "options", [{"blocks": ()}, {"blocks": (1, 2, 3)}, {"blocks": (1, None)}, {"overwrite": "no"}], ids=str
)
def test_options_that_could_be_misread_are_refused(options):
    with pytest.raises(DaskemError, match=next(iter(options))):
        RunOptions(**options)


def test_the_shortest_run_can_be_read(run):
    probes = run(BRIEF.replace(duration=1e-15))["probes"]
    assert probes.time[-1] >= 1e-15
    assert np.isfinite(probes.dEzdt).all()


def test_a_relative_path_is_the_clients(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    daskem.run(town(duration="1 us"), "run", scheduler=client)
    assert daskem.open_results(tmp_path / "run")["peaks/street"].E.max() > 100


def test_a_summary_takes_a_selection(run):
    results = run(BRIEF)
    one = daskem.summarise(results["probes"].to_dataset()[["Ex", "Ez"]].sel(probe="street"))
    expected = daskem.summarise(results).sel(probe="street", field=["Ex", "Ez"])
    np.testing.assert_array_equal(one.peak, expected.peak)
    with pytest.raises(DaskemError, match="no waveforms"):
        daskem.summarise(results.to_dataset())


def test_strided_frames_are_not_all_held_whole(monkeypatch):
    def advance():
        tracemalloc.start()
        try:
            return solver.advance(tuple, 0, model.steps)[1].patches, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def by_frame(patches):
        return [patch.values for patch in sorted(patches, key=lambda patch: (patch.variable, patch.frame))]

    model = build_model(town(snapshots=[{"name": "sparse", "every": "0.02 us", "stride": 5}], peaks=[]))
    solver = whole_grid(model)
    solver.compile()
    expected, unbroken = advance()
    monkeypatch.setattr("daskem.fdtd.monitors.snapshots.CAPTURED_VALUES", 50_000)
    found, broken_off = advance()
    np.testing.assert_array_equal(by_frame(found), by_frame(expected))
    assert broken_off < unbroken / 3
    assert MemoryEstimate(model).skipped_bytes == 4 * 6 * ((21 + 2) * (16 + 2) * (11 + 5) - 5 * 4 * 3)


def test_runs_side_by_side_leave_warnings_on(monkeypatch):
    monkeypatch.setattr("zarr.consolidate_metadata", time.sleep)
    filters = list(warnings.filters)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(layout.consolidate, [0.05, 0.1]))
    assert warnings.filters == filters


def test_a_file_that_vanishes_is_left_out_of_the_disk_check(tmp_path):
    (tmp_path / "kept").write_bytes(b"abc")
    (tmp_path / "gone").symlink_to(tmp_path / "nowhere")
    assert launch.bytes_in(tmp_path) == 3


def test_a_lost_scheduler_is_a_clear_error(tmp_path, monkeypatch):
    def stop_the_scheduler(_):
        cluster.sync(cluster.scheduler.close)
        return 10

    monkeypatch.setattr(Attempt, "_batch_end", stop_the_scheduler)
    monkeypatch.setattr("daskem.runtime.cluster.CONNECT_SECONDS", 1)
    settings = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **settings) as cluster,
        pytest.raises(RunError, match="scheduler was lost"),
    ):
        daskem.run(BRIEF, tmp_path, scheduler=cluster.scheduler_address)
    assert daskem.open_results(tmp_path).attrs["status"] == "failed"


def test_a_sweep_spares_a_run_made_while_it_waited_for_workers(client, tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "check_fits", lambda *_: daskem.run(BRIEF, tmp_path, scheduler=client))
    with pytest.raises(StoreError, match="already holds"):
        daskem.sweep(BRIEF, tmp_path, {"channel.speed": [1e8]}, scheduler=client)
    assert daskem.open_results(tmp_path).attrs["status"] == "complete"


def test_a_sweep_warns_and_does_not_continue_on_a_changed_map(client, tmp_path, monkeypatch, caplog):
    def sweep(height):
        ring = [[121.5, 31.2], [121.5004, 31.2], [121.5004, 31.2004], [121.5, 31.2]]
        house = {"type": "Polygon", "coordinates": [ring]}
        features = [{"type": "Feature", "geometry": house, "properties": {"height": height}}]
        (file := tmp_path / "map.geojson").write_text(
            json.dumps({"type": "FeatureCollection", "features": features})
        )
        scenario = BRIEF.replace(buildings=[{"file": str(file), "material": "concrete"}])
        daskem.sweep(scenario, tmp_path / "sweep", {"domain.boundary": ["open"]}, scheduler=client)

    monkeypatch.setattr(cases, "diagnose", lambda _: ["Take care."])
    monkeypatch.setattr(driver, "drive", lambda *_: sys.exit())
    for _ in range(2):
        with pytest.raises(SystemExit):
            sweep(30)
    assert "Case 1: Take care." in caplog.text
    with pytest.raises(DaskemError, match="have changed since"):
        sweep(60)


def test_a_run_given_too_long_can_be_ended_sooner(run, client, tmp_path, monkeypatch):
    scenario, path = town(snapshots=[{"name": "plan", "z": 33, "every": "0.25 us"}]), tmp_path / "long"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Attempt, "_batch_end", lambda _: signal.raise_signal(signal.SIGINT) or 37)
        daskem.run(scenario.replace(duration="1.2 ms"), path, scheduler=client)
    with pytest.raises(DaskemError, match="already at"):
        daskem.resume(path, duration="0.5 us", scheduler=client)
    assert_same_bits(daskem.resume(path, duration="1.2 us", scheduler=client), run(scenario))


def test_open_results_never_show_the_run_that_replaced_theirs(client, tmp_path):
    first = daskem.run(BRIEF, tmp_path, scheduler=client)
    daskem.resume(tmp_path, duration="0.7 us", scheduler=client)
    assert np.abs(first["probes"].Ez).max() > 100
    daskem.run(BRIEF.changed({"channel.speed": 1e8}), tmp_path, scheduler=client, overwrite=True)
    with pytest.raises(StoreError, match="was replaced"):
        first["probes"].Ez.load()
