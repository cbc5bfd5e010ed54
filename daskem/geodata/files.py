"""A map's files, from any store or archive, as a path that GDAL can open."""

import gzip
import json
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

from daskem.errors import StoreError
from daskem.geodata.projection import MapError, some
from daskem.io import Location

PIECE = 32 * 2**20
"""The most bytes asked of a store at once."""

ARCHIVES = (".zip", ".kmz")
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, json.JSONDecodeError)
"""What reading a cut or damaged file raises."""

# Web servers list no folders, so the files that belong with a map are asked for by name.
_GRID = (".prj", ".hdr", ".stx", "{}.aux.xml")
_TIFF = (".tfw", ".tifw", ".wld", "{}.aux.xml", "{}.msk")
_SIDECARS = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg", ".qix"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".csv": (".csvt", ".prj"),
    ".gml": (".xsd", ".gfs"),
    ".sdat": (".sgrd", ".prj"),
    ".rst": (".rdc", ".ref"),
    ".img": (".ige", *_GRID),
    ".png": (".pgw", ".wld", "{}.aux.xml"),
    **dict.fromkeys([".tif", ".tiff"], _TIFF),
    **dict.fromkeys([".asc", ".txt", ".grd", ".xyz", ".bil", ".flt", ".dem", ".dat", ".hgt"], _GRID),
}


def suffix_of(name: str) -> str:
    """The suffix that names a file's format: ".csv" for "A.CSV.gz"."""
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def public_name(location: Location) -> str:
    """The file's name, which GDAL quotes in its errors, taken from the URL without its credentials."""
    return location.name if location.is_local else str(location).rpartition("/")[2]


@contextmanager
def local_copy(location: Location) -> Iterator[Path]:
    """The map on the local disk. One at a URL is downloaded, with its sidecar files, for the block."""
    if location.is_local:
        Path(location.url).stat()
        yield Path(location.url)
        return
    with TemporaryDirectory(prefix="daskem-map-") as folder:
        _download(location, Path(folder))
        for sidecar in sidecars(location):
            _download(sidecar, Path(folder))
        yield Path(folder, public_name(location))


def sidecars(location: Location) -> list[Location]:
    """The files beside a map that hold its projection, attributes or index."""
    name, found = PurePosixPath(location.name), []
    for ending in _SIDECARS.get(name.suffix.lower(), ()):
        for spelling in [ending, ending.upper()] if name.suffix.isupper() else [ending]:
            sidecar = location.sibling(name.stem + spelling.format(name.suffix))
            # A signed URL opens one file, and its server refuses to say whether there are others.
            with suppress(StoreError):
                found += [sidecar] if sidecar.exists() else []
    return found


def _download(location: Location, folder: Path) -> None:
    target = folder / public_name(location)
    if location.is_folder():
        target.mkdir()
        for name in location.names():
            _download(location / name, target)
        return
    size = location.size()
    with target.open("wb") as file:
        file.write(location.read() if size <= PIECE else location.read(0, PIECE))
        # A server that ignores ranges has sent everything by now.
        while file.tell() < size and (piece := location.read(file.tell(), file.tell() + PIECE)):
            file.write(piece)


def is_read_in_ranges(location: Location) -> bool:
    """Whether a file is remote, too large to fetch whole, and on a server that sends ranges."""
    return not location.is_local and location.size() > PIECE and len(location.read(0, 1)) == 1


def gdal_path(path: Path, suffixes: Collection[str], stem: str | None = None) -> str:
    """GDAL's name for the map in a plain, gzipped or zipped file.

    In a zip archive the map is the member with one of `suffixes`. `stem` chooses among several.
    """
    if path.suffix.lower() == ".gz":
        return f"/vsitar/{path}" if suffix_of(path.name) == ".tar" else f"/vsigzip/{path}"
    if path.suffix.lower() not in ARCHIVES:
        return str(path)
    try:
        with zipfile.ZipFile(path) as archive:
            members = [PurePosixPath(name) for name in archive.namelist() if "__MACOSX" not in name]
    except zipfile.BadZipFile:
        raise MapError("it is not a whole zip archive. Download it again.") from None
    members += [member.parent for member in members]  # a geodatabase is a folder
    # The best format wins, so that a table or a preview beside the map is no rival.
    for suffix in suffixes:
        if maps := sorted({member for member in members if member.suffix.lower() == suffix}):
            # Where a KMZ has other layers, its doc.kml only links to them.
            maps = [member for member in maps if member.name != "doc.kml"] or maps
            chosen = [member for member in maps if member.stem == stem] or maps
            if len(chosen) > 1:
                raise MapError(
                    f"it holds several maps: {some([member.stem for member in chosen], 20)}. Unzip it and "
                    'name one, or for buildings choose one with layer = "...".'
                )
            return f"/vsizip/{{{path}}}/{chosen[0]}"
    raise MapError(f"it holds no file that ends in {some(list(suffixes), 6)}. Unzip it and name the map.")


@contextmanager
def unpacked(path: Path, source: str) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """The bytes of the map that `gdal_path` found in a file."""
    if path.suffix.lower() in ARCHIVES:
        with zipfile.ZipFile(path) as archive, archive.open(source.rpartition("}/")[2]) as file:
            yield file
    else:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
