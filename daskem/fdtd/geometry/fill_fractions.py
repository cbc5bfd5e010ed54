"""Fill fractions in plan view: how much of each stack lies in each quarter of a cell, and along each edge.

Quarters can be summed into primary cells, dual cells or halves of either. An edge is drawn as two very thin
rectangles, one on each side of it, so that an edge in the face of a wall can be told from one beside it.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.solids import ON_A_NODE, Solids, are_sheets, shifts_to_nodes
from daskem.fdtd.geometry.stacks import FRACTION_STEP, Stacks, build_stacks
from daskem.fdtd.geometry.trapezoids import MOST_SIDES, OutlineSides, Spans, cut_rectangles
from daskem.fdtd.grid.yee import Axis, Grid
from daskem.fdtd.ragged import distinct, expand, fingerprint, offsets
from daskem.threads import last_result

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TERRAIN_STEPS = 64
"""Ground heights are rounded to this many steps a cell, so that columns can share stacks."""
TERRAIN_SAMPLES = 16
"""The ground's height is read this many times along a horizontal edge."""


class CellSizes(NamedTuple):
    """The sizes in m of the cell after each node, and of the cell before it."""

    after: np.ndarray
    before: np.ndarray


class AxisWindow(NamedTuple):
    """Consecutive nodes of one axis, in m. `nodes` has one more at each end than `sizes`."""

    nodes: np.ndarray
    sizes: CellSizes

    @property
    def before(self) -> np.ndarray:
        """For each node, the fraction of its dual cell that lies before it."""
        return (
            np.rint(self.sizes.before / (self.sizes.before + self.sizes.after) / FRACTION_STEP)
            * FRACTION_STEP
        )

    @property
    def halves(self) -> Spans:
        """Half cells. Node n has span 2n just before it, and 2n + 1 and 2n + 2 in the cell after it."""
        ends = np.c_[(self.nodes[:-1] + self.nodes[1:]) / 2, self.nodes[1:]].ravel()
        return Spans(ends[:-1], ends[1:])

    @property
    def duals(self) -> Spans:
        """Each node's dual cell, from the centre of the cell before it to that of the cell after."""
        centres = (self.nodes[:-1] + self.nodes[1:]) / 2
        return Spans(centres[:-1], centres[1:])

    def cells(self, parts: int = 1) -> Spans:
        """The cell after each node, cut into equal parts."""
        starts = self.nodes[1:-1, None] + np.diff(self.nodes[1:])[:, None] * np.arange(parts) / parts
        return Spans(starts.ravel(), np.r_[starts.ravel()[1:], self.nodes[-1]])

    @property
    def centres(self) -> Spans:
        """Thin spans just after the centre of each node's cell."""
        return self._thin(self.duals.high)

    @property
    def on_nodes(self) -> Spans:
        """Thin spans just after each node."""
        return self._thin(self.nodes[1:-1])

    def _thin(self, at: np.ndarray) -> Spans:
        gaps = np.diff(self.nodes[1:]) * ON_A_NODE
        return Spans(at + gaps, at + 2 * gaps)

    @property
    def sides(self) -> Spans:
        """Thin spans just before and just after each node: a surface through a node touches one of them."""
        gaps, node = np.diff(self.nodes) * ON_A_NODE, self.nodes[1:-1]
        low = np.c_[node - 2 * gaps[:-1], node + gaps[1:]].ravel()
        return Spans(low, np.c_[node - gaps[:-1], node + 2 * gaps[1:]].ravel())


def axis_window(axis: Axis, start: int, stop: int, *, extend_solids: bool) -> tuple[AxisWindow, np.ndarray]:
    """The window for the nodes start <= n < stop, and the index in it of each.

    The CPML's cells all take the media of one very thin cell at the end of the domain. With `extend_solids`
    that cell lies just inside the end, so whatever touches the end continues through the CPML. Otherwise it
    lies just outside.
    """
    inner = axis.inner_nodes
    sizes = np.diff(inner)[np.r_[0, 0, : len(inner) - 1, -1, -1]]
    slivers = 10 * ON_A_NODE * (np.arange(-2, 1) + 3 * extend_solids)
    nodes = np.r_[inner[0] + slivers * sizes[0], inner[1:-1], inner[-1] - slivers[::-1] * sizes[-1]]
    sizes = sizes.astype(np.float32).astype(float)  # so that equal cells have equal bits
    index = np.clip(np.arange(start, stop) - axis.inner.start + 1, 0, len(inner) + 1)
    first, last = index[0], index[-1]
    return AxisWindow(
        nodes[first : last + 3], CellSizes(sizes[first + 1 : last + 2], sizes[first : last + 1])
    ), index - first


