import io
import pickle
import tracemalloc

import numpy as np
import pytest
import shapely

from daskem.constants import EPS0
from daskem.errors import DaskemError, ScenarioError
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.tiles import tiles
from daskem.fdtd.geometry.trapezoids import OutlineSides, Spans, cut_rectangles
from daskem.fdtd.geometry.voxelize import voxelize, voxelizing_bytes
from daskem.fdtd.grid.yee import Region
from tests.fdtd.geometry.scenes import PROPERTIES, box, dense, even_odd, mesh, node, terrain


def star(random, centre, radius):
    angles = np.sort(random.uniform(0, 2 * np.pi, 9))
    return centre + random.uniform(0.3, 1, (9, 1)) * radius * np.c_[np.cos(angles), np.sin(angles)]


def area_at_ez(grid, media, k, excess):
    return ((media.eps_r[:, :, 2, k] - 1) * np.outer(grid.x.duals, grid.y.duals)).sum() / excess


def busy_scene(tmp_path, seed, hilly):
    random = np.random.default_rng(seed)
    materials = ["glass", "stone", "concrete", "steel", "pec", "air"]
    buildings = [
        box(
            random.uniform(-50, 50, 2).tolist(),
            random.uniform(2, 40, 2).tolist(),
            random.uniform(20, 50),
            materials[n % 6],
            angle=n % 2 * random.uniform(0, 90),
            min_height=n % 3 * random.uniform(0, 9),
            name=f"house {n}",
            wall=0.3 if n > 11 else None,
        )
        for n in range(18)
    ]
    ground = {
        "material": "soil",
        "layers": [{"material": "loam", "thickness": 3}],
        "regions": [{"footprint": star(random, (20, 0), 60).tolist(), "material": "sea", "depth": 6}],
    }
    if hilly:
        ground["terrain"] = terrain(tmp_path / "hill.tif", lambda x, y: 9 * np.sin(x / 30) * np.cos(y / 20))
    domain = {"layers": 3, "refine": [{"x": [0, 12], "y": [-30, -20], "z": [10, 20], "cell": 4}]}
    return mesh(domain, ground=ground, buildings=buildings)


@pytest.mark.parametrize("seed", range(10))
def test_pieces_have_the_exact_areas(seed):
    random = np.random.default_rng(seed)
    outline = shapely.make_valid(shapely.Polygon(star(random, (0, 0), 30)), method="structure")
    rings = [np.array(ring.coords) for ring in shapely.get_rings(shapely.get_parts(outline))]
    ends = np.array(
        [
            sorted(pair)
            for ring in rings
            for pair in zip(*(ring[:-1].tolist(), ring[1:].tolist()), strict=True)
        ]
    )
    xs, ys = (Spans(at[:-1], at[1:]) for at in np.sort(random.uniform(-30, 30, (2, 9))))
    pieces = cut_rectangles(OutlineSides(np.zeros(len(ends), int), *ends.reshape(-1, 4).T), xs, ys)

    cells = shapely.box(xs.low[:, None], ys.low, xs.high[:, None], ys.high).ravel()
    covered = np.bincount(pieces.rectangle[pieces.covered], pieces.fraction[pieces.covered], len(cells))
    assert covered == pytest.approx(
        shapely.area(shapely.intersection(cells, outline)) / shapely.area(cells), abs=1e-9
    )
    assert np.bincount(pieces.rectangle, pieces.fraction) == pytest.approx(1)


def test_air_is_exact_and_profiles_are_shared():
    scene, grid = mesh({"refine": [{"x": [0, 7], "cell": 3}]})
    media = voxelize(scene, grid, grid.columns)
    assert len(media.eps_r) == 1
    assert (media.eps_r == 1).all() and (media.mu_r == 1).all() and not media.sigma[..., 1:].any()


