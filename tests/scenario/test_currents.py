"""Each current against its published figures, or the properties that define it."""

import numpy as np
import pytest

from daskem.scenario import Cigre, DoubleExponential, Heidler, Iec, Nucci, Rachidi, Record, Sum, Surge820

US, KA, KA_PER_US = 1e-6, 1e3, 1e9
FIRST = {"amplitude": "28 kA", "tau1": "1.8 us", "tau2": "95 us"}


@pytest.mark.parametrize(
    ("wave", "peak", "steepness", "charge"),
    [("10/350", 200, 27.3, 100), ("1/200", 100, 139, 28.7), ("0.25/100", 50, 279, 7.2)],
)
def test_iec_waves(wave, peak, steepness, charge):
    current, t = Iec(wave=wave), np.geomspace(1e-10, 1e-2, 20_000)
    front, half = (float(time) * US for time in wave.split("/"))
    assert current.shape.peak == pytest.approx(peak * KA, rel=0.005)
    assert current.shape.steepness == pytest.approx(steepness * KA_PER_US, rel=0.005)
    assert np.trapezoid(current(t), t) == pytest.approx(charge, rel=0.005)
    assert (current.shape.front_time, current.shape.half_time) == pytest.approx((front, half), rel=0.03)
    for level, share in {"II": 0.75, "III": 0.5, "IV": 0.5}.items():
        assert Iec(wave=wave, level=level)(t) == pytest.approx(share * current(t))


@pytest.mark.parametrize(
    ("current", "peak", "steepness"),
    [
        (Rachidi(stroke="first"), 29.77, 12.05),
        (Heidler(**FIRST), 29.77, 12.05),
        (Rachidi(stroke="subsequent"), 12.01, 40.08),
        (Nucci(), 10.95, 105.4),
    ],
)
def test_typical_strokes(current, peak, steepness):
    assert current.shape.peak == pytest.approx(peak * KA, rel=5e-4)
    assert current.shape.steepness == pytest.approx(steepness * KA_PER_US, rel=5e-4)


def test_heidler_s_peak_time_and_a_given_eta():
    assert Heidler(**FIRST).shape.peak_time == pytest.approx(8.38 * US, abs=0.005 * US)
    assert Heidler(**FIRST, eta=0.5)(1.8 * US) == pytest.approx(28 * KA * np.exp(-1.8 / 95))


@pytest.mark.filterwarnings("error")
def test_a_steep_heidler_does_not_overflow():
    values = Heidler(**FIRST, n=116, eta=1)([0, 1e-12, 95 * US, 1])
    assert values == pytest.approx([0, 0, 28 * KA / np.e, 0])


def test_the_double_exponential_peaks_where_calculus_says():
    alpha, beta = 2e4, 2e5
    shape, when = DoubleExponential(amplitude=30 * KA, alpha=alpha, beta=beta).shape, np.log(10) / 1.8e5
    assert shape.peak_time == pytest.approx(when, rel=5e-4)
    assert shape.peak == pytest.approx(30 * KA * (np.exp(-alpha * when) - np.exp(-beta * when)))
    assert shape.steepness == pytest.approx(30 * KA * (beta - alpha), rel=1e-4)


def test_the_8_20_is_a_true_one():
    shape = Surge820(amplitude="10 kA").shape
    assert shape.peak == pytest.approx(10 * KA, rel=0.002)
    assert (shape.front_time, shape.half_time) == pytest.approx((8 * US, 20 * US), abs=0.005 * US)


@pytest.mark.parametrize(
    ("peak", "front", "steepness", "half"),
    [(31.1e3, 3.83e-6, 24.3e9, 77.5e-6), (-12.3e3, 0.67e-6, 39.9e9, 30.2e-6), (100e3, 8e-6, 50e9, 200e-6)],
)
def test_the_cigre_wave_has_the_figures_that_define_it(peak, front, steepness, half):
    current = Cigre(amplitude=peak, front_time=front, steepness=steepness, half_time=half)
    t = np.linspace(0, 3 * front, 100_001)
    level = current(t) / peak
    t30, t90 = (t[np.argmax(level >= part)] for part in (0.3, 0.9))
    slopes = np.diff(level) / np.diff(t) * abs(peak)
    assert slopes.max() == pytest.approx(steepness, rel=1e-3)
    assert t[slopes.argmax()] == pytest.approx(t90, rel=1e-3)
    assert (np.diff(slopes[t[1:] < t90]) > -1e-9 * steepness).all()
    # The formula meets these three only approximately.
    assert (t90 - t30) / 0.6 == pytest.approx(front, rel=0.1)
    assert current.shape.peak == pytest.approx(peak, rel=0.01)
    assert current(half) == pytest.approx(peak / 2, rel=0.005)


def test_a_sum_adds_its_scaled_terms():
    terms = [
        Heidler(amplitude="10.7 kA", tau1="0.25 us", tau2="2.5 us"),
        Heidler(amplitude="3.25 kA", tau1="2.1 us", tau2="230 us", scale=2),
    ]
    t = np.linspace(-US, 50 * US, 500)
    assert Sum(terms=terms, scale=-1)(t) == pytest.approx(-Rachidi(stroke="subsequent")(t))
    assert not Sum(terms=terms)(t[t <= 0]).any()


def test_a_record_is_joined_by_lines_and_holds_its_last_value():
    record = Record(times=[0, 2 * US, 10 * US], values=[0, -8 * KA, -4 * KA])
    assert record(np.array([-1, 1, 6, 99]) * US) == pytest.approx(np.array([0, -4, -6, -4]) * KA)
    assert record.shape[:3] == pytest.approx((-8 * KA, 2 * US, 2 * US))
