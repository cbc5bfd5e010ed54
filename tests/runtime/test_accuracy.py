"""Runs with no stated cell: their errors, their estimates, and their refinement."""

import numpy as np
import pytest
import xarray as xr

import daskem
from daskem.errors import RunError
from daskem.fdtd.meshing import demands
from daskem.runtime import driver
from workflows import accuracy, accuracy_cases

BARE = daskem.Scenario(
    duration="1.2 us",
    domain={"size": [160, 120, 60]},
    channel={"at": [-40, -10], "current": {"kind": "rachidi", "stroke": "first"}},
    probes=[{"name": "a", "at": [31, 17], "z": 3}],
)
QUIET = {"threads": 1, "progress": False}


def true_error(results, probe="a"):
    found = results["probes"].ds.sel(probe=probe).load()
    exact = daskem.analytic.exact_fields(BARE.channel, [float(found[axis]) for axis in "xyz"], found.time)
    off, size = (
        np.hypot.reduce(
            [share * found[f"E{axis}"].values - getattr(exact, f"E{axis}") for axis in "xyz"]
        ).max()
        for share in (1, 0)
    )
    return off / size


@pytest.fixture
def too_coarse(monkeypatch):
    """A mesher that puts too few cells between the channel and a probe."""
    monkeypatch.setattr(demands, "CELLS_TO_A_LINE", 1.5)
    return BARE.changed({"probes[0].at": [-12, 3], "domain.accuracy": 0.03})


@pytest.mark.parametrize("seed", [1, 7])
def test_derivatives_of_a_fast_current_and_of_one_that_jumps_are_within_the_accuracy(tmp_path, seed):
    outcome = accuracy.outcome_of(accuracy.derivatives(seed), tmp_path, threads=1)
    assert outcome.errors.max() < 0.02
    assert outcome.estimates.max() <= 0.02


def test_probes_on_a_hill_are_within_the_accuracy(tmp_path):
    pytest.importorskip("rasterio")
    outcome = accuracy.outcome_of(accuracy_cases.hill(5, tmp_path), tmp_path, threads=1)
    assert (outcome.errors < outcome.estimates).all()
    assert outcome.estimates.max() <= 0.02


def test_an_extension_has_the_estimates_of_a_whole_run_and_a_map_s_follow_its_errors(tmp_path):
    scenario = BARE.changed(
        {
            "domain.accuracy": 0.08,
            "probes": [*BARE.to_dict()["probes"], {"name": "on", "at": [-40, -10], "z": 20}],
            "snapshots": [{"name": "plan", "z": 10, "every": "0.5 us", "fields": ["Hx", "Hy"]}],
        }
    )
    whole = daskem.run(scenario, tmp_path / "whole.zarr", **QUIET).load()
    daskem.run(scenario.changed({"duration": "0.9 us"}), tmp_path / "parts.zarr", **QUIET)
    extended = daskem.resume(tmp_path / "parts.zarr", scenario, **QUIET).load()
    for group in "probes", "snapshots/plan":
        xr.testing.assert_equal(whole[group].to_dataset(), extended[group].to_dataset())

    errors = daskem.summarise(whole).error.sel(field="Ez")
    assert true_error(whole) < errors.sel(probe="a") < 0.08
    assert np.isinf(errors.sel(probe="on")) and "cannot converge" in whole.attrs["accuracy_notes"][0]
    plan = whole["snapshots/plan"].ds
    distance = np.hypot(plan.x + 40, plan.y + 10)
    assert plan.H_error.where(distance > 40).median() < 0.01
    assert plan.H_error.where(distance < 8).median() > 0.05
    assert [each.get_gid() for each in daskem.plot.waveforms(whole, "a", "Ez").axes[0].collections] == [
        "error"
    ]
    assert "Estimated error" in daskem.plot.field(whole, field="H_error").axes[1].get_ylabel()


