"""The dominant modes of a lightning field round a tower, by SVD of a run's snapshots.

The workers that take the SVD read the snapshots from the store; only the modes come to this process.
"""

import sys
import tempfile

import numpy as np

import daskem
import daskem.linalg as la

SCENARIO = {
    "duration": "6 us",
    "domain": {"size": [600, 600, 300], "cell": 20},
    "materials": {"concrete": {"eps_r": 6, "sigma": 0.05}},
    "buildings": [{"at": [120, 60], "size": [80, 80], "height": 200, "material": "concrete"}],
    "channel": {
        "at": [0, 0],
        "model": "tl",
        "speed": 1.3e8,
        "current": {"kind": "heidler", "amplitude": "28 kA", "tau1": "1.8 us", "tau2": "95 us", "n": 2},
    },
    "snapshots": [{"name": "plan", "z": 100, "every": "0.1 us", "fields": ["Ez"]}],
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store = sys.argv[1] if len(sys.argv) > 1 else f"{folder}/tower.zarr"
        field = daskem.run(daskem.Scenario(**SCENARIO), store)["snapshots/plan"]["Ez"]

        snapshots = la.read(store, name="snapshots/plan/Ez")  # one row for each time
        histories, strengths, modes = la.truncated_svd(snapshots, 4)
        shares = strengths**2 / np.linalg.norm(snapshots) ** 2

        maps = np.asarray(modes).reshape(-1, *field.shape[1:])
        for number, (share, pattern) in enumerate(zip(shares, maps, strict=True), 1):
            i, j = np.unravel_index(abs(pattern).argmax(), pattern.shape)
            x, y = float(field.x[i]), float(field.y[j])
            print(f"mode {number}: {share:8.4%} of the sum of squares, strongest at ({x:.0f}, {y:.0f}) m")
