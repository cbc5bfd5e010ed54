"""Peak H inside a reinforced building that is struck on its roof, beside the estimate of IEC 62305-4."""

import sys
import tempfile

import numpy as np
from matplotlib.figure import Figure

import daskem
from daskem import plot

SIDE, HEIGHT, MESH, LEVEL = 20, 12, 2, 6
FROM_WALL = np.arange(MESH, SIDE / 2 + 1)
DURATIONS = {"10/350": "36 us", "1/200": "4 us", "0.25/100": "1.5 us"}


def building(wave):
    outline = SIDE / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    return daskem.Scenario(
        duration=DURATIONS[wave],
        domain={"size": [SIDE + 4, SIDE + 4, HEIGHT + 3], "cell": 1},
        channel={"strikes": "steel", "at": [-SIDE / 2, 0], "current": {"kind": "iec", "wave": wave}},
        wires=[
            {"name": "steel", "kind": "cage", "footprint": outline.tolist(), "height": HEIGHT, "mesh": MESH}
        ],
        probes=[{"name": f"{gap:g} m in", "at": [gap - SIDE / 2, 0], "z": LEVEL} for gap in FROM_WALL],
    )


if __name__ == "__main__":
    figure = Figure((6.5, 4.2), layout="constrained")
    ax = figure.subplots()
    for wave in DURATIONS:
        scenario = building(wave)
        with tempfile.TemporaryDirectory() as folder:
            probes = daskem.run(scenario, folder)["probes"].load()
        found = np.sqrt(probes.Hx**2 + probes.Hy**2 + probes.Hz**2).max("time").values
        amperes = scenario.channel.current.shape.peak
        estimate = 0.01 * amperes * MESH / (FROM_WALL * np.sqrt(HEIGHT - LEVEL))
        [line] = ax.semilogy(FROM_WALL, found, "o-", label=f"{wave} µs, {amperes / 1e3:.0f} kA")
        ax.semilogy(FROM_WALL, estimate, "--", color=line.get_color())
        print(f"{wave}: {found[-1]:.0f} A/m at the centre, where IEC 62305-4 gives {estimate[-1]:.0f} A/m")
    ax.plot([], [], "k--", label="IEC 62305-4 estimate")
    ax.set(xlabel="Distance from the struck wall (m)", ylabel="Peak |H| (A/m)")
    ax.set_title(f"{LEVEL} m up in a {SIDE} × {SIDE} × {HEIGHT} m building with a {MESH} m mesh")
    ax.legend()
    ax.grid(alpha=0.3, which="both")
    plot.save(figure, sys.argv[1] if len(sys.argv) > 1 else "reinforced_building.png")
