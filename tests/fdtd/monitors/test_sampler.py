"""One reading for probes, snapshots and peaks, on and near surfaces."""

import numpy as np
import pytest
import rasterio

import daskem
from daskem import plot
from daskem.errors import ScenarioError
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.mask import AIR, BUILDING
from daskem.fdtd.grid.yee import FIELDS
from daskem.fdtd.model import build_model
from daskem.fdtd.monitors.placement import coarsely_buried
from daskem.fdtd.monitors.sampler import Sampler
from daskem.fdtd.monitors.sampling import cell_of
from tests.fdtd.geometry.scenes import box, mesh, terrain
from tests.scenarios import SOIL, town
from tests.stepping import assert_same_bits, series

PLACES = [(x, y) for x in range(-115, 120, 20) for y in (-55, -45, 15, 55)]


def hilly(folder, **changes):
    land = terrain(folder / "dem.tif", lambda x, y: 14 * np.sin(x / 50) * np.cos(y / 60))
    keys = {"materials": SOIL["materials"], "ground": {"material": "soil", "terrain": land}}
    return town(**keys | {"snapshots": [], "peaks": []} | changes)


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    return hilly(
        tmp_path_factory.mktemp("land"),
        probes=[{"name": str(at), "at": at, "z": 2} for at in PLACES],
        snapshots=[{"name": "street", "height": 2, "times": ["1 us"]}],
        peaks=[{"name": "low", "height": 2, "fields": ["E", "dEdt"]}, {"name": "all", "fields": ["H"]}],
    ).changed({"domain.origin": {"lon": 8, "lat": 47}})


@pytest.fixture(scope="module")
def results(scenario, client, tmp_path_factory):
    return daskem.run(scenario, tmp_path_factory.mktemp("run") / "r", scheduler=client, blocks=1).load()


def test_maps_that_follow_the_ground_show_what_probes_there_read(scenario, results):
    probes = results["probes"].ds
    street, low = (results[path].ds.sel(x=probes.x, y=probes.y) for path in ("snapshots/street", "peaks/low"))
    np.testing.assert_allclose(street.z, probes.z)
    assert street.height == 2 and set(street.solid.values) == {AIR, BUILDING}
    for field in FIELDS[:3]:
        expected = probes[field].interp(time=1e-6)
        np.testing.assert_allclose(street[field][0], expected, atol=1e-5 * abs(expected).max().item())
    for field in FIELDS[3:]:
        # A probe's H has also been averaged over a step.
        expected = probes[field].interp(time=1e-6)
        np.testing.assert_allclose(street[field][0], expected, atol=0.01 * abs(expected).max().item())
    # A map of peaks sees one step more than the probes.
    longer = series(build_model(scenario.replace(duration=1.3e-6, snapshots=[], peaks=[])))["probes"]
    size = np.linalg.norm([longer[field][: len(probes.time) + 1] for field in FIELDS[:3]], axis=0).max(axis=0)
    np.testing.assert_allclose(low.E, size, rtol=1e-5)


def test_blocks_change_no_bit(scenario, results, client, tmp_path):
    found = daskem.run(scenario, tmp_path / "r", scheduler=client, blocks=(3, 2), steps_per_exchange=3)
    assert_same_bits(found.load(), results)


def test_such_maps_are_drawn_and_exported(results, tmp_path):
    assert plot.peak(results, "low").axes[0].get_title() == "height = 2 m"
    plot.write_vtk(results, tmp_path / "street.vtr", "street")
    assert b'Name="ground"' in (tmp_path / "street.vtr").read_bytes()
    plot.write_geotiff(results, tmp_path / "low.tif", "low")
    with rasterio.open(tmp_path / "low.tif") as file:
        assert float(file.tags()["height"]) == 2
        np.testing.assert_array_equal(file.read(1)[::-1], results["peaks/low"].E)


def test_terrain_raises_the_top_that_a_map_may_reach(tmp_path):
    build_model(hilly(tmp_path, peaks=[{"name": "high", "z": 140}]))
    with pytest.raises(ScenarioError, match='peaks "high": z = 160 m is above the domain top'):
        build_model(hilly(tmp_path, peaks=[{"name": "high", "z": 160}]))
    with pytest.raises(ScenarioError, match="z and height are given together"):
        hilly(tmp_path, peaks=[{"name": "both", "z": 20, "height": 2}])


def test_a_probe_buried_in_coarse_cells_is_warned_of(tmp_path):
    coarse = hilly(tmp_path, probes=[{"name": "deep", "at": [0, 0], "z": -1}])
    fine = coarse.changed({"domain.refine": [{"z": [10, 15], "cell": [10, 10, 2]}]})
    [warning], none = (list(coarsely_buried(each, build_model(each).cut_cells)) for each in (coarse, fine))
    assert 'probes "deep"' in warning and "cell = [10, 10, 2]" in warning and not none


def test_a_probe_on_a_thin_roof_reads_the_field_outside():
    solid = {"at": [50, 30], "size": [64, 66], "height": 47, "material": "pec"}
    probes = [{"name": "roof", "at": [52, 31], "z": 47}]
    whole, hollow = (
        series(build_model(town(buildings=[each], probes=probes, snapshots=[], peaks=[])))["probes"]["Ez"][-1]
        for each in (solid, solid | {"wall": 0.2})
    )
    assert hollow == pytest.approx(whole, rel=0.15)


