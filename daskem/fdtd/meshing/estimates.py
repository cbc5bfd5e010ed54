"""Error estimates: from a companion run in larger cells, and from the theory of dispersion.

An error that goes as the cell to the power p is 1 / (r^p − 1) of the difference from a run in cells r times
as large (Richardson). Cut cells make errors uneven, so two runs may also agree by chance. The estimate
therefore adds, in quadrature, the error that the cells are expected to leave.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from daskem.constants import C0
from daskem.fdtd.grid.mesh import Mesh
from daskem.fdtd.meshing.choice import COMPANION_RATIO, rescaled
from daskem.fdtd.meshing.demands import ORDER, Demands, Source, probe_points, sources_of
from daskem.fdtd.meshing.dispersion import Pulse
from daskem.fdtd.model import Model, build_model
from daskem.fdtd.monitors.monitor import FieldMonitor, Monitor, error_name
from daskem.scenario import Scenario

RICHARDSON = 1 / (COMPANION_RATIO**ORDER - 1)
PROBE_RICHARDSON = 1 / (COMPANION_RATIO**1.8 - 1)
"""A probe has cells of its own, in which errors fall almost at the method's second order."""
USUAL_SHARES = np.array([0.5, 0.35])
"""Of the accuracy: the error that the mesher's cells leave in most waveforms, and in derivatives' peaks.

Refinement does not lower it, since a grid is refined just where its errors are uneven.
"""
MAP_SHARE = 0.1
"""The same for a map, most of whose points are far from any edge."""
AIM = 0.75
"""Of the accuracy: what a refinement aims at."""
REFINEMENT = (0.55, 0.8)
"""The least and the greatest factor on the cells in one refinement."""
FINEST_SCALE = 0.25
"""Cells that have been refined below this share of their first size are refined no more."""
SINGULAR = (
    "on a sharp edge, the channel or a wire the field has no finite value, so it cannot converge, and grows "
    "as the cells shrink. Move the probe off it: by 1% of a building's width or height, or 10 cm from a line."
)
MAP_SAMPLES = 12
"""Along each axis of a map: the points at which dispersion is computed."""
SERIES = ("probes", "voltages", "currents")

Estimates = dict[str, dict[str, np.ndarray]]
"""By group and then by variable, such as "E_error", over probe."""


def companion_model(model: Model) -> Model | None:
    """The same scenario in larger cells, if the model's errors are to be estimated."""
    if not (model.mesh and model.mesh.companion and model.monitors):
        return None
    peaks = tuple(wanted.replace(shielding=False, time=False) for wanted in model.scenario.peaks)
    return build_model(model.scenario.model_copy(update={"peaks": peaks}), model.scene, model.mesh.companion)


def error_variables(monitor: Monitor) -> dict[str, list[str]]:
    """The names of a monitor's estimates, such as "E_error", each with the variables that it stands for."""
    if isinstance(monitor, FieldMonitor):
        names = list(monitor.fields)
    else:
        names = [variable.name for variable in monitor.variables if monitor.group in SERIES]
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(error_name(name), []).append(name)
    return found


def dispersion_errors(
    scenario: Scenario, sources: list[Source], mesh: Mesh, points: np.ndarray, dt: float | None = None
) -> np.ndarray:
    """Over (point, 2), for points in m: the error to expect in a waveform, and in its derivative's peak.

    They are those of the worst source, along its straight path. The second has its sign.
    """
    dt = dt or mesh.longest_step

    @cache
    def errors(pulse: Pulse, cell: float, phase_cell: float, path: float) -> tuple[float, float]:
        return pulse.errors(cell, [path], mesh.averaging, phase_cell)

    found = np.zeros((len(points), 2))
    for source in sources:
        starts = source.starts_of_paths(points, scenario)
        lengths = np.linalg.norm(points - starts, axis=1).clip(1e-9)
        shares = ((points - starts) / lengths[:, None]) ** 2
        squares = np.column_stack(
            [
                _mean_square_cell(np.array(nodes), starts[:, n], points[:, n])
                for n, nodes in enumerate(mesh.nodes)
            ]
        )
        cells = np.sqrt((squares * shares).sum(axis=1)).clip(1e-9)
        phase_cells = np.sqrt(((squares * shares**2).sum(axis=1) - (C0 * dt) ** 2).clip(1e-12))
        # To a few per cent, so that many points share one transform.
        rounded = np.exp(
            np.round(np.log([cells, phase_cells, lengths]) * [[30], [30], [10]]) / [[30], [30], [10]]
        )
        own = np.array([errors(source.pulse, *row) for row in rounded.T.tolist()]).reshape(-1, 2)
        found = np.where(np.abs(own) > np.abs(found), own, found)
    return found


