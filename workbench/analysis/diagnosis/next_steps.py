"""What to do about a cause, given what the run already uses."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from workbench import hints
from workbench.sampling import thinning
from workbench.store import Reader, datasets, vectors
from workbench.store.runs import StoredRun

ON_DATASET = ("fit", "audit", "embed")  # jobs that take the data set, as in the view `diagnoses`. Others take the run
STRONGEST = "dinov2-b"


@dataclass(frozen=True)
class NextStep:
    text: str
    job: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # "paths" are further arguments

    def columns(self) -> dict[str, str | None]:
        """For `diagnosis_details`."""
        words = [*map(hints.quote, self.options.get("paths", []))]
        for name in [name for name in self.options if name != "paths"]:
            words += [hints.flag(name), hints.quote(str(self.options[name]))]
        options = json.dumps(self.options, ensure_ascii=False) if self.job else None
        return {"next_step": self.text, "job": self.job, "options": options, "flags": " ".join(["", *words])}


@dataclass(frozen=True)
class Means:
    """What a run's data set offers."""

    run: StoredRun
    can_fit: bool  # it has labelled training images
    has_unlabelled: bool
    has_pictures: bool  # and not only vectors
    lacks_strongest: bool  # some labelled image has no vector of STRONGEST
    test_folder: str | None  # one that holds the test images and no others


def means_of(reader: Reader, run: StoredRun) -> Means:
    images = datasets.images(reader, run.dataset)
    labelled, tested = images.drop_nulls("label"), pl.col("split") == "test"
    has_pictures = images["file"].str.len_bytes().gt(0).all()
    return Means(
        run,
        can_fit=labelled.filter(~tested)["label"].n_unique() > 1,
        has_unlabelled=len(labelled) < len(images),
        has_pictures=has_pictures,
        lacks_strongest=len(vectors.lacking(reader, STRONGEST, labelled, mirrored=False)) > 0,
        test_folder=_own_folder(images.filter(tested), images.filter(~tested)) if has_pictures else None,
    )


def after(cause: str, name: str, other: str | None, means: Means, *, correctable: bool) -> NextStep:
    """The step for a cause of the class `name`, which is confused with `other`."""
    if cause == "prior":
        return _correct(means.run, correctable)
    if cause == "labels":
        text = f"Look through the suspects of {name} and {other}, correct the wrong labels, and fit again."
        return NextStep(text, "audit" if means.can_fit else None)
    if cause == "shift":
        return _look_at_test(means)
    if cause == "features":
        return _better_features(means)
    return _more_images(name, means)


def invocation(row: Mapping[str, Any]) -> tuple[str, list[str], dict[str, Any]] | None:
    """The method, arguments and options of the next step in a row of `diagnoses`, if a job does it."""
    if row["job"] is None:
        return None
    options = json.loads(row["options"])
    subject = row["dataset" if row["job"] in ON_DATASET else "run"]
    return row["job"], [subject, *options.pop("paths", [])], options


def _correct(run: StoredRun, correctable: bool) -> NextStep:
    if not correctable:
        return NextStep("Import the run again with its logits and training counts, so that its prior can be corrected.")
    again = run.config.get("correction", {}).get("toward") == "uniform"
    return NextStep("Correct the prior, which needs no new labels.", "correct", {"strength": 1} if again else {})


def _look_at_test(means: Means) -> NextStep:
    text = "See how the test images differ, and add labelled images like them to the training set."
    if means.test_folder and means.run.weights_file and not means.run.name.startswith("-"):
        return NextStep(text, "drift", {"paths": [means.test_folder]})
    return NextStep(text, "slices")


def _better_features(means: Means) -> NextStep:
    model = means.run.model
    if model == "zeroshot" and not means.can_fit:
        return NextStep("The prompts fall short: reword the classes, or label some training images.")
    if model == "zeroshot":
        return NextStep("The prompts fall short: fit a head on your labels.", "fit", {"head": "best"})
    if model != "best" and means.can_fit and means.has_pictures:
        return NextStep("Fit the best head, which chooses among the cached encoders.", "fit", {"head": "best"})
    if model == "best" and means.has_pictures and means.lacks_strongest:
        text = f"Embed with the stronger {STRONGEST}, and fit the best head again."
        return NextStep(text, "embed", {"encoder": STRONGEST})
    return NextStep("Try stronger features, and check the labels.", "audit" if means.can_fit else None)


def _more_images(name: str, means: Means) -> NextStep:
    run = means.run
    if run.imbalance not in (None, thinning.NONE):
        return NextStep(
            f"Train on more images of {name}: this run was thinned on purpose.", "suggest", {"class_": name}
        )
    if means.has_unlabelled and (means.can_fit or run.encoder):
        return NextStep(
            f"Label more images of {name}, from the likeliest unlabelled ones.", "suggest", {"class_": name}
        )
    if run.model != "best" and means.can_fit:
        text = f"Add more images of {name}. Until then, the best head makes the most of few."
        return NextStep(text, "fit", {"head": "best"})
    return NextStep(f"Add more images of {name}, and fit again.")


def _own_folder(images: pl.DataFrame, others: pl.DataFrame) -> str | None:
    if images.is_empty() or images["file_row"].count():  # pictures inside a table have no folder
        return None
    folder = os.path.commonpath({str(Path(file).parent) for file in images["file"]})
    return None if others["file"].str.starts_with(folder.rstrip(os.sep) + os.sep).any() else folder
