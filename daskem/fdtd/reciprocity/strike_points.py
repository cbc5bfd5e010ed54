"""Where a strike to each node of the plan lands, and the current moment that it puts on each edge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from daskem.analytic.legs import Leg, tower_echoes
from daskem.constants import C0
from daskem.fdtd.geometry.reinforcement import nearest_node
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.model import Model
from daskem.fdtd.sources.channel_base import (
    ChannelBase,
    conducting_nodes,
    landing,
    on_reinforced_roof,
    steel_nodes,
)
from daskem.fdtd.sources.deposition import NEGLIGIBLE
from daskem.fdtd.sources.impressed_currents import SOURCE
from daskem.fdtd.wires.polylines import cage_shape, lay_out
from daskem.scenario import Cage, Channel

STRIP_NODES = 2_000_000
FAINTEST_ECHO = 1e-5
VERTICAL = 2
# The current moment in A m per ampere on an edge, `di` and `dj` columns from the strike, and its delay in s.
MOMENT = np.dtype(
    [
        ("di", np.int32),
        ("dj", np.int32),
        ("k", np.int32),
        ("component", np.int32),
        ("moment", np.float64),
        ("delay", np.float64),
    ]
)

Echoes = list[tuple[float, float]]
"""A filter, as weights with their delays in s."""


class Site(NamedTuple):
    """What the strikes to some points have in common. Lengths are in m."""

    base: float
    """The z at which the impressed current ends below."""
    tower: float
    """The height of the tower model on the base, under a roof that does not conduct."""
    building: float
    """The height above the ground of the conducting building that the base is on."""
    feed: np.ndarray
    """`MOMENT` records that lead the current from the conductor to the base."""

    @property
    def foot(self) -> float:
        return self.base + self.tower

    def leg(self, channel: Channel) -> Leg:
        """The channel, but for its place in the plan."""
        taper = channel.height if channel.model == "mtll" else np.inf
        decay = channel.decay if channel.model == "mtle" else np.inf
        ends = (0, 0, self.foot), (0, 0, self.foot + channel.height)
        return Leg(*ends, channel.current, channel.speed, taper=taper, decay=decay)

    def echoes(self, channel: Channel, duration: float) -> list[Echoes]:
        """The filters that turn i0 into the current that `moments` refer to.

        That is the channel's own, or with a tower the wave that leaves its top downwards.
        """
        reflections = channel.top_reflection, channel.base_reflection
        _, transmitted = tower_echoes(self.building, channel.current, *reflections)
        downward, _ = tower_echoes(self.tower, channel.current, *reflections)
        return [each.terms(duration, FAINTEST_ECHO) for each in (transmitted, downward) if each.round_trip]

    def into_channel(self, channel: Channel) -> Echoes:
        """The channel's current from that of `echoes`. On a tower, the base's reflection adds to it."""
        return [(1.0, 0.0)] + [(channel.base_reflection, 2 * self.tower / C0)] * bool(self.tower)

    def moments(self, channel: Channel, grid: Grid) -> np.ndarray:
        """`MOMENT` records of all the current below the top CPML."""
        leg, feed = self.leg(channel), self.feed.copy()
        above, along = _in_cells(grid, self.foot, leg.end[2])
        above["moment"] *= leg.strength(along)
        above["delay"] = leg.delay(along)
        parts = [_echoed(above, *echo) for echo in self.into_channel(channel)]
        if self.tower:
            (tower, along), reflection = _in_cells(grid, self.base, self.foot), channel.base_reflection
            parts += [
                _echoed(tower, 1, (self.tower - along) / C0),
                _echoed(tower, reflection, (self.tower + along) / C0),
            ]
            feed = _echoed(feed, 1 + reflection, self.tower / C0)
        return np.concatenate([*parts, feed])


@dataclass(frozen=True, eq=False)
class StrikePoints:
    """The nodes of the domain's plan."""

    region: Region
    sites: list[Site]
    site: np.ndarray
    """Each node's index into `sites`, over (i, j). It is −1 where the map has no value."""

    @classmethod
    def of(cls, model: Model) -> "StrikePoints":
        scene, grid, (along_x, along_y, _) = model.scene, model.grid, model.interior
        region = Region(along_x.start, along_x.stop + 1, along_y.start, along_y.stop + 1)
        x, y = np.meshgrid(grid.x.nodes[slice(*region[:2])], grid.y.nodes[slice(*region[2:])], indexing="ij")
        ground, earthed, roof = _landings(scene, x.ravel(), y.ravel()).reshape(3, *x.shape)

        # As `ChannelBase`, for all the points at once but those whose current comes from the side.
        z = grid.z.nodes
        k = np.asarray(np.searchsorted(z[1:-1], earthed, "right"))
        share = ((earthed - z[k]) / grid.z.sizes[k]).clip(0, 1)
        lower, upper = _at_levels(conducting_nodes, model, region, [k, k + 1])
        base = np.where(upper & ~lower, z[k + 1], earthed)
        if (on_steel := on_reinforced_roof(scene, x, y, earthed)).any():
            [is_steel] = _at_levels(steel_nodes, model, region, [level := nearest_node(grid.z, earthed)])
            base[on_steel], lower[on_steel], upper[on_steel] = z[level[on_steel]], *[is_steel[on_steel]] * 2
        feed = np.where(lower & ~upper & (share > NEGLIGIBLE), share * grid.z.sizes[k], 0)
        columns = np.stack([base, roof - earthed, earthed - ground, k, feed], axis=-1).reshape(-1, 5)
        kinds, site = np.unique(columns, axis=0, return_inverse=True)
        sites = [
            Site(low, tower, building, np.array([(0, 0, cell, VERTICAL, moment, 0)] * (moment > 0), MOMENT))
            for low, tower, building, cell, moment in kinds.tolist()
        ]
        site = site.reshape(x.shape)
        foot = base + roof - earthed
        site[(foot > z[grid.z.inner.stop] + 1e-6) | _is_under_wires(model, x, y, base, foot)] = -1
        for i, j in np.argwhere(~lower & ~upper & (site >= 0)):
            found = ChannelBase(scene, grid, (x[i, j], y[i, j], earthed[i, j]))
            if (link := _link(found, grid, region.i0 + i, region.j0 + j)) is None:
                site[i, j] = -1
            else:
                sites.append(sites[site[i, j]]._replace(base=found.point[2], feed=link))
                site[i, j] = len(sites) - 1
        return cls(region, sites, site)

    @property
    def heights(self) -> np.ndarray:
        """The z in m of each channel's foot over (i, j), or NaN."""
        return np.array([*(site.foot for site in self.sites), np.nan])[self.site]

    def within(self, region: Region) -> "StrikePoints":
        """Those in a region's columns, with their sites alone. Columns beyond the domain have no value."""
        part, site = self.region.overlap(region), np.full(region.shape, -1)
        if part.size:
            site[part.within(region)] = self.site[part.within(self.region)]
        used, site = np.unique(np.r_[-1, site.ravel()], return_inverse=True)
        return StrikePoints(region, [self.sites[n] for n in used[1:]], site[1:].reshape(region.shape) - 1)

    def by_site(self) -> Iterator[tuple[Site, np.ndarray]]:
        """Each site that has points, with their flat indices over (j, i)."""
        for points in _groups(site := self.site.T.ravel()):
            if site[points[0]] >= 0:
                yield self.sites[site[points[0]]], points


