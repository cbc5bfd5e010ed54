import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely

from daskem.errors import ScenarioError
from daskem.fdtd.geometry.sheets import find_sheets
from daskem.io import Location
from tests.fdtd.geometry.scenes import (
    dense,
    even_odd,
    mesh,
    metres_per_degree,
    scenario,
    shared_file,
    write_geojson,
)

LON, LAT = 121.5, 31.24
DOMAIN = {"size": [400, 400, 100], "origin": {"lon": LON, "lat": LAT}}
SQUARE = np.array([[0, 0], [40, 0], [40, 40], [0, 40], [0, 0]], float)
BOUNDS = pytest.approx([0, 0, 40, 40], abs=0.01)


def degrees(points):
    return (np.asarray(points) / metres_per_degree(LAT) + [LON, LAT]).tolist()


def projected(points, crs):
    return np.c_[
        pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*np.transpose(degrees(points)))
    ].tolist()


def feature(tags=None, coordinates=None, kind="Polygon", **members):
    geometry = {"type": kind, "coordinates": [degrees(SQUARE)] if coordinates is None else coordinates}
    return {
        "type": "Feature",
        "properties": {"height": 18} if tags is None else tags,
        "geometry": geometry,
    } | members


def load(file, domain=DOMAIN, **keys):
    return mesh(domain, buildings=[{"file": str(file), "material": "concrete"} | keys])[0]


@pytest.fixture
def city(tmp_path):
    def read(*features, members=None, **keys):
        return load(write_geojson(tmp_path / "city.geojson", features, **members or {}), **keys)

    return read


def write_layer(path, rings, columns, crs, **options):
    wkb = shapely.to_wkb([shapely.Polygon(ring) for ring in rings])
    values = [np.array(column) for column in columns.values()]
    pyogrio.raw.write(path, wkb, values, list(columns), crs=crs, geometry_type="Polygon", **options)
    return path


@pytest.mark.parametrize(
    ("tags", "height", "guessed"),
    [
        ({"height": 18}, 18, 0),
        ({"height": "12.13 m"}, 12.13, 0),
        ({"height": " 12,5"}, 12.5, 0),
        ({"height": "40'"}, 12.192, 0),
        ({"height": "40' 6\""}, 12.3444, 0),
        ({"HEIGHT": "40 Feet"}, 12.192, 0),
        ({"height": "20m", "building:levels": 2}, 20, 0),
        ({"building:levels": "2.5"}, 7.5, 1),
        ({"Floor": 4, "height": None}, 12, 1),
        ({"height": 0}, 15, 1),
        ({"height": ""}, 15, 1),
        ({}, 15, 1),
    ],
)
def test_heights_as_people_write_them(city, tags, height, guessed):
    scene = city(feature(tags), default_height=15)
    assert (scene.solids.top[0], scene.report.guessed) == (pytest.approx(height), guessed)
    assert len(scene.report.notes) == guessed


def test_keys_and_units_can_be_named(city):
    tags = {"height": 5, "Roof H": 100, "etagen": 4}
    assert city(feature(tags), height_key="roof_h", height_unit="ft").solids.top[0] == pytest.approx(30.48)
    assert city(feature({"etagen": 4}), floors_key="etagen", floor_height=4.5).solids.top[0] == 18


@pytest.mark.parametrize("text", ["tall", "3;4", "1,234", "10-12", -9999])
def test_an_unreadable_height_is_named(city, text):
    with pytest.raises(ScenarioError, match=rf"city.geojson.*feature 1 \('Hall'\).*height = '?{text}"):
        city(feature({"height": text, "name": "Hall"}))
    assert str(text) in city(feature({"height": text}), default_height=9).report.notes[-1]


def test_overrides_by_name_and_by_id(city):
    overrides = {"Tower": {"height": 95, "material": "steel"}, "way/7": {"min_height": 4}}
    scene = city(feature({"name": "Tower", "levels": 20}), feature(id="way/7"), overrides=overrides)
    assert (scene.building("Tower").top, scene.solids.bottom[1], scene.report.guessed) == (95, 4, 0)
    assert scene.materials.sigma[scene.solids.material].tolist() == [1e6, 0.05]


def test_raised_parts(city):
    parts = [
        {"height": 30, "min_height": "18 m"},
        {"building:levels": 5, "building:min_level": 2},
        {"min_height": 18},
        {"height": 10, "building:min_level": 4},
    ]
    scene = city(*map(feature, parts), default_height=15)
    assert np.c_[scene.solids.bottom, scene.solids.top].tolist() == [[18, 30], [6, 15], [18, 21], [7, 10]]
    assert scene.report.repaired == 2


