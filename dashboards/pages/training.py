"""How runs learned, epoch by epoch, and the studies' tables."""

from pathlib import Path
from typing import Any

import polars as pl
import streamlit as st

from workbench.dashboards import figures, record, selection, text
from workbench.display.charts import SERIES
from workbench.display.charts import training as charts
from workbench.pipelines.studies import files, results
from workbench.wording import count, percent, points, quoted

PAIRS, COMPARED = 5, 50  # class pairs, and the newest networks that they are sought in


def show() -> None:
    with selection.bar():
        if (dataset := selection.dataset()) is None:
            return
        trained = record.rows(record.query("training.runs", dataset=dataset))
        chosen = _chosen(dataset, trained["run"].to_list()) if len(trained) else []
    networks = trained.filter(kind="network")["run"].head(COMPARED).to_list()
    if chosen:
        summary = record.query("training.summary", runs=chosen)
        _finding(record.rows(summary).row(0, named=True))
        _curves(dataset, chosen)
        _stops(summary)
        left, right = st.columns(2, gap="medium")
        with left:
            _drops(chosen)
        with right:
            _pairs(chosen if len(chosen) > 1 or chosen[0] not in networks else networks)
    if not networks:
        text.nothing_yet(f"No network has been trained on {quoted(dataset)} yet.", "train", dataset)
    _studies(dataset)


def _chosen(dataset: str, runs: list[str]) -> list[str]:
    run = selection.run(dataset, runs)
    others = [name for name in runs if name != run]
    overlaid = [name for name in dict.fromkeys(st.query_params.get_all("with")) if name in others][: len(SERIES) - 1]
    bound = selection.bound("with", overlaid)
    st.multiselect("Overlay", others, placeholder="Add runs", max_selections=len(SERIES) - 1, **bound)
    return [run, *overlaid]


def _finding(run: dict[str, Any]) -> None:
    epochs = count(run["last_epoch"], "epoch")
    if run["stopped_early"]:
        sentence = f"Training stopped early, after {epochs}, and kept epoch {run['kept_epoch']}"
    else:
        kept = "the last" if run["kept_epoch"] == run["last_epoch"] else f"epoch {run['kept_epoch']}"
        sentence = f"Training ran for {epochs} and kept {kept}"
    validation = "No images were held out."
    if run["gap"] is not None:
        validation = f"Validation gave {percent(run['validation_accuracy'])}, a gap of {points(run['gap'])}."
    report = record.report(run["run"])
    cross_validated = f"{report.score_sentence()} This page follows the fit that left out the test split. "
    text.finding(
        sentence,
        (cross_validated if report.split == "all" else "")
        + f"In the kept epoch {percent(run['train_accuracy'])} of the training images were right. {validation} "
        f"Test accuracy is {percent(run['test_accuracy'])}.",
    )


def _curves(dataset: str, runs: list[str]) -> None:
    sql = record.query("training.curves", runs=runs, prefix=f"{dataset}/")
    rows = record.rows(sql)
    lines = "Dashes are training, and the solid line is validation."
    left, right = st.columns(2, gap="medium")
    with left:
        uneven = rows["balanced_where_different"].is_not_null().any()
        balanced = " The dotted curve is balanced accuracy on validation, by which epochs are judged." * uneven
        figures.chart("Accuracy", sql, charts.accuracy, note=f"{lines}{balanced} A large dot is the kept epoch.")
    with right:
        figures.chart("Loss", sql, charts.loss, note=lines)
    left, right = st.columns(2, gap="medium")
    with left:
        if rows["gap"].null_count() < len(rows):
            note = "Training minus validation accuracy. If it keeps growing, the model is memorising."
            figures.chart("Train-validation gap", sql, charts.gap, note=note)
        else:
            text.heading("Train-validation gap")
            text.note("No images were held out for validation.")
    with right:
        note = "At the start of each epoch." + " Dotted lines are drops on a plateau." * rows["dropped"].any()
        figures.chart("Learning rate", sql, charts.learning_rate, note=note)


def _stops(sql: str) -> None:
    figures.title("Where each run stopped", sql, "Accuracies are those of the kept epoch.")
    shares = {
        f"{split}_accuracy": figures.percent_column(split.capitalize()) for split in ("train", "validation", "test")
    }
    columns = {"run": "Run", "last_epoch": "Epochs", "stopped_early": "Stopped early", "kept_epoch": "Kept"}
    figures.table(
        record.rows(sql), columns | shares | {"seconds": st.column_config.NumberColumn("Seconds", format="%.0f")}
    )


def _drops(runs: list[str]) -> None:
    sql = record.query("training.drops", runs=runs)
    if (drops := record.rows(sql)).is_empty():
        text.heading("What each drop gained")
        text.note("No rate was dropped on a plateau here. That takes --schedule plateau.")
        return
    figures.title(
        "What each drop gained", sql, "In the best balanced accuracy on validation so far, up to the next drop."
    )
    columns: dict[str, Any] = {"run": "Run"} if len(runs) > 1 else {}
    columns |= {
        "epoch": "From epoch",
        "learning_rate": st.column_config.NumberColumn("Rate", format="%.3g"),
        "gain_points": st.column_config.NumberColumn("Points", format="%+.2f"),
    }
    figures.table(drops, columns)


def _pairs(runs: list[str]) -> None:
    sql = record.query("training.pairs", runs=runs, most=PAIRS)
    pairs, among = record.rows(sql), {1: "this run", 2: "both runs"}.get(len(runs), f"all {len(runs):,} runs")
    if pairs.is_empty():
        text.heading("Hard for every model")
        text.note(f"No pair of classes is confused by {among}.")
        return
    figures.title(
        "Hard for every model", sql, f"Test errors in both directions in {among}. Rank 1 is a run's hardest pair."
    )
    errors = pl.concat_list("fewest_errors", "most_errors").list.unique(maintain_order=True)
    shown = pairs.with_columns(errors=errors.cast(pl.List(pl.String)).list.join("–"))
    figures.table(shown, {"class_a": "Class", "class_b": "And", "worst_rank": "Worst rank", "errors": "Errors"})


def _studies(dataset: str) -> None:
    store = record.workspace().store
    if not (started := results.started(store, dataset)):
        text.heading("Studies")
        text.nothing_yet("No study has run on this data set yet.", "study", "cnn-ceiling", dataset=dataset)
    for name in started:
        if name not in files.BUILT_IN and not Path(name).is_file():
            text.note(f"A study's table is left out, since its file is no longer at {name}. Its runs are still here.")
            continue
        with text.problems_shown():
            study = files.load(name)
            table = results.table(store, study, dataset)
            about, *notes = results.remarks(store, study, dataset)
            sql = record.query("training.study", study=study.name, runs=[run for runs in table["runs"] for run in runs])
            origin = f" ({study.file.name})" if study.file else ""
            figures.title(f"Study: {study.title or study.name}{origin}", sql, f"{study.description} {about}".strip())
            shown = results.readable(table)
            titles = {column: column.capitalize() for column in shown.columns}
            figures.table(shown, titles, height="content", key=f"study:{name}")
            for note in notes:
                text.note(note)
