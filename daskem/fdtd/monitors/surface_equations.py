"""The equations that the grid's values give for E or H in the air beside a surface, for `surface_fit`.

An edge that leads out of a conductor has its whole voltage across its open part, and the conductor's
outermost edges stand for its surface (see `materials.averaging`). So each node in a solid is moved out to
the surface, and an edge of length Δ whose ends then lie at a and b gives the equation

    ∫ₐᵇ E · dl = E_edge Δ

Edges between two moved nodes lie in the surface, and so impose its condition: no tangential E on a perfect
conductor, and the surface impedance's on a lossy one. A face's H is that at the centre of its open part.

Only air that is joined to the point's own cell is read, so no field is taken from behind a wall. An equation
at the distance d has the weight (1 − d²/R²)² / variance, which goes smoothly to zero at the radius R.
"""

from typing import NamedTuple

import numpy as np

from daskem.kernels.caching import cached_njit, inner_njit

WINDOW = np.array(list(np.ndindex(4, 4, 4))) - 1
"""The nodes that are looked at, from the lowest corner of the point's cell, in the order of their numbers."""
NEXT = np.array(
    [
        [np.ravel_multi_index((node + step * unit + 1).clip(0, 3), (4, 4, 4)) for step in (-1, 1)]
        for node in WINDOW
        for unit in np.eye(3, dtype=int)
    ]
).reshape(len(WINDOW), 3, 2)
"""Over (node, axis, 2): the nodes before and after each, or the node itself at the window's end."""
UPWARDS = 5
"""A node's six ways are numbered as its part of `NEXT` is."""
READABLE = np.flatnonzero((WINDOW[:, :2] <= 1).all(axis=1))
"""The nodes whose edges and faces are read: outputs may read only one column beyond a block."""
MOST_EQUATIONS = 3 * len(READABLE)
MOST_STEPS = 2
"""Air is joined to the cell if so many edges lead to it, not counting those that rise.

More would lead round the end of a thin wall, or over its top and down behind it.
"""

RADIUS, LEVEL_RADII = 2.0, (1.25, 1.25, 1.5)
"""R in cells. In the air it falls to these as the surface levels out, which saves taps in every step.

Edges in the surface keep the full radius, or too few would be left to hold the third degree's E along it.
"""
BY_AN_EDGE, LEAST_VARIANCE = 1e-2, 1e-6
"""The variance of an edge in a surface: in metal by a salient edge, and at least. An edge in air has 1.

Such an edge has no error of the grid's, only that of its direction. E along level ground may be a thousandth
of the normal E, whose misfit must not leak into it.
"""
STEEP = 0.5
"""The slope from which the full `RADIUS` is used. The variance rises to 1 there, as it does by a wall."""

EQUATION = np.dtype(
    [
        ("tail", np.int32),
        ("head", np.int32),
        ("weight", float),
        ("length", float),
        ("deeper", float),
        ("value", np.int32, 4),
    ]
)
"""∫ F · dl from the place `tail` to the place `head` is `length` times the grid's (i, j, k, component).

The path dips under the surface by `deeper`. The component is `ZERO` if the value is known to be.
"""
ZERO = -1

NODE = np.dtype(
    [
        ("index", np.int64, 3),
        ("material", np.int64),
        ("steps", np.int64),
        ("along", np.int64),
        ("number", np.int64),
        ("place", float, 3),
        ("moved", float, 3),
        ("air_length", float, 3),
        ("expelled", float),
        ("deeper", float),
        ("ground", float),
        ("rounding", float),
    ]
)
"""A node of the window, with lengths in m from the point.

`material` is −1 if it may not be read. `steps` counts the edges to it through air, `along` is the axis on
which it has `moved`, and `number` is its row among the places: each is −1 for none. `ground` is the meshed
ground's z in its column, and `rounding` how far the true ground lies above that.
"""