@pytest.mark.parametrize(
    ("kind", "coordinates"),
    [
        ("Polygon", [[degrees(SQUARE)]]),
        ("Polygon", degrees(SQUARE)),
        ("MultiPolygon", [degrees(SQUARE)]),
        ("MultiPolygon", [[], [degrees(SQUARE)]]),
        ("Polygon", [degrees(SQUARE[:-1])]),
        ("Polygon", [degrees(SQUARE[::-1])]),
        ("Polygon", [[[*point, 7.0] for point in degrees(SQUARE)]]),
        ("LineString", degrees(SQUARE)),
    ],
)
def test_outlines_however_they_are_nested(city, kind, coordinates):
    [outline] = city(feature(coordinates=coordinates, kind=kind)).solids.outline
    assert (outline.bounds, outline.area) == (BOUNDS, pytest.approx(1600, abs=0.1))


def test_holes_and_parts(city):
    parts = [[degrees(SQUARE), degrees(SQUARE / 2 + 10)], [degrees(SQUARE - 100)]]
    assert city(feature(coordinates=parts, kind="MultiPolygon")).solids.outline[0].area == pytest.approx(
        2800, abs=0.2
    )


def test_every_feature_is_accounted_for(tmp_path):
    features = [
        feature(),
        feature(coordinates=[degrees(SQUARE[[0, 2, 1, 3, 0]])]),
        feature({}, [degrees(SQUARE + 5000)]),
        feature(coordinates=degrees([1, 1]), kind="Point"),
        feature() | {"geometry": None},
        feature(coordinates=[]),
        feature(coordinates=[degrees(SQUARE / 20 + 53)]),
    ]
    file = write_geojson(tmp_path / "city.geojson", features)
    scene, grid = mesh(DOMAIN, buildings=[{"file": file, "material": "concrete"}])
    assert scene.report[:5] == (7, 0, 1, 1, 3)
    assert "no area: feature 4, feature 5, feature 6" in scene.report.notes[-1]
    assert scene.too_small(grid).tolist() == [False, False, True]


@pytest.mark.parametrize("crs", ["EPSG:32651", "EPSG:3857"])
def test_projected_files_are_true_to_scale_and_north(city, crs):
    square = feature(coordinates=[projected(SQUARE, crs)])
    stated = {"crs": {"type": "name", "properties": {"name": f"urn:ogc:def:crs:{crs.replace(':', '::')}"}}}
    for scene in city(square, crs=crs), city(square, members=stated):
        assert scene.solids.outline[0].bounds == BOUNDS


def test_a_footprint_slides_in_tenths_of_a_cell_at_utm_coordinates(tmp_path):
    for tenths in range(10):
        ring = projected(np.array([[-41, -33], [38, 29], [-17, -2]]) + tenths, "EPSG:32651")
        file = write_geojson(tmp_path / "tip.geojson", [feature(coordinates=[ring])])
        scene, grid = mesh(DOMAIN, buildings=[{"file": file, "material": "glass", "crs": "EPSG:32651"}])
        assert (dense(scene, grid).eps_r[:, :, 2, 0] - 1).sum() * 100 / 3 == pytest.approx(480.5, rel=1e-4)


def test_the_scenarios_own_metres(city):
    square = feature(coordinates=[SQUARE.tolist()])
    for scene in city(square, crs="local"), city(square):
        assert scene.solids.outline[0].bounds == BOUNDS


def test_with_no_origin_the_city_is_centred(tmp_path):
    scene = load(write_geojson(tmp_path / "city.geojson", [feature()]), domain={})
    assert scene.solids.outline[0].bounds == pytest.approx([-20, -20, 20, 20], abs=0.1)
    assert "lon = 121.50021" in scene.report.notes[-1]


@pytest.mark.filterwarnings("ignore:Normalized/laundered")
@pytest.mark.parametrize("name", ["city.gpkg", "city.shp", "city.shp.zip", "city.fgb"])
def test_other_formats(tmp_path, name):
    rings = [projected(SQUARE + shift, "EPSG:32651") for shift in (0, 50)]
    columns = {
        "height": [18.5, np.nan],
        "building:levels": [np.nan, 4],
        "name": np.array(["Café", "Hall"], object),
    }
    scene = load(write_layer(tmp_path / name, rings, columns, "EPSG:32651"))
    assert scene.building("Café") == (pytest.approx((20, 20), abs=0.01), 0, 18.5)
    assert (scene.building("Hall").top, scene.report.guessed) == (12, 1)


