"""Wires that run along a conducting wall or roof, nearer than the grid can tell them from their images.

Such a wire is a line charge and current at the distance d, and the grid holds only its dipole moment. So the
share w = d/D of it meets the grid at the distance D of a whole cell, where the grid has the image right, and
the rest runs in the wall. The wire then has its true coupling to distant fields. The in-cell Λ is its exact
energy, less what the grid gives to that share:

    Λ = arcosh(R / 2a) − w² [ln(R_D / a) − Λ_D]

a is the radius, and Λ_D the in-cell Λ of a free wire at D. R and R_D are the conformal radii at d and at D,
which are 2d and 2D beside a plane. At a corner they, and w, are those of the wedge. A charge has its image in
any conductor, and a current only in metal or reinforcement.

D is measured from the wall as it is meshed, so a wire follows a thin wall onto its staircase of faces.
"""

from typing import NamedTuple

import numpy as np
import shapely

from daskem.constants import MU0
from daskem.errors import ScenarioError
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.grid.places import cell_sizes
from daskem.fdtd.wires.contact import TOUCHING, steel_inductance, touched_conductivity
from daskem.fdtd.wires.cross_sections import CrossSections, are_steep, cross_sections, nearest_corners
from daskem.fdtd.wires.meshed_walls import MeshedWalls
from daskem.fdtd.wires.network import Network, format_point

NEAR = 2
"""A segment within this many times D of a wall runs along it."""
SECTION_REACH = 3
"""How far a cross-section extends, in the cell's diagonals."""
PASSING = 2
"""A wire may pass through a narrow gap, as through a window, for this many segments."""


class AlongWalls(NamedTuple):
    """For each segment. One that runs along no wall has w = 1, and zeros."""

    is_near: np.ndarray
    is_metal: np.ndarray
    """Whether its current has an image."""
    share: np.ndarray
    """w, the part of it that meets the grid at D."""
    to_outer: np.ndarray
    """From its middle to the place at D, in m over (segment, axis)."""
    to_wall: np.ndarray
    """From its middle to the wall."""
    with_wall: np.ndarray
    """From the true wall to the meshed one. The segment moves with it."""
    of_charge: np.ndarray
    """Λ − w² Λ_D for its charge."""
    of_current: np.ndarray
    meshed: MeshedWalls | None = None


def along_walls(network: Network, cut_cells: CutCells) -> AlongWalls:
    """Raises a `ScenarioError` for wires that run in a gap too narrow for the cells."""
    graph, scene, count = network.graph, cut_cells.scene, len(network.graph.radius)
    tails, heads, _ = graph.segments
    middles, spans = (tails + heads) / 2, heads - tails
    flags, vectors, logs = np.zeros((2, count), bool), np.zeros((3, count, 3)), np.zeros((2, count))
    walls = AlongWalls._make([*flags, np.ones(count), *vectors, *logs, None])
    if not len(near := _beside_conductors(cut_cells, middles)):
        return walls
    sizes = cell_sizes(cut_cells.grid, middles[near])
    widest = np.where(np.eye(3, dtype=bool)[np.abs(spans[near]).argmax(axis=1)], 0, sizes).max(axis=1)
    sections = cross_sections(
        cut_cells, middles[near], spans[near], SECTION_REACH * np.linalg.norm(sizes, axis=1)
    )
    to_conductor, to_metal = shapely.distance([sections.conductors, sections.metals], shapely.Point(0, 0))
    kept = to_conductor > TOUCHING * sizes.min(axis=1)
    is_metal = (to_metal <= np.maximum(widest, to_conductor * (1 + 1e-9)))[kept]
    near, sections, sizes, widest = near[kept], sections.take(kept), sizes[kept], widest[kept]
    if not len(near):
        return walls

    wall, wire = np.where(is_metal, sections.metals, sections.conductors), np.zeros(len(near), complex)
    corners = nearest_corners(wall, wire)
    distance, normal = np.abs(corners.nearest), -corners.nearest / np.abs(corners.nearest)
    # No cell at D has a node in the wall, and the image is at least as far as the cell is wide.
    cell = np.maximum(np.vecdot(np.abs(sections.vectors(normal)), sizes), widest / 2)
    obstacles = shapely.union(sections.conductors, sections.ground)
    outer, has_room = _outer_places(wall, obstacles, cell)
    if (is_confined := ~has_room & (distance < cell / 2)).any():
        _refuse_confined(network, *(each[is_confined] for each in (near, wall, obstacles, cell, distance)))
    if not (kept := has_room & (distance < NEAR * cell)).any():
        return walls

    share = (corners.potential(wire) / np.where(kept, corners.potential(outer), 1))[kept]
    near, sections, is_metal, outer = near[kept], sections.take(kept), is_metal[kept], outer[kept]
    to_wall, normals = sections.vectors(corners.nearest[kept]), sections.vectors(normal[kept])
    meshed = MeshedWalls(cut_cells, feet := middles[near] + to_wall)
    with_wall = normals * meshed.displacement(feet, normals, are_steep(spans[near]), is_metal)[:, None]
    walls.is_near[near], walls.is_metal[near], walls.share[near] = True, is_metal, share
    vectors[:, near] = sections.vectors(outer), to_wall, with_wall

    soil, radius = scene.materials.sigma[scene.strata.material[0]], graph.radius[near]
    walls.of_charge[near] = _exact_less_meshed(sections, sections.conductors, soil > 0, outer, share, radius)
    walls.of_current[near[is_metal]] = _exact_less_meshed(
        sections.take(is_metal),
        sections.metals[is_metal],
        soil == np.inf,
        *(each[is_metal] for each in (outer, share, radius)),
    )
    per_square = steel_inductance(cut_cells, feet)
    walls.of_current[near] += _through_steel(per_square, distance[kept], share, widest[kept])
    return walls._replace(meshed=meshed)


