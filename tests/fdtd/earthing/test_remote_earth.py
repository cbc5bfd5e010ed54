"""Potentials to remote earth against exact results and the method of moments."""

from itertools import islice

import numpy as np
import pytest

import daskem
import daskem.cli
from daskem.errors import DaskemError
from daskem.fdtd.earthing.layers import Layers, LineSources
from tests.fdtd.geometry.scenes import terrain
from tests.fdtd.wires.benches import SOIL, bench, solve
from tests.stepping import assert_same_bits
from workflows.conductor_cases import smooth_step
from workflows.earthing import Site, random_sites, steady_checks, struck
from workflows.earthing_moments import Electrode, Soil

STROKE = {"model": "tl", "current": smooth_step(2e-7, -1)}
ROD = {"name": "rod", "kind": "rod", "at": [0, 0], "length": 4, "radius": 0.008}
OWN = 100 / (2 * np.pi * 4) * (np.log(4 * 4 / 0.008) - 1)
"""Dwight's resistance of that rod in 100 Ω m."""


def rod_resistance(**keys):
    voltages = [{"name": "rise", "at": [0, 0, 0]}]
    keys = {"size": (10, 10, 2), "channel": STROKE | {"strikes": "rod"}, "wires": [ROD], **SOIL, **keys}
    return solve(bench(voltages=voltages, **keys))["voltages"]["V"][-1, 0]


@pytest.mark.parametrize("soil", [Soil(100, 2000, 3), Soil(3000, 60, 1.5), Soil(50, 50, 1)])
@pytest.mark.parametrize("z", [0, -1, -4])
def test_layers_against_the_series_of_images(soil, z):
    rod, x = Electrode([[[0, 0, 0], [1, 0, -6]]], 0.007, soil, 0.2), np.array([-0.5, 3, 40, 900])
    sources = LineSources((rod.tails + rod.heads) / 2, rod.heads - rod.tails, np.full(len(rod.tails), 0.007))
    # A layer that is given in two parts is still one.
    layers = Layers((0, 0.4, soil.thickness), (1 / soil.upper, 1 / soil.upper, 1 / soil.lower))
    found = layers.resistances(x, 0 * x, z, sources) @ rod.currents
    np.testing.assert_allclose(found, rod.potential(np.c_[x, 0 * x, 0 * x + z]), rtol=0.005)


@pytest.mark.parametrize("number", [3, 5])
def test_random_sites_against_the_method_of_moments(number):
    checks = list(steady_checks(solve, next(islice(random_sites(), number, None))))
    assert [check for check in checks if not abs(check.error) <= check.tolerance] == []


def test_neither_the_domain_nor_its_boundary_matters():
    keys = {
        "materials": {"top": {"eps_r": 10, "sigma": 0.01}, "rock": {"eps_r": 10, "sigma": 0.001}},
        "ground": {"material": "rock", "layers": [{"material": "top", "thickness": 5}]},
    }
    exact = Electrode([[[0, 0, 0], [0, 0, -4]]], 0.008, Soil(100, 1000, 5), 0.2).resistance
    found = [rod_resistance(**keys, size=(side, side, 2)) for side in (6, 24)]
    found.append(rod_resistance(**keys, size=(24, 24, 6), boundary="mur1"))
    np.testing.assert_allclose(found, exact, rtol=0.03)
    assert found[0] == pytest.approx(found[1], rel=0.005)


def test_a_stroke_to_bare_soil_is_a_point_source():
    voltages = [{"name": str(at), "at": at} for at in ([5, 3, 0], [-4, 5.5, -2], [0, 0, -60])]
    scenario = bench(size=(14, 14, 2), channel=STROKE | {"at": [0.3, -0.4]}, voltages=voltages, **SOIL)
    apart = np.linalg.norm([np.subtract(probe["at"], [0.3, -0.4, 0]) for probe in voltages], axis=1)
    np.testing.assert_allclose(solve(scenario)["voltages"]["V"][-1], 100 / (2 * np.pi * apart), rtol=0.03)


