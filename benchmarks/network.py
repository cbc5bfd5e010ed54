"""The Pudong case with the scheduler and each worker in a network namespace of its own, storing to HDFS.

    sudo apt-get install iproute2 iputils-ping vde-switch vde-wirefilter default-jre-headless
    sudo python -m benchmarks.network [--cell 10] [--delay 1]

Everything, HDFS included, runs inside namespaces that this script makes, which have no route to the outside.
"""

import argparse
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import fsspec
import xarray as xr
from distributed import Client

import daskem
from daskem.fdtd.model import build_model
from daskem.runtime.decomposition import decompose
from daskem.runtime.resources import expected_resources
from tests.hdfs import Hdfs
from tests.hdfs_jars import fetch_jars
from workflows.lightning import pudong

SUBNET = "10.77.0"
HUB = f"{SUBNET}.1"  # the client and HDFS
DASK = str(Path(sys.executable).with_name("dask"))


def shell(*lines, inside=()):
    return "".join(subprocess.check_output([*inside, *line.split()], text=True) for line in lines)


@contextmanager
def background(*command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0, **quiet) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The test network did not come up.")
        time.sleep(0.05)


class Host:
    """A network namespace, linked to the hub's bridge."""

    def __init__(self, number, stack):
        self.number, self.address, self.link = number, f"{SUBNET}.{number}", f"link{number}"
        pid = stack.enter_context(background("unshare", "--net", "cat")).pid
        wait_until(lambda: Path(f"/proc/{pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink())
        self.inside = ["nsenter", f"--net=/proc/{pid}/ns/net"]
        shell(f"ip link add {self.link} up master hub type veth peer name eth0 netns {pid}")
        shell("ip link set lo up", "ip link set eth0 up", inside=self.inside)
        shell(f"ip address add {self.address}/24 dev eth0", inside=self.inside)

    @property
    def bytes_sent(self):
        return json.loads(shell("ip -json -statistics link show eth0", inside=self.inside))[0]["stats64"][
            "tx"
        ]["bytes"]

    @contextmanager
    def delayed(self, milliseconds, folder):
        """Pass the link through wirefilter, which delays both directions and needs no kernel module."""
        near, far, bridge = (f"{name}{self.number}" for name in ("near", "far", "bridge"))
        sockets = Path(tempfile.mkdtemp(dir=folder)) / "switch"
        shell(
            f"ip link add {bridge} up type bridge", *(f"ip tuntap add {tap} mode tap" for tap in (near, far))
        )
        shell(f"ip link set {near} up master {bridge}", f"ip link set {far} up master hub")
        with background("vde_switch", "--hub", "--tap", near, "--sock", sockets):
            wait_until((sockets / "ctl").exists)
            with background("wirefilter", "-v", f"{sockets}:tap://{far}", "-d", str(milliseconds)):
                shell(f"ip link set {self.link} master {bridge}")
                time.sleep(2)
                yield
                shell(f"ip link set {self.link} master hub")
        shell(*(f"ip link delete {name}" for name in (near, far, bridge)))

    def round_trip(self, other):
        report = shell(f"ping -q -c 10 -i 0.05 -w 10 {other.address}", inside=self.inside)
        return float(re.search(r"= [\d.]+/([\d.]+)/", report)[1])


def start_cluster(stack, folder):
    scheduler, *workers = (Host(number, stack) for number in (2, 3, 4))
    address = f"tcp://{scheduler.address}:8786"
    stack.enter_context(background(*scheduler.inside, DASK, "scheduler", "--host", address, "--no-dashboard"))
    for worker in workers:
        options = ["--host", worker.address, "--nthreads", "1", "--memory-limit", "4GB", "--no-dashboard"]
        stack.enter_context(
            background(*worker.inside, DASK, "worker", address, *options, "--local-directory", folder)
        )
    client = stack.enter_context(Client(address, timeout=60))
    client.wait_for_workers(len(workers), timeout=60)
    return client, workers


def compare(scenario, delay, folder, stack):
    hdfs = stack.enter_context(Hdfs(folder / "hdfs", datanodes=2, host=HUB))
    client, workers = start_cluster(stack, folder)
    options = daskem.RunOptions(scheduler=client)
    decomposition = decompose(build_model(scenario), expected_resources(options), options)
    print(decomposition)

    # With the store on disk, all that the workers send is halos, probes and Dask's own messages.
    before = sum(worker.bytes_sent for worker in workers)
    expected = daskem.run(scenario, folder / "run.zarr", progress=False)
    # The first round starts from rest, and exchanges nothing.
    exchanges = math.ceil(expected.attrs["steps"] / decomposition.steps_per_exchange) - 1
    sent = sum(worker.bytes_sent for worker in workers) - before
    print(f"{expected.attrs['cells']:,} cells, {exchanges} exchanges of {sent / exchanges / 1e6:.1f} MB")

    def run(label):
        round_trip = workers[0].round_trip(workers[1])
        found = daskem.run(scenario, url := f"{hdfs.url}/run.zarr", overwrite=True, progress=False).attrs
        for group in (node.path for node in expected.subtree if node.data_vars):
            stored = xr.open_zarr(fsspec.get_mapper(url), group=group.lstrip("/"), chunks=None)
            xr.testing.assert_equal(stored, expected[group].to_dataset().compute(scheduler="synchronous"))
        rate = found["cell_updates"] / found["stepping_seconds"] / 1e6
        print(
            f"{label:30} round trip {round_trip:5.2f} ms  {rate:5.0f} million cells/s  same results on HDFS"
        )

    run("direct")
    # wirefilter copies every packet in user space, so it slows the run even when it adds no delay.
    for milliseconds in (0, delay):
        with workers[0].delayed(milliseconds, folder):
            run(f"wirefilter, {milliseconds:g} ms each way")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cell", type=float, default=10, help="m")
    parser.add_argument("--delay", type=float, default=1, help="ms, each way between the two workers")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.isolated:
        fetch_jars()
        os.execvp(
            "unshare", ["unshare", "--net", sys.executable, "-m", __spec__.name, *sys.argv[1:], "--isolated"]
        )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers are stopped
    shell("ip link set lo up", "ip link add hub up address 02:00:00:00:00:01 type bridge")
    shell(f"ip address add {HUB}/24 dev hub")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        compare(pudong(arguments.cell), arguments.delay, Path(folder), stack)


if __name__ == "__main__":
    main()
