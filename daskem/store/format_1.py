"""The mesh of stores of format 1.

A checkpoint does not hold its grid, so reading one needs the grid as it was chosen then.
"""

import math

import numpy as np
import shapely

from daskem.constants import EPS0, MU0
from daskem.fdtd.boundaries.cpml_damping import damping_times
from daskem.fdtd.geometry.scene import Scene, has_distant_strike
from daskem.fdtd.grid.grading import build_grid, extended
from daskem.fdtd.grid.mesh import Fine
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.materials.averaging import METAL
from daskem.fdtd.materials.surface_impedance import domain_cfl_limit
from daskem.fdtd.model import Model
from daskem.fdtd.sources.channel import strike_legs
from daskem.fdtd.sources.channel_top import has_strong_top
from daskem.fdtd.wires.polylines import Segments, lay_out
from daskem.scenario import Scenario

TFSF_MARGIN = 2
THIN = 0.2
"""The share of the domain's cell that outputs near the surface of coarse ground got, at most."""
MOST_THIN_CELLS = 40
"""Over a buried probe. What reaches deeper is slow enough for any cell."""
STAIRCASE_POWER = 1.57
LOW_MAP = 0.25
"""A level map is low if at least this share of the terrain lies within a cell under it."""


def stored_grid(scenario: Scenario, scene: Scene) -> Grid:
    """The grid on which a run of format 1 was stepped."""
    levels = _over_buried_probes(scenario, scene) + _under_low_maps(scenario, scene)
    factor = _staircase_step_factor(scenario, scene)
    return build_grid(scenario, scene, extend=_with_tfsf_margin, levels=levels, step_factor=factor)


def can_continue(model: Model) -> bool:
    """Whether format 1 meshed a model as it is meshed now: so it did over bare, flat ground, without wires.

    It ended the channel differently in the CPML, which matters unless the current there is faint. It kept
    running peaks in other columns' records, refined layered ground over buried probes, and damped no soil.
    """
    scenario, scene = model.scenario, model.scene
    if model.choice and model.choice.routes:
        return False  # it meshed every overhead line
    had_other_outputs = scenario.peaks or _over_buried_probes(scenario, scene)
    is_bare = not (len(scene.solids.name) or scene.relief or scenario.wires)
    is_damped = len(damping_times(scene, model.grid))
    return is_bare and not (had_other_outputs or is_damped or _has_strong_top_in_cpml(model))


def _has_strong_top_in_cpml(model: Model) -> bool:
    channels, z = model.scenario.channels, model.grid.z
    if not channels or not z.high.cells or has_distant_strike(model.scenario):
        return False
    leg = strike_legs(channels[0], model.scene, model.wiring.struck.get("channel"))[-1]
    return has_strong_top(leg) and leg.end[2] > z.nodes[z.inner.stop]


def _staircase_step_factor(scenario: Scenario, scene: Scene) -> float:
    """Oblique wires in air were staircases, which shortened the step by a power of their length ratio."""
    tails, heads, _ = Segments.of([polyline.points for polyline in lay_out(scenario, scene)[0]])
    spans = (heads - tails)[np.maximum(tails[:, 2], heads[:, 2]) > 0]
    ratios = np.linalg.norm(spans, axis=1) / np.abs(spans).sum(axis=1)
    return float(np.sqrt((ratios**STAIRCASE_POWER).min(initial=1)))


def _with_tfsf_margin(
    nodes: list[np.ndarray], scenario: Scenario, scene: Scene, below: bool
) -> list[np.ndarray]:
    """Only a distant strike had cells beyond the domain."""
    cells = TFSF_MARGIN * has_distant_strike(scenario)
    return [extended(line, cells * (axis < 2 or below), cells) for axis, line in enumerate(nodes)]


def _over_buried_probes(scenario: Scenario, scene: Scene) -> list[Fine]:
    """Cells as deep as a field diffuses in a step, since thicker ones are true only at the surface."""
    buried = np.array([(*probe.at, probe.z) for probe in scenario.all_probes if probe.z < 0])
    if not (len(buried) and scene.needs_sibc):
        return []
    regions, step = scene.regions, domain_cfl_limit(scenario.domain.stated_cell)
    probed = regions.material[shapely.intersects(regions.outline, shapely.multipoints(buried[:, :2]))]
    soils = np.r_[scene.strata.material, probed]
    sigma, mu_r = scene.materials.sigma[soils], scene.materials.mu_r[soils]
    if not (slowness := MU0 * (mu_r * sigma)[sigma * step / EPS0 <= METAL].max(initial=0)):
        return []
    cell = min(math.sqrt(2 * step / slowness), THIN * scenario.domain.stated_cell[2])
    ground = scene.ground_height(*buried.T[:2])
    lowest = (ground + buried[:, 2].clip(-MOST_THIN_CELLS * cell)).min()
    return [Fine(lowest - cell, ground.max(), cell)]


def _under_low_maps(scenario: Scenario, scene: Scene) -> list[Fine]:
    """A map shows cells' means, which are too low in a cell that terrain cuts."""
    cell, ground = scenario.domain.stated_cell[2], scene.surface.heights
    maps = (*scenario.snapshots, *scenario.peaks) if scene.relief else ()
    under = {z: ground[(z - cell < ground) & (ground <= z)] for wanted in maps if (z := wanted.z) is not None}
    return [
        Fine(near.min(), z, THIN * cell) for z, near in under.items() if near.size >= LOW_MAP * ground.size
    ]
