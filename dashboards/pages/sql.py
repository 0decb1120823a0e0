"""A console that can read the workspace and nothing else."""

from functools import lru_cache
from html import escape
from typing import Any

import polars as pl
import streamlit as st

from workbench.dashboards import figures, record, selection, text
from workbench.store import console, schema
from workbench.tables import spreadsheets
from workbench.wording import count

SECONDS, ROWS = 10, 10_000
ROWS_SHOWN, LETTERS_SHOWN = 1_000, 300
EXAMPLES = ("leaderboard", "weakest_classes", "confident_mistakes", "two_runs", "remedies", "class_sizes")


def show() -> None:
    held = record.rows(record.query("sql.contents")).row(0, named=True)
    text.finding(
        f"{count(held['runs'], 'run')}, {count(held['predictions'], 'prediction')} and "
        f"{count(held['vectors'], 'vector')} are one query away",
        f"One SELECT at a time, for at most {SECONDS} s and {ROWS:,} rows. It can't write, and it can't read files.",
    )
    if not held["runs"]:
        text.nothing_yet("There is no run to ask about yet.", "analyse")
    left, right = st.columns([7, 3], gap="medium")
    with right:
        _schema()
    with left:
        query = _editor()
        with (toolbar := st.container(horizontal=True, vertical_alignment="center")):
            st.button("Run", type="primary")  # leaving the editor is what sends its text
        if query.strip():
            with text.problems_shown():
                _result(_run(query, record.stamp()), toolbar)


def _editor() -> str:
    runs = record.rows(record.query("sql.example_runs")).row(0, named=True)
    examples = {name.replace("_", " ").capitalize(): record.query(f"sql.{name}", **runs) for name in EXAMPLES}
    query = st.query_params.get("query", examples["Leaderboard"])
    with st.container(horizontal=True, gap="xsmall"):
        for title, example in examples.items():
            if runs["best"] or "NULL" not in example:
                st.button(title, on_click=selection.put, args=["query", example], size="small")
    with st.container(key="editor"):
        st.text_area("Query", height=170, label_visibility="collapsed", **selection.bound("query", query))
    return query


@lru_cache(maxsize=4)
def _run(query: str, current: record.Stamp) -> pl.DataFrame:
    return console.run_with_limits(record.workspace().store, query, seconds=SECONDS, rows=ROWS + 1)


def _result(rows: pl.DataFrame, toolbar: Any) -> None:
    kept = rows.head(ROWS)
    with toolbar:
        size = f"The first {ROWS:,} rows: that is the limit" if len(rows) > ROWS else count(len(rows), "row")
        text.note(
            size + (f". The table shows {ROWS_SHOWN:,}, and the CSV all of those." if len(kept) > ROWS_SHOWN else ".")
        )
        figures.download(lambda: spreadsheets.to_csv(kept), "result")
    shown = kept.head(ROWS_SHOWN).with_columns(pl.selectors.list().list.head(LETTERS_SHOWN))
    plain = [
        column if column.dtype.is_numeric() else spreadsheets.as_text(column).str.slice(0, LETTERS_SHOWN)
        for column in shown
    ]
    st.dataframe(figures.arrow(pl.DataFrame(plain)), hide_index=True, placeholder="NULL")


def _schema() -> None:
    columns = dict(record.rows(record.query("sql.columns")).iter_rows())
    parts = []
    for kind in ("VIEW", "MACRO", "TABLE"):
        parts.append(f"<h3>{kind.capitalize()}s</h3>")
        for d in sorted(schema.definitions(), key=lambda d: d.name):
            if d.kind == kind and not d.name.startswith("workbench_"):
                shape = ", ".join(columns[d.name]) if d.name in columns else d.signature
                about = f"<p>{escape(d.description)}</p><p><code>{escape(shape)}</code></p>"
                parts.append(f"<details><summary>{d.name}</summary>{about}</details>")
    with st.container(height=640):
        st.html(f'<div class="schema">{"".join(parts)}</div>')
