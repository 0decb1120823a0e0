"""Sentences on a page. They are written as escaped HTML, so that no name is ever read as Markdown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import NamedTuple

import streamlit as st

from workbench import hints
from workbench.dashboards import record
from workbench.errors import WorkbenchError
from workbench.wording import percent, points


def finding(sentence: str, detail: str = "") -> None:
    """What the page found, which it opens with."""
    size = "long" if len(sentence) > 130 else "short"
    st.html(f'<div class="finding {size}"><h1>{escape(sentence)}</h1><p>{escape(detail)}</p></div>')


def heading(title: str) -> None:
    st.html(f'<h2 class="heading">{escape(title)}</h2>')


def subheading(title: str) -> None:
    st.html(f'<h3 class="heading">{escape(title)}</h3>')


def scores(shares: Mapping[str, tuple[float, float]]) -> None:
    """Large percentages by title, each with its change."""
    cells = (
        f"<div><span>{escape(title)}</span><b>{percent(share)}</b>"
        f"<small>{points(change) if abs(change) > 1e-9 else 'no change'}</small></div>"
        for title, (share, change) in shares.items()
    )
    st.html(f'<div class="scores">{"".join(cells)}</div>')


def note(sentence: str) -> None:
    st.html(f'<p class="note">{escape(sentence)}</p>')


def callout(sentence: str, title: str = "", kind: str = "info") -> None:
    """A boxed remark, of the kind `info` or `problem`."""
    lead = f"<b>{escape(title)}</b> " if title else ""
    role = "alert" if kind == "problem" else "status"
    st.html(f'<div class="callout {kind}" role="{role}">{lead}{escape(sentence)}</div>')


class Remark(NamedTuple):
    """A sentence on a card, perhaps with a tag before it and a command after it."""

    tag: str
    sentence: str
    command: str = ""


def cards(entries: Mapping[str, Sequence[Remark]]) -> None:
    """A card for each title."""

    def marked(element: str, words: str) -> str:
        return f"<{element}>{escape(words)}</{element}>" if words else ""

    made = (
        f"<section><h3>{escape(title)}</h3>"
        + "".join(
            f"<p>{marked('mark', tag)} {escape(words)} {marked('code', line)}</p>" for tag, words, line in remarks
        )
        + "</section>"
        for title, remarks in entries.items()
    )
    st.html(f'<div class="cards">{"".join(made)}</div>')


def problem(error: Exception | str) -> None:
    callout(str(error), kind="problem")


@contextmanager
def problems_shown() -> Iterator[None]:
    """A user's mistake becomes a message in this place, and the page goes on."""
    try:
        with hints.for_command_line():
            yield
    except WorkbenchError as error:
        problem(error)


def command(method: str, *arguments: str, **options: object) -> None:
    """A `workbench` command to copy, for this workspace."""
    st.code(hints.command(record.folder(), method, *arguments, **options), "sh", wrap_lines=True)


def nothing_yet(sentence: str, method: str, *arguments: str, **options: object) -> None:
    """Says what is missing, with the `workbench` command that fills it."""
    callout(f"{sentence} Run this, and the page fills by itself:")
    command(method, *arguments, **options)


def literal(name: str) -> str:
    """A name for a widget's label, which is always Markdown: a code span, where nothing has a meaning."""
    fence = "`" * (1 + max(map(len, re.findall("`+", name)), default=0))
    return f"{fence} {' '.join(name.split())} {fence}"