def test_a_probe_on_a_thin_roof_under_an_overhang_does_not_read_the_room():
    house = box((0, 0), (64, 66), 47, "pec", min_height=46.8)
    overhang = box((0, 0), (80, 80), 84, "pec", min_height=72)
    scene, grid = mesh({"size": [120, 120, 100]}, buildings=[house, overhang])
    points = np.array([[2.0, 1, 47], [2, 1, 49], [2, 1, 45]])
    cells = (cell_of(grid, axis, points[:, axis]) for axis in (0, 1))
    taps = Sampler(CutCells(scene, grid), *cells).taps(points, is_magnetic=False)
    # The roof is meshed at 50 m. Ez is 1 over it and 0 in the room.
    field = (taps.value[:, 3] == FIELDS.index("Ez")) & (grid.z.centres[taps.value[:, 2]] > 50)
    np.testing.assert_allclose(np.bincount(taps.point, taps.weights[:, 2] * field), [1, 1, 0], atol=0.02)


def test_e_in_a_gap_between_nodes_is_its_voltage_over_its_width():
    houses = [box((x, 0), (40, 64), 47, "pec") for x in (-19, 27)]
    scene, grid = mesh({"size": [120, 100, 60]}, buildings=houses)
    points = np.array([[x, 3.0, 22] for x in (1, 4, 7)])
    cells = (cell_of(grid, axis, points[:, axis]) for axis in (0, 1))
    taps = Sampler(CutCells(scene, grid), *cells).taps(points, is_magnetic=False)
    # 10 V across the gap, from x = 1 to 7 m.
    field = (taps.value[:, 3] == FIELDS.index("Ex")) & (grid.x.centres[taps.value[:, 0]] == 5)
    np.testing.assert_allclose(np.bincount(taps.point, taps.weights[:, 0] * field), 10 / 6, rtol=1e-3)


def test_a_uniform_h_passes_thin_concrete_but_not_thin_metal_in_the_same_scene():
    houses = [box((x, 0), (44, 44), 33, kind, wall=0.2) for x, kind in [(-50, "concrete"), (50, "pec")]]
    scene, grid = mesh({"size": [200, 100, 60]}, buildings=houses)
    on_walls = np.array([[-28.0, 1, 15], [72, 1, 15]])
    cells = (cell_of(grid, axis, on_walls[:, axis]) for axis in (0, 1))
    taps = Sampler(CutCells(scene, grid), *cells).taps(on_walls, is_magnetic=True)
    concrete, metal = np.bincount(taps.point, taps.weights[:, 0] * (taps.value[:, 3] == FIELDS.index("Hx")))
    assert concrete == pytest.approx(1, rel=1e-3) and metal < 0.5


def peak_fields(building, points, **changes):
    """The greatest |E| and |H| at points by one building, over (field, point)."""
    probes = [{"name": str(n), "at": at[:2], "z": at[2]} for n, at in enumerate(points)]
    keys = {"buildings": [building], "probes": probes, "snapshots": [], "peaks": []} | changes
    found = series(build_model(town(**keys).changed({"channel.at": [-95, 85]})))["probes"]
    return np.array([np.linalg.norm([found[f + axis] for axis in "xyz"], axis=0).max(axis=0) for f in "EH"])


def test_a_point_straight_over_a_mast_reads_what_one_beside_it_does():
    mast = box([50, 30], [6, 6], 40, "pec")
    over, beside = peak_fields(mast, [[50, 30, 52], [50.01, 30.01, 52]]).T
    np.testing.assert_allclose(over, beside, rtol=0.01)


def test_every_outer_face_of_a_hollow_building_on_the_nodes_reads_as_that_of_its_solid():
    solid = box([0, 0], [60, 60], 40, "pec")
    points = [[-30, 3, 23], [30, 3, 23], [3, -30, 23], [3, 30, 23], [-30, 0, 20], [3, 3, 40]]
    np.testing.assert_allclose(peak_fields(solid | {"wall": 0.2}, points), peak_fields(solid, points), 0.02)


@pytest.mark.parametrize("seed", range(3))
def test_no_point_in_a_closed_metal_building_reads_the_field_outdoors(seed):
    random = np.random.default_rng(seed)
    size, angle = random.uniform(50, 80, 3), random.uniform(0, 90) * (seed > 0)
    local = (size / 2 - 0.3) * random.uniform(-1.5, 1.5, (300, 3)).clip(-1, 1)
    plan = (local[:, 0] + 1j * local[:, 1]) * np.exp(1j * np.radians(angle))
    points = [[-60, 60, 5], *np.c_[plan.real, plan.imag, local[:, 2] + size[2] / 2].tolist()]
    found = peak_fields(
        box([0, 0], size[:2].tolist(), size[2], "pec") | {"wall": 0.2, "angle": angle}, points
    )
    assert (found[:, 1:].max(axis=1) < 1e-4 * found[:, 0]).all()


def test_a_point_between_a_lossy_wall_and_its_sheet_reads_what_finer_cells_give():
    house, points = box([0, 0], [76, 76], 48, "concrete") | {"wall": 0.2}, [[-35, 3, 23], [3, 3, 45]]
    coarse, fine = (
        peak_fields(
            house, points, materials=SOIL["materials"], domain={"size": [240, 200, 120], "cell": cell}
        )
        for cell in (10, 4)
    )
    np.testing.assert_allclose(coarse, fine, rtol=0.05)
