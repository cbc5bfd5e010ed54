"""The manual's examples run."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import shapely

import daskem

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def run_python(*arguments, folder):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem
)
def test_python_blocks_run(page, tmp_path):
    run_python("-c", "\n".join(blocks(page, "python")), folder=tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=lambda page: page.stem)
def test_toml_blocks_are_valid(page, tmp_path):
    square = shapely.box(121.5, 31.24, 121.5003, 31.2403).__geo_interface__
    features = [{"type": "Feature", "geometry": square, "properties": {}}]
    (tmp_path / "footprints.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    for keys in map(tomllib.loads, blocks(page, "toml")):
        assert keys.keys() <= daskem.Scenario.model_fields.keys()
        if keys.keys() >= {"duration", "domain"}:
            assert daskem.plan(daskem.Scenario.from_dict(keys, tmp_path)).cells > 0


def test_the_tutorial_s_first_commands_run(tmp_path):
    for command in blocks(ROOT / "docs" / "tutorial.md", "console")[0].splitlines():
        run_python("-m", *shlex.split(command), folder=tmp_path)
    assert daskem.open_results(tmp_path / "city.zarr").attrs["status"] == "complete"
    assert list((tmp_path / "pictures").glob("*.png"))
