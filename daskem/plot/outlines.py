"""Buildings, ground, channel and wires, as lines over a plane."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.solids import centres
from daskem.fdtd.lines.coupling import struck_place
from daskem.fdtd.model import Model, build_model
from daskem.fdtd.sources.channel import attachment
from daskem.fdtd.wires.polylines import lay_out
from daskem.plot.selection import Setting
from daskem.plot.style import AXIS_LABELS, CHANNEL, INK, WIRE
from daskem.scenario.units import show

GROUND_POINTS = 512
HALO = [withStroke(linewidth=1.8, foreground="white", alpha=0.7)]
EDGED = [withStroke(linewidth=3, foreground=INK)]


class Plane(NamedTuple):
    cut: str
    at: float
    """In m."""
    follows_ground: bool = False
    """Whether it is a plan at the height `at` above the ground."""

    @property
    def axes(self) -> list[str]:
        """Across the page, and up it."""
        return [axis for axis in "xyz" if axis != self.cut]

    def __str__(self) -> str:
        name = "height" if self.follows_ground else self.cut
        return f"{name} = {self.at + 0:.6g} m".replace("-", "−")

    def seen(self, points: np.ndarray) -> np.ndarray:
        return np.delete(points, "xyz".index(self.cut), axis=-1)

    def frame(self, ax: Axes, across: np.ndarray, up: np.ndarray) -> None:
        """Fit the axes to cells with these edges, true to scale unless that would leave a sliver."""
        labels = [AXIS_LABELS[axis] for axis in self.axes]
        ax.set(xlabel=labels[0], ylabel=labels[1], xlim=across[[0, -1]], ylim=up[[0, -1]])
        ax.locator_params(nbins=7, steps=[1, 2, 2.5, 5, 10])
        ax.set_box_aspect(float(np.clip(np.ptp(up) / np.ptp(across), 0.25, 2)))


def draw_setting(ax: Axes, setting: Setting, plane: Plane) -> None:
    """A section leaves out the wires and the channel unless they come within a cell of it."""
    axis = "xyz".index(plane.cut)
    domain = setting.scenario.domain
    reach = np.inf if plane.cut == "z" else domain.cell[axis] if domain.cell else domain.size[axis] / 100

    def is_near(points: np.ndarray) -> bool:
        return points[:, axis].min() - reach <= plane.at <= points[:, axis].max() + reach

    draw_outlines(ax, setting.scene, plane)
    draw_wires(ax, [polyline.points for polyline in lay_out(*setting)[0] if is_near(polyline.points)], plane)
    for path in filter(is_near, channel_paths(setting)):
        draw_channel(ax, path, plane)


def draw_outlines(ax: Axes, scene: Scene, plane: Plane) -> None:
    """What the plane cuts. In a plan, the buildings that it misses are fainter."""
    if plane.cut == "z":
        buildings = scene.buildings
        z = plane.at + (scene.ground_height(*centres(buildings.outline).T) if plane.follows_ground else 0)
        is_cut = (buildings.bottom <= z) & (z <= buildings.top)
        missed, cut = _rings(buildings.outline[~is_cut]), _rings(buildings.outline[is_cut])
        ax.add_collection(LineCollection(missed, colors="0.45", linewidths=0.35, alpha=0.6, gid="missed"))
        if not plane.follows_ground:
            _draw_terrain_contour(ax, scene, plane.at)
    else:
        cut = _section(scene, plane)
    width = 0.7 if len(cut) < 500 else 0.25
    halo = [withStroke(linewidth=2 * width, foreground="white", alpha=0.5)]
    ax.add_collection(LineCollection(cut, colors=INK, linewidths=width, path_effects=halo, gid="cut"))


def draw_regions(ax: Axes, scene: Scene) -> None:
    """Patches of other ground, from above."""
    rings = _rings(scene.solids.outline[scene.solids.top_follows])
    ax.add_collection(LineCollection(rings, colors="#1b7fbd", linewidths=0.9, linestyles="--"))


def _rings(outlines: np.ndarray) -> list[np.ndarray]:
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(outlines))]


def _draw_terrain_contour(ax: Axes, scene: Scene, level: float) -> None:
    if 0 < level < scene.relief:
        x, y = np.linspace(-scene.surface.half_size, scene.surface.half_size, GROUND_POINTS).T
        ax.contour(x, y, scene.ground_height(x, y[:, None]), [level], colors=INK, linewidths=0.6)


def _section(scene: Scene, plane: Plane) -> list[np.ndarray]:
    """The ground's surface, and the outline of each building above it."""
    along, buildings = "xy".index(plane.axes[0]), scene.buildings
    track = np.full((GROUND_POINTS, 2), plane.at)
    track[:, along] = np.linspace(-1, 1, GROUND_POINTS) * scene.surface.half_size[along]
    ground = np.column_stack([track[:, along], scene.ground_height(*track.T)])
    crossed = shapely.intersection(buildings.outline, shapely.LineString(track[[0, -1]]))
    parts, owner = shapely.get_parts(crossed, return_index=True)
    parts, owner = (array[shapely.length(parts) > 0] for array in (parts, owner))
    low, high = shapely.bounds(parts)[:, along::2].T
    boxes = shapely.box(low, buildings.bottom[owner], high, buildings.top[owner])
    if scene.relief:
        boxes = shapely.difference(boxes, shapely.Polygon([*ground, (ground[-1, 0], -1), (ground[0, 0], -1)]))
    return [ground, *_rings(boxes)]


