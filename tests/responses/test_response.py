"""A response against direct runs and circuit theory, and its store."""

import subprocess
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import daskem
from daskem.cli import app
from daskem.errors import DaskemError, ScenarioError, StoreError
from daskem.fdtd.grid.mesh import Mesh
from daskem.io import Location
from daskem.responses import storing
from daskem.responses.step_response import StepResponse
from daskem.runtime import pool
from daskem.scenario import Heidler, Record
from daskem.store.result_store import ResultStore
from tests.scenarios import SOIL, town

QUIET = {"progress": False, "threads": 1}
CORNERS = [[-60, 30, -10], [-60, 30, 20], [-30, 50, 20], [-30, 50, -10]]
LOOP = {
    "wires": [{"name": "loop", "points": CORNERS, "radius": 0.01}],
    "parts": [{"name": "load", "at": [-60, 30, 15], "resistance": 50}],
    "voltages": [{"name": "load", "part": "load"}],
    "currents": [{"name": "load", "part": "load"}],
}
TOWN = town(duration="3 us", snapshots=[], peaks=[], **SOIL, **LOOP)
R, C = 500, 2e-7
CIRCUIT = daskem.Scenario(
    duration="2 us",
    domain={"size": [60, 60, 40], "cell": 10, "layers": 4},
    wires=[{"name": "w", "points": [[-10, 0, 0], [-10, 0, 10], [10, 0, 10], [10, 0, 0]], "radius": 0.01}],
    parts=[
        {"at": [-10, 0, 5], "resistance": R, "current": {"kind": "rachidi", "stroke": "first"}},
        {"name": "c", "at": [10, 0, 5], "capacitance": C},
    ],
    currents=[{"name": "c", "part": "c"}],
)


def assert_close(found, direct, share):
    assert found.groups == direct.groups
    for path, group in direct.children.items():
        assert found[path].data_vars.keys() == group.data_vars.keys()
        xr.testing.assert_identical(found[path].coords.to_dataset(), group.coords.to_dataset())
        for name, values in group.data_vars.items():
            assert found[path][name].attrs == values.attrs
            error = abs(found[path][name] - values).max("time")
            assert (error <= share * abs(values).max("time") + 1e-4 * share * abs(values).max()).all(), name


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    daskem.response(TOWN, url := tmp_path_factory.mktemp("response") / "town.zarr", **QUIET)
    return url


@pytest.fixture
def no_cluster(monkeypatch):
    for module in (pool, storing):
        monkeypatch.delattr(module, "open_pool")


def test_a_noisy_record_gives_what_its_own_run_does(stored, tmp_path):
    times = np.arange(0, 3e-6, 4e-9)
    noise = np.random.default_rng(0).normal(0, 400, len(times))
    values = Heidler(amplitude=-2e4, tau1=1.5e-6, tau2=5e-6, n=6)(times) + noise
    record = Record(times=tuple(times), values=tuple(values), delay=2e-7)
    scenario = TOWN.changed({"channel.current": record.to_dict(), "duration": "2.5 us"})
    found = daskem.response(TOWN, stored).waveforms(record, "2.5 us")
    assert_close(found, daskem.run(scenario, tmp_path / "direct.zarr", **QUIET).load(), 0.01)
    assert found.attrs["scenario"] == scenario.to_dict()


