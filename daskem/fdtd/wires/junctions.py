"""Where straight segments of wire come close to each other."""

from typing import NamedTuple

import numpy as np

from daskem.errors import ScenarioError
from daskem.fdtd.grid.places import in_cells
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.wires.lattice import between, cut_at_planes
from daskem.fdtd.wires.polylines import Segments

MOST_CELLS = 1_000_000
MOST_NEIGHBOURS = 20_000_000


class Approaches(NamedTuple):
    """Pairs of segments that pass within about a cell, and five candidates for their closest points.

    The candidates are the four ends, each with its nearest point on the other segment, and the closest
    approach of the two lines.
    """

    segments: np.ndarray
    """Over (2, pair)."""
    points: np.ndarray
    """On each of the two, in m, over (2, pair, 5, axis)."""

    @property
    def distances(self) -> np.ndarray:
        """In m, over (pair, 5)."""
        return np.linalg.norm(self.points[0] - self.points[1], axis=-1)


def approaches(segments: Segments, grid: Grid) -> Approaches:
    """Raises a `ScenarioError` if there are too many to search."""
    from scipy.spatial import KDTree

    ends = in_cells(grid, np.stack([segments.tails, segments.heads]))
    if (count := int(np.abs(ends[1] - ends[0]).sum())) > MOST_CELLS:
        raise ScenarioError(
            [f"wires: they cross {count:,} cells, above the limit of {MOST_CELLS:,}. Use larger cells."]
        )
    segment, fractions = cut_at_planes(grid, segments.tails, segments.heads)
    middles = between(segments.tails[segment], segments.heads[segment], fractions.mean(axis=0))
    # A piece's middle is at most half a cell from any point of it.
    tree, apart = KDTree(in_cells(grid, middles)), 2 - 1e-6
    if tree.count_neighbors(tree, apart, np.inf) > 2 * MOST_NEIGHBOURS:
        raise ScenarioError(["wires: their points lie far closer together than the cells. Give fewer."])
    one, other = segment[tree.query_pairs(apart, np.inf, output_type="ndarray").T]
    keys = np.unique((one * len(segments.tails) + other)[one != other])
    pairs = np.stack(np.divmod(keys, len(segments.tails)))
    return Approaches(pairs, _closest_points(segments.take(pairs[0]), segments.take(pairs[1])))


def _closest_points(one: Segments, other: Segments) -> np.ndarray:
    spans, others = one.heads - one.tails, other.heads - other.tails
    normals = np.cross(spans, others)
    squares = np.vecdot(normals, normals)
    is_skew = squares > 1e-18 * np.vecdot(spans, spans) * np.vecdot(others, others)
    along = np.vecdot(np.cross(other.tails - one.tails, others), normals) / np.where(is_skew, squares, np.inf)
    passing = between(one.tails, one.heads, along.clip(0, 1))
    own = [one.nearest(other.tails), one.nearest(other.heads), one.tails, one.heads, passing]
    facing = [other.tails, other.heads, *map(other.nearest, own[2:])]
    return np.stack([np.stack(own, axis=1), np.stack(facing, axis=1)])
