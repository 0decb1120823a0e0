"""Widgets whose values live in the URL. Defaults are written there too, since tomorrow's default may differ."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from dashboards import record, text


def given(key: str) -> str | None:
    """The URL's value or, since a change of page clears the URL, the last one that the user chose."""
    value: str | None = st.query_params.get(key, st.session_state.get(f"chosen:{key}"))
    return value


def put(key: str, value: str | Sequence[str] | None) -> None:
    """Write to the URL. None or an empty list removes the key."""
    values = [value] if isinstance(value, str) else list(value or ())
    if st.query_params.get_all(key) != values:
        if values:
            st.query_params[key] = values
        else:
            del st.query_params[key]


def remember(key: str, value: str) -> None:
    """Choose for the user, on this page and the next."""
    st.session_state[f"chosen:{key}"] = value
    put(key, value)


def bound(key: str, value: Any, store: Callable[[Any], None] | None = None) -> dict[str, Any]:
    """The arguments that make any widget show `value`, and pass a change to `store` or else to the URL."""
    state = f"widget:{key}"
    if state not in st.session_state or st.session_state[state] != value:
        st.session_state[state] = value
    return {"key": state, "on_change": lambda: (store or (lambda new: put(key, new)))(st.session_state[state])}


def one(label: str, key: str, options: Sequence[str], default: str | None = None, **style: Any) -> str:
    """A drop-down list. It starts at `default`, or at the first option."""
    value = _settled(key, options, default)
    st.selectbox(label, options, **bound(key, value, lambda new: remember(key, new)), **style)
    return value


def switch(label: str, key: str, options: Sequence[str]) -> str:
    """A row of buttons, for a few options that we wrote ourselves."""
    value = _settled(key, options, None)
    arguments = bound(key, value, lambda new: remember(key, new))
    st.segmented_control(label, options, required=True, label_visibility="collapsed", **arguments)
    return value


def some(label: str, key: str, options: Sequence[str], **style: Any) -> list[str]:
    """A filter. Nothing chosen stands for everything."""
    values = [value for value in st.query_params.get_all(key) if value in options]
    st.multiselect(label, options, placeholder="All", **bound(key, values), **style)
    return values


def bar() -> Any:
    """The row of selectors at the top of a page: `with selection.bar(): ...`."""
    return st.container(horizontal=True, vertical_alignment="bottom", key="selectors")


def dataset() -> str | None:
    """The data set, which a linked run implies. None, after giving the command that adds one, if there is none."""
    names = record.rows(record.query("selection.datasets"))["dataset"].to_list()
    if not names:
        with st.container():
            text.nothing_yet("This workspace has no data set yet.", "features")
        return None
    linked = st.query_params.get("run") or st.query_params.get("a")
    if linked and "dataset" not in st.query_params:
        put("dataset", record.rows(record.query("selection.dataset_of", run=linked))["dataset"].to_list())
    return one("Data set", "dataset", names, width=220)


def run(dataset: str, options: Sequence[str], default: str | None = None, key: str = "run", label: str = "Run") -> str:
    """One of a data set's runs. The URL holds its number too, since a default name passes to the newest run."""
    known = record.rows(record.query("selection.runs", dataset=dataset))
    linked, number = st.query_params.get(key), st.query_params.get(f"{key}_id", "")
    if linked and number.isdecimal() and len(number) < 10:
        for current in known.filter(run_id=int(number))["run"]:
            if current.startswith(f"{linked}@"):
                put(key, current)
    value = _settled(key, options, default)
    put(f"{key}_id", [str(run_id) for run_id in known.filter(run=value)["run_id"]])

    def store(new: str) -> None:
        put(f"{key}_id", None)
        remember(key, new)

    st.selectbox(label, options, **bound(key, value, store))
    return value


def _settled(key: str, options: Sequence[str], default: str | None) -> str:
    value = given(key)
    if value is None or value not in options:
        if key in st.query_params and f"widget:{key}" not in st.session_state:
            st.toast(f"The link asks for {text.literal(value or '')}, which isn't here.", duration="long")
        value = default if default is not None and default in options else options[0]
    put(key, value)
    return value
