"""Runs whose probes are read from several grids."""

import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest

import daskem
from daskem.errors import RunError
from daskem.fdtd.grid.mesh import Fine, LocalMesh
from daskem.fdtd.grid.yee import FIELDS
from daskem.fdtd.local_grids import local_models
from daskem.fdtd.model import build_model
from daskem.runtime import driver
from daskem.runtime.driver import Attempt
from tests.local_grids import MESH, TOWN, use_mesh
from tests.stepping import assert_same_bits, series

QUIET = {"threads": 1, "progress": False}


@pytest.fixture(scope="module", autouse=True)
def with_local_grids():
    with pytest.MonkeyPatch.context() as patch:
        use_mesh(patch)
        yield


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return daskem.run(TOWN, tmp_path_factory.mktemp("unbroken") / "run", **QUIET).load()


@pytest.fixture
def first_steps(monkeypatch):
    """The step from which each grid is stepped, in order."""
    steps, finish = [], Attempt.finish
    monkeypatch.setattr(
        Attempt, "finish", lambda self, report: steps.append(self.step) or finish(self, report)
    )
    return steps


def test_each_probe_is_its_own_grids_at_the_base_grids_times(unbroken):
    probes, longer = unbroken["probes"].ds, TOWN.replace(duration="1 us")
    assert probes.probe.values.tolist() == ["roof", "open", "line_0", "line_1"]
    np.testing.assert_array_equal(probes.time, np.arange(unbroken.attrs["steps"]) * unbroken.attrs["dt"])
    meshes = [MESH.local[1].mesh, replace(MESH, local=()), MESH.local[0].mesh]
    for mesh, columns in zip(meshes, [[0], [1], [2, 3]], strict=True):
        alone = series(build_model(longer, mesh=mesh))
        for field, column in np.broadcast(np.array(FIELDS)[:, None], columns):
            values = alone["probes"][field][:, column]
            for name, own in (field, values), (f"d{field}dt", np.gradient(values, alone["time"])):
                expected = np.interp(probes.time, alone["time"], own)
                assert np.abs(expected).max() > 0
                np.testing.assert_allclose(probes[name][:-1, column], expected[:-1], 0, 1e-9 * abs(own).max())
    assert [name[:6] for name in unbroken.attrs["auxiliary"]] == ["local-"] * 2


@pytest.mark.parametrize("kind", ["local", "hdfs"])
def test_a_run_stopped_in_a_local_grid_resumes_there_in_other_blocks(
    unbroken, new_url, kind, first_steps, monkeypatch
):
    def stop_the_second(attempt):
        if len(first_steps) == 2:
            signal.raise_signal(signal.SIGINT)
        return 20 if len(first_steps) == 2 else attempt.model.steps

    url = new_url(kind)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="and 1 other grid"):
        patch.setattr(Attempt, "_batch_end", stop_the_second)
        daskem.run(TOWN, url, **QUIET)
    assert daskem.open_results(url)["probes"].ds.Ez.isnull().all()
    # Short batches, so that the base grid reads the local ones in several ranges.
    resumed = daskem.resume(url, blocks=(2, 1), steps_per_exchange=9, mode="streamed", **QUIET)
    assert first_steps == [0, 0, 20, 0]
    assert_same_bits(resumed.load(), unbroken)


def test_workers_step_local_grids_side_by_side(unbroken, run, monkeypatch):
    def note_the_workers(model, store, pool, interrupts):
        workers.append(pool.resources.addresses)
        return drive(model, store, pool, interrupts)

    workers, drive = [], driver.drive
    monkeypatch.setattr(driver, "drive", note_the_workers)
    assert_same_bits(run(TOWN), unbroken)
    assert sorted(workers[0] + workers[1]) == sorted(workers[2])


def test_an_extension_goes_on_in_each_grid_and_repeats_a_damaged_one(unbroken, tmp_path, first_steps):
    short = daskem.run(TOWN.replace(duration="0.5 us"), tmp_path / "run", **QUIET).attrs
    (_, kept), (damaged, _) = short["auxiliary"].items()
    (tmp_path / "run/.auxiliary" / damaged / "probes/Ez/c/0/0").write_bytes(b"lost")
    (tmp_path / "run/.auxiliary/local-unused").mkdir()
    assert_same_bits(daskem.resume(tmp_path / "run", TOWN, **QUIET).load(), unbroken)
    assert first_steps[3:] == [kept["steps"], 0, short["steps"]]
    assert {path.name for path in (tmp_path / "run/.auxiliary").iterdir()} == short["auxiliary"].keys()


def test_a_run_is_cut_short_after_its_local_grids_have_ended(unbroken, tmp_path, monkeypatch, first_steps):
    def stop_the_base(model, store, *rest):
        if not store.owner:
            raise KeyboardInterrupt
        return drive(model, store, *rest)

    drive = driver.drive
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(driver, "drive", stop_the_base)
        daskem.run(TOWN.replace(duration="1 us"), tmp_path / "run", **QUIET)
    assert_same_bits(daskem.resume(tmp_path / "run", TOWN, **QUIET).load(), unbroken)
    assert len(first_steps) == 3, "no local grid is stepped twice"


def test_a_probe_may_lie_under_the_base_grids_soil():
    deep = TOWN.changed({"probes[0].z": -300})
    local = replace(MESH.local[1].mesh, soil=(Fine(-310, 0, 20),))
    model = build_model(deep, mesh=replace(MESH, local=(LocalMesh(local, ("roof",)),)))
    bottoms = [each.grid.z.nodes[each.grid.z.inner.start] for each in (*local_models(model), model)]
    assert bottoms[0] < -300 < bottoms[1]


def test_the_disk_must_hold_every_grid(tmp_path, monkeypatch):
    room = daskem.plan(TOWN.changed({"domain.accuracy": None, "domain.cell": 20}), threads=1).disk // 2
    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": room}))
    with pytest.raises(RunError, match="of disk"):
        daskem.run(TOWN, tmp_path / "run", **QUIET)
