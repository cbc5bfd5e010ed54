"""A scene as the solver has it, read from the media of a few columns at a time."""

from typing import NamedTuple

import numpy as np

from daskem.constants import EPS0
from daskem.fdtd.geometry.voxelize import voxelize
from daskem.fdtd.grid.places import in_cells
from daskem.fdtd.grid.yee import Axis, Region
from daskem.fdtd.materials.media import Media
from daskem.fdtd.model import Model
from daskem.fdtd.wires.network import Network

FREQUENCY = 1e6
STRIP_NODES = 2_000_000
MOST_POINTS = 1500
"""On each axis of a plan. A finer grid has every nth column shown."""


class Image(NamedTuple):
    across: np.ndarray
    """The edges of its cells in m."""
    up: np.ndarray
    values: np.ndarray
    """Over (across, up)."""


def heights(model: Model) -> Image:
    """The height in m of the highest ground or building in each column of nodes."""
    grid = model.grid
    (i, across), (j, up) = (_columns(axis, MOST_POINTS) for axis in (grid.x, grid.y))
    rows = max(STRIP_NODES // ((j.stop - j.start) * len(grid.z.nodes)), 1) if i.step == 1 else 1
    strips = []
    for first in i[::rows]:
        # Not `model.media`: the thin-wire correction round wires would pass for walls.
        media = voxelize(model.scene, grid, Region(first, min(first + rows, i.stop), j.start, j.stop))
        strips.append(_tops(model, media)[media.profile[:, :: j.step]])
    return Image(across, up, np.concatenate(strips))


def _columns(axis: Axis, most: int | None = None) -> tuple[range, np.ndarray]:
    """The nodes inside the CPML, and the edges of the cells round them."""
    inner = range(axis.inner.start, axis.inner.stop + 1)
    chosen = inner[:: -(-len(inner) // (most or len(inner)))]
    nodes = axis.nodes[chosen]
    return chosen, np.r_[nodes[0], (nodes[:-1] + nodes[1:]) / 2, axis.nodes[inner[-1]]]


def _tops(model: Model, media: Media) -> np.ndarray:
    """Of each profile. An upright edge is solid if it has half of the weakest material's contrast."""
    z, table = model.grid.z, model.scene.materials
    eps_r, sigma = (values[:, 2, : z.inner.stop] for values in (media.eps_r, media.sigma))
    conducts = table.sigma > 0
    least_sigma = table.sigma[conducts].min(initial=np.inf)
    least_eps = table.eps_r[~conducts & (table.eps_r > 1)].min(initial=np.inf)
    is_solid = (sigma >= least_sigma / 2) | (eps_r >= (1 + least_eps) / 2)
    above = (is_solid * np.arange(1, z.inner.stop + 1)).max(axis=1)
    # The edge that holds a roof is matter and air in series, so its permittivity tells the share of each.
    roof = above.clip(max=z.inner.stop - 1)
    share = (1 - 1 / eps_r[np.arange(len(roof)), roof]) * (above == roof)
    return (z.nodes[above] + share * z.sizes[roof] * ((z.nodes[above] > 0) | (model.scene.relief > 0))).clip(
        0
    )


def permittivity(model: Model, axis: int, at: float) -> tuple[Image, float]:
    """|eps_r| at `FREQUENCY` on the upright edges of the plane of nodes nearest to `at`, and its place."""
    grid = model.grid
    node = int(abs(grid.axes[axis].nodes - at).argmin())
    along, across = _columns(grid.axes[1 - axis])
    spans = [(node, node + 1), (along.start, along.stop)][:: 1 - 2 * axis]
    media, s = model.media(Region(*spans[0], *spans[1])), 2j * np.pi * FREQUENCY
    shapes = [1 / (1 + s * time) if time < np.inf else s**-2 for time in model.pole_times]
    poles = np.einsum("pnk,n->pk", media.delta_eps[:, :, 2], np.array(shapes))
    lossless = media.eps_r[:, 2] + poles
    sizes = np.hypot(lossless.real, media.sigma[:, 2] / (s.imag * EPS0) - lossless.imag)
    inner = grid.z.inner
    image = Image(across, grid.z.nodes[inner.start : inner.stop + 1], sizes[media.profile.ravel(), inner])
    return image, float(grid.axes[axis].nodes[node])


def line_spans(model: Model) -> np.ndarray:
    """The ends in m of the spans of the overhead lines that are not meshed, over (span, end, axis)."""
    routes = model.choice.routes if model.choice else ()
    hung = (route.points(route.supports.clip(0, route.length)) for route in routes)
    return np.concatenate(
        [np.empty((0, 2, 3)), *(np.stack([at[:-1], at[1:]], axis=2).reshape(-1, 2, 3) for at in hung)]
    )


def wire_segments(model: Model) -> np.ndarray:
    """The ends in m of the wires' segments inside the CPML, over (segment, end, axis)."""
    if not model.on_grid.wires:
        return np.empty((0, 2, 3))
    ends = np.stack(Network(model.on_grid, model.scene, model.grid).segments[:2], axis=1)
    places, inner = in_cells(model.grid, ends).round(6), [axis.inner for axis in model.grid.axes]
    within = (places >= [cells.start for cells in inner]) & (places <= [cells.stop for cells in inner])
    return ends[within.all(axis=(1, 2))]
