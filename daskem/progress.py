"""How far a run or a sweep has got: a bar on a terminal or in Jupyter, and plain log lines elsewhere."""

import html
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta

log = logging.getLogger("daskem")

LOG_SECONDS = 10.0

Show = Callable[[int, str], None]
"""Sets how much is done, and the text beside the bar."""


@contextmanager
def progress(
    steps: int, updates: Callable[[int], int], dashboard: str, *, show: bool
) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the step reached: before the first step, and every few seconds.

    `updates` gives the number of cell updates before a step.
    """
    if not show:
        yield lambda step: None
        return
    with _bar(steps, dashboard) or _in_log(steps) as update:
        start: list[tuple[int, float]] = []

        def report(step: int) -> None:
            if not start or step < start[0][0]:
                start[:] = [(step, time.monotonic())]
            text, [(first, began)] = f"Step {step:,} of {steps:,}", start
            if (done := updates(step) - updates(first)) > 0:
                rate = done / (time.monotonic() - began)
                left = timedelta(seconds=round((updates(steps) - updates(step)) / rate))
                text += f", {rate / 1e6:,.1f} million cells/s, {left} left"
            update(step, text)

        yield report


@contextmanager
def sweep_progress(cases: int, dashboard: str, *, show: bool) -> Iterator[Callable[[int, bool], None]]:
    """Yields a function to call as each case ends, with its number from 0 and whether it is complete."""
    with (show and _bar(cases, dashboard)) or nullcontext() as update:
        ended = failed = 0

        def report(number: int, is_complete: bool) -> None:
            nonlocal ended, failed
            ended, failed = ended + 1, failed + (not is_complete)
            if update:
                text = f"{ended - failed:,} of {cases:,} cases complete"
                update(ended, text + f", {failed:,} failed" * bool(failed))
            elif is_complete:
                log.info("Case %d of %d is complete.", number + 1, cases)

        if update:
            update(0, f"0 of {cases:,} cases complete")
        yield report


@contextmanager
def stroke_progress(strokes: int, dashboard: str, *, show: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of strokes that are done."""
    if not show:
        yield lambda done: None
        return
    with _bar(strokes, dashboard) or _in_log(strokes) as update:
        yield lambda done: update(done, f"{done / strokes:.0%} of the strokes")


def _bar(total: int, dashboard: str) -> AbstractContextManager[Show] | None:
    """None where output goes to a file."""
    if is_notebook():
        return _in_notebook(total, dashboard)
    return _on_terminal(total) if sys.stderr.isatty() else None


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
        print(prefix + record.getMessage(), file=sys.stdout if is_notebook() else sys.stderr, flush=True)


def is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


@contextmanager
def _in_log(steps: int) -> Iterator[Show]:
    due = 0.0

    def update(step: int, text: str) -> None:
        nonlocal due
        if time.monotonic() >= due or step == steps:
            due = time.monotonic() + LOG_SECONDS
            log.info("%s", text)

    yield update


@contextmanager
def _on_terminal(total: int) -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task("Preparing", total=total)
        yield lambda step, text: bar.update(task, completed=step, description=text, refresh=True)


@contextmanager
def _in_notebook(total: int, dashboard: str) -> Iterator[Show]:
    # The results will need pandas, and a busy dashboard in this process fails if it finds it half imported.
    import pandas  # noqa: F401
    from IPython.display import HTML, display

    link = f' <a href="{html.escape(dashboard)}" target="_blank">Dask dashboard</a>' if dashboard else ""

    last = 0, "Preparing"

    def bar(ending: str) -> HTML:
        return HTML(f'<progress value="{last[0]}" max="{total}"></progress> {last[1]}.{ending}')

    def update(done: int, text: str) -> None:
        nonlocal last
        last = done, text
        shown.update(bar(link))

    shown = display(bar(link), display_id=True)
    try:
        yield update
    finally:
        shown.update(bar(""))  # the dashboard of a cluster that daskem started ends with the run
