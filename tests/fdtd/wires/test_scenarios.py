"""Generators, contact with buildings, and bad input."""

import re

import numpy as np
import pytest

from daskem import Scenario
from daskem.errors import ScenarioError
from daskem.fdtd.model import build_model
from daskem.fdtd.wires.snap_nodes import snap_nodes
from daskem.scenario import Box
from tests.fdtd.geometry.scenes import terrain
from tests.fdtd.wires.benches import ARRESTER, SOIL, bench, solve, wire
from workflows.conductor_cases import smooth_step

LINE = wire("line", [-4, 0, 3], [4, 0, 3])
STROKE = {"model": "tl", "current": smooth_step(1e-6, -1000)}


def overhead(**keys):
    conductors = [
        {"height": 6, "radius": 0.004, "earthed": True},
        {"height": 4, "offset": 2, "radius": 0.005, "arrester": ARRESTER},
    ]
    return {
        "name": "feeder",
        "kind": "line",
        "route": [[-8, 0], [8, 0]],
        "conductors": conductors,
        "span": 8,
    } | keys


@pytest.mark.parametrize("seed", range(20))
def test_cells_that_move_onto_wires_stay_near_their_size(seed):
    random = np.random.default_rng(seed)
    nodes = snap_nodes(np.arange(13.0), random.uniform(0, 12, 8))
    assert (nodes[0], nodes[-1]) == (0, 12)
    assert 0.749 < np.diff(nodes).min() <= np.diff(nodes).max() < 1.501


def test_a_struck_phase_reaches_earth_through_arresters_and_poles():
    meters = [
        {"name": f"{n} {part}", "part": f"feeder.pole{n}.{part}"}
        for part in ("earthing", "arrester1")
        for n in range(3)
    ]
    scenario = bench(
        size=(20, 10, 8),
        duration=3e-6,
        channel={"strikes": "feeder", "at": [0.2, 2.4], **STROKE},
        wires=[overhead(earthing=30)],
        voltages=meters,
        currents=meters,
    )
    results = solve(scenario)
    volts, amperes = (
        results["voltages"]["V"][-100:].mean(axis=0),
        results["currents"]["I"][-100:].mean(axis=0),
    )
    np.testing.assert_allclose(volts[:3], 1e4, rtol=0.02)
    np.testing.assert_allclose(amperes[:3], -1000 / 3, rtol=0.02)
    assert amperes[3:].sum() == pytest.approx(-1000, rel=0.01)
    np.testing.assert_allclose(volts[3:], np.interp(-amperes[3:], *np.transpose(ARRESTER)), rtol=0.01)


def test_an_oblique_endless_line_with_offsets_runs_on_at_both_ends():
    line = overhead(
        route=[[-10, -3], [10, 3]],
        endless=True,
        span=12,
        conductors=[{"height": 3, "offset": 1, "radius": 0.005}],
    )
    scenario = bench(
        size=(20, 12, 6),
        duration=1.3e-6,
        channel={"strikes": "feeder", **STROKE},
        wires=[line],
        currents=[{"name": str(x), "at": [x, 0.3 * x + np.hypot(1, 0.3), 3]} for x in (-7, 7)],
    )
    np.testing.assert_allclose(solve(scenario)["currents"]["I"][-1], [-500, 500], rtol=0.03)


