"""Keeps each cut cell within the CFL limit of the plain grid.

The leapfrog scheme's energies are sums over cells, each with half of its six faces and a quarter of its
twelve edges. So the grid is stable if every cell is, and a cell is stable if the 6 × 6 matrix

    diag(μ_r) − K,    K = (c Δt)² / 2 · C diag(1/ε_r) Cᵀ

is positive semidefinite. C is the cell's curl in 1/m, and Δt the time step over `COURANT`. A face with
1/μ_r = 1 + ν is paid for in two ways.

1. By Cauchy-Schwarz it is enough that each edge gains Δε_r = (c Δt)² / 2 · Σ_faces w ν / Δ², where Δ is the
   cell's size from the edge across the face, and a face's four weights satisfy Σ 1/w = 1. An edge gets this
   as far as it carries no static voltage, since only there does it leave the field as it was.
2. If some edge got less, or was weakened, the cell's faces are opened until the matrix has a Cholesky
   factor.

Face 2a + s is normal to the axis a, on the side s (0 or 1). Edge 4a + 2s + t runs along a, on the sides s and
t of the next two axes.
"""

import numpy as np

from daskem.kernels.caching import cached_njit, inner_njit

STATIC_TOLERANCE = 0.04
"""The share of the flux into a surface that one cell's added permittivity may carry along an edge."""
MARGIN = 1e-3
"""A plain cell is exactly at the limit. This much of the 2% that `COURANT` spares absorbs rounding."""
WIDEST, BISECTIONS = 5.0, 7
"""A face is opened to t times its diagonal element of K. The least stable t is sought between 1 and this."""


