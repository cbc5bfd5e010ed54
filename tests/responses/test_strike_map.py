"""The strike map against forward runs, and its store."""

import numpy as np
import pytest
import shapely
import xarray as xr

import daskem
from daskem.errors import DaskemError, ScenarioError
from daskem.fdtd.reciprocity import assembly
from daskem.fdtd.reciprocity.strike_points import StrikePoints
from daskem.responses import strike_maps
from daskem.runtime.driver import Attempt
from tests.responses.reciprocal import errors
from tests.scenarios import SOIL, town

CURRENT = {"kind": "heidler", "amplitude": "10 kA", "tau1": "0.8 us", "tau2": "20 us", "n": 2}
STREET_AND_ROOFS = [(0, 0), (50, 30), (-50, -50)]
LOOP = {
    "wires": [
        {
            "name": "loop",
            "radius": 0.01,
            "kind": "wire",
            "points": [[-97, 33, 0], [-97, 33, 22], [-61, 78, 22], [-61, 78, 0]],
        }
    ],
    "parts": [{"name": "load", "at": [-97, 33, 5], "resistance": 300}],
    "voltages": [{"name": "load", "part": "load"}, {"name": "gap", "path": [[90, -80, 0], [95, -70, 25]]}],
    "currents": [{"name": "far end", "at": [-61, 78, 8]}],
}

LINE = {
    "wires": [
        {
            "name": "feeder",
            "kind": "line",
            "route": [[-110, 55], [0, 85], [110, 75]],
            "span": 80,
            "earthing": 20,
            "terminations": ["matched", 100],
            "conductors": [
                {"height": 12, "offset": -0.7, "radius": 0.005},
                {"height": 9, "radius": 0.005, "earthed": True},
            ],
        }
    ],
    "voltages": [
        {"name": "gap", "path": [[90, -80, 0], [95, -70, 25]]},
        {"name": "phase", "line": "feeder", "conductor": 0, "along": 47},
        {"name": "by path", "path": [[10, 60, 0], [0, 85, 9]]},
    ],
    "currents": [{"name": "neutral", "line": "feeder", "conductor": 1, "along": 140}],
}

ENDLESS = LINE["wires"][0] | {"route": [[-120, 80], [120, 80]], "terminations": None, "endless": True}


def scene(model="tl", height=7500, duration="4 us", **changes):
    keys = {
        "duration": duration,
        "domain": {"size": [240, 200, 120], "cell": 10, "layers": 8, "origin": {"lon": 121.5, "lat": 31.2}},
        "channel": {"model": model, "height": height, "current": CURRENT},
        "probes": [{"name": "street", "at": [-93, 67], "z": 12, "derivatives": True}],
        "snapshots": [],
        "peaks": [],
    }
    return town(**keys | changes)


def random_scene(seed):
    """Turned buildings of every kind, with a strike to the street and to each roof."""
    random = np.random.default_rng(seed)
    kinds = [{"material": "glass"}, {"material": "concrete", "wall": 0.3}]
    kinds.append({"material": "concrete", "wall": 0.2, "reinforcement": {"mesh": 0.15, "radius": 0.006}})
    places = np.array([(-60, -45), (15, 40), (70, -40)]) + random.uniform(-5, 5, (3, 2))
    buildings = [
        kind
        | {
            "at": at.tolist(),
            "size": [48, 42],
            "height": random.uniform(25, 70),
            "angle": random.uniform(0, 90),
        }
        for kind, at in zip(kinds, places, strict=True)
    ]
    materials = {"glass": {"eps_r": 5}, "concrete": {"eps_r": 6, "sigma": 0.05}}
    return scene("mtle", buildings=buildings, materials=materials), ["Ez"], [(120, 100), *places]


