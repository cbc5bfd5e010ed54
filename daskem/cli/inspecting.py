"""The commands that start a scenario, and that look at a run."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import daskem
from daskem.cli.common import StorageOption, storage_options
from daskem.cli.running import Store
from daskem.errors import DaskemError
from daskem.presenting import as_text


def init(file: Annotated[Path, Argument(help="The file to write.")] = Path("scenario.toml")) -> None:
    """Write a commented scenario that runs as it is."""
    from daskem.scenario.urls import is_url

    if is_url(str(file)):
        raise DaskemError("A scenario is written to a local file. Give a path, not a URL.")
    try:
        with file.open("xb") as new:
            new.write(files("daskem.cli").joinpath("starter.toml").read_bytes())
    except OSError as error:
        raise DaskemError(f"Cannot write {file}: {error.strerror}. Give another name.") from None
    print(f"Wrote {file}. Next: daskem plan {file}")


def info(url: Store, storage_option: StorageOption = None) -> None:
    """Show a run's state."""
    from daskem.io import Location
    from daskem.store.status import status_rows

    print(as_text(status_rows(Location(url, storage_options(storage_option)))))


def earthing_map(
    url: Store,
    target: Annotated[str, Argument(help="A picture, such as map.png, or a .nc file for the values.")],
    voltage: Annotated[str | None, Option(help="The voltage with maps = true that is touched.")] = None,
    margin: Annotated[str, Option(help="How far beyond the conductors the map reaches.")] = "10 m",
    storage_option: StorageOption = None,
) -> None:
    """Map the peak step and touch voltages of a run."""
    from daskem.io import Location
    from daskem.plot.style import IMAGE_SUFFIXES, checked_suffix

    options = storage_options(storage_option)
    suffix = checked_suffix(Location(target, options), (*IMAGE_SUFFIXES, ".nc"))
    peaks = daskem.earthing_map(url, voltage, margin=margin, storage_options=options)
    if suffix == ".nc":
        daskem.export_results(peaks, target, storage_options=options)
    else:
        daskem.plot.save(daskem.plot.earthing(peaks), target, options)


def export(
    url: Store,
    target: Annotated[
        str, Argument(help="A .nc or .h5 file for the whole run; .parquet or .csv for a table.")
    ],
    table: Annotated[
        str, Option(help="The table: probes, voltages, currents, arresters or insulators.")
    ] = "probes",
    storage_option: StorageOption = None,
) -> None:
    """Write a run as NetCDF, or its waveforms as Parquet or CSV."""
    options = storage_options(storage_option)
    daskem.export_results(daskem.open_results(url, options), target, table=table, storage_options=options)


def schema() -> None:
    """Print the scenario's JSON Schema, for editors."""
    print(json.dumps(daskem.Scenario.json_schema(), indent=1))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"daskem {version('daskem')}")
        raise Exit


def version_option(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass
