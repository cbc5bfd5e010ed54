"""The paper's speedup experiment: its three grids, against the number of subdomains and workers.

Lin Haiming, "Numerical simulation of large-scale lightning electromagnetic propagation based on Hadoop
MapReduce", 2016. It reached a speedup of 2.4 on six nodes.
"""

import logging
import math
import secrets
from collections.abc import Iterator
from typing import Annotated, Any

import pandas as pd
from dask.system import CPU_COUNT
from matplotlib.figure import Figure
from typer import Option

import daskem
from daskem.cli.common import main, new_app
from daskem.fdtd.model import build_model
from daskem.io import Location
from workflows.lightning import pudong

PAPER_SPEEDUP = 2.4
SUBDOMAINS = (1, 2, 4, 6, 8, 12)
CELLS = (20.0, 10.0, 5.0)  # m: 75 × 75 × 38, 150 × 150 × 76 and 300 × 300 × 152 cells
METHODS = {
    "threads": ("threads in one block", "#009e73"),
    "processes": ("worker processes", "#0072b2"),
    "paper": ("the paper's method: every step through the store", "#d55e00"),
}
PAPER_STEPS = 8

app = new_app()


def paper_grid(cell: float, steps: int) -> daskem.Scenario:
    """The Pudong case with the paper's walls and no maps, for about so many steps."""
    changes = {"domain.size": [1500, 1500, 760], "snapshots": [], "peaks": []}
    scenario = pudong(cell, "mur2").changed(changes)
    return scenario.changed({"duration": steps * build_model(scenario).grid.dt})


def trials(cores: int, most_subdomains: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each method and its run options. Subdomains beyond the cores share the workers."""
    for threads in sorted({count for count in SUBDOMAINS if count < cores} | {cores}):
        yield "threads", {"workers": 1, "threads": threads, "blocks": 1}
    for blocks in (count for count in SUBDOMAINS if count <= most_subdomains):
        options = {"workers": min(blocks, cores), "threads": 1, "blocks": blocks}
        yield "processes", options
        yield "paper", options | {"mode": "streamed", "steps_per_exchange": 1}


def measure(cell: float, updates: float, cores: int, most_subdomains: int, store: Location) -> pd.DataFrame:
    """One grid's rows. The time runs from the first step to the last, so compilation is left out."""
    steps = math.ceil(updates / build_model(paper_grid(cell, 1)).grid.cells)
    rows = []
    for method, options in trials(cores, most_subdomains):
        scenario = paper_grid(cell, PAPER_STEPS if method == "paper" else steps)
        run = daskem.run(scenario, store.url, overwrite=True, progress=False, **options).attrs
        rate = run["cell_updates"] / run["stepping_seconds"]
        row = {"cells": run["cells"], "method": method, "subdomains": options["blocks"]}
        row |= {key: options[key] for key in ("workers", "threads")}
        print(
            ", ".join(f"{key} {value}" for key, value in row.items()), f"-> {rate / 1e6:,.0f} million cells/s"
        )
        rows.append(
            row | {"steps": run["steps"], "seconds": run["stepping_seconds"], "cells_per_second": rate}
        )
    return pd.DataFrame(rows)


def with_speedup(table: pd.DataFrame) -> pd.DataFrame:
    """Adds each run's rate over that of the fastest one-core run on its grid, by any method."""
    one_core = table[table.workers * table.threads == 1].groupby("cells").cells_per_second.max()
    return table.assign(speedup=table.cells_per_second / table.cells.map(one_core))


def draw(table: pd.DataFrame, cores: int) -> Figure:
    figure = Figure(figsize=(max(4 * table.cells.nunique(), 8), 4.4), layout="constrained")
    panels = figure.subplots(1, table.cells.nunique(), sharey=True, squeeze=False)[0]
    for panel, (cells, rows) in zip(panels, table.groupby("cells"), strict=True):
        for method, (label, colour) in METHODS.items():
            runs = rows[rows.method == method]
            panel.plot(runs.subdomains * runs.threads, runs.speedup, "o-", color=colour, label=label)
        panel.axhline(
            PAPER_SPEEDUP, color="black", linestyle="--", label="the paper's best, 2.4 on six nodes"
        )
        panel.axhline(cores, color="grey", linestyle=":", label=f"cores used here, {cores}")
        panel.set(title=f"{cells:,} cells", xlabel="Subdomains, or threads")
        panel.set_xticks(sorted(set(rows.subdomains * rows.threads)))
    panels[0].set(ylabel="Speedup over the fastest one-core run", ylim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


@app.command()
def speedup(
    output: Annotated[str, Option("--output", "-o", help="A folder or URL for the results.")] = "speedup",
    cell: Annotated[
        list[float] | None,
        Option(help="A grid's cell size in m: 20, 10 and 5 if left out. Repeatable."),
    ] = None,
    cores: Annotated[int, Option(min=1, max=CPU_COUNT, help="The most cores to use.")] = CPU_COUNT,
    subdomains: Annotated[int, Option(min=1, max=12, help="The most subdomains.")] = 12,
    updates: Annotated[float, Option(min=1, help="Cell updates in each run.")] = 2e9,
) -> None:
    """Repeat the paper's speedup experiment, and write speedup.parquet and speedup.png."""
    folder = Location(output)
    store = folder / f"scratch-{secrets.token_hex(4)}.zarr"
    try:
        table = with_speedup(
            pd.concat(measure(size, updates, cores, subdomains, store) for size in cell or CELLS)
        )
    finally:
        store.remove()
    with (folder / "speedup.parquet").writing() as path:
        table.to_parquet(path, index=False)
    with (folder / "speedup.png").writing() as path:
        draw(table, cores).savefig(path, format="png", dpi=150)
    print(table.pivot_table("speedup", "cells", "method", "max").round(2))
    print(f"Wrote speedup.parquet and speedup.png to {folder}")


if __name__ == "__main__":
    logging.getLogger("daskem").setLevel(logging.ERROR)  # the same cautions would come with every run
    main(app)
