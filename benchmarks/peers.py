"""daskem's stepping rate beside openEMS's and gprMax's, on one city and all of this machine's cores.

    python benchmarks/peers.py --openems /usr/bin/python3 --gprmax GPRMAX_VENV/bin/python

Debian has python3-openems, and PyPI has gprmax. Rates are millions of cell updates a second, absorbing layers
included and set-up excluded, and each is the best of --repeats runs.
"""

import argparse
import math
import re
import subprocess
from pathlib import Path

from city import scenario_keys, with_every_cell_active
from runs import timed_run

STEPS = {(211, 173, 89): 1000, (300, 300, 152): 300}


def peer_rate(python: str, name: str, shape: tuple[int, int, int], boundary: str, steps: int) -> float:
    command = [
        python,
        Path(__file__).with_name("peer_solvers.py"),
        name,
        *map(str, shape),
        boundary,
        str(steps),
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    done, seconds = re.search(r"Time for (\d+) iterations.*: ([\d.]+) sec", output).groups()
    return math.prod(shape) * int(done) / float(seconds) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--openems", required=True, help="an interpreter that imports openEMS")
    parser.add_argument("--gprmax", required=True, help="an interpreter that imports gprMax")
    parser.add_argument("--repeats", type=int, default=1)
    asked = parser.parse_args()
    print("| Grid | Boundary | daskem | openEMS | gprMax | Speed of a step |\n|---|---|--:|--:|--:|--:|")
    for shape, steps in STEPS.items():
        rivals = {
            (boundary, name): max(
                peer_rate(getattr(asked, name), name, shape, boundary, steps // 2)
                for _ in range(asked.repeats)
            )
            for boundary, name in [("layers", "openems"), ("layers", "gprmax"), ("mur1", "openems")]
        }
        for boundary, against in [
            ("layers", "layers"),
            ("open", "layers"),
            ("mur1", "mur1"),
            ("mur2", "mur1"),
        ]:
            keys = with_every_cell_active(scenario_keys(shape, boundary, steps))
            runs = [timed_run(keys) for _ in range(asked.repeats)]
            ours = max(runs, key=lambda run: run.rate)
            peers = [rivals.get((against, name), 0) for name in ("openems", "gprmax")]
            # The default boundary has more cells round the same region, so compare a step's time.
            speedup = ours.rate / ours.cells / (max(peers) / math.prod(shape))
            rates = " | ".join(f"{rate:.0f}" if rate else "" for rate in (ours.rate, *peers))
            print(
                f"| {'×'.join(map(str, shape))} | {boundary} | {rates} | {speedup:.2f} times |",
                flush=True,
            )


if __name__ == "__main__":
    main()