def _groups(keys: np.ndarray) -> list[np.ndarray]:
    """The indices of the items with each key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _in_cells(grid: Grid, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The moments of 1 A from one z to another, below the CPML, and each piece's middle from the first z."""
    cuts = grid.z.nodes[: grid.z.inner.stop + 1].clip(low, high)
    [levels] = np.nonzero(np.diff(cuts))
    moments = np.zeros(len(levels), MOMENT)
    moments["k"], moments["component"], moments["moment"] = levels, VERTICAL, np.diff(cuts)[levels]
    return moments, (cuts[levels] + cuts[levels + 1]) / 2 - low


def _echoed(moments: np.ndarray, weight: float, delay: float | np.ndarray) -> np.ndarray:
    moments = moments.copy()
    moments["moment"] *= weight
    moments["delay"] += delay
    return moments


def _landings(scene: Scene, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The z in m of the ground, the highest earthed surface and the roof, over (3, point).

    Points under the same solids land alike, unless later solids cut one into parts that are earthed apart.
    """
    ground = scene.ground_height(x, y) + np.zeros(len(x))
    found, covers = np.tile(ground, (3, 1)), dict[int, list[int]]()
    solid, point = shapely.STRtree(shapely.points(x, y)).query(scene.buildings.outline, "intersects")
    for each, over in zip(point.tolist(), solid.tolist(), strict=True):
        covers.setdefault(each, []).append(over)
    alike = dict[tuple[int, ...], list[int]]()
    for each, solids in covers.items():
        alike.setdefault(tuple(solids), []).append(each)

    def land(points: np.ndarray) -> None:
        ends = points[[0, -1]]
        first, last = (np.array(landing(scene, x[n], y[n]))[::-1] for n in ends)
        on_ground = [heights == ground[n] for heights, n in zip((first, last), ends, strict=True)]
        if (on_ground[0] == on_ground[1]).all() and ((first == last) | on_ground[0]).all():
            found[1:, points] = np.where(on_ground[0][:, None], ground[points], first[:, None])
        else:
            for half in np.array_split(points, 2):
                land(half)

    outlines = scene.buildings.outline
    cutters = shapely.STRtree(outlines[scene.buildings.material == 0])
    for (lowest, *_), listed in alike.items():
        points, plan = np.array(listed), outlines[lowest]
        cuts = cutters.geometries[cutters.query(plan, "overlaps")]
        parts = shapely.STRtree([plan, *shapely.get_parts(plan.difference(shapely.union_all(cuts)))])
        point, part = parts.query(shapely.points(x[points], y[points]), "intersects")
        label = np.zeros(len(points), int)
        np.maximum.at(label, point, part)
        for some in (points[group] for group in _groups(label)):
            land(some[np.lexsort((some, ground[some]))])
    return found


def _at_levels(
    mark: Callable[[Scene, Grid, Region], np.ndarray], model: Model, region: Region, levels: list[np.ndarray]
) -> np.ndarray:
    """Whether the nodes at some levels of each column are marked, over (level, i, j). Found by strips."""
    scene, grid, k = model.scene, model.grid, np.stack(levels, axis=-1)
    found = np.empty(k.shape, bool)
    rows = max(STRIP_NODES // (region.shape[1] * len(grid.z.nodes)), 1)
    for first in range(region.i0, region.i1, rows):
        strip = region._replace(i0=first, i1=min(first + rows, region.i1))
        padded = strip.grown(1).overlap(grid.columns)
        nodes, own = mark(scene, grid, padded)[strip.within(padded)], strip.within(region)
        found[own] = np.take_along_axis(nodes, k[own], 2)
    return np.moveaxis(found, 2, 0)


def _link(base: ChannelBase, grid: Grid, i: int, j: int) -> np.ndarray | None:
    """The feed of a point off the conductor. None if it needs edges that a column's sum cannot read."""
    entries = np.concatenate([np.zeros(0, SOURCE), *(entries for entries, _, _ in base.feed(np.ones_like))])
    moments = np.zeros(len(entries), MOMENT)
    moments["di"], moments["dj"] = entries["i"] - i, entries["j"] - j
    moments["k"], moments["component"] = entries["k"], entries["component"]
    length, area = grid.edge_sizes(np.column_stack([entries[n] for n in "ijk"]), entries["component"])
    moments["moment"] = entries["amplitude"] * length * area
    return moments if np.isin([moments["di"], moments["dj"]], (-1, 0)).all() else None


def _is_under_wires(
    model: Model, x: np.ndarray, y: np.ndarray, base: np.ndarray, foot: np.ndarray
) -> np.ndarray:
    """Whether a channel would rise through a wire or a cage, which would then be struck instead."""
    scenario, scene, is_under = model.scenario, model.scene, np.zeros(x.shape, bool)
    if not scenario.wires:
        return is_under
    paths = [polyline.points for polyline in lay_out(scenario, scene)[0]]
    ends = np.concatenate([np.stack([path[:-1], path[1:]], axis=1) for path in paths])
    reach = np.hypot(np.gradient(x, axis=0), np.gradient(y, axis=1)) / 2
    is_upright = (ends[:, 0, :2] == ends[:, 1, :2]).all(axis=1)
    plan = np.where(is_upright, shapely.points(ends[:, 0, :2]), shapely.linestrings(ends[..., :2]))
    point, segment = shapely.STRtree(plan).query(shapely.points(x, y).ravel(), "dwithin", reach.ravel())
    is_under.flat[point[ends[segment, :, 2].max(axis=1) > foot.flat[point] + 1e-6]] = True
    cell = model.grid.air_cell
    for cage in (wire for wire in scenario.wires if isinstance(wire, Cage)):
        outline, _, top = cage_shape(cage, scene)
        is_under |= shapely.contains_xy(outline, x, y) & (base < top - cell) & (foot < top + cell)
    return is_under
