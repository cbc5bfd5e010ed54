"""What the linear-algebra tests share."""

import time
from pathlib import Path

import dask
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import daskem.linalg as la

DATA = Path(__file__).parents[3] / "shared" / "data"
FLOATS = [np.float32, np.float64, np.complex64, np.complex128]

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is not beside the repository")


def examples(count):
    return settings(
        max_examples=count,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def sample(shape, dtype=float, seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "biu":
        return rng.integers(0, 2 if dtype is bool else 9, shape).astype(dtype)
    data = rng.standard_normal(shape)
    return (data + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else data).astype(dtype)


sides = st.integers(1, 7)
tilings = st.one_of(st.none(), st.tuples(st.integers(2, 7), st.integers(2, 7)))
seeds = st.integers(0, 1000)
shortcuts = st.sampled_from([0, 2**21]).map(lambda size: {"daskem.linalg.small-bytes": size})


def same(ours, expected, tolerance=None):
    """Shape, type and values are NumPy's, to a hundred roundings of the largest value unless told."""
    if isinstance(ours, tuple | list):
        assert len(ours) == len(expected)
        for pair in zip(ours, expected, strict=True):
            same(*pair, tolerance)
        return
    expected = np.asarray(expected)
    assert np.shape(ours) == expected.shape
    ours = np.asarray(ours)
    assert ours.dtype == expected.dtype
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(ours, expected)
    else:
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        allowed = 100 * np.finfo(expected.dtype).eps if tolerance is None else tolerance
        np.testing.assert_allclose(ours, expected, rtol=0, atol=allowed * scale)


def agree(function, *arrays, tiles=None, config=None, tolerance=None):
    """A function of handles gives what it gives of arrays."""
    with dask.config.set(config or {}):
        ours = function(*(la.asarray(array, tiles=tiles) for array in arrays))
        same(ours, function(*(array.copy() for array in arrays)), tolerance)


def held_bytes(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.nbytes).values())


def task_count(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
