"""Showing how far a run has got: a bar on a terminal or in Jupyter, and plain log lines elsewhere."""

import html
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger("daskem")

LOG_SECONDS = 10.0

Show = Callable[[int, str], None]


@contextmanager
def progress(steps: int, cells: int, dashboard: str, *, show: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the step reached: before the first step, and every few seconds."""
    if not show:
        yield lambda step: None
        return
    display = _in_notebook if _is_notebook() else _on_terminal if sys.stderr.isatty() else _in_log
    with display(steps, dashboard) as update:
        start: list[tuple[int, float]] = []

        def report(step: int) -> None:
            if not start or step < start[0][0]:
                start[:] = [(step, time.monotonic())]
            text, [(first, began)] = f"Step {step:,} of {steps:,}", start
            if step > first:
                rate = (step - first) / (time.monotonic() - began)
                left = timedelta(seconds=round((steps - step) / rate))
                text += f", {rate * cells / 1e6:,.1f} million cells/s, {left} left"
            update(step, text)

        yield report


@contextmanager
def printing_log() -> Iterator[None]:
    """Print daskem's log to standard error, unless the program has set up logging for itself."""
    if log.hasHandlers():
        yield
        return
    handler, level = _Printer(), log.level
    log.addHandler(handler)
    log.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " * (record.levelno >= logging.WARNING)
        # Looked up each time, because a progress bar replaces the stream. Jupyter paints standard error red.
        print(prefix + record.getMessage(), file=sys.stdout if _is_notebook() else sys.stderr, flush=True)


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


@contextmanager
def _in_log(steps: int, dashboard: str) -> Iterator[Show]:
    due = 0.0

    def update(step: int, text: str) -> None:
        nonlocal due
        if time.monotonic() >= due or step == steps:
            due = time.monotonic() + LOG_SECONDS
            log.info("%s", text)

    yield update


@contextmanager
def _on_terminal(steps: int, dashboard: str) -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task("Preparing", total=steps)
        yield lambda step, text: bar.update(task, completed=step, description=text, refresh=True)


@contextmanager
def _in_notebook(steps: int, dashboard: str) -> Iterator[Show]:
    # The results will need pandas, and a busy dashboard in this process fails if it finds it half imported.
    import pandas  # noqa: F401
    from IPython.display import HTML, display

    link = f' <a href="{html.escape(dashboard)}" target="_blank">Dask dashboard</a>' if dashboard else ""

    def bar(step: int, text: str) -> HTML:
        return HTML(f'<progress value="{step}" max="{steps}"></progress> {text}.{link}')

    shown = display(bar(0, "Preparing"), display_id=True)
    yield lambda step, text: shown.update(bar(step, text))
