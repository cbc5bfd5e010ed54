"""One layer of a vector map, read in batches by GDAL or, for GeoParquet, by Arrow."""

import io
import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import shapely

from daskem.geodata import geojson
from daskem.geodata.files import (
    DAMAGE,
    gdal_path,
    is_read_in_ranges,
    local_copy,
    public_name,
    suffix_of,
    unpacked,
)
from daskem.geodata.projection import MapError, some
from daskem.io import Location
from daskem.io.range_reader import RangeReader

if TYPE_CHECKING:
    import pyarrow as pa

BATCH = 20_000
"""Features in memory at once."""

Window = tuple[float, float, float, float]
"""West, south, east and north, in a file's own coordinates."""

_ZIPPED = (".shp", ".gpkg", ".gdb", ".fgb", ".tab", ".mif", ".geojson", ".geojsonl", ".kml", ".gml", ".osm")
_ZIPPED_TEXT = (".pbf", ".json", ".csv")
_GEOMETRY_COLUMNS = "geometry,the_geom,geom,wkt,shape"
_HEADER = re.compile(rf'(^|[,;\t|])[ "]*({_GEOMETRY_COLUMNS.replace(",", "|")})[ "]*[,;\t|\r\n]', re.I)
_POLYGON = re.compile(r"polygon[ zm]*\(\s*\(", re.I)
# By default GDAL takes a closed way that is only a building:part for a line, and assembles every road.
_OSM_CONFIGURATION = """closed_ways_are_polygons=building,building:part,man_made
tags_format=json
attribute_name_laundering=yes
[points]
osm_id=yes
[multipolygons]
osm_id=yes
attributes=building,building:part,man_made
"""
_OSM_FILTER = "building IS NOT NULL OR building_part IS NOT NULL OR man_made IS NOT NULL"


class Batch(NamedTuple):
    """Some features of a layer."""

    shapes: np.ndarray
    """Shapely geometries, or None, in the file's coordinates."""
    rows: Callable[[np.ndarray], list[dict[str, Any]]]
    """The attributes of some of them. They cost more than the shapes, so only those needed are made."""
    numbers: np.ndarray
    """Each feature's place in the file, from 1, or its FID where the file is read through an index."""
    keys: list[str]
    crs: str | None


class Layer(NamedTuple):
    batches: Callable[[Window | None], Iterator[Batch]]
    """Reads from the start. An indexed layer skips most features that are outside the window."""
    indexed_count: int | None = None
    """The number of features, if the layer is indexed."""


@contextmanager
def open_layer(location: Location, name: str | None) -> Iterator[Layer]:
    """The layer `name`, or the only one of polygons. A library's errors in the block become `MapError`."""
    with ExitStack() as stack:
        if parts := _parquet_parts(location):
            yield stack.enter_context(_open_parquet(parts))
            return
        import pyogrio

        # GDAL warns of what it repairs, and of options that are for other formats.
        stack.enter_context(warnings.catch_warnings(action="ignore", category=RuntimeWarning))
        path = stack.enter_context(local_copy(location))
        source = gdal_path(path, _ZIPPED + _ZIPPED_TEXT, name)
        try:
            yield _open_gdal(pyogrio, path, source, name, stack)
        except UnicodeDecodeError:
            raise MapError("it is not UTF-8 text. Save it as UTF-8.") from None
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, *DAMAGE) as error:
            cause = re.sub(r"[^\s']*" + re.escape(str(path.parent)) + "/?|; It might help.*", "", str(error))
            raise MapError(
                f"it cannot be read as a map ({cause.rstrip('.'):.200}). Download it again, or save it as a "
                "GeoPackage or a GeoJSON FeatureCollection in UTF-8. Keep a Shapefile's .shx, .dbf and .prj "
                "beside it."
            ) from None


def _open_gdal(pyogrio: Any, path: Path, source: str, name: str | None, stack: ExitStack) -> Layer:
    # GDAL parses all of a GeoJSON whenever it opens one, so it is not asked for its layers.
    if text := geojson.survey(path, source):
        return Layer(lambda _: _checked(_stream(pyogrio, text.source), text))
    if suffix_of(source) in (".csv", ".tsv"):
        table, outlines = _survey_table(path, source)
        return Layer(lambda _: _table(pyogrio, table, outlines))
    layers = dict(pyogrio.list_layers(source))
    if "other_relations" in layers:
        configuration = Path(stack.enter_context(TemporaryDirectory(prefix="daskem-map-")), "osmconf.ini")
        configuration.write_text(_OSM_CONFIGURATION)
        # GDAL's faster index needs nodes in the order of their ids, which PBF extracts have and XML may not.
        options = {"CONFIG_FILE": configuration, "USE_CUSTOM_INDEXING": suffix_of(source) == ".pbf"}
        return Layer(lambda _: _osm(pyogrio, source, options))

    shaped = [layer for layer, kind in layers.items() if kind]
    likely = [layer for layer in shaped if not layers[layer].startswith(("Point", "MultiPoint"))] or shaped
    if name not in shaped and (name or len(likely) != 1):
        raise MapError(f'its layers of shapes are [{some(shaped, 20)}]. Choose one with layer = "...".')
    total = pyogrio.read_info(source, layer=name or likely[0], force_feature_count=True)["features"]
    return Layer(partial(_pages, pyogrio, source, name or likely[0]), total)


