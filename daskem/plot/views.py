"""A scene before its run, as it is meshed: in plan, in section and in three dimensions."""

from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, LogNorm, PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from daskem.errors import DaskemError
from daskem.fdtd.model import build_model
from daskem.fdtd.wires.polylines import above_ground
from daskem.plot import meshed
from daskem.plot.columns import Columns
from daskem.plot.outlines import (
    EDGED,
    HALO,
    Plane,
    channel_paths,
    draw_channel,
    draw_outlines,
    draw_regions,
    draw_wires,
)
from daskem.plot.selection import Quantity, Setting, in_si
from daskem.plot.style import (
    AXIS_LABELS,
    CHANNEL,
    INK,
    PROBE,
    WIRE,
    Picture,
    add_legend,
    figure_of,
    plain,
    short,
    shown_once,
)
from daskem.scenario import Scenario
from daskem.scenario.units import show

HEIGHTS = LinearSegmentedColormap.from_list(
    "heights", ["#f4f1ea", "#c9d6cf", "#7fa8b8", "#4a6fa5", "#3b3670"]
)
MATTER = LinearSegmentedColormap.from_list(
    "matter", ["#ffffff", "#f1dfb8", "#cf9f62", "#8a5a35"]
).with_extremes(bad="#3a3a3a")
PROBE_STYLE: dict[str, Any] = {"marker": "v", "ls": "", "mfc": PROBE, "mec": INK, "mew": 0.8, "ms": 5}
MOST_LABELS = 20
MOST_GRID_LINES = 120


def scene(scenario: Scenario | xr.DataTree, *, x: Quantity = None, y: Quantity = None) -> Figure:
    """`plan`, `perspective` and `section` on one page, for a scenario or for a run's results."""
    view, figure = _View(scenario), Picture(12, 8.6)
    figure.set_layout_engine("constrained")
    places = figure.add_gridspec(2, 2, height_ratios=[3, 2], wspace=0)
    view.plan(plan_axes := figure.add_subplot(places[0, 0]))
    view.perspective(figure.add_subplot(places[0, 1], projection="3d"))
    plane = view.section(figure.add_subplot(places[1, :]), x, y)
    (plan_axes.axvline if plane.cut == "x" else plan_axes.axhline)(plane.at, color="0.3", lw=0.6, ls="-.")
    return view.finished(figure)


def plan(scenario: Scenario | xr.DataTree, *, ax: Axes | None = None) -> Figure:
    """The height of the meshed ground and roofs from above, under the outlines that were asked for."""
    view = _View(scenario)
    view.plan(axes := ax or Picture(6.6, 5.6).add_subplot())
    return shown_once(figure_of(ax)) if ax else view.finished(figure_of(axes))


def section(
    scenario: Scenario | xr.DataTree, *, x: Quantity = None, y: Quantity = None, ax: Axes | None = None
) -> Figure:
    """The meshed materials on the plane of nodes nearest to `x` or `y`; by default, through the channel."""
    view = _View(scenario)
    view.section(axes := ax or Picture(8.5, 4.8).add_subplot(), x, y)
    return shown_once(figure_of(ax)) if ax else view.finished(figure_of(axes))


def perspective(scenario: Scenario | xr.DataTree, *, azimuth: float = -60, elevation: float = 28) -> Figure:
    """The heights of `plan` as columns, seen from angles in degrees. Azimuth 0 is from the east."""
    view, figure = _View(scenario), Picture(7, 6)
    view.perspective(figure.add_subplot(projection="3d"), azimuth, elevation)
    return view.finished(figure)


