"""Where the wires' nodes and segments meet the grid."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.wires.along_walls import AlongWalls
from daskem.fdtd.wires.lattice import Weights, edge_weights
from daskem.fdtd.wires.subdivision import WireGraph

CloudPaths = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Items, their tails and heads in m over (item, path, axis), and the current that each item's paths share."""


class Clouds(NamedTuple):
    """The points in m at which each of some charges, or ends of currents, meets the grid."""

    outer: np.ndarray
    """Over (item, point, axis). They take equal parts of `share`."""
    inner: np.ndarray
    """The same for the rest. Beside a wall they are one of its nodes, and elsewhere they equal `outer`."""
    share: np.ndarray

    @classmethod
    def undivided(cls, points: np.ndarray) -> "Clouds":
        return cls(points.copy(), points.copy(), np.ones(len(points)))

    def take(self, which: np.ndarray) -> "Clouds":
        return Clouds(*(field[which] for field in self))

    def where(self, is_kept: np.ndarray, others: "Clouds") -> "Clouds":
        return Clouds(*(np.where(is_kept, own.T, other.T).T for own, other in zip(self, others, strict=True)))

    def points(self, items: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct points of some items, and the weights with which those take the items' amounts."""
        outer, inner, share = self.take(items)
        points, which = np.unique(np.r_[outer, inner].reshape(-1, 3), axis=0, return_inverse=True)
        weights = np.r_[amounts * share, amounts * (1 - share)].repeat(outer.shape[1])
        return points, np.bincount(which, weights) / outer.shape[1]


def beside_walls(
    graph: WireGraph, walls: AlongWalls, points: np.ndarray, is_clear: np.ndarray, struck: np.ndarray
) -> tuple[Clouds, list[Clouds]]:
    """The clouds of the nodes' charges, and those of the currents at the segments' tails and heads.

    `points` are the nodes' as they would be with no walls. The charge stays there at a node that is not clear
    of conductors, and stays undivided at a struck one, since a channel starts at one point.
    """
    node = graph.ends[:, walls.is_near].ravel()

    def mean(values: np.ndarray) -> np.ndarray:
        """Over each node's segments that run along walls."""
        totals = np.bincount(node, np.tile(values[walls.is_near], 2), len(points))
        return totals / np.bincount(node, None, len(points)).clip(1)

    def joined(vectors: np.ndarray) -> np.ndarray:
        """Their mean, which is lengthened at a bend so as to keep two perpendicular ones whole."""
        means = np.column_stack([mean(each) for each in vectors.T])
        factors = mean(np.vecdot(vectors, vectors)) / np.vecdot(means, means).clip(1e-30)
        return means * factors.clip(max=2)[:, None]

    with_wall, rest, is_metal = joined(walls.with_wall), mean(1 - walls.share), mean(walls.is_metal) > 0
    whole, divided = (Clouds.undivided(points + with_wall[:, None]) for _ in range(2))
    if walls.meshed and len(near := np.flatnonzero(rest)):
        to_wall = joined(walls.to_wall)[near]
        feet = (graph.points + with_wall)[near] + to_wall
        is_upright = np.abs(to_wall[:, 2]) < 0.9 * np.linalg.norm(to_wall, axis=1)
        divided.outer[near] += joined(walls.to_outer)[near, None]
        divided.inner[near] = walls.meshed.nearest_nodes(feet, is_upright, is_metal[near])[:, None]
        divided.share[near] -= rest[near]
    is_struck = np.isin(np.arange(len(points)), struck)
    charges = whole.where(is_struck, divided).where(is_clear, Clouds.undivided(points))
    currents = divided.where(is_metal, whole)
    # A current keeps its distance from metal right up to the conductor on which it ends.
    return charges, [
        currents.take(end).where(is_clear[end] | walls.is_metal, charges.take(end)) for end in graph.ends
    ]


def segment_weights(
    graph: WireGraph, walls: AlongWalls, charges: Clouds, currents: list[Clouds], grid: Grid
) -> Weights:
    """Each segment's w: the current on each edge, for 1 A from its tail's charge to its head's.

    It passes through its own two clouds on the way. What stays in a wall goes on that wall's edges.
    """
    stops, paths = [charges.take(graph.ends[0]), *currents, charges.take(graph.ends[1])], list[CloudPaths]()
    every = np.arange(len(graph.radius))
    for tails, heads in pairwise(stops):
        least, most = np.sort([tails.share, heads.share], axis=0)
        paths += [
            (every, tails.outer, heads.outer, least),
            (every, tails.outer, heads.inner, tails.share - least),
            (every, tails.inner, heads.outer, heads.share - least),
        ]
        if walls.meshed and len(along := np.flatnonzero(most < 1)):
            path, *steps = walls.meshed.paths(tails.inner[along, 0], heads.inner[along, 0])
            paths.append((along[path], steps[0][:, None], steps[1][:, None], 1 - most[along[path]]))
    return path_weights(paths, grid)


def path_weights(paths: list[CloudPaths], grid: Grid) -> Weights:
    """The sum of the currents on each edge, for each item."""
    found = []
    for item, tails, heads, amperes in paths:
        used, count = np.flatnonzero(amperes * (tails != heads).any(axis=(1, 2))), tails.shape[1]
        weights = edge_weights(grid, tails[used].reshape(-1, 3), heads[used].reshape(-1, 3))
        row = used[weights.item // count]
        found.append(weights._replace(item=item[row], value=weights.value * amperes[row] / count))
    return Weights.summed(found, grid)