def _survey_table(path: Path, source: str) -> tuple[str, int]:
    """GDAL's name for a table less any titles above its header, and how many of its lines hold a polygon."""
    start = position = outlines = 0
    with unpacked(path, source) as file:
        for line in io.TextIOWrapper(file, "latin-1", newline=""):  # a character for each byte
            outlines += bool(_POLYGON.search(line))
            if not outlines and _HEADER.search(line):
                start = position
            position += len(line)
    return f"CSV:/vsisubfile/{start}_,{source}" if start else source, outlines


def _table(pyogrio: Any, source: str, outlines: int) -> Iterator[Batch]:
    """GDAL passes over a damaged row, or leaves it without a geometry, so the outlines are counted."""
    lost = []
    for batch in _stream(pyogrio, source, GEOM_POSSIBLE_NAMES=_GEOMETRY_COLUMNS, KEEP_GEOM_COLUMNS=False):
        is_lost = shapely.is_missing(batch.shapes)
        lost += batch.numbers[is_lost][:1].tolist()
        outlines -= int((~is_lost).sum())
        yield batch
    if outlines > 0:
        place = f"Row {lost[0]} is the first without one" if lost else "It may be cut short"
        raise MapError(
            f"{outlines:,} of its polygons cannot be read. {place}. Download it again, or give each row "
            'all its cells, with its outline in quotes as "POLYGON ((...))".'
        )


def _pages(pyogrio: Any, source: str, layer: str, window: Window | None) -> Iterator[Batch]:
    """Unlike an Arrow stream, `raw.read` turns arcs into lines and decodes old Shapefiles' text."""
    for start in count(0, BATCH):
        about, ids, wkb, columns = pyogrio.raw.read(
            source,
            layer=layer,
            force_2d=True,
            return_fids=True,
            datetime_as_string=True,
            **({"bbox": window} if window else {"skip_features": start, "max_features": BATCH}),
        )
        table = {"id": ids} | dict(zip(about["fields"], columns, strict=True))
        numbers = ids if window else start + 1 + np.arange(len(ids))
        yield Batch(_shapes(wkb), partial(_rows_of_columns, table), numbers, list(table), about["crs"])
        if window or len(ids) < BATCH:
            return


def _rows_of_columns(table: dict[str, np.ndarray], which: np.ndarray) -> list[dict[str, Any]]:
    rows = zip(*(column[which].tolist() for column in table.values()), strict=True)
    return [dict(zip(table, row, strict=True)) for row in rows]


def _stream(pyogrio: Any, source: str, **options: Any) -> Iterator[Batch]:
    """One pass over a format that has no index."""
    with pyogrio.raw.open_arrow(source, use_pyarrow=True, batch_size=BATCH, return_fids=True, **options) as (
        about,
        reader,
    ):
        geometry, start = about["geometry_name"] or "wkb_geometry", 0
        if not about["geometry_type"]:
            raise MapError(
                f"it has no column of outlines among {some(list(about['fields']), 10):.200}. Give a table "
                'whose header names its columns, with well-known text (WKT) under "geometry".'
            )
        for table in reader:
            yield _arrow_batch(table, geometry, start, about["crs"])
            start += len(table)


def _arrow_batch(table: "pa.RecordBatch", geometry: str, start: int, crs: str | None) -> Batch:
    shapes = _shapes(table[geometry].to_numpy(zero_copy_only=False))
    table = table.select([n for n, key in enumerate(table.schema.names) if key != geometry])
    numbers = start + 1 + np.arange(len(shapes))
    return Batch(shapes, lambda which: table.take(which).to_pylist(), numbers, table.schema.names, crs)


def _shapes(wkb: np.ndarray) -> np.ndarray:
    return shapely.from_wkb(wkb, on_invalid="fix")


