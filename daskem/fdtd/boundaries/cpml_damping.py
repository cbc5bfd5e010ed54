"""Loss for the ground inside the CPML, where the CPML would otherwise amplify it.

A PML damps a wave by its phase velocity, so it amplifies a backward wave, whose energy flows against its
phase. A channel of high refractive index, such as a river or a ridge that runs out through a side, carries
such waves near the cut-off of its guided modes. Such a mode's frequency dips only a few per cent below
cut-off, and it can grow by no more than that share of its frequency. A loss tangent well above this
outweighs the gain. The cut cells of terrain, whose ε_r and μ_r differ from air's, are such a channel too.

A PML also amplifies a wave that runs along it, if that wave's evanescent tail reaches the conductor behind.
Layers bind such waves over the ground's deepest material, as a wet layer does over dry rock. The shortest of
them hardly move on the grid, so they never leave through the sides.

Where conduction gives less, the ground in the CPML gets Debye poles that supply it: one for each decade of
frequency, each of strength β times the permittivity above it. A pole's loss tangent peaks at β / (2√(1 + β)).
Direct conduction is unchanged, and so is everything between the CPMLs.
"""

import math

import numpy as np

from daskem.constants import C0
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.solids import ON_A_NODE
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.materials.media import Media

LOSS_TANGENT = 0.2
"""What every material needs. The fastest backward waves found need 0.08."""
STRENGTH = 0.5
"""β, for that loss tangent."""
CUT_CELL_SHARE = 0.8
"""The cut cells along a ridge guide waves of about this share of the grid's highest frequency."""


def damping_times(scene: Scene, grid: Grid) -> np.ndarray:
    """The relaxation times in s, rising, of the poles that the CPML needs. Uniform ground needs none."""
    is_uneven = scene.relief or len(scene.regions.name)
    if grid.boundary != "open" or not (is_uneven or len(scene.strata.material) > 1):
        return np.zeros(0)
    soils = scene.soils if is_uneven else scene.strata.material[-1:]
    widest = max(np.ptp(axis.inner_nodes) for axis in grid.axes)
    # Cut-offs lie between a quarter wave across the grid and the shortest wave that its cells carry.
    lowest, highest = math.pi / (2 * widest), 2 * math.sqrt(2) / grid.finest_air_cell
    omega, lacking = np.geomspace(C0 * lowest / 1e3, C0 * highest, 200), []
    for soil in soils[np.isfinite(scene.materials.sigma[soils])]:
        eps = scene.materials.permittivity(soil, 1j * omega)
        index = np.sqrt(eps.real * scene.materials.mu_r[soil])
        wavenumber = omega * index / C0
        is_guided = (lowest <= wavenumber) & (wavenumber <= highest) & (index > 1)
        lacking += omega[is_guided & (-eps.imag < LOSS_TANGENT * eps.real)].tolist()
    if not _is_level_at_the_sides(scene, grid):
        lacking.append(CUT_CELL_SHARE * C0 * highest)
    if not lacking:
        return np.zeros(0)
    poles = max(math.ceil(math.log10(max(lacking) / min(lacking))), 1)
    return 1 / np.geomspace(max(lacking), min(lacking), 2 * poles + 1)[1::2]


def _is_level_at_the_sides(scene: Scene, grid: Grid) -> bool:
    """Whether the ground runs into the CPML at one height, and so has no ridge there."""
    x, y = grid.x.inner_nodes, grid.y.inner_nodes
    sides = scene.ground_height(x[:, None], y[[0, -1]]), scene.ground_height(x[[0, -1], None], y)
    return bool(np.ptp(np.concatenate(sides, axis=None)) <= ON_A_NODE * grid.air_cell)


def with_damping(media: Media, poles: int, grid: Grid, region: Region) -> Media:
    """A region's media with that many more poles, which have strength only in the CPML's materials."""
    if not poles:
        return media
    i, j = np.arange(region.i0, region.i1)[:, None], np.arange(region.j0, region.j1)
    is_inner = (grid.x.inner.start <= i) & (i < grid.x.inner.stop)
    is_inner = is_inner & (grid.y.inner.start <= j) & (j < grid.y.inner.stop)
    kinds, profile = np.unique(2 * media.profile + is_inner, return_inverse=True)
    old, is_inner = np.divmod(kinds, 2)
    eps_r, sigma, mu_r = media.eps_r[old], media.sigma[old], media.mu_r[old]
    in_cpml = (is_inner == 0)[:, None, None] | (np.arange(eps_r.shape[-1]) < grid.z.inner.start)
    excess = np.maximum(eps_r - 1 / np.maximum(mu_r, 1), 0) * in_cpml
    strengths = (STRENGTH * (1 + STRENGTH) ** np.arange(poles))[:, None, None] * excess[:, None]
    delta_eps = np.concatenate([media.delta_eps[old], strengths], axis=1)
    return Media(profile.reshape(region.shape), eps_r, sigma, mu_r, delta_eps)