@pytest.mark.parametrize("roof", [3.0, 3.3, 3.7])
def test_a_mast_on_a_metal_roof_keeps_contact(roof):
    scenario = bench(
        size=(8, 8, 8),
        boundary="pec",
        buildings=[{"at": [0, 0], "size": [4, 4], "height": roof, "material": "pec"}],
        wires=[
            wire("strap", [0, 0, roof], [0, 0, 6], [3, 0, 6], [3, 0, 0]),
            wire("spare", [-3, 0, 4], [-3, 2, 4]),
        ],
        parts=[{"name": "source", "at": [3, 0, 0], "voltage": smooth_step(2e-7, 100), "resistance": 100}],
        currents=[{"name": "source", "part": "source"}],
    )
    assert solve(scenario)["currents"]["I"][-1, 0] == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_feet_on_a_slope_keep_contact(tmp_path, seed):
    random = np.random.default_rng(seed)
    east, north, x, y = random.uniform(-0.6, 0.6, 4)
    slope = terrain(tmp_path / "dem.tif", lambda x, y: 20 + east * x + north * y, half=12, pixel=1)
    scenario = bench(
        size=(10, 8, 6),
        boundary="pec",
        ground={"terrain": slope},
        wires=[wire("hoop", [x - 2, y, 0], [x - 2, y, 3], [x + 2, y, 3], [x + 2, y, 0])],
        parts=[
            {"at": [x - 2, y, 0], "voltage": smooth_step(2e-7, 300), "resistance": 100},
            {"name": "load", "at": [x + 2, y, 0], "resistance": 200},
        ],
        voltages=[{"name": "hoop", "path": [[x, y, 0], [x, y, 3]]}],
        currents=[{"name": "load", "part": "load"}],
    )
    results = solve(scenario)
    assert results["currents"]["I"][-1, 0] == pytest.approx(1, rel=0.01)
    assert results["voltages"]["V"][-1, 0] == pytest.approx(200, rel=0.01)


@pytest.mark.parametrize("kind", ["cage", "down_conductors"])
def test_a_turned_building_s_steel_takes_a_strike_to_earth(kind):
    house = {"name": "house", "at": [0.3, 0], "size": [8, 6], "angle": 25, "height": 6, "material": "air"}
    corners = np.array(Box(**house).rings[0])
    feet = [*corners, *(corners + np.roll(corners, 1, axis=0)) / 2]
    scenario = bench(
        size=(14, 14, 8),
        duration=1.5e-6,
        buildings=[house],
        channel={"strikes": "steel", **STROKE},
        wires=[{"name": "steel", "kind": kind, "building": "house", "mesh": 4}],
        currents=[{"name": str(n), "at": [*foot, 0]} for n, foot in enumerate(feet)],
    )
    amperes = solve(scenario)["currents"]["I"][-150:].mean(axis=0)
    assert amperes.sum() == pytest.approx(-1000, rel=0.01)
    np.testing.assert_allclose(amperes, -1000 / 8, rtol=0.5)


def test_nodes_move_onto_wires():
    grid = build_model(bench(wires=[wire("a", [-4.2, 0.4, 3.5], [4, 0.4, 3.5])])).grid
    for axis, at in zip(grid.axes, (-4.2, 0.4, 3.5), strict=True):
        assert np.abs(axis.nodes - at).min() < 1e-12
        assert axis.sizes.min() >= 0.75


def test_every_key_survives_a_file(tmp_path):
    source = {"kind": "sum", "terms": [{"kind": "8/20", "amplitude": "2 kV"}]}
    scenario = bench(
        size=(20, 20, 8),
        wires=[
            overhead(),
            wire("plain", [0, -5, 0], [0, -5, 3]),
            {"name": "rod", "kind": "rod", "at": [5, 5], "length": "3 m"},
            {"name": "grid", "kind": "grid", "size": [4, 4], "mesh": 2},
            {
                "name": "cage",
                "kind": "cage",
                "footprint": [[5, -5], [9, -5], [9, -9]],
                "height": 4,
                "mesh": 2,
            },
        ],
        parts=[{"name": "p", "at": [0, -5, 1], "voltage": source, "arrester": [["1 kA", "30 kV"]]}],
        voltages=[{"name": "v", "part": "p"}],
        currents=[{"name": "i", "at": [0, -5, 2], "wire": "plain"}],
        **SOIL,
    )
    scenario.to_toml(tmp_path / "wires.toml")
    assert Scenario.from_toml(tmp_path / "wires.toml") == scenario == Scenario(**dict(scenario))
    assert [group.names for group in build_model(scenario).series_monitors] == [["v"], ["i"]]


