"""The quick form of `workflows.buildings_and_hills`."""

import numpy as np
import pytest

from workflows import surface_cases as cases
from workflows.boundary_elements import Box, static_field


def test_boundary_elements_give_a_cube_its_published_polarisability():
    """A box half as high as it is wide makes a cube with its image. Far off, that is a dipole."""
    [[_, _, ez]] = static_field([Box((0, 0), (2, 2), 1, 20)], np.array([[0, 0, 40.0]]), panels=10)
    assert (ez - 1) * 2 * np.pi * 40**3 / 8 == pytest.approx(3.644, rel=0.005)


def test_random_scenes_match_boundary_elements():
    errors = np.concatenate([cases.random_scene(seed, 90) for seed in range(3)])
    assert np.percentile(errors, 95) < 0.05 and errors.max() < 0.1


def test_no_reading_changes_much_as_a_building_slides():
    assert cases.sliding_building(1, places=3, count=60).max() < 0.04


def test_probes_and_maps_on_a_hemisphere_match_its_images(tmp_path):
    at_probes, on_maps = cases.hemisphere(tmp_path)
    assert at_probes.max() < 0.05 and on_maps.max() < 0.05


def test_a_metre_of_relief_gives_the_flat_result(tmp_path):
    assert cases.low_relief(tmp_path, 0.01).max() < 0.02


@pytest.mark.parametrize(("slope", "sigma"), [(0.03, 0.001), (0.03, 0.01), (0.15, 0.01), (0.15, None)])
def test_a_slope_is_flat_ground_turned(tmp_path, slope, sigma):
    er, ez, _ = cases.slope_errors(tmp_path, slope, sigma)
    # The gentle slope crosses one level of nodes, at x = 53 m. The current in the soil climbs a step there.
    by_the_step = (slope < 0.1) & (np.abs(np.arange(0, 130, 7) - 53) < 20)
    assert (er < np.where(by_the_step, 0.1, 0.05)).all() and ez.max() < 0.05


def test_the_field_is_right_close_to_a_roof_s_edge():
    """Half a cell to a cell from the edge, on and over the roof and the wall, the field is singular."""
    box = Box((3.0, -2.0), (84, 71), 66, 27)
    offsets = np.array([[-5, 0], [-9, 0], [-4, 4], [0, 6], [5, 5], [7, 0], [4, -5], [0, -8]])
    points = np.c_[42 + offsets[:, 0], np.full(8, 4), 66 + offsets[:, 1]] @ box.axes + [3, -2, 0]
    assert cases.relative_errors(cases.enhancement([box], points), static_field([box], points)).max() < 0.1