def test_a_rod_by_a_coast_has_an_image_in_the_sea():
    sea = {"material": "sea", "footprint": [[4, -9], [9, -9], [9, 9], [4, 9]]}
    materials = SOIL["materials"] | {"sea": {"eps_r": 10, "sigma": 0.1}}
    change = rod_resistance(materials=materials, ground={"material": "soil", "regions": [sea]})
    change -= rod_resistance()
    image = 100 / (4 * np.pi * 4) * 2 * (np.arcsinh(1) - 2**0.5 + 1)
    assert change == pytest.approx(-9 / 11 * image, rel=0.05)


def test_a_rod_in_a_plateau(tmp_path):
    """The terrain is level but for a pit in a corner, which sets z = 0."""
    heights = terrain(tmp_path / "dem.tif", lambda x, y: 2.0 * (np.hypot(x + 6, y + 6) > 1.2), 10, 0.5)
    found = rod_resistance(size=(14, 14, 2), ground={"material": "soil", "terrain": heights})
    assert found == pytest.approx(OWN, rel=0.05)


def test_a_metal_building_is_a_plate_on_the_soil():
    """A square plate of side a has the resistance 0.434 ρ / a, from its capacitance of 0.3668 · 4π ε a."""
    scenario = bench(
        size=(14, 14, 4),
        cell=0.5,
        duration=7e-7,
        buildings=[{"at": [0, 0], "size": [10, 10], "height": 1, "material": "pec"}],
        channel=STROKE | {"top_reflection": 0},
        voltages=[{"name": "rise", "at": [2, 1, 0]}],
        **SOIL,
    )
    assert solve(scenario)["voltages"]["V"][-1, 0] == pytest.approx(0.434 * 100 / 10, rel=0.05)


@pytest.mark.parametrize(
    "walls", [{"material": "pec"}, {"material": "air", "reinforcement": {"mesh": 0.15, "radius": 0.006}}]
)
def test_a_basement_is_half_a_cube_in_the_soil(walls):
    """With its image it is a cube of side a, whose capacitance is 0.6607 · 4π ε a."""
    scenario = bench(
        size=(14, 14, 4),
        duration=7e-7,
        buildings=[{"at": [0, 0], "size": [10, 10], "height": 1, "min_height": -5, **walls}],
        channel=STROKE | {"top_reflection": 0},
        voltages=[{"name": "rise", "at": [2, 1, 0]}],
        **SOIL,
    )
    exact = 100 / (2 * np.pi * 0.6607 * 10)
    assert solve(scenario)["voltages"]["V"][-1, 0] == pytest.approx(exact, rel=0.05)


def test_steady_potentials_round_an_insulating_basement_differ_by_the_voltage_of_a_path():
    path = [[7, 0, 0], [7, 5, 0], [-3, 5, 0], [-3, 0, 0]]
    scenario = bench(
        size=(16, 14, 4),
        buildings=[{"at": [4, 0], "size": [4, 8], "height": 1, "min_height": -4, "material": "air"}],
        channel=STROKE | {"strikes": "rod"},
        wires=[ROD],
        voltages=[{"name": "a", "at": path[0]}, {"name": "b", "at": path[-1]}, {"name": "ab", "path": path}],
        **SOIL,
    )
    start, end, along = solve(scenario)["voltages"]["V"][-1]
    assert end - start == pytest.approx(along, rel=0.03)


@pytest.fixture(scope="module")
def loop():
    ends = np.array([[-4, -3, -0.6], [4, -3, -0.6], [4, 3, -0.6], [-4, 3, -0.6], [-4, -3, -0.6], [-4, -3, 0]])
    wires, nobody = np.stack([ends[:-1], ends[1:]], axis=1), np.zeros((0, 2, 3))
    site = Site("loop", Soil(300, 900, 2), wires, 0.007, 1.0, np.array([[1, 0.5, 0]]), nobody)
    return site, struck(site).changed({"voltages[0].maps": True})


