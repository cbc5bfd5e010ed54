"""A snapshot through time, as a GIF."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba_array
from PIL import Image

from daskem.errors import DaskemError
from daskem.io import Location
from daskem.plot.maps import caption, draw_plane, field_scale, panels, scale_end, variable
from daskem.plot.scales import Kind, reach
from daskem.plot.selection import Quantity, Setting, choose, on_plane, stored_map
from daskem.plot.style import CHANNEL, WIRE, Target, checked_suffix, figure_of

MOST_FRAMES = 300
SCALE_FRAMES = 8
MOST_FPS = 50


def animate(
    results: xr.DataTree,
    target: Target,
    snapshot: str | None = None,
    field: str | None = None,
    *,
    x: Quantity = None,
    y: Quantity = None,
    z: Quantity = None,
    scale: Kind = "log",
    limit: Quantity = None,
    fps: float = 10,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Write what `field` shows, at each stored time and on one scale, to a ``.gif`` at a path or URL.

    Of more than 300 times, every nth is taken.
    """
    target = Location(target, storage_options)
    checked_suffix(target, (".gif",))
    if not 0.1 <= fps <= MOST_FPS:
        raise DaskemError(f"fps = {fps}: a GIF plays 0.1 to {MOST_FPS} frames a second.")
    data = on_plane(stored_map(results, "snapshots", snapshot), x=x, y=y, z=z)
    frames = variable(data, field or choose(None, data, "field"))
    if "time" not in frames.coords:
        raise DaskemError(f'field: "{field}" does not change with time. Draw it with plot.field.')
    frames = _thinned(frames, MOST_FRAMES)
    images = _images(results, frames, scale, limit)
    with target.writing() as path:
        next(images).save(path, "GIF", save_all=True, append_images=images, duration=1000 / fps, loop=0)


def _thinned(frames: xr.DataArray, most: int) -> xr.DataArray:
    """Every nth, ending with the last."""
    stride = -(-len(frames.time) // most)
    return frames.isel(time=slice((len(frames.time) - 1) % stride, None, stride))


def _images(results: xr.DataTree, frames: xr.DataArray, kind: Kind, limit: Quantity) -> Iterator[Image.Image]:
    sample = _thinned(frames, SCALE_FRAMES).values
    top = scale_end(frames, max(reach(frame, kind) for frame in sample), limit)
    scale, [ax] = field_scale(frames, sample, top, kind), panels(1)
    mesh = draw_plane(ax, frames.isel(time=0), scale, Setting.of(results))
    scale.add_bar([ax])
    figure = figure_of(ax)
    canvas, palette = FigureCanvasAgg(figure), _palette(scale.colours)
    canvas.draw()
    figure.set_layout_engine("none")  # or the axes would shake as the title changes
    for frame in frames.transpose("time", ...):
        mesh.set_array(frame.values)
        ax.title.set_text(caption(frame))
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        yield image.quantize(palette=palette, dither=Image.Dither.NONE)


def _palette(colours: str) -> Image.Image:
    """One for all frames, or the bar would flicker. A GIF has 256 colours."""
    entries = [colormaps[name](np.linspace(0, 1, count)) for name, count in [(colours, 222), ("gray", 32)]]
    rgb = np.concatenate([*entries, to_rgba_array([CHANNEL, WIRE])])[:, :3]
    palette = Image.new("P", (1, 1))
    palette.putpalette((255 * rgb).round().astype(np.uint8).tobytes())
    return palette