def _beside_conductors(cut_cells: CutCells, middles: np.ndarray) -> np.ndarray:
    """Which points are in no conductor, but may be within `NEAR` of a conducting building."""
    scene, sizes = cut_cells.scene, cell_sizes(cut_cells.grid, middles)
    solids = scene.buildings
    solids = solids.take((scene.materials.sigma[solids.material] > 0) | (solids.reinforcement > 0))
    reach = NEAR * np.linalg.norm(sizes, axis=1)
    point, solid = shapely.STRtree(solids.outline).query(shapely.points(middles[:, :2]), "dwithin", reach)
    near = np.unique(point[middles[point, 2] - solids.top[solid] < reach[point]])
    return near[touched_conductivity(cut_cells, middles[near]) == 0] if len(near) else near


def _outer_places(
    walls: np.ndarray, obstacles: np.ndarray, cell: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The place D from the walls, and whether it is clear of others. A corner takes a move from each."""
    wire = place = np.zeros(len(walls), complex)
    for _ in range(3):
        away = place - nearest_corners(walls, place).nearest
        place = place + np.exp(1j * np.angle(away)) * (cell - np.abs(away)).clip(0)
    way = shapely.linestrings(np.outer(place.real, [0, 1]), np.outer(place.imag, [0, 1]))
    is_clear = shapely.distance(walls, shapely.points(place.real, place.imag)) > cell / 2
    own, moved = nearest_corners(walls, wire).potential(np.stack([wire, place]))
    return place, is_clear & ~shapely.intersects(obstacles, way) & (moved >= own)


def _exact_less_meshed(
    sections: CrossSections,
    walls: np.ndarray,
    with_ground: bool,
    outer: np.ndarray,
    share: np.ndarray,
    radius: np.ndarray,
) -> np.ndarray:
    """arcosh(R / 2a) − w² ln(R_D / a). Λ_D has the image in flat ground, and so then must these."""
    if not len(walls):
        return np.zeros(0)
    walls = shapely.union(walls, sections.ground) if with_ground else walls
    own, moved = (nearest_corners(walls, at).conformal_radius(at) / radius for at in (0 * outer, outer))
    # A wire that is not moved keeps the Λ that its own cross-section was given.
    return np.where(share < 1, np.arccosh((own / 2).clip(1)) - share**2 * np.log(moved.clip(1)), 0)


def _through_steel(
    per_square: np.ndarray, distance: np.ndarray, share: np.ndarray, width: np.ndarray
) -> np.ndarray:
    """What a sheet's inductance L in H adds to Λ, less what it adds on the grid.

    It reflects the wavenumber k by −1 / (1 + k b), with b = 2 L / μ0. A current whose spectrum in the sheet
    is K(k) so gains ∫ K² b / (1 + k b) dk. The wire has K = exp(−k d). On the grid K = 1 − w + w exp(−k D),
    up to k = π / `width`.
    """
    from scipy.special import hyperu

    depth = (2 * per_square / MU0).clip(1e-12)
    # U(1, 1, s / b) is that integral for K² = exp(−k s).
    own, mixed, outer = hyperu(1, 1, np.array([2 * distance, distance / share, 2 * distance / share]) / depth)
    in_wall = np.log1p(np.pi * depth / width)
    return own - (1 - share) ** 2 * in_wall - 2 * share * (1 - share) * mixed - share**2 * outer


def _refuse_confined(
    network: Network,
    segments: np.ndarray,
    walls: np.ndarray,
    obstacles: np.ndarray,
    cell: np.ndarray,
    distance: np.ndarray,
) -> None:
    """Given the segments that have no room for D. The remedy is a D for which they have, or need none."""
    while (is_confined := ~_outer_places(walls, obstacles, cell)[1] & (distance < cell / 2)).any():
        cell = np.where(is_confined, 0.8 * cell, cell)
    polylines = network.graph.polyline[segments]
    owners, is_long = network.owners[polylines], np.bincount(polylines)[polylines] > PASSING
    problems = []
    for n in network.once_each(polylines, is_long):
        # D may be a cell's diagonal, and cells stretch as their nodes move onto wires.
        size = cell[is_long & (owners == owners[n])].min() / 2
        point = np.mean(network.segments.take(segments[n])[:2], axis=0)
        problems.append(
            f"{network.label(polylines[n])}: at {format_point(point)} it runs in a gap between conductors "
            f"that is too narrow for the cells. Use cells of {size:.2g} m in the gap, with [[domain.refine]]."
        )
    if problems:
        raise ScenarioError(problems)