def draw_wires(ax: Axes, wires: list[np.ndarray], plane: Plane) -> None:
    """All of them, projected. An upright one is a dot in plan."""
    lines = [plane.seen(wire) for wire in wires]
    dots = np.reshape([line[0] for line in lines if not np.ptp(line, axis=0).any()], (-1, 2))
    ax.plot(*dots.T, ".", color=WIRE, markersize=4)
    ax.add_collection(LineCollection(lines, colors=WIRE, linewidths=0.9, gid="wires"))


def channel_paths(setting: Setting) -> list[np.ndarray]:
    """Each channel's corners in m from its start, over (corner, axis)."""
    scenario, scene = setting
    may_strike_wire = scenario.wires and any(channel.strikes for channel in scenario.channels)
    feet = _struck_points(build_model(scenario, scene)) if may_strike_wire else {}
    return [
        np.add(attachment(channel, scene, feet.get(key)).foot, channel.corners)
        for key, channel in scenario.keyed_channels.items()
    ]


def _struck_points(model: Model) -> dict[str, Any]:
    """Where each channel that strikes a wire or an overhead line does so, by its key."""
    points: dict[str, Any] = dict(model.wiring.struck)
    for route in model.choice.routes if model.choice else ():
        for key, channel in model.scenario.keyed_channels.items():
            if channel.strikes == route.line.name:
                conductor, place = struck_place(route, channel)
                points[key] = tuple(route.points(np.array([place]))[0, conductor])
    return points


def draw_channel(ax: Axes, path: np.ndarray, plane: Plane) -> None:
    """Projected. A plan has a star on the strike point, or an arrow if that is out of view."""
    points = plane.seen(path)
    if np.any(points != points[:1]):
        ax.plot(*points.T, color=CHANNEL, linewidth=1, path_effects=EDGED, gid="channel")
    if plane.cut != "z" or not len(points):
        return
    ax.plot(*points[0], "*", color=CHANNEL, markeredgecolor=INK, markeredgewidth=0.6, ms=10, gid="strike")
    if (beyond := max(abs(points[0]) / (ax.get_xlim()[1], ax.get_ylim()[1]))) > 1:
        arrow = {"arrowstyle": "->", "color": INK, "path_effects": HALO}
        label, edge = f"strike at\n{show(np.hypot(*points[0]), 'm', 3)}", points[0] / beyond
        style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "small", "path_effects": HALO}
        ax.annotate(label, 0.98 * edge, 0.68 * edge, arrowprops=arrow, **style)
