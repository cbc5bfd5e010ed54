"""Inputs that could be misread without a word, or end in a traceback."""

import json
import re
from copy import deepcopy

import numpy as np
import pytest

import daskem
from daskem.errors import ScenarioError
from daskem.scenario import DoubleExponential, Heidler, Rachidi, Record, Scenario

STROKE = {"kind": "heidler", "amplitude": "28 kA", "tau1": "1.8 us", "tau2": "95 us"}
KEYS = {
    "duration": "20 us",
    "domain": {"size": [400, 400, 200], "cell": 20},
    "materials": {"soil": {"eps_r": 10, "sigma": 0.01}},
    "ground": {"material": "soil"},
    "buildings": [{"at": [100, 0], "size": [40, 40], "height": 60, "material": "pec"}],
    "channel": {"current": STROKE},
    "probes": [{"name": "p", "at": [0, 150]}],
    "snapshots": [{"name": "s", "z": 10, "every": "5 us"}],
}
MICROSECONDS, KILOAMPERES = [0, 0.5, 2, 50], [0, 1.5, 30, 10]


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", [float("nan"), [[[]]], {"surplus": 1, 2: 3}])
def test_a_bad_value_anywhere_is_reported_at_its_place(bad):
    terms = [STROKE, {"kind": "csv", "times": [0, 1e-6], "values": [0, 1]}]
    good = KEYS | {"channel": {"current": {"kind": "sum", "terms": terms}}}
    for *path, last in places(good):
        keys = holder = deepcopy(good)
        for step in path:
            holder = holder[step]
        holder[last] = bad
        with pytest.raises(ScenarioError) as caught:
            Scenario.from_dict(keys)
        assert any(problem.startswith((*path, last)[0]) for problem in caught.value.problems)


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        (Record, {"times": [2, 1, 3], "values": [0, 1, 2]}, "do not rise"),
        (Record, {"times": [0, 1, 2], "values": [0, 1]}, "2 for 3 times"),
        (Heidler, {"amplitude": 1, "tau1": 1, "tau2": 1e-6}, "longer than tau2"),
        (DoubleExponential, {"amplitude": 1, "alpha": 2e5, "beta": 1e4}, "not below beta"),
    ],
)
def test_a_current_is_checked_outside_a_scenario(kind, keys, message):
    with pytest.raises(ScenarioError, match=message):
        kind(**keys)


def test_the_schema_gives_limits_in_its_own_keywords():
    schema = Scenario.model_json_schema()
    assert schema["$defs"]["Material"]["properties"]["eps_r"]["minimum"] == 1
    assert not re.search(r'"[gl][et]":', json.dumps(schema))


def record(folder, header, row="{t},{i}", **keys):
    rows = [row.format(n=n, t=t, i=i) for n, (t, i) in enumerate(zip(MICROSECONDS, KILOAMPERES, strict=True))]
    (folder / "i.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return Record(file=str(folder / "i.csv"), **keys)


UNITS = {"time_unit": "us", "current_unit": "kA"}


@pytest.mark.parametrize(
    ("header", "row", "keys"),
    [
        ("Time (micro seconds),Current (kilo amperes)", "{t},{i}", {}),
        ("Vertical Units,A\nHorizontal Units,S\n\nTIME,CH1", "{t},{i}", UNITS),
        ("dI/dt (kA/us),t (us),I (kA)", "7,{t},{i}", {}),
        ("n,time,current", "{n},{t},{i}", UNITS | {"column": 3}),
        ("current,time", "{i},{t}", UNITS),
    ],
)
def test_headings_are_understood(tmp_path, header, row, keys):
    current = record(tmp_path, header, row, **keys)
    assert current(np.array(MICROSECONDS) * 1e-6) == pytest.approx(np.array(KILOAMPERES) * 1e3)


@pytest.mark.parametrize(
    ("header", "row", "keys", "message"),
    [
        ("Time (us),Current (100 kA)", "{t},{i}", {}, "no unit in A"),
        ("Time (x 10 us),Current (kA)", "{t},{i}", {}, "no unit in s"),
        ("Nr,Zeit,Strom", "{n},{t},{i}", UNITS | {"column": 3}, "number the rows"),
        ("t (us),I (kA)\n-1,0\n#DIV/0!,0", "{t},{i}", {}, 'line 3: "#DIV/0!"'),
        ("t (us),I (kA)\nn/a,0", "{t},{i}", {}, 'line 2: "n/a"'),
    ],
)
def test_a_doubtful_record_is_refused(tmp_path, header, row, keys, message):
    with pytest.raises(ScenarioError, match=message):
        record(tmp_path, header, row, **keys)


def test_an_offset_within_the_noise_is_removed(tmp_path):
    t = np.arange(6000) * 1e-8
    i = Rachidi(stroke="first")(t - 20e-6) + np.random.default_rng(1).normal(200, 100, len(t))
    np.savetxt(tmp_path / "i.csv", np.c_[t, i], header="t_s I_A")
    assert Record(file=str(tmp_path / "i.csv")).offset == pytest.approx(200, abs=15)


@pytest.mark.parametrize("key", ["probes[0].z", "snapshots[0].z"])
def test_an_output_below_the_soil_is_refused_and_the_remedy_works(key):
    deep = Scenario.from_dict(KEYS).changed({key: -150})
    with pytest.raises(ScenarioError, match=r"below the lowest cell.*z = \[-150, 0\]"):
        daskem.plan(deep)
    assert daskem.plan(deep.changed({"domain.refine": [{"z": [-150, 0], "cell": 20}]})).warnings == []


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"channel.current.tau1": 1.8, "channel.current.tau2": 95}, "channel.current: it reaches only"),
        ({"channel.height": 7.5}, "channel.height: 7.5 m"),
        ({"channel.decay": 2}, "channel.decay: 2 m"),
        ({"channel.speed": 0.5}, "channel.speed: 0.5 m/s"),
        ({"channel": None}, "There is no source"),
        ({"snapshots[0].every": "1 ns"}, 'snapshots "s": every = 1 ns'),
    ],
)
def test_the_plan_warns_of_a_likely_slip(changes, warning):
    assert daskem.plan(Scenario.from_dict(KEYS).changed(changes)).warnings[0].startswith(warning)
