"""The checks of outputs' heights that need the terrain and the grid."""

from collections.abc import Iterator

import numpy as np

from daskem.constants import EPS0, MU0
from daskem.errors import ScenarioError
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.solids import ON_A_NODE
from daskem.fdtd.grid.mesh import Mesh
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.materials.averaging import METAL
from daskem.fdtd.materials.surface_impedance import domain_cfl_limit
from daskem.fdtd.monitors.sampling import cell_of
from daskem.geodata.footprints import some
from daskem.scenario import Scenario


def refuse_outputs_off_the_grid(scenario: Scenario, scene: Scene, grid: Grid, mesh: Mesh | None) -> None:
    """Under the soil's lowest cell and above the domain's top they would read the CPML."""
    on_local_grids = {name for local in (mesh.local if mesh else ()) for name in local.probes}
    if problems := list(_problems(scenario, scene, grid, on_local_grids)):
        raise ScenarioError(problems)


def _problems(scenario: Scenario, scene: Scene, grid: Grid, elsewhere: set[str]) -> Iterator[str]:
    buried = [probe for probe in scenario.all_probes if probe.z < 0 and probe.name not in elsewhere]
    # The lowest ground is at z = 0, so a map's `height` is also its lowest z.
    heights = {
        "probes": {probe.name: probe.z + float(scene.ground_height(*probe.at)) for probe in buried},
        "snapshots": {wanted.name: wanted.z or wanted.height or 0 for wanted in scenario.snapshots},
        "peaks": {wanted.name: wanted.z or wanted.height or 0 for wanted in scenario.peaks},
    }
    bottom, top = grid.z.nodes[grid.z.inner.start], scenario.domain.size[2] + scene.relief
    slack = ON_A_NODE * np.min(grid.z.sizes)
    for key, named in heights.items():
        if deep := [f'"{name}"' for name, z in named.items() if z < bottom - slack]:
            lowest = min(named.values())
            yield (
                f"{key} {some(deep)}: z = {lowest:g} m is below the lowest cell ({bottom:.3g} m). Raise z "
                f"or, in lossy ground, extend the cells by a [[domain.refine]] with z = [{lowest:g}, 0]."
            )
        if high := [f'"{name}"' for name, z in named.items() if z > top + slack]:
            yield (
                f"{key} {some(high)}: z = {max(named.values()):g} m is above the domain top ({top:g} m, with "
                f"{scene.relief:g} m of relief). Lower it or raise domain.size."
            )


def coarsely_buried(scenario: Scenario, cut_cells: CutCells) -> Iterator[str]:
    """A warning of probes under a surface impedance, in cells deeper than a field diffuses in a step.

    That depth is sqrt(2 Δt / μσ), or a fifth of the domain's cell if that is less.
    """
    scene, grid, buried = cut_cells.scene, cut_cells.grid, [p for p in scenario.all_probes if p.z < 0]
    if not (buried and scene.needs_sibc):
        return
    x, y, depth = np.array([(*probe.at, probe.z) for probe in buried]).T
    ground, step = scene.ground_height(x, y), domain_cfl_limit(grid.cell)
    soil = cut_cells.material_at(np.column_stack([x, y, ground + depth]))
    sigma = scene.materials.sigma[soil]
    mu_sigma = MU0 * scene.materials.mu_r[soil] * np.where(sigma * step / EPS0 <= METAL, sigma, 0)
    wanted = np.maximum(np.sqrt(mu_sigma / (2 * step)), 5 / grid.cell[2]) ** -1
    is_coarse = (mu_sigma > 0) & (grid.z.sizes[cell_of(grid, 2, ground + depth)] > 1.5 * wanted)
    if is_coarse.any():
        cell, names = wanted[is_coarse].min(), [f'"{buried[n].name}"' for n in np.flatnonzero(is_coarse)]
        span = f"[{(ground + depth)[is_coarse].min() - cell:.4g}, {ground[is_coarse].max():.4g}]"
        sizes = f"[{grid.cell[0]:g}, {grid.cell[1]:g}, {cell:.3g}]"
        yield (
            f"probes {some(names)}: these cells give the ground's field only at its surface. "
            f"Add a [[domain.refine]] with z = {span} and cell = {sizes}."
        )
