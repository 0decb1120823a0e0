"""The frame around every page: the menu, errors, and the watch for new results."""

import importlib
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from workbench.dashboards import record, selection, text
from workbench.display import gallery

FOLDER = Path(__file__).parent
TITLES = ("Overview", "Classes", "Imbalance", "Slices", "Compare", "Prompts", "Training", "Data", "SQL")
WATCH_SECONDS = 2


def show() -> None:
    st.set_page_config(layout="wide", page_icon=FOLDER / "icon.svg")
    st.html(FOLDER / "style.css")
    st.html(gallery.STYLE)
    pages = [_page(title) for title in TITLES if (FOLDER / "pages" / f"{title.lower()}.py").exists()]
    chosen = st.navigation(pages, position="top")
    st.session_state["pages"] = {each.title: each for each in pages}
    st.set_page_config(page_title=f"{chosen.title} · workbench")
    selection.hold()
    with st.container(key="unseen"):
        st.html(f"<script>{(FOLDER / 'history.js').read_text(encoding='utf-8')}</script>", unsafe_allow_javascript=True)
        _watch(record.stamp())
    chosen.run()


def _page(title: str) -> Any:
    return st.Page(partial(_run, title.lower()), title=title, url_path=title.lower(), default=title == TITLES[0])


def _run(name: str) -> None:
    with text.problems_shown():
        if not record.exists():
            text.nothing_yet(f"There are no results in {record.folder()} yet.", "analyse")
        else:
            importlib.import_module(f"workbench.dashboards.pages.{name}").show()


@st.fragment(run_every=WATCH_SECONDS)
def _watch(shown: record.Stamp) -> None:
    selection.restore()
    if record.stamp() != shown:
        st.rerun()
