"""How much the buildings weaken the peak fields, against a second run without them."""

import numpy as np
import zarr

from daskem.fdtd.model import Model
from daskem.fdtd.monitors.peaks import PeakMonitor, shielding_name
from daskem.store.chunks import open_to_write
from daskem.store.result_store import ResultStore


def write_shielding(model: Model, store: ResultStore, reference: ResultStore) -> None:
    """Store ``20 log10(without / with)`` in dB, a chunk at a time."""
    shielded, bare = (run.location.zarr_store(read_only=True, strict=True) for run in (store, reference))
    for monitor in model.monitors:
        for field in monitor.fields if isinstance(monitor, PeakMonitor) and monitor.has_shielding else ():
            inside, outside = (
                zarr.open_array(run, path=f"{monitor.group}/{field}", mode="r") for run in (shielded, bare)
            )
            path = f"{monitor.group}/{shielding_name(field)}"
            decibels = open_to_write(store.location.zarr_store(), path)
            for chunk in np.ndindex(inside.cdata_shape):
                found, unshielded = np.asarray(inside.blocks[chunk]), np.asarray(outside.blocks[chunk])
                # Where no field comes either way, nothing is shielded.
                with np.errstate(divide="ignore", invalid="ignore"):
                    decibels.blocks[chunk] = np.where(
                        found == unshielded, 0, 20 * np.log10(unshielded / found)
                    )
