"""What imbalance does, and how much of it can be undone."""

import polars as pl
import streamlit as st

from workbench.dashboards import figures, prior_slider, record, selection, text
from workbench.display.charts import imbalance as charts
from workbench.sampling import remedies
from workbench.wording import percent, quoted, scored_on

SPECS = ("longtail:100", "longtail:10", "stairs", "step:50", "shots:16", "none")
PAIRS = 7


def show() -> None:
    with selection.bar():
        if (dataset := selection.dataset()) is None:
            return
        sql = record.query("imbalance.lopsided_runs", dataset=dataset, linked=st.query_params.get("run", ""))
        runs = record.rows(sql)["run"].to_list()
        run = selection.run(dataset, runs, resets=["balance"]) if runs else None
    if run is None:
        text.nothing_yet(
            "The prior slider needs a run that trained on classes of different sizes.",
            "fit",
            dataset,
            imbalance="longtail:100",
            remedy="none",
        )
    else:
        with text.problems_shown():
            prior_slider.show(run)
    _fit(dataset)
    _sweep(dataset)


def _fit(dataset: str) -> None:
    known = record.rows(record.query("imbalance.encoders", dataset=dataset))["encoder"].to_list()
    if not known:
        return
    with st.form("fit"):
        text.heading("Try another imbalance")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            hint = "Choose one, or type your own, such as `longtail:30` or `keep:cat=0.1,dog=0.5`."
            spec = st.selectbox("Imbalance", SPECS, accept_new_options=True, help=hint)
            remedy = st.selectbox("Remedy", list(remedies.REMEDIES))
            encoder = st.selectbox("Encoder", known)
            seed = st.number_input("Seed", 0, 2**31, width=140)
            asked = st.form_submit_button("Fit a linear head", type="primary")
        if asked:
            with st.spinner("Fitting", show_time=True), text.problems_shown():
                run = record.workspace().fit(dataset, encoder=encoder, imbalance=spec.strip(), remedy=remedy, seed=seed)
                name = st.session_state["fitted"] = run.name
                if name in record.rows(record.query("imbalance.lopsided_runs", dataset=dataset, linked=""))["run"]:
                    selection.choose_run(name, resets=["balance"])
                st.rerun()
        if scores := record.report(st.session_state.get("fitted", "")).scores:
            text.callout(
                f"{quoted(scores['run'], 120)} has {percent(scores['balanced_accuracy'])} balanced accuracy, "
                f"on {scored_on(scores['split'], scores['n'])}. "
                f"Its worst class is {quoted(scores['worst_class'])}, at {percent(scores['worst_recall'])}."
            )


def _sweep(dataset: str) -> None:
    sql = record.query("imbalance.sweep", dataset=dataset)
    cells = record.rows(sql)
    if cells.is_empty():
        text.heading("Balanced accuracy against imbalance")
        text.nothing_yet(f"No sweep has been run on {quoted(dataset)} as it is now.", "sweep", dataset)
        return
    note = (
        "Linear heads on the test images, since a sweep isn't cross-validated. "
        "A dot is the mean over seeds, and the box behind it runs from the worst seed to the best."
    )
    figures.title("Balanced accuracy against imbalance", sql, note)
    if len(variants := _values(cells, "variant")) > 1:
        cells = cells.filter(variant=selection.one("Sweep", "variant", variants, width=360))
    extent = cells.select(pl.min("balanced_accuracy_min"), pl.max("balanced_accuracy_max")).row(0)
    encoders = _values(cells, "encoder")
    for first in range(0, len(encoders), 2):
        for column, encoder in zip(st.columns(min(2, len(encoders)), gap="medium"), encoders[first:], strict=False):
            with column, st.container(gap="xsmall"):
                text.subheading(encoder)
                figures.draw(cells.filter(encoder=encoder), charts.sweep, tuple(_values(cells, "remedy")), *extent)
    _closer(dataset, cells)


def _closer(dataset: str, cells: pl.DataFrame) -> None:
    with st.container(horizontal=True):
        encoder = selection.one("Look closer at", "swept_encoder", _values(cells, "encoder"))
        specs = _values(cells := cells.filter(encoder=encoder), "imbalance")
        spec = selection.one("under the imbalance", "swept_imbalance", specs, specs[-1])
        remedy = selection.one(
            "and the remedy", "swept_remedy", _values(cells.filter(imbalance=spec), "remedy"), "none"
        )
    key = cells.select("mirror", "fixed_c").row(0, named=True)
    key |= {"dataset": dataset, "encoder": encoder, "imbalance": spec}
    left, right = st.columns(2, gap="medium")
    with left:
        note = "A remedy works by closing this gap."
        figures.chart("Frequent and rare classes", record.query("imbalance.thirds", **key), charts.thirds, note=note)
    with right:
        sql = record.query("imbalance.absorbed", remedy=remedy, most=PAIRS, **key)
        note = "True class → what it is called, each with its training images. The mean over seeds."
        figures.chart("Which class absorbs which", sql, charts.absorbed, note=note)


def _values(cells: pl.DataFrame, column: str) -> list[str]:
    return cells[column].unique(maintain_order=True).to_list()
