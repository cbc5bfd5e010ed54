"""Running a scenario from Python."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from daskem.options import RunOptions
from daskem.progress import printing_log
from daskem.running.launch import resume_run, start_run
from daskem.scenario import Scenario
from daskem.storage import Location

if TYPE_CHECKING:
    from xarray import DataTree


def run(scenario: Scenario, url: str | os.PathLike[str], **options: Any) -> "DataTree":
    """Run a scenario into a Zarr store at a path or an fsspec URL, and open the results.

    It uses the current Dask client if there is one, and otherwise starts a cluster on this machine for the
    length of the run. `options` are those of `daskem.RunOptions`.
    """
    chosen = RunOptions(**options)
    location = Location(url, chosen.storage_options)
    with printing_log() if chosen.progress else nullcontext():
        start_run(scenario, location, chosen)
    return _open(location)


def resume(
    url: str | os.PathLike[str],
    scenario: Scenario | None = None,
    *,
    duration: float | str | None = None,
    **options: Any,
) -> "DataTree":
    """Continue a run from its newest sound checkpoint, on any workers, and open the results.

    A longer `duration`, in s or with a unit, extends it. So does a `scenario` that differs only in that.
    """
    chosen = RunOptions(**options)
    location = Location(url, chosen.storage_options)
    with printing_log() if chosen.progress else nullcontext():
        resume_run(location, scenario, duration, chosen)
    return _open(location)


def sweep(
    scenario: Scenario, url: str | os.PathLike[str], vary: Mapping[str, Sequence[Any]], **options: Any
) -> "DataTree":
    """Run every combination of some keys' values, side by side on the cluster, into one labelled result.

    `vary` is as in ``{"channel.at": [[0, 0], [200, 0]], "channel.current.amplitude": ["10 kA", "30 kA"]}``,
    and each key becomes a dimension. The same call continues a sweep that was stopped.
    """
    from daskem.sweeps.cases import run_sweep

    chosen = RunOptions(**options)
    location = Location(url, chosen.storage_options)
    with printing_log() if chosen.progress else nullcontext():
        run_sweep(scenario, vary, location, chosen)
    return _open(location)


def _open(location: Location) -> "DataTree":
    # xarray is slow to import, and the first step need not wait for it.
    from daskem.results import open_results

    return open_results(location)
