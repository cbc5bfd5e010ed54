"""`daskem plot`: pictures of a scenario file or of a run, and files for GIS and ParaView."""

import inspect
import logging
import re
from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import daskem
from daskem.cli.common import StorageOption, scenario_in, storage_options
from daskem.errors import DaskemError

if TYPE_CHECKING:
    from xarray import DataTree

    from daskem.io import Location

log = logging.getLogger("daskem")

# Each kind's function in daskem.plot, its usual suffix, and the options whose keywords differ there.
_KINDS: dict[str, tuple[str, str, dict[str, str]]] = {
    **{view: (view, ".png", {}) for view in ("scene", "plan", "section", "perspective")},
    "field": ("field", ".png", {"name": "snapshot"}),
    "peak": ("peak", ".png", {}),
    "shielding": ("shielding", ".png", {}),
    "waveforms": ("waveforms", ".png", {"field": "fields", "probe": "probes"}),
    "strike-map": ("strike_map", ".png", {}),
    "animation": ("animate", ".gif", {"name": "snapshot"}),
    "geotiff": ("write_geotiff", ".tif", {}),
    "vtk": ("write_vtk", ".vtr", {}),
}
_REPEATABLE = {("field", "name"), ("waveforms", "field"), ("waveforms", "probe")}
Kind = StrEnum("Kind", list(_KINDS))  # type: ignore[misc]


def command(
    source: Annotated[str, Argument(help="A scenario's .toml file, or a run's store.")],
    kind: Annotated[Kind | None, Argument(metavar="[KIND]", help=f"One of {', '.join(_KINDS)}.")] = None,
    output: Annotated[str | None, Option("--output", "-o", metavar="URL", help="Where to write.")] = None,
    name: Annotated[list[str] | None, Option(help="A snapshot or a map of peaks.")] = None,
    field: Annotated[list[str] | None, Option(help="Such as Ez, H, dHdt or V.")] = None,
    probe: Annotated[list[str] | None, Option(help="A probe, voltage or current. Repeatable.")] = None,
    time: Annotated[str | None, Option(help="Such as 10us; the nearest stored time is taken.")] = None,
    x: Annotated[str | None, Option("--x", help="Cut at this x, in m.")] = None,
    y: Annotated[str | None, Option("--y", help="Cut at this y, in m.")] = None,
    z: Annotated[str | None, Option("--z", help="Cut at this z, in m.")] = None,
    scale: Annotated[str | None, Option(help="log (the default for fields) or linear.")] = None,
    limit: Annotated[str | None, Option(help="Where the colours end, such as 5kV/m.")] = None,
    exact: Annotated[bool | None, Option("--exact/--no-exact", help="Add theory to waveforms.")] = None,
    case: Annotated[int | None, Option(help="Which of a sweep's cases, counted from 1.")] = None,
    storage_option: StorageOption = None,
) -> None:
    """Draw a scenario as it is meshed, or a run's results.

    With no KIND, a scenario gives its scene, and a store gives a folder with a picture of each output.
    """
    from daskem.io import Location

    given: dict[str, Any] = {"name": name, "field": field, "probe": probe, "time": time, "exact": exact}
    given |= {"x": x, "y": y, "z": z, "scale": scale, "limit": limit}
    given = {option: value for option, value in given.items() if value is not None}
    location = Location(source, storage_options(storage_option))
    stem = re.sub(r"\.(toml|zarr)$", "", location.name, flags=re.IGNORECASE)

    def target(default: str) -> Location:
        place = Location(output or default)
        return place if place.is_local else Location(place, location.options)

    chosen = str(kind or "scene")
    one_file = target(f"{stem}_{chosen}{_KINDS[chosen][1]}")
    if location.name.lower().endswith(".toml"):
        if case is not None:
            raise DaskemError("--case needs the store of a sweep, not a scenario.")
        with scenario_in(source) as scenario:
            _write(scenario, chosen, given, one_file)
        return
    subject = _case(daskem.open_results(location), case)
    if kind:
        _write(subject, chosen, given, one_file)
    elif given:
        raise DaskemError(f"--{next(iter(given))} needs a kind of picture, as in: daskem plot STORE field")
    else:
        for file, chosen, given in _every_picture(subject):
            _write(subject, chosen, given, target(f"{stem}_plots") / f"{file}.png")


def _case(results: "DataTree", number: int | None) -> "DataTree":
    import numpy as np

    sweep = {key: len(values) for key, values in results.attrs.get("sweep", ())}
    if not sweep and number is None:
        return results
    count = int(np.prod(shape := tuple(sweep.values())))
    if number is None or not 1 <= number <= count:
        raise DaskemError(
            f"This store holds {count} case{'s' * (count > 1)}. Give --case, from 1 to {count}."
        )
    if sweep and not results.children:
        raise DaskemError('This sweep is unfinished. Continue it with "daskem resume".')
    if cause := results.attrs.get("failed_cases", {}).get(str(number)):
        raise DaskemError(f"Case {number} failed, so there is nothing to draw: {cause}")
    return (
        results.isel(dict(zip(sweep, np.unravel_index(number - 1, shape), strict=True))) if sweep else results
    )


def _every_picture(results: "DataTree") -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each one's file name, kind and options."""
    from daskem.plot.maps import peak_variables

    scenario = daskem.Scenario.from_dict(results.attrs["scenario"])
    yield "scene", "scene", {}
    if "strike_map" in results.attrs:
        from daskem.plot.strike_maps import strike_peaks

        for n, (probe, field) in enumerate(strike_peaks(results), 1):
            yield f"strike_map_{n}_{field}", "strike-map", {"probe": [probe], "field": [field]}
        return
    if scenario.all_probes or scenario.voltages or scenario.currents:
        yield "waveforms", "waveforms", {}
    maps: list[tuple[str, Any]] = [("field", snapshot) for snapshot in scenario.snapshots]
    maps += [("peak", peaks) for peaks in scenario.peaks]
    maps += [("shielding", peaks) for peaks in scenario.peaks if peaks.shielding]
    for kind, wanted in maps:
        fields = peak_variables(results[f"peaks/{wanted.name}"].ds) if kind == "peak" else [*wanted.fields]
        if kind == "field":
            fields += [name for name in ("E_error", "H_error") if name in results[f"snapshots/{wanted.name}"]]
        for field in fields:
            yield f"{kind}_{wanted.name}_{field}", kind, {"name": [wanted.name], "field": [field]}


def _write(subject: Any, kind: str, given: dict[str, Any], target: "Location") -> None:
    function_name, _, renamed = _KINDS[kind]
    function = getattr(daskem.plot, function_name)
    parameters, keywords = inspect.signature(function).parameters, {}
    if isinstance(subject, daskem.Scenario) and "results" in parameters:
        raise DaskemError(f'"{kind}" needs results. Run the scenario with "daskem run", and plot its store.')
    for option, value in given.items():
        if (keyword := renamed.get(option, option)) not in parameters:
            raise DaskemError(f'--{option} does not apply to "{kind}". Leave it out.')
        if isinstance(value, list) and (kind, option) not in _REPEATABLE:
            if len(value) > 1:
                raise DaskemError(f'"{kind}" takes one --{option}.')
            [value] = value
        keywords[keyword] = value
    if "target" in parameters:
        function(subject, target, **keywords)
    else:
        daskem.plot.save(function(subject, **keywords), target)
    log.info("Saved %s", target)
