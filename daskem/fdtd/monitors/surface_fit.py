"""Reading E or H beside a surface by moving least squares: the `surface_equations` are fitted with

    F(r) = Σ cₙ ∇φₙ(r) + ω × r + Σ_edges ∇(a S + b S s + c T)

which has no divergence. The φₙ are the harmonic polynomials, and r counts from the point, in cells. No
polynomial follows E round a conductor's salient edge, so the basis is enriched with the two leading
potentials of each such edge nearby (see `materials.singularities`), which vanish on both its faces:

    S = ρ^ν cos νθ,    T = ρ^2ν sin 2νθ

s is the distance along the edge. The fit is linear in the grid's values, so it is solved once, for weights.
"""

import numpy as np

from daskem.fdtd.monitors.surface_equations import Equations
from daskem.kernels.caching import cached_njit, inner_njit

CURL, CUBIC, SINGULAR, EDGE_TERMS = 8, 11, 18, 3
"""Where the terms of ω, of the third degree and of the first edge begin, and how many an edge has."""
RIDGE = np.array([1e-8] * 3 + [1e-3] * 5 + [0.1] * 3 + [3.0] * 7 + [1e-6, 1.5e-3, 1e-2] * 2)
"""Tikhonov's penalty on each term: degrees 1 and 2, ω, degree 3, and then a, b and c of two edges.

It is (a value's error / the term's expected size)², and the values are empirical. In effect the equations
alone set the second degree and the edges' terms, and ω and the third degree take only what those cannot.
"""
NEAREST = 0.1
"""E is infinite on a salient edge, so it is read no nearer than this many cells."""
ANY_ORDER = {"reassoc", "contract"}
"""Lets sums be vectorised. Their order still depends only on the point's own equations."""


def fit_weights(equations: Equations, wedges: np.ndarray, is_magnetic: bool) -> np.ndarray:
    """Each equation's weights in the x, y and z of the field at its point, over (row, axis).

    `wedges` has the `nearest_edges.WEDGE` records over (point, edge).
    """
    terms = np.where(is_magnetic, CUBIC, SINGULAR + EDGE_TERMS * (wedges["order"] > 0).sum(axis=1))
    most_rows, most_places = np.diff(equations.first, axis=0).max(axis=0, initial=0)
    # Single precision is ample, and hides the last bits of each machine's arithmetic.
    weights, most = np.empty((len(equations.rows), 3), np.float32), len(RIDGE)
    scratch = np.empty((most_places, most)), np.empty((most + 1, most_rows)), np.empty((most, most + 3))
    _fit(weights, equations.first, equations.rows, equations.places, wedges, terms, *scratch)
    return weights


