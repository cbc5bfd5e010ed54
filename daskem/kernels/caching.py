"""Keeping compiled kernels on disk, where there is somewhere to keep them."""

from collections.abc import Callable
from typing import Any

from numba import njit

inner_njit: Any = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
"""For a function that only compiled code calls, and whose callers' caches hold it. It compiles much faster
without the wrappers that Python would call it through. A division by zero gives inf or NaN, as in NumPy."""


def cached_njit(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit` with its disk cache, or without it where numba can write to none of its cache folders.

    That is a read-only install with no home and no NUMBA_CACHE_DIR. A shared temporary folder would not do:
    the cache holds code, which another user could replace.
    """
    options = {"no_cfunc_wrapper": True, **options}

    def decorate(function: Any) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:
            return njit(**options)(function)

    return decorate
