"""Widgets whose values live in the URL. Defaults are written there too, since tomorrow's default may differ."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from workbench.dashboards import record, text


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
        hold()


def hold() -> None:
    """Note the URL as it is now, for `restore`."""
    st.session_state["url"] = _url()


def restore() -> None:
    """Every rerun takes the URL from the browser, so a timed one that crosses a change on its way would undo it."""
    if _url() != st.session_state["url"]:
        st.query_params.from_dict(st.session_state["url"])


def remember(key: str, value: str) -> None:
    """Choose for the user, on this page and the next."""
    st.session_state[f"chosen:{key}"] = value
    put(key, value)


def bound(key: str, value: Any, store: Callable[[Any], None] | None = None) -> dict[str, Any]:
    """The arguments that make any widget show `value`, and pass a change to `store` or else to the URL."""
    state = f"widget:{key}"
    if state not in st.session_state or st.session_state[state] != value:
        st.session_state[state] = value
    hold()

    def changed() -> None:
        # A timed rerun can bring a widget's last value. So the change holds only once the page has been drawn with it.
        held = st.session_state["url"]
        (store or (lambda new: put(key, new)))(st.session_state[state])
        st.session_state["url"] = held

    return {"key": state, "on_change": changed}


def one(label: str, key: str, options: Sequence[str], default: str | None = None, **style: Any) -> str:
    """A drop-down list. It starts at `default`, or at the first option."""
    value = _settled(key, options, default)
    st.selectbox(label, options, **bound(key, value, lambda new: remember(key, new)), **style)
    return value


def switch(label: str, key: str, options: Sequence[str]) -> str:
    """A row of buttons, for a few options that we wrote ourselves."""
    value = _settled(key, options, None)
    arguments = bound(key, value, lambda new: remember(key, new))
    st.segmented_control(label, options, required=True, label_visibility="collapsed", size="small", **arguments)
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
            text.nothing_yet("This workspace has no data set yet.", "analyse")
        return None
    linked = st.query_params.get("run") or st.query_params.get("a")
    if linked and "dataset" not in st.query_params:
        put("dataset", record.rows(record.query("selection.dataset_of", run=linked))["dataset"].to_list())
    chosen = one("Data set", "dataset", names, width=200)
    remember("dataset", chosen)  # also when a link or a default chose it
    return chosen


def run(
    dataset: str,
    options: Sequence[str],
    default: str | None = None,
    key: str = "run",
    label: str = "Run",
    resets: Sequence[str] = (),
) -> str:
    """One of a data set's runs. The URL holds its number too, since a default name passes to the newest run."""
    known = record.rows(record.query("selection.runs", dataset=dataset))
    linked, number = st.query_params.get(key), st.query_params.get(f"{key}_id", "")
    if linked and number.isdecimal() and len(number) < 10:
        for current in known.filter(run_id=int(number))["run"]:
            if current.startswith(f"{linked}@"):
                put(key, current)
        if linked in options and int(number) not in known["run_id"]:
            st.toast(f"{text.literal(linked)} has been replaced since the link was made.", duration="infinite")
    value = _settled(key, options, default, resets)
    put(f"{key}_id", [str(run_id) for run_id in known.filter(run=value)["run_id"]])
    st.selectbox(label, options, **bound(key, value, lambda new: choose_run(new, key, resets)))
    return value


def choose_run(name: str, key: str = "run", resets: Sequence[str] = ()) -> None:
    """`resets` are the URL's keys that meant something for the last run only."""
    for stale in (f"{key}_id", *resets):
        put(stale, None)
    remember(key, name)


def page(key: str, total: int, size: int) -> int:
    """How many of `total` rows to skip, for the page of `size` that is chosen."""
    pages, wanted = -(-total // size), st.query_params.get(key, "")
    if pages < 2:
        return 0
    number = min(max(int(wanted), 1), pages) if wanted.isdecimal() and len(wanted) < 10 else 1
    st.pagination(pages, **bound(key, number, lambda new: put(key, str(new))))
    return (number - 1) * size


def ranked_runs(dataset: str, *, unscored: bool = False) -> list[str]:
    """The recommended run, the others in the order that validation prefers, and a sweep cell if a link names one."""
    linked = [st.query_params.get(key, "") for key in ("run", "a", "b")]
    known = record.rows(record.query("selection.ranked", dataset=dataset))
    known = known if unscored else known.filter(known["n"] > 0)
    return known.filter((known["kind"] != "sweep") | known["run"].is_in(linked))["run"].to_list()


def link(title: str, label: str, **parameters: str) -> None:
    """A link to another page, with its selection."""
    st.page_link(
        st.session_state["pages"][title], label=label, icon=":material/arrow_forward:", query_params=parameters
    )


def _url() -> dict[str, list[str]]:
    return {key: st.query_params.get_all(key) for key in st.query_params}


def _settled(key: str, options: Sequence[str], default: str | None, resets: Sequence[str] = ()) -> str:
    value = given(key)
    if value is None or value not in options:
        if key in st.query_params and f"widget:{key}" not in st.session_state:
            st.toast(f"The link asks for {text.literal(value or '')}, which this page can't show.", duration="infinite")
        for stale in resets if key in st.query_params else ():
            put(stale, None)
        value = default if default is not None and default in options else options[0]
    put(key, value)
    return value
