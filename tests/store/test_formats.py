"""A store of each released format opens whole, and resumes."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import xarray as xr

import daskem
from daskem.errors import DamagedStoreError, RunError
from daskem.store.result_store import FORMAT
from tests.stepping import assert_same_bits

RELEASED = sorted(Path(__file__).parent.glob("format-*.zip"))


@pytest.fixture
def first_format(tmp_path):
    shutil.unpack_archive(RELEASED[0], tmp_path / "old.zarr")
    return tmp_path / "old.zarr"


@pytest.mark.parametrize("number", range(1, len(RELEASED) + 1))
def test_a_released_store_opens_and_extends(number, tmp_path, caplog):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{number}.zip"), old := tmp_path / "old.zarr")
    stored = daskem.open_results(old).load()
    assert (stored.attrs["format"], stored.attrs["status"]) == (number, "complete")
    assert set(stored) == {"probes", "voltages", "currents", "snapshots", "peaks"}
    assert all(variable.notnull().all() for node in stored.subtree for variable in node.data_vars.values())
    fields = daskem.open_fields(old).load()
    assert fields.step == stored.attrs["steps"]
    assert all(np.isfinite(field).all() and abs(field).max() > 0 for field in fields.data_vars.values())

    longer = daskem.Scenario.from_dict(stored.attrs["scenario"]).replace(duration="150 ns")
    with caplog.at_level("INFO", "daskem"):
        extended = daskem.resume(old, longer)
    # Format 1 meshed buildings differently.
    assert ("starts again from step 0" if number == 1 else f"Step {stored.attrs['steps']} of") in caplog.text
    for node in daskem.run(longer, tmp_path / "new.zarr").subtree:
        for name, expected in node.data_vars.items():
            # The stored steps may come from another processor.
            tolerance = 1e-4 * float(abs(expected).max())
            np.testing.assert_allclose(extended[node.path][name], expected, rtol=0, atol=tolerance)
    assert extended.attrs["format"] == FORMAT
    for name, expected in daskem.open_fields(tmp_path / "new.zarr").data_vars.items():
        found = xr.open_zarr(old, group="fields")[name]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * float(abs(expected).max()))


def test_damage_to_a_coordinate_with_no_checksum_is_no_raw_error(first_format):
    for key in ("probes/time/c/0", "probes/probe/c/0", "probes/x/c/0", "peaks/plan/z/c"):
        sound = (chunk := first_format / key).read_bytes()
        chunk.unlink()
        with pytest.raises(DamagedStoreError, match=f"{key} is missing"):
            daskem.open_results(first_format)
        chunk.write_bytes(sound[:-3])
        with pytest.raises(DamagedStoreError, match="coordinate"):
            daskem.open_results(first_format)
        chunk.write_bytes(sound)


def test_an_overwrite_of_format_1_deletes_its_files_and_no_others(first_format):
    scenario = daskem.Scenario.from_dict(daskem.open_results(first_format).attrs["scenario"])
    (first_format / "peaks/plan/figure.png").write_text("mine")
    daskem.run(scenario.replace(peaks=[], snapshots=[]), first_format, overwrite=True, progress=False)
    assert [path.name for path in (first_format / "peaks").rglob("*")] == ["plan", "figure.png"]
    assert not (first_format / "snapshots").exists()


def test_a_complete_run_on_an_older_mesh_is_left_as_it_is(first_format):
    files = {path: path.read_bytes() for path in first_format.rglob("*") if path.is_file()}
    assert daskem.resume(first_format, progress=False).attrs["format"] == 1
    assert {path: path.read_bytes() for path in files} == files


@pytest.mark.parametrize("status", ["complete", "running"])
def test_results_on_an_older_mesh_stay_until_the_new_ones_are_whole(first_format, monkeypatch, status):
    before = daskem.open_results(first_format).load()
    root = first_format / "zarr.json"
    root.write_text(root.read_text().replace('"complete"', f'"{status}"'))
    duration = {"duration": "150 ns"} if status == "complete" else {}
    with monkeypatch.context() as patch:
        patch.setattr("daskem.runtime.driver.drive", Mock(side_effect=RunError("stopped")))
        with pytest.raises(RunError, match="stopped"):
            daskem.resume(first_format, progress=False, **duration)
    assert_same_bits(daskem.open_results(first_format).load(), before)
    assert daskem.open_fields(first_format).step == before.attrs["steps"]

    results = daskem.resume(first_format, progress=False).load()
    assert (results.attrs["format"], results.attrs["status"]) == (FORMAT, "complete")
    fresh = daskem.run(daskem.Scenario.from_dict(results.attrs["scenario"]), root.parent.parent / "new")
    assert_same_bits(results, fresh.load())
    xr.testing.assert_identical(
        daskem.open_fields(first_format), daskem.open_fields(root.parent.parent / "new")
    )
    assert len(list(first_format.glob(".checkpoints/data/*"))) == 1
