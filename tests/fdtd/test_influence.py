import numpy as np
import pytest

from daskem.fdtd.grid.yee import Region
from daskem.fdtd.influence import DomainOfInfluence
from daskem.fdtd.model import build_model
from tests.gpu.scenes import PEAKS, WIRED
from tests.scenarios import SOIL, town
from tests.stepping import whole_grid


@pytest.mark.parametrize("seed", range(20))
def test_the_count_of_steps_is_that_of_the_octagons(seed):
    random = np.random.default_rng(seed)
    nx, ny = random.integers(1, 90, 2)
    region, count = Region(0, nx, 0, ny), random.integers(1, 4)
    influence = DomainOfInfluence.of(random.integers(0, nx, count), random.integers(0, ny, count), seed % 7)
    stop, (i, j) = random.integers(0, 200), np.indices((nx, ny))
    places = np.stack([i, j, j + i, j - i], -1)
    expected = sum(
        ((octagon[::2] <= places) & (places < octagon[1::2])).all(-1).sum()
        for octagon in influence.within(region, 0, stop)
    )
    assert influence.column_steps(region, stop) == expected


@pytest.mark.parametrize(
    ("boundary", "keys"), [("open", SOIL), ("open", WIRED), ("mur1", {}), ("mur2", WIRED), ("pec", {})]
)
def test_leaving_out_unreached_columns_changes_no_value(boundary, keys):
    """In float64, where the foremost values are not flushed to zero."""
    channel = town().to_dict()["channel"] | {"at": [-73, 88], "height": 90}
    channel["current"] |= {"n": 1.1}
    scenario = town(boundary, **keys, channel=channel, peaks=PEAKS, precision="float64")
    model = build_model(scenario.changed({"domain.size": [700, 500, 120]}))
    some, every = whole_grid(model), whole_grid(model)
    every.influence = DomainOfInfluence.throughout(model.grid.columns)
    for stop in 7, 40:
        (state, outputs), (expected_state, expected) = (
            each.advance(tuple, 0, stop) for each in (some, every)
        )
        np.testing.assert_array_equal(state.flat(), expected_state.flat())
        np.testing.assert_array_equal(outputs.series[0].values, expected.series[0].values)
        for patch, wanted in zip(outputs.patches, expected.patches, strict=True):
            np.testing.assert_array_equal(patch.values, wanted.values)
    assert model.cell_updates(40) < 0.9 * 40 * model.cells
