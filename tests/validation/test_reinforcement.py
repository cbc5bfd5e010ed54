"""Steel meshes as inductive sheets: watertight, with the mesh's inductance and its field."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import daskem
from daskem.constants import EPS0, MU0
from daskem.errors import DaskemError
from daskem.fdtd.diagnostics import diagnose
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.yee import Region
from daskem.fdtd.meshing.steel import is_too_near_steel
from daskem.fdtd.model import build_model
from tests.fdtd.geometry.scenes import terrain, write_geojson
from tests.fdtd.wires.benches import SOIL, bench, solve
from tests.stepping import assert_same_bits
from workflows.conductor_cases import smooth_step
from workflows.reinforcement import House, field_errors

STEEL = {"material": "air", "reinforcement": {"mesh": "15 cm", "radius": "6 mm"}}
INDUCTANCE = MU0 * 0.15 / (2 * np.pi) * np.log(0.15 / (2 * np.pi * 0.006))


def meshed(*buildings, **keys):
    return build_model(bench(size=(20, 20, 10), boundary="pec", buildings=buildings, **SOIL | keys))


def plasma(model, region=None):
    """ω_p² over (axis, i, j, k)."""
    media = model.media(region or model.grid.columns)
    return np.moveaxis(media.delta_eps[media.profile, -1], 2, 0)


def is_sealed(model, inside):
    """Whether no chain of faces leads from an edge at a point to one at the top, but through the sheet."""
    is_free, pairs = plasma(model) == 0, []
    edges = np.arange(is_free.size).reshape(is_free.shape)
    for one, other in (0, 1), (1, 2), (2, 0):
        face = [edges[one], edges[other], np.roll(edges[one], -1, other), np.roll(edges[other], -1, one)]
        face = [each[:-1, :-1, :-1].ravel() for each in face]
        pairs += [(face[a], face[b]) for a in range(4) for b in range(a)]
    pairs = np.concatenate(pairs, axis=1)
    pairs = pairs[:, is_free.ravel()[pairs].all(axis=0)]
    _, part = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (edges.size,) * 2))
    node = [np.searchsorted(line.centres, at) for line, at in zip(model.grid.axes, inside, strict=True)]
    assert is_free[2, *node]
    return part[edges[2, *node]] != part[edges[0, 1, 1, -2]]


@pytest.mark.parametrize("seed", range(12))
def test_any_building_is_watertight(tmp_path, seed):
    random, keys = np.random.default_rng(seed), {}
    corners = random.uniform(4, 9, 14) * np.exp(2j * np.pi * (np.arange(14) + random.uniform(0, 1, 14)) / 14)
    ring, height = np.c_[corners.real, corners.imag].tolist(), random.uniform(5, 7)
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    file = write_geojson(
        tmp_path / "a.geojson", [{"type": "Feature", "properties": {}, "geometry": geometry}]
    )
    box = {"at": [0, 0], "size": [12, 9], "height": height, "angle": [45, random.uniform(0, 90)][seed > 0]}
    buildings = [
        [box],
        [{"footprint": ring, "holes": [[[1.6, -1.3], [3.2, 0], [1.8, 1.4]]], "height": height}],
        [{"file": file, "crs": "local", "default_height": height}],
        [box, {"at": [4, 3], "size": [8, 7], "height": height + 2, "angle": random.uniform(0, 90)}],
    ][seed % 4]
    if seed % 5 == 4:
        slope = terrain(tmp_path / "dem.tif", lambda x, y: 0.1 * x + 0.05 * y, 12, 2)
        keys = {"ground": {"material": "soil", "terrain": slope}}
    model = meshed(*(each | STEEL | ({"wall": 0.2} if seed % 3 == 1 else {}) for each in buildings), **keys)
    assert is_sealed(model, (-1.5, -1, 3.5))
    i, j = random.integers(3, 12, 2)
    assert (
        plasma(model, Region(i, i + 3, j, j + 4)).tobytes()
        == plasma(model)[:, i : i + 3, j : j + 4].tobytes()
    )
    stored = Scene.from_bytes(model.scene.to_bytes())
    assert stored.solids.reinforcement.max() == pytest.approx(INDUCTANCE)


@pytest.mark.parametrize("angle", [0, 17, 45])
def test_walls_keep_their_inductance_round_and_up(angle):
    house = {"at": [0.3, -0.2], "size": [12.3, 9.1], "height": 6, "angle": angle} | STEEL
    model = meshed(house)
    squares, level = plasma(model), np.searchsorted(model.grid.z.centres, 3)
    axis, i, j = np.nonzero(squares[..., level])
    length, area = model.grid.edge_sizes(np.c_[i, j, 0 * i + level], axis)
    henries = length / (EPS0 * squares[axis, i, j, level] * area)
    assert henries[axis < 2].sum() == pytest.approx(INDUCTANCE * 42.8, rel=1e-5)
    assert (1 / henries[axis == 2]).sum() == pytest.approx(42.8 / INDUCTANCE, rel=1e-5)


def test_a_window_cuts_the_steel_and_a_door_of_metal_does_not():
    house = {"at": [0, 0], "size": [12, 10], "height": 7, "wall": 0.2} | STEEL
    opening = {"at": [5.9, 0], "size": [0.2, 4], "min_height": 2, "height": 5}
    assert is_sealed(meshed(house, opening | {"material": "pec"}), (0, 0, 3))
    lost = (plasma(meshed(house)) > 0) & (plasma(meshed(house, opening | {"material": "air"})) == 0)
    assert lost.sum(axis=(1, 2, 3)).tolist() == [0, 4 * 2, 3 * 3]


@pytest.mark.parametrize(
    ("angle", "foot", "building"),
    [(45, [-3, -2, 8], {}), (24, [-9, 2, 0], {"material": "concrete", "wall": 0.2})],
    ids=["struck", "missed"],
)
def test_the_field_inside_against_partial_inductances(angle, foot, building):
    points = np.array([[0, 0, 4], [-2, -1, 5], [2.5, 2, 3]])
    house = House(np.array([12, 10, 8]), 1.0, 0.006, np.array(foot), points, np.array([0.2, 0.3]), angle, 0.9)
    assert field_errors(solve, house, **building).max() < 0.1


def test_nodes_move_onto_the_middles_of_walls_that_are_nearly_square_to_the_grid():
    grid = meshed({"at": [0.3, 0.2], "size": [12.2, 9.6], "height": 6, "angle": 1} | STEEL).grid
    for axis, walls in (grid.x, (-5.8, 6.4)), (grid.y, (-4.6, 5.0)):
        assert all(np.abs(axis.nodes - wall).min() < 0.01 for wall in walls)


def test_a_strike_by_name_is_meshed_and_any_blocks_give_the_same_bits(client, tmp_path):
    scenario = bench(
        duration=1e-7,
        domain={"size": [12, 12, 8], "cell": 1, "layers": 4},
        buildings=[{"name": "hall", "at": [0.3, 0], "size": [8, 7], "height": 5.4, "angle": 30} | STEEL],
        channel={"strikes": "hall", "current": smooth_step(6e-8)},
        probes=[{"name": "in", "at": [1.5, 0.5], "z": 3}, {"name": "out", "at": [5.8, 0], "z": 3}],
    )
    whole = daskem.run(scenario, tmp_path / "whole", scheduler=client, blocks=1).load()
    inside, outside = np.abs(whole["probes"].Hy.values).max(axis=0)
    assert 0 < inside < 0.01 * outside
    daskem.run(scenario.changed({"duration": 5e-8}), tmp_path / "cut", scheduler=client, blocks=(2, 2))
    assert_same_bits(daskem.resume(tmp_path / "cut", scenario, scheduler=client, blocks=(1, 2)).load(), whole)


def test_probes_near_the_steel_get_a_warning_or_smaller_cells():
    house = {"at": [0, 0], "size": [10, 10], "height": 7, "angle": 20} | STEEL
    probes = [{"name": "near", "at": [4.3, 0], "z": 3}, {"name": "clear", "at": [0, 1], "z": 4}]
    stated = bench(
        size=(20, 20, 10), buildings=[house], probes=probes, channel={"current": smooth_step(1e-6)}
    )
    [warning] = [each for each in diagnose(build_model(stated)) if "reinforcement" in each]
    assert '"near"' in warning and '"clear"' not in warning
    chosen = build_model(stated.changed({"domain": {"size": [20, 20, 10]}, "probes": probes[:1]}))
    assert not is_too_near_steel(chosen.scene, chosen.grid, np.array([4.3, 0, 3]))


def test_bars_that_nearly_touch_are_refused():
    house = (
        {"at": [0, 0], "size": [5, 5], "height": 4} | STEEL | {"reinforcement": {"mesh": 0.15, "radius": 6}}
    )
    with pytest.raises(DaskemError, match="tenth of the mesh"):
        bench(buildings=[house])
