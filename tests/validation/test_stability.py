"""No passive scene grows, and a run that does is never complete."""

import numpy as np
import pytest

import daskem
from daskem import Scenario
from daskem.constants import C0
from daskem.errors import RunError
from daskem.fdtd.model import build_model
from tests.scenarios import town
from tests.stepping import fields_of, whole_grid
from workflows.stability import changes, growth, random_scenario

STROKE = {"at": [-2, -2], "current": {"kind": "rachidi", "stroke": "first"}}


def half_filled_ditch(eps_r, sigma, **keys):
    """A guide with a backward wave, which runs out through both sides."""

    def strip(material, width):
        return {"material": material, "depth": 2, "footprint": [[-9, 0], [9, 0], [9, width], [-9, width]]}

    return Scenario(
        duration="30 us",
        domain={"size": [6, 6, 4], "cell": 1, "layers": 6},
        materials={"water": {"eps_r": eps_r, "sigma": sigma}},
        ground={"regions": [strip("water", 2), strip("air", 1)]},
        **keys,
    )


@pytest.fixture
def without_damping(monkeypatch):
    monkeypatch.setattr("daskem.fdtd.model.damping_times", lambda scene, grid: np.zeros(0))


@pytest.mark.parametrize(("eps_r", "sigma"), [(80, 0), (80, 2e-3), (20, 0), (400, 1e-4)])
def test_backward_waves_die_away(eps_r, sigma):
    found = changes(build_model(half_filled_ditch(eps_r, sigma)), 8000)
    assert growth(found) < 1
    assert found[-1] < 0.1


def test_a_wave_that_level_layers_bind_over_the_lower_cpml_dies_away():
    """Undamped, it grows fiftyfold in the second half of these steps."""
    scenario = Scenario(
        duration=1,
        domain={"size": [100, 100, 10], "cell": 5, "layers": 3},
        materials={"rock": {"eps_r": 6}, "water": {"eps_r": 80}},
        ground={"material": "rock", "layers": [{"material": "water", "thickness": 7}]},
    )
    assert growth(changes(build_model(scenario), 12_000)) < 1


@pytest.mark.parametrize("seed", range(3, 10, 2))
def test_random_scenes_aimed_at_the_boundary(seed, tmp_path):
    scenario = random_scenario(seed, tmp_path)
    assert growth(changes(build_model(scenario), 6000)) < 1.2


def test_the_cut_cells_of_terrain_in_the_cpml_do_not_grow(tmp_path):
    """Undamped, this scene's fields grow a thousandfold in these steps."""
    found = changes(build_model(random_scenario(280, tmp_path)), 6000)
    assert found[-1] < 0.1 and growth(found) < 1


def test_damping_stays_in_the_cpml_and_ordinary_soil_needs_none():
    model = build_model(half_filled_ditch(80, 2e-3))
    media, grid = model.media(model.grid.columns), model.grid
    added = media.delta_eps[media.profile][:, :, len(model.scene.pole_times) :]
    assert added.any()
    assert not added[grid.x.inner, grid.y.inner].any()
    soil = build_model(
        half_filled_ditch(10, 0.01).changed({"domain.size": [200, 200, 100], "domain.cell": 10})
    )
    assert len(soil.pole_times) == len(soil.scene.pole_times)


def test_a_run_that_grows_fails_and_names_the_place(without_damping, tmp_path):
    scenario = half_filled_ditch(80, 0, channel=STROKE, probes=[{"name": "p", "at": [2, 2], "z": 1}])
    with pytest.raises(
        RunError, match=r"grows without a source: H. has reached .* y = [0-2].*, z = (0|-[0-2])"
    ):
        daskem.run(scenario.replace(duration="12 us"), tmp_path / "r", threads=1, progress=False)
    assert daskem.open_results(tmp_path / "r").attrs["status"] == "failed"


def test_a_lossless_cavity_driven_at_resonance_is_no_growth():
    """The frequency is that of the grid's own lowest mode. A channel, unlike a wire, does not detune it."""
    domain = {"size": [8, 8, 4], "cell": 1, "boundary": "pec"}
    dt = build_model(Scenario(duration=1e-6, domain=domain)).grid.dt
    frequency = np.arcsin(C0 * dt * np.sqrt(2) * np.sin(np.pi / 16)) / (np.pi * dt)
    times = np.linspace(0, 20e-6, 8000)
    source = {"kind": "csv", "times": times, "values": np.sin(2 * np.pi * frequency * times)}
    scenario = Scenario(
        duration=times[-1],
        domain=domain,
        channel={"model": "tl", "height": 1, "speed": C0, "current": source | {"offset": 0, "start": 0}},
    )
    model = build_model(scenario)
    state, _ = whole_grid(model).advance(tuple, 0, model.steps)
    # Well above the 1/4 A/m round the source's one ampere.
    assert 1 < np.abs(fields_of(model, state)[3:]).max() < model.guard.greatest_h < np.inf


def test_a_run_that_ends_in_its_current_s_toe_is_no_growth():
    current = {"kind": "heidler", "amplitude": 2e5, "tau1": 19e-6, "tau2": 485e-6, "n": 10}
    model = build_model(town(duration=1e-7, snapshots=[], channel={"current": current}))
    assert model.guard.greatest_h > 2e5 / 10
    whole_grid(model).advance(tuple, 0, model.steps)


def test_the_unread_field_on_a_mur_face_is_no_growth():
    domain = {"size": [80, 80, 40], "cell": 10, "boundary": "mur1"}
    model = build_model(Scenario(duration="30 us", domain=domain, channel=STROKE))
    hy = np.abs(fields_of(model, whole_grid(model).advance(tuple, 0, model.steps)[0])[4])
    assert hy[:, 1:-1].max() < model.guard.greatest_h < hy[:, 0].max()
