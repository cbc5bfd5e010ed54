"""The group `fields`, and the fields of any checkpoint."""

import shutil
import signal

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client

import daskem
from daskem.analytic import exact_fields
from daskem.constants import Z0
from daskem.errors import DamagedStoreError, DaskemError, StoreError
from daskem.fdtd.grid.yee import FIELDS, Region
from daskem.fdtd.model import build_model
from daskem.fdtd.state import BlockState
from daskem.io import Location
from daskem.runtime.driver import Attempt
from daskem.store import field_layout
from daskem.store.field_layout import FieldLayout
from daskem.store.final_checkpoint import FinalCheckpoint
from tests.scenarios import SOIL, town
from tests.stepping import assert_same_bits, whole_grid

TOWN = town(**SOIL, snapshots=[{"name": "plan", "z": 33, "every": "0.25 us"}])


@pytest.fixture(scope="module")
def quiet():
    """Options for a worker in this process, with chunks so small that blocks hold some and share others."""
    settings = {"processes": False, "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with (
        pytest.MonkeyPatch.context() as patch,
        Client(n_workers=1, threads_per_worker=2, **settings) as client,
    ):
        patch.setattr(field_layout, "CHUNK_BYTES", 8000)
        yield {"scheduler": client, "threads": 1, "progress": False}


@pytest.fixture(scope="module")
def finished(quiet, tmp_path_factory):
    daskem.run(TOWN, path := tmp_path_factory.mktemp("finished") / "run", **quiet)
    return path


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_xarray_alone_reads_the_exact_field_from_hdfs(new_url):
    channel = {
        "at": [3, -4],
        "model": "mtle",
        "speed": 1.5e8,
        "height": 3000,
        "decay": 2000,
        "current": {"kind": "heidler", "amplitude": "10 kA", "tau1": "1 us", "tau2": "20 us", "n": 2},
    }
    scenario = daskem.Scenario(
        duration="1.3 us",
        domain={"size": [300, 260, 150], "cell": 5},
        channel=channel,
        probes=[{"name": "street", "at": [100, 0]}],
    )
    daskem.run(scenario, url := new_url("webhdfs"), blocks=2, progress=False)
    fields = xr.open_zarr(url, group="fields")
    assert sorted(fields.data_vars) == list(FIELDS)
    assert (fields.Ez.dims, fields.Ez.units) == (("x_node", "y_node", "z_centre"), "V/m")
    assert (fields.Hy.dims, fields.Hy.units) == (("x_centre", "y_node", "z_centre"), "A/m")
    for name in FIELDS:
        found = fields[name][::12, ::13, ::10].compute(scheduler="synchronous")
        points = np.stack(np.meshgrid(*(found[axis] for axis in found.dims), indexing="ij"), axis=-1)
        is_clear = np.hypot(points[..., 0] - 3, points[..., 1] + 4) > 50
        exact = exact_fields(scenario.channel, points[is_clear], found.attrs["time"])._asdict()
        size = np.sqrt(sum(exact[name[0] + axis] ** 2 for axis in "xyz"))
        assert np.max(abs(found.values[is_clear] - exact[name]) / size) < 0.02, name


