"""daskem against theory: a table, and a plot of each comparison of waveforms."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from matplotlib.figure import Figure
from typer import Option

import daskem
from daskem.cli.common import main, new_app, with_run_options
from daskem.errors import DaskemError
from workflows import conductor_cases, field_cases
from workflows.field_cases import Comparison

app = new_app()

WAVEFORMS = "| Case | Worst E | Worst H | Limit | |\n|---|--:|--:|--:|---|"
VALUES = "| Case | daskem | Expected | Error | Limit | |\n|---|--:|--:|--:|--:|---|"


def solve(options: daskem.RunOptions, scenario: daskem.Scenario) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="validate-", dir=".") as folder:
        results = daskem.run(scenario, f"{folder}/run.zarr", **vars(options) | {"progress": False}).load()
    groups = {
        name: {key: value.values for key, value in group.data_vars.items()}
        for name, group in results.children.items()
    }
    return {"time": next(iter(results.children.values()))["time"].values, **groups}


def draw(comparison: Comparison) -> Figure:
    """The probe that agrees least."""
    probe, microseconds = comparison.errors.max(axis=0).argmax(), comparison.time * 1e6
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    figure.suptitle(f"{comparison.name}: the worst probe")
    panels = (slice(0, 2), "kV/m", 1e-3), (slice(2, 3), "kV/m", 1e-3), (slice(3, 5), "A/m", 1)
    for axes, (group, unit, scale) in zip(figure.subplots(1, 3), panels, strict=True):
        component = group.start + np.abs(comparison.expected[group, :, probe]).max(axis=1).argmax()
        axes.plot(
            microseconds, scale * comparison.expected[component, :, probe], "0.75", lw=4, label="expected"
        )
        axes.plot(microseconds, scale * comparison.found[component, :, probe], "C0", lw=1.2, label="daskem")
        axes.set(xlabel="Time (µs)", ylabel=f"{field_cases.FIELDS[component]} ({unit})")
    axes.legend(frameon=False)
    return figure


def verdict(error: float, tolerance: float) -> str:
    return f"{tolerance:.0%} | {'passes' if abs(error) <= tolerance else 'FAILS'} |"


def table(options: daskem.RunOptions, folder: Path, quick: bool) -> Iterator[str]:
    run = partial(solve, options)
    yield WAVEFORMS
    for case in field_cases.CASES:
        for number, comparison in enumerate(case(run, quick), 1):
            draw(comparison).savefig(folder / f"{case.__name__}_{number}.png", dpi=110)
            errors = f"{comparison.errors[:-1].max():.2%} | {comparison.errors[-1].max():.2%}"
            yield f"| {comparison.name} | {errors} | {verdict(comparison.error, comparison.tolerance)}"
    yield f"\n{VALUES}"
    for check in (check for conductors in conductor_cases.CASES for check in conductors(run)):
        values = f"{check.found:.4g} {check.unit} | {check.expected:.4g} {check.unit} | {check.error:+.2%}"
        yield f"| {check.name} | {values} | {verdict(check.error, check.tolerance)}"


@app.command()
@with_run_options
def validate(
    output: Annotated[Path, Option("--output", "-o", help="A folder for the table and plots.")] = Path(
        "validation"
    ),
    quick: Annotated[bool, Option("--quick", help="Use coarser cells and shorter runs.")] = False,
    *,
    options: daskem.RunOptions,
) -> None:
    """Compare daskem's fields, voltages and currents with theory."""
    output.mkdir(parents=True, exist_ok=True)
    lines = []
    for line in table(options, output, quick):
        print(line, flush=True)
        lines.append(line)
    (output / "table.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    if failures := sum("FAILS" in line for line in lines):
        raise DaskemError(f"{failures} comparisons are outside their limits.")


if __name__ == "__main__":
    main(app)