def test_a_file_at_a_url(tmp_path):
    path = write_layer(tmp_path / "city.gpkg", [degrees(SQUARE)], {"height": [18]}, "EPSG:4326")
    Location("memory://maps/city.gpkg").write(path.read_bytes())
    assert load("memory://maps/city.gpkg").solids.outline[0].bounds == BOUNDS


def test_a_stored_scenario_holds_no_credentials_of_a_map():
    whole = scenario(
        buildings=[{"file": "memory://me:secret@maps/city.gpkg?token=secret", "material": "pec"}]
    )
    assert "maps/city.gpkg" in whole.to_json() and "secret" not in whole.to_json()


def test_a_layer_must_be_chosen_among_several(tmp_path):
    for layer, height in ("houses", 18), ("parks", 1):
        path = write_layer(
            tmp_path / "c.gpkg", [degrees(SQUARE)], {"height": [height]}, "EPSG:4326", layer=layer
        )
    with pytest.raises(ScenarioError, match=r"houses.*parks.*layer ="):
        load(path)
    assert load(path, layer="houses").solids.top[0] == 18


def test_heights_on_a_map_in_feet_need_a_unit(city):
    square = feature(coordinates=[(SQUARE + np.array([987_000, 212_000])).tolist()])
    with pytest.raises(ScenarioError, match="height_unit"):
        city(square, crs="EPSG:2263", domain={})
    scene = city(square, crs="EPSG:2263", domain={}, height_unit="ft")
    assert (scene.solids.top[0], scene.solids.outline[0].area) == pytest.approx((5.4864, 148.6), rel=1e-3)


@pytest.mark.parametrize(
    ("features", "keys", "message"),
    [
        ([], {}, "none of its 0 features"),
        ([feature(coordinates=[degrees(SQUARE + np.array([0, 9000]))])], {}, r"9\.0 km away.*domain.origin"),
        ([feature(coordinates=[np.flip(degrees(SQUARE), 1).tolist()])], {}, "x is east"),
        ([feature(coordinates=[projected(SQUARE, "EPSG:32651")])], {}, "not degrees.*crs ="),
        ([feature()], {"crs": "EPSG:999999"}, "EPSG:999999.* unknown"),
        ([feature(), feature({"hoehe": 9})], {}, "no height for feature 2.*default_height.*hoehe"),
        ([feature()], {"height_key": "heigt"}, 'Did you mean "height"'),
        ([feature({"floors": 3})], {"height_key": "floors"}, "floors_key"),
        (
            [feature({"name": "Hall", "height": 3})],
            {"overrides": {"Hal": {"height": 9}}},
            'Did you mean "Hall"',
        ),
        ([feature(), feature(coordinates=[[["a", "b"]] * 4])], {}, "feature 2 is not"),
        ([feature(), feature(type="Building")], {}, "feature 2 is not"),
    ],
)
def test_bad_features_are_explained(city, features, keys, message):
    with pytest.raises(ScenarioError, match=rf'buildings\[0\].file "city.geojson": .*{message}'):
        city(*features, **keys)


def test_all_unreadable_files_are_reported_at_once(tmp_path):
    contents = {
        "a.geojson": "",
        "b.geojson": '{"type": "FeatureCollection",\n"features": [,]}',
        "c.json": "[1]",
        "d.gpkg": "text",
        "e.shp": "",
    }
    for name, text in contents.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(ScenarioError) as caught:
        mesh(
            buildings=[{"file": str(tmp_path / name), "material": "pec"} for name in [*contents, "gone.json"]]
        )
    causes = ["empty", "line 2", "FeatureCollection", "GeoPackage", ".shx", "Check the path"]
    assert all(cause in problem for cause, problem in zip(causes, caught.value.problems, strict=True))


def test_a_shapefile_without_its_projection(tmp_path):
    path = write_layer(
        tmp_path / "city.shp", [projected(SQUARE, "EPSG:32651")], {"height": [18]}, "EPSG:32651"
    )
    shutil.move(path.with_suffix(".prj"), tmp_path / "elsewhere")
    with pytest.raises(ScenarioError, match="names no projection"):
        load(path)
    assert load(path, crs="EPSG:32651").solids.outline[0].bounds == BOUNDS


