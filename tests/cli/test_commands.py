import csv
import json
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import typer

import daskem
from daskem.cli import app
from tests.scenarios import town

MANUAL = Path(__file__).parents[2] / "docs"
SMALL = town(
    snapshots=[],
    peaks=[],
    duration="0.8 us",
    probes=[{"name": "<b>street", "at": [-70, 47], "z": 12}, {"name": "near", "at": [0, 30]}],
)


@pytest.fixture(autouse=True)
def scenario_file(tmp_path):
    SMALL.to_toml(tmp_path / "town.toml")


def ez(store):
    return daskem.open_results(store)["probes"].Ez


def test_a_run_from_start_to_export(cli, monkeypatch):
    monkeypatch.setattr("daskem.runtime.pool.DASHBOARD_SECONDS", 0)
    status, out, err = cli("run", "town.toml", "-o", "town.zarr")
    assert status == 0
    assert re.fullmatch(r"The results are in .*town.zarr\n", out)
    steps, first = daskem.plan(SMALL).steps, ez("town.zarr").values
    assert first.min() < -1000

    # In a batch job: the plan's warnings, and then plain lines.
    assert err.startswith('Warning: probes "near": within 50 m')
    assert re.search(rf"^Step {steps} of {steps}, [\d,.]+ million cells/s, 0:00:00 left$", err, re.MULTILINE)
    assert "http://127.0.0.1:" in err
    assert "\x1b" not in err and "\r" not in err

    status, _, err = cli("run", "town.toml", "-o", "town.zarr")
    assert status == 1 and "--overwrite" in err
    assert "already complete" in cli("resume", "town.zarr").err
    SMALL.changed({"channel.speed": 1e8}).to_toml("other.toml")
    status, _, err = cli("resume", "town.zarr", "--scenario", "other.toml")
    assert status == 1 and "channel.speed: differs from the stored run" in err

    assert cli("resume", "town.zarr", "--duration", "1 us").status == 0
    longer = ez("town.zarr").load()
    assert longer.time[-2] < 1e-6 <= longer.time[-1]
    np.testing.assert_array_equal(longer[:steps], first)

    status, out, _ = cli("info", "town.zarr")
    assert status == 0
    assert re.search(rf"Status +complete\nSteps +{len(longer)} on .*\nCheckpoints +step {len(longer)}", out)

    assert cli("export", "town.zarr", "town.csv").status == 0
    with Path("town.csv").open(encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    [column] = [name for name in table[0] if "Ez" in name and "street" in name]
    np.testing.assert_allclose([float(row[column]) for row in table], longer[:, 0], rtol=1e-6)
    status, _, err = cli("export", "town.zarr", "town.csv", "--table", "voltages")
    assert status == 1 and "voltages" in err

    page = daskem.open_results("town.zarr")._repr_html_()
    assert "&lt;b&gt;street" in page and "<b>street" not in page


def test_a_sweep(cli):
    vary = 'channel.current.amplitude=["10 kA", -20e3]'
    status, out, err = cli("sweep", "town.toml", "-o", "sweep.zarr", "--vary", vary)
    assert status == 0 and "sweep.zarr" in out
    assert "Case 2 of 2 is complete." in err
    weak, strong = (ez("sweep.zarr").sel({"channel.current.amplitude": peak}).values for peak in (1e4, -2e4))
    assert weak.min() < -1000
    np.testing.assert_allclose(strong, -2 * weak, atol=1e-3)
    assert "channel.current.amplitude: 2 values" in cli("info", "sweep.zarr").out


def test_a_failed_case_fails_the_command_and_hides_no_other(cli):
    # With a map, the cases do not share one run, and the first overflows in its own.
    SMALL.replace(peaks=[{"name": "street", "z": 5}]).to_toml("town.toml")
    status, out, err = cli("sweep", "town.toml", "-o", "s.zarr", "--vary", "channel.current.scale=[1e36, 1]")
    assert (status, out) == (1, "")
    assert "Case 1 (channel.current.scale = 1e+36): " in err and '"daskem resume ' in err
    assert ez("s.zarr")[0].isnull().all() and ez("s.zarr")[1].min() < -1000
    assert "1 of 2 cases failed" in cli("info", "s.zarr").out
    assert "Case 1 failed" in cli("plot", "s.zarr", "--case", "1").err


def test_init_never_replaces_a_file(cli):
    status, _, err = cli("init", "town.toml")
    assert status == 1 and "Cannot write town.toml" in err
    assert daskem.Scenario.from_toml("town.toml") == SMALL


def test_overwrite_spares_a_folder_that_is_no_run(cli):
    Path("thesis").mkdir()
    Path("thesis/text").write_text("years")
    assert cli("run", "town.toml", "-o", "thesis", "--overwrite").status == 1
    assert [path.read_text() for path in Path("thesis").iterdir()] == ["years"]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("plan absent.toml", 1, "absent.toml: 1 problem"),
        ("plan .", 1, "Check the path"),
        ("plan town.toml --workers 0", 1, "workers = 0"),
        ("plan town.toml --blocks 5000", 1, "Ask for fewer"),
        ("plan town.toml --device gpu", 1, 'choose "cpu" or "cuda"'),
        ("plan town.toml --memory-limit lots", 1, 'such as "4 GB"'),
        ("plan town.toml --memory-limit=-1GB", 1, 'such as "4 GB"'),
        ("plan town.toml --workers two", 2, "--workers"),
        ("run town.toml", 2, "--output"),
        ("run town.toml -o out --checkpoint-every 5m", 1, 'such as "5min"'),
        ("run town.toml -o out --storage-option user", 1, "KEY=VALUE"),
        ("run town.toml -o out --memory-limit 100MB", 1, "MB of memory"),
        ("run town.toml -o town.toml", 1, "town.toml"),
        ("run town.toml -o town.toml/out", 1, "town.toml"),
        ("run town.toml -o nonesuch://out", 1, "nonesuch"),
        ("resume out", 1, "out"),
        ("info out", 1, "out"),
        ("info town.toml", 1, "town.toml"),
        ("export out out.csv", 1, "out"),
        ("sweep town.toml -o out --vary channel.at", 1, "a key and a TOML list"),
        ("sweep town.toml -o out --vary channel.speed=1e8", 1, "give a list"),
        ("sweep town.toml -o out --vary chanel.speed=[1e8]", 1, 'Did you mean "channel"'),
        ("sweep town.toml -o out --vary duration=[1e-6] --vary duration=[2e-6]", 1, "a key twice"),
        ("init absent/new.toml", 1, "Cannot write"),
    ],
)
def test_an_error_is_a_message_and_leaves_nothing(cli, command, status, message):
    outcome = cli(*command.split())
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err
    assert [path.name for path in Path().iterdir()] == ["town.toml"]