def test_they_are_the_solvers_own_values_in_si_units(finished):
    model, fields = build_model(TOWN), daskem.open_fields(finished)
    state, _ = whole_grid(model).advance(tuple, 0, model.steps)
    words = state.values[state.field_indices(len(model.grid.z.nodes))]
    for component, name in enumerate(FIELDS):
        assert isinstance(fields[name].data, da.Array) and fields[name].data.npartitions > 4
        index = [
            np.searchsorted(axis.positions(dimension.endswith("centre")), fields[dimension])
            for axis, dimension in zip(model.grid.axes, fields[name].dims, strict=True)
        ]
        expected = words[:, :, component][np.ix_(*index)] / np.float32(Z0 if component >= 3 else 1)
        np.testing.assert_array_equal(fields[name], expected, strict=True)
    assert fields.x_node[[0, -1]].values.tolist() == [-120, 120]
    assert fields.Ex.time - fields.Hx.time == pytest.approx(model.grid.dt / 2)
    at = {"x_centre": 55, "y_centre": 35, "z_centre": [-0.1, 35, 75]}
    assert fields.solid.sel(at, method="nearest").values.tolist() == [1, 2, 0]
    assert "fields" not in daskem.open_results(finished)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_any_bits_come_back_under_other_blocks(precision, quiet, tmp_path):
    model, store = build_model(TOWN.replace(precision=precision)), Location(tmp_path)
    state, chance = whole_grid(model).at_rest(), np.random.default_rng(0)
    # Every size of number, down to those that dividing by Z₀ makes subnormal or zero.
    limits = np.finfo(precision)
    exponents = chance.uniform(np.log2(limits.smallest_subnormal) - 2, 60, len(state.values))
    state.values[:] = chance.choice([-1, 1], len(exponents)) * 2**exponents
    rows, columns = state.region.shape
    blocks = [Region(0, 20, 0, 17), Region(0, 20, 17, columns), Region(20, rows, 0, columns)]
    checkpoint = FinalCheckpoint.over(FieldLayout.of(model), 1, store / "rest", store)
    for number, block in enumerate(blocks):
        checkpoint.save(number, state.crop(block))
    for number in range(len(blocks)):
        checkpoint.finish(model, blocks, number)
    checkpoint.close()
    for wanted in (state.region, Region(9, 25, 3, 15)):
        expected = state.crop(wanted)
        found = BlockState.packed(wanted, np.full_like(expected.flat(), np.nan), expected.sizes)
        for piece in checkpoint.load(wanted):
            found.copy_from(piece)
        assert found.values.tobytes() == expected.flat().tobytes()


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"blocks": (2, 2), "mode": "streamed"}, {"blocks": 3}),
        ({"blocks": 2}, {"blocks": 3, "mode": "streamed"}),
    ],
    ids=["streamed first", "streamed last"],
)
def test_an_extension_has_the_files_of_an_unbroken_run(first, then, finished, quiet, tmp_path, caplog):
    short = daskem.run(TOWN.replace(duration="0.8 us"), tmp_path, **first, **quiet)
    earlier = daskem.open_fields(tmp_path)
    with caplog.at_level("INFO", "daskem"):
        extended = daskem.resume(tmp_path, TOWN, **then, **quiet | {"progress": True})
    assert f"Step {short.attrs['steps']} of" in caplog.text
    assert_same_bits(extended.load(), daskem.open_results(finished).load())
    assert files_in(tmp_path / "fields") == files_in(finished / "fields")
    [remainders], [expected] = (list(run.glob(".checkpoints/data/*")) for run in (tmp_path, finished))
    assert files_in(remainders) == files_in(expected)
    with pytest.raises(StoreError, match="was replaced"):
        earlier.Ez.load()


def test_a_finished_store_holds_its_state_once(quiet, tmp_path):
    scenario = town("pec", snapshots=[], peaks=[], duration="2 us")
    daskem.run(scenario, tmp_path, blocks=2, steps_per_exchange=10, checkpoint_every=1e-6, **quiet)
    fields = daskem.open_fields(tmp_path)
    rest = sum(map(len, files_in(tmp_path / ".checkpoints").values()))
    assert rest < 0.1 * sum(field.nbytes for field in fields.data_vars.values())


def test_an_unfinished_run_shows_its_newest_checkpoint(finished, quiet, tmp_path, monkeypatch):
    expected = daskem.open_fields(finished).load()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Attempt, "_batch_end", lambda _: signal.raise_signal(signal.SIGINT) or expected.step)
        daskem.run(TOWN.replace(duration="2 us"), tmp_path, blocks=(2, 2), **quiet)
    monkeypatch.setattr("daskem.store.fields.CHUNK_BYTES", 50_000)
    fields = daskem.open_fields(tmp_path)
    assert isinstance(fields.Hx.data, da.Array)
    xr.testing.assert_identical(fields.compute(), expected)
    daskem.resume(tmp_path, **quiet)
    with pytest.raises(StoreError, match="was replaced"):
        fields.Hx.load()


def test_damaged_fields_are_an_error_and_an_extension_does_without(finished, quiet, tmp_path, caplog):
    path = shutil.copytree(finished, tmp_path / "run")
    chunk = path / "fields/Hy/c/1/1/0"
    chunk.write_bytes(chunk.read_bytes()[::-1])
    for call in (lambda: daskem.open_fields(path).load(), lambda: daskem.resume(path, **quiet)):
        with pytest.raises(DamagedStoreError, match="fields/Hy/c/1/1/0 is corrupt"):
            call()
    extended = daskem.resume(path, duration="1.3 us", **quiet)
    assert "is damaged" in caplog.text
    expected = daskem.open_results(finished)["probes"].Hy
    np.testing.assert_array_equal(extended["probes"].Hy[: len(expected)], expected)
    assert np.isfinite(daskem.open_fields(path).Hy).all()


def test_a_store_and_its_results_are_not_confused(finished, tmp_path):
    daskem.export_results(finished, tmp_path / "probes.csv")
    daskem.export_results(results := daskem.open_results(finished), tmp_path / "same.csv")
    assert (tmp_path / "probes.csv").read_bytes() == (tmp_path / "same.csv").read_bytes()
    with pytest.raises(DaskemError, match="a path or a URL, not a DataTree"):
        daskem.open_fields(results)


def test_a_store_with_no_fields_says_why(finished, quiet, tmp_path):
    path = shutil.copytree(finished, tmp_path / "run")
    shutil.rmtree(path / ".checkpoints")
    assert abs(daskem.open_fields(path).Ez).max() > 100
    shutil.rmtree(path / "fields")
    assert daskem.resume(path, **quiet).attrs["status"] == "complete"
    with pytest.raises(DaskemError, match="no checkpoint"):
        daskem.open_fields(path)
