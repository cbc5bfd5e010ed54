"""The stepping rate with 10,000 cells' worth of wire, against that of the same scene without."""

import time

from city import CELL, scenario_keys

from daskem import Scenario
from daskem.fdtd.block import BlockSolver
from daskem.fdtd.model import build_model

SHAPE, STEPS, ROUNDS = (200, 200, 100), 48, 4


def straight(n: int, start: list[float], end: list[float]) -> dict:
    return {"name": f"wire {n}", "points": [start, end], "radius": 0.005}


SCENES = {
    "no wires": [],
    "overhead lines": [straight(n, [-850, 30 * n - 880, 20], [850, 30 * n - 880, 20]) for n in range(59)],
    "oblique lines": [straight(n, [-850, 20 * n - 890, 20], [850, 20 * n - 290, 35]) for n in range(59)],
    "a cage": [
        {"name": "cage", "kind": "cage", "footprint": [[200, 200], [640, 200], [640, 640], [200, 640]]}
        | {"height": 480, "mesh": 2 * CELL}
    ],
}


def main() -> None:
    solvers, rates = {}, dict.fromkeys(SCENES, 0.0)
    for name, wires in SCENES.items():
        began = time.perf_counter()
        model = build_model(Scenario.from_dict(scenario_keys(SHAPE, "layers", 1000) | {"wires": wires}))
        print(f"{name:20} {time.perf_counter() - began:6.1f} s to build the model")
        solvers[name] = BlockSolver(model, model.grid.columns, 1, threads=2)
    for _ in range(ROUNDS):
        for name, solver in solvers.items():
            began = time.perf_counter()
            solver.advance(list, 0, STEPS)
            rates[name] = max(rates[name], solver.model.cell_updates(STEPS) / (time.perf_counter() - began))
    for name, rate in rates.items():
        print(f"{name:20} {rate / 1e6:6.0f} million cell updates a second, {rate / rates['no wires']:4.0%}")


if __name__ == "__main__":
    main()
