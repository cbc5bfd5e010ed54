"""The fastest mode of the meshed media is within the CFL limit."""

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator, eigsh

from daskem.constants import C0
from daskem.fdtd.materials.coefficients import stepped_permittivity
from tests.fdtd.geometry.scenes import box, dense, mesh, terrain


def courant_number(scene, grid):
    """ω Δt / 2 of the highest mode without loss, in a closed box. The leapfrog scheme needs at most 1."""
    media = dense(scene, grid)
    eps_r = np.moveaxis(stepped_permittivity(media.eps_r, media.sigma, grid.dt), 2, 0)
    mu_r = np.moveaxis(media.mu_r, 2, 0)
    primal = np.array(np.meshgrid(*(np.r_[axis.sizes, np.inf] for axis in grid.axes), indexing="ij"))
    dual = np.array(np.meshgrid(*(axis.duals for axis in grid.axes), indexing="ij"))
    index = np.indices(eps_r.shape[1:])
    on_wall = (index == 0) | (index == np.reshape(grid.shape, (3, 1, 1, 1)))
    is_free = ~(np.roll(on_wall, 1, 0) | np.roll(on_wall, 2, 0))
    # In voltages along edges, the energies are C v² and (circulation)² / L.
    root_elastance = is_free * np.sqrt(np.nan_to_num(primal, posinf=0) * dual / dual.prod(axis=0) / eps_r)
    reluctance = dual / (np.roll(primal, 1, 0) * np.roll(primal, 2, 0) * mu_r)

    def curl(field, step):
        change = [[step * (np.roll(part, -step, n) - part) for n in range(3)] for part in field]
        return np.array([change[n - 1][n - 2] - change[n - 2][n - 1] for n in range(3)])

    def stiffness(flat):
        voltage = root_elastance * flat.reshape(eps_r.shape)
        return (root_elastance * curl(reluctance * curl(voltage, 1), -1)).ravel()

    start = np.random.default_rng(0).normal(size=eps_r.size)
    [highest], _ = eigsh(LinearOperator((eps_r.size,) * 2, stiffness, dtype=float), 1, v0=start, tol=1e-3)
    return C0 * grid.dt / 2 * np.sqrt(highest)


@pytest.mark.parametrize("seed", range(16))
def test_no_mode_outruns_the_time_step(tmp_path, seed):
    random = np.random.default_rng(seed)
    materials = ["pec", "concrete", "steel", "glass", "air"]
    buildings = [
        box(
            random.uniform(-30, 30, 2),
            random.uniform(0.2, 50, 2),
            random.uniform(25, 50),
            materials[(n + seed) % 5],
            angle=random.choice([0, 2, random.uniform(0, 90)]),
            min_height=random.choice([0, 0, 13]),
            wall=[None, 0.2][seed >= 12],
        )
        for n in range(1 + seed % 6)
    ]
    ground = {"material": ["pec", "soil", "sea"][seed % 3]}
    if seed % 2:
        ground["terrain"] = terrain(
            tmp_path / "dem.tif", lambda x, y: seed % 12 * np.sin(x / 19) * np.cos(y / 23)
        )
    domain = {"size": [100, 100, 70], "boundary": "pec", "cell": [10, 10, 10 if seed % 4 else 4]}
    domain["refine"] = [{"x": [0, 10], "cell": 5}] * (seed % 5 == 4)
    assert 0.8 < courant_number(*mesh(domain, ground=ground, buildings=buildings)) < 0.995
