"""Stopping a script that would repeat its runs in each worker process."""

import multiprocessing
import sys

MAIN_GUARD = 'Each worker process imports your script, so put its work under `if __name__ == "__main__":`.'


def refuse_unguarded_script() -> None:
    """End a process that is only importing its parent's script, before it repeats that script's runs.

    A spawned process imports the script as `__mp_main__`, and learns of its parent only afterwards.
    """
    is_spawned = getattr(sys.modules.get("__mp_main__"), "__name__", "") == "__mp_main__"
    if is_spawned and multiprocessing.parent_process() is None:
        raise SystemExit(MAIN_GUARD)