def _osm(pyogrio: Any, source: str, options: dict[str, Any]) -> Iterator[Batch]:
    # An Arrow stream ends quietly where a file is cut, but `raw.read` raises. Points are the cheapest layer.
    pyogrio.raw.read(source, layer="points", where="osm_id IS NULL", **options)
    is_empty = True
    for batch in _stream(pyogrio, source, layer="multipolygons", where=_OSM_FILTER, **options):
        is_empty = False
        yield batch
    if is_empty:
        raise MapError(
            "it holds no building with all its nodes. OpenStreetMap XML must list nodes before ways: end an "
            'Overpass query with "(._;>;); out;", or export it as GeoJSON.'
        )


def _checked(batches: Iterator[Batch], text: geojson.Survey) -> Iterator[Batch]:
    """A GeoJSON's batches, with a last one of the features in which GDAL found no geometry."""
    numbers, rows, total, last = [], [], 0, None
    for last in batches:
        lost = shapely.get_num_coordinates(last.shapes) == 0
        numbers += last.numbers[lost].tolist()
        rows += last.rows(np.flatnonzero(lost))
        total += len(lost)
        yield _subset(last, np.flatnonzero(~lost))
    shapes = geojson.recover(text, total, numbers)
    if last and numbers:
        yield last._replace(
            shapes=shapes, rows=lambda which: [rows[n] for n in which], numbers=np.array(numbers)
        )


def _subset(batch: Batch, kept: np.ndarray) -> Batch:
    return batch._replace(
        shapes=batch.shapes[kept], rows=lambda which: batch.rows(kept[which]), numbers=batch.numbers[kept]
    )


def _parquet_parts(location: Location) -> list[Location]:
    """The file if it is Parquet, or those in a folder and its subfolders, as Overture lays them out."""
    suffix = suffix_of(public_name(location))
    if suffix != ".gdb" and location.is_folder():
        names = [name for name in location.names() if not name.startswith((".", "_"))]
        return [part for name in names for part in _parquet_parts(location / name)]
    return [location] if suffix in (".parquet", ".geoparquet", ".gpq", ".pq") else []


@contextmanager
def _open_parquet(parts: list[Location]) -> Iterator[Layer]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def batches(window: Window | None) -> Iterator[Batch]:
        start = 0
        systems: set[str | None] = set()
        for file in files:
            geometry, crs, covering = _geoparquet_metadata(file)
            if len(systems := systems | {crs}) > 1:
                raise MapError("its files are in different projections. Give each its own [[buildings]].")
            for n in range(file.num_row_groups):
                group, at = file.metadata.row_group(n), start
                start += group.num_rows
                if window is None or _may_touch(group, covering, window):
                    for table in file.iter_batches(BATCH, row_groups=[n]):
                        yield _arrow_batch(table, geometry, at, crs)
                        at += len(table)

    with ExitStack() as stack:
        sources = [
            RangeReader(p) if is_read_in_ranges(p) else stack.enter_context(local_copy(p)) for p in parts
        ]
        try:
            files = [stack.enter_context(pq.ParquetFile(source)) for source in sources]
            yield Layer(batches, sum(file.metadata.num_rows for file in files))
        except pa.ArrowException as error:
            raise MapError(f"it cannot be read as GeoParquet ({error!s:.200}). Download it again.") from None


def _geoparquet_metadata(file: Any) -> tuple[str, str | None, dict[str, list[str]]]:
    """The column of outlines, its coordinate system, and the columns that hold each outline's bounds."""
    about = json.loads((file.metadata.metadata or {}).get(b"geo", "{}"))
    geometry, schema = about.get("primary_column", "geometry"), file.schema_arrow
    column = about.get("columns", {}).get(geometry, {})
    kind = schema.field(geometry).type if geometry in schema.names else None
    if "binary" not in str(getattr(kind, "storage_type", kind)):
        raise MapError(
            f'it has no column "{geometry}" of well-known binary. Save it as GeoParquet with WKB geometry.'
        )
    crs = column.get("crs")
    covering = column.get("covering", {}).get("bbox") or {
        side: ["bbox", side] for side in ("xmin", "ymin", "xmax", "ymax")
    }
    return geometry, json.dumps(crs) if isinstance(crs, dict) else crs, covering


def _may_touch(group: Any, covering: dict[str, list[str]], window: Window) -> bool:
    """Whether a row group's statistics allow an outline in the window."""
    columns = map(group.column, range(group.num_columns))
    known = {c.path_in_schema: c.statistics for c in columns if c.statistics and c.statistics.has_min_max}
    west, south, east, north = (
        known.get(".".join(covering[side])) for side in ("xmin", "ymin", "xmax", "ymax")
    )
    if west is None or south is None or east is None or north is None:
        return True
    return (
        west.min <= window[2] and south.min <= window[3] and east.max >= window[0] and north.max >= window[1]
    )
