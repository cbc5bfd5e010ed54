import numpy as np
import pytest

import daskem
from daskem.errors import RunError, ScenarioError
from daskem.fdtd.geometry.scene import build_scene
from daskem.fdtd.grid.mesh import Mesh
from daskem.fdtd.meshing.choice import choose_mesh
from daskem.fdtd.meshing.dispersion import Pulse
from daskem.fdtd.model import build_model
from daskem.scenario import DoubleExponential

TOWN = daskem.Scenario(
    duration="5 us",
    domain={"size": [400, 300, 150]},
    buildings=[{"at": [61.3, 7.7], "size": [40, 30], "height": 33.3, "material": "pec"}],
    channel={"at": [-150, 0], "current": {"kind": "rachidi", "stroke": "first"}},
    probes=[{"name": "roof", "at": [70, 10], "z": 34}],
)


def mesh_of(changes):
    scenario = TOWN.changed(changes)
    return choose_mesh(scenario, build_scene(scenario), with_companion=True)


def cell_at(mesh, axis, at):
    return np.diff(mesh.nodes[axis])[np.searchsorted(mesh.nodes[axis], at) - 1]


def test_nodes_lie_on_the_faces_near_a_probe_and_cells_grow_away_from_it():
    mesh = mesh_of({})
    for axis, faces in enumerate([(41.3, 81.3), (-7.3, 22.7), (33.3,)]):
        assert all(np.abs(np.subtract(mesh.nodes[axis], face)).min() < 1e-6 for face in faces)
    assert cell_at(mesh, 0, 70) < 3.5 < 15 < cell_at(mesh, 0, -190)
    assert 1.6 < (len(mesh.nodes[0]) - 1) / (len(mesh.companion.nodes[0]) - 1) < 2.4
    assert Mesh.from_dict(mesh.to_dict()) == mesh


def test_a_stated_cell_is_used_as_it_is_or_with_an_accuracy_is_the_largest():
    assert mesh_of({"domain.cell": 10}) is None
    mesh = mesh_of({"domain.cell": 10, "domain.accuracy": "2%"})
    assert mesh.smallest_cell < 3.5
    assert max(np.diff(nodes).max() for nodes in mesh.nodes) <= 10 * (1 + 1e-6)


def test_a_street_between_turned_buildings_is_resolved_up_to_its_roofs():
    across = 19 * np.array([np.cos(0.5), np.sin(0.5)])
    pair = [
        {
            "at": (side * across).tolist(),
            "size": [30, 80],
            "height": 40,
            "angle": np.degrees(0.5),
            "material": "pec",
        }
        for side in (-1, 1)
    ]
    mesh = mesh_of({"buildings": pair, "probes": [{"name": "street", "at": [0, 0], "z": 1}]})
    assert max(cell_at(mesh, 0, 0), cell_at(mesh, 1, 0), cell_at(mesh, 2, 38)) < 8 / 6


def test_a_map_does_not_make_the_buildings_fine():
    assert (
        mesh_of({"probes": [], "buildings[0].size": [6, 6], "peaks": [{"name": "map", "z": 2}]}).smallest_cell
        > 4
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"probes": [{"name": "deep", "at": [0, 0], "z": -40}]},
        {"snapshots": [{"name": "deep", "z": -90, "times": [1e-6]}]},
        {
            "wires": [
                {"name": str(y), "points": [[0, y, 0], [0, y, 8], [30, y + 9, 8]], "radius": 0.01}
                for y in (-50, -48.5)
            ]
        },
        {"wires": [{"name": "rod", "kind": "rod", "at": [0, -60], "length": 2, "radius": 0.01}]},
    ],
)
def test_a_chosen_mesh_and_its_companion_hold_what_lies_in_them(changes):
    scenario = TOWN.changed(
        {"materials": {"soil": {"eps_r": 10, "sigma": 0.01}}, "ground.material": "soil", **changes}
    )
    assert daskem.plan(scenario, memory_limit="64 GB").warnings == []


@pytest.mark.parametrize("accuracy", [0, 2, "2", "fine", True])
def test_an_accuracy_is_a_share(accuracy):
    with pytest.raises(ScenarioError, match=r"domain\.accuracy"):
        TOWN.changed({"domain.accuracy": accuracy})


