"""Measured currents, as instruments and spreadsheets save them."""

import numpy as np
import pytest

from daskem.errors import ScenarioError
from daskem.scenario import Rachidi, Record, Scenario, records

ROWS = "0,0\n0.5,1.5\n2,30\n50,10\n"
SEMICOLONS = ROWS.replace(",", ";").replace(".", ",")
HEADER = "Time (us),Current (kA)\n"
UNITS = {"time_unit": "us", "current_unit": "kA"}
TIMES, CURRENTS = np.array([0, 0.5, 1.25, 2, 50]) * 1e-6, [0, 1500, 15750, 30000, 10000]


@pytest.fixture
def read(tmp_path):
    def read(text, **keys):
        (path := tmp_path / "i.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Record(file=str(path), **keys)

    return read


SAME = {
    "clean": (HEADER + ROWS, {}),
    "no header": (ROWS, UNITS),
    "title": (f"Stroke 3 of 12 May 2021, at the tower\n\n{HEADER}{ROWS}", {}),
    "instrument": (f"Model,DPO4104\nRecord Length,4\nSample Interval,5e-7\nTIME,CH1\n{ROWS}", UNITS),
    "settings only": (f"Record Length,4\nCH1 scale,10\n{ROWS}", UNITS),
    "decimal commas": (f"t [µs];I [kA]\n{SEMICOLONS}", {}),
    "tabs": ((HEADER + ROWS).replace(",", "\t"), {}),
    "spaces": ("# " + (HEADER + ROWS).replace(",", "   "), {}),
    "windows": ("\ufeff" + (HEADER + ROWS + ",\n\n").replace("\n", "\r\n"), {}),
    "capitals": (HEADER.upper() + ROWS, {}),
    "row of units": (f"time,current\nus,kA\n{ROWS}", {}),
    "row of letters": ("time,current\ns,A\n0,0\n5e-7,1500\n2e-6,3e4\n5e-5,1e4\n", {}),
    "s and A": ("time_s,current_A\n0,0\n5e-7,1500\n2E-06,3e4\n0.00005,10000\n", {}),
    "ns": ("t/ns,I/kA\n0,0\n500,1.5\n2000,30\n50000,10\n", {}),
    "before the trigger": (f"{HEADER}-2,0\n-1,0\n{ROWS}", {}),
    "triggered on the front": (f"{HEADER}-3,0\n-2,0\n-1,0\n-0.5,1.5\n1,30\n49,10\n", {}),
    "offset": (f"{HEADER}-2,4\n-1.5,4\n-1,4\n0,4\n0.5,5.5\n2,34\n50,14\n", {}),
    "given offset": (f"{HEADER}0,4\n0.5,5.5\n2,34\n50,14\n", {"offset": "4 kA"}),
    "given start": (f"{HEADER}0,0\n100,0\n100.5,1.5\n102,30\n150,10\n", {"start": "100 us"}),
}


@pytest.mark.parametrize(("text", "keys"), SAME.values(), ids=SAME)
def test_a_messy_file_gives_the_clean_current(read, text, keys):
    assert read(text, **keys)(TIMES) == pytest.approx(CURRENTS, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (ROWS, {}, "no unit in s. Add time_unit"),
        (ROWS, {"time_unit": "us"}, "no unit in A. Add current_unit"),
        (ROWS, UNITS | {"time_unit": "kA"}, 'time_unit = "kA" is no unit in s'),
        ("T (US),I (MA)\n" + ROWS, {}, "no unit in A"),
        (HEADER + ROWS, {"current_unit": "A"}, "contradicts the header"),
        ("", {}, "no line holds two numbers"),
        (HEADER + "0,0\n", {}, "line 2 is the only sample"),
        (HEADER + ROWS + "50,9\n", {}, "line 6: time does not rise"),
        (HEADER + ROWS + "60,\n70,1\n", {}, 'line 6: "" is not a finite number'),
        (HEADER + ",0\n" + ROWS, {}, 'line 2: "" is not a finite number'),
        (HEADER + "2-,0.2\n1-,0.2\n" + ROWS, {}, 'line 2: "2-" is not'),
        (HEADER + "about -1,0\n" + ROWS, {}, 'line 2: "about -1" is not'),
        ("t (us);I (A)\n0;0\n1;1,500\n2;30,000\n", {}, 'line 3: "1,500" may group thousands'),
        ("t (us);I (A)\n0;0\n0,5;10\n2;30.000\n", {}, 'line 3: "0,5" or line 4: "30.000" may group'),
        ("t (us),A\n" + ROWS, {}, "no unit in A"),
        ("t (us),A,B\n0,0,0\n1,2,3\n", {}, "column 2, 3. Say which"),
        (HEADER + "0,4\n0.5,5.5\n2,34\n50,14\n", {}, "starts at 4000 A.*Give the key offset"),
        ((HEADER + ROWS).encode("utf-16"), {}, "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_by_name(read, text, keys, message):
    with pytest.raises(ScenarioError, match=f'"i.csv": .*{message}'):
        read(text, **keys)


@pytest.mark.parametrize("trigger", [0, 1])
def test_a_record_that_begins_on_the_front_is_not_taken_for_an_offset(read, trigger):
    t = np.arange(0, 50, 0.01)
    kiloamperes = Rachidi(stroke="first")((t + 1) * 1e-6) / 1e3
    text = HEADER + "".join(f"{a:.2f},{b}\n" for a, b in zip(t - trigger, kiloamperes, strict=True))
    with pytest.raises(ScenarioError, match="an offset or part of the front"):
        read(text)
    assert read(text, offset=0).shape.peak == pytest.approx(29.77e3, rel=5e-4)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(records, "LARGEST_FILE", 20)
    with pytest.raises(ScenarioError, match="over the limit"):
        read(HEADER + ROWS)


def test_a_record_is_found_beside_its_scenario_and_outlives_its_file(tmp_path):
    (tmp_path / "i.csv").write_text(HEADER + ROWS)
    (tmp_path / "s.toml").write_text(
        "duration = 1e-6\ndomain = { size = [9, 9, 9], cell = 1 }\n"
        'channel.current = { kind = "csv", file = "i.csv" }'
    )
    stored = Scenario.from_toml(tmp_path / "s.toml").to_json()
    (tmp_path / "i.csv").unlink()
    assert Scenario.from_json(stored).channel.current(TIMES) == pytest.approx(CURRENTS)
