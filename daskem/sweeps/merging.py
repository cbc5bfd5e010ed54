"""Gathering a sweep's cases into one store, with a dimension for each key that varies."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from daskem.errors import DamagedStoreError, DaskemError, StoreError, call_of
from daskem.fdtd.model import Model
from daskem.lines.outputs import POLE_GROUPS
from daskem.store.groups import write_group
from daskem.store.layout import consolidate
from daskem.store.result_store import CASES, ResultStore
from daskem.store.results import open_results
from daskem.sweeps.definition import Sweep


def check_mergeable(models: Iterable[Model]) -> Model:
    """Refuse cases whose outputs cannot share labels. Returns the one with the most cells."""
    largest = None
    for model in models:
        if largest and _labels(model) != _labels(largest):
            raise DaskemError(
                "The cases of a sweep must share their duration, output names, and their maps' points "
                "and times. Drop the maps, or run such cases one by one."
            )
        largest = max(largest or model, model, key=lambda case: case.grid.cells)
    assert largest
    return largest


def _labels(model: Model) -> list[Any]:
    maps = [
        (
            monitor.group,
            monitor.fields,
            np.asarray(monitor.times).tolist(),
            # On chosen meshes they differ, and `_on_one_lattice` matches them.
            monitor.lattice.cut if model.mesh else [at.round(6).tolist() for at in monitor.lattice.positions],
        )
        for monitor in model.field_monitors
    ]
    chosen = (monitor for monitor in model.series_monitors if monitor.group not in POLE_GROUPS)
    series = [(monitor.group, monitor.names, monitor.has_derivatives) for monitor in chosen]
    return [model.scenario.duration, maps, series]


def merge_cases(
    store: ResultStore,
    sweep: Sweep,
    failed: Collection[int],
    derived: Mapping[int, xr.DataTree],
    **attributes: Any,
) -> None:
    """Write the merged results, with these root attributes, to ``store.next``.

    The `failed` cases are NaN. One must be complete. The `derived` ones have no stores of their own.
    """
    complete = (n for n in range(len(sweep.cases)) if n not in failed)
    runs = {n: derived[n] if n in derived else open_results(store.case(n).location) for n in complete}
    layouts = {n: _what_opens(store.case(n)) for n in failed}
    merged, labels = store.next, sweep.coordinates()
    merged.clear()
    try:
        groups = {n: _groups(run) for n, run in runs.items()}
        for group in dict.fromkeys(path for own in groups.values() for path in own):
            cases = {n: own[group].to_dataset() for n, own in groups.items() if group in own}
            first, lacking = next(iter(cases.values())), set(range(len(sweep.cases))) - cases.keys()
            cases |= {n: _blank(first, layouts.get(n, {}).get(group)) for n in lacking}
            write_group(_stack([cases[n] for n in sorted(cases)], sweep).assign_coords(labels), merged, group)
    except DamagedStoreError as error:
        raise DamagedStoreError(
            f"{error} Delete that case's folder in {CASES}, and {call_of('resume', store.location)} "
            "runs it again."
        ) from None
    consolidate(merged.location.zarr_store())
    merged.reload()
    notes = [
        f"{sweep.name_of(n)}: {note}"
        for n, run in runs.items()
        for note in run.attrs.get("accuracy_notes", ())
    ]
    merged.update(
        **sweep.attributes,
        **attributes,
        accuracy_notes=notes or None,
        cells=max(run.attrs["cells"] for run in runs.values()),
        steps=sum(run.attrs["steps"] for run in runs.values()),
        stepping_seconds=sum(run.attrs["stepping_seconds"] for run in runs.values()),
    )


def _groups(results: xr.DataTree) -> dict[str, xr.DataTree]:
    return {node.path: node for node in results.subtree if node.data_vars}


def _what_opens(store: ResultStore) -> dict[str, xr.Dataset]:
    """The groups of a store that may never have been laid out."""
    try:
        return {path: node.to_dataset() for path, node in _groups(open_results(store.location)).items()}
    except StoreError:
        return {}


def _blank(complete: xr.Dataset, own: xr.Dataset | None) -> xr.Dataset:
    """The group of a case that failed or lacks it: NaN, at its `own` times and places if it stored them."""
    blank = complete if own is None else own
    flags = {name: xr.zeros_like(blank.variables[name]) for name in _flags(blank)}
    missing = {name: xr.full_like(blank.variables[name], np.nan) for name in blank.data_vars}
    return blank.assign_coords(flags).assign(missing)


def _flags(group: xr.Dataset) -> list[Hashable]:
    """The coordinates that are results of the run, such as ``E_at_end``."""
    return [name for name, values in group.coords.items() if values.dtype == bool]


def _stack(cases: list[xr.Dataset], sweep: Sweep) -> xr.Dataset:
    """One dataset with a leading dimension for each key. A coordinate gains those along which it differs."""
    # Cases that an older version ran have fewer coordinates.
    shared = set.intersection(*(set(case.coords) for case in cases))
    cases = [case.drop_vars(set(case.coords) - shared) for case in cases]
    flags = _flags(cases[0])
    cases = [case.reset_coords(flags) for case in cases]
    if "probe" in cases[0].dims:
        # Lines with other spans have other arresters and insulators. Those that a case lacks are NaN.
        names = list(dict.fromkeys(name for case in cases for name in case.probe.values.tolist()))
        cases = [
            case
            if case.probe.values.tolist() == names
            else case.reindex(probe=np.array(names, case.probe.dtype))
            for case in cases
        ]
        # Cells of other sizes bring another time step. The finest loses nothing of the others.
        times = max((case.time for case in cases), key=len)
        cases = [case if case.time.equals(times) else _at_times(case, times) for case in cases]
    else:
        cases = _on_one_lattice(cases)
    for key, choices in reversed(sweep.values.items()):
        cases = [
            xr.concat(
                cases[n : n + len(choices)],
                key,
                data_vars="all",
                coords="different",
                compat="equals",
                join="override",
            )
            for n in range(0, len(cases), len(choices))
        ]
    [merged] = cases
    merged = merged.assign_coords({name: values.variable.compute() for name, values in merged.coords.items()})
    return merged.set_coords(flags)


def _at_times(case: xr.Dataset, times: xr.DataArray) -> xr.Dataset:
    """Interpolated linearly, but for ``flashed``, which is 0 or 1."""
    found = case.interp(time=times, kwargs={"fill_value": "extrapolate"})
    if "flashed" in case:
        found["flashed"] = case.flashed.reindex(time=times, method="nearest").variable
    return found.chunk(-1)


def _on_one_lattice(maps: list[xr.Dataset]) -> list[xr.Dataset]:
    """At the points of the finest map, each one's nearest values, with their own places as ``x_meshed``.

    Interpolating would mix values from either side of a wall.
    """
    for axis in (axis for axis in "xyz" if axis in maps[0].dims):
        points = max((each[axis].values for each in maps), key=len)
        if not all(each.sizes[axis] == len(points) and np.allclose(each[axis], points) for each in maps):
            nearest = (each.sel({axis: points}, method="nearest") for each in maps)
            maps = [
                each.assign_coords(
                    {
                        f"{axis}_meshed": each[axis].variable.to_base_variable(),
                        axis: (axis, points, each[axis].attrs),
                    }
                ).chunk({axis: -1})
                for each in nearest
            ]
    return maps
