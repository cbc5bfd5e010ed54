"""Fields, their peaks and their shielding, on a plane."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from daskem.errors import DaskemError
from daskem.fdtd.monitors.peaks import shielding_name
from daskem.plot.outlines import Plane, draw_setting
from daskem.plot.scales import Kind, Scale, decibel_scale, error_scale, magnitude_scale, reach, signed_scale
from daskem.plot.selection import Quantity, Setting, at_time, choose, described, in_si, on_plane, stored_map
from daskem.plot.style import Picture, figure_of, label, shown_once, symbol, symbol_or_label
from daskem.scenario.units import show

PANEL_INCHES = 4.2
MOST_COLUMNS = 3
MOST_DECIBELS = 60


def field(
    results: xr.DataTree,
    snapshot: str | Sequence[str] | None = None,
    field: str | None = None,
    *,
    time: Quantity = None,
    x: Quantity = None,
    y: Quantity = None,
    z: Quantity = None,
    scale: Kind = "log",
    limit: Quantity = None,
    ax: Axes | None = None,
) -> Figure:
    """A snapshot's component, or the magnitude "E" or "H", at the stored time nearest to `time`.

    The defaults are the first snapshot, its first field and its last time. Several snapshots are shown side
    by side on one scale, which ends at `limit`. One of `x`, `y` and `z` cuts a volume. "E_error" and
    "H_error" draw the estimated errors.
    """
    names = [snapshot] if snapshot is None or isinstance(snapshot, str) else snapshot
    frames = [
        on_plane(at_time(stored_map(results, "snapshots", name), time), x=x, y=y, z=z) for name in names
    ]
    field = field or choose(None, _errors_last(frames[0]), "field")
    planes = [variable(frame, field).compute() for frame in frames]
    if _is_error(planes[0]):
        return _draw_errors(results, planes, limit, ax)
    values = np.concatenate([plane.values.ravel() for plane in planes])
    top = scale_end(planes[0], reach(values, scale), limit)
    return draw_planes(results, planes, field_scale(planes[0], values, top, scale), ax)


def peak(
    results: xr.DataTree,
    name: str | None = None,
    field: str | None = None,
    *,
    x: Quantity = None,
    y: Quantity = None,
    z: Quantity = None,
    scale: Kind | None = None,
    limit: Quantity = None,
    ax: Axes | None = None,
) -> Figure:
    """A variable of a map of peaks: the greatest magnitude of a field such as "E", or its time, "E_time".

    "E_error" is its estimated error. The scale is logarithmic by default, and linear for a time. Points whose
    peak is the run's last sample are hatched.
    """
    data = on_plane(stored_map(results, "peaks", name), x=x, y=y, z=z)
    field = choose(field, peak_variables(data), "field")
    plane = data[field].compute()
    if _is_error(plane):
        return _draw_errors(results, [plane], limit, ax)
    unit = plane.attrs["units"]
    scale = scale or ("linear" if unit == "s" else "log")
    top = scale_end(plane, reach(plane.values, scale), limit)
    colours = magnitude_scale(plane.values, top, scale, label(plane, f"Peak |{symbol(field)}|"), unit)
    return draw_planes(results, [plane], colours, ax)


def shielding(
    results: xr.DataTree,
    name: str | None = None,
    field: str | None = None,
    *,
    x: Quantity = None,
    y: Quantity = None,
    z: Quantity = None,
    limit: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """How far the buildings lower a peak field, up to `limit` dB. Where they raise it, it is negative."""
    shielded = (each["name"] for each in described(results).get("peaks", ()) if each.get("shielding"))
    name = choose(name, shielded, "map of peaks with shielding = true")
    data = on_plane(stored_map(results, "peaks", name), x=x, y=y, z=z)
    field = choose(field, (name for name in data if shielding_name(str(name)) in data), "field")
    plane = data[shielding_name(field)].compute()
    top = scale_end(plane, np.clip(reach(plane.values, "linear"), 3, MOST_DECIBELS), limit)
    colours = decibel_scale(top, label(plane, f"Shielding of peak |{symbol(field)}|"))
    # A conductor's infinite shielding would be drawn as missing.
    return draw_planes(results, [plane.clip(-2 * top, 2 * top)], colours, ax)


def _is_error(plane: xr.DataArray) -> bool:
    return str(plane.name).endswith("_error")


def _draw_errors(
    results: xr.DataTree, planes: list[xr.DataArray], limit: Quantity, ax: Axes | None
) -> Figure:
    top = None if limit is None else scale_end(planes[0].assign_attrs(units=""), 0, limit)
    return draw_planes(
        results, planes, error_scale(symbol(str(planes[0].name).removesuffix("_error")), top), ax
    )


def peak_variables(data: xr.Dataset) -> list[str]:
    """Those that `peak` draws: all but the shielding."""
    return _errors_last(name for name, values in data.items() if values.attrs["units"] != "dB")


def _errors_last(names: Iterable[object]) -> list[str]:
    return sorted(map(str, names), key=lambda name: name.endswith("_error"))


def variable(data: xr.Dataset, name: str) -> xr.DataArray:
    """A stored component, or the magnitude of a field whose three components are stored."""
    whole = [kind for kind in "EH" if all(kind + axis in data for axis in "xyz")]
    if choose(name, [*data, *whole], "field") in data:
        return data[name]
    x, y, z = (data[name + axis] for axis in "xyz")
    return (
        ((x**2 + y**2 + z**2) ** 0.5).rename(name).drop_attrs(deep=False).assign_attrs(units=x.attrs["units"])
    )


def scale_end(data: xr.DataArray, automatic: float, limit: Quantity) -> float:
    if limit is None:
        return automatic
    if not 0 < (top := in_si(limit, data.attrs["units"], "limit")) < np.inf:
        raise DaskemError(f"limit = {limit}: give a value above zero.")
    return top


def field_scale(data: xr.DataArray, values: np.ndarray, top: float, kind: Kind) -> Scale:
    name, unit = str(data.name), data.attrs["units"]
    if name in ("E", "H"):
        return magnitude_scale(values, top, kind, f"|{symbol(name)}|", unit)
    return signed_scale(top, kind, symbol_or_label(data), unit)


def draw_planes(results: xr.DataTree, planes: list[xr.DataArray], scale: Scale, ax: Axes | None) -> Figure:
    if ax and len(planes) > 1:
        raise DaskemError("One axes holds one snapshot. Name just one, or leave out ax.")
    axes, setting = [ax] if ax else panels(len(planes)), Setting.of(results)
    for panel, plane in zip(axes, planes, strict=True):
        draw_plane(panel, plane, scale, setting)
        _hatch_late_peaks(panel, plane)
        if not plane.values.any():
            _add_note(panel, "zero on this whole plane")
        elif np.isnan(plane.values).all():
            _add_note(panel, "no values on this plane")
    scale.add_bar(axes)
    return shown_once(figure_of(axes[0]))


def _hatch_late_peaks(ax: Axes, data: xr.DataArray) -> None:
    """Mark the points whose peak is the run's last sample, which the coordinate ``F_at_end`` gives."""
    at_end = data.coords.get(f"{str(data.name).partition('_')[0]}_at_end")
    if at_end is None or not at_end.any():
        return
    across, up = plane_of(data).axes
    late = at_end.broadcast_like(data).transpose(up, across).values
    if min(late.shape) > 1:
        style: dict[str, Any] = {"colors": "none", "hatches": ["///"]}
        ax.contourf(data[across], data[up], late.astype(float), [0.5, 1.5], **style).set(
            edgecolor="0.6", linewidth=0, gid="at_end"
        )
    _add_note(ax, f"hatched: peak at the run's last sample ({100 * late.mean():.3g}%)")


