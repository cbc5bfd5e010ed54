"""The compiled loops of `conformal` that gather what neighbouring cells and faces give to a column.

Arrays are over (kind, axis, level) unless stated. `widths` holds each kind's Δx and Δy in m. A level that is
missing beyond either end of a slab is read as the last one.
"""

import numpy as np

from daskem.kernels.caching import cached_njit


@cached_njit(nogil=True)
def cell_means(
    cells: np.ndarray, faces: np.ndarray, edges: np.ndarray, shares: np.ndarray, z_shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The means by volume of ν over a face's two cells, and of Δε_r over an edge's four.

    `cells` gives the kinds of the cells (i, j), (i, j − 1), (i − 1, j) and (i − 1, j − 1) round each node,
    and `faces` and `edges` are from `stabilise_cells`. The shares of a dual cell after and before its node
    are over (node's kind, x or y, 2) and (level, 2).
    """
    count, levels = len(cells), faces.shape[2]
    reluctivity, added = np.zeros((count, 3, levels), np.float32), np.zeros((count, 3, levels), np.float32)
    for n in range(count):
        for s in range(2):
            x, y = shares[n, 0, s], shares[n, 1, s]
            west, south, own = cells[n, 2 * s], cells[n, s], cells[n, 0]
            for k in range(levels):
                reluctivity[n, 0, k] += x * faces[west, s, k]
                reluctivity[n, 1, k] += y * faces[south, 2 + s, k]
                reluctivity[n, 2, k] += z_shares[k, s] * faces[own, 4 + s, max(k - s, 0)]
            for t in range(2):
                edge, x_t, y_t = 2 * s + t, shares[n, 0, t], shares[n, 1, t]
                west, diagonal = cells[n, 2 * t], cells[n, edge]
                for k in range(levels):
                    added[n, 0, k] += y * z_shares[k, t] * edges[south, edge, max(k - t, 0)]
                    added[n, 1, k] += z_shares[k, s] * x_t * edges[west, 4 + edge, max(k - s, 0)]
                    added[n, 2, k] += x * y_t * edges[diagonal, 8 + edge, k]
    return reluctivity, added


@cached_njit(nogil=True)
def conformal_permeability(
    columns: np.ndarray,
    old: np.ndarray,
    reluctivity: np.ndarray,
    receivers: np.ndarray,
    widths: np.ndarray,
    heights: np.ndarray,
    mu_r: np.ndarray,
    receives: np.ndarray,
) -> np.ndarray:
    """mu_r of cut faces, and of the faces that share out what the cut ones beside them have lost.

    `columns` gives the kinds at (i, j), (i − 1, j), (i + 1, j), (i, j − 1) and (i, j + 1). The averaged
    `mu_r`, and whether a face `receives`, are over the `old` kinds of those kinds.
    """

    def cut(kind: int, axis: int, k: int) -> float:
        nu, one = reluctivity[kind, axis, k], np.float32(1)
        return max(np.float64(one / (one + nu)), mu_r[old[kind], axis, k] if nu <= 0 else 0.0)

    levels = len(heights)
    found = np.empty((len(columns), 3, levels))
    for n in range(len(columns)):
        own = columns[n, 0]
        for axis in range(3):
            for k in range(levels):
                found[n, axis, k] = cut(own, axis, k)
                for turn in range(1, 3 if receives[old[own], axis, k] else 0):
                    across, received = (axis + turn) % 3, 0.0
                    for side in range(2):
                        if across == 2:
                            kind, level = own, min(max(k + 2 * side - 1, 0), levels - 1)
                            length = heights[level]
                        else:
                            kind, level = columns[n, 1 + 2 * across + side], k
                            length = widths[kind, across]
                        lost = max(mu_r[old[kind], axis, level] - cut(kind, axis, level), 0.0)
                        received += lost / max(receivers[kind, axis, level], 1) * length
                    found[n, axis, k] += received / (heights[k] if across == 2 else widths[own, across])
    return found
