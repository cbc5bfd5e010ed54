"""Which points of a rectilinear set lie in the ground, and which in a building."""

import numpy as np
import shapely

from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.ragged import expand

AIR, GROUND, BUILDING = range(3)
MASK_ATTRIBUTES = {
    "long_name": "what the point lies in",
    "units": "1",
    "flag_values": [AIR, GROUND, BUILDING],
    "flag_meanings": "air ground building",
}
BESIDE = np.array([[1, 0.618, 1], [-1, -0.618, 1], [1, 0.618, -1]]) * 1e-6
"""Steps in m from a point: two above it, to either side of a wall through it, and one below it."""


def solid_mask(
    scene: Scene, x: np.ndarray, y: np.ndarray, z: np.ndarray, follows_ground: bool = False
) -> np.ndarray:
    """`AIR`, `GROUND` or `BUILDING` as uint8 over (x, y, z), for rising positions in m.

    A point on a surface is in the air, but not one where two solids meet. Later buildings win, so one made of
    air hollows out earlier ones. With `follows_ground`, z counts from the ground at each (x, y).
    """
    ground = scene.ground_height(*np.meshgrid(x, y, indexing="ij"))
    origin = ground * follows_ground
    mask, *others = (_mask_at(scene, x + dx, y + dy, z + dz, ground, origin) for dx, dy, dz in BESIDE)
    for other in others:
        mask *= other != AIR
    return mask


def _mask_at(
    scene: Scene, x: np.ndarray, y: np.ndarray, z: np.ndarray, ground: np.ndarray, origin: np.ndarray
) -> np.ndarray:
    """For points on no surface. The ground's z, and the `origin` of z, are over (x, y)."""
    mask = (z < (ground - origin)[..., None]).astype(np.uint8)
    buildings = scene.buildings
    west, south, east, north = shapely.bounds(buildings.outline).T
    i0, i1 = np.searchsorted(x, west, "right"), np.searchsorted(x, east)
    j0, j1 = np.searchsorted(y, south, "right"), np.searchsorted(y, north)
    rows, columns = (i1 - i0).clip(0), (j1 - j0).clip(0)
    building, point = expand(np.zeros_like(rows), rows * columns)
    i, j = np.divmod(point, columns[building])
    i, j = i + i0[building], j + j0[building]
    inside = shapely.contains_xy(buildings.outline[building], x[i], y[j])
    building, i, j = building[inside], i[inside], j[inside]

    base, origin = ground[i, j] * buildings.bottom_follows[building], origin[i, j]
    lowest = np.searchsorted(z, base + buildings.bottom[building] - origin)
    above = np.searchsorted(z, buildings.top[building] - origin)
    kind = np.where(buildings.material[building] == 0, AIR, BUILDING)
    for k in range(lowest.min(initial=len(z)), above.max(initial=0)):
        # The last building over each point of this level: `unique` finds the first of the reversed list.
        here = np.flatnonzero((lowest <= k) & (k < above))[::-1]
        last = here[np.unique(i[here] * len(y) + j[here], return_index=True)[1]]
        mask[i[last], j[last], k] = kind[last]
    return mask
