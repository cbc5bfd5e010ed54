"""The Yee grid. Index (i, j, k) of a component lies on node (i, j, k), moved half a cell where `is_half`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from daskem.fdtd.boundaries.cpml_profile import Cpml, recursion_coefficients

FIELDS = ("Ex", "Ey", "Ez", "Hx", "Hy", "Hz")
WIRE_VOLTAGE, WIRE_CURRENT = -1, 6
"""The components by which sources and probes address a wire's unknowns, with k as the unknown's number.

A voltage is in V and known when E is, and a current is in A and known when H is. A source draws amperes from
the first, and sets volts against the second.
"""


def is_half(component: int, axis: int) -> bool:
    """Whether a component, as an index into `FIELDS`, lies midway between the nodes of an axis."""
    return (component % 3 == axis) == (component < 3)


class Region(NamedTuple):
    """The vertical columns of nodes with i0 <= i < i1 and j0 <= j < j1."""

    i0: int
    i1: int
    j0: int
    j1: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.i1 - self.i0, 0), max(self.j1 - self.j0, 0)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def overlap(self, other: "Region") -> "Region":
        return Region(
            max(self.i0, other.i0), min(self.i1, other.i1), max(self.j0, other.j0), min(self.j1, other.j1)
        )

    def grown(self, by: int) -> "Region":
        return Region(self.i0 - by, self.i1 + by, self.j0 - by, self.j1 + by)

    def within(self, outer: "Region") -> tuple[slice, slice]:
        """Its index in an array over the columns of a region that holds it."""
        return slice(self.i0 - outer.i0, self.i1 - outer.i0), slice(self.j0 - outer.j0, self.j1 - outer.j0)

    def divided(self, count: int) -> list["Region"]:
        """So many parts of about equal size, or else single columns. Each cut is across the longer side."""
        if count == 1 or self.size <= 1:
            return [self]
        axis, some = int(self.shape[1] > self.shape[0]), count // 2
        cut = self[2 * axis] + max(round(self.shape[axis] * some / count), 1)
        first, second = (self._replace(**{f"{'ij'[axis]}{end}": cut}) for end in (1, 0))
        return first.divided(some) + second.divided(count - some)

    def holds(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return (self.i0 <= i) & (i < self.i1) & (self.j0 <= j) & (j < self.j1)


@dataclass(frozen=True, eq=False)
class Axis:
    """Node positions in metres, the CPML included. Its cells all have the size of the cell beside it."""

    nodes: np.ndarray
    low: Cpml = field(default_factory=Cpml)
    high: Cpml = field(default_factory=Cpml)

    @property
    def cells(self) -> int:
        return len(self.nodes) - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.nodes)

    @cached_property
    def centres(self) -> np.ndarray:
        return self.nodes[:-1] + self.sizes / 2

    @cached_property
    def duals(self) -> np.ndarray:
        """The dual cells' sizes in m, one for each node: from centre to centre, or to the outer face."""
        return np.diff(np.r_[self.nodes[0], self.centres, self.nodes[-1]])

    @property
    def inner(self) -> slice:
        """The cells between the two CPMLs."""
        return slice(self.low.cells, self.cells - self.high.cells)

    @property
    def inner_nodes(self) -> np.ndarray:
        """The nodes of those cells, in m."""
        return self.nodes[self.inner.start : self.inner.stop + 1]

    def positions(self, half: bool) -> np.ndarray:
        """The nodes in m, or with `half` the cells' centres."""
        return self.centres if half else self.nodes

    def static_stretch(self, at: np.ndarray) -> np.ndarray:
        """The CPMLs' stretch S at zero frequency, at fractional indices of nodes. It is 1 between them."""
        return self.low.stretch(self.inner.start - at) * self.high.stretch(at - self.inner.stop)

    def cpml_coefficients(self, half: bool, dt: float) -> tuple[np.ndarray, np.ndarray]:
        """The CPML's (a, b) at each node, or with `half` at each centre. a is zero outside the CPML."""
        at = np.arange(len(self.positions(half))) + half / 2
        size = np.where(at < self.inner.stop, self.sizes[0], self.sizes[-1])
        return recursion_coefficients(self.static_stretch(at), size, dt)


@dataclass(frozen=True, eq=False)
class Grid:
    """Three axes, the time step in seconds, and the boundary's name.

    E is known at whole steps and H half a step earlier: step n takes H to (n + 1/2) dt, then E to (n + 1) dt.
    """

    x: Axis
    y: Axis
    z: Axis
    dt: float
    boundary: str
    cell: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """The size in m of the cells where nothing refines them: `domain.cell`, or the mesher's choice."""

    @property
    def axes(self) -> tuple[Axis, Axis, Axis]:
        return self.x, self.y, self.z

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.x.cells, self.y.cells, self.z.cells

    @property
    def cells(self) -> int:
        return self.x.cells * self.y.cells * self.z.cells

    @property
    def air_cell(self) -> float:
        """The tallest cell above z = 0, in m."""
        return float(self.z.sizes[self.z.centres > 0].max())

    @property
    def finest_air_cell(self) -> float:
        """The shortest side of any cell above z = 0, in m."""
        return float(min(self.x.sizes.min(), self.y.sizes.min(), self.z.sizes[self.z.centres > 0].min()))

    @property
    def columns(self) -> Region:
        return Region(0, self.x.cells + 1, 0, self.y.cells + 1)

    def edge_sizes(self, nodes: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lengths in m of edges that start at nodes, over (edge, 3), and the areas in m² across them."""
        length, area = np.ones(len(axes)), np.ones(len(axes))
        for axis, (line, at) in enumerate(zip(self.axes, nodes.T, strict=True)):
            length *= np.where(axes == axis, line.sizes.take(at, mode="clip"), 1)
            area *= np.where(axes == axis, 1, line.duals[at])
        return length, area
