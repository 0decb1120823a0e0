"""Working out what a file of predictions holds: which column is what, and whether scores are probabilities."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from workbench import hints, tables
from workbench.errors import WorkbenchError, examples
from workbench.ingest.imported_runs import SUM_TOLERANCE, Predictions
from workbench.tables import Table, frames, matching, numpy_files

log = logging.getLogger("workbench")
Kind = Literal["probabilities", "logits"]

ID_COLUMNS = (*tables.IMAGE_COLUMNS, "image_ids", "ids", "paths", "files", "file_names")
PREDICTED_COLUMNS = (
    "predicted", "prediction", "predictions", "pred", "preds", "y_pred", "predicted_label", "predicted_class",
    "pred_label", "pred_class",
)  # fmt: skip
TRUE_COLUMNS = ("true_label", "true_class", "true", "y_true", "truth", "ground_truth", "actual", "target", "targets")
MATRIX_COLUMNS = ("logits", "probabilities", "probs", "pred_probs", "proba", "scores")
# Numbers that often stand beside predictions, and are no class's score.
EXTRA_COLUMNS = (
    "confidence", "conf", "score", "probability", "prob", "max_prob", "entropy", "margin", "loss", "correct", "index",
    "row", "fold", "epoch", "seed", "run_id", "width", "height", "group", "__index_level_0__",
)  # fmt: skip
_WORD = r"(?:p|probs?|proba|probabilit(?:y|ies)|logits?|scores?|class|pred)"
_DECORATED = re.compile(rf"{_WORD}[ _.:-]+(.+)|{_WORD} ?[(\[](.+)[)\]]|(.+?)[ _.-]+{_WORD}", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """What the user says about a file, where the file doesn't."""

    image_ids: Sequence[str] | None = None  # of its rows
    classes: Sequence[str] | None = None  # of the model, in the order of its outputs
    kind: Kind | None = None


def read(source: Any, classes: list[str], layout: Layout) -> Predictions:
    """The predictions in a frame, a table or a NumPy file, for a data set with these classes."""
    if frames.is_path(source) and Path(source).suffix.lower() in numpy_files.SUFFIXES:
        table, own_classes = _arrays(Path(source))
        layout = replace(layout, classes=layout.classes or own_classes)
    else:
        table = tables.read(source, (*ID_COLUMNS, *PREDICTED_COLUMNS, *TRUE_COLUMNS, *tables.LABEL_COLUMNS), classes)
    table.require_rows()
    path, names = table.path, table.columns.columns
    by_class = _class_columns(names, classes)
    if len(by_class) == 1 and len(classes) > 2:  # a class that is called like a column, such as "label"
        by_class = {}
    rest = [name for name in names if name not in by_class]
    of_ids, predicted, truth, label, matrix = (
        matching.heading(rest, wanted)
        for wanted in (ID_COLUMNS, PREDICTED_COLUMNS, TRUE_COLUMNS, tables.LABEL_COLUMNS, MATRIX_COLUMNS)
    )
    if of_ids and len(table.rows) > 1 and str(table.texts(of_ids)[-1]).casefold() in tables.TOTALS:
        table = Table(path, table.columns[:-1], table.rows[:-1])
    ids = _ids(table, of_ids, layout)
    usual = (*ID_COLUMNS, *PREDICTED_COLUMNS, *TRUE_COLUMNS, *tables.LABEL_COLUMNS, *EXTRA_COLUMNS)
    strangers = [name for name in rest if not (matching.heading([name], usual) or name.startswith(tables.UNNAMED))]
    numeric = [name for name in strangers if name != matrix and table.numbers(name).count() > len(ids) / 2]

    found = _scores(table, by_class, numeric, matrix, classes, layout, hard=predicted is not None)
    if found is None:
        if (answers := predicted or (label if label != truth else None)) is None:
            raise WorkbenchError(
                f"{path} needs a column called 'predicted', or a column of scores for each class "
                f"({examples(classes)}). It has {examples(names, most=10)}."
            )
        if not predicted:
            _require_only_answers(table, answers, strangers, classes)
        truth = truth or (label if predicted else None)
        given = Predictions(ids, layout.classes, predicted=_answers(table, answers, layout))
    else:
        columns, scores = found
        said = " ".join([matrix or "", *(name for name, own in by_class.items() if name != own)]).casefold()
        kind = layout.kind or ("logits" if "logit" in said else None)
        given = _with_scores(Predictions(ids, columns), scores, kind, path)
        # Beside scores, "label" can be the truth or the model's answer.
        if label and not truth and not table.texts(label).eq_missing(pl.Series(columns)[scores.argmax(axis=1)]).all():
            truth = label
    if ignored := [name for name in strangers if name != matrix and (found is None or name not in numeric)]:
        log.info(f"Ignored these columns of {path}: {examples(ignored)}.")
    return replace(given, labels=_named(table.texts(truth), layout)) if truth else given


