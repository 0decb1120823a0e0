"""Progress: a bar in a terminal or a notebook, and a line now and then in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from html import escape

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from workbench import notes

log = logging.getLogger("workbench")

SECONDS_BETWEEN_LINES, SECONDS_BETWEEN_FRAMES = 15, 0.1

Draw = Callable[[int, str], None]  # given the units done, and the state in words


@contextmanager
def bar(title: str, total: int, unit: str = "images") -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of units just done."""
    console = Console(stderr=True)
    shown = _in_notebook if console.is_jupyter else _in_terminal if console.is_terminal else _in_log
    pause = SECONDS_BETWEEN_LINES if shown is _in_log else SECONDS_BETWEEN_FRAMES
    started = reported = time.monotonic()
    done = 0

    def state() -> str:
        rate = done / max(time.monotonic() - started, 1e-9)
        left = f", {timedelta(seconds=round((total - done) / rate))} left" if 0 < done < total else ""
        return f"{done:,}/{total:,} {unit}, {rate:,.{0 if rate >= 10 else 2}f}/s{left}"

    with shown(notes.inert(title), total) as draw:

        def advance(count: int) -> None:
            nonlocal done, reported
            done += count
            if (now := time.monotonic()) - reported > pause:
                reported = now
                draw(done, state())

        yield advance
    if time.monotonic() - started > 1:
        log.info(f"{title}: {state()}")


@contextmanager
def _in_log(title: str, total: int) -> Iterator[Draw]:
    yield lambda done, state: log.info(f"{title}: {state}")


@contextmanager
def _in_terminal(title: str, total: int) -> Iterator[Draw]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(20), TextColumn("{task.fields[state]}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(title, total=total, state="")
        yield lambda done, state: progress.update(task, completed=done, state=state)


@contextmanager
def _in_notebook(title: str, total: int) -> Iterator[Draw]:
    """An output that is updated in place. Rich's own bar would need ipywidgets there."""
    from IPython.display import HTML, display

    output = display(HTML(""), display_id=True)
    try:
        yield lambda done, state: output.update(
            HTML(f'{escape(title)} <progress value="{done}" max="{total}"></progress> {state}')
        )
    finally:
        output.update(HTML(""))
