"""Compiling a kernel in a second process, since numba compiles only one function at a time in each."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pkgutil import resolve_name
from typing import Any

from numba.core import event

# It reads the kernel's name and the types of its arguments, and leaves the machine code in numba's cache.
_PROGRAM = """
import pickle, pkgutil, sys
name, types = pickle.load(sys.stdin.buffer)
pkgutil.resolve_name(name).compile(types)
"""


class _NotCachedError(Exception):
    """Its `args` are the types that a kernel was about to be compiled for."""


class _RefuseToCompile(event.Listener):
    """Stops this thread from compiling a kernel, if another process could pass it on through the cache."""

    def __init__(self, kernel: Any) -> None:
        self.kernel, self.thread = kernel, threading.current_thread()

    def on_start(self, started: Any) -> None:
        is_ours = started.data["dispatcher"] is self.kernel and threading.current_thread() is self.thread
        if is_ours and self.kernel.stats.cache_path:
            raise _NotCachedError(*started.data["args"])

    def on_end(self, ended: Any) -> None:
        pass


@contextmanager
def compiling_meanwhile(kernel: str, call: Callable[[], object]) -> Iterator[None]:
    """Make a call that uses a cached kernel, named as in ``"module:function"``.

    If the kernel is not in the cache yet, a second process compiles it while the block runs, and the call is
    made again afterwards. Should that process fail, the call compiles the kernel itself.
    """
    types = None
    try:
        with event.install_listener("numba:compile", _RefuseToCompile(resolve_name(kernel))):
            call()
    except _NotCachedError as missing:
        types = missing.args
    if types is None:
        yield
        return
    compiler = None
    try:
        with suppress(OSError):
            compiler = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            assert compiler.stdin
            with compiler.stdin as request:
                pickle.dump((kernel, types), request)
        yield
    except BaseException:
        if compiler:
            compiler.kill()
        raise
    finally:
        if compiler:
            compiler.wait()
    call()
