"""The benchmark's city in another solver. Each peer has its own interpreter, so this file needs no daskem.

    python peer_solvers.py openems|gprmax NX NY NZ layers|mur1 STEPS

The stepping time, which leaves out set-up, appears in the output as "... : SECONDS sec".
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from city import CELL, CONCRETE, LAYERS, blocks


def openems(shape: tuple[int, int, int], boundary: str, steps: int, folder: Path) -> None:
    """openEMS prints its own stepping time, and counts nodes as its cells."""
    import CSXCAD
    import openEMS

    structure = CSXCAD.ContinuousStructure()
    structure.GetGrid().SetDeltaUnit(CELL)
    for axis, count in zip("xyz", shape, strict=True):
        structure.GetGrid().SetLines(axis, [float(n) for n in range(count)])
    material = structure.AddMaterial(
        "concrete", epsilon=CONCRETE["eps_r"], mue=CONCRETE["mu_r"], kappa=CONCRETE["sigma"]
    )
    for i0, j0, i1, j1, height in blocks(*shape):
        material.AddBox([i0, j0, 0], [i1, j1, height])
    base = [shape[0] // 2, shape[1] // 2]
    structure.AddExcitation("channel", 0, [0, 0, 1]).AddBox([*base, 0], [*base, shape[2] - LAYERS - 2])
    solver = openEMS.openEMS(NrTS=steps, EndCriteria=1e-30)
    solver.SetCSX(structure)
    solver.SetGaussExcite(5e5, 5e5)
    wall = f"PML_{LAYERS}" if boundary == "layers" else "MUR"
    solver.SetBoundaryCond([wall, wall, wall, wall, "PEC", wall])
    solver.Run(str(folder), numThreads=len(os.sched_getaffinity(0)), verbose=0)


def gprmax(shape: tuple[int, int, int], boundary: str, steps: int, folder: Path) -> None:
    import gprMax
    from gprMax.solvers import Solver

    def metres(*cells: int) -> str:
        return " ".join(str(CELL * n) for n in cells)

    commands = [
        ("domain", metres(*shape)),
        ("dx_dy_dz", metres(1, 1, 1)),
        ("time_window", steps),
        ("pml_cells", f"{LAYERS} {LAYERS} 0 {LAYERS} {LAYERS} {LAYERS}"),
        ("material", "{eps_r} {sigma} {mu_r} 0 concrete".format(**CONCRETE)),
        ("waveform", "gaussian 1 1e5 stroke"),
        ("hertzian_dipole", f"z {metres(*(n // 2 for n in shape))} stroke"),
        *(("box", f"{metres(i0, j0, 0, i1, j1, top)} concrete") for i0, j0, i1, j1, top in blocks(*shape)),
    ]
    (model := folder / "city.in").write_text("".join(f"#{name}: {value}\n" for name, value in commands))
    untimed = Solver.solve

    def solve(*args: object, **kwargs: object) -> None:
        began = time.perf_counter()
        untimed(*args, **kwargs)
        print(f"Time for {steps} iterations : {time.perf_counter() - began} sec")

    Solver.solve = solve
    gprMax.run(inputfile=str(model), hide_progress_bars=True, log_level=40)


if __name__ == "__main__":
    name, nx, ny, nz, walls, count = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        {"openems": openems, "gprmax": gprmax}[name](
            (int(nx), int(ny), int(nz)), walls, int(count), Path(scratch)
        )