def cage(**keys):
    return {
        "name": "steel",
        "kind": "cage",
        "footprint": [[0, 0], [4, 0], [4, 4]],
        "height": 4,
        "mesh": 2,
    } | keys


MISTAKES = [
    ({"wires": [wire("far", [0, 0, 3], [9, 0, 3])]}, r'wires\[0\] "far".points: x = 9 m is outside'),
    ({"wires": [wire("deep", [0, 0, -1], [0, 0, 3])]}, '"deep".points: z = -1 m is inside perfect ground'),
    ({"wires": [LINE | {"radius": 0.6}]}, '"line": the radius of 0.6 m is more than half the cell of 1 m'),
    ({"wires": [LINE | {"radius": 0}]}, '"line".radius'),
    ({"wires": [LINE, wire("near", [-4, 0.5, 3], [4, 0.5, 3])]}, r'"near".* 0.5 m from wires\[0\] "line"'),
    ({"wires": [LINE, wire("over", [1, -3, 3.6], [1, 3, 3.6])]}, r'"over".* 0.6 m from wires\[0\] "line"'),
    ({"wires": [LINE, wire("short of", [1, 0, 0], [1, 0, 2.7])]}, '"short of".* 0.3 m from'),
    ({"wires": [wire("dot", [0, 0, 3], [0, 0, 3])]}, '"dot": it is shorter than a cell'),
    ({"wires": [LINE | {"endless": True}]}, '"line".endless: neither end is on the domain'),
    ({"wires": [wire("mast", [0, 0, 0], [0, 0, 10], endless=True)]}, '"mast".endless: .* side wall'),
    (
        {"wires": [wire("wall", [-6, 0, 3], [0, 0, 3])], "boundary": "mur1"},
        '"wall": it comes within two cells',
    ),
    ({"wires": [LINE, LINE]}, 'the name "line" is used 2 times'),
    ({"wires": [LINE | {"kind": "grit"}]}, 'Did you mean "grid"'),
    ({"wires": [{"name": "rod", "kind": "rod", "at": [0, 0], "length": 3}]}, '"rod": it lies inside perfect'),
    ({"wires": [cage(mesh=0.5)]}, '"steel": the mesh of 0.5 m is less than the cell'),
    ({"wires": [cage(mesh=1e-9)]}, '"steel": it has .* above the limit'),
    ({"wires": [cage(height=None)]}, '"steel": it needs either building'),
    ({"wires": [cage(height=None, footprint=None, building="hut")]}, '"steel": No building .* "hut"'),
    ({"wires": [overhead(route=[[-5, 5], [5, 5]])]}, '"feeder": y = 7 m is outside'),
    ({"wires": [overhead(route=[[-5, 0], [5, 0]], span=None)]}, '"feeder".span: missing'),
    (
        {"parts": [{"name": "r", "at": [0, 0, 3], "resistance": 1}]},
        r'parts\[0\] "r": \[0, 0, 3\] is on no wire',
    ),
    ({"wires": [LINE], "parts": [{"name": "r", "at": [0, 1, 3], "resistance": 1}]}, '"r": .* is on no wire'),
    ({"wires": [LINE], "parts": [{"at": [0.5, 0, 3], "resistance": 1}] * 2}, r"parts\[1\]: another part"),
    ({"wires": [LINE], "parts": [{"at": [0, 0, 3]}]}, r"parts\[0\]: it is empty"),
    ({"wires": [LINE], "parts": [{"at": [0, 0, 3], "arrester": [[9, 5], [1, 6]]}]}, "in rising order"),
    ({"wires": [LINE], "currents": [{"name": "i", "at": [0, 0, 3], "wire": "lime"}]}, 'Did you mean "line"'),
    ({"wires": [LINE], "voltages": [{"name": "v", "part": "r"}]}, '"v": no part is named "r"'),
    (
        {"voltages": [{"name": "v", "path": [[0, 0, 0], [0, 0, -9]]}], **SOIL},
        '"v": z = -9 m is below the soil',
    ),
    (
        {"wires": [LINE, wire("tee", [0, 0, 0], [0, 0, 3])], "currents": [{"name": "i", "at": [0, 0, 3]}]},
        '"i": .* is on a junction',
    ),
    ({"wires": [cage()], "channel": {"at": [3, 1], **STROKE}}, 'Give strikes = "steel"'),
    ({"wires": [LINE], "channel": STROKE}, 'channel: it passes through .* Give strikes = "line"'),
    (
        {"wires": [LINE], "channel": {"strikes": "lime", "at": [3, 3], **STROKE}},
        '"lime".* Did you mean "line"',
    ),
]


