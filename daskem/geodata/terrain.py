"""Ground heights from any raster that GDAL reads, resampled over the domain."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from daskem.errors import import_extra
from daskem.geodata.files import (
    DAMAGE,
    gdal_path,
    is_read_in_ranges,
    local_copy,
    public_name,
    sidecars,
    unpacked,
)
from daskem.geodata.projection import GIVE_CRS, MapError, Site, parse_crs, some, transform
from daskem.geodata.units import GIVE_UNIT, metres_in, unstated_unit, vertical_unit
from daskem.io import Location
from daskem.io.range_reader import RangeReader
from daskem.scenario import Terrain

if TYPE_CHECKING:
    from pyproj import CRS

MOST_POINTS = 2048
"""On each axis of the resampled surface."""
LOWEST, HIGHEST = -500, 9000
"""Heights in m beyond those of any land mark missing data, whether or not the file says so."""
MOST_MISSING = 0.5
_PLANE = "EPSG:3857"
"""Stands for local metres on both sides of a resampling, which needs some projection."""
_ZIPPED = (".tif", ".tiff", ".hgt", ".img", ".asc", ".flt", ".bil", ".dem", ".dt2", ".dt1", ".nc", ".xyz")
_DATUM = re.compile(r"\s+(above .*|a\.?m?\.?s\.?l\.?|\(?(navd|ngvd|egm).*)$", re.IGNORECASE)


class Surface(NamedTuple):
    """Ground heights at evenly spaced points that span the domain. The lowest is at z = 0."""

    heights: np.ndarray
    """In m, over (x, y)."""
    half_size: np.ndarray
    """Half the domain's extent in x and y."""

    def height(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        heights = self.heights
        (i, u), (j, v) = (
            _cell_and_offset((np.asarray(at, float) / half + 1) / 2, points - 1)
            for at, half, points in zip((x, y), self.half_size, heights.shape, strict=True)
        )
        south = heights[i, j] + u * (heights[i + 1, j] - heights[i, j])
        north = heights[i, j + 1] + u * (heights[i + 1, j + 1] - heights[i, j + 1])
        return south + v * (north - south)


def _cell_and_offset(part: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    at = np.clip(part, 0, 1) * cells
    cell = np.minimum(at.astype(int), cells - 1)
    return cell, at - cell


def read_terrain(terrain: Terrain, site: Site, spacing: float) -> tuple[Surface, tuple[str, ...]]:
    """The surface at points about `spacing` metres apart, and notes for the plan."""
    with _opened(Location(terrain.file)) as file:
        heights, missing = _resampled(file, terrain, site, spacing)

    notes = [f"gaps over {100 * missing:.2g}% of the domain were filled from their edges."] if missing else []
    low, high = heights.min(), heights.max()
    notes.append(f"z = 0 is the lowest ground, at {low:.1f} m. The domain's top rises by {high - low:.1f} m.")
    # To the millimetre, so that level ground is exactly level.
    return Surface(np.round(heights - low, 3).T.copy(), site.half_size), tuple(notes)


@contextmanager
def _opened(location: Location) -> Iterator[Any]:
    """The raster as a rasterio dataset. A large GeoTIFF at a URL is read in ranges, and not downloaded."""
    rasterio = import_extra("rasterio", "geo")

    def open_remote(path: str, mode: str = "rb") -> io.BufferedReader:
        if (name := PurePosixPath(path).name) not in remote:
            raise FileNotFoundError(name)
        return io.BufferedReader(RangeReader(remote[name]), 2**18)

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=UserWarning))
        # Without this GDAL drops the vertical system, and so the unit, of a GeoTIFF of version 1.0.
        stack.enter_context(rasterio.Env(GTIFF_REPORT_COMPD_CS=True))
        if public_name(location).lower().endswith((".tif", ".tiff")) and is_read_in_ranges(location):
            remote = {public_name(file): file for file in [location, *sidecars(location)]}
            path, opener, local = public_name(location), open_remote, None
        else:
            local = stack.enter_context(local_copy(location))
            path, opener = gdal_path(local, _ZIPPED), None
        try:
            file = stack.enter_context(rasterio.open(path, opener=opener))
            if local and file.driver in ("AAIGrid", "XYZ") and not path.startswith("/vsitar/"):
                with unpacked(local, path) as data:
                    _check_numbers(io.TextIOWrapper(data, "utf-8-sig", "replace"), file)
            yield file
        except (rasterio.errors.RasterioIOError, *DAMAGE) as error:
            cause = str(error.__cause__ or error).replace(path, public_name(location)).rstrip(".")
            raise MapError(
                f"it cannot be read as a GeoTIFF or another grid of heights ({cause:.200}). "
                "Download it again, or save it as one band of heights."
            ) from None


def _check_numbers(lines: Iterable[str], file: Any) -> None:
    """In a text grid GDAL reads any word as a height of 0, and does not count the heights."""
    is_xyz, count = file.driver == "XYZ", 0
    for number, line in enumerate(lines, 1):
        cells = re.split(r"[\s,;]+", line.strip())[:3] if is_xyz else line.replace(",", ".").split()
        try:
            count += len([float(cell) for cell in cells if cell not in ("", "null", "\x1a")])
        except ValueError as error:
            if count or line.lstrip()[0] in "+-.0123456789":  # below the header
                raise MapError(
                    f"line {number}: {str(error).partition(': ')[2]:.40} is not a number. "
                    "Correct it, or write -9999 for a missing height."
                ) from None
    if not is_xyz and count != file.width * file.height:
        raise MapError(
            f"it holds {count:,} heights, but its header states {file.height:,} rows of {file.width:,}. "
            "Download it again, or correct the header."
        )


