"""Cut cells: where the surfaces of a scene lie on a grid.

`CutCells` answers for the scene as it is meshed: later solids have cut earlier ones, the ground's height is
rounded, and a conductor that touched no node has moved to one. A *conductor* is any material with σ > 0, and
*open* means outside every conductor. Flat ground is the case in which every fraction is 0 or 1.

A thin wall is at its true place for points, and at that of its sheet for edges and nodes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from daskem.fdtd.geometry.edge_runs import EdgeRuns
from daskem.fdtd.geometry.fill_fractions import axis_window, fill_fractions, meshed_height
from daskem.fdtd.geometry.rooms import find_rooms
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.sheets import find_sheets
from daskem.fdtd.geometry.solids import ON_A_NODE, last_solids
from daskem.fdtd.geometry.stencils import Stencils, column_keys
from daskem.fdtd.geometry.tiles import tiles
from daskem.fdtd.grid.places import CORNERS, STEPS
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.materials.averaging import NO_GAP
from daskem.fdtd.ragged import distinct
from daskem.threads import last_result


class Cuts(NamedTuple):
    """The cut cells of a region. As in `Media`, equal columns share a profile, and k runs over all nodes."""

    profile: np.ndarray
    """Each column's profile, over (i, j)."""
    open_length: np.ndarray
    """The open fraction of the edge of Ex, Ey and Ez, over (profile, axis, k). At 0 the edge conducts.

    The edge's whole voltage, E times its full length, falls across this part. If just one of its ends is
    in a conductor, the open part is at the other.
    """
    air_length: np.ndarray
    """The fraction of each edge that is in air. It is `open_length` unless a dielectric cuts the edge."""
    material: np.ndarray
    """The material at each node, over (profile, k). On a surface it is the better conductor, or the solid."""


@last_result
def _outlines(scene: Scene, grid: Grid) -> shapely.STRtree:
    return shapely.STRtree(find_rooms(scene, grid).solids.outline)