def test_a_buildings_inside_is_its_material_and_far_air_is_untouched():
    scene, grid = mesh(buildings=[box((1, 2), (43, 47), 33, angle=10)], domain={"size": [140, 100, 90]})
    media, middle = dense(scene, grid), (node(grid.x, 0), node(grid.y, 0), slice(None), 1)
    assert [media.eps_r[middle], media.sigma[middle], media.mu_r[middle]] == [
        pytest.approx([value] * 3, rel=1e-12) for value in (6, 0.05, 1.13)
    ]
    for far in np.s_[: node(grid.x, -50), ..., 1:], np.s_[..., node(grid.z, 70) :]:
        assert (media.eps_r[far] == 1).all() and (media.mu_r[far] == 1).all() and not media.sigma[far].any()


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("filled", [0.1, 0.3, 0.5])
def test_a_face_is_averaged_in_series_along_a_component_and_side_by_side_across_it(axis, filled):
    face = 20 + 10 * filled
    size = [2 * face if n == axis else 80 for n in range(2)]
    scene, grid = mesh(buildings=[box(size=size, height=face if axis == 2 else 50, material="stone")])
    i, j, k = (node(line, 20 if n == axis else 10) for n, line in enumerate(grid.axes))
    media = dense(scene, grid)
    eps_r, mu_r = [1 + 8 * (0.5 + filled)] * 3, [1 + 2 * filled] * 3
    eps_r[axis] = 1 / (filled / 9 + 1 - filled)
    # Across a wall, the half cell that holds the face is taken as a mixture.
    outer_half = 1 - 2 * filled + 2 * filled / 3 if axis == 2 else 1 / (1 + 4 * filled)
    mu_r[axis] = 2 / (1 / 3 + outer_half)
    assert media.eps_r[i, j, :, k] == pytest.approx(eps_r, rel=1e-4)
    assert media.mu_r[i, j, :, k] == pytest.approx(mu_r, rel=1e-4)


@pytest.mark.parametrize("material", ["concrete", "steel", "pec"])
@pytest.mark.parametrize("gap", [0.01, 0.4, 0.6, 1])
def test_a_conductor_is_no_fatter_than_it_is(material, gap):
    scene, grid = mesh(buildings=[box(size=(2 * (30 - 10 * gap), 40), material=material)])
    media, i, j = dense(scene, grid), node(grid.x, 20), node(grid.y, 0)
    assert media.sigma[i, j, 2, 1] > 0
    assert not media.sigma[i + 1, ..., 1:].any()
    assert (media.sigma[i, j, 0, 1], media.eps_r[i, j, 0, 1]) == (0, pytest.approx(1 / gap, rel=0.01))


@pytest.mark.parametrize("tenths", range(10))
def test_a_turned_footprint_keeps_its_area_as_it_slides(tenths):
    sliver = np.array([[-41, -33], [38, 29], [-17, -2]]) + np.array([1, 0.7]) * tenths
    scene, grid = mesh(buildings=[{"footprint": sliver.tolist(), "height": 30, "material": "glass"}])
    assert area_at_ez(grid, dense(scene, grid), 1, 3) == pytest.approx(480.5, rel=1e-4)


def test_later_entries_win_and_shared_walls_leave_no_gap():
    halves = [box((-10.5, 0), (27, 40)), box((16.5, 0), (27, 40))]
    whole = dense(*mesh(buildings=[box((3, 0), (54, 40))]))
    for buildings in (halves, [box(material="pec"), *halves], [*halves, box((3, 0), (54, 40))]):
        media = dense(*mesh(buildings=buildings))
        assert all(np.allclose(getattr(media, name), getattr(whole, name), rtol=1e-5) for name in PROPERTIES)


def test_holes_and_raised_parts_are_empty():
    ring = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    court = {"footprint": (35 * ring).tolist(), "holes": [(12 * ring).tolist()], "material": "glass"}
    scene, grid = mesh(buildings=[court | {"min_height": 20, "height": 40}])
    media, area = dense(scene, grid), 70**2 - 24**2
    assert [area_at_ez(grid, media, k, 3) for k in range(5)] == pytest.approx([0, 0, area, area, 0], rel=1e-5)


def test_a_room_cut_from_a_conductor_keeps_its_walls():
    room = box(size=(20, 20), height=30, material="air", min_height=10)
    scene, grid = mesh(buildings=[box(size=(60, 60), height=50, material="pec"), room])
    row = dense(scene, grid).sigma[node(grid.x, -10) : node(grid.x, 20), node(grid.y, 0), 2, 2]
    assert row.tolist() == [np.inf, 0, np.inf]


def test_conductors_between_nodes_still_conduct():
    mast, sheet = box((13, -26), (1, 1), 40, "steel"), box((-20, 20), (40, 40), 23.2, "pec", min_height=23)
    scene, grid = mesh(buildings=[mast, sheet, box((30, 30), (20, 20))])
    sigma = dense(scene, grid).sigma
    assert scene.too_small(grid).tolist() == [True, True, False]
    assert sigma[node(grid.x, 10), node(grid.y, -30), 2, :5] == pytest.approx([1e4] * 4 + [0], rel=1e-4)
    assert sigma[node(grid.x, -20), node(grid.y, 20), :2, 2].tolist() == [np.inf, np.inf]


