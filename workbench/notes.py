"""What jobs have to say on the way. They log to "workbench", which prints unless the program has set up logging."""

import logging
import sys

from workbench import hints

log = logging.getLogger("workbench")


class _Printer(logging.Handler):
    """Looks standard error up for each note, since a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        if not (log.propagate and logging.root.handlers):
            print(inert(record.getMessage()), file=sys.stderr, flush=True)


def show() -> None:
    log.addHandler(_Printer())
    log.setLevel(log.level or logging.INFO)


def inert(text: str) -> str:
    """Text that can't steer a terminal."""
    return hints.CONTROL.sub(lambda match: match[0] if match[0] == "\n" else ascii(match[0])[1:-1], text)