@pytest.mark.parametrize(("keys", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_mistakes_are_named_before_the_run(keys, message):
    with pytest.raises(ScenarioError, match=message):
        build_model(bench(**keys))


@pytest.mark.parametrize("seed", range(6))
def test_wires_that_are_too_close_get_one_error_with_a_cell_that_works(seed):
    random = np.random.default_rng(seed)
    gap, tilt = random.uniform(0.2, 0.7), seed % 3 * random.uniform(0.3, 1)
    wires = [wire(f"w{n}", [-4, n * gap - 2 - tilt, 3], [4, n * gap - 2 + tilt, 3]) for n in range(5)]
    with pytest.raises(ScenarioError) as caught:
        build_model(bench(wires=wires))
    [problem] = caught.value.problems
    assert "such pairs, too close" in problem
    cell = float(re.search(r"Cells of ([\d.]+) m do", problem)[1])
    assert gap / 4 < cell <= gap
    build_model(bench(wires=wires, cell=cell))


def test_no_cell_is_named_where_the_wires_would_be_too_thick_for_it():
    wires = [wire("thick", [-4, 0, 3], [4, 0, 3], radius=0.4), wire("thin", [-4, 0.5, 3], [4, 0.5, 3])]
    with pytest.raises(ScenarioError, match="Smaller cells cannot hold these wires either"):
        build_model(bench(wires=wires))


def test_a_wire_too_near_terrain_is_refused_with_cells_that_work(tmp_path):
    slope = {"terrain": terrain(tmp_path / "dem.tif", lambda x, y: 9 + 0.2 * x + 0.1 * y, half=8, pixel=1)}
    wires = [wire("low", [-4, 0, 0], [-4, 0, 0.3], [4, 1, 0.3]), wire("stay", [-5, -4, 0], [5, -4, 0.4])]
    with pytest.raises(ScenarioError, match=r'"low": 0.3 m above the terrain .* no larger than') as caught:
        build_model(bench((12, 12, 2), wires=wires, ground=slope))
    assert len(caught.value.problems) == 1
    build_model(bench((12, 12, 2), cell=0.3, wires=wires, ground=slope))
    build_model(bench(domain={"size": [12, 12, 2]}, wires=wires, ground=slope))


@pytest.mark.parametrize("ground", [{}, SOIL])
def test_a_meshed_pole_s_earthing_can_be_named_with_no_resistance_given(ground):
    keys = {"size": (24, 12, 10), "wires": [overhead(meshed=True)], **ground}
    foot = [{"name": "foot", "part": "feeder.pole1.earthing"}]
    build_model(bench(currents=foot, voltages=[] if ground else foot, **keys))
    if ground:
        with pytest.raises(ScenarioError, match=r"Give at = \[0, 0, 0\] in place of part"):
            build_model(bench(voltages=foot, **keys))
        build_model(bench(voltages=[{"name": "foot", "at": [0, 0, 0]}], **keys))