class Geometry(NamedTuple):
    """What the fit knows of some columns. Indices count from the first of them."""

    x: np.ndarray
    """The nodes in m."""
    y: np.ndarray
    z: np.ndarray
    profile: np.ndarray
    ground: np.ndarray
    """The ground's z in m, as it is and as it is meshed, over (2, i, j)."""
    material: np.ndarray
    """At each node, over (profile, k)."""
    air_length: np.ndarray
    """The fraction of each edge that is in air, over (profile, axis, k)."""
    expelled: np.ndarray
    """For each material, 1 − 1/ε_r with conduction counted in ε_r: how far its nodes move to the surface."""
    least_open: np.ndarray
    """For each material, `averaging.least_open_fraction`."""
    is_perfect: np.ndarray
    is_metal: np.ndarray
    bounds: np.ndarray
    """The first and the last node whose values may be read, over (2, axis)."""


class Equations(NamedTuple):
    """The equations of some points. Lengths are in units of the longest side of each point's cell."""

    first: np.ndarray
    """Where each point's rows and places begin, and the last one's end, over (point, 2)."""
    rows: np.ndarray
    """`EQUATION` records."""
    places: np.ndarray
    """From the point, over (place, axis)."""


def equations(
    geometry: Geometry,
    points: np.ndarray,
    cells: np.ndarray,
    steps: np.ndarray,
    is_singular: np.ndarray,
    is_magnetic: bool,
) -> Equations:
    """Those of points in m, over (point, axis), in the given cells. Those by an edge are `is_singular`.

    A point belongs to the air of the cell that is `steps` away, by 0 or −1 along each axis.
    """
    from_cell = WINDOW - steps[:, None]
    is_corner = ((from_cell == 0) | (from_cell == 1)).all(axis=2)
    most = len(points) * MOST_EQUATIONS
    first = np.zeros((len(points) + 1, 2), np.int64)
    found = Equations(first, np.empty(most, EQUATION), np.empty((2 * most, 3)))
    _fill(
        found,
        geometry,
        points,
        cells,
        is_corner,
        is_singular,
        is_magnetic,
        np.empty(len(WINDOW), NODE),
        np.empty((3, 3)),
    )
    return found._replace(rows=found.rows[: first[-1, 0]], places=found.places[: first[-1, 1]])


@cached_njit(nogil=True, error_model="numpy")
def _fill(
    found: Equations,
    geometry: Geometry,
    points: np.ndarray,
    cells: np.ndarray,
    is_corner: np.ndarray,
    is_singular: np.ndarray,
    is_magnetic: bool,
    nodes: np.ndarray,
    scratch: np.ndarray,
) -> None:
    sizes, radii = scratch[0], scratch[1:]
    for n in range(len(points)):
        i, j, k = cells[n, 0], cells[n, 1], cells[n, 2]
        sizes[0] = geometry.x[i + 1] - geometry.x[i]
        sizes[1] = geometry.y[j + 1] - geometry.y[j]
        sizes[2] = geometry.z[k + 1] - geometry.z[k]
        _load_window(nodes, geometry, points[n], cells[n])
        _find_joined_air(nodes, is_corner[n])
        _move_to_surface(nodes, geometry.least_open)
        steepness = 1.0 if is_singular[n] else min(_slope(nodes) / STEEP, 1)
        for axis in range(3):
            radii[0, axis] = sizes[axis] * (LEVEL_RADII[axis] + steepness * (RADIUS - LEVEL_RADII[axis]))
            radii[1, axis] = sizes[axis] * RADIUS
        count = found.first[n + 1]
        count[0], count[1] = found.first[n, 0], found.first[n, 1]
        if is_magnetic:
            _add_faces(found, count, nodes, sizes, radii[0], geometry.is_metal)
        else:
            variance = LEAST_VARIANCE + steepness**2
            variances = variance, BY_AN_EDGE if is_singular[n] else variance
            _add_edges(found, count, nodes, sizes, radii, geometry.is_perfect, geometry.is_metal, variances)


