"""The buildings' conductors in the planes across segments of wire, and the 2-D fields beside them.

A steep segment's cross-section is the plan at its height. That of any other is the upright plane square to
its azimuth. A place in either is a complex number in m, with the segment's middle at 0.
"""

from typing import NamedTuple

import numpy as np
import shapely

from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.fill_fractions import gridded_solids
from daskem.fdtd.materials.averaging import classify_conductors
from daskem.fdtd.ragged import changes

STEEL_THICKNESS = 1e-4
"""Reinforcement is drawn as a sheet this thick, in m."""


class CrossSections(NamedTuple):
    """One for each of some segments."""

    axes: np.ndarray
    """The directions of the real and the imaginary axis, over (segment, 2, axis)."""
    conductors: np.ndarray
    """Shapely polygons of all that conducts, with the reinforcement."""
    metals: np.ndarray
    """The same for metal and reinforcement alone."""
    ground: np.ndarray
    """Flat ground, which is empty in a plan."""

    def take(self, which: np.ndarray) -> "CrossSections":
        return CrossSections(*(field[which] for field in self))

    def vectors(self, places: np.ndarray) -> np.ndarray:
        """From each segment's middle to a place in its cross-section, over (segment, axis)."""
        return places.real[:, None] * self.axes[:, 0] + places.imag[:, None] * self.axes[:, 1]


def are_metals(cut_cells: CutCells) -> np.ndarray:
    """For each of the scene's materials."""
    return classify_conductors(cut_cells.scene.materials, cut_cells.grid, np.zeros(0, int))[1]


def are_steep(spans: np.ndarray) -> np.ndarray:
    """Which segments rise at more than 45°."""
    return np.abs(spans[:, 2]) > np.hypot(*spans[:, :2].T)


def cross_sections(
    cut_cells: CutCells, middles: np.ndarray, spans: np.ndarray, reach: np.ndarray
) -> CrossSections:
    """Each extends by its `reach` in m from its segment's middle."""
    scene, solids = cut_cells.scene, gridded_solids(cut_cells.scene, cut_cells.grid).solids
    is_plan = are_steep(spans)
    sideways = np.cross(spans[~is_plan], (0, 0, 1))
    axes = np.tile(np.eye(2, 3), (len(spans), 1, 1))
    axes[~is_plan, 0], axes[~is_plan, 1] = sideways / np.linalg.norm(sideways, axis=1)[:, None], (0, 0, 1)

    segment, solid = shapely.STRtree(solids.outline).query(shapely.points(middles[:, :2]), "dwithin", reach)
    ground = cut_cells.surface(*middles[segment, :2].T)
    heights = np.array([solids.bottom[solid] + solids.bottom_follows[solid] * ground, solids.top[solid]])
    low, high = (heights - middles[segment, 2]).clip(-reach[segment], reach[segment])
    is_cut = ~solids.top_follows[solid] & np.where(is_plan[segment], (low <= 0) & (high > 0), low < high)
    segment, solid, low, high = (each[is_cut] for each in (segment, solid, low, high))

    # What a cross-section covers in plan: a square, or a line. Its overlap with each prism is then turned.
    plan, arm = middles[:, :2], reach[:, None] * axes[:, 0, :2]
    windows = shapely.linestrings(np.stack([plan - arm, plan + arm], axis=1))
    windows[is_plan] = shapely.box(*(plan.T - reach)[:, is_plan], *(plan.T + reach)[:, is_plan])
    parts, pair = shapely.get_parts(
        shapely.intersection(windows[segment], solids.outline[solid]), return_index=True
    )
    points, part = shapely.get_coordinates(parts, return_index=True)
    owner = segment[pair[part]]
    parts = shapely.set_coordinates(parts, np.vecdot(axes[owner, :, :2], (points - plan[owner])[:, None]))
    left, _, right, _ = shapely.bounds(parts).reshape(-1, 4).T
    parts = np.where(is_plan[segment[pair]], parts, shapely.box(left, low[pair], right, high[pair]))

    order = np.lexsort((solid[pair], segment[pair]))
    order = order[shapely.area(parts[order]) > 0]
    parts, segment, solid = parts[order], segment[pair[order]], solid[pair[order]]
    conductors, metals = (
        _painted(parts, segment, kinds[solids.material[solid]], solids.reinforcement[solid] > 0, len(spans))
        for kinds in (scene.materials.sigma > 0, are_metals(cut_cells))
    )
    has_ground = ~is_plan & (middles[:, 2] < reach) & (scene.relief == 0)
    ground = np.where(has_ground, shapely.box(-reach, -2 * reach, reach, -middles[:, 2]), shapely.Polygon())
    return CrossSections(axes, conductors, metals, ground)


