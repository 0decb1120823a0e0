import duckdb
import numpy as np
import pytest
from sklearn.metrics import recall_score

from workbench.dashboards import record
from workbench.features import encoders, texts

CHART = "Recall with your prompts"


def test_prompts_are_tried_on_training_images_and_saved_as_a_run(photos_ws, visit):
    app, untouched = visit("prompts"), record.stamp()
    stored = photos_ws.sql(
        "FROM prompt_ensemble('photos', 'clip-b32', (SELECT templates FROM template_sets), split := 'train')"
    )
    classes = sorted(set(stored["label"]))
    assert app.charted(CHART).sort("class")["recall"].to_list() == pytest.approx(
        recall_score(stored["label"], stored["predicted"], average=None)
    )
    for number in range(7):
        app.checkbox[number].uncheck().run()
    assert "There is no template" in app.words
    app.text_input(key="typed template").input("no place for the class").run()
    assert "needs {}" in app.words
    app.text_input(key="typed template").input("a *close-up* of `{}`").run()
    app.labelled("text_input", "as").input("tractor").run()

    words = [f"a *close-up* of `{word}`" for word in ("tractor", *classes[1:])]
    train = photos_ws.features("photos", "clip-b32", "train")
    predicted = np.array(classes)[(train.vectors @ texts.embed(encoders.resolve("clip-b32"), words).T).argmax(axis=1)]
    expected = pytest.approx(recall_score(train.labels, predicted, average=None))
    assert app.charted(CHART).sort("class")["recall"].to_list() == expected
    assert visit("prompts", **app.query_params).charted(CHART).sort("class")["recall"].to_list() == expected
    assert record.stamp() == untouched

    app.labelled("text_input", "Run name").input("mine")
    app.labelled("button", "Save as a run").click().run()
    with duckdb.connect(photos_ws.store.replica, read_only=True) as replica:
        [(config,)] = replica.sql("SELECT config FROM runs WHERE run = 'mine'").fetchall()
        assert "tractor" in config and "close-up" in config
        assert len(app.queries) == 4 and all(replica.sql(query).fetchall() for query in app.queries)


def test_test_images_do_not_rank_the_templates(photos_ws, visit):
    def order(images):
        cells = visit("prompts", images=images).charted("Recall of each class under each template")
        return cells["template"].unique(maintain_order=True).to_list()

    ranked = photos_ws.sql(
        "FROM template_accuracy WHERE split = 'train' ORDER BY round(balanced_accuracy, 9) DESC, template"
    )
    assert order("Test") == order("Training") == ranked["template"].to_list()
