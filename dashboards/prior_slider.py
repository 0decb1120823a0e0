"""The slider that moves a run's prior, with everything that follows it."""

from functools import lru_cache
from typing import Any

import polars as pl
import streamlit as st

from workbench.analysis import prior_scale, priors
from workbench.analysis.report import ROOM
from workbench.dashboards import confusion, figures, record, selection, text
from workbench.display.charts import imbalance as charts
from workbench.store import runs
from workbench.store.runs import StoredRun
from workbench.wording import REFIT, STALE, count, images_of, percent, quoted, scored_on

DRAWN = 12  # classes


def show(name: str) -> None:
    run, preferred = _loaded(name, record.stamp())
    own = record.report(name).scores
    _finding(run, own, preferred)
    if preferred is None:
        text.note("This run has no validation predictions, so no setting is marked as preferred.")
    elif unseen := record.rows(record.query("imbalance.unvalidated", run=name))["class"].to_list():
        others = f" and {count(len(unseen) - 1, 'other class', 'other classes')}" * (len(unseen) > 1)
        text.callout(
            f"Validation has no image of {quoted(unseen[0])}{others}, so the setting that it prefers "
            "takes no account of that recall."
        )
    _live(run, own, preferred)


@lru_cache(maxsize=16)
def _loaded(name: str, current: record.Stamp) -> tuple[StoredRun, float | None]:
    with record.workspace().store.read() as reader:
        run = runs.get(reader, name)
        return run, prior_scale.preferred_setting(reader, run)


def _at(statement: str, run: StoredRun, setting: float) -> str:
    shift = prior_scale.shift(run, setting).tolist()
    return record.query(
        f"imbalance.{statement}", run=run.name, split=record.report(run.name).split, shift=shift, room=ROOM
    )


def _finding(run: StoredRun, own: dict[str, Any], preferred: float | None) -> None:
    """Sets the run against its corrected self or, if it is balanced already, against what it would be without that."""
    start = prior_scale.own_setting(run)
    balanced = start >= 1
    if own["split"] == "all":  # most of these images are the ones that validation chose on
        preferred = None
    other = record.rows(_at("metrics", run, 0 if balanced else 1 if preferred is None else preferred))
    scores = other.row(0, named=True)
    name = scores["worst_class"] if balanced else own["worst_class"]
    recall = other.filter(pl.col("class") == name).row(0, named=True)
    recalls = [recall["own_recall"], recall["recall"]]
    accuracies = [own["balanced_accuracy"], scores["balanced_accuracy"]]
    if balanced:
        recalls.reverse()
        accuracies.reverse()
    before, after = map(percent, recalls)
    change = f"at {after}" if before == after else f"from {before} to {after}"
    headline = f"{'leaves' if before == after else 'takes'} the recall of {quoted(name)} {change}"
    before, after = map(percent, accuracies)
    overall = f"stays at {after}" if before == after else f"goes from {before} to {after}"
    if balanced:
        subject, basis = "This run's prior", "From the training shares to its own"
    else:
        subject = "Correcting the prior"
        basis = "At uniform shares" if preferred is None else "At the setting that validation prefers"
    text.finding(
        f"{subject} {headline}",
        f"That class trained on {count(recall['train_count'], 'image')}, and the largest on "
        f"{other['train_count'][0]:,}. {basis}, balanced accuracy {overall}, with no new training. "
        f"That is on {scored_on(own['split'], own['n'])}."
        + "".join(f" {note}" for note, applies in ((REFIT, own["refit"]), (STALE, own["stale"])) if applies),
    )


@st.fragment
@text.problems_shown()
def _live(run: StoredRun, own: dict[str, Any], preferred: float | None) -> None:
    start = prior_scale.own_setting(run)
    setting = {f"{each:g}": each for each in priors.GRID}.get(st.query_params.get("balance", ""), start)

    def move(new: float) -> None:
        selection.put("balance", f"{round(new, 2):g}")

    sql = _at("metrics", run, setting)
    metrics = record.rows(sql)
    with st.container(border=True):
        left, right = st.columns([11, 10], gap="large", vertical_alignment="center")
        with left, st.container(gap=None):
            label = "**Prior**: the class shares that the run assumes"
            st.slider(label, 0.0, 2.0, step=priors.STEP, **selection.bound("balance", setting, move))
            _scale(start, preferred)
        with right:
            _scores(own, metrics.row(0, named=True))
            with st.container(horizontal=True):
                if preferred is not None:
                    st.button(
                        "Go to validation's choice", on_click=move, args=[preferred], disabled=setting == preferred
                    )
                saving = st.button("Save as a run", type="primary", disabled=setting == start)
        if saving:
            _save(run, setting)
        _saved(run)
    left, right = st.columns([11, 10], gap="medium")
    with left:
        hint = f"{images_of(own['split'], own['n'])}, at the slider's setting."
        if own["split"] == "all" and setting == preferred != start:
            hint += " Validation chose it on most of these images, so they flatter it a little."
        confusion.matrix(_at("matrix", run, setting), hint)
    with right:
        which = f"The run's worst {DRAWN} classes" if len(metrics) > DRAWN else "Classes"
        note = f"{which}, with their training images. Each line starts at the run's own prior."
        figures.title("Recall and precision", sql, note)
        drawn = metrics.filter(pl.col("worst") <= DRAWN)
        # An axis that moved with every step would hide the very movement that it is there to show.
        lowest = drawn.select(pl.min_horizontal(pl.col("^(own_)?(recall|precision)$")).min()).item()
        figures.draw(
            drawn, charts.moved, next(end for end in (0.75, 0.5, 0) if lowest >= end), alt="Recall and precision"
        )


def _scale(start: float, preferred: float | None) -> None:
    marks = [("ends first", 0.0, "training shares"), ("ends", 1.0, "uniform"), ("ends last", 2.0, "rare classes first")]
    if preferred is not None:
        side = "first" if preferred < 0.3 else "last" if preferred > 1.7 else ""
        marks.append((f"preferred {side}", preferred, f"validation prefers {preferred:g}"))
    spans = "".join(f'<span class="{kind}" style="left: {50 * at:g}%">{words}</span>' for kind, at, words in marks)
    st.html(f'<div class="scale" title="This run starts at {start:g}">{spans}</div>')


def _scores(own: dict[str, Any], now: dict[str, Any]) -> None:
    titles = {"balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy", "worst_recall": "Worst recall"}
    text.scores({title: (now[key], now[key] - own[key]) for key, title in titles.items()})


def _save(run: StoredRun, setting: float) -> None:
    with st.spinner("Saving"), text.problems_shown():
        saved = record.workspace().correct(run.name, balance=setting)
        by_hand = saved.config["correction"]["set_by"] == "hand"
        how = "set by hand while looking at the results" if by_hand else "chosen on validation"
        st.session_state["corrected"] = (run.name, saved.name, how)


def _saved(run: StoredRun) -> None:
    original, name, how = st.session_state.get("corrected", (None, None, None))
    if original == run.name:
        text.callout(f"Saved as {quoted(name, 120)}, and recorded as {how}.")
        selection.link("Compare", "Compare it with the original", dataset=run.dataset, a=run.name, b=name)
