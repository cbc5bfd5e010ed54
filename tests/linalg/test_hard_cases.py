"""Inputs on which tiled algorithms go wrong, and published matrices and regressions."""

import re

import numpy as np
import pytest
import scipy.io

import daskem.linalg as la
from daskem.linalg.engine import running
from tests.linalg.helpers import DATA, needs_data, same, sample

pytestmark = pytest.mark.usefixtures("cluster", "no_shortcuts")


def backward_error(a, x, b):
    x = np.asarray(x)
    return np.linalg.norm(a @ x - b, np.inf) / (np.linalg.norm(a, np.inf) * np.linalg.norm(x, np.inf))


def test_pivots_cross_tiles():
    one = np.eye(2)
    a = np.block([[1e-20 * one, one], [one, one]])
    same(np.linalg.solve(la.asarray(a, tiles=2), a @ np.ones(4)), np.ones(4))
    same(np.linalg.solve(la.asarray(np.eye(9)[::-1], tiles=2), np.arange(9.0)), np.arange(9.0)[::-1])


def test_cholesky_is_lower():
    same(np.linalg.cholesky(la.asarray([[4.0, 2], [2, 10]], tiles=1)), [[2.0, 0], [1, 3]])


def test_wide_complex_qr():
    a = np.array([[1, 1, 1, 1], [1j, 0, 2, 3]])
    q, r = np.linalg.qr(la.asarray(a, tiles=2))
    same(q @ r, a)


def test_top_singular_value_of_a_complex_matrix():
    a = np.outer(np.exp(1j * np.arange(64)), np.ones(64))
    same(la.truncated_svd(la.asarray(a, tiles=32), 1)[1], [64.0])


def test_dummy_columns_give_the_minimum_norm_solution():
    a, b = np.column_stack([np.ones(60), np.eye(3)[np.arange(60) % 3]]), sample(60)
    same(np.linalg.lstsq(la.asarray(a, tiles=(7, 3)), b), np.linalg.lstsq(a, b))


def test_decompositions_gather_nothing_large(monkeypatch):
    fetched, fetch = [], running.fetch
    monkeypatch.setattr(running, "fetch", lambda value: fetched.append(value.size) or fetch(value))
    a = sample((12, 12))
    x = la.asarray(a + a.T, tiles=5)
    results = np.linalg.eigh(x).eigenvectors, np.linalg.pinv(x), np.linalg.det(x)
    assert max(fetched, default=0) <= 12
    assert [type(result) for result in results] == [la.Matrix, la.Matrix, np.float64]
    same(results[1:], (np.linalg.pinv(a + a.T), np.linalg.det(a + a.T)), 1e-12)


def published(name, tiles):
    path = DATA / "matrices" / f"{name}.mtx"
    return scipy.io.mmread(path).toarray(), la.read(path, tiles=tiles)


@needs_data
@pytest.mark.parametrize(
    ("name", "tiles"), [("west0067", 7), ("west0479", (100, 37)), ("young1c", (300, 90))]
)
def test_published_systems(name, tiles):
    a, x = published(name, tiles)
    b = a @ np.ones(len(a))
    lapack = backward_error(a, np.linalg.solve(a, b), b)
    assert backward_error(a, np.linalg.solve(x, b), b) < max(2 * lapack, np.finfo(float).eps)
    same(np.linalg.slogdet(x), np.linalg.slogdet(a), 1e-10)


@needs_data
def test_published_positive_definite_matrix():
    a, x = published("494_bus", (120, 45))
    same(np.linalg.cholesky(x), np.linalg.cholesky(a), 1e-12)
    assert backward_error(a, la.cho_solve(la.cho_factor(x), a[0]), a[0]) < 1e-15


@needs_data
def test_published_tall_and_deficient_matrices():
    a, x = published("ash219", (50, 20))
    same(np.linalg.lstsq(x, sample(219)), np.linalg.lstsq(a, sample(219)))
    a, x = published("Ragusa16", 5)
    assert np.linalg.matrix_rank(x) == 18
    same(np.linalg.pinv(x), np.linalg.pinv(a), 1e-12)


def nist(name):
    text = (DATA / "nist" / f"{name}.dat").read_text()
    return text, np.loadtxt(text.rpartition("Data:")[2].replace("--", "").splitlines()[1:], ndmin=2)


def correct_digits(found, certified):
    return -np.log10(np.max(abs(np.asarray(found) / certified - 1)) + 1e-17)


@needs_data
@pytest.mark.parametrize("tiles", [(5, 3), (3, None)])
@pytest.mark.parametrize(("name", "digits"), [("Longley", 10), ("Wampler1", 8.5), ("Filip", 6.5)])
def test_nist_regressions(name, digits, tiles):
    text, table = nist(name)
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)", text, re.MULTILINE), float)
    y, x = table[:, 0], table[:, 1:]
    a = np.column_stack([np.ones(len(y)), x]) if name == "Longley" else x ** np.arange(len(certified))
    found = np.linalg.lstsq(la.asarray(a, tiles=tiles), la.asarray(y, tiles=4), rcond=0)[0]
    assert correct_digits(found, certified) >= digits


@needs_data
def test_nist_standard_deviation():
    assert correct_digits(la.asarray(nist("NumAcc4")[1][:, 0], tiles=37).std(ddof=1), 0.1) >= 8
