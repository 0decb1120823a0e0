"""Charts and tables, each under a title with its query one click away."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import polars as pl
import streamlit as st

from workbench.dashboards import record, text
from workbench.display.charts import LOOK, Chart
from workbench.tables import spreadsheets

PERCENT = "%.1f %%"  # Streamlit's own percent format cuts digits off instead of rounding


def title(words: str, sql: str, note: str = "") -> None:
    """A figure's heading, with the query behind it and its rows as CSV."""
    with title_row(words, note):
        query(words, sql)


def title_row(words: str, note: str = "") -> Any:
    """A heading with room beside it, for switches and then for `query`."""
    with st.container(gap=None):
        with (row := st.container(horizontal=True, vertical_alignment="center", wrap=False)):
            text.heading(words)
        if note:
            text.note(note)
    return row


def query(words: str, sql: str) -> None:
    with st.popover("SQL", type="tertiary"):
        st.code(sql, "sql", wrap_lines=True, width=640)
        download(lambda: spreadsheets.to_csv(record.rows(sql)), f"{words}:{sql}")


def download(make_csv: Callable[[], str], key: str) -> None:
    st.download_button("Download CSV", make_csv, "workbench.csv", "text/csv", key=f"csv:{key}", on_click="ignore")


def chart(words: str, sql: str, make: Callable[..., Chart], *arguments: Any, note: str = "") -> None:
    """The rows of `sql`, drawn by `make(*arguments)`."""
    title(words, sql, note)
    draw(record.rows(sql), make, *arguments, alt=words)


def draw(rows: pl.DataFrame, make: Callable[..., Chart], *arguments: Any, **options: Any) -> Any:
    """A chart alone. While its arguments stay the same, the browser only swaps the rows, which is quick."""
    return st.vega_lite_chart(arrow(rows), _spec(make, *arguments), **options)


def table(rows: pl.DataFrame, columns: Mapping[str, Any], **options: Any) -> Any:
    """The named columns, each with its title or its `st.column_config`."""
    shares = [key for key, config in columns.items() if PERCENT in str(config)]
    shown = rows.select(*columns).with_columns(pl.col(key) * 100 for key in shares)
    return st.dataframe(arrow(shown), column_config=dict(columns), hide_index=True, placeholder="–", **options)


def percent_column(words: str, **options: Any) -> Any:
    return st.column_config.NumberColumn(words, format=PERCENT, **options)


def arrow(rows: pl.DataFrame) -> Any:
    return rows.to_arrow(compat_level=pl.CompatLevel.oldest())  # the browser can't read string views


@lru_cache(maxsize=256)
def _spec(make: Callable[..., Chart], *arguments: Any) -> dict[str, Any]:
    return _without_data(make(*arguments).to_dict(validate=False, context={"top_level": False})) | {"config": LOOK}


def _without_data(spec: dict[str, Any]) -> dict[str, Any]:
    """Altair gives each layer without data an empty table, which would hide ours."""
    layers = {"layer": [_without_data(layer) for layer in spec["layer"]]} if "layer" in spec else {}
    return {key: value for key, value in spec.items() if key not in ("data", "datasets")} | layers
