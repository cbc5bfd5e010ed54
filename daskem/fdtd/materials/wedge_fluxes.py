"""The compiled loops of `singularities`: the nodes round each wedge, and the flux of S through their edges.

`lines` has the grid's nodes in m, over (axis, node). A node's *way* 0, 1 or 2 leads to the next node along x,
y or z, and 3, 4 or 5 to the one before. A wedge's `frame` is over (4, 3): its start in m, and the unit
vectors along it, outwards and across.
"""

import math

import numpy as np

from daskem.fdtd.materials.averaging import NO_GAP
from daskem.kernels.caching import cached_njit, inner_njit

REACH = 1.9
"""Nodes within this many cells of a salient edge are balanced."""
START, ALONG, OUTWARDS, ACROSS = range(4)


@cached_njit(nogil=True)
def nodes_near(
    frames: np.ndarray, low: np.ndarray, high: np.ndarray, lines: np.ndarray, found: np.ndarray
) -> int:
    """Count the nodes from `low` to `high` within `REACH` of each wedge's line.

    As many as it holds are written to `found` as (wedge, i, j, k), in rising order.
    """
    count = 0
    for wedge in range(len(frames)):
        frame = frames[wedge]
        for i in range(low[wedge, 0], high[wedge, 0]):
            x, along_x = _in_cells(frame, lines, 0, i)
            for j in range(low[wedge, 1], high[wedge, 1]):
                y, along_y = _in_cells(frame, lines, 1, j)
                for k in range(low[wedge, 2], high[wedge, 2]):
                    z, along_z = _in_cells(frame, lines, 2, k)
                    abreast = x * along_x + y * along_y + z * along_z
                    norm = along_x * along_x + along_y * along_y + along_z * along_z
                    if x * x + y * y + z * z - abreast * abreast / norm < REACH * REACH:
                        if count < len(found):
                            found[count, 0], found[count, 1], found[count, 2], found[count, 3] = (
                                wedge,
                                i,
                                j,
                                k,
                            )
                        count += 1
    return count


@inner_njit
def _in_cells(frame: np.ndarray, lines: np.ndarray, axis: int, n: int) -> tuple[float, float]:
    """A node's offset from a wedge's start, and the wedge's direction, in units of the cell before it."""
    size = lines[axis, n] - lines[axis, n - 1]
    return (lines[axis, n] - frame[START, axis]) / size, frame[ALONG, axis] / size


@cached_njit(nogil=True, error_model="numpy")
def edge_fluxes(
    frames: np.ndarray, half_angles: np.ndarray, nodes: np.ndarray, lines: np.ndarray, flux: np.ndarray
) -> None:
    """Write the flux of S out of `nodes`, per volume, over (way, node), but for those in the conductor."""
    for n in range(len(nodes)):
        frame, half_angle = frames[nodes[n, 0]], half_angles[nodes[n, 0]]
        sine, cosine, order = math.sin(half_angle), math.cos(half_angle), math.pi / 2 / half_angle
        u, v, slack = 0.0, 0.0, math.inf
        for axis in range(3):
            m = nodes[n, 1 + axis]
            u += (lines[axis, m] - frame[START, axis]) * frame[OUTWARDS, axis]
            v += (lines[axis, m] - frame[START, axis]) * frame[ACROSS, axis]
            slack = min(
                slack, NO_GAP * min(lines[axis, m + 1] - lines[axis, m], lines[axis, m] - lines[axis, m - 1])
            )
        # The heights over the two faces' planes. The conductor is where neither is positive.
        here = u * sine - v * cosine - slack, u * sine + v * cosine - slack
        if max(here[0], here[1]) <= 0:
            continue
        potential = _potential(u, v, order)
        for way in range(6):
            axis, m = way % 3, nodes[n, 1 + way % 3]
            step = lines[axis, m + 1 if way < 3 else m - 1] - lines[axis, m]
            far_u, far_v = u + step * frame[OUTWARDS, axis], v + step * frame[ACROSS, axis]
            there = far_u * sine - far_v * cosine - slack, far_u * sine + far_v * cosine - slack
            drop = potential - (_potential(far_u, far_v, order) if max(there[0], there[1]) > 0 else 0.0)
            dual = (lines[axis, m + 1] - lines[axis, m - 1]) / 2
            flux[way, n] = drop / (dual * abs(step) * _open_fraction(here, there))


@inner_njit
def _potential(u: float, v: float, order: float) -> float:
    """S = r^ν cos νθ, at u outwards and v across."""
    return math.pow(u * u + v * v, order / 2) * math.cos(order * math.atan2(v, u))


@inner_njit
def _open_fraction(here: tuple[float, float], there: tuple[float, float]) -> float:
    """Of an edge whose ends have these heights over the faces' planes, as `averaging` finds it."""
    enters, leaves = 0.0, 1.0
    for face in range(2):
        if here[face] > 0 and there[face] > 0:
            return 1.0
        if here[face] > 0:
            enters = max(enters, here[face] / (here[face] - there[face]))
        elif there[face] > 0:
            leaves = min(leaves, here[face] / (here[face] - there[face]))
    return max(1 - max(leaves - enters, 0.0), NO_GAP)
