import numpy as np

from daskem.fdtd.reciprocity.strike_points import _landings
from tests.fdtd.geometry.scenes import box, mesh


def test_each_part_of_a_slab_that_is_cut_apart_has_its_own_landing():
    legs = [box([x, 0], [6, 6], 21, "pec") for x in (-30, 30)]
    cuts = [box([x, 0], [4, 40], 30, "air") for x in (-12, 12)]
    slab = box([0, 0], [80, 20], 24, "pec") | {"min_height": 20}
    scene, _ = mesh({"size": [120, 80, 40], "cell": 5}, buildings=[*legs, slab, *cuts])
    x = np.arange(-37.5, 40, 5)
    _, earthed, _ = _landings(scene, x, np.full(len(x), 7.0))
    np.testing.assert_array_equal(earthed, np.where(np.abs(x) > 14, 24, 0))
