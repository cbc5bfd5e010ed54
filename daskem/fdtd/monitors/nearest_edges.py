"""The salient edges near each point that is sampled. Distances are in units of its cell's longest side."""

import numpy as np
import shapely

from daskem.fdtd.geometry.salient_edges import salient_edges
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.ragged import distinct, offsets
from daskem.kernels.caching import cached_njit
from daskem.threads import last_result

EDGE_REACH = 6.0
"""The fit of E has the fields of the two nearest edges within this distance.

Two, since a wall's field is set by its rim and its upright corner alike. Of the three edges at a roof's
corner, the farthest would add a singular line that runs on through the air close to the point.
"""
CORNER_REACH = 2.5
"""Within this distance of a roof's corner, E curves too much for linear interpolation."""
BEHIND = 0.1
"""A point that lies deeper than this behind both faces of an edge does not see its field."""
TILE = 4
"""Points in this many columns a side share one search for candidates."""

EDGE = np.dtype(
    [(name, float, 3) for name in ("start", "outwards", "across", "along")]
    + [(name, float) for name in ("length", "order", "cos", "sin")]
)
"""A salient edge, in m. `order` is ν, and `cos` and `sin` are of its half angle."""
WEDGE = np.dtype(
    [("offset", float, 2)]
    + [(name, float, 3) for name in ("outwards", "across", "along")]
    + [(name, float) for name in ("order", "strength")]
)
"""An edge as a point sees it, all zero for none. The point's `offset` from it is outwards and across.

`strength` falls from 1 to 0 at `EDGE_REACH`, so that readings do not jump there.
"""


@last_result
def _edges(scene: Scene, grid: Grid) -> tuple[np.ndarray, shapely.STRtree]:
    """The scene's `EDGE` records, and a tree of their bounds in plan."""
    wedges = salient_edges(scene, grid)
    edges = np.zeros(len(wedges.start), EDGE)
    edges["start"], edges["outwards"], edges["along"] = wedges.start, wedges.outwards, wedges.along
    edges["across"] = np.cross(wedges.along, wedges.outwards)
    edges["length"], edges["order"] = (
        np.linalg.norm(wedges.end - wedges.start, axis=1),
        np.pi / 2 / wedges.half_angle,
    )
    edges["cos"], edges["sin"] = np.cos(wedges.half_angle), np.sin(wedges.half_angle)
    return edges, shapely.STRtree(shapely.box(*wedges.start[:, :2].T, *wedges.end[:, :2].T))


def nearest_wedges(scene: Scene, grid: Grid, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The `WEDGE` records of points in m that lie in the given cells, over (point, 2), the nearer first."""
    scale = _scales(grid, cells)
    nearest, distance, _ = _search(scene, grid, points, cells, EDGE_REACH)
    wedges, (point, rank) = np.zeros(nearest.shape, WEDGE), np.nonzero(nearest >= 0)
    edges = _edges(scene, grid)[0][nearest[point, rank]]
    for name in "outwards", "across", "along", "order":
        wedges[name][point, rank] = edges[name]
    offset = (points[point] - edges["start"]) / scale[point, None]
    wedges["offset"][point, rank] = np.c_[
        np.vecdot(offset, edges["outwards"]), np.vecdot(offset, edges["across"])
    ]
    wedges["strength"][point, rank] = 1 - (distance[point, rank] / EDGE_REACH) ** 2
    return wedges


def is_by_a_corner(scene: Scene, grid: Grid, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Which points are within `CORNER_REACH` of an end of a level edge."""
    return _search(scene, grid, points, cells, CORNER_REACH)[2]


def _scales(grid: Grid, cells: np.ndarray) -> np.ndarray:
    """Each cell's longest side in m."""
    return np.max([axis.sizes[at] for axis, at in zip(grid.axes, cells.T, strict=True)], axis=0)


def _search(
    scene: Scene, grid: Grid, points: np.ndarray, cells: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two nearest edges or −1, and their distances, over (point, 2), and whether a corner is in reach."""
    edges, tree = _edges(scene, grid)
    found = np.full((len(points), 2), -1), np.full((len(points), 2), reach), np.zeros(len(points), bool)
    if len(edges) and len(points):
        scale, corner = _scales(grid, cells), cells[:, :2] // TILE * TILE
        example, tile = distinct(corner[:, 0] * grid.y.cells + corner[:, 1])
        (x, y), margin = corner[example].T, reach * scale.max()
        low = grid.x.nodes[x] - margin, grid.y.nodes[y] - margin
        high = (line.nodes.take(at + TILE, mode="clip") + margin for line, at in ((grid.x, x), (grid.y, y)))
        owner, candidates = tree.query(shapely.box(*low, *high))
        candidates = candidates[np.lexsort((candidates, owner))]
        _keep_nearest(*found, points, scale, reach, tile, offsets(owner, len(example)), candidates, edges)
    return found


@cached_njit(nogil=True, error_model="numpy")
def _keep_nearest(
    nearest: np.ndarray,
    distance: np.ndarray,
    has_corner: np.ndarray,
    points: np.ndarray,
    scale: np.ndarray,
    reach: float,
    tile: np.ndarray,
    first: np.ndarray,
    candidates: np.ndarray,
    edges: np.ndarray,
) -> None:
    for n in range(len(points)):
        for index in range(first[tile[n]], first[tile[n] + 1]):
            edge, u, v, s = edges[candidates[index]], 0.0, 0.0, 0.0
            for axis in range(3):
                offset = points[n, axis] - edge.start[axis]
                u += offset * edge.outwards[axis]
                v += offset * edge.across[axis]
                s += offset * edge.along[axis]
            squared, limit = u * u + v * v, (reach * scale[n]) ** 2
            if squared >= limit or u * edge.sin - abs(v) * edge.cos < -BEHIND * scale[n]:
                continue
            has_corner[n] |= edge.along[2] == 0 and squared + min(abs(s), abs(s - edge.length)) ** 2 < limit
            away = np.sqrt(squared + max(-s, s - edge.length, 0.0) ** 2) / scale[n]
            if away < distance[n, 0]:
                nearest[n, 1], distance[n, 1] = nearest[n, 0], distance[n, 0]
                nearest[n, 0], distance[n, 0] = candidates[index], away
            elif away < distance[n, 1]:
                nearest[n, 1], distance[n, 1] = candidates[index], away
