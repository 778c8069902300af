"""Progress reports on stderr."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

LOG_INTERVAL_SECONDS = 2.0


def make_progress_bar() -> Progress:
    """Return a progress bar on stderr, disabled unless stderr is a terminal."""
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def show_progress(first_stage: str) -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that takes the stage, the completed count, and the total count or 0 if that is unknown.

    A terminal shows a bar. Any other stderr gets a line every LOG_INTERVAL_SECONDS, so a short command prints none.
    """
    status, started_at, finished = first_stage, time.monotonic(), threading.Event()

    def update_progress(stage: str, completed: int, total: int) -> None:
        nonlocal status
        status = f"{stage}: {completed:,} of {total:,}" if total else stage
        bar.update(task, description=status, completed=completed, total=total or None)

    def log_status() -> None:
        while not finished.wait(LOG_INTERVAL_SECONDS):
            bar.console.out(f"{status} ({time.monotonic() - started_at:.0f} s)", highlight=False)

    with make_progress_bar() as bar:
        task = bar.add_task(status, total=None)
        if bar.disable:
            threading.Thread(target=log_status, name="progress", daemon=True).start()
        try:
            yield update_progress
        finally:
            finished.set()
