"""Charts and tables, each under a title with its query one click away."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import polars as pl
import streamlit as st

from dashboards import record, text
from dashboards.charts import Chart
from workbench import spreadsheets


def title(words: str, sql: str, note: str = "") -> None:
    """A figure's heading, with the query behind it and its rows as CSV."""
    with st.container(gap=None):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            text.heading(words)
            with st.popover("SQL", type="tertiary"):
                st.code(sql, "sql", wrap_lines=True, width=640)
                st.download_button(
                    "Download CSV",
                    lambda: spreadsheets.to_csv(record.rows(sql)),
                    "workbench.csv",
                    "text/csv",
                    key=f"csv:{words}:{sql}",
                    on_click="ignore",
                )
        if note:
            text.note(note)


def chart(words: str, sql: str, make: Callable[..., Chart], *arguments: Any, note: str = "") -> None:
    """The rows of `sql`, drawn by `make(*arguments)`."""
    title(words, sql, note)
    draw(record.rows(sql), make, *arguments, alt=words)


def draw(rows: pl.DataFrame, make: Callable[..., Chart], *arguments: Any, **options: Any) -> Any:
    """A chart alone. While its arguments stay the same, the browser only swaps the rows, which is quick."""
    return st.vega_lite_chart(rows.to_arrow(compat_level=pl.CompatLevel.oldest()), _spec(make, *arguments), **options)


def table(rows: pl.DataFrame, columns: Mapping[str, Any], **options: Any) -> Any:
    """The named columns, each with its title or its `st.column_config`."""
    arrow = rows.select(*columns).to_arrow(compat_level=pl.CompatLevel.oldest())
    return st.dataframe(arrow, column_config=dict(columns), hide_index=True, placeholder="–", **options)


def percent_column(words: str, **options: Any) -> Any:
    return st.column_config.NumberColumn(words, format="percent", step=0.001, **options)


@lru_cache(maxsize=256)
def _spec(make: Callable[..., Chart], *arguments: Any) -> dict[str, Any]:
    spec = make(*arguments).to_dict(validate=False)
    return {key: value for key, value in spec.items() if key not in ("data", "datasets", "config")}
