"""Errors that a user can put right. The command line shows them without a traceback."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class DaskemError(Exception):
    """A problem with the input, the store or the machine. The message gives the remedy."""


class ScenarioError(DaskemError, ValueError):
    """Every mistake found in a scenario, each as ``place: what is wrong. What to do.``"""

    UNNAMED = "scenario"

    def __init__(self, problems: Iterable[str], source: str = UNNAMED) -> None:
        self.problems, self.source = list(problems), source
        super().__init__(self.problems, source)

    def __str__(self) -> str:
        count = f"{len(self.problems)} problem{'s' * (len(self.problems) != 1)}"
        return "\n  ".join([f"{self.source}: {count}", *self.problems])


class StoreError(DaskemError):
    """A store is unreachable, in use, damaged or not what it should be."""


class DamagedStoreError(StoreError):
    """Something that was written to a store is now missing, short or corrupt."""


class RunError(DaskemError):
    """A run cannot start or go on."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise DaskemError(
            f'This needs {error.name}, from daskem\'s "{extra}" extra. '
            f'In a clone of daskem, run: pip install ".[{extra}]"'
        ) from error
