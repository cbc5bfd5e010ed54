"""Opening a run's store."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import xarray as xr

from daskem.errors import DamagedStoreError
from daskem.running.result_store import ResultStore
from daskem.storage import Location


def open_results(
    url: str | os.PathLike[str] | Location, storage_options: Mapping[str, Any] | None = None
) -> xr.DataTree:
    """A run's results as a lazy tree, with groups such as ``probes`` and ``snapshots/<name>``.

    While a run is unfinished, what it has not yet written reads as NaN. A chunk that was written and is now
    missing or corrupt is an error. The tree's ``encoding["scene"]`` has the geometry, for `daskem.plot`.
    """
    store = ResultStore(Location(url, storage_options))
    tree = xr.open_datatree(store.chunks(), engine="zarr", chunks={}, consolidated=True, zarr_format=3)  # type: ignore[arg-type]
    with suppress(DamagedStoreError):  # the fields are still good
        tree.encoding["scene"] = store.scene()
    return tree
