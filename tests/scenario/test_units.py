import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daskem.scenario.units import show, to_si


@pytest.mark.parametrize(
    ("unit", "value", "spellings"),
    [
        (
            "s",
            20e-6,
            ["20 us", "20 \N{MICRO SIGN}s", "20 \N{GREEK SMALL LETTER MU}s", "20us", "0.02 msec", "2e-5"],
        ),
        ("s", 7200, ["120min", "2 h", "7200 seconds"]),
        ("m", -1500, ["-1.5 km", "\N{MINUS SIGN}1.5 km", " -1500\N{NO-BREAK SPACE}m ", "-1.5e6 mm"]),
        ("m", 12.192, ["40 ft", "1219.2 cm"]),
        ("A", 30e3, ["30 kA", "+.03 MA", "3e7 mA"]),
        ("A/s", 24e9, ["24 kA/us", "24 A/ns", "24 GA / s"]),
        ("1/s", 25e4, ["0.25 /us", "250 1/ms"]),
        ("m/s", 149_896_229, ["0.5 c", "0.5c", "149.896229 m/us"]),
        ("S/m", 0.01, ["10 mS/m", "100 uS/cm"]),
        ("Ω", 5e4, ["50 kohm", "50 k\N{OHM SIGN}", "50000 Ohms"]),
        ("V", 1e4, ["10 kV"]),
        ("H", 2e-6, ["2 uH"]),
        ("F", 5e-9, ["5 nF", "5000 pF"]),
        ("deg", 30, ["30 deg", "30°"]),
    ],
)
def test_every_spelling_gives_exactly_the_same_number(unit, value, spellings):
    assert [to_si(text, unit) for text in spellings] == [value] * len(spellings)


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("20 m", "s"),
        ("10 ms/m", "S/m"),
        ("30 KA", "A"),
        ("1,5 km", "m"),
        ("us", "s"),
        ("", "m"),
        ("nan", "m"),
    ],
)
def test_a_doubtful_quantity_is_refused_with_an_example(text, unit):
    with pytest.raises(ValueError, match=f"not a quantity in {unit}.*such as"):
        to_si(text, unit)


def test_true_is_not_one():
    with pytest.raises(ValueError, match="true is not a number"):
        to_si(True, "m")


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(1e-12, 9e11), st.sampled_from([-1, 1]))
def test_what_is_shown_reads_back(size, sign):
    assert to_si(show(sign * size, "A"), "A") == pytest.approx(sign * size, rel=5e-4, abs=0)