def test_maps_against_the_method_of_moments_on_any_blocks(client, tmp_path, loop):
    site, scenario = loop
    results = daskem.run(scenario, tmp_path / "whole", scheduler=client, blocks=1).load()
    daskem.run(scenario.changed({"duration": 3e-7}), tmp_path / "cut", scheduler=client, blocks=(2, 2))
    resumed = daskem.resume(tmp_path / "cut", scenario, scheduler=client, blocks=(1, 3))
    assert_same_bits(resumed.load(), results)

    peaks = daskem.earthing_map(tmp_path / "whole", margin="15 m")
    assert (float(peaks.x[0]), float(peaks.y[-1]), peaks.step.units) == (-19, 18, "V")
    underfoot = np.abs(results["voltages"].V.values[:, 1]).max()
    assert float(peaks.potential.sel(x=1, y=0.5)) == pytest.approx(underfoot, rel=0.01)

    exact = Electrode(site.wires, site.radius, site.soil, 0.5)
    settled = daskem.earthing_map(results.isel(time=[-1]), margin=15)
    ways = np.exp(1j * np.linspace(0, np.pi, 36))
    feet = np.c_[ways.real, ways.imag, 0 * ways.real] / 2
    for x, y in (4.5, 3.5), (0, 3.5), (2, -1), (-18, 11):
        at, found = np.array([x, y, 0]), settled.sel(x=x, y=y)
        step = np.abs(exact.potential(at + feet) - exact.potential(at - feet)).max()
        assert float(found.step) == pytest.approx(step, rel=0.05)
        assert float(found.touch) == pytest.approx(exact.resistance - exact.potential(at)[0], rel=0.05)

    for target in "map.png", "map.nc":
        daskem.cli.inspecting.earthing_map(str(tmp_path / "whole"), str(tmp_path / target))
        assert (tmp_path / target).stat().st_size > 10_000
    for keys, message in [({"voltage": "feet 0"}, "maps = true"), ({"margin": "1 km"}, "Lower the margin")]:
        with pytest.raises(DaskemError, match=message):
            daskem.earthing_map(results, **keys)


@pytest.mark.parametrize(
    ("voltage", "keys", "message"),
    [
        ({"at": [0, 0, 1]}, SOIL, "above the ground"),
        ({"at": [50, 0, 0]}, SOIL, "outside the domain"),
        ({"at": [0, 0, 0]}, {}, "perfect ground"),
        ({"at": [0, 0, 0]}, {"ground": {"material": "air"}}, "no current reaches"),
        ({"at": [0, 0, 0]}, SOIL | {"channel": STROKE | {"at": [60, 0]}}, "Enlarge domain.size"),
        ({"path": [[0, 0, 0], [1, 0, 0]], "maps": True}, SOIL, "Give at"),
    ],
)
def test_points_with_no_potential_are_refused(voltage, keys, message):
    with pytest.raises(DaskemError, match=message):
        bench(voltages=[{"name": "rise", **voltage}], **keys)


def test_no_step_is_greatest_across_a_struck_lead(tmp_path):
    """In a steep front, as when settled, the surface is steepest beyond the grid's edge."""
    scenario = daskem.Scenario(
        duration="0.4 us",
        domain={"size": [14, 14, 4], "cell": 1},
        materials={"loam": {"eps_r": 10, "sigma": 0.01}},
        ground={"material": "loam"},
        channel={"strikes": "lead", "current": {"kind": "rachidi", "stroke": "subsequent"}},
        wires=[
            {"name": "grid", "kind": "grid", "size": [10, 10], "mesh": 5, "depth": 0.5},
            {"name": "lead", "points": [[0, 0, -0.5], [0, 0, 0]], "radius": "8 mm"},
        ],
        voltages=[{"name": "rise", "at": [0, 0, -0.5], "maps": True}],
    )
    step = daskem.earthing_map(daskem.run(scenario, tmp_path / "run", threads=1)).step
    assert step.sel(x=0.5, y=0) < step.sel(x=5.5, y=0)