def _height_unit(file: Any, terrain: Terrain, crs: "CRS | None") -> float:
    """The height in m of one stored unit, from the scenario, the band or the vertical axis."""
    import pyproj

    axis = vertical_unit(crs) or vertical_unit(file.crs and pyproj.CRS(file.crs.to_wkt()))
    tags = {key.casefold(): value for key, value in (file.tags() | file.tags(1)).items()}
    name = terrain.height_unit or file.units[0] or tags.get("units") or tags.get("unit")
    if not name:
        return axis or unstated_unit(crs)
    if not (size := metres_in(_DATUM.sub("", name))):
        raise MapError(f'its heights are in "{name:.40}", which is no known unit of length. {GIVE_UNIT}')
    # The two feet differ by 2 parts in a million.
    if axis and not terrain.height_unit and not math.isclose(size, abs(axis), rel_tol=1e-5):
        found = f'its band is in "{name:.40}", but its vertical axis is in units of {abs(axis):.4g} m'
        raise MapError(f"{found}. {GIVE_UNIT}")
    return math.copysign(size, axis or 1)


def _resampled(file: Any, terrain: Terrain, site: Site, spacing: float) -> tuple[np.ndarray, float]:
    """Heights in m over (y, x), rising north and east, and the share of pixels that the file lacks."""
    from rasterio.transform import Affine
    from rasterio.warp import Resampling, reproject

    if not file.count:
        names = some([name.rpartition(":")[2] for name in file.subdatasets], 10)
        raise MapError(f"it holds several grids: {names}. Save the heights as a file of their own.")
    if file.colorinterp[0].name == "palette":
        raise MapError("its pixels are colours, like a picture's. Give a file with one band of heights.")
    if file.count > 2:
        raise MapError(f"it has {file.count} bands, like a picture. Give a file with one band of heights.")
    if file.transform.is_identity:
        raise MapError("it does not say where its pixels lie. Save it as a GeoTIFF with its position.")
    if not (terrain.crs or file.crs):
        raise MapError(f"it names no projection. {GIVE_CRS}")
    crs = parse_crs(terrain.crs or file.crs.to_wkt())
    to_map = np.reshape(file.transform, (3, 3))[:2]
    middle = to_map @ [file.width / 2, file.height / 2, 1]
    source, local = (_PLANE, _PLANE) if crs is None else (crs.to_wkt(), site.settle_on(middle, crs))

    pixels = np.linalg.solve(to_map[:, :2], (transform(site.lattice(), local, source) - to_map[:, 2]).T).T
    if not ((pixels > -0.5) & (pixels < [file.width + 0.5, file.height + 0.5])).all():
        raise MapError(f"it does not cover the whole domain. {site.how_far(middle, crs)}")
    heights, within = _window(file, pixels, _height_unit(file, terrain, crs))

    cells = np.minimum(np.ceil(2 * site.half_size / spacing).astype(int), MOST_POINTS)
    step = 2 * site.half_size / cells
    west, south = -site.half_size - step / 2
    resampled = np.empty(cells[::-1] + 1)
    reproject(
        # One more pixel all round, for a domain that ends on the file's very edge.
        np.pad(_filled(heights), 1, mode="edge"),
        resampled,
        src_transform=Affine(*(to_map @ within @ [[1, 0, -1], [0, 1, -1], [0, 0, 1]]).ravel()),
        src_crs=source,
        dst_transform=Affine(step[0], 0, west, 0, step[1], south),
        dst_crs=local,
        resampling=Resampling.bilinear,
    )
    return resampled, float(np.isnan(heights).mean())


def _filled(heights: np.ndarray) -> np.ndarray:
    from rasterio.fill import fillnodata

    missing = np.isnan(heights)
    if missing.mean() > MOST_MISSING:
        raise MapError(
            f"it has no heights for {missing.mean():.0%} of the domain, or none between {LOWEST} and "
            f"{HIGHEST} m. Move domain.origin, fill the gaps, or check height_unit."
        )
    if not missing.any():
        return heights
    return fillnodata(np.nan_to_num(heights), ~missing, sum(heights.shape), smoothing_iterations=10)


def _window(file: Any, pixels: np.ndarray, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Heights in m around some (column, row) positions, thinned if very many, and where they lie."""
    left, top = np.maximum(pixels.min(axis=0).astype(int) - 2, 0).tolist()
    right, bottom = np.minimum(pixels.max(axis=0).astype(int) + 3, [file.width, file.height]).tolist()
    thinning = math.ceil(max(right - left, bottom - top) / (2 * MOST_POINTS))
    shape = math.ceil((bottom - top) / thinning), math.ceil((right - left) / thinning)
    if file.driver in ("AAIGrid", "GRASSASCIIGrid"):
        # GDAL seeks a row beyond the end of a cut text grid for ever, but fails at once if it reads in order.
        file.read(1, window=((0, bottom), (0, 1)))
    stored = file.read(1, window=((top, bottom), (left, right)), out_shape=shape, masked=True)
    heights = (stored.astype(float).filled(np.nan) * file.scales[0] + file.offsets[0]) * unit
    heights[(heights < LOWEST) | (heights > HIGHEST)] = np.nan
    wide, tall = (right - left) / shape[1], (bottom - top) / shape[0]
    return heights, np.array([[wide, 0, left], [0, tall, top], [0, 0, 1]])