class GriddedSolids(NamedTuple):
    """A scene's solids as they lie on one grid, with their outlines as straight sides."""

    solids: Solids
    bounds: np.ndarray
    """West, south, east and north in m, over (4, solid)."""
    sides: OutlineSides
    first_side: np.ndarray
    keys: np.ndarray
    """Equal for solids that differ only in outline."""

    @classmethod
    def of(cls, solids: Solids) -> "GriddedSolids":
        polygons, solid = shapely.get_parts(solids.outline, return_index=True)
        rings, polygon = shapely.get_rings(polygons, return_index=True)
        points, ring = shapely.get_coordinates(rings, return_index=True)
        solid = solid[polygon][ring]
        x, y = points.T

        start = np.flatnonzero(ring[1:] == ring[:-1])
        westward = x[start] > x[start + 1]
        left, right = start + westward, start + ~westward
        sides = OutlineSides(solid[start], x[left], y[left], x[right], y[right])
        bounds = shapely.bounds(solids.outline).T.copy()
        follows = 2 * solids.bottom_follows.astype(np.int64) + solids.top_follows
        keys = fingerprint(solids.material, solids.bottom, solids.top, follows)
        return cls(solids, bounds, sides, offsets(sides.solid, len(keys)), keys)

    def near(self, x: AxisWindow, y: AxisWindow) -> OutlineSides:
        """All sides of the solids whose bounding boxes meet the windows."""
        west, south, east, north = self.bounds
        solid = np.flatnonzero(
            (west < x.nodes[-1]) & (east > x.nodes[0]) & (south < y.nodes[-1]) & (north > y.nodes[0])
        )
        return self.sides.take(expand(self.first_side[solid], self.first_side[solid + 1])[1])


@last_result
def gridded_solids(scene: Scene, grid: Grid) -> GriddedSolids:
    """A conductor that touched no node would carry no current, so such a one is moved to the nearest.

    Walls and slabs stay where they are, and become `sheets`.
    """
    solids = scene.solids
    is_rod = (scene.materials.sigma[solids.material] > 0) & ~are_sheets(solids, grid)
    shifts = shifts_to_nodes(solids, grid) * is_rod[:, None]
    outline, moved = solids.outline.copy(), shifts[:, :2].any(axis=1)
    points, solid = shapely.get_coordinates(outline[moved], return_index=True)
    outline[moved] = shapely.set_coordinates(outline[moved], points + shifts[moved][solid, :2])
    solids = solids._replace(
        outline=outline, bottom=solids.bottom + shifts[:, 2], top=solids.top + shifts[:, 2]
    )
    return GriddedSolids.of(solids)


class LatticeFractions(NamedTuple):
    """The area fraction of each stack in each rectangle of a lattice."""

    fractions: "csr_array"
    """Over (flat rectangle, stack)."""
    keys: np.ndarray
    """A hash over (x span, y span), equal for rectangles with the same fractions."""

    @classmethod
    def of(cls, fractions: "csr_array", shape: tuple[int, ...]) -> "LatticeFractions":
        sums = np.zeros(fractions.nnz + 1, np.uint64)
        np.cumsum(fingerprint(fractions.indices.astype(np.int64), fractions.data), out=sums[1:])
        return cls(fractions, np.diff(sums[fractions.indptr]).reshape(shape))


