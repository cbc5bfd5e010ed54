"""Finding fields that have overflowed, or have grown beyond what their sources can drive."""

import math

import numpy as np

from daskem.kernels.formulas import Value, squared_length
from daskem.kernels.layout import ELECTRIC, Tables
from daskem.kernels.simd import column_at, fma, inline, load, spread, where_greater


@inline
def nan_if_unbounded(state: np.ndarray, tables: Tables, i: int, j: int, k: int) -> Value:
    """For a vector of nodes from level k: NaN where a field is not finite, or H is too great.

    The normal H on an outer face does not count. Nothing reads it, and under Mur's conditions it drifts.
    Those faces are where cΔt/Δ is zero for E.
    """
    n, start = tables.height, column_at(tables, i, j).start
    zero, scale = spread(state, 0.0), spread(state, tables.per_greatest_h[0])
    per_x, per_y = (
        spread(state, tables.along_x[i, ELECTRIC, 0]),
        spread(state, tables.along_y[j, ELECTRIC, 0]),
    )
    share = squared_length(
        load(state, start, k, 3 * n) * where_greater(per_x, zero, scale, zero),
        load(state, start, k, 4 * n) * where_greater(per_y, zero, scale, zero),
        load(state, start, k, 5 * n) * where_greater(load(tables.along_z, 0, k, 0), zero, scale, zero),
    )
    found = where_greater(share, spread(state, 1.0), spread(state, math.nan), share)
    for component in range(3):
        found = fma(load(state, start, k, component * n), zero, found)
    return found