def test_a_miss_is_refined_and_a_failed_refinement_loses_nothing(tmp_path, too_coarse, monkeypatch):
    refined = daskem.run(too_coarse, tmp_path / "whole.zarr", **QUIET).load()
    assert refined.attrs["mesh"]["scale"] < 1 and "next_mesh" not in refined.attrs
    assert true_error(refined) < 0.03 and refined.attrs["estimated_error"] <= 0.03

    drive = driver.drive

    def fail_after_finer_steps(model, *others):
        seconds = drive(model, *others)
        if model.mesh.scale < 1:
            raise RunError("Lost.")
        return seconds

    with monkeypatch.context() as patch, pytest.raises(RunError, match="Lost"):
        patch.setattr(driver, "drive", fail_after_finer_steps)
        daskem.run(too_coarse, tmp_path / "parts.zarr", **QUIET)
    first = daskem.open_results(tmp_path / "parts.zarr").load()
    assert first.attrs["mesh"]["scale"] == 1 and first.attrs["estimated_error"] > 0.03
    assert true_error(first) > true_error(refined)
    resumed = daskem.resume(tmp_path / "parts.zarr", **QUIET).load()
    assert resumed.attrs["status"] == "complete"
    xr.testing.assert_equal(resumed["probes"].to_dataset(), refined["probes"].to_dataset())


def test_each_case_of_a_sweep_has_its_own_mesh_and_estimates(tmp_path, too_coarse):
    scenario = too_coarse.changed(
        {"domain.accuracy": 0.06, "peaks": [{"name": "street", "height": 2, "fields": ["H"]}]}
    )
    swept = daskem.sweep(scenario, tmp_path / "sweep.zarr", {"domain.accuracy": [0.06, 0.1]}, **QUIET).load()
    assert (swept["probes"].ds.E_error.isel(probe=0) <= swept["probes"].ds["domain.accuracy"]).all()
    street = swept["peaks/street"].ds
    distance = np.hypot(street.x_meshed + 40, street.y_meshed + 10)
    # Ampère's law, close in: H r is the same in each case only at its own points.
    product = (street.H * distance).where((distance > 20) & (distance < 22)).mean(("x", "y"))
    assert float(product[0] / product[1]) == pytest.approx(1, abs=0.02)


def test_a_map_of_derivatives_is_within_its_estimate_when_the_current_s_slope_jumps(tmp_path):
    current = {"kind": "double_exponential", "amplitude": "10 kA", "alpha": 1e4, "beta": 5e5}
    peaks = [{"name": "map", "z": 2, "fields": ["dHdt"]}]
    scenario = BARE.changed({"duration": "0.6 us", "channel.current": current, "peaks": peaks, "probes": []})
    found = daskem.run(scenario, tmp_path, **QUIET)["peaks/map"].ds.sel(x=31, y=17, method="nearest").load()
    times = np.linspace(0, scenario.duration, 2000)
    exact = daskem.analytic.exact_fields(scenario.channel, [float(found[axis]) for axis in "xyz"], times)
    steepest = np.abs(np.gradient(np.hypot(exact.Hx, exact.Hy), times)).max()
    assert abs(float(found.dHdt) / steepest - 1) < float(found.dHdt_error) < 0.3


@pytest.mark.parametrize("seed", range(4))
def test_a_loose_accuracy_holds_for_slow_fronts_short_runs_and_channels_that_start_aloft(seed, tmp_path):
    random = np.random.default_rng(seed)
    foot, at = random.uniform([[-70, -30], [30, -30]], [[-40, 30], [70, 30]]).tolist()
    channel = {"at": foot, "speed": random.uniform(3e7, 1.5e8), "current": BARE.channel.current}
    scenario = daskem.Scenario(
        duration=random.uniform(1.2e-6, 3e-6),
        domain={"size": [200, 200, 100], "accuracy": "5%"},
        channel=channel | {"start": [0, 0, random.uniform(25, 60) * (seed % 2)]},
        probes=[{"name": "a", "at": at, "z": 2}],
    )
    found = daskem.run(scenario, tmp_path / "run", threads=1)["probes"].ds.sel(probe="a")
    exact = daskem.analytic.exact_fields(scenario.channel, [*at, 2], found.time.values)
    error = np.abs(found.Ez - exact.Ez.ravel()).max() / np.abs(exact.Ez).max()
    assert error < min(0.05, 1.5 * found.E_error)