@cached_njit(nogil=True, error_model="numpy", fastmath=ANY_ORDER)
def _fit(
    weights: np.ndarray,
    first: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    wedges: np.ndarray,
    terms_of: np.ndarray,
    potentials: np.ndarray,
    design: np.ndarray,
    system: np.ndarray,
) -> None:
    """weights = W A (Aᵀ W A + ridge)⁻¹ G, with A the terms' integrals and G their fields at the point.

    `design` holds √W A over (term, row), and then √W. `system` holds the normal matrix, with G beside it.
    """
    for point in range(len(terms_of)):
        terms, start, origin = terms_of[point], first[point, 0], first[point, 1]
        count, own = first[point + 1, 0] - start, places[origin : first[point + 1, 1]]
        _set_harmonics(potentials, own)
        for term in range(terms):
            for axis in range(3):
                system[term, terms + axis] = term == axis
        for term in range(SINGULAR, terms, EDGE_TERMS):
            wedge = wedges[point, (term - SINGULAR) // EDGE_TERMS]
            _set_edge_potentials(potentials, own, wedge, term)
            _set_edge_fields(system, wedge, term, terms)

        for n in range(count):
            row = rows[start + n]
            design[terms, n] = np.sqrt(row.weight)
            factor, tail, head = design[terms, n] / row.length, row.tail - origin, row.head - origin
            for term in range(terms):
                design[term, n] = factor * (potentials[head, term] - potentials[tail, term])
            # ω has no potential. Its integral takes in the flux of its curl in a strip under the path.
            ax, ay, az, bx, by, bz = (
                own[tail, 0], own[tail, 1], own[tail, 2], own[head, 0], own[head, 1], own[head, 2]
            )  # fmt: skip
            design[CURL, n] = factor * (ay * bz - az * by + 2 * row.deeper * (by - ay))
            design[CURL + 1, n] = factor * (az * bx - ax * bz - 2 * row.deeper * (bx - ax))
            design[CURL + 2, n] = factor * (ax * by - ay * bx)

        for term in range(terms):
            for other in range(term, terms):
                total = RIDGE[term] * (other == term)
                for n in range(count):
                    total += design[term, n] * design[other, n]
                system[term, other] = total
        _solve(system, terms)
        for n in range(count):
            x = y = z = 0.0
            for term in range(terms):
                x += design[term, n] * system[term, terms]
                y += design[term, n] * system[term, terms + 1]
                z += design[term, n] * system[term, terms + 2]
            root = design[terms, n]
            weights[start + n, 0], weights[start + n, 1], weights[start + n, 2] = root * x, root * y, root * z


@inner_njit
def _set_harmonics(potentials: np.ndarray, places: np.ndarray) -> None:
    """The real solid harmonics of degrees 1 to 3, normalised alike within each degree, and 0 for ω."""
    root = np.sqrt(3.0)
    for n in range(len(places)):
        x, y, z = places[n, 0], places[n, 1], places[n, 2]
        across, split = x * x + y * y, x * x - y * y
        second = (root * x * y, root / 2 * split, root * x * z, root * y * z, z * z - across / 2)
        third = (
            z * (z * z - 1.5 * across),
            np.sqrt(3 / 8) * x * (4 * z * z - across),
            np.sqrt(3 / 8) * y * (4 * z * z - across),
            np.sqrt(15.0) / 2 * z * split,
            np.sqrt(15.0) * x * y * z,
            np.sqrt(5 / 8) * x * (x * x - 3 * y * y),
            np.sqrt(5 / 8) * y * (3 * x * x - y * y),
        )
        values = (x, y, z, *second, 0.0, 0.0, 0.0, *third)
        for term in range(SINGULAR):
            potentials[n, term] = values[term]


@inner_njit
def _power(u: float, v: float, order: float) -> complex:
    """(u + iv)^ν"""
    size, angle = (u * u + v * v) ** (order / 2), order * np.arctan2(v, u)
    return complex(size * np.cos(angle), size * np.sin(angle))


@inner_njit
def _set_edge_potentials(potentials: np.ndarray, places: np.ndarray, wedge: np.record, term: int) -> None:
    """S, S s and T. With ζ = ρ exp(iθ), S = Re ζ^ν and T = Im ζ^2ν."""
    last, power = (np.inf, np.inf), 0j
    for n in range(len(places)):
        u, v, s = wedge.offset[0], wedge.offset[1], 0.0
        for axis in range(3):
            u += places[n, axis] * wedge.outwards[axis]
            v += places[n, axis] * wedge.across[axis]
            s += places[n, axis] * wedge.along[axis]
        # The places in one column follow each other, and share ζ if the edge is upright.
        if u != last[0] or v != last[1]:
            last, power = (u, v), _power(u, v, wedge.order)
        potentials[n, term] = wedge.strength * power.real
        potentials[n, term + 1] = wedge.strength * power.real * s
        potentials[n, term + 2] = wedge.strength * (power * power).imag


@inner_njit
def _set_edge_fields(system: np.ndarray, wedge: np.record, term: int, column: int) -> None:
    """The gradients of S, S s and T at the point, in three columns."""
    u, v = wedge.offset[0], wedge.offset[1]
    u += max(NEAREST - np.sqrt(u * u + v * v), 0)
    power = _power(u, v, wedge.order)
    of_s = wedge.strength * wedge.order / (u * u + v * v) * power * complex(u, -v)
    of_t = 2 * power * of_s
    for axis in range(3):
        outwards, across = wedge.outwards[axis], wedge.across[axis]
        system[term, column + axis] = of_s.real * outwards - of_s.imag * across
        system[term + 1, column + axis] = wedge.strength * power.real * wedge.along[axis]
        system[term + 2, column + axis] = of_t.imag * outwards + of_t.real * across


@inner_njit
def _solve(system: np.ndarray, size: int) -> None:
    """Gaussian elimination in a positive definite matrix's upper half, for the three columns after it."""
    for pivot in range(size):
        inverse = 1 / system[pivot, pivot]
        for row in range(pivot + 1, size):
            factor = system[pivot, row] * inverse
            for column in range(np.uint64(row), np.uint64(size + 3)):
                system[row, column] -= factor * system[pivot, column]
    for row in range(size - 1, -1, -1):
        for column in range(size, size + 3):
            total = system[row, column]
            for other in range(row + 1, size):
                total -= system[row, other] * system[other, column]
            system[row, column] = total / system[row, row]