class FillFractions(NamedTuple):
    """For the quarters of cells, and for the thin rectangles beside the edges along x, y and z."""

    quarters: LatticeFractions
    x_lines: LatticeFractions
    y_lines: LatticeFractions
    z_lines: LatticeFractions

    def of_stacks(self, kept: np.ndarray) -> "FillFractions":
        """With only the `kept` stacks. The others count as air."""
        return FillFractions(
            *(LatticeFractions.of(lattice.fractions[:, kept], lattice.keys.shape) for lattice in self)
        )


def fill_fractions(scene: Scene, grid: Grid, x: AxisWindow, y: AxisWindow) -> tuple[FillFractions, Stacks]:
    """The fill fractions of the columns in two windows, and the distinct stacks that they refer to."""
    parts = TERRAIN_SAMPLES if scene.relief else 1
    lattices = [
        (x.halves, y.halves, 1, 1),
        (x.cells(parts), y.sides, parts, 1),
        (x.sides, y.cells(parts), 1, parts),
        (x.sides, y.sides, 1, 1),
    ]
    fill, stacks = lattice_fractions(scene, grid, gridded_solids(scene, grid), x, y, lattices)
    return FillFractions(*fill), stacks


def lattice_fractions(
    scene: Scene,
    grid: Grid,
    gridded: GriddedSolids,
    x: AxisWindow,
    y: AxisWindow,
    lattices: list[tuple[Spans, Spans, int, int]],
    most_sides: int = MOST_SIDES,
) -> tuple[list[LatticeFractions], Stacks]:
    """Each lattice is its spans in x and y, and how many of each are joined into one rectangle."""
    from scipy.sparse import csr_array

    sides = gridded.near(x, y)
    pieces = [cut_rectangles(sides, *lattice[:2], most_sides) for lattice in lattices]
    starts = np.cumsum([0, *(len(part.fraction) for part in pieces)])

    ground = np.concatenate(
        [
            _ground(scene, grid, *lattice[:2])[part.rectangle]
            for lattice, part in zip(lattices, pieces, strict=True)
        ]
    )
    covered = np.concatenate([part.covered + start for part, start in zip(pieces, starts, strict=False)])
    solid = np.concatenate([part.solid for part in pieces])
    first_cover = offsets(covered, len(ground))
    keys = fingerprint(ground) if scene.relief else np.zeros(len(ground), np.uint64)
    np.add.at(keys, covered, fingerprint(gridded.keys[solid], np.arange(len(solid)) - first_cover[covered]))
    example, stack_of = distinct(keys)
    stack, cover = expand(first_cover[example], first_cover[example + 1])
    stacks = build_stacks(ground[example], scene.strata, stack, gridded.solids.take(solid[cover]))

    fill = []
    for n, (xs, ys, px, py) in enumerate(lattices):
        shape = len(xs.low) // px, len(ys.low) // py
        rectangle = pieces[n].rectangle
        if px * py > 1:
            i, j = np.divmod(rectangle, shape[1] * py)
            rectangle = i // px * shape[1] + j // py
        # Whole numbers add up exactly, in any order.
        steps = np.rint(pieces[n].fraction / FRACTION_STEP)
        fractions = csr_array(
            (steps, (rectangle, stack_of[starts[n] : starts[n + 1]])), (shape[0] * shape[1], stacks.total)
        )
        fractions.data = fractions.data / np.repeat(fractions.sum(axis=1), np.diff(fractions.indptr))
        fill.append(LatticeFractions.of(fractions, shape))
    return fill, stacks


def _ground(scene: Scene, grid: Grid, xs: Spans, ys: Spans) -> np.ndarray:
    """The ground's height at the centre of each rectangle, flat."""
    return meshed_height(scene, grid, (xs.low + xs.high)[:, None] / 2, (ys.low + ys.high) / 2).ravel()


def meshed_height(scene: Scene, grid: Grid, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The ground's z in m, rounded to 1 / `TERRAIN_STEPS` of its cell. Ground at a node's height stays so."""
    if not scene.relief:
        return np.zeros(np.broadcast_shapes(x.shape, y.shape))
    nodes, steps = grid.z.nodes, TERRAIN_STEPS * np.arange(grid.z.cells + 1)
    return np.interp(np.rint(np.interp(scene.ground_height(x, y), nodes, steps)), steps, nodes)
