"""Where a strike lands, and that its charge goes into a conductor."""

import json

import numpy as np
import pytest

from daskem.errors import ScenarioError
from daskem.fdtd.diagnostics import diagnose
from daskem.fdtd.geometry.scene import build_scene
from daskem.fdtd.model import build_model
from daskem.fdtd.sources.channel_base import landing
from daskem.scenario import Scenario
from tests.stepping import series

MATERIALS = {
    "concrete": {"eps_r": 6, "sigma": 0.02},
    "glass": {"eps_r": 5, "sigma": 1e-9},
    "wood": {"eps_r": 2},
}
CURRENT = {"kind": "heidler", "amplitude": "10 kA", "tau1": "1 us", "tau2": "200 us", "n": 2}


def box(material, height, min_height=0, at=(2, -3), size=(43, 37)):
    return {"at": at, "size": size, "height": height, "min_height": min_height, "material": material}


CANTILEVER = [box("pec", 26, at=(-14, -3), size=(11, 37)), box("pec", 47, 26)]
SCENES = {
    "metal": ([box("pec", 47)], 47, 47),
    "concrete": ([box("concrete", 43)], 43, 43),
    "hollow": ([box("pec", 47), box("air", 33, 12, size=(21, 15))], 47, 47),
    "courtyard": ([box("pec", 47), box("air", 47, size=(35, 31))], 0, 0),
    "sunken roof": ([box("pec", 47), box("air", 60, 33)], 33, 33),
    "cantilever": (CANTILEVER, 47, 47),
    "wood": ([box("wood", 47)], 47, 0),
    "glass": ([box("glass", 47)], 47, 0),
    "floating": ([box("pec", 47, 26)], 47, 0),
    "undercut": ([box("pec", 47), box("air", 26, size=(60, 60))], 47, 0),
    "wooden storey": ([box("pec", 47), box("wood", 26, 12)], 47, 12),
    "on a pillar": ([box("pec", 47), box("air", 26, at=(12, -3), size=(41, 60))], 47, 47),
    "split from its pillar": ([*CANTILEVER, box("air", 50, at=(0, 0), size=(4, 60))], 47, 0),
    "thin walls": ([box("pec", 47) | {"wall": 0.2}], 47, 47),
    "radome": ([box("pec", 26), box("wood", 47, 26)], 47, 26),
}


def strike(buildings, at=(13, 4), probes=(), **keys):
    return Scenario(
        duration="8 us",
        domain={"size": [180, 180, 80], "cell": 10, "layers": 8} | keys.pop("domain", {}),
        materials=MATERIALS,
        buildings=buildings,
        channel={"at": at, "model": "tl", "current": CURRENT},
        probes=[{"name": str(n), "at": point[:2], "z": point[2]} for n, point in enumerate(probes)],
        **keys,
    )


@pytest.mark.parametrize("name", SCENES)
def test_a_strike_lands_on_the_highest_surface_and_knows_what_is_earthed(name):
    buildings, roof, earthed = SCENES[name]
    model = build_model(strike(buildings))
    assert landing(model.scene, 13, 4) == (roof, earthed)
    assert landing(model.scene, 60, 4) == (0, 0)
    assert any("does not conduct to the ground" in line for line in diagnose(model)) == (roof > earthed)


def test_a_strike_lands_on_a_building_from_a_map(tmp_path):
    ring = [
        [8 + east * 4e-4, 47 + north * 3e-4] for east, north in [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
    ]
    feature = {
        "type": "Feature",
        "properties": {"height": 31},
        "geometry": {"type": "Polygon", "coordinates": [ring]},
    }
    (file := tmp_path / "map.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": [feature]})
    )
    scene = build_scene(strike([{"file": str(file), "material": "concrete"}]))
    assert landing(scene, 13, 4) == (31, 31)


@pytest.mark.parametrize(
    ("name", "at"),
    [
        ("metal", (23.4, 15.4)),
        ("concrete", (13, 4)),
        ("cantilever", (13, 4)),
        ("glass", (13, 4)),
        ("floating", (13, 4)),
        ("undercut", (13, 4)),
        ("radome", (-19, 4)),
    ],
)
def test_the_whole_current_reaches_the_ground_and_leaves_no_charge(name, at):
    """By Ampère's law round the building. E is at most that of the channel's own charge, I/v a metre."""
    angles = np.arange(8) * np.pi / 4
    ring = np.c_[75 * np.cos(angles), 75 * np.sin(angles), 0 * angles]
    scenario = strike(SCENES[name][0], at, ring.tolist())
    found = series(build_model(scenario))
    late, probes = found["time"] > 5e-6, found["probes"]
    around = probes["Hy"][late] * np.cos(angles) - probes["Hx"][late] * np.sin(angles)
    current = scenario.channel.current(found["time"][late]).mean()
    assert 2 * np.pi * 75 * around.mean() == pytest.approx(current, rel=0.03)
    line_charge = 1.8e10 * current / scenario.channel.speed / 75
    assert 0.4 * line_charge < -probes["Ez"][late].mean() < 1.1 * line_charge


