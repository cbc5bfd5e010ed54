"""The voltage that a nearby stroke induces on an endless overhead line, over perfect and lossy ground."""

import sys
import tempfile

from matplotlib.figure import Figure

import daskem
from daskem import plot

PLACES = {"nearest": 0, "250 m along": 250, "500 m along": 500}
LINE = daskem.Scenario(
    duration="6 us",
    domain={"size": [1040, 160, 60], "cell": 5},
    channel={"at": [0, -50], "speed": 1.3e8, "current": {"kind": "rachidi", "stroke": "subsequent"}},
    wires=[{"name": "line", "points": [[-520, 50, 10], [520, 50, 10]], "radius": "5 mm", "endless": True}],
    voltages=[{"name": name, "path": [[x, 50, 0], [x, 50, 10]]} for name, x in PLACES.items()],
)
GROUNDS = {
    "perfect ground": LINE,
    "1 mS/m": LINE.replace(materials={"soil": {"eps_r": 10, "sigma": "1 mS/m"}}, ground={"material": "soil"}),
}

if __name__ == "__main__":
    figure = Figure((9, 3.6), layout="constrained")
    for ax, (ground, scenario) in zip(figure.subplots(1, 2, sharey=True), GROUNDS.items(), strict=True):
        with tempfile.TemporaryDirectory() as folder:
            volts = daskem.run(scenario, folder)["voltages"].V.load()
        for name in PLACES:
            kilovolts = volts.sel(probe=name).values / 1e3
            ax.plot(volts.time * 1e6, kilovolts, label=name)
            print(f"{ground}, {name}: from {kilovolts.min():.1f} to {kilovolts.max():.1f} kV")
        ax.set(
            title=f"12 kA, 100 m from the line: {ground}", xlabel="Time (µs)", ylabel="Line to ground (kV)"
        )
        ax.label_outer()
        ax.grid(alpha=0.3)
    ax.legend()
    plot.save(figure, sys.argv[1] if len(sys.argv) > 1 else "induced_voltage.png")
