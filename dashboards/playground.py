"""Ticking, typing and rewording prompts, with the result at once."""

from functools import lru_cache, partial

import polars as pl
import streamlit as st

from workbench.dashboards import figures, record, selection, text
from workbench.display.charts import compare as charts
from workbench.features import encoders
from workbench.pipelines.fitting.prompt_trials import Trials
from workbench.store import prompts
from workbench.store.prompts import Prompts
from workbench.wording import percent, quoted, scored_on

DRAWN = 12  # classes
UNSCROLLED = 10  # templates


@st.fragment
@text.problems_shown()
def show(dataset: str, content_hash: str, encoder: str, stored: Prompts) -> None:
    """Starts from a stored set of prompts. The URL holds the changes: `add`, `drop`, and `reword` with `as`."""
    with st.container(border=True, key="playground"):
        text.heading("Try your own")
        left, right = st.columns([10, 11], gap="large")
        with left:
            templates = _templates(stored)
            wording = _wording(stored)
        with right, text.problems_shown():
            tried = prompts.make("custom", templates, stored.classes, wording)
            with st.spinner("Scoring. The first new prompt also loads the text tower."):
                trials = _trials(record.folder(), dataset, content_hash, encoder)
                before, after = trials.score(stored), trials.score(tried)
            _result(stored, before, after)
            _save(dataset, encoder, tried)


@lru_cache(maxsize=2)
def _trials(folder: object, dataset: str, content_hash: str, encoder: str) -> Trials:
    return Trials(record.workspace().store, dataset, encoders.resolve(encoder))


def _templates(stored: Prompts) -> list[str]:
    added, dropped = st.query_params.get_all("add"), st.query_params.get_all("drop")

    def tick(template: str, ticked: bool) -> None:
        selection.put("drop", [other for other in dropped if other != template] + [template] * (not ticked))

    def add(typed: str) -> None:
        if "{}" in typed:
            selection.put("add", list(dict.fromkeys([*added, typed.strip()])))
            tick(typed.strip(), True)
            st.session_state["typed template"] = ""

    listed = list(dict.fromkeys([*reversed(added), *stored.templates]))
    typed = st.text_input(
        "New template, with `{}` for the class",
        key="typed template",
        placeholder="a blurry photo of a {}.",
        on_change=lambda: add(st.session_state["typed template"]),
    )
    if typed:
        text.problem("A template needs {} where the class goes.")
    with st.container(gap="xsmall", height=330 if len(listed) > UNSCROLLED else "content"):
        for template in listed:
            arguments = selection.bound(f"tick:{template}", template not in dropped, partial(tick, template))
            st.checkbox(text.literal(template), **arguments)
    return [template for template in listed if template not in dropped]


def _wording(stored: Prompts) -> dict[str, str]:
    usual = dict(zip(stored.classes, stored.words, strict=True))
    asked = zip(st.query_params.get_all("reword"), st.query_params.get_all("as"), strict=False)
    changed = {name: words for name, words in asked if name in usual}

    def reword(name: str, words: str) -> None:
        kept = {key: new for key, new in (changed | {name: words.strip()}).items() if new and new != usual[key]}
        selection.put("reword", list(kept))
        selection.put("as", list(kept.values()))

    with st.container(horizontal=True):
        name = st.selectbox("Reword the class", stored.classes)
        st.text_input("as", **selection.bound(f"words:{name}", (usual | changed)[name], partial(reword, name)))
    if changed:
        text.note(", ".join(f"{quoted(name)} reads as {quoted(new)}" for name, new in changed.items()) + ".")
    return usual | changed


def _result(stored: Prompts, before: pl.DataFrame, after: pl.DataFrame) -> None:
    both = after.with_columns(before=before["recall"])
    now, was = (both.select(mean=pl.mean(key), worst=pl.min(key)).row(0) for key in ("recall", "before"))
    text.scores({"Balanced accuracy": (now[0], now[0] - was[0]), "Worst recall": (now[1], now[1] - was[1])})
    which = f" These are the {DRAWN} classes that change most." * (len(both) > DRAWN)
    text.note(f"Scored on {both['support'].sum():,} training images, so that playing doesn't tune on test.{which}")
    drawn = both.sort(-(pl.col("recall") - pl.col("before")).abs(), "before").head(DRAWN).sort("before", "class")
    figures.draw(
        drawn.with_row_index("place"),
        charts.change,
        "before",
        "recall",
        "Stored set",
        "Yours",
        alt="Recall with your prompts",
    )


def _save(dataset: str, encoder: str, tried: Prompts) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Run name", placeholder="Run name (optional)", label_visibility="collapsed")
        saving = st.button("Save as a run", type="primary", help="Scores these prompts as any other run.")
    if saving:
        wording = dict(zip(tried.classes, tried.words, strict=True))
        with st.spinner("Scoring"):
            run = record.workspace().fit(
                dataset,
                head="zeroshot",
                encoder=encoder,
                templates=tried.templates,
                wording=wording,
                name=name.strip() or None,
            )
            st.session_state["prompted"] = run.name
    if scores := record.report(st.session_state.get("prompted", "")).scores:
        accuracy = percent(scores["balanced_accuracy"])
        basis = scored_on(scores["split"], scores["n"])
        text.callout(f"Saved as {quoted(scores['run'], 120)}, with {accuracy} balanced accuracy on {basis}.")
        selection.link("Classes", "Open its classes", dataset=scores["dataset"], run=scores["run"])