def test_helsinki_agrees_with_a_point_in_polygon_test():
    file, origin = shared_file("buildings/helsinki_osm.geojson"), np.array([24.944, 60.1715])
    domain = {
        "size": [1100, 1700, 80],
        "cell": 5,
        "boundary": "pec",
        "origin": {"lon": origin[0], "lat": origin[1]},
    }
    scene, grid = mesh(domain, buildings=[{"file": file, "material": "pec", "default_height": 15}])
    assert (scene.report.read, scene.report.outside) == (572, 0)

    bearing_and_range = pyproj.Geod(ellps="WGS84").inv
    items = []
    for item in json.loads(Path(file).read_bytes())["features"]:
        rings = []
        for ring in (np.array(ring) for polygon in item["geometry"]["coordinates"] for ring in polygon):
            bearing, _, distance = bearing_and_range(*np.tile(origin, (len(ring), 1)).T, *ring.T)
            rings.append(distance[:, None] * np.c_[np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])
        tags = {key: str(value).removesuffix(" m") for key, value in item["properties"].items()}
        roof = float(tags.get("roof:height", 3 * float(tags.get("roof:levels", 0))))
        top = float(tags.get("height", 3 * float(tags.get("building:levels", "nan")) + roof))
        bottom = float(tags.get("min_height", 3 * float(tags.get("building:min_level", 0))))
        if top != 0 and (bottom or tags.get("building") != "roof"):
            area = shapely.build_area(shapely.MultiLineString(rings)).buffer(0)
            is_part, measured = "building:part" in tags, "height" in tags
            items.append(
                SimpleNamespace(
                    rings=rings, area=area, bottom=bottom, top=top, is_part=is_part, measured=measured
                )
            )
    parts = [item for item in items if item.is_part]
    for item in items:
        touching = [part for part in parts if not item.is_part and part.area.intersects(item.area)]
        item.parts = [part for part in touching if (part.area & item.area).area > part.area.area / 2]
        for part in item.parts:
            part.top = item.top if np.isnan(part.top) else part.top
    for item in items:
        item.top = 15 if np.isnan(item.top) else item.top
        if item.bottom >= item.top:
            item.bottom, item.top = (
                (item.top - 3, item.top) if item.measured else (item.bottom, item.bottom + 3)
            )

    x, y = np.meshgrid(grid.x.nodes, grid.y.nodes, indexing="ij")
    z = np.arange(0.01, 80, 0.1)
    filled, moved = np.zeros((*x.shape, len(z)), bool), np.zeros(x.shape, bool)

    def nodes_near(area):
        west, south, east, north = area.buffer(5).bounds
        return np.ix_((west < x[:, 0]) & (x[:, 0] < east), (south < y[0]) & (y[0] < north))

    for outline in scene.buildings.outline[scene.too_small(grid)]:
        near = nodes_near(outline)
        inside = shapely.contains_xy(outline, x[near], y[near])
        moved[near] |= inside if inside.any() else True
    for item in items:
        near = nodes_near(item.area)
        inside = even_odd(item.rings, x[near], y[near])
        cutting = [part for part in item.parts if part.bottom < item.top]
        for part in cutting:
            inside &= ~even_odd(part.rings, x[near], y[near])
        for part in cutting:  # a node this close to a part may be in a sliver
            moved[near] |= inside & shapely.dwithin(part.area, shapely.points(x[near], y[near]), 0.5)
        filled[near] |= inside[..., None] & (item.bottom < z) & (z < item.top)

    filled = filled.reshape(*x.shape, grid.z.cells, -1).all(axis=-1)
    conducts = np.isinf(dense(scene, grid).sigma[:, :, 2, :-1])
    assert filled[~moved].sum() > 50_000 and moved.mean() < 0.02
    # A wing that is thinner than a cell is meshed as a sheet, on the nearest faces of the grid.
    [(_, sheets, *_)], in_sheet = find_sheets(scene, grid, grid.columns), np.zeros_like(filled)
    for (i, j, k), axis, levels in zip(sheets.node, sheets.axis, sheets.levels, strict=True):
        in_sheet[i, j, k : k + levels] |= axis == 2
    assert np.array_equal(conducts[~moved], (filled | in_sheet)[~moved])
    added = (in_sheet & ~filled)[~moved]
    places = shapely.points(x[~moved], y[~moved])[added.any(axis=-1)]
    assert added.sum() < 0.01 * filled.sum()
    assert shapely.dwithin(shapely.GeometryCollection(list(scene.buildings.outline)), places, 5).all()


def test_an_overrides_material_must_exist(city):
    with pytest.raises(ScenarioError, match=r'overrides.Hall.material: .*Did you mean "steel"'):
        city(feature({"name": "Hall"}), overrides={"Hall": {"material": "steal"}})
