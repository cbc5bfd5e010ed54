import os
import re
from unittest import mock

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster

# NumPy's own tests that are wholly of stacked, subclassed or internal things. In single precision, test_axis
# wants the very bits of NumPy's stacked norm.
OUT_OF_SCOPE = re.compile(
    "generalized|stacked|test_0_size|shape4|test_keepdims|test_mode_raw|test_1_d|programming_logic|Single::test_axis"
)
# These take minutes, over the same code as the rest. Set DASKEM_TEST_ALL_OF_NUMPY=1 to run them.
SLOW = re.compile(
    r"large_power|reduced_rank|(Int64|Double)::test_(axis|matrix_return)|MatrixPower.*\[dt(?!11\])"
)
# The other modules pass messages in memory, as Client(processes=False) does, which is quicker.
OVER_SOCKETS = {"test_files.py", "test_hard_cases.py"}


@pytest.fixture(scope="module")
def cluster(request):
    """Two workers in this process: quick to start, and tiles still have to move between them."""
    options = {
        **({"host": "127.0.0.1", "protocol": "tcp://"} if request.path.name in OVER_SOCKETS else {}),
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": 50,
    }
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        mock.patch("distributed.comm.inproc.get_ip", lambda: "127.0.0.1"),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as local,
        Client(local) as client,
    ):
        # Dask gathers messages for up to 10 ms, which is most of the time that a tiny job takes.
        streams = [client.scheduler_comm, *(worker.batched_stream for worker in local.workers.values())]
        for stream in (
            *streams,
            *local.scheduler.client_comms.values(),
            *local.scheduler.stream_comms.values(),
        ):
            stream.interval = 0.0005
        yield client


@pytest.fixture
def no_shortcuts():
    """Nothing counts as small, so every result stays on the workers and every operand is tiled."""
    with dask.config.set({"daskem.linalg.small-bytes": 0}):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def pytest_collection_modifyitems(items):
    def is_left_out(item):
        slow = SLOW.search(item.nodeid) and not os.environ.get("DASKEM_TEST_ALL_OF_NUMPY")
        return item.path.name == "test_numpy_suite.py" and (slow or OUT_OF_SCOPE.search(item.nodeid))

    items[:] = [item for item in items if not is_left_out(item)]