def test_ground_layers_and_regions():
    sea = {"footprint": [[0, -50], [50, -50], [50, 50], [0, 50]], "material": "sea", "depth": 12}
    ground = {"material": "concrete", "layers": [{"material": "soil", "thickness": 7}], "regions": [sea]}
    scene, grid = mesh(ground=ground)
    rows = slice(node(grid.y, -40), node(grid.y, 50))
    conductance = dense(scene, grid).sigma[: node(grid.x, 50), rows, 0] @ grid.z.duals
    depth = -grid.z.nodes[0]
    assert conductance[: node(grid.x, 0)] == pytest.approx(0.01 * 7 + 0.05 * (depth - 7), rel=1e-5)
    assert conductance[node(grid.x, 0) :] == pytest.approx(4 * 12 + 0.05 * (depth - 12), rel=1e-5)


def test_the_cpml_holds_the_ground_and_no_building():
    scene, grid = mesh(ground={"material": "soil"}, buildings=[box((35, 3), (30, 25), 60, "steel")])
    media, edge = dense(scene, grid), grid.x.inner.stop
    for name in PROPERTIES:
        assert (getattr(media, name)[edge:] == getattr(media, name)[0, 0]).all()
    assert media.sigma[node(grid.x, 40), node(grid.y, 0), 2, node(grid.z, 50)] == pytest.approx(1e6)
    assert not media.sigma[:, :, 2, node(grid.z, 60) :].any()
    assert media.sigma[..., 0] == pytest.approx(0.01)


@pytest.mark.parametrize(("seed", "hilly"), [(0, False), (1, False), (2, True)])
def test_a_column_has_the_same_bits_in_any_region(tmp_path, monkeypatch, seed, hilly):
    scene, grid = busy_scene(tmp_path, seed, hilly)
    whole, random = dense(scene, grid), np.random.default_rng(seed)
    assert whole.eps_r.min() > 0 and whole.mu_r.min() > 0 and np.isfinite(whole.eps_r).all()
    # Passive: the poles of negative strength never take away more than the edge conducts.
    taken = EPS0 * np.einsum("ijpak,p->ijak", -whole.delta_eps.clip(max=0), 1 / scene.pole_times)
    assert whole.sigma.min() == 0 and (taken <= whole.sigma).all()
    for n in range(18):
        monkeypatch.setattr("daskem.fdtd.geometry.voxelize.SLAB_NODES", 1 if n % 3 else 10**6)
        monkeypatch.setattr("daskem.fdtd.geometry.voxelize.FEWEST_LEVELS", 3 + n % 5)
        (i0, i1), (j0, j1) = (np.sort(random.choice(n + 2, 2, replace=False)) for n in grid.shape[:2])
        part = dense(scene, grid, Region(i0, i1, j0, j1))
        for name in PROPERTIES:
            assert getattr(part, name).tobytes() == getattr(whole, name)[i0:i1, j0:j1].tobytes()


def test_a_stored_scene_is_the_same_without_its_files(tmp_path):
    scene, grid = busy_scene(tmp_path, 3, hilly=True)
    (tmp_path / "hill.tif").unlink()
    whole = dense(scene, grid)
    for copy in Scene.from_bytes(scene.to_bytes()), pickle.loads(pickle.dumps(scene)):
        assert (copy.report, copy.building("house 4")) == (scene.report, scene.building("house 4"))
        assert all(
            np.array_equal(getattr(dense(copy, grid), name), getattr(whole, name)) for name in PROPERTIES
        )
    assert len(Scene.from_bytes(mesh()[0].to_bytes()).solids.outline) == 0


@pytest.mark.parametrize("seed", range(5))
def test_conducting_edges_are_those_inside_and_the_sheets_of_thin_spikes(seed):
    ring = star(np.random.default_rng(seed), (0, 0), 48)
    scene, grid = mesh(
        {"cell": 2.5}, buildings=[{"footprint": ring.tolist(), "height": 9, "material": "pec"}]
    )
    inside = even_odd([ring], *np.meshgrid(grid.x.nodes, grid.y.nodes, indexing="ij"))
    conducts = np.isinf(dense(scene, grid).sigma[:, :, 2, 0])
    assert conducts[inside].all()
    [outline], (i, j) = scene.solids.outline, np.nonzero(conducts & ~inside)
    thin = outline.difference(outline.buffer(-2.5).buffer(2.5))
    assert shapely.dwithin(thin, shapely.points(grid.x.nodes[i], grid.y.nodes[j]), 2.5).all()


