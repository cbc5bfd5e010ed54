"""The materials round wires, and their contact with those that conduct."""

from itertools import product

import numpy as np
import shapely

from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.fill_fractions import gridded_solids
from daskem.fdtd.geometry.reinforcement import reinforcement_edges
from daskem.fdtd.grid.places import CORNERS, STEPS, cell_sizes, cells_of, in_cells, in_metres, onto_planes
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.wires.lattice import between, cut_at_planes, node_weights
from daskem.fdtd.wires.polylines import Segments

TOUCHING = 1e-3
"""A point this near to a surface is on it, as a fraction of the cell's least size."""
PATCH = 64
"""Scattered nodes are looked up in patches of this many columns a side."""
ASKEW = np.array([[-0.41, -0.59, -0.69], [0.41, 0.59, 0.69]])
"""Two opposite directions that lie in no likely surface, and so point to its two sides."""


def materials_round(cut_cells: CutCells, points: np.ndarray, directions: np.ndarray = ASKEW) -> np.ndarray:
    """The indices of the materials just beside points, over (point, direction)."""
    sizes, (x, y, z) = cell_sizes(cut_cells.grid, points), points.T
    # Terrain is meshed at a rounded height, which a point on it or in it must follow.
    ground = cut_cells.scene.ground_height(x, y)
    rounding = (cut_cells.surface(x, y) - ground) * (z - ground < 0.05 * sizes[:, 2])
    moved = np.column_stack([x, y, z + rounding])
    return cut_cells.material_at(moved[:, None] + TOUCHING * sizes.min(axis=1)[:, None, None] * directions)


def touched_conductivity(cut_cells: CutCells, points: np.ndarray) -> np.ndarray:
    """The greatest σ in S/m that each point is in or on."""
    materials = materials_round(cut_cells, points, 2 * CORNERS - 1)
    return cut_cells.scene.materials.sigma[materials].max(axis=1)