def _require_only_answers(table: Table, label: str, others: list[str], classes: list[str]) -> None:
    """A column called "label" holds the model's answers only if no other could: the truth would score 100 %."""
    for name in others:
        if matching.names(table.texts(name).drop_nulls().unique(), classes):
            raise WorkbenchError(
                f"In {table.path}, both {label!r} and {name!r} hold classes. Call the model's column 'predicted'."
            )
    log.info(f"Took the column {label!r} for the model's predictions.")


def _class_columns(names: list[str], classes: list[str]) -> dict[str, str]:
    """The class of each column that is named after one, as in `cat`, `prob_cat` or `P(cat)`."""
    plain = matching.names(names, classes)
    inner = {name: match[match.lastindex or 0] for name in names if (match := _DECORATED.fullmatch(name))}
    known = matching.names(inner.values(), classes)
    decorated = {name: known[text] for name, text in inner.items() if text in known}
    found = plain if len(plain) >= len(decorated) else decorated
    return {name: found[name] for name in names if name in found}


def _ids(table: Table, column: str | None, layout: Layout) -> pl.Series:
    if layout.image_ids is not None:
        if len(layout.image_ids) != len(table.rows):
            raise WorkbenchError(
                f"{table.path} has {len(table.rows):,} rows, but there are {len(layout.image_ids):,} test images. "
                f"Give each row an image_id, and leave out {hints.option('in_order')}."
            )
        return pl.Series(layout.image_ids)
    index = table.columns.columns[0]  # pandas leaves its index without a heading
    if column is None and index.startswith(tables.UNNAMED) and not table.numbers(index).count():
        column = index
    if column is None:
        raise WorkbenchError(
            f"{table.path} has no image_id, and rows are never matched by order unless you say so. Add the ids, or "
            f"pass {hints.option('in_order', True)} if the rows are the labelled test images in the order of "
            "`position` in `images`."
        )
    return table.filled(column)


def _scores(
    table: Table,
    by_class: dict[str, str],
    numeric: list[str],
    matrix: str | None,
    classes: list[str],
    layout: Layout,
    *,
    hard: bool,
) -> tuple[list[str], NDArray[np.float64]] | None:
    """The class of each column and the scores (rows, columns), unless the file has only hard labels."""
    path, order = table.path, layout.classes
    unordered = (
        f"Columns are never matched by order unless you say so: pass {hints.option('classes')} with the model's "
        f"classes in order, or {hints.option('classes', 'dataset')}."
    )
    if matrix and not by_class:
        if order:
            return list(order), _matrix(table, matrix)
        if not hard:
            raise WorkbenchError(f"{path} doesn't name the classes of its {matrix}. {unordered}")
        log.warning(
            f"Only the predicted classes are used, since {path} doesn't name those of its {matrix}. {unordered}"
        )
        return None
    candidates = [name for name in table.columns.columns if name in by_class or name in numeric]
    numbered = all(re.fullmatch(rf"\D*{position}", name) for position, name in enumerate(candidates))
    if order and len(candidates) == len(order) and (numbered or not by_class):
        by_class = dict(zip(candidates, order, strict=True))
    elif not by_class and (hard or not numeric):
        return None
    elif numeric:
        fix = f"Its classes are {examples(classes, most=10)}. " + ("Rename or delete them." if by_class else unordered)
        raise WorkbenchError(f"These columns of {path} are not classes of the data set: {examples(numeric)}. {fix}")
    else:
        lacking = set(matching.names(order or classes, classes).values()) - set(by_class.values())
        if lacking:
            raise WorkbenchError(
                f"{path} has no column for these classes: {examples(sorted(lacking))}. Add them or, if the model "
                f"doesn't know them, list those that it does with {hints.option('classes')}."
            )
    return list(by_class.values()), pl.DataFrame([table.numbers(name) for name in by_class]).to_numpy()


