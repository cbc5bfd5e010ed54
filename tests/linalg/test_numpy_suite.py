"""NumPy's own `linalg` tests, with each call sent to the cluster in tiles of 1 to 3."""

import itertools
import types

import numpy as np
import pytest

import daskem.linalg as la

suite = pytest.importorskip("numpy.linalg.tests.test_linalg")

FUNCTIONS = [
    "cholesky",
    "cond",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "vector_norm",
]
TESTS = [
    "TestCholesky",
    "TestCond",
    "TestDet",
    "TestEigh",
    "TestEighCases",
    "TestEigvalsh",
    "TestEigvalshCases",
    "TestInv",
    "TestLstsq",
    "TestMatrixPower",
    "TestMatrixRank",
    "TestMultiDot",
    "TestNormDouble",
    "TestNormInt64",
    "TestNormSingle",
    "TestNorm_NonSystematic",
    "TestOuter",
    "TestPinv",
    "TestPinvHermitian",
    "TestQR",
    "TestSVD",
    "TestSVDHermitian",
    "TestSolve",
    "test_byteorder_check",
    "test_empty_matrix_rank",
    "test_matrix_norm",
    "test_matrix_norm_empty",
    "test_pinv_rtol_arg",
    "test_reduced_rank",
    "test_unsupported_commontype",
    "test_vector_norm",
    "test_vector_norm_empty",
]
globals().update({name: getattr(suite, name) for name in TESTS if hasattr(suite, name)})


def in_scope(array):
    """Stacks of matrices, objects and array subclasses are not, and stay with NumPy."""
    return (
        type(array) in (np.ndarray, list) and np.ndim(array) in (1, 2) and np.asarray(array).dtype != object
    )


def brought_home(result):
    if isinstance(result, tuple):
        return getattr(type(result), "_make", tuple)(map(brought_home, result))
    return np.asarray(result) if isinstance(result, la.Matrix) else result


@pytest.fixture(autouse=True)
def on_the_cluster(request, cluster, no_shortcuts, monkeypatch):
    sizes, calls = itertools.cycle([2, 1, 3]), []

    def upload(array):
        return la.asarray(array, tiles=max(next(sizes), -(-max(np.shape(array)) // 4)))

    def shim(function):
        count = 2 if function.__name__ in ("solve", "lstsq", "outer") else 1

        def call(*args, **kwargs):
            arrays = args[0] if function is np.linalg.multi_dot else args[:count]
            if not all(map(in_scope, arrays)) or "raw" in (*map(str, args[count:]), kwargs.get("mode")):
                return function(*args, **kwargs)
            calls.append(function)
            handles = [upload(array) for array in arrays]
            handles = [handles] if function is np.linalg.multi_dot else handles
            return brought_home(function(*handles, *args[count:], **kwargs))

        return call

    shims = {name: shim(getattr(np.linalg, name)) for name in FUNCTIONS}
    linalg = types.SimpleNamespace(**vars(np.linalg) | shims)
    monkeypatch.setattr(suite, "linalg", linalg)
    monkeypatch.setattr(suite, "np", types.SimpleNamespace(**vars(np) | {"linalg": linalg}))
    for name in shims.keys() & vars(suite).keys():
        monkeypatch.setattr(suite, name, shims[name])
    # An upload copies, so each case's many strided variants would all be the same test.
    monkeypatch.setattr(
        suite.LinalgTestCase, "TEST_CASES", [c for c in suite.CASES if "strided" not in c.tags]
    )
    yield
    # The tests of matrix powers return at once for a type that cannot be inverted.
    assert calls or "MatrixPower" in request.node.nodeid, "the test never reached the cluster"
