"""A kernel that is not cached yet is compiled by a second process."""

import sys
from importlib import import_module

import pytest

from daskem.runtime.compiling import compiling_meanwhile


@pytest.mark.parametrize("second_process_starts", [True, False])
def test_the_call_is_made_once_its_kernel_is_compiled(second_process_starts, tmp_path, monkeypatch):
    name = f"doubling_{second_process_starts}"
    (tmp_path / f"{name}.py").write_text("import numba\ntwice = numba.njit(cache=True)(lambda x: 2 * x)\n")
    monkeypatch.syspath_prepend(tmp_path)
    if not second_process_starts:
        monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    twice, results = import_module(name).twice, []

    with compiling_meanwhile(f"{name}:twice", lambda: results.append(twice(2.5))):
        assert not results
    assert results == [5]
    assert twice.stats.cache_hits.total() == second_process_starts

    with compiling_meanwhile(f"{name}:twice", lambda: results.append(twice(4.0))):
        assert results == [5, 8]
