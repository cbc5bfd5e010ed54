"""A map of heights as shaded columns in three dimensions."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from mpl_toolkits.mplot3d.proj3d import proj_transform

from daskem.plot.meshed import Image

MOST_COLUMNS = 160
"""On each axis. Of finer ones, the highest of each group is drawn."""
WALL_LIGHT = (0.62, 0.82)


class Columns(PolyCollection):
    """Faces painted from far to near by their place on the map. mplot3d would sort tall ones wrongly."""

    def __init__(self, image: Image, colours: ScalarMappable) -> None:
        super().__init__([], linewidths=0.25, rasterized=True)
        x, y, z = _coarsened(image)
        (west, south), (east, north) = (
            np.meshgrid(x[n], y[n], indexing="ij") for n in (np.s_[:-1], np.s_[1:])
        )
        raised = z > 0
        faces = [_quads([west, east, east, west], [south, south, north, north], [z] * 4)[raised]]
        paints = [colours.to_rgba(z[raised])]
        for axis, light in enumerate(WALL_LIGHT):
            walls = _walls(x, y, z) if axis == 0 else _walls(y, x, z.T)[..., [1, 0, 2]]
            faces.append(walls)
            paints.append(colours.to_rgba(walls[..., 2].max(axis=1)) * [light, light, light, 1])
        floor = _quads(x[[0, -1, -1, 0]], y[[0, 0, -1, -1]], np.zeros(4))
        self.faces = np.concatenate([floor[None], *faces])
        self.paints = np.concatenate([colours.to_rgba(np.zeros(1)), *paints])

    def do_3d_projection(self) -> float:
        axes: Any = self.axes
        towards = np.radians(axes.azim)
        nearness = self.faces[..., :2].mean(axis=1) @ [np.cos(towards), np.sin(towards)]
        nearness[0] = -np.inf
        order = nearness.argsort(kind="stable")
        across, up, _ = proj_transform(*self.faces[order].reshape(-1, 3).T, axes.M)
        self.set_verts(np.column_stack([across, up]).reshape(-1, 4, 2))  # type: ignore[arg-type]
        self.set_color(self.paints[order])
        return 0.0


def _coarsened(image: Image) -> Image:
    edges, values = [], image.values
    for axis, line in enumerate((image.across, image.up)):
        firsts = np.arange(0, len(line) - 1, -(-(len(line) - 1) // MOST_COLUMNS))
        values = np.maximum.reduceat(values, firsts, axis)
        edges.append(np.r_[line[firsts], line[-1]])
    return Image(edges[0], edges[1], values)


def _quads(*coordinates: Any) -> np.ndarray:
    """Over (..., corner, axis), from each axis's values at the four corners."""
    return np.stack([np.stack(corners, axis=-1) for corners in coordinates], axis=-1)


def _walls(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The steps between columns that are neighbours along x."""
    padded = np.pad(z, ((1, 1), (0, 0)))
    i, j = np.nonzero(np.diff(padded, axis=0))
    before, after = padded[i, j], padded[i + 1, j]
    return _quads([x[i]] * 4, [y[j], y[j + 1], y[j + 1], y[j]], [before, before, after, after])
