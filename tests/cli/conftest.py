import logging
import sys
from typing import NamedTuple

import pytest

from daskem.cli import daskem


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the program in this process and an empty folder. What would be a traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["daskem", *map(str, arguments)])
            patch.setattr(sys, "excepthook", sys.excepthook)
            patch.setattr(logging.getLogger("daskem"), "propagate", False)  # as if pytest had no handlers
            with pytest.raises(SystemExit) as stop:
                daskem()
        code, (out, err) = stop.value.code or 0, capsys.readouterr()
        return Outcome(1, out, err + code) if isinstance(code, str) else Outcome(code, out, err)

    return run