def _painted(
    parts: np.ndarray, segment: np.ndarray, is_added: np.ndarray, has_steel: np.ndarray, count: int
) -> np.ndarray:
    """Each segment's parts in turn are added to its cross-section, or cut from it."""
    sections, rank = np.full(count, shapely.Polygon()), np.arange(len(parts))
    rank -= np.maximum.accumulate(rank * changes(segment))
    for turn in range(rank.max(initial=-1) + 1):
        added, cut = (rank == turn) & (is_added | has_steel), (rank == turn) & ~is_added
        sections[segment[added]] = shapely.union(sections[segment[added]], parts[added])
        holes = parts[cut]
        holes[has_steel[cut]] = shapely.buffer(holes[has_steel[cut]], -STEEL_THICKNESS, join_style="mitre")
        sections[segment[cut]] = shapely.difference(sections[segment[cut]], holes)
    return sections


class WallCorners(NamedTuple):
    """Conductors that each have two plane faces, with the angle π/ν of air between them.

    The map ζ = z^ν, with z from the vertex, opens such a wedge into a plane, where a wire has one image.
    """

    nearest: np.ndarray
    """The conductor's point that is nearest to the place for which the corner was found."""
    vertex: np.ndarray
    face: np.ndarray
    """The direction of the face from which the air lies clockwise."""
    power: np.ndarray
    """ν, which is 2/3 outside a square corner and 2 inside one."""

    def _polar(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """ρ and νθ."""
        turned = (places - self.vertex) / self.face
        return np.abs(turned), self.power * (-np.angle(turned) % (2 * np.pi))

    def potential(self, places: np.ndarray) -> np.ndarray:
        """ρ^ν sin νθ: that of distant charges, or the flux of distant currents, but for a factor."""
        distance, angle = self._polar(places)
        return distance**self.power * np.sin(angle)

    def conformal_radius(self, places: np.ndarray) -> np.ndarray:
        """R = 2ρ sin(νθ) / ν in m. A wire of radius a has L′ = μ0 ln(R/a) / (2π). At a plane R is 2d."""
        distance, angle = self._polar(places)
        return 2 * distance * np.sin(angle) / self.power


def nearest_corners(sections: np.ndarray, places: np.ndarray) -> WallCorners:
    """Each section's side that is nearest to a place outside it, with the side that meets its nearer end."""
    polygons, section = shapely.get_parts(shapely.simplify(sections, 1e-9), return_index=True)
    rings, polygon = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    corners, is_side = points @ (1, 1j), np.diff(ring) == 0
    tails, spans, ring = corners[:-1][is_side], np.diff(corners)[is_side], ring[:-1][is_side]
    owner, before = section[polygon[ring]], np.arange(len(ring)) - 1
    before[changes(ring)] += np.bincount(ring)

    along = ((places[owner] - tails) / spans).real.clip(0, 1)
    nearest = tails + along * spans
    order = np.lexsort((np.abs(nearest - places[owner]), owner))
    side = order[changes(owner[order])]
    leaving = np.where(along[side] < 0.5, side, np.argsort(before)[side])
    turn = np.angle(spans[leaving] / spans[before[leaving]])
    face = spans[leaving] / np.abs(spans[leaving])
    return WallCorners(nearest[side], tails[leaving], face, np.pi / (np.pi + turn))
