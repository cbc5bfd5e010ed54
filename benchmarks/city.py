"""The scene that the stepping benchmarks share: lossy blocks on a fifth of a perfect ground."""

import random

CELL = 10.0
LAYERS = 10
CONCRETE = {"eps_r": 6.0, "mu_r": 1.13, "sigma": 0.05}


def blocks(nx: int, ny: int, nz: int) -> list[tuple[int, int, int, int, int]]:
    """(i0, j0, i1, j1, height) in cells of the whole grid, clear of its layers and its centre."""
    draw = random.Random(2016).randint
    corners = [
        (i, j)
        for i in range(LAYERS + 4, nx - LAYERS - 12, 12)
        for j in range(LAYERS + 4, ny - LAYERS - 12, 12)
    ]
    return [
        (i, j, i + draw(4, 8), j + draw(4, 8), draw(2, max(min(nz // 2, nz - LAYERS - 1), 2)))
        for i, j in corners
        if max(abs(i + 4 - nx // 2), abs(j + 4 - ny // 2)) > 10
    ]


def scenario_keys(shape: tuple[int, int, int], boundary: str, steps: int) -> dict:
    """A scenario of about so many steps.

    With "layers" (10 cells), "mur1", "mur2" or "pec" the grid has the given shape. With "open", the default
    boundary, it has the region of interest of "layers".
    """
    nx, ny, nz = shape
    margin = LAYERS * (boundary in ("layers", "open"))
    domain = {
        "size": [CELL * (nx - 2 * margin), CELL * (ny - 2 * margin), CELL * (nz - margin)],
        "cell": CELL,
    }
    current = {"kind": "heidler", "amplitude": 28e3, "tau1": 1.8e-6, "tau2": 95e-6, "n": 2}
    return {
        "duration": steps * 1.9e-8,
        "domain": domain | ({"layers": LAYERS} if boundary == "layers" else {"boundary": boundary}),
        "materials": {"concrete": CONCRETE},
        "buildings": [
            {
                "at": [CELL * (i0 + i1 - nx) / 2, CELL * (j0 + j1 - ny) / 2],
                "size": [CELL * (i1 - i0), CELL * (j1 - j0)],
                "height": CELL * height,
                "material": "concrete",
            }
            for i0, j0, i1, j1, height in blocks(*shape)
        ],
        "channel": {
            "at": [0, 0],
            "model": "mtle",
            "speed": 1.5e8,
            "height": 7500,
            "decay": 2000,
            "current": current,
        },
        "probes": [{"name": "street", "at": [30, 0], "z": 10}],
    }


def with_every_cell_active(keys: dict) -> dict:
    """With another channel in each corner, so that no column waits for the field to reach it."""
    # Second-order Mur walls are unstable with a channel one cell from a corner.
    x, y = (side / 2 - 3 * CELL for side in keys["domain"]["size"][:2])
    corners = [keys["channel"] | {"at": [east * x, north * y]} for east in (-1, 1) for north in (-1, 1)]
    return keys | {"channel": [keys["channel"], *corners]}
