"""The impulse impedance of an earthing grid that is struck at a corner, and the step voltage beside it."""

import sys
import tempfile

import numpy as np
from matplotlib.figure import Figure

import daskem
from daskem import plot

RESISTIVITY, FAR = 300, 32
STEPS = np.arange(-26, 26)
GRID = daskem.Scenario(
    duration="4 us",
    domain={"size": [2 * FAR, 2 * FAR, 4], "cell": 1},
    materials={"soil": {"eps_r": 10, "sigma": 1 / RESISTIVITY}},
    ground={"material": "soil"},
    # Current that runs down the channel raises the grid's potential.
    channel={"strikes": "lead", "current": {"kind": "rachidi", "stroke": "subsequent", "scale": -1}},
    wires=[
        {"name": "grid", "kind": "grid", "size": [20, 20], "mesh": 5, "depth": 0.5, "radius": "7 mm"},
        {"name": "lead", "points": [[-10, -10, -0.5], [-10, -10, 0]], "radius": "7 mm"},
    ],
    voltages=[
        {"name": "rise", "path": [[-FAR, -FAR, 0], [-10, -10, 0]]},
        *({"name": f"step {x}", "path": [[x, -8, 0], [x + 1, -8, 0]]} for x in STEPS),
    ],
)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        volts = daskem.run(GRID, folder)["voltages"].V.load()
    time, steps = volts.time.values, abs(volts[:, 1:]).max("time").values
    amperes = -GRID.channel.current(time)
    # The path ends at a finite distance, and the soil beyond it adds about this much.
    rise = volts.sel(probe="rise").values + amperes * RESISTIVITY / (2 * np.pi * np.hypot(FAR, FAR))
    impulse, late = rise.max() / amperes.max(), rise[-1] / amperes[-1]
    print(
        f"impulse impedance {impulse:.1f} Ω, falling to {late:.1f} Ω; step voltage {steps.max() / 1e3:.1f} kV"
    )

    figure = Figure((9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(time * 1e6, rise / 1e3, label="potential rise")
    left.plot(time * 1e6, late * amperes / 1e3, "--", label=f"{late:.1f} Ω × current")
    left.set(title=f"Impulse impedance {impulse:.1f} Ω", xlabel="Time (µs)", ylabel="Voltage (kV)")
    right.axvspan(-10, 10, color="0.92", label="over the grid")
    right.plot(STEPS + 0.5, steps / 1e3, ".-")
    right.set(title="Walking east, 2 m from the strike", xlabel="x (m)", ylabel="Peak voltage over 1 m (kV)")
    for ax in (left, right):
        ax.legend()
        ax.grid(alpha=0.3)
    plot.save(figure, sys.argv[1] if len(sys.argv) > 1 else "earthing_grid.png")