@pytest.mark.parametrize("command", ["plan", "run -o out", "sweep -o out --vary channel.speed=[1e8]"])
@pytest.mark.parametrize(
    "changes",
    [
        {"buildings[0].height": 500},
        {"channel.strikes": "nothing"},
        {"wires": [{"name": "fat", "points": [[0, 50, 20], [0, 80, 20]], "radius": 40}]},
    ],
    ids=["scene", "strike", "wires"],
)
def test_a_mistake_found_in_meshing_names_the_file(cli, command, changes):
    SMALL.changed(changes).to_toml("bad.toml")
    status, _, err = cli(*command.split(), "bad.toml")
    assert status == 1
    assert err.startswith("bad.toml: 1 problem\n")


def test_an_interrupt_has_the_shell_s_status(cli, monkeypatch):
    monkeypatch.setattr(
        "daskem.planning.model_within_reach", lambda *_: signal.default_int_handler(signal.SIGINT, None)
    )
    assert cli("plan", "town.toml").status == 130
    monkeypatch.setattr("daskem.api.start_run", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    assert cli("run", "town.toml", "-o", "out") == (130, "", "Stopped before anything was saved.\n")


def test_the_schema_and_the_version(cli):
    assert json.loads(cli("schema").out) == daskem.Scenario.json_schema()
    assert re.fullmatch(r"daskem \d+\.\d+\S*\n", cli("--version").out)


def test_the_manual_has_every_command_and_option():
    page = (MANUAL / "commands.md").read_text(encoding="utf-8")
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`daskem {name}" in page
        options = [option for parameter in command.params for option in parameter.opts if option[0] == "-"]
        assert name == "plot" or [option for option in options if f"`{option}" not in page] == []
