"""Thin walls are watertight and keep their conductance, at any thickness, offset and angle."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.grid.yee import Region
from tests.fdtd.geometry.scenes import MATERIALS, box, dense, mesh, terrain, write_geojson
from workflows.boundary_elements import static_field
from workflows.surface_cases import enhancement, points_round, random_boxes, relative_errors


def is_sealed(grid, conducts, inside):
    """Whether every way from a point to the grid's top corner crosses a face whose four edges conduct."""
    cells, pairs = np.arange(grid.cells).reshape(grid.shape), []
    for axis in range(3):
        b, c = (axis + 1) % 3, (axis + 2) % 3
        one, other = conducts[:, :, b], conducts[:, :, c]
        closed = (one & np.roll(one, -1, c) & other & np.roll(other, -1, b))[:-1, :-1, :-1]
        is_open = ~closed & (np.indices(grid.shape)[axis] > 0)
        pairs.append([cells[is_open], np.roll(cells, 1, axis)[is_open]])
    pairs = np.concatenate(pairs, axis=1)
    _, room = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (grid.cells,) * 2))
    cell = tuple(np.searchsorted(axis.nodes, at) - 1 for axis, at in zip(grid.axes, inside, strict=True))
    return room[cells[cell]] != room[-1]


def panels(at, size, height, angle, wall, material):
    """A room of four walls, a roof and a floor."""
    turn, (a, b) = np.exp(1j * np.radians(angle)), size
    sides = [(s * (a - wall) / 2, (wall, b)) for s in (-1, 1)] + [
        (s * 0.5j * (b - wall), (a, wall)) for s in (-1, 1)
    ]
    middles = [(complex(*at) + turn * offset, extent) for offset, extent in sides]
    walls = [box((z.real, z.imag), extent, height, material, angle=angle) for z, extent in middles]
    roof = box(at, size, height, material, angle=angle, min_height=height - wall)
    return [*walls, roof, box(at, size, wall, material, angle=angle)]


def room(way, at, size, height, angle, wall, material):
    """Hollowed by `wall`, filled with glass, or built of panels."""
    shell = box(at, size, height, material, angle=angle)
    filling = box(at, np.subtract(size, 2 * wall), height - wall, "glass", angle=angle, min_height=wall)
    return [[shell | {"wall": wall}], [shell, filling], panels(at, size, height, angle, wall, material)][way]


