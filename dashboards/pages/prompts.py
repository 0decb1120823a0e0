"""How much the wording of a prompt matters."""

import polars as pl
import streamlit as st

from workbench.dashboards import figures, playground, record, selection, text
from workbench.display.charts import prompts as charts
from workbench.store.prompts import Prompts
from workbench.wording import percent, quoted

ROOM = 10  # classes with a column of their own
ENDS = 8  # templates drawn from either end of a long list
DRIFTING = 12  # classes


def show() -> None:
    with selection.bar():
        if (dataset := selection.dataset()) is None:
            return
        if len(sets := record.rows(record.query("prompts.sets", dataset=dataset))):
            encoder = selection.one("Encoder", "encoder", sets["encoder"].unique(maintain_order=True).to_list())
            name = selection.one("Templates", "templates", sets.filter(encoder=encoder)["template_set"].to_list())
    if sets.is_empty():
        text.nothing_yet(f"No templates have been scored on {quoted(dataset)} as it is now.", "prompts", dataset)
        return
    key = {"dataset": dataset, "encoder": encoder, "template_set": name}
    stored = sets.filter(encoder=encoder, template_set=name).row(0, named=True)
    _finding(key)
    _heatmap(key)
    lists = (tuple(stored[column]) for column in ("templates", "classes", "words"))
    playground.show(dataset, stored["content_hash"], encoder, Prompts(name, *lists))
    left, right = st.columns(2, gap="medium")
    with left:
        note = "Test accuracy: the mean over ensembles of each size, in a band from the worst to the best."
        figures.chart("Accuracy against ensemble size", record.query("prompts.sizes", **key), charts.sizes, note=note)
    with right:
        sql = record.query("prompts.contributions", **key)
        rows, cut = _ends(record.rows(sql))
        kind = "Shapley value" if stored["exhaustive"] else "a rough Shapley value from sampled ensembles"
        note = f"What each adds to others on training images ({kind}), against the average template.{cut}"
        figures.title("Contributions", sql, note)
        figures.draw(rows, charts.contributions, alt="Contributions")
    _drift(dataset, encoder)


def _finding(key: dict[str, str]) -> None:
    alone = record.rows(record.query("prompts.alone", **key))
    best, worst = (alone.row(end, named=True) for end in (0, -1))
    low, high = percent(worst["balanced_accuracy"]), percent(best["balanced_accuracy"])
    if len(alone) == 1:
        text.finding(f"{quoted(best['template'])} has {high} balanced accuracy", "That is on training images.")
        return
    moved = record.rows(record.query("prompts.most_sensitive", **key)).row(0, named=True)
    together = record.rows(record.query("prompts.together", **key)).item()
    text.finding(
        f"Wording alone moves the recall of {quoted(moved['class'])} "
        f"from {percent(moved['low'], 0)} to {percent(moved['high'], 0)}",
        f"On training images, one template has {low} to {high} balanced accuracy, and all {len(alone):,} together "
        f"have {percent(together)}. The best alone is {quoted(best['template'])}",
    )


def _heatmap(key: dict[str, str]) -> None:
    words = "Recall of each class under each template"
    with figures.title_row(words):
        split = "train" if selection.switch("Images", "images", ["Training", "Test"]) == "Training" else "test"
        figures.query(words, sql := record.query("prompts.heatmap", split=split, room=ROOM, **key))
    rows, cut = _ends(record.rows(sql))
    order = "The best template on training images and the worst class come first."
    text.note(f"{order} Blue is above the class's mean, and orange below it.{cut}")
    figures.draw(rows, charts.heatmap, alt=words)


def _ends(rows: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """The rows of the first and the last templates, and a sentence if that leaves any out."""
    last = rows["place"].n_unique()
    cut = f" The best and the worst {ENDS} of {last:,} are drawn." * (last > 2 * ENDS)
    return rows.filter(~pl.col("place").is_between(ENDS + 1, last - ENDS)), cut


def _drift(dataset: str, encoder: str) -> None:
    runs = record.rows(record.query("prompts.learned_runs", dataset=dataset, encoder=encoder))["run"].to_list()
    if not runs:
        text.heading("Drift of the learned vectors")
        text.nothing_yet("No class vectors have been learned.", "fit", dataset, head="prompt", encoder=encoder)
        return
    run = selection.run(dataset, runs, key="learned", label="Learned by") if len(runs) > 1 else runs[0]
    sql = record.query("prompts.drift", run=run)
    rows = record.rows(sql)
    note = f"How near the class vectors that {quoted(run)} learned are to their text's. At 1, they are the same."
    cut = f" These are the {DRIFTING} farthest from it." * (len(rows) > DRIFTING)
    figures.title("Drift of the learned vectors", sql, note + cut)
    figures.draw(rows.head(DRIFTING), charts.drift, alt="Drift of the learned vectors")
