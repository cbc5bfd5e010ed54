"""Means of the conductors and rooms round thin walls, as arrays over the nodes (i, j, k) of a window."""

from typing import NamedTuple

import numpy as np

from daskem.fdtd.geometry.fill_fractions import (
    TERRAIN_SAMPLES,
    AxisWindow,
    GriddedSolids,
    LatticeFractions,
    lattice_fractions,
)
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.stacks import Stacks
from daskem.fdtd.geometry.trapezoids import Spans
from daskem.fdtd.grid.yee import Grid

MOST_SIDES = 200
"""As in `trapezoids`, but far higher, since samples would miss a thin wall."""


class Fillings(NamedTuple):
    """What one search makes of each *filling*: every material as ground, then as a building, then a room."""

    sigma: np.ndarray
    """In S/m, and 0 unless it is a conductor of this search."""
    wall_sigma: np.ndarray
    """The same, but 0 in the ground."""
    poorer_sigma: np.ndarray
    """That of the other conductors."""
    is_room: np.ndarray


class Plan(NamedTuple):
    """A lattice of rectangles in plan, with one or two for each node along x and along y."""

    lattice: LatticeFractions
    stacks: Stacks
    shape: tuple[int, int, int]
    """Of the window's nodes."""

    def mean(self, values: np.ndarray, heights: Spans) -> np.ndarray:
        """The mean of the fillings' values in each box. Of a node's two `sides`, the greater counts."""
        (nx, ny, nz), (wide, long) = self.shape, self.lattice.keys.shape
        table = (
            self.stacks.means(values.astype(float), heights).reshape(self.stacks.total, nz, -1).max(axis=2)
        )
        means = (self.lattice.fractions @ table).astype(np.float32)
        return means.reshape(nx, wide // nx, ny, long // ny, nz).max(axis=(1, 3))


class WallSamples(NamedTuple):
    """A window of the grid, and solids whose materials are indices into `Fillings`."""

    scene: Scene
    grid: Grid
    solids: GriddedSolids
    x: AxisWindow
    y: AxisWindow
    z: AxisWindow

    @property
    def duals(self) -> list[np.ndarray]:
        """The sizes in m of the dual cells along each axis, shaped to broadcast over (i, j, k)."""
        sizes = [(w.sizes.after + w.sizes.before) / 2 for w in (self.x, self.y, self.z)]
        return list(np.ix_(*sizes))

    @property
    def cells(self) -> list[np.ndarray]:
        """As `duals`, for the cells after the nodes."""
        return list(np.ix_(*(w.sizes.after for w in (self.x, self.y, self.z))))

    def plans(self, *kinds: tuple[str, str]) -> list[Plan]:
        """Each is named by the spans of `AxisWindow` that it takes along x and y."""
        windows, lattices = (self.x, self.y), []
        for kind in kinds:
            # Terrain is read along an edge as it is for the edge's medium.
            parts = [
                TERRAIN_SAMPLES if self.scene.relief and n == "cells" and "sides" in kind else 1 for n in kind
            ]
            xs, ys = (
                w.cells(count) if name == "cells" else getattr(w, name)
                for w, name, count in zip(windows, kind, parts, strict=True)
            )
            lattices.append((xs, ys, parts[0], parts[1]))
        fill, stacks = lattice_fractions(
            self.scene, self.grid, self.solids, self.x, self.y, lattices, MOST_SIDES
        )
        return [
            Plan(each, stacks, (len(self.x.before), len(self.y.before), len(self.z.before))) for each in fill
        ]


def shifted(values: np.ndarray, steps: dict[int, int]) -> np.ndarray:
    """The values so many nodes along some axes. Past a window's end they stay the same, as in the CPML."""
    for axis, step in steps.items():
        values = values.take(np.arange(values.shape[axis]) + step, axis, mode="clip")
    return values