def test_the_store_opens_as_the_scenario_s_own_run(stored, no_cluster):
    assert_close(daskem.open_results(stored).load(), daskem.open_response(stored).waveforms(), 0)
    assert daskem.resume(stored).attrs["steps"] == daskem.response(TOWN, stored).steps
    with pytest.raises(StoreError, match="already holds"):
        daskem.response(TOWN.changed({"channel.speed": 1e8}), stored)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda found: found.waveforms({"kind": "nucci"}), "front of .* is faster"),
        (lambda found: found.waveforms({"kind": "nuci"}), 'Did you mean "nucci"'),
        (lambda found: found.waveforms(duration="-1 us"), "duration"),
        (lambda found: found.spectrum([1e5, "1 GHz"]), r"1e\+09 Hz is outside the band, 1 Hz to 3 MHz"),
        (lambda found: found.spectrum([0]), "0 Hz is outside the band"),
        (lambda found: found.spectrum([np.nan]), "outside the band"),
        (lambda found: found.spectrum(["1 ms"]), "not a quantity in Hz"),
        (lambda found: found.spectrum([]), "give a list"),
    ],
)
def test_what_it_cannot_answer_is_refused(stored, no_cluster, ask, message):
    with pytest.raises(DaskemError, match=message):
        ask(daskem.open_response(stored))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parts[0].arrester": [[1e3, 3e4]]}, '"load".arrester: it is nonlinear'),
        ({"parts[0].voltage": {"kind": "nucci"}}, '"load".voltage: it is a source of its own'),
        ({"channel.model": "tcs"}, 'channel.model: the front of "tcs"'),
        ({"channel": [TOWN.channel.to_dict()] * 2}, "each of several"),
        ({"channel": None}, "no current to respond to"),
        ({"probes": [], "voltages": [], "currents": []}, "there are none"),
    ],
)
def test_a_scene_with_no_transfer_function_is_refused(tmp_path, changes, message):
    with pytest.raises(ScenarioError, match=message):
        daskem.response(TOWN.changed(changes), tmp_path / "none.zarr")
    assert not list(tmp_path.iterdir())


def test_a_short_run_is_stepped_on_and_its_tail_follows_circuit_theory(tmp_path):
    found = daskem.response(CIRCUIT, url := tmp_path / "circuit.zarr", **QUIET)
    short, alpha, beta = found.steps, 3e3, 3e4
    wave = {"kind": "double_exponential", "amplitude": 1e3, "alpha": alpha, "beta": beta}
    current = found.waveforms(wave, "1 ms")["currents"].I.sel(probe="c")
    assert short < found.steps == daskem.open_results(url).attrs["steps"] < len(current) / 8

    # The source divides between R and the loop through C, which with its image is a square of 20 m.
    loop = 4e-7 * 20 * (np.log(20 / 0.01) - 0.774)
    denominator = np.polymul([loop * C, R * C, 1], np.poly([-alpha, -beta]))
    poles = np.roots(denominator)
    residues = 1e3 * (beta - alpha) * R * C * poles / np.polyval(np.polyder(denominator), poles)
    exact = np.exp(np.outer(current.time, poles)) @ residues
    np.testing.assert_allclose(current, exact, atol=0.005 * exact.max())
    hertz = np.geomspace(1e2, 3e4, 7)
    s, ratio = 2j * np.pi * hertz, daskem.open_response(url, **QUIET).spectrum(hertz)["currents"].I
    assert ratio.dims == ("frequency", "probe") and ratio.units == "A per A"
    np.testing.assert_allclose(ratio[:, 0], R / (R + s * loop + 1 / (s * C)), rtol=0.005)


def test_a_killed_response_on_hdfs_is_resumed_on_a_cluster_to_the_same_bits(
    stored, new_url, client, tmp_path
):
    TOWN.to_toml(file := tmp_path / "town.toml")
    store = ResultStore(Location(url := new_url("hdfs")))
    eager = ["--threads", "1", "--blocks", "2", "--steps-per-exchange", "10", "--checkpoint-every", "1us"]
    with subprocess.Popen([sys.executable, "-m", "daskem", "response", file, "-o", url, *eager]) as command:
        while command.poll() is None and not (store.own_attributes() or {}).get("checkpoint_step"):
            time.sleep(0.2)
        command.kill()
    with pytest.raises(StoreError, match="unfinished"):
        daskem.open_response(url)
    daskem.resume(url, scheduler=client, progress=False)
    assert_close(daskem.open_response(url).waveforms(), daskem.open_response(stored).waveforms(), 0)


def test_the_command_writes_another_current_s_waveforms(stored, tmp_path, no_cluster):
    TOWN.to_toml(file := tmp_path / "town.toml")
    asked = ["--current", '{kind = "cigre"}', "--duration", "2 us", "--table", "voltages"]
    arguments = ["response", str(file), "-o", str(stored), "--export", str(tmp_path / "v.csv"), *asked]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    volts = daskem.open_response(stored).waveforms({"kind": "cigre"}, 2e-6)["voltages"].V
    np.testing.assert_allclose(np.loadtxt(tmp_path / "v.csv", delimiter=",", skiprows=1)[:, 1:], volts)


