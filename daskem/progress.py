"""Showing how far a run has got."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("daskem")


@contextmanager
def progress(steps: int, cells: int, dashboard: str, *, show: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the step reached: before the first step, and every few seconds."""
    yield lambda step: log.info("Step %d of %d", step, steps) if show else None