def _add_note(ax: Axes, text: str) -> None:
    box = {"facecolor": "white", "edgecolor": "0.7"}
    ax.text(0.5, 0.06, text, transform=ax.transAxes, ha="center", bbox=box, fontsize="small", zorder=10)


def panels(count: int) -> list[Axes]:
    rows = -(-count // MOST_COLUMNS)
    columns = -(-count // rows)
    figure = Picture(PANEL_INCHES * columns + 1.6, PANEL_INCHES * rows + 0.2)
    return [figure.add_subplot(rows, columns, n + 1) for n in range(count)]


def draw_plane(ax: Axes, data: xr.DataArray, scale: Scale, setting: Setting) -> QuadMesh:
    plane = plane_of(data)
    across, up = (cell_edges(data[axis].values) for axis in plane.axes)
    colours = colormaps[scale.colours].with_extremes(bad="0.8")
    values = data.transpose(*plane.axes[::-1]).values
    mesh = ax.pcolormesh(across, up, values, norm=scale.norm, cmap=colours, rasterized=True)
    plane.frame(ax, across, up)
    draw_setting(ax, setting, plane)
    ax.set_title(caption(data), fontsize="medium")
    return mesh


def plane_of(data: xr.DataArray) -> Plane:
    if "height" in data.coords:
        return Plane("z", float(data["height"]), follows_ground=True)
    [cut] = (axis for axis in "xyz" if axis not in data.dims)
    return Plane(cut, float(data[cut]))


def caption(data: xr.DataArray) -> str:
    return (
        f"{plane_of(data)},  t = {show(float(data.time), 's')}"
        if "time" in data.coords
        else str(plane_of(data))
    )


def cell_edges(centres: np.ndarray) -> np.ndarray:
    """Midway between points. A lone point gets a cell 1 m wide."""
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2
