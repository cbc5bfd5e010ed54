"""Choosing the mesh for a scenario's accuracy, and the same mesh with larger or smaller cells."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from daskem.errors import ScenarioError
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.mesh import LocalMesh, Mesh
from daskem.fdtd.meshing.demands import Demands, probe_points
from daskem.fdtd.meshing.grouping import group_probes
from daskem.fdtd.meshing.needs import axis_nodes, ranges_on
from daskem.scenario import Scenario
from daskem.scenario.domain import MOST_CELLS_ON_AN_AXIS

COMPANION_RATIO = 2.0
"""The companion run's cells over the run's own."""
CPML_CELLS = (26, 26, 20)
"""About what the open boundary adds along each axis."""
STEEPEST_GROWTH = 0.7
RINGING = 0.3
"""A jump in a waveform leaves about this share of itself as an error, in cells of any size."""


class TooManyCellsError(ScenarioError):
    """The accuracy would need more cells on an axis than any grid may have."""

    need = f"more than the limit of {MOST_CELLS_ON_AN_AXIS:,} cells on an axis"


def choose_mesh(scenario: Scenario, scene: Scene, *, with_companion: bool = False) -> Mesh | None:
    """The mesh for the accuracy. None if the stated cell is to be used as it is."""
    if scenario.domain.wanted_accuracy is None:
        return None
    demands = Demands(scenario, scene)
    jump = max((source.pulse.jump for source in demands.sources), default=0)
    if RINGING * jump > demands.accuracy:
        raise ScenarioError(
            [
                f"domain.accuracy: a source's waveform starts with a jump to {jump:.0%} of its peak, which "
                "no cells can follow. Let it rise from zero, or state domain.cell with no accuracy."
            ]
        )
    names = np.array(list(demands.probes), object)
    _, found = group_probes(
        probe_points(scenario, scene),
        lambda some, is_base: cell_steps(mesh_of(demands, names[some], is_base)),
    )
    groups = [names[some].tolist() for some in found]
    scales = [1.0] * (1 + len(groups))
    return _with_companion(demands, groups, scales) if with_companion else _assembled(demands, groups, scales)


def rescaled(scenario: Scenario, scene: Scene, mesh: Mesh, factors: Sequence[float]) -> Mesh:
    """The mesh with its cells times some factors: the base grid's, then each local grid's."""
    scales = np.multiply(factors, [mesh.scale, *(local.mesh.scale for local in mesh.local)]).tolist()
    return _with_companion(Demands(scenario, scene), [local.probes for local in mesh.local], scales)


def _with_companion(demands: Demands, groups: Sequence[Sequence[str]], scales: Sequence[float]) -> Mesh:
    companion = _assembled(demands, groups, [COMPANION_RATIO * scale for scale in scales])
    return replace(_assembled(demands, groups, scales), companion=companion)


def _assembled(demands: Demands, groups: Sequence[Sequence[str]], scales: Sequence[float]) -> Mesh:
    """The base grid's mesh, with a local one for each group of probes."""
    elsewhere = {name for group in groups for name in group}
    local = (
        LocalMesh(mesh_of(demands, group, False, scale), tuple(group))
        for group, scale in zip(groups, scales[1:], strict=True)
    )
    own = [name for name in demands.probes if name not in elsewhere]
    return replace(mesh_of(demands, own, True, scales[0]), local=tuple(local))


def mesh_of(demands: Demands, probes: Iterable[str], is_base: bool, scale: float = 1.0) -> Mesh:
    """One grid's mesh for some probes and, if it is the base, for the other outputs."""
    needs = [need.scaled(scale) for need in demands.needs(probes, is_base)]
    least, growth = demands.least_cell, min(scale * demands.growth, STEEPEST_GROWTH)
    dx, dy, dz = (scale * np.min([need.cell for need in demands.largest], axis=0)).clip(least).tolist()
    in_air = [need for need in needs if need.high[2] > 0 or need.low[2] >= 0]
    try:
        x, y, z = (
            axis_nodes(axis, demands.corners[:, axis], cell, in_air if axis == 2 else needs, growth, least)
            for axis, cell in enumerate((dx, dy, dz))
        )
    except ScenarioError:
        problem = f"{100 * demands.accuracy:g}% needs {TooManyCellsError.need}"
        raise TooManyCellsError([f"domain.accuracy: {problem}. Raise it, or use a smaller domain."]) from None
    soil = ranges_on(2, [need for need in needs if need.low[2] < 0], growth, least)
    # Dispersion spreads a jump over a time that goes as the cell to the power 2/3.
    averaging = demands.averaging * scale ** (2 / 3)
    return Mesh((dx, dy, dz), (x, y, z), scale, tuple(soil), min(1 + 3 * growth, 2), averaging=averaging)


def cell_count(mesh: Mesh) -> int:
    """About how many cells one grid has, with its CPML."""
    return math.prod(len(nodes) + more for nodes, more in zip(mesh.nodes, CPML_CELLS, strict=True))


def cell_steps(mesh: Mesh) -> float:
    """About how many cells one grid updates in each simulated second."""
    return cell_count(mesh) / mesh.longest_step
