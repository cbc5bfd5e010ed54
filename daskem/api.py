"""Running a scenario: the calls that users make in Python, and the jobs that the commands share with them."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from daskem.io import Location
from daskem.options import RunOptions
from daskem.progress import printing_log
from daskem.runtime.interrupts import reporting_interrupts
from daskem.runtime.launch import resume_run, start_run
from daskem.runtime.main_guard import refuse_unguarded_script
from daskem.scenario.scenario import Scenario, ScenarioOrFile, as_scenario
from daskem.store.result_store import ResultStore

if TYPE_CHECKING:
    from xarray import DataTree

    from daskem.responses.response import Response


def run(scenario: ScenarioOrFile, url: str | os.PathLike[str], **options: Any) -> "DataTree":
    """Run a scenario, or its file, into a Zarr store at a path or an fsspec URL, and open the results.

    It uses the current Dask client if there is one, and otherwise starts a cluster on this machine for the
    length of the run. `options` are those of `daskem.RunOptions`.
    """
    return _results_of(partial(run_job, as_scenario(scenario)), url, options)


def resume(
    url: str | os.PathLike[str],
    scenario: ScenarioOrFile | None = None,
    *,
    duration: float | str | None = None,
    **options: Any,
) -> "DataTree":
    """Continue a run from its newest sound checkpoint, or a sweep, response or strike map, and open it.

    A longer `duration`, in s or with a unit, extends a run. So does a `scenario` that differs only in that.
    An unfinished run can also be cut short, to any time after that checkpoint.
    """
    given = None if scenario is None else as_scenario(scenario)
    return _results_of(partial(resume_job, given, duration), url, options)


def sweep(
    scenario: ScenarioOrFile, url: str | os.PathLike[str], vary: Mapping[str, Sequence[Any]], **options: Any
) -> "DataTree":
    """Run every combination of some keys' values, side by side on the cluster, into one labelled result.

    `vary` is as in ``{"channel.at": [[0, 0], [200, 0]], "channel.current.amplitude": ["10 kA", "30 kA"]}``,
    and each key becomes a dimension. `resume`, or the same call, continues a sweep that was stopped.
    If cases fail, the others are still run and stored, and then a `DaskemError` names each failure.
    """
    return _results_of(partial(sweep_job, as_scenario(scenario), vary), url, options)


def response(scenario: ScenarioOrFile, url: str | os.PathLike[str], **options: Any) -> "Response":
    """Run a linear scenario once, for the waveforms of any current no faster than its own, and its spectrum.

    The same call continues a response that was stopped, and reopens a complete one without a cluster.
    """
    refuse_unguarded_script()
    scenario, chosen = as_scenario(scenario), RunOptions.from_keywords(options)
    location = Location(url, chosen.storage_options)
    with printing_log() if chosen.progress else nullcontext(), reporting_interrupts(location, scenario):
        from daskem.responses.response import Response
        from daskem.responses.storing import run_response

        return Response(location, chosen, run_response(scenario, location, chosen))


def strike_map(
    scenario: ScenarioOrFile,
    url: str | os.PathLike[str],
    fields: Sequence[str] | None = None,
    **options: Any,
) -> "DataTree":
    """The waveforms of a linear scenario for a strike at every point, over (time, probe, y, x).

    By reciprocity it takes one run for each voltage, each current, and each of the `fields` of each probe, as
    in ``["Hy"]``; by default all six. `resume`, or the same call, continues a map that was stopped.
    """
    return _results_of(partial(strike_map_job, as_scenario(scenario), fields), url, options)


def strike_map_job(
    scenario: Scenario, fields: Sequence[str] | None, location: Location, options: RunOptions
) -> None:
    with reporting_interrupts(location, scenario):
        from daskem.responses.strike_maps import run_strike_map

        run_strike_map(scenario, fields, location, options)


def run_job(scenario: Scenario, location: Location, options: RunOptions) -> None:
    with reporting_interrupts(location, scenario):
        start_run(scenario, location, options)


def resume_job(
    scenario: Scenario | None, duration: float | str | None, location: Location, options: RunOptions
) -> None:
    found = ResultStore(location).attributes()
    with reporting_interrupts(location):
        if "sweep" in found:
            from daskem.sweeps.cases import resume_sweep

            resume_sweep(location, scenario, duration, options)
        elif "response" in found:
            from daskem.responses.storing import resume_response

            resume_response(location, scenario, duration, options)
        elif "strike_map" in found:
            from daskem.responses.strike_maps import resume_strike_map

            resume_strike_map(location, scenario, duration, options)
        else:
            resume_run(location, scenario, duration, options)


def sweep_job(
    scenario: Scenario, vary: Mapping[str, Sequence[Any]], location: Location, options: RunOptions
) -> None:
    with reporting_interrupts(location, scenario):
        from daskem.sweeps.cases import run_sweep

        run_sweep(scenario, vary, location, options)


def _results_of(
    job: Callable[[Location, RunOptions], None], url: str | os.PathLike[str], options: dict[str, Any]
) -> "DataTree":
    refuse_unguarded_script()
    chosen = RunOptions.from_keywords(options)
    location = Location(url, chosen.storage_options)
    with printing_log() if chosen.progress else nullcontext():
        job(location, chosen)
    # xarray is slow to import, and the first step need not wait for it.
    from daskem.store.results import open_results

    return open_results(location)