def _matrix(table: Table, name: str) -> NDArray[np.float64]:
    """A column with a list of scores in each cell."""
    column = table.columns[name]
    try:
        if column.dtype == pl.String:
            column = column.str.json_decode(pl.List(pl.Float64))
        if column.dtype == pl.List:
            column = column.list.to_array(len(column.drop_nulls()[0]))
        return np.asarray(column.to_numpy(), np.float64)
    except (pl.exceptions.PolarsError, IndexError, ValueError) as error:
        raise WorkbenchError(f"Each cell of {name} in {table.path} must list one number per class.") from error


def _with_scores(given: Predictions, scores: NDArray[np.float64], kind: Kind | None, path: Path) -> Predictions:
    """Scores are probabilities if most rows sum to 1 or to 100, and logits if they don't lie between 0 and 1."""
    if kind != "logits" and scores.ndim == 2:
        sums = np.where((scores >= 0).all(axis=1), scores.sum(axis=1), np.nan)
        for whole in (1, 100):
            if (np.abs(sums / whole - 1) <= SUM_TOLERANCE).mean() >= 0.5:
                return replace(given, probabilities=scores / whole)
    known = scores[np.isfinite(scores)]
    if kind is None and known.size and known.min() >= 0 and known.max() <= 1:
        raise WorkbenchError(
            f"The scores in {path} lie between 0 and 1 but don't sum to 1. Check that every class has a column, "
            f"or pass {hints.option('scores', 'logits')} to take them as they are."
        )
    return replace(given, probabilities=scores) if kind == "probabilities" else replace(given, logits=scores)


def _answers(table: Table, column: str, layout: Layout) -> pl.Series:
    """The predicted classes by name. Where classes are called 1, 2, 3, a number may be a name or a position."""
    texts, order = table.texts(column), list(layout.classes or ())
    if (named := _named(texts, layout)).equals(texts) or not set(texts.drop_nulls()) <= set(order):
        return named
    if table.path.suffix.lower() in numpy_files.SUFFIXES:
        if table.columns[column].dtype == pl.String:
            return texts
    elif set(order) == set(map(str, range(len(order)))):  # 0, 1, 10, 2 is only ever given to explain positions
        return named
    raise WorkbenchError(
        f"The numbers in {column!r} of {table.path} could be names or positions among the classes {examples(order)}. "
        f"Write the names and leave out {hints.option('classes')}. In a NumPy file, save them as text."
    )


def _named(labels: pl.Series, layout: Layout) -> pl.Series:
    """Class numbers from 0 as names, if the user gave their order."""
    by_number = {str(position): name for position, name in enumerate(layout.classes or ())}
    return labels.replace(by_number) if set(labels.drop_nulls().unique()) <= by_number.keys() else labels


def _arrays(path: Path) -> tuple[Table, list[str] | None]:
    """A NumPy file as a table, and its `classes` if it has them. Nothing is unpickled."""
    arrays = numpy_files.load(path)
    if list(arrays) == ["arr_0"]:
        alone = arrays["arr_0"]
        arrays = {"scores" if alone.dtype.kind == "f" or alone.ndim > 1 else "predicted": alone}
    arrays, classes = numpy_files.columns(arrays, path)
    if wide := matching.heading([name for name in arrays if arrays[name].ndim == 2], PREDICTED_COLUMNS):
        arrays["scores"] = arrays.pop(wide)
    columns = pl.DataFrame([pl.Series(name, array) for name, array in arrays.items()])
    return Table(path, columns, range(len(columns))), classes