class _View:
    def __init__(self, source: Scenario | xr.DataTree) -> None:
        self.model = build_model(source) if isinstance(source, Scenario) else build_model(*Setting.of(source))
        self.scenario, self.scene = self.model.scenario, self.model.scene
        self.channels = channel_paths(Setting(self.scenario, self.scene))
        self.wires = np.r_[meshed.wire_segments(self.model), meshed.line_spans(self.model)]
        places = np.reshape([(*probe.at, probe.z) for probe in self.scenario.all_probes], (-1, 3))
        self.probes = above_ground(self.scene, places)
        self.has_conductor = self.has_outlines = False

    @cached_property
    def heights(self) -> meshed.Image:
        return meshed.heights(self.model)

    @cached_property
    def height_colours(self) -> ScalarMappable:
        return ScalarMappable(PowerNorm(0.6, 0, self.heights.values.max() or 1), HEIGHTS)

    def plan(self, ax: Axes) -> None:
        image, plane = self.heights, Plane("z", 0)
        self._draw_image(ax, image, self.height_colours)
        draw_regions(ax, self.scene)
        self._draw_parts(ax, plane, image)
        self._label_probes(ax)
        if image.values.any():
            figure_of(ax).colorbar(
                self.height_colours, ax=ax, label="Height as meshed (m)", pad=0.03, aspect=24
            )

    def section(self, ax: Axes, x: Quantity, y: Quantity) -> Plane:
        cut, at = self._cut(x, y)
        image, at = meshed.permittivity(self.model, "xy".index(cut), at)
        is_finite = np.isfinite(image.values)
        self.has_conductor, largest = not is_finite.all(), image.values[is_finite].max(initial=1)
        colours = ScalarMappable(LogNorm(1, max(largest, 10)), MATTER)
        self._draw_image(ax, image, colours)
        self._draw_parts(ax, plane := Plane(cut, at), image)
        ax.set_title(f"Section at {plane}", fontsize="medium")
        if largest > 1.001:
            label = rf"$|\varepsilon_r - j\sigma/\omega\varepsilon_0|$ at {show(meshed.FREQUENCY, 'Hz')}"
            bar = ax.inset_axes((1.025, 0, 0.025, 1))
            figure_of(ax).colorbar(colours, cax=bar, label=label)
        return plane

    def perspective(self, ax: Any, azimuth: float = -60, elevation: float = 28) -> None:
        x, y, _ = self.heights
        inner, nodes = self.model.grid.z.inner, self.model.grid.z.nodes
        top = nodes[inner.stop]
        ax.computed_zorder = False
        ax.add_collection(Columns(self.heights, self.height_colours), autolim=False)
        gaps = np.full((len(self.wires), 1, 3), np.nan)
        ax.plot(*np.concatenate([self.wires, gaps], axis=1).reshape(-1, 3).T, color=WIRE, linewidth=0.9)
        for path in self.channels:
            ax.plot(*_within(path, (x[-1], y[-1], top)).T, color=CHANNEL, linewidth=1, path_effects=EDGED)
        ax.plot(*self.probes.T, **PROBE_STYLE)
        bottom = self.wires[..., 2].min(initial=0)
        ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]], zlim=(bottom, top), proj_type="ortho")
        spans = np.array([np.ptp(x), np.ptp(y), top - bottom])
        ax.set_box_aspect(spans.clip(spans.max() / 4), zoom=1.08)
        ax.view_init(elevation, azimuth)
        for axis, label in zip((ax.xaxis, ax.yaxis, ax.zaxis), AXIS_LABELS.values(), strict=True):
            axis.set(
                label_text=label,
                pane_color="white",
                major_locator=MaxNLocator(5, steps=[1, 2, 5, 10], prune="lower"),
            )
        ax.tick_params(labelsize="small", pad=1)
        ax.grid(False)

    def finished(self, figure: Figure) -> Figure:
        entries: list[tuple[Artist, str, object]] = [
            (Line2D([], [], color=CHANNEL, linewidth=1, path_effects=EDGED), "channel", len(self.channels)),
            (Line2D([], [], color=INK, linewidth=0.6), "outline as given", self.has_outlines),
            (Line2D([], [], color=WIRE), "wire", len(self.wires)),
            (Line2D([], [], **PROBE_STYLE), "probe", len(self.probes)),
            (Patch(color=MATTER.get_bad()), "perfect conductor", self.has_conductor),  # type: ignore[arg-type]
        ]
        if shown := [(handle, label) for handle, label, is_there in entries if is_there]:
            add_legend(figure, shown, loc="outside upper center", ncols=len(shown))
        return figure

    def _cut(self, x: Quantity, y: Quantity) -> tuple[str, float]:
        if x is not None and y is not None:
            raise DaskemError("x and y are given together. Keep one.")
        cut, given = ("y", y) if x is None else ("x", x)
        if given is None:
            at = self.channels[0][0, 1] if self.channels else 0.0
            return cut, 0.0 if self.scenario.domain.outside(cut, at) else at
        if problem := self.scenario.domain.outside(cut, at := in_si(given, "m", cut)):
            raise DaskemError(problem)
        return cut, at

    def _draw_image(self, ax: Axes, image: meshed.Image, colours: ScalarMappable) -> None:
        across, up, values = image
        ax.pcolormesh(across, up, values.T, cmap=colours.cmap, rasterized=True).set_norm(colours.norm)

    def _draw_parts(self, ax: Axes, plane: Plane, image: meshed.Image) -> None:
        plane.frame(ax, image.across, image.up)
        lines = [self.model.grid.axes["xyz".index(name)] for name in plane.axes]
        if all(line.inner.stop - line.inner.start <= MOST_GRID_LINES for line in lines):
            style: dict[str, Any] = {"color": "black", "alpha": 0.1, "linewidth": 0.3}
            ax.vlines(lines[0].nodes, *image.up[[0, -1]], **style)
            ax.hlines(lines[1].nodes, *image.across[[0, -1]], **style)
        draw_outlines(ax, self.scene, plane)
        self.has_outlines = bool(len(self.scene.buildings.top))
        draw_wires(ax, list(self.wires), plane)
        for path in self.channels:
            draw_channel(ax, path, plane)
        ax.plot(*plane.seen(self.probes).T, clip_on=False, zorder=4, gid="probes", **PROBE_STYLE)

    def _label_probes(self, ax: Axes) -> None:
        names: dict[tuple[float, float], list[str]] = {}
        for probe in self.scenario.probes:
            names.setdefault(probe.at, []).append(short(probe.name))
        for (x, y), together in names.items() if len(names) <= MOST_LABELS else ():
            side = -1 if x > self.scenario.domain.size[0] / 4 else 1
            place = {
                "xytext": (4 * side, 4),
                "textcoords": "offset points",
                "ha": "left" if side > 0 else "right",
            }
            label = short(", ".join(together), 40)
            ax.annotate(label, (x, y), fontsize="x-small", path_effects=HALO, **place, **plain())  # type: ignore[arg-type]


def _within(path: np.ndarray, reach: tuple[float, float, float]) -> np.ndarray:
    """Points along a path, with gaps where it is beyond the domain: mplot3d would draw it there too."""
    pieces = np.linspace(path[:-1], path[1:], 2000, axis=1).reshape(-1, 3)
    return np.where((abs(pieces) <= reach).all(axis=1, keepdims=True), pieces, np.nan)