@pytest.mark.parametrize("wanted", [1e-4, 1e-12])
def test_an_accuracy_out_of_reach_is_refused_with_one_that_plans(wanted):
    options = {"memory_limit": "2 GB", "threads": 1}
    with pytest.raises(RunError, match=r"domain\.accuracy: .* needs .* is within reach") as refusal:
        daskem.plan(TOWN.changed({"domain.accuracy": wanted}), **options)
    offered = float(str(refusal.value).split("accuracy = ")[1].split()[0])
    assert daskem.plan(TOWN.changed({"domain.accuracy": offered}), **options).seconds < 3 * 86_400


def test_a_probe_on_an_edge_is_warned_of_and_makes_nothing_fine():
    scenario = TOWN.changed({"probes[0].at": [81.3, 10], "probes[0].z": 33.3})
    [warning] = daskem.plan(scenario).warnings
    assert warning.startswith('probes "roof"') and "cannot converge" in warning
    assert build_model(scenario).mesh.smallest_cell > 2


def test_dispersion_makes_a_jump_overshoot_by_the_airy_function_s_integral():
    """1/3 + ∫ Ai(−x) dx up to the first zero is 1.274, whatever the cell."""
    pulse = Pulse(DoubleExponential(amplitude=1, alpha=0, beta=1e3), 1e-4)
    for cell in 0.5, 2:
        assert pulse.errors(cell, [2000 * cell]).steepness == pytest.approx(0.274, abs=0.02)


def test_a_record_s_noise_does_not_set_the_cells():
    times = np.arange(0, 6e-6, 2e-9)
    clean = TOWN.channel.current(times)
    noisy = clean + np.random.default_rng(0).normal(0, 0.01 * clean.max(), len(times))
    records = ({"kind": "csv", "times": times.tolist(), "values": each.tolist()} for each in (clean, noisy))
    without, with_noise = (mesh_of({"channel.current": each, "buildings": []}).cell[0] for each in records)
    assert without == pytest.approx(mesh_of({"buildings": []}).cell[0], rel=0.1)
    assert with_noise > 0.6 * without


def test_a_line_of_many_probes_has_the_cells_of_its_most_demanding_one():
    line = {"name": "over", "start": [0, 10, 36], "end": [150, 10, 36], "count": 3000}
    mesh = mesh_of({"probes": [], "probe_lines": [line]})
    meshes = [mesh, *(local.mesh for local in mesh.local)]
    assert min(cell_at(each, 0, 81) for each in meshes) < 2.7 / 3


def test_an_earthing_grid_s_lead_and_rod_do_not_set_its_cells_but_a_lone_rod_does():
    grid = {"name": "grid", "kind": "grid", "size": [60, 60], "mesh": 10, "depth": 0.5, "radius": "7 mm"}
    lead = {"name": "lead", "points": [[-30, -30, -0.5], [-30, -30, 0]], "radius": "7 mm"}
    soil = {"materials": {"soil": {"eps_r": 10, "sigma": 0.01}}, "ground": {"material": "soil"}}

    def with_rod_at(x, y):
        rod = {"name": "rod", "points": [[x, y, -0.5], [x, y, -3.5]], "radius": "7 mm"}
        return mesh_of({"buildings": [], "probes": [], "wires": [grid, lead, rod], **soil})

    mesh = with_rod_at(30, 30)
    assert 1.5 < cell_at(mesh, 0, -29) < 3.5
    assert cell_at(mesh.companion, 0, 1) > 1.3 * cell_at(mesh, 0, 1)
    assert cell_at(with_rod_at(25, 25), 0, 25.1) < 0.5


def test_a_current_that_starts_with_a_jump_is_refused():
    jump = {"kind": "csv", "times": [0, 1e-5], "values": [1e4, 1e4], "delay": 3e-7}
    with pytest.raises(ScenarioError, match="jump to 100%"):
        mesh_of({"channel.current": jump})
    assert mesh_of({"channel.current": jump, "domain.cell": 10}) is None