@inner_njit
def _load_window(nodes: np.ndarray, geometry: Geometry, point: np.ndarray, cell: np.ndarray) -> None:
    bounds = geometry.bounds
    for n in range(len(nodes)):
        node, is_readable = nodes[n], True
        node.material = node.steps = node.along = node.number = -1
        for axis in range(3):
            index = node.index[axis] = cell[axis] + WINDOW[n, axis]
            is_readable &= bounds[0, axis] <= index <= bounds[1, axis]
        if is_readable:
            i, j, k = node.index[0], node.index[1], node.index[2]
            profile = geometry.profile[i, j]
            node.material = geometry.material[profile, k]
            node.expelled, node.deeper = geometry.expelled[node.material], 0
            node.ground = geometry.ground[1, i, j] - point[2]
            node.rounding = geometry.ground[0, i, j] - geometry.ground[1, i, j]
            place = geometry.x[i], geometry.y[j], geometry.z[k]
            for axis in range(3):
                node.moved[axis] = node.place[axis] = place[axis] - point[axis]
                node.air_length[axis] = geometry.air_length[profile, axis, k]


@inner_njit
def _squared_distance(node: np.record) -> float:
    return node.place[0] ** 2 + node.place[1] ** 2 + node.place[2] ** 2


@inner_njit
def _find_joined_air(nodes: np.ndarray, is_corner: np.ndarray) -> None:
    """Count `steps` from the corners of the point's cell that are in air.

    If there is none, as when the point is on a wall that runs through nodes, the nearest air serves.
    """
    has_corner, nearest = False, np.inf
    for n in range(len(nodes)):
        if nodes[n].material == 0:
            has_corner, nearest = has_corner or is_corner[n], min(nearest, _squared_distance(nodes[n]))
    for n in range(len(nodes)):
        if nodes[n].material == 0 and (
            is_corner[n] if has_corner else _squared_distance(nodes[n]) <= nearest * (1 + 1e-6)
        ):
            nodes[n].steps = 0
    for steps in range(MOST_STEPS + 1):
        for n in range(len(nodes)):
            for way in range(6 * (nodes[n].steps == steps)):
                other, farther = nodes[NEXT[n, way // 2, way % 2]], steps + (way != UPWARDS)
                if other.material == 0 and farther <= MOST_STEPS and not 0 <= other.steps <= farther:
                    other.steps = farther


@inner_njit
def _shift(node: np.record, other: np.record, axis: int) -> float:
    """How far in m a node in a solid moves along an axis, towards its neighbour in air."""
    length = other.place[axis] - node.place[axis]
    return (1 - (node if length > 0 else other).air_length[axis]) * length * node.expelled


@inner_njit
def _move_to_surface(nodes: np.ndarray, least_open: np.ndarray) -> None:
    """Move each node that adjoins the joined air to the nearest surface.

    For the magnetic flux the surface may lie `deeper`: a nearly covered face of terrain keeps its
    `least_open` fraction. A node in the ground under a wall adjoins no air, and moves to the wall's foot.
    """
    for n in range(len(nodes) - 1, -1, -1):
        node, above, nearest = nodes[n], nodes[NEXT[n, 2, 1]], np.inf
        if node.material <= 0:
            continue
        for way in range(6):
            other = nodes[NEXT[n, way // 2, way % 2]]
            shift = _shift(node, other, way // 2)
            if other.steps >= 0 and abs(shift) <= abs(nearest):
                nearest, node.along = shift, way // 2
        if node.along >= 0:
            node.moved[node.along] += nearest
            if node.along == 2 and nearest > 0:
                size = above.place[2] - node.place[2]
                node.deeper = max(nearest - size * (1 - least_open[node.material]), 0)
        elif 0 <= above.along < 2 and node.place[2] <= node.ground < above.place[2]:
            node.moved[0], node.moved[1], node.moved[2] = above.moved[0], above.moved[1], node.ground
            node.along = above.along


@inner_njit
def _slope(nodes: np.ndarray) -> float:
    """The rise of the surface in the window over its width. A wall's is infinite.

    So is that of a summit or a mast, which has fewer nodes than a face.
    """
    lowest, highest, width, count = np.inf, -np.inf, 0.0, 0
    for n in range(len(nodes)):
        node = nodes[n]
        if 0 <= node.along < 2:
            return np.inf
        if node.along == 2:
            z = node.moved[2] + node.rounding
            lowest, highest, count = min(lowest, z), max(highest, z), count + 1
            width = max(width, 2 * abs(node.place[0]), 2 * abs(node.place[1]))
    return (highest - lowest) / width if count >= 4 else np.inf


@inner_njit
def _taper(x: float, y: float, z: float, radii: np.ndarray) -> float:
    return max(1 - (x / radii[0]) ** 2 - (y / radii[1]) ** 2 - (z / radii[2]) ** 2, 0) ** 2


@inner_njit
def _add_edges(
    found: Equations,
    count: np.ndarray,
    nodes: np.ndarray,
    sizes: np.ndarray,
    radii: np.ndarray,
    is_perfect: np.ndarray,
    is_metal: np.ndarray,
    variances: tuple[float, float],
) -> None:
    """Add the equations of E, and raise the `count` of rows and of places.

    `radii` are in m, over (in air or in the surface, axis). `variances` are those of an edge in the surface
    of a lossy solid, and of a metal.
    """
    scale, rows, places = max(sizes[0], sizes[1], sizes[2]), found.rows, found.places
    for axis in range(2, -1, -1):
        for n in READABLE:
            tail, head = nodes[n], nodes[NEXT[n, axis, 1]]
            if NEXT[n, axis, 1] == n or max(tail.steps, tail.along) < 0 or max(head.steps, head.along) < 0:
                continue
            a, b = tail.moved, head.moved
            # An edge that crosses a gap between two solids lies in no surface.
            in_surface = tail.material > 0 and head.material > 0 and tail.air_length[axis] == 0
            weight = _taper((a[0] + b[0]) / 2, (a[1] + b[1]) / 2, (a[2] + b[2]) / 2, radii[int(in_surface)])
            # The edge up from a wall's foot has most of its voltage in the soil, and not along the wall.
            is_from_foot = axis == 2 and 0 <= tail.along < 2 and a[2] > tail.place[2]
            if weight == 0 or (is_from_foot and not is_metal[tail.material]):
                continue
            row = rows[count[0]]
            count[0] += 1
            row.value[0], row.value[1], row.value[2] = tail.index[0], tail.index[1], tail.index[2]
            row.value[3], row.weight, row.deeper = axis, weight, 0
            row.length = (head.place[axis] - tail.place[axis]) / scale
            if in_surface:
                in_metal = is_metal[tail.material] and is_metal[head.material]
                row.weight /= variances[int(in_metal)] + (1 - min(tail.expelled, head.expelled)) ** 2
                row.deeper = (tail.deeper + head.deeper) / 2 / scale
                if is_perfect[tail.material] and is_perfect[head.material]:
                    row.value[3] = ZERO
            for node in tail, head:
                if node.number < 0:
                    node.number = at = count[1]
                    count[1] += 1
                    places[at, 0], places[at, 1] = node.moved[0] / scale, node.moved[1] / scale
                    places[at, 2] = _true_height(node, max(sizes[0], sizes[1])) / scale
            row.tail, row.head = tail.number, head.number


@inner_njit
def _true_height(node: np.record, cell: float) -> float:
    """A node's z in m, once it has moved with the ground from the rounded height to the true one.

    Rounding tilts each facet of terrain, and with it a normal E that is far greater than E along the ground.
    Such ripples are about four cells long, so the potential follows them less with height, as exp(−π h / 2Δ).
    """
    if node.rounding == 0:
        return node.moved[2]
    return node.moved[2] + node.rounding * np.exp(-np.pi / 2 * max(node.moved[2] - node.ground, 0) / cell)


@inner_njit
def _add_faces(
    found: Equations,
    count: np.ndarray,
    nodes: np.ndarray,
    sizes: np.ndarray,
    radii: np.ndarray,
    is_metal: np.ndarray,
) -> None:
    """Add the equations of H, each a cell long through its face, and raise the `count` of rows and places."""
    scale, rows, places = max(sizes[0], sizes[1], sizes[2]), found.rows, found.places
    for axis in range(3):
        p, q = (axis + 1) % 3, (axis + 2) % 3
        for n in READABLE:
            one, other = NEXT[n, p, 1], NEXT[n, q, 1]
            a, b, c, d = corners = nodes[n], nodes[one], nodes[NEXT[one, q, 1]], nodes[other]
            if one == n or other == n or min(a.material, b.material, c.material, d.material) < 0:
                continue
            row, at = rows[count[0]], count[1]
            if a.steps == 0 or b.steps == 0 or c.steps == 0 or d.steps == 0:
                x, y, z = _centre_of_open_part(corners, p, q)
                normal = sizes[0] * (axis == 0), sizes[1] * (axis == 1), sizes[2] * (axis == 2)
                # The error of H in a cut face grows as its open area shrinks.
                area = max(a.air_length[p], d.air_length[p]) * max(a.air_length[q], b.air_length[q])
                row.value[3], row.weight = 3 + axis, area**2
            elif min(a.along, b.along, c.along, d.along) >= 0 and (
                is_metal[a.material] & is_metal[b.material] & is_metal[c.material] & is_metal[d.material]
            ):
                (x, y, z), normal = _centre_and_normal(corners)
                row.value[3], row.weight = ZERO, 1
            else:
                continue
            row.weight *= _taper(x, y, z, radii)
            if row.weight > 0:
                row.value[0], row.value[1], row.value[2] = a.index[0], a.index[1], a.index[2]
                row.tail, row.head, row.length, row.deeper = at, at + 1, sizes[axis] / scale, 0
                for along in range(3):
                    centre, half = (x, y, z)[along] / scale, normal[along] / 2 / scale
                    places[at, along], places[at + 1, along] = centre - half, centre + half
                count[0] += 1
                count[1] += 2


@inner_njit
def _centre_of_open_part(corners: tuple, p: int, q: int) -> tuple[float, float, float]:
    """The mean of its vertices: the corners in air, and the places where a side leaves a solid.

    The corners are in turn, and the face's sides run along the axes p and q.
    """
    x = y = z = count = 0.0
    for side in range(4):
        node, other, axis = corners[side], corners[(side + 1) % 4], q if side % 2 else p
        if node.material == 0:
            x, y, z, count = x + node.place[0], y + node.place[1], z + node.place[2], count + 1
        if (node.material == 0) != (other.material == 0):
            solid, air = (other, node) if node.material == 0 else (node, other)
            shift, count = _shift(solid, air, axis), count + 1
            x += solid.place[0] + shift * (axis == 0)
            y += solid.place[1] + shift * (axis == 1)
            z += solid.place[2] + shift * (axis == 2)
    return x / count, y / count, z / count


@inner_njit
def _centre_and_normal(corners: tuple) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    """Those of a face whose corners have all moved to the surface. The normal is about as long as a side."""
    a, b, c, d = corners[0].moved, corners[1].moved, corners[2].moved, corners[3].moved
    u, v = (c[0] - a[0], c[1] - a[1], c[2] - a[2]), (d[0] - b[0], d[1] - b[1], d[2] - b[2])
    x, y, z = u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]
    size = (x * x + y * y + z * z) ** 0.25 + 1e-30
    centre = (a[0] + b[0] + c[0] + d[0]) / 4, (a[1] + b[1] + c[1] + d[1]) / 4, (a[2] + b[2] + c[2] + d[2]) / 4
    return centre, (x / size, y / size, z / size)