CASES = {
    "electric and magnetic": lambda: (scene(), ["Ez", "Hy"], STREET_AND_ROOFS),
    "soil": lambda: (scene("mtle", **SOIL), ["Ex"], STREET_AND_ROOFS[:2]),
    "a top in the domain": lambda: (scene(height=90), ["Ez"], STREET_AND_ROOFS[:2]),
    "a top that is felt": lambda: (scene("mtll", 600, "12 us"), ["Ez"], STREET_AND_ROOFS[:2]),
    "wires": lambda: (scene(**LOOP), [], STREET_AND_ROOFS[:2]),
    "a line": lambda: (
        scene(**LINE).changed({"channel.current.n": 4, "channel.current.tau1": 1.2e-6}),
        [],
        STREET_AND_ROOFS[::2],
    ),
    "random": lambda: random_scene(1),
}


@pytest.mark.parametrize("case", CASES)
def test_the_map_has_the_waveforms_of_forward_runs(case):
    np.testing.assert_array_less(errors(*CASES[case]()), 0.01)


def test_points_under_a_wire_have_no_value():
    model = strike_maps.map_model(scene(**LOOP).changed({"channel.at": [-80, 55]}))
    points, x, y = StrikePoints.of(model), model.grid.x.nodes, model.grid.y.nodes
    i, j = np.nonzero(np.isnan(points.heights))
    places = shapely.points(x[points.region.i0 + i], y[points.region.j0 + j])
    assert len(places) >= 5
    assert shapely.distance(places, shapely.LineString([(-97, 33), (-61, 78)])).max() < 10


def test_a_line_s_currents_have_the_same_bits_wherever_a_run_resumes():
    model = strike_maps.map_model(scene(**LINE))
    job = strike_maps._Job(model, [])
    whole, resumed = (job.reciprocal(job.quantities[1]).sources.waves for _ in range(2))
    expected = whole(0, 2500)
    for start in (2100, 1000):
        np.testing.assert_array_equal(resumed(start, start + 400), expected[:, start : start + 400])


def test_no_cells_are_spent_round_the_unused_strike_point():
    scenario = scene(buildings=[], domain={"size": [240, 200, 120]})
    far, beside = (strike_maps.map_model(scenario.changed({"channel.at": [x, 67]})) for x in (50, -92.5))
    assert beside.steps < 1.5 * far.steps


def test_stretches_of_time_join_up(monkeypatch):
    monkeypatch.setattr(assembly, "STRETCH_STEPS", 50)
    np.testing.assert_array_less(errors(scene(), ["Hy"], STREET_AND_ROOFS[1:2]), 0.003)


@pytest.fixture(scope="module")
def map_url(tmp_path_factory):
    return tmp_path_factory.mktemp("map") / "map.zarr"


@pytest.fixture(scope="module")
def mapped(map_url):
    return daskem.strike_map(scene(), map_url, fields=["Hy", "Ez"], threads=1, progress=False)


def test_the_store_is_labelled_by_strike_point(mapped, tmp_path):
    probes = mapped["probes"].ds
    assert {name: each.dims for name, each in probes.items()} == dict.fromkeys(
        ["Ez", "Hy", "dEzdt", "dHydt"], ("time", "probe", "y", "x")
    )
    assert probes.z.sel(x=50, y=30) == 63
    run = daskem.run(
        scene().changed({"channel.at": [50, 30]}), tmp_path / "run.zarr", threads=1, progress=False
    )
    for name, share in ("Hy", 0.003), ("dHydt", 0.02):
        expected = run["probes"][name]
        found = probes[name].sel(x=50, y=30)
        np.testing.assert_array_equal(found.time, expected.time)
        np.testing.assert_allclose(found, expected, atol=share * float(abs(expected).max()))


