"""environment.yml offers through conda what pyproject.toml asks of pip."""

import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
CONDA_NAMES = {"matplotlib": "matplotlib-base"}


def versions(requirements):
    return {parsed.name: parsed.specifier for parsed in map(Requirement, requirements)}


def test_the_conda_environment_agrees_with_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [f"python{project['requires-python']}", *project["dependencies"]]
    extras = {"dev"}
    while extras:
        for line in project["optional-dependencies"][extras.pop()]:
            if Requirement(line).name == "daskem":
                extras |= Requirement(line).extras
            else:
                wanted.append(line)

    *from_conda, from_pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    offered = versions([*from_conda, *(line for line in from_pip["pip"] if not line.startswith("-e"))])
    del offered["pip"], offered["openjdk"]
    assert offered == {CONDA_NAMES.get(name, name): version for name, version in versions(wanted).items()}
