"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

log = logging.getLogger("workbench")
SECONDS_BETWEEN_LINES = 15


@contextmanager
def bar(title: str, total: int, unit: str = "images") -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of units just done."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[state]}"),
    )
    started = reported = time.monotonic()
    done = 0

    def state() -> str:
        rate = done / max(time.monotonic() - started, 1e-9)
        left = f", {timedelta(seconds=round((total - done) / rate))} left" if 0 < done < total else ""
        return f"{done:,}/{total:,} {unit}, {rate:,.{0 if rate >= 10 else 2}f}/s{left}"

    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=total, state=state())

        def advance(count: int) -> None:
            nonlocal done, reported
            done += count
            if (now := time.monotonic()) - reported > (0.1 if console.is_terminal else SECONDS_BETWEEN_LINES):
                reported = now
                if console.is_terminal:
                    progress.update(task, completed=done, state=state())
                else:
                    log.info(f"{title}: {state()}")

        yield advance
    if time.monotonic() - started > 1:
        log.info(f"{title}: {state()}")