def test_a_stopped_map_resumes_on_other_workers_with_the_same_bits(mapped, client, tmp_path, monkeypatch):
    url, publish = tmp_path / "map.zarr", Attempt._publish_checkpoint

    def stop_in_the_second_run(attempt):
        publish(attempt)
        if attempt.store.number == 1 and attempt.step > 70:
            monkeypatch.undo()
            raise KeyboardInterrupt

    monkeypatch.setattr(Attempt, "_publish_checkpoint", stop_in_the_second_run)
    options = {"scheduler": client, "progress": False, "steps_per_exchange": 50}
    with pytest.raises(KeyboardInterrupt):
        daskem.strike_map(scene(), url, ["Ez", "Hy"], blocks=(2, 1), checkpoint_every="1ms", **options)
    stopped = daskem.open_results(url)
    assert (stopped.attrs["status"], stopped.attrs["strike_map"]["done"]) == ("stopped", 1)
    assert stopped["probes"].Hy.isnull().all()
    resumed = daskem.resume(url, blocks=(1, 3), **options)
    xr.testing.assert_equal(resumed["probes"].ds, mapped["probes"].ds)
    assert not (url / ".auxiliary").exists()


def test_a_complete_map_reopens_without_a_run(mapped, monkeypatch, map_url):
    url = map_url
    monkeypatch.setattr(strike_maps, "open_pool", None)
    assert daskem.strike_map(scene(), url, ["Ez", "Hy"], progress=False).attrs["status"] == "complete"
    with pytest.raises(DaskemError, match="already holds"):
        daskem.strike_map(scene(), url, ["Ex"])
    with pytest.raises(DaskemError, match="cannot be extended"):
        daskem.resume(url, duration="9 us")


def test_peaks_are_drawn_and_written_as_geotiff(mapped, tmp_path):
    peak = abs(mapped["probes"].Hy).max("time").isel(probe=0).values
    mesh = daskem.plot.strike_map(mapped, "street", "Hy").axes[0].collections[0]
    np.testing.assert_array_equal(mesh.get_array(), peak)
    with pytest.raises(DaskemError, match="strike_map"):
        daskem.plot.waveforms(mapped)
    rasterio = pytest.importorskip("rasterio")
    daskem.plot.write_geotiff(mapped, tmp_path / "peaks.tif")
    with rasterio.open(tmp_path / "peaks.tif") as file:
        np.testing.assert_array_equal(file.read(file.descriptions.index("Hy street") + 1), peak[::-1])
        assert file.xy(0, 0) == (-120, 100)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"channel.model": "tcs"}, "channel.model"),
        ({"channel.path": [[5, 5, 50]]}, "channel.path"),
        ({"channel.at": [5000, 0]}, "channel.at"),
        ({"channel": [{"current": CURRENT}] * 2}, "exactly one"),
        ({"domain": {"size": [240, 200, 120], "cell": 10, "boundary": "mur1"}}, "domain.boundary"),
        ({"voltages": [{"name": "rise", "at": [9, 9, 0]}], **SOIL}, "moves with the strike"),
        (LINE | {"currents": [{"name": "earth", "part": "feeder.pole1.earthing"}]}, "a pole's parts"),
        (
            {"wires": [ENDLESS], "voltages": LINE["voltages"][1:2]},
            "endless: a strike map has no field beyond",
        ),
        (
            {
                "wires": [LINE["wires"][0] | {"route": [[-200, 80], [200, 80]]}],
                "voltages": LINE["voltages"][1:2],
            },
            "route: a strike map has no field beyond the domain. Keep it inside",
        ),
        ({"probes": []}, "nothing is measured"),
        (
            LOOP | {"parts": [{"name": "load", "at": [-97, 33, 5], "voltage": CURRENT | {"amplitude": 1}}]},
            "voltage",
        ),
    ],
)
def test_what_reciprocity_cannot_give_is_refused_by_name(changes, message, tmp_path):
    with pytest.raises(ScenarioError, match=message):
        daskem.strike_map(scene().changed(changes), tmp_path / "map.zarr")
    assert not (tmp_path / "map.zarr").exists()


def test_an_unknown_field_is_refused(tmp_path):
    with pytest.raises(DaskemError, match='Did you mean "Hy"'):
        daskem.strike_map(scene(), tmp_path / "map.zarr", fields=["hy"])