@dataclass(frozen=True, eq=False)
class CutCells:
    """A scene as it lies on a grid. Points are in m, and z counts from z = 0, not from the ground."""

    scene: Scene
    grid: Grid

    def surface(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The z of the ground's surface as it is meshed."""
        return meshed_height(self.scene, self.grid, np.asarray(x, float), np.asarray(y, float))

    def material_at(self, points: ArrayLike) -> np.ndarray:
        """The index among the scene's materials at points over (..., 3). Air is 0."""
        points, strata = np.asarray(points, float), self.scene.strata
        ground, solid = self._last_solids(points)
        material = np.r_[0, strata.material][np.searchsorted(strata.depth, ground - points[..., 2])]
        return np.where(
            solid >= 0, np.r_[find_rooms(self.scene, self.grid).solids.material, 0][solid], material
        )

    def indoors(self, points: ArrayLike) -> np.ndarray:
        """Which points, over (..., 3), are in a room whose outer walls are meshed on the nodes inside it."""
        wall_sigma, points = find_rooms(self.scene, self.grid).wall_sigma, np.asarray(points, float)
        if not wall_sigma.any():
            return np.zeros(points.shape[:-1], bool)
        return np.r_[wall_sigma, 0][self._last_solids(points)[1]] > 0

    def _last_solids(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ground's z under each point, and the solid that holds the point, or −1."""
        x, y, z = points.reshape(-1, 3).T
        ground = self.surface(x, y)
        last = last_solids(
            find_rooms(self.scene, self.grid).solids, _outlines(self.scene, self.grid), x, y, z, ground
        )
        return ground.reshape(points.shape[:-1]), last.reshape(points.shape[:-1])

    def in_solid(self, points: ArrayLike, *, surface: bool = False) -> np.ndarray:
        """Which points, over (..., 3), are in the ground or a building. With `surface`, also those on one."""
        # A surface has some corners of a tiny cube round the point on either side of it.
        slack = 2 * ON_A_NODE * min(axis.sizes.min() for axis in self.grid.axes)
        corners = slack * (2 * CORNERS - 1)
        found = self.material_at(np.asarray(points, float)[..., None, :] + corners) > 0
        return np.asarray(found.any(axis=-1) if surface else found.all(axis=-1))

    def in_region(self, region: Region) -> Cuts:
        """The open lengths in some columns. They do not depend on the region."""
        profile, tables, count = np.empty(region.shape, np.intp), [], 0
        for tile in tiles(self.scene, self.grid, region):
            cuts = self._in_tile(tile)
            profile[tile.within(region)] = cuts.profile + count
            tables.append(cuts[1:])
            count += len(cuts.material)
        return Cuts(profile, *(np.concatenate(parts) for parts in zip(*tables, strict=True)))

    def _in_tile(self, tile: Region) -> Cuts:
        scene, grid = self.scene, self.grid
        x, x_index = axis_window(grid.x, tile.i0, tile.i1, extend_solids=True)
        y, y_index = axis_window(grid.y, tile.j0, tile.j1, extend_solids=True)
        z, z_index = axis_window(grid.z, 0, grid.z.cells + 1, extend_solids=False)
        fill, stacks = fill_fractions(scene, grid, x, y)
        keys = column_keys(fill, x, y)
        first, kind = distinct(keys.ravel())
        stencils = Stencils(fill, x, y, *np.unravel_index(first, keys.shape))
        sigma, present = scene.materials.sigma, stacks.materials
        at_nodes = stacks.material_at(z.sides.low).reshape(stacks.total, 1, -1, 2)
        material = np.zeros((len(first), len(z.before)), np.intp)
        for each in present[np.argsort(sigma[present], kind="stable")]:
            material[stencils.on_edge((at_nodes == each).any(axis=-1).astype(float), 2) > 0.5] = each

        def outside(flags: np.ndarray) -> np.ndarray:
            """The fractions of edges outside some materials, over (column, axis, k)."""
            cells, nodes = stacks.only(flags).fractions(z.cells()), flags[at_nodes].any(axis=-1).astype(float)
            lengths = [stencils.on_edge(table, axis) for axis, table in enumerate([nodes, nodes, cells])]
            fractions = 1 - np.stack(lengths, axis=1)[..., z_index]
            return fractions * (fractions >= NO_GAP)

        length, in_air = outside(sigma > 0), outside(np.arange(len(sigma)) > 0)
        profile, levels = kind.reshape(keys.shape)[np.ix_(x_index, y_index)], len(z_index)
        return self._with_sheets(Cuts(profile, length, in_air, material[:, z_index]), tile, levels)

    def _with_sheets(self, cuts: Cuts, tile: Region, levels: int) -> Cuts:
        """The edges that stand for thin walls are closed, and their nodes are of the wall's material."""
        materials, runs, covered = [0], [], []
        for wall, edges, lengths, _ in find_sheets(self.scene, self.grid, tile.grown(1)):
            # An edge's value is its place in `materials`. Its upper end is kept too, with the sign changed.
            place = np.full(len(edges.axis), float(len(materials)))
            upper = edges.node + STEPS[edges.axis]
            runs += [edges._replace(value=place), edges._replace(node=upper, value=-place)]
            materials.append(wall)
            covered.append(lengths)
        if not len((both := EdgeRuns.joined(runs)).axis):
            return cuts
        where = tile, np.arange(levels + 1), levels, 0
        profile, older, (_, most) = EdgeRuns.joined(covered).tabulated(cuts.profile, *where)
        profile, old, bounds = both.tabulated(profile, *where)
        length, in_air = (np.minimum(part[older], 1 - most)[old] for part in cuts[1:3])
        material = cuts.material[older[old]]
        length[bounds[1] > 0] = in_air[bounds[1] > 0] = 0
        of_wall = np.take(materials, np.abs(bounds).max(axis=(0, 2)).astype(int))
        is_replaced = (of_wall > 0) & (self.scene.materials.sigma[material] == 0)
        return Cuts(profile, length, in_air, np.where(is_replaced, of_wall, material))
