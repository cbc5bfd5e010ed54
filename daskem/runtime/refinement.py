"""After a run's errors are estimated: whether to run again in smaller cells, and what to tell the user."""

import logging
from typing import TYPE_CHECKING, Any

import numpy as np

from daskem.fdtd.meshing.choice import TooManyCellsError
from daskem.fdtd.meshing.estimates import SINGULAR, Estimates, finer_mesh, worst_errors
from daskem.fdtd.model import Model
from daskem.geodata.footprints import some
from daskem.runtime.reach import obstacle
from daskem.store.result_store import ResultStore

if TYPE_CHECKING:
    from daskem.runtime.pool import Pool

log = logging.getLogger("daskem")

LEAST_GAIN = 0.9
"""A refinement that leaves more than this share of the error is the last."""


def verdict(
    model: Model, estimates: Estimates, store: ResultStore, pool: "Pool", earlier: float = np.inf
) -> dict[str, Any]:
    """The root attributes ``estimated_error``, ``accuracy_notes`` and, if one is to follow, ``next_mesh``.

    `earlier` is the error before the last refinement, for a run that has replaced that one in its own store.
    """
    if not (worst := worst_errors(model, estimates)):
        return {}
    accuracy, errors = model.scenario.domain.wanted_accuracy or 0, np.concatenate(list(worst.values()))
    names = {monitor.group: monitor.names for monitor in model.series_monitors}
    labels = np.array([f'"{name}"' for group in worst for name in names[group]])
    is_finite, notes, mesh = np.isfinite(errors), [], None
    error = float(errors[is_finite].max(initial=0))
    if not is_finite.all():
        notes.append(f"{some(labels[~is_finite].tolist())}: {SINGULAR}")
    if error > accuracy:
        missed = some(labels[is_finite & (errors > accuracy)].tolist())
        missed = (
            f"{missed}: the estimated error is up to {error:.1%}, over the accuracy of {100 * accuracy:g}%"
        )
        try:
            mesh = finer_mesh(model, worst) if _is_converging(model, error, store, earlier) else None
            need = mesh and obstacle(model.for_mesher, model.scene, mesh, pool.resources, pool.options)
        except TooManyCellsError as too_many:
            need = too_many.need
        if need:
            mesh = None
            notes.append(f"{missed}. A finer mesh needs {need}.")
        elif mesh:
            log.info("%s. Running again in smaller cells; these results stand until that ends.", missed)
        else:
            notes.append(
                f"{missed}, and it does not converge as the cells shrink. A field near zero may not, "
                "as in a shielded place or a deep slit, nor may a resonance with little loss."
            )
    for note in notes if mesh is None else ():
        log.warning("%s", note)
    return {"estimated_error": error, "accuracy_notes": notes or None, "next_mesh": mesh and mesh.to_dict()}


def _is_converging(model: Model, error: float, store: ResultStore, earlier: float) -> bool:
    """Whether the refinement that led to this run, if one did, lowered the error."""
    if store.base and not store.base.has_mesh_of(model):
        earlier = store.base.attributes().get("estimated_error", np.inf)
    return error < LEAST_GAIN * earlier
