"""The number of threads that BLAS may use during a task. Dask's own threads already fill the cores."""

import importlib
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from threadpoolctl import LibController, ThreadpoolController


def _is_set_per_thread(library: LibController) -> bool:
    return library.internal_api == "mkl" or library.info().get("threading_layer") == "openmp"


def _set(libraries: Sequence[LibController], counts: Sequence[int]) -> None:
    for library, count in zip(libraries, counts, strict=True):
        library.set_num_threads(count)


def _set_for_process(libraries: Sequence[LibController], counts: Sequence[int]) -> None:
    """threadpoolctl obeys only the first thread to set OpenBLAS while it lives, so use a short-lived one."""
    if [library.num_threads for library in libraries] != list(counts):
        setter = threading.Thread(target=_set, args=(libraries, counts))
        setter.start()
        setter.join()


class _BlasThreads:
    """Limits the libraries while any task runs, and then restores the user's setting."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.wanted: list[int] = []
        """The request of each task that is running."""
        self.original: list[int] = []
        self.libraries: tuple[list[LibController], list[LibController]] | None = None

    def _find(self) -> tuple[list[LibController], list[LibController]]:
        """The libraries whose setting holds for the whole process, and those that keep one per thread."""
        if self.libraries is None:
            importlib.import_module("scipy.linalg")  # Its own BLAS must be loaded to be found.
            found = ThreadpoolController().select(user_api="blas").lib_controllers
            local = list(filter(_is_set_per_thread, found))
            self.libraries = [x for x in found if x not in local], local
        return self.libraries

    @contextmanager
    def limit(self, threads: int) -> Iterator[None]:
        with self.lock:
            shared, local = self._find()
            if not self.wanted:
                self.original = [library.num_threads for library in shared]
            self.wanted.append(threads)
            _set_for_process(shared, [max(self.wanted)] * len(shared))
        before = [library.num_threads for library in local]
        try:
            _set(local, [threads] * len(local))
            yield
        finally:
            _set(local, before)
            with self.lock:
                self.wanted.remove(threads)
                _set_for_process(shared, [max(self.wanted)] * len(shared) if self.wanted else self.original)


blas_threads = _BlasThreads().limit
