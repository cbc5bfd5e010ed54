import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster

OUT_OF_SCOPE = ["generalized", "test_large_power"]


@pytest.fixture(scope="module")
def cluster():
    """Two workers in this process: quick to start, and tiles still have to move between them."""
    options = {
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 50,
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local, Client(local) as client:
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
    """Of NumPy's own tests, leave out those wholly out of scope, and most types of the slow matrix powers."""

    def left_out(item):
        if item.path.name != "test_numpy_suite.py":
            return False
        dtype = item.callspec.params.get("dt") if hasattr(item, "callspec") else None
        return any(word in item.nodeid for word in OUT_OF_SCOPE) or (
            "MatrixPower" in item.nodeid and dtype != "d"
        )

    items[:] = [item for item in items if not left_out(item)]
