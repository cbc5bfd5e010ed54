"""Wires that lie within a cell of their images in a building, against image theory."""

import re

import numpy as np
import pytest

from daskem.constants import EPS0, MU0
from daskem.errors import ScenarioError
from daskem.fdtd.model import build_model
from tests.fdtd.wires.benches import SOIL, bench, solve, wire
from tests.fdtd.wires.test_stability import sizes_from_noise
from workflows.conductor_cases import smooth_step
from workflows.wires_along_walls import BUILDINGS, Sample, line_constants, shared_current

STROKE = {"strikes": "lead", "model": "tl", "current": smooth_step(9e-7, -1)}


@pytest.mark.parametrize("number", [0, 3, 4, 6, 7, 8, 10, 11, 12])
def test_inductance_and_capacitance(number):
    sample = Sample.drawn(0, number)
    inductance, capacitance = line_constants(solve, sample)
    assert inductance == pytest.approx(
        MU0 * (sample.log_ratio + sample.through_steel) / (2 * np.pi), rel=0.03
    )
    assert capacitance == pytest.approx(2 * np.pi * EPS0 / sample.log_ratio, rel=0.03, abs=0)


def test_a_poor_conductor_images_the_charge_but_not_the_current():
    sample = Sample.drawn(0, 0)
    sample = sample._replace(building=sample.building | {"material": "soil"})
    inductance, capacitance = line_constants(solve, sample, materials=SOIL["materials"])
    assert capacitance == pytest.approx(2 * np.pi * EPS0 / sample.log_ratio, rel=0.03, abs=0)
    assert inductance > MU0 * np.log(1 / sample.radius) / (2 * np.pi)


def test_a_bonded_down_conductor_takes_its_share_of_a_stroke():
    found, exact = shared_current(solve, Sample.drawn(0, 0))
    assert found == pytest.approx(exact, rel=0.05)


def over_a_building(kind, gap, is_struck=False, **keys):
    """A wire from the ground up one wall of a turned building, over its roof and down the other."""
    centre, turn, side, top = 0.3 - 0.2j, np.exp(0.5j), 4 + gap, 6.4 + gap

    def point(x, z):
        return [(centre + turn * x).real, (centre + turn * x).imag, z]

    building = {"at": point(0, 0)[:2], "size": [8, 8], "angle": np.degrees(0.5), "height": 6.4}
    corners = (-side, 0), (-side, top), (side, top), (side, 0)
    return bench(
        (14, 14, 10),
        buildings=[building | BUILDINGS[kind]],
        wires=[wire("lead", *(point(*each) for each in corners))],
        currents=[{"name": "far", "at": point(-side, 2)}],
        voltages=[{"name": "gap", "path": [point(4, 4), point(side, 4)]}],
        **keys | ({"channel": STROKE | {"at": point(side, 0)[:2]}} if is_struck else {}),
    )


def test_a_struck_wire_divides_the_current_by_its_lengths():
    results, near, far = solve(over_a_building("thin", 0.1, True, duration=1.5e-6)), 6.5, 14.7
    assert results["currents"]["I"][-250:].mean() == pytest.approx(-near / (near + far), rel=0.02)
    flux = results["voltages"]["V"].cumsum()[-250:].mean() * results["time"][1]
    assert flux == pytest.approx(4 * MU0 / (2 * np.pi) * np.log(0.2 / 0.005) * far / (near + far), rel=0.03)


@pytest.mark.parametrize(("kind", "gap"), [("solid", 0.01), ("thin", 0.3), ("reinforced", 0.05)])
def test_nothing_grows(kind, gap):
    early, late = sizes_from_noise(over_a_building(kind, gap, boundary="pec"), 4000)
    assert 0 < late < 1.1 * early


def test_a_wire_in_a_narrow_gap_is_refused_once_with_cells_that_hold_it():
    pair = [{"at": [x, 0], "size": [4, 6], "height": 5, "material": "pec"} for x in (-2.3, 2.4)]
    keys = {"buildings": pair, "wires": [wire("lead", [-0.1, 0, 0], [-0.1, 0, 7])]}
    with pytest.raises(ScenarioError, match=r'"lead": at .* too narrow') as caught:
        build_model(bench(**keys))
    [problem] = caught.value.problems
    refine = {"x": [-0.3, 0.4], "y": [-0.3, 0.3], "cell": float(re.findall(r"cells of (\S+) m", problem)[0])}
    assert build_model(bench(**keys, domain={"size": [12, 12, 10], "cell": 1, "refine": [refine]})).steps