def surface_crossings(cut_cells: CutCells, segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    """Where straight segments meet reinforcement or another conductivity: the segments, and the fractions."""
    segment, fraction = map(
        np.concatenate,
        zip(_through_strata(cut_cells, segments), *_through_solids(cut_cells, segments), strict=True),
    )
    tails, heads, _ = segments.take(segment)
    points = between(tails, heads, fraction)
    step = (
        4 * TOUCHING * cell_sizes(cut_cells.grid, points).min(axis=1) / np.linalg.norm(heads - tails, axis=1)
    )
    before, after = (
        cut_cells.scene.materials.sigma[materials_round(cut_cells, between(tails, heads, fraction + way))]
        for way in (-step, step)
    )
    # A sheet may be thinner than the step.
    on = cut_cells.scene.materials.sigma[materials_round(cut_cells, points)]
    is_change = ((before != after) | (before != on)).any(axis=1) | on_steel(cut_cells, points)
    return segment[is_change], fraction[is_change].clip(0, 1)


def _through_strata(cut_cells: CutCells, segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    scene = cut_cells.scene
    segment, fractions = cut_at_planes(cut_cells.grid, segments.tails, segments.heads)

    def depth(segment: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        x, y, z = between(segments.tails[segment], segments.heads[segment], fraction).T
        return scene.ground_height(x, y) - z

    is_under = [depth(segment, along)[:, None] > scene.strata.depth - 1e-9 for along in fractions]
    piece, stratum = np.nonzero(is_under[0] != is_under[1])
    segment, starts_under = segment[piece], is_under[0][piece, stratum]
    low, high = fractions[0, piece], fractions[1, piece]
    for _ in range(32 * bool(len(piece))):
        middle = (low + high) / 2
        is_before = (depth(segment, middle) > scene.strata.depth[stratum] - 1e-9) == starts_under
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    return segment, np.where(starts_under, low, high)


def _through_solids(cut_cells: CutCells, segments: Segments) -> list[tuple[np.ndarray, np.ndarray]]:
    """Where segments meet the walls of prisms, and the planes of their bottoms and tops."""
    solids, spans = gridded_solids(cut_cells.scene, cut_cells.grid).solids, segments.heads - segments.tails
    is_upright = np.hypot(*spans[:, :2].T) < 1e-9
    lines = shapely.linestrings(np.stack([segments.tails, segments.heads], axis=1)[..., :2])
    lines[is_upright] = shapely.points(segments.tails[is_upright, :2])
    segment, solid = shapely.STRtree(solids.outline).query(lines, "intersects")

    lying = ~is_upright[segment]
    on_walls = shapely.intersection(lines[segment[lying]], shapely.boundary(solids.outline[solid[lying]]))
    points, pair = shapely.get_coordinates(on_walls, return_index=True)
    crossed = segment[lying][pair]
    plan = spans[crossed, :2]
    found = [(crossed, np.vecdot(points - segments.tails[crossed, :2], plan) / np.vecdot(plan, plan))]

    rising = np.abs(spans[segment, 2]) > 1e-9
    segment, solid = segment[rising], solid[rising]
    ground = cut_cells.surface(*(segments.tails + spans / 2)[segment, :2].T)
    for level, follows in ((solids.bottom, solids.bottom_follows), (solids.top, solids.top_follows)):
        fraction = (level[solid] + follows[solid] * ground - segments.tails[segment, 2]) / spans[segment, 2]
        is_within = (fraction >= 0) & (fraction <= 1)
        found.append((segment[is_within], fraction[is_within]))
    return found


def into_conductors(cut_cells: CutCells, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points moved the least way until all their `node_weights` lie on nodes that conduct.

    Current that leaves a wire there then has somewhere to go: on any other node it would pile up without
    limit. A point may move to a face, edge or corner of its cell, or a level lower. Moves along z count for
    less, since they keep a rod on its axis. Also returns which points found such a place.
    """
    grid, points = cut_cells.grid, points.copy()
    is_found = _all_nodes_conduct(cut_cells, points)
    if is_found.all():
        return points, is_found
    loose = np.flatnonzero(~is_found)
    places = onto_planes(in_cells(grid, points[loose]))
    choices = np.stack([places, np.floor(places), np.ceil(places), np.ceil(places) - 2], axis=1)
    picks = np.array(list(product(range(3), range(3), range(4))))
    options = choices[:, picks, np.arange(3)].clip(0, grid.shape)
    costs = np.linalg.norm((options - places[:, None]) * (1, 1, 0.25), axis=-1)
    options = in_metres(grid, options)
    costs[~_all_nodes_conduct(cut_cells, options.reshape(-1, 3)).reshape(costs.shape)] = np.inf
    is_found[loose] = moves = np.isfinite(costs).any(axis=1)
    points[loose[moves]] = options[np.arange(len(loose)), costs.argmin(axis=1)][moves]
    return points, is_found


def keeping_contact(cut_cells: CutCells, points: np.ndarray) -> np.ndarray:
    """Points of which those on or in a conductor are moved by `into_conductors`, to take its potential."""
    points, touches = points.copy(), touched_conductivity(cut_cells, points) > 0
    moved, is_bonded = onto_reinforcement(cut_cells, points)
    points[touches] = into_conductors(cut_cells, points[touches])[0]
    return np.where(is_bonded[:, None], moved, points)


def onto_reinforcement(cut_cells: CutCells, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points on reinforced walls, roofs and floors, moved to the nearest node of the sheet. Also which."""
    grid, points, is_bonded = cut_cells.grid, points.copy(), on_steel(cut_cells, points)
    if is_bonded.any():
        from scipy.spatial import KDTree

        places, region = in_cells(grid, points[is_bonded]), columns_round(grid, points[is_bonded], 2)
        starts, axis, _ = reinforcement_edges(cut_cells.scene, grid, region)
        nodes = np.r_[starts, starts + STEPS[axis]]
        gaps, nearest = KDTree(nodes).query(places)
        is_bonded[is_bonded] = is_near = gaps < 1
        points[is_bonded] = in_metres(grid, nodes[nearest[is_near]])
    return points, is_bonded


def on_steel(cut_cells: CutCells, points: np.ndarray) -> np.ndarray:
    """Which points lie on the outer surface of a reinforced building."""
    return steel_inductance(cut_cells, points) > 0


def steel_inductance(cut_cells: CutCells, points: np.ndarray) -> np.ndarray:
    """That per square in H of the reinforcement on which each point lies, or 0."""
    solids, found = cut_cells.scene.solids, np.zeros(len(points))
    if not solids.reinforcement.any():
        return found
    solids, plan = solids.take(solids.reinforcement > 0), shapely.points(points[:, :2])
    slack = TOUCHING * cell_sizes(cut_cells.grid, points).min(axis=1)
    point, solid = shapely.STRtree(solids.outline).query(plan, "dwithin", slack)
    depth = np.minimum(solids.top[solid] - points[point, 2], points[point, 2] - solids.bottom[solid])
    from_wall = shapely.distance(plan[point], shapely.boundary(solids.outline[solid]))
    is_on = np.abs(np.minimum(depth, from_wall)) <= slack[point]
    found[point[is_on]] = solids.reinforcement[solid[is_on]]
    return found


def columns_round(grid: Grid, points: np.ndarray, margin: int) -> Region:
    """The columns that hold some points in m, and so many more on each side."""
    cells = cells_of(grid, points)
    (i0, j0, _), (i1, j1, _) = cells.min(axis=0), cells.max(axis=0) + 1
    return Region(i0, i1, j0, j1).grown(margin).overlap(grid.columns)


def cuts_at(cut_cells: CutCells, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Cuts.material` at nodes over (..., 3), and the `Cuts.open_length` of the three edges from each."""
    i, j, k = nodes.reshape(-1, 3).clip(0, cut_cells.grid.shape).T
    material, open_length = np.empty(len(i), int), np.empty((len(i), 3))
    patch = i // PATCH * (j.max(initial=0) + 1) + j // PATCH
    for rows in (np.flatnonzero(patch == one) for one in np.unique(patch)):
        region = Region(i[rows].min(), i[rows].max() + 1, j[rows].min(), j[rows].max() + 1)
        cuts = cut_cells.in_region(region)
        profile = cuts.profile[i[rows] - region.i0, j[rows] - region.j0]
        material[rows], open_length[rows] = (
            cuts.material[profile, k[rows]],
            cuts.open_length[profile, :, k[rows]],
        )
    return material.reshape(nodes.shape[:-1]), open_length.reshape(nodes.shape)


def _all_nodes_conduct(cut_cells: CutCells, points: np.ndarray) -> np.ndarray:
    weights = node_weights(cut_cells.grid, points)
    conducts = cut_cells.scene.materials.sigma[cuts_at(cut_cells, weights.node)[0]] > 0
    return np.bincount(weights.item, ~conducts, len(points)) == 0