@cached_njit(nogil=True)
def stabilise_cells(
    corners: np.ndarray,
    sizes: np.ndarray,
    heights: np.ndarray,
    reluctivity: np.ndarray,
    weighted: np.ndarray,
    spare: np.ndarray,
    gaps: np.ndarray,
    c_dt: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's ν over (column, face, level), and its Δε_r over (column, edge, level).

    `corners` gives the kinds of the columns (i, j), (i, j + 1), (i + 1, j) and (i + 1, j + 1), `sizes` the
    cells' Δx and Δy, and `heights` each level's Δz, in m. The rest are over (kind, axis, level): the wanted
    ν; w ν for an insulating and a conducting edge, along a last axis; the eps_r that each edge has beyond
    what a plain cell needs, which may be negative; and the open fraction of each edge.
    """
    count, levels = len(corners), len(heights)
    faces_out, edges_out = np.zeros((count, 6, levels), np.float32), np.zeros((count, 12, levels), np.float32)
    size, nu, mu, weights = np.empty(3), np.empty(6), np.empty(6), np.empty((6, 2))
    has, gap, gain = np.empty(12), np.empty(12), np.empty(12)
    # Most levels of a column repeat the one below, as along an upright wall.
    is_weak, as_below = np.zeros((len(spare), levels), np.bool_), np.ones((len(spare), levels), np.bool_)
    for kind in range(len(spare)):
        for a in range(3):
            for k in range(levels):
                below = max(k - 1, 0)
                is_weak[kind, k] |= spare[kind, a, k] < 0
                as_below[kind, k] &= (
                    (spare[kind, a, k] == spare[kind, a, below])
                    & (gaps[kind, a, k] == gaps[kind, a, below])
                    & (reluctivity[kind, a, k] == reluctivity[kind, a, below])
                    & (weighted[kind, a, k, 0] == weighted[kind, a, below, 0])
                    & (weighted[kind, a, k, 1] == weighted[kind, a, below, 1])
                )
    stiffness, work, scale = np.empty((6, 6)), np.empty((6, 6)), c_dt**2 / 2
    for n in range(count):
        for k in range(levels):
            up, is_cut = min(k + 1, levels - 1), False
            is_repeat = k > 0 and heights[k] == heights[k - 1]
            for corner in range(4):
                is_repeat &= as_below[corners[n, corner], k] & as_below[corners[n, corner], up]
            if is_repeat:
                for face in range(6):
                    faces_out[n, face, k] = faces_out[n, face, k - 1]
                for edge in range(12):
                    edges_out[n, edge, k] = edges_out[n, edge, k - 1]
                continue
            for face in range(6):
                a, s = face // 2, face % 2
                kind, level = corners[n, s * (2 - a)], up if face == 5 else k
                nu[face] = reluctivity[kind, a, level]
                weights[face, 0], weights[face, 1] = weighted[kind, a, level, 0], weighted[kind, a, level, 1]
                is_cut |= nu[face] > 0
            for corner in range(4):
                is_cut |= is_weak[corners[n, corner], k] | is_weak[corners[n, corner], up]
            if not is_cut:
                continue
            size[0], size[1], size[2], least = sizes[n, 0], sizes[n, 1], heights[k], 0.0
            for edge in range(12):
                a, s, t = edge // 4, edge // 2 % 2, edge % 2
                kind = corners[n, s if a == 0 else 2 * t if a == 1 else 2 * s + t]
                level = up if (a == 0 and t == 1) or (a == 1 and s == 1) else k
                has[edge], gap[edge] = spare[kind, a, level], gaps[kind, a, level]
                least = min(least, has[edge])

            is_short = _gain_permittivity(size, weights, has, gap, scale, gain)
            if is_short:
                _stiffness(size, has, gain, scale, stiffness)
                _open_faces(stiffness, nu, 1 / (1 + least), mu, work)
            for face in range(6):
                faces_out[n, face, k] = nu[face]
            for edge in range(12):
                counts_on_spare = is_short and np.isfinite(has[edge])
                edges_out[n, edge, k] = max(gain[edge], has[edge]) if counts_on_spare else gain[edge]
    return faces_out, edges_out


@inner_njit
def _gain_permittivity(
    size: np.ndarray,
    weights: np.ndarray,
    has: np.ndarray,
    gap: np.ndarray,
    scale: float,
    gain: np.ndarray,
) -> bool:
    """Fill in each edge's Δε_r, and say whether any is less than Cauchy-Schwarz asks.

    The gaps of the two edges that meet an edge in a face are the heights of its ends over the surface. Their
    difference over its length is its static field, as a share of the field normal to the surface.
    """
    is_short = False
    for edge in range(12):
        a, s, t = edge // 4, edge // 2 % 2, edge % 2
        b, c = (a + 1) % 3, (a + 2) % 3
        conducts = int(gap[edge] == 0)
        one, other = weights[2 * b + s, conducts], weights[2 * c + t, conducts]
        gain[edge] = scale * (one / size[c] ** 2 + other / size[b] ** 2)
        if conducts or gain[edge] <= has[edge]:
            continue
        if has[edge] < 0 and gain[edge] == 0:
            gain[edge], is_short = has[edge], True
            continue
        rise = max(
            (one > 0) * abs(gap[4 * c + s] - gap[4 * c + 2 + s]) * size[c],
            (other > 0) * abs(gap[4 * b + 2 * t] - gap[4 * b + 2 * t + 1]) * size[b],
        )
        if (gain[edge] - has[edge]) * rise > STATIC_TOLERANCE * size[a]:
            gain[edge], is_short = has[edge] + STATIC_TOLERANCE * size[a] / rise, True
    return is_short


@inner_njit
def _stiffness(size: np.ndarray, has: np.ndarray, gain: np.ndarray, scale: float, matrix: np.ndarray) -> None:
    """Fill in K."""
    plain = max(2 * scale * (size[0] ** -2 + size[1] ** -2 + size[2] ** -2), 1.0)
    matrix[:] = 0
    for edge in range(12):
        b, c = (edge // 4 + 1) % 3, (edge // 4 + 2) % 3
        one, other = 2 * b + edge // 2 % 2, 2 * c + edge % 2
        elastance = scale / (plain + max(has[edge], gain[edge]))
        matrix[one, one] += elastance / size[c] ** 2
        matrix[other, other] += elastance / size[b] ** 2
        matrix[one, other] = matrix[other, one] = -elastance / (size[b] * size[c])


@inner_njit
def _open_faces(stiffness: np.ndarray, nu: np.ndarray, most: float, mu: np.ndarray, work: np.ndarray) -> None:
    """Lower ν until the cell is stable. It always is if every face has the mu_r `most`."""
    if _is_stable(stiffness, nu, 0.0, most, mu, work):
        return
    low, high = 1.0, WIDEST
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if _is_stable(stiffness, nu, middle, most, mu, work) else (middle, high)
    is_found = _is_stable(stiffness, nu, high, most, mu, work)
    for face in range(6):
        nu[face] = 1 / (mu[face] if is_found else most) - 1


@inner_njit
def _is_stable(
    stiffness: np.ndarray, nu: np.ndarray, t: float, most: float, mu: np.ndarray, work: np.ndarray
) -> bool:
    """Fill in mu_r for the opening t, and factorise diag(μ_r) − K as L D Lᵀ while its pivots are positive."""
    for row in range(6):
        mu[row] = max(1 / (1 + nu[row]), min(t * stiffness[row, row], most))
    for row in range(6):
        for column in range(row + 1):
            value = (row == column) * mu[row] * (1 + MARGIN) - stiffness[row, column]
            for n in range(column):
                value -= work[row, n] * work[n, column]
            work[row, column] = value
            if column < row:
                work[column, row] = value / work[column, column]
        if work[row, row] <= 0:
            return False
    return True