def test_under_an_overhang_the_current_follows_the_building():
    """It comes down the pillar to the west, and not from the point struck."""
    found = series(build_model(strike(CANTILEVER, (20, -3), [(7, -3, 5)])))
    assert found["probes"]["Hy"][-1, 0] > 0.3 * 10e3 / (2 * np.pi * 21)


@pytest.mark.parametrize("height", [41.5, 48.5])
def test_a_strike_to_a_closed_metal_room_leaves_no_field_in_it(height):
    room = [box("pec", height, size=(70, 70)), box("air", height - 10, size=(46, 46))]
    found = series(build_model(strike(room, probes=[(13, 4, 15), (60, 4, 15)])))["probes"]
    for field in ("Ez", "Hy"):
        inside, outside = np.abs(found[field]).max(axis=0)
        assert inside < 1e-4 * outside


@pytest.mark.parametrize("height", [41.5, 44.95, 45.15, 48.5, 50])
def test_a_thin_roof_takes_the_whole_current_and_shields_its_room(height):
    """Outside, the hall acts as a solid one. Charge left in the air would give many times that E."""
    hall = box("pec", height, size=(64, 58)) | {"angle": 20}
    angles = np.arange(8) * np.pi / 4
    ring = np.c_[75 * np.cos(angles), 75 * np.sin(angles), 0 * angles]
    scenario = strike([hall | {"wall": "20 cm"}], probes=[*ring.tolist(), (13, 4, 25)])
    found = series(build_model(scenario))
    solid = series(build_model(strike([hall], probes=ring.tolist())))
    late, probes = found["time"] > 5e-6, found["probes"]
    around = probes["Hy"][late, :8] * np.cos(angles) - probes["Hx"][late, :8] * np.sin(angles)
    current = scenario.channel.current(found["time"][late]).mean()
    assert 2 * np.pi * 75 * around.mean() == pytest.approx(current, rel=0.03)
    assert probes["Ez"][late, :8].mean() == pytest.approx(solid["probes"]["Ez"][late].mean(), rel=0.01)
    for field in ("Ez", "Hy"):
        peaks = np.abs(probes[field]).max(axis=0)
        assert peaks[8] < 1e-4 * peaks[0]


@pytest.mark.parametrize(("height", "top"), [(41.5, 41.3), (44, 43.8), (46, 45.8), (48.5, 30)])
def test_a_wire_under_a_struck_roof_is_not_in_the_channels_way(height, top):
    def model(top):
        riser = {"name": "riser", "points": [[10, 0, 0], [10, 0, top]], "radius": "5 mm"}
        return build_model(strike([box("pec", height) | {"wall": "20 cm"}], (10, 0), wires=[riser]))

    assert not model(top).wiring.struck
    with pytest.raises(ScenarioError, match='passes through the wire "riser"'):
        model(height + 15)


def test_a_channel_that_grazes_a_wall_is_warned_of():
    for x, count in (27, 1), (40, 0), (20, 0):
        assert (
            sum("taller building" in line for line in diagnose(build_model(strike([box("pec", 47)], (x, 4)))))
            == count
        )


def test_a_slender_tower_struck_at_a_point_has_the_field_of_the_tower_model():
    tower = box("pec", 200, at=(0, 0), size=(20, 20)) | {"name": "tower"}
    scenario = strike([tower], (0, 0), [(70, 0, 0)], domain={"size": [160, 100, 240]})
    meshed, model = (
        series(build_model(each))["probes"]["Hy"]
        for each in (scenario, scenario.changed({"channel.strikes": "tower"}))
    )
    assert meshed.max() == pytest.approx(model.max(), rel=0.1)
    # The channel's growing charge induces an opposite one on a real tower, which the model leaves out.
    assert 0.95 < meshed[-200:].mean() / model[-200:].mean() < 1
