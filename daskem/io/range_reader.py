"""A file on any store as a seekable file object, for libraries that read only parts of it."""

import io
from functools import cache
from typing import Any

from daskem.io.location import Location


class RangeReader(io.RawIOBase):
    """Each read is one request for a range of bytes, with the store's retries."""

    def __init__(self, location: Location) -> None:
        self.location, self.position = location, 0
        self._size = cache(location.size)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = self._size() if whence == io.SEEK_END else self.position if whence == io.SEEK_CUR else 0
        self.position = origin + offset
        return self.position

    def readinto(self, buffer: Any) -> int:
        data = self.location.read(self.position, self.position + len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