def test_a_mirrored_and_transposed_city_has_mirrored_and_transposed_media():
    ring = star(np.random.default_rng(7), (4, -3), 40)
    plain, mirrored, transposed = (
        dense(*mesh(buildings=[{"footprint": points.tolist(), "height": 27, "material": "concrete"}]))
        for points in (ring, ring * [-1, 1], ring[:, ::-1])
    )
    assert np.allclose(mirrored.sigma[::-1, :, 1:], plain.sigma[:, :, 1:], rtol=1e-4)
    for name in PROPERTIES[:3]:
        assert np.allclose(
            getattr(transposed, name).swapaxes(0, 1)[:, :, [1, 0, 2]], getattr(plain, name), rtol=1e-3
        )


def test_every_drawn_building_is_accounted_for():
    bow_tie = {"footprint": [[0, 0], [20, 20], [20, 0], [0, 20]], "height": 9, "material": "glass"}
    scene, _ = mesh(buildings=[box((5, 6), name="hall"), bow_tie, box((500, 0), name="barn")])
    assert scene.report[:5] == (3, 0, 1, 1, 0)
    assert 'buildings[2] "barn": outside' in scene.report.notes[-1]
    assert scene.building("hall") == (pytest.approx((5, 6)), 0, 30)
    with pytest.raises(DaskemError, match='Did you mean "hall"'):
        scene.building("Hal")


def test_impossible_buildings_are_refused_together():
    line = {"footprint": [[0, 0], [10, 10], [20, 20]], "height": 9, "material": "glass"}
    with pytest.raises(
        ScenarioError, match=r"(?s)buildings\[0\].* no area.*'spire' \(90 m\).*Raise domain.size"
    ):
        mesh(buildings=[line, box(height=90, name="spire")])


def test_an_outline_far_finer_than_the_cells_keeps_its_area():
    angles = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    ring = 33 * np.c_[np.cos(angles), np.sin(angles)] + [2, 1]
    scene, grid = mesh(buildings=[{"footprint": ring.tolist(), "height": 30, "material": "glass"}])
    assert area_at_ez(grid, dense(scene, grid), 1, 3) == pytest.approx(np.pi * 33**2, rel=0.005)


def test_ground_of_air_is_free_space():
    media = dense(*mesh(ground={"material": "air"}))
    assert (media.eps_r == 1).all() and not media.sigma.any()


@pytest.mark.parametrize(("seed", "hilly"), [(4, False), (5, True), (6, False), (7, False)])
def test_tiles_and_batches_change_no_bit(tmp_path, monkeypatch, seed, hilly):
    scene, grid = busy_scene(tmp_path, seed, hilly)
    whole = dense(scene, grid)
    monkeypatch.setattr("daskem.fdtd.geometry.tiles.TILE_BYTES", 0)
    monkeypatch.setattr("daskem.fdtd.geometry.tiles.SMALLEST_TILE", 11)
    monkeypatch.setattr("daskem.fdtd.ragged.BATCH_PAIRS", 50)
    assert len(list(tiles(scene, grid, grid.columns))) > 8
    tiled = dense(scene, grid)
    for name in PROPERTIES:
        assert getattr(tiled, name).tobytes() == getattr(whole, name).tobytes()


@pytest.mark.parametrize(("count", "side", "width"), [(4000, 12, 500), (120, 100, 160)])
def test_a_dense_city_is_voxelised_within_the_stated_memory(count, side, width):
    random = np.random.default_rng(count)
    buildings = [
        box(random.uniform(-width / 2, width / 2, 2), (side, side), random.uniform(8, 35), angle=n % 90)
        for n in range(count)
    ]
    scene, grid = mesh({"size": [width, width, 40], "boundary": "pec"}, buildings=buildings)
    voxelize(scene, grid, Region(0, 1, 0, 1))
    tracemalloc.start()
    try:
        voxelize(scene, grid, grid.columns)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < voxelizing_bytes(grid.columns.size * len(grid.z.nodes), poles=0)


def test_a_stored_scene_keeps_the_keys_of_format_1():
    """Format 2 adds only the reinforcement."""
    keys = """text Materials.eps_r Materials.sigma Materials.mu_r Materials.delta_eps Materials.pole_times
        Strata.depth Strata.material Solids.outline Solids.name Solids.material Solids.bottom Solids.top
        Solids.bottom_follows Solids.top_follows Solids.reinforcement Surface.heights Surface.half_size"""
    with np.load(io.BytesIO(mesh(buildings=[box()])[0].to_bytes())) as arrays:
        assert list(arrays) == keys.split()
        assert (arrays["Solids.top"].tolist(), arrays["Materials.eps_r"].tolist()) == ([30], [1, 1, 6])
