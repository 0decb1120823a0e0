"""Sentences on a page. They are written as escaped HTML, so that no name is ever read as Markdown."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path

import streamlit as st

from dashboards import record
from workbench import WorkbenchError


def finding(sentence: str, detail: str = "") -> None:
    """What the page found, which it opens with."""
    size = "long" if len(sentence) > 130 else "short"
    st.html(f'<div class="finding {size}"><h1>{escape(sentence)}</h1><p>{escape(detail)}</p></div>')


def heading(title: str) -> None:
    st.html(f'<h2 class="heading">{escape(title)}</h2>')


def note(sentence: str) -> None:
    st.html(f'<p class="note">{escape(sentence)}</p>')


def callout(sentence: str, title: str = "", kind: str = "info") -> None:
    """A boxed remark, of the kind `info` or `problem`."""
    lead = f"<b>{escape(title)}</b> " if title else ""
    role = "alert" if kind == "problem" else "status"
    st.html(f'<div class="callout {kind}" role="{role}">{lead}{escape(sentence)}</div>')


def problem(error: Exception | str) -> None:
    callout(str(error), kind="problem")


@contextmanager
def problems_shown() -> Iterator[None]:
    """A user's mistake becomes a message in this place, and the page goes on."""
    try:
        yield
    except WorkbenchError as error:
        problem(error)


def command(*arguments: str) -> None:
    """A `workbench` command to copy, for this workspace."""
    elsewhere = [] if record.folder() == Path("workspace").absolute() else ["--workspace", str(record.folder())]
    st.code(shlex.join(["workbench", *arguments, *elsewhere]), "sh", wrap_lines=True)


def nothing_yet(sentence: str, *arguments: str) -> None:
    """Says what is missing, with the `workbench` command that fills it."""
    callout(f"{sentence} Run this, and the page fills by itself:")
    command(*arguments)


def literal(name: str) -> str:
    """A name for a widget's label, which is always Markdown: a code span, where nothing has a meaning."""
    fence = "`" * (1 + max(map(len, re.findall("`+", name)), default=0))
    return f"{fence} {' '.join(name.split())} {fence}"


def percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None else f"{100 * share:.{digits}f}\N{NO-BREAK SPACE}%"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
