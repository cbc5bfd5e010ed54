"""Overhead lines in a run: their state in its checkpoints, and runs that need no grid."""

import io
import time
from zipfile import BadZipFile

import numpy as np

from daskem.fdtd.model import Model
from daskem.runtime.interrupts import Interrupts
from daskem.runtime.series_writer import SeriesWriter
from daskem.store.checkpoint import Checkpoint, DamagedCheckpointError
from daskem.store.result_store import ResultStore

FILE = "lines.npz"
STEPS_AT_ONCE = 4096


def save_state(state: list[np.ndarray], checkpoint: Checkpoint) -> None:
    file = io.BytesIO()
    np.savez(file, *state)
    (checkpoint.folder / FILE).write(file.getvalue())


def load_state(state: list[np.ndarray], checkpoint: Checkpoint) -> None:
    """Fill the arrays of a state. The archive has a checksum for each."""
    try:
        with np.load(io.BytesIO((checkpoint.folder / FILE).read())) as stored:
            for array, name in zip(state, stored.files, strict=True):
                array[...] = stored[name]
    except (FileNotFoundError, BadZipFile, ValueError, EOFError):
        raise DamagedCheckpointError(
            f"The checkpoint at step {checkpoint.step} is damaged: cannot read {FILE}."
        ) from None


def drive_without_grid(model: Model, store: ResultStore, interrupts: Interrupts) -> float:
    """Step the lines in this process, from step 0: that takes seconds. Returns how many."""
    began, series = time.monotonic(), SeriesWriter(model, store)
    for start in range(0, model.steps if model.lines else 0, STEPS_AT_ONCE):
        interrupts.raise_if_any()
        series.write(start, np.zeros((min(STEPS_AT_ONCE, model.steps - start), 0)))
    return time.monotonic() - began
