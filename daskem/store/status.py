"""A stored run's state in a few lines."""

from daskem.errors import call_of
from daskem.io import Location
from daskem.presenting import Rows
from daskem.scenario import Scenario
from daskem.scenario.overview import overview
from daskem.store.result_store import ResultStore

_MEANINGS = {
    "complete": "complete",
    "running": "running, or killed. If no process is at work on it, continue with {resume}",
    "stopped": "stopped. Continue with {resume}",
    "failed": "failed. Continue with {resume} once the cause is gone",
}


def status_rows(location: Location) -> Rows:
    """What `daskem info` shows."""
    store = ResultStore(location)
    found = store.attributes()
    rows = [("Store", str(location)), ("Status", _MEANINGS[found["status"]].format(resume=call_of("resume")))]
    rows += [("Cause", found["error"])] if "error" in found else []
    rows += [("Varies", f"{key}: {len(values)} values") for key, values in found.get("sweep", ())]
    if "response" in found:
        saved = f"{found['checkpoint_step']:,} of {found['steps']:,} steps saved"
        rows.append(("Response", f"{saved}, on {found['cells']:,} cells"))
    elif mapped := found.get("strike_map"):
        saved = f"{found['checkpoint_step']:,} of {found['steps']:,} steps saved, on {found['cells']:,} cells"
        rows.append(("Strike map", f"{mapped['done']:,} of {mapped['runs']:,} quantities; {saved}"))
    elif "sweep" not in found:
        steps = [commit.step for commit in store.commits.newest_first()]
        rows.append(("Steps", f"{found['steps']:,} on {found['cells']:,} cells"))
        rows.append(("Checkpoints", ", ".join(f"step {step:,}" for step in steps) or "none"))
        if steps and (seconds := found["stepping_seconds"]):
            rate = found.get("cell_updates", found["cells"] * steps[0]) / seconds / 1e6
            rows.append(("Stepping", f"{seconds:,.1f} s, at {rate:,.0f} million cells/s"))
    if runs := found.get("auxiliary", {}).values():
        work = sum(run["cells"] * run["steps"] for run in runs)
        seconds = sum(run["stepping_seconds"] for run in runs)
        rows.append(("Other grids", f"{len(runs):,} complete: {work:.3g} cell-steps in {seconds:,.1f} s"))
    if (error := found.get("estimated_error")) is not None:
        rows.append(("Error", f"estimated at up to {error:.2%} of an output's peak"))
    rows += [("Warning", note) for note in found.get("accuracy_notes", ())]
    if "next_mesh" in found:
        rows.append(
            (
                "Refining",
                f"these results stand until a finer run ends. If none is at work, use {call_of('resume')}",
            )
        )
    elif successor := found.get("successor"):
        saved = f"{found['checkpoint_step']:,} of {successor['steps']:,} steps saved"
        progress = f"to {successor['duration']:g} s, with {saved}"
        back = f"Resume with the duration {found['scenario']['duration']!r} to take it back"
        rows.append(("Extension", f"{progress}. The earlier results stand until it ends. {back}"))
    return rows + overview(Scenario.from_dict(found["scenario"]))