def derivative_dispersion(model: Model, positions: Sequence[np.ndarray]) -> np.ndarray:
    """Over (x, y, z), for a map's positions in m: the error to expect in a derivative's peak, with no sign.

    A jump in slope rings in cells of any size, so the companion cannot show it. Maps are not averaged.
    """
    assert model.mesh
    spread = [np.unique(np.linspace(0, len(at) - 1, MAP_SAMPLES).round().astype(int)) for at in positions]
    samples = [at[some] for at, some in zip(positions, spread, strict=True)]
    points = np.stack(np.meshgrid(*samples, indexing="ij"), axis=-1)
    sources, mesh = sources_of(model.scenario, model.scene), replace(model.mesh, averaging=0)
    errors = dispersion_errors(model.scenario, sources, mesh, points.reshape(-1, 3), model.grid.dt)[:, 1]
    nearest = [np.abs(at[:, None] - some).argmin(axis=1) for at, some in zip(positions, samples, strict=True)]
    return np.abs(errors).reshape(points.shape[:3])[np.ix_(*nearest)]


def _mean_square_cell(nodes: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """In m², between pairs of positions on an axis."""
    low, high = np.sort([starts, ends], axis=0).clip(nodes[0], nodes[-1] - 1e-6)
    high += 1e-6
    integral = np.r_[0, np.cumsum(np.diff(nodes) ** 3)]
    return (np.interp(high, nodes, integral) - np.interp(low, nodes, integral)) / (high - low)


def grids_of_probes(model: Model) -> list[tuple[Mesh, np.ndarray]]:
    """The base grid's mesh and then each local one's, with the indices of its probes."""
    assert model.mesh
    grid = {name: n for n, local in enumerate(model.mesh.local, 1) for name in local.probes}
    grids = np.array([grid.get(probe.name, 0) for probe in model.scenario.all_probes], int)
    meshes = [model.mesh, *(local.mesh for local in model.mesh.local)]
    return [(mesh, np.flatnonzero(grids == n)) for n, mesh in enumerate(meshes)]


def estimates_from(model: Model, differences: Estimates) -> Estimates:
    """From the series' differences from the companion run, as shares of their peaks.

    They are infinite at a probe where the field is.
    """
    assert model.mesh
    demands, found = Demands(model.for_mesher, model.scene), Estimates()
    for group, named in differences.items():
        if group == "probes":
            factor, expected = PROBE_RICHARDSON, _expected_at_probes(model, demands)
        else:
            factor, expected = RICHARDSON, _usual_errors(model)[None]
        found[group] = {
            name: np.where(values == 0, 0, np.hypot(factor * values, expected[:, int(name.startswith("d"))]))
            for name, values in named.items()
        }
    return found


def _usual_errors(model: Model) -> np.ndarray:
    """That of a waveform and of a derivative's peak, as shares of their peaks."""
    return USUAL_SHARES * (model.scenario.domain.wanted_accuracy or 0)


def _expected_at_probes(model: Model, demands: Demands) -> np.ndarray:
    """Over (probe, 2): the error that the cells should leave in a waveform, and in its derivative's peak."""
    points = probe_points(model.scenario, model.scene)
    expected = np.zeros((len(points), 2))
    for mesh, probes in grids_of_probes(model):
        dispersion = dispersion_errors(model.scenario, demands.sources, mesh, points[probes])
        expected[probes] = np.maximum(np.abs(dispersion), _usual_errors(model))
    expected[list(map(demands.is_singular, points))] = np.inf
    return expected


def worst_errors(model: Model, estimates: Estimates) -> dict[str, np.ndarray]:
    """Each output's greatest estimate, by group. Derivatives count only at the probes that ask for them."""
    asks = np.array([probe.derivatives for probe in model.scenario.all_probes], bool)
    return {
        group: np.max(
            [np.where(asks, values, 0) if name[0] == "d" else values for name, values in named.items()],
            axis=0,
        )
        for group, named in estimates.items()
    }


def finer_mesh(model: Model, worst: dict[str, np.ndarray]) -> Mesh | None:
    """The mesh with smaller cells in each grid whose outputs miss the accuracy, if any can have them."""
    accuracy, factors = model.scenario.domain.wanted_accuracy, []
    assert model.mesh and accuracy
    meters = [values for group, values in worst.items() if group != "probes"]
    for n, (mesh, probes) in enumerate(grids_of_probes(model)):
        errors = np.concatenate([worst.get("probes", np.zeros(0))[probes], *meters * (n == 0)])
        error = errors[np.isfinite(errors)].max(initial=0)
        is_refined = error > accuracy and mesh.scale > FINEST_SCALE
        factors.append(
            float(np.clip((AIM * accuracy / error) ** (1 / ORDER), *REFINEMENT)) if is_refined else 1
        )
    return rescaled(model.for_mesher, model.scene, model.mesh, factors) if min(factors) < 1 else None
