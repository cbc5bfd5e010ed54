"""Files on any fsspec URL, written so that a crash or an outage loses nothing."""

from daskem.storage.commits import Commit, Commits
from daskem.storage.lease import Lease
from daskem.storage.location import Location

__all__ = ["Commit", "Commits", "Lease", "Location"]