@pytest.mark.parametrize("probes", [[], [{"name": "p", "at": [0, 40]}]], ids=["no grid", "grid"])
def test_an_overhead_line_gives_what_its_own_run_does(tmp_path, probes):
    conductors = [{"height": 10, "radius": "5 mm"}]
    scenario = TOWN.changed(
        {"buildings": TOWN.to_dict()["buildings"][: len(probes)], "parts": [], "currents": []}
        | {"probes": probes, "voltages": [{"name": "v", "line": "feeder", "conductor": 0, "along": 60}]}
        | {
            "wires": [
                {
                    "name": "feeder",
                    "kind": "line",
                    "route": [[-100, -60], [100, -50]],
                    "conductors": conductors,
                }
            ]
        }
    )
    slower = scenario.changed({"channel.current.tau1": "0.6 us"})
    found = daskem.response(scenario, tmp_path / "line.zarr", **QUIET).waveforms(slower.channel.current)
    direct = daskem.run(slower, tmp_path / "direct.zarr", **QUIET)["voltages"].V.load()
    assert abs(found["voltages"].V.interp(time=direct.time) - direct).max() < 0.005 * abs(direct).max()


def test_a_rod_with_maps_gives_its_impedance_and_the_maps_of_a_long_current(tmp_path):
    scenario = daskem.Scenario(
        duration="20 us",
        domain={"size": [32, 32, 16], "cell": 4, "layers": 6},
        materials={"soil": {"eps_r": 10, "sigma": 0.002}},
        ground={"material": "soil"},
        channel={"strikes": "rod", "height": 300, "current": {"kind": "rachidi", "stroke": "first"}},
        wires=[{"name": "rod", "kind": "rod", "at": [0.6, -0.8], "length": 18}],
        voltages=[{"name": "rise", "at": [0.6, -0.8, 0], "maps": True}],
    )
    response = daskem.response(scenario, tmp_path / "rod.zarr", **QUIET)
    spectrum, dwight = response.spectrum(1e3), 500 / (2 * np.pi * 18) * (np.log(4 * 18 / 0.008) - 1)
    assert list(spectrum.children) == ["voltages"]
    assert -spectrum["voltages"].V.item() == pytest.approx(dwight, rel=0.03)
    peaks = daskem.earthing_map(response.waveforms({"kind": "iec", "wave": "10/350"}, "60 us"), margin=5)
    line_source = 500 / (2 * np.pi * 18) * np.arcsinh(18 / np.hypot(3.4, 0.8))
    assert peaks.potential.sel(x=4, y=0).item() == pytest.approx(200e3 * line_source, rel=0.05)


def test_an_averaged_derivative_does_not_lag_at_the_end(monkeypatch):
    monkeypatch.setattr(Mesh, "from_dict", lambda keys: SimpleNamespace(averaging=20.0, local=()))
    step = SimpleNamespace(dt=1.0, attributes={}, _groups={"probes": xr.Dataset(coords={"probe": ["p"]})})
    [slopes] = StepResponse._slopes(step, np.arange(300.0)[None] ** 2 / 2)
    np.testing.assert_allclose(slopes[100:], np.arange(100, 300), atol=0.1)


def test_a_response_that_another_job_finishes_meanwhile_is_kept(tmp_path, monkeypatch):
    def while_waiting(model, location, options):
        with (other := ResultStore(location, has_fields=False)).lease:
            other.describe(status="complete", **storing._attributes(CIRCUIT, model))
        return nullcontext()

    monkeypatch.setattr(storing, "pool_for", while_waiting)
    monkeypatch.setattr(storing, "_finish", lambda *_: pytest.fail("the store was cleared"))
    with pytest.raises(StoreError, match="already holds a run"):
        daskem.response(CIRCUIT, tmp_path / "twice.zarr", **QUIET)
