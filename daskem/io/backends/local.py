"""Disks that this machine has mounted, network file systems included."""

import errno
import functools
import os
import shutil
import stat
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import fsspec

from daskem.io.backends.base import Backend, Content, partial_name
from daskem.threads import SMALL_FILES_AT_ONCE, for_each

P = ParamSpec("P")
T = TypeVar("T")

PAUSES = (0.01, 0.1, 0.3, 1.0, 2.0)  # s, before each further try
_WINDOWS_FILE_IS_OPEN = (5, 32)  # ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION
_WRITE_BACK = ThreadPoolExecutor(2, "daskem-sync")


def _retried(operation: Callable[P, T]) -> Callable[P, T]:
    """Repeat an operation that met another process's work on the same file.

    On NFS, a file that another machine has replaced gives ESTALE until its path is looked up again. Windows
    neither replaces nor deletes a file while it is being read.
    """

    @functools.wraps(operation)
    def retried(*arguments: P.args, **keywords: P.kwargs) -> T:
        for pause in PAUSES:
            try:
                return operation(*arguments, **keywords)
            except OSError as error:
                if error.errno != errno.ESTALE and getattr(error, "winerror", 0) not in _WINDOWS_FILE_IS_OPEN:
                    raise
            time.sleep(pause)
        return operation(*arguments, **keywords)

    return retried


class LocalDisk(Backend):
    """Calls the system directly, since fsspec takes brackets in a path for a pattern.

    A write syncs the file, then renames it, then syncs its folder. So files survive a power cut in the order
    in which they were written: no manifest outlives its data. With `syncs_later`, a write only starts its way
    to the disk, so that the caller computes meanwhile, and `sync_tree` must follow.
    """

    def __init__(self, *, syncs_later: bool = False) -> None:
        self._syncs_later = syncs_later

    def open_filesystem(self) -> fsspec.AbstractFileSystem:
        return fsspec.filesystem("file")

    @_retried
    def info(self, path: str) -> dict[str, Any]:
        # No inode number: machines that mount one file system need not agree on it.
        status = Path(path).stat()
        kind = "directory" if stat.S_ISDIR(status.st_mode) else "file"
        return {"size": status.st_size, "type": kind, "mtime": status.st_mtime_ns}

    @_retried
    def names(self, path: str) -> list[str]:
        return [child.name for child in Path(path).iterdir()]

    @_retried
    def read(self, path: str, start: int, stop: int | None) -> bytes:
        with Path(path).open("rb") as file:
            if (start, stop) == (0, None):
                return file.read()
            wanted = range(file.seek(0, os.SEEK_END))[start:stop]
            file.seek(wanted.start)
            return file.read(len(wanted))

    @_retried
    def write(self, path: str, content: Content) -> None:
        self.make_folder(Path(path).parent)
        partial = Path(path).with_name(partial_name())
        try:
            self.put(str(partial), content)
            # The system's own time stamps advance in ticks of milliseconds, too coarse to tell writes apart.
            with suppress(OSError):
                os.utime(partial, ns=(time.time_ns(),) * 2)
            self.move(partial, Path(path))
        except BaseException:
            with suppress(OSError):
                partial.unlink()
            raise

    @_retried
    def remove(self, path: str) -> None:
        if Path(path).is_dir() and not Path(path).is_symlink():
            shutil.rmtree(path)
        else:
            Path(path).unlink()

    def cancel_changes(self, path: str) -> None:
        """A system call does not outlive its process, so there is nothing to cancel."""

    def put(self, path: str, content: Content) -> None:
        """Fill a file in place."""
        if isinstance(content, Path):
            shutil.copyfile(content, path)
        else:
            Path(path).write_bytes(content)

    @_retried
    def move(self, source: Path, target: Path) -> None:
        """Rename a file over another, durably."""
        if self._syncs_later:
            source.replace(target)
            _WRITE_BACK.submit(_start_write_back, target)
        else:
            _sync_file(source)
            source.replace(target)
            _sync_folder(target.parent)

    @_retried
    def sync_tree(self, path: str) -> None:
        """Wait until all in a folder is on the disk."""
        top = Path(path)

        def sync(found: Path) -> None:
            # The partial file of a repeated task may be gone, and the folders above may not be ours.
            with suppress(FileNotFoundError if found.is_relative_to(top) else OSError):
                (_sync_folder if found.is_dir() else _sync_file)(found)

        # Any folder above may be new too. Syncs that wait together share one flush of the disk.
        for_each(sync, [*top.rglob("*"), top, *top.parents], SMALL_FILES_AT_ONCE)

    def make_folder(self, folder: Path) -> None:
        """Create a folder and those above it, durably."""
        if not folder.is_dir() and folder != folder.parent:
            self.make_folder(folder.parent)
            folder.mkdir(exist_ok=True)
            if not self._syncs_later:
                _sync_folder(folder.parent)


def _start_write_back(file: Path) -> None:
    """A hint, which makes Linux start writing. A sync here would take a write's error from `sync_tree`."""
    with file.open("rb") as opened:
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network and FUSE mounts have no fsync
            raise
    finally:
        os.close(descriptor)


def _sync_file(file: Path) -> None:
    _sync(file, os.O_RDWR if os.name == "nt" else os.O_RDONLY)


def _sync_folder(folder: Path) -> None:
    with suppress(PermissionError):  # Windows opens no folder, and POSIX none that we may not list
        _sync(folder, os.O_RDONLY)
