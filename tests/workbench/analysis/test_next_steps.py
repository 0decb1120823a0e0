from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pytest

from workbench.analysis.diagnosis import next_steps
from workbench.analysis.diagnosis.next_steps import Means


def step(cause, model, **means):
    run = SimpleNamespace(name="r", model=model, imbalance=None, encoder="e", weights_file="w", config={})
    usual = Means(run, can_fit=True, has_unlabelled=False, has_pictures=True, lacks_strongest=True, test_folder=None)
    columns = next_steps.after(cause, "a b", "c", replace(usual, **means), correctable=True).columns()
    return next_steps.invocation(columns | {"run": "r", "dataset": "d"}), columns["flags"]


@pytest.mark.parametrize(
    ("cause", "model", "means", "expected"),
    [
        ("features", "linear", {}, (("fit", ["d"], {"head": "best"}), " --head best")),
        ("features", "best", {}, (("embed", ["d"], {"encoder": "dinov2-b"}), " --encoder dinov2-b")),
        ("features", "best", {"lacks_strongest": False}, (("audit", ["d"], {}), "")),
        ("features", "best", {"has_pictures": False}, (("audit", ["d"], {}), "")),
        ("features", "zeroshot", {"can_fit": False}, (None, "")),
        ("few images", "best", {}, (None, "")),
        ("few images", "best", {"has_unlabelled": True}, (("suggest", ["r"], {"class_": "a b"}), " --class 'a b'")),
        ("shift", "linear", {"test_folder": "/my test"}, (("drift", ["r", "/my test"], {}), " '/my test'")),
        ("shift", "linear", {}, (("slices", ["r"], {}), "")),
    ],
)
def test_the_step_is_one_that_the_run_has_not_taken_and_can(cause, model, means, expected):
    assert step(cause, model, **means) == expected


def test_drift_is_sent_only_to_a_folder_without_training_images():
    def files(*names):
        return pl.DataFrame({"file": names, "file_row": None})

    test = files("/p/test/a/1.jpg", "/p/test/b/2.jpg")
    assert next_steps._own_folder(test, files("/p/test2/a/3.jpg")) == "/p/test"
    assert next_steps._own_folder(test, files("/p/test/a/3.jpg")) is None
