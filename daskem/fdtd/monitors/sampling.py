"""Where and when outputs lie on the grid: linear interpolation in space and time, and the points of maps."""

from dataclasses import dataclass

import numpy as np

from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.solids import ON_A_NODE
from daskem.fdtd.grid.yee import Grid, is_half
from daskem.geodata.terrain import Surface
from daskem.scenario import PeakMap, Scenario, Snapshot

# In steps. A time this close to a step is that step, so that rounding cannot move it.
TIME_TOLERANCE = 1e-6


def has_surfaces(scene: Scene) -> bool:
    """Whether the air meets a solid anywhere but in the plane z = 0."""
    return bool(scene.relief or not scene.solids.top_follows.all())


def readable_nodes(grid: Grid, axis: int) -> tuple[int, int]:
    """The first and the last node of an axis on which E may be read.

    E on a Mur face is set after its column's step, and on the box's edges not at all.
    """
    is_mur = grid.boundary.startswith("mur")
    return int(is_mur and axis < 2), grid.axes[axis].cells - is_mur


def bracket(
    grid: Grid, component: int, axis: int, at: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A component's indices on either side of positions in m, and the upper one's weight.

    Beyond the last value the field is taken as level, as it is at a conductor. Components between the nodes
    in z jump or kink at the ground, so they are read only on the position's own side of z = 0.
    """
    line, half = grid.axes[axis], is_half(component, axis)
    positions = line.positions(half)
    lowest, highest = readable_nodes(grid, axis) if component < 3 and not half else (0, len(positions) - 1)
    place = np.interp(at, positions, np.arange(len(positions))).clip(lowest, max(highest, lowest))
    if axis == 2 and half:
        floor, is_above = int(np.searchsorted(positions, 0)), at >= -ON_A_NODE * line.sizes.min()
        place = np.where(is_above, np.maximum(place, floor), np.minimum(place, max(floor - 1, 0)))
    place = np.where(np.abs(place - place.round()) < 1e-9, place.round(), place)
    below = place.astype(int)
    return below, np.ceil(place).astype(int), place - below


def cell_of(grid: Grid, axis: int, at: np.ndarray) -> np.ndarray:
    """The cells that hold positions in m."""
    line = grid.axes[axis]
    return (np.searchsorted(line.nodes, at, side="right") - 1).clip(0, line.cells - 1)


def time_weights(time: float, dt: float) -> tuple[int, tuple[float, float], tuple[float, float]]:
    """The step that spans a time in s, and the weights of E and of H before and after that step."""
    step = int(time / dt + TIME_TOLERANCE)
    fraction = time / dt - step
    fraction *= fraction > TIME_TOLERANCE
    return step, (1 - fraction, fraction), (0.5 - fraction, 0.5 + fraction)


def interior_cells(scenario: Scenario, scene: Scene, grid: Grid) -> tuple[slice, ...]:
    """The cells of the domain and its soil along each axis: not the CPML's, nor those outside a TF/SF box."""
    x, y, z = scenario.domain.size
    bounds = [(-x / 2, x / 2), (-y / 2, y / 2), (-np.inf, z + scene.relief)]
    return tuple(
        slice(
            max(int(np.searchsorted(line.centres, low)), line.inner.start),
            min(int(np.searchsorted(line.centres, high, "right")), line.inner.stop),
        )
        for line, (low, high) in zip(grid.axes, bounds, strict=True)
    )


@dataclass(frozen=True, eq=False)
class Lattice:
    """The points of a map: centres of cells, except along the axis that a plane cuts."""

    positions: tuple[np.ndarray, ...]
    """In m, along x, y and z."""
    cut: int | None
    ground: Surface | None
    """The ground that the map follows, if it does. Its one z is then a height above that."""

    @classmethod
    def over(
        cls,
        scenario: Scenario,
        scene: Scene,
        grid: Grid,
        wanted: Snapshot | PeakMap,
        *,
        centred: bool = False,
    ) -> "Lattice":
        """Every `stride`-th cell of the domain and its soil, or of a plane.

        With `centred`, an upright plane moves to the centres of the cells that it cuts.
        """
        cells = interior_cells(scenario, scene, grid)
        positions = [
            line.centres[span][:: wanted.stride] for line, span in zip(grid.axes, cells, strict=True)
        ]
        if not wanted.plane:
            return cls(tuple(positions), None, None)
        axis, at = wanted.plane[0], np.array([wanted.plane[1]], float)
        positions[axis] = grid.axes[axis].centres[cell_of(grid, axis, at)] if centred and axis < 2 else at
        return cls(tuple(positions), axis, None if wanted.height is None else scene.surface)

    def z_over(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The z in m of the points over some of its x and y, shaped to broadcast over (x, y, z)."""
        ground = self.ground.height(x[:, None], y) if self.ground else np.zeros((1, 1))
        return ground[..., None] + self.positions[2]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(along) for along in self.positions)

    @property
    def stored_axes(self) -> list[int]:
        """The axes that a stored map has, with x last so that it plots the right way round."""
        return [axis for axis in (2, 1, 0) if axis != self.cut]