@pytest.mark.parametrize("seed", range(24))
def test_a_room_is_watertight_however_it_is_drawn(tmp_path, seed):
    random = np.random.default_rng(seed)
    at, size, height = random.uniform(-5, 5, 2), random.uniform(65, 85, 2), random.uniform(60, 70)
    wall, material = 10 ** random.uniform(-2, 1.25), ["pec", "concrete"][seed % 2]
    angle = random.uniform(0, 90) * (seed % 5 > 0)
    buildings = room(seed % 3, at, size, height, angle, wall, material)
    ground = {"material": ["pec", "soil"][seed // 12]}
    if seed % 6 == 0:
        ground["terrain"] = terrain(tmp_path / "dem.tif", lambda x, y: 0.1 * x + 0.05 * y)
    scene, grid = mesh({"size": [160, 160, 100], "boundary": "pec"}, ground=ground, buildings=buildings)
    sigma = dense(scene, grid).sigma
    conducts = np.isinf(sigma) if material == "pec" else sigma > 0
    assert is_sealed(grid, conducts, (*at, scene.ground_height(*at) + height / 2))
    i, j = random.integers(2, 12, 2)
    assert (
        dense(scene, grid, Region(i, i + 3, j, j + 2)).sigma.tobytes()
        == sigma[i : i + 3, j : j + 2].tobytes()
    )


@pytest.mark.parametrize("seed", range(9))
def test_from_outdoors_a_hollow_metal_building_is_its_solid(seed):
    random = np.random.default_rng(seed)
    at, size, height = random.uniform(-5, 5, 2), random.uniform(35, 60, 2), random.uniform(25, 50)
    angle, wall = [0, 45, random.uniform(0, 90)][seed // 3], 10 ** random.uniform(-2, 0.8)
    solid, hollow = (
        dense(*mesh({"boundary": "pec"}, buildings=buildings))
        for buildings in (
            [box(at, size, height, "pec", angle=angle)],
            room(2 * (seed % 2), at, size, height, angle, wall, "pec"),
        )
    )
    outdoors, is_cut = solid.sigma == 0, solid.mu_r != 1
    assert not hollow.sigma[outdoors].any()
    np.testing.assert_allclose(hollow.eps_r[outdoors], solid.eps_r[outdoors], rtol=0.02)
    np.testing.assert_allclose(hollow.mu_r[is_cut], solid.mu_r[is_cut], rtol=0.01)


@pytest.mark.parametrize(("seed", "way", "material"), [(1, 0, "concrete"), (4, 2, "pec")])
def test_e_round_a_hollow_building_against_boundary_elements(seed, way, material):
    random = np.random.default_rng(seed)
    house = random_boxes(random)[0]
    outdoors = points_round([house], random, 90)
    local = random.uniform([-1, -1, 0.1], 1, (30, 3))
    local /= np.abs(local).max(axis=1, keepdims=True)
    indoors = local * (house.half - random.uniform(0.3, 8, (30, 1))) @ house.axes + [*house.at, 0]
    found = enhancement(
        [house], np.r_[outdoors, indoors], buildings=room(way, *house, 0.2, material), materials=MATERIALS
    )
    errors = relative_errors(found[:90], static_field([house], outdoors, 10))
    assert np.percentile(errors, 95) < 0.05 and errors.max() < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_small_room_keeps_a_cell_and_a_window_opens_a_large_one(seed):
    random = np.random.default_rng(seed)
    at, angle = random.uniform(-5, 5, 2), random.uniform(0, 90) * (seed > 0)
    scene, grid = mesh({"boundary": "pec"}, buildings=room(0, at, (17, 18), 18, angle, 0.2, "pec"))
    assert is_sealed(grid, np.isinf(dense(scene, grid).sigma), (*at, 5))

    hall, way = room(0, at, (60, 60), 50, angle, 0.2, "pec"), np.exp(1j * np.radians(angle))
    window = box(at + 30 * np.array([way.real, way.imag]), (1, 22), 36, "air", angle=angle, min_height=14)
    scene, grid = mesh({"boundary": "pec"}, buildings=[*hall, window])
    assert not is_sealed(grid, np.isinf(dense(scene, grid).sigma), (*at, 25))


@pytest.mark.parametrize("seed", range(6))
def test_a_solid_building_gains_no_sheet(seed):
    random = np.random.default_rng(seed)
    house = box(random.uniform(-5, 5, 2), random.uniform(40, 60, 2), 44, angle=random.uniform(0, 90))
    scene, grid = mesh(buildings=[house])
    cells = CutCells(scene, grid)
    cuts, nodes = (
        cells.in_region(grid.columns),
        np.meshgrid(*(axis.nodes for axis in grid.axes), indexing="ij"),
    )
    assert np.array_equal(cuts.material[cuts.profile] > 0, cells.in_solid(np.stack(nodes, -1), surface=True))


def loop_conductance(grid, sigma):
    """The power that 1 V round the origin drives through one level of cubic cells of 1 m."""
    i, j, axis = np.nonzero(sigma[:, :, :2])
    ends = np.array([[i, j], [i + (axis == 0), j + (axis == 1)]])
    tail, head = (grid.x.nodes[a] + 1j * grid.y.nodes[b] for a, b in ends)
    nodes, index = np.unique([tail, head], return_inverse=True)
    weight = np.sqrt(sigma[i, j, axis])
    gradient = weight[:, None] * (np.eye(len(nodes))[index[1]] - np.eye(len(nodes))[index[0]])
    emf = weight * np.angle(head / tail) / (2 * np.pi)
    return ((emf - gradient @ np.linalg.lstsq(gradient, emf)[0]) ** 2).sum()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("roof", [0, 0.1])
def test_a_tube_keeps_its_resistance_round_it_and_its_conductance_along_it(seed, roof):
    random = np.random.default_rng(seed)
    size, wall = random.uniform(24, 28, 2), [0.002, 0.05, 0.3, 0.8][seed % 4]
    at, angle, conductance = random.uniform(-0.5, 0.5, 2), random.uniform(0, 90) * (seed > 1), 0.2
    tube = [box(at, size + wall, 3, "wall", angle=angle), box(at, size - wall, 3 - roof, "air", angle=angle)]
    scene, grid = mesh(
        {"size": [44, 44, 4], "cell": 1, "boundary": "pec"},
        materials={"wall": {"sigma": conductance / wall}},
        buildings=tube,
    )
    sigma = dense(scene, grid).sigma[..., 1]
    # Under a roof the sheet lies half a cell within the wall's outer face, on average.
    length = 2 * size.sum() - 4 * (1 - wall) * bool(roof)
    assert loop_conductance(grid, sigma) == pytest.approx(conductance / length, rel=0.05)
    assert sigma[:, :, 2].sum() == pytest.approx(2 * size.sum() * conductance, rel=0.02)


def test_wall_hollows_footprints_and_files(tmp_path):
    ring = [[-40, -40], [40, -40], [40, 0], [0, 0], [0, 40], [-40, 40]]
    feature = {
        "type": "Feature",
        "properties": {"height": 33},
        "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
    }
    file = {"file": write_geojson(tmp_path / "city.geojson", [feature]), "crs": "local"}
    for entry in file, {"footprint": ring, "height": 33}:
        cells = CutCells(*mesh(buildings=[entry | {"material": "concrete", "wall": "20 cm"}]))
        in_walls = [(-39.9, 0, 9), (20, -0.1, 9), (-20, 0, 32.9), (-20, 0, 0.1)]
        indoors = [(-39.7, 0, 9), (20, -0.3, 9), (-20, 0, 32.7), (-20, 0, 0.3)]
        assert cells.in_solid(in_walls).all() and not cells.in_solid(indoors).any()
