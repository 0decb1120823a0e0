import numpy as np

from tests import synthetic
from tests.dashboards import browsing
from workbench.dashboards import decisions


def test_it_names_the_command_before_an_audit_and_shows_names_as_text_after(ws, cli, visit):
    synthetic.add_dataset(ws, classes=["<b>x</b>", "it's", "**y**"], noise=0.6)
    assert "hasn't been audited" in visit("data").words
    cli("audit", "toy")
    app = visit("data")
    assert f"{len(ws.sql('FROM label_suspects'))} of 300 labels are suspect" in app.words
    assert "<b>x</b>" in app.words and "<b>x</b>" not in app.markup
    assert "0 of 120 test images" in visit("data", view="Duplicates").words
    assert "300 images as" in visit("data", view="Map", colour="By error").words
    assert "can't read text" in visit("data", view="Search", text="a cat").words


def test_all_leaked_test_images_are_excluded_at_once(ws, cli, visit):
    x, labels = synthetic.blobs([30, 30], np.eye(2, 16), 0.3, seed=0)
    fresh, _ = synthetic.blobs([30, 30], np.eye(2, 16), 0.3, seed=1)
    fresh[:3] = x[:3]
    synthetic.add_vectors(ws, "toy", ["a", "b"], {"train": (x, labels), "test": (fresh, labels)})
    cli("audit", "toy")
    app = visit("data", view="Duplicates")
    assert "3 of 60 test images have a copy" in app.words
    app.button[0].click().run()
    assert decisions.corrections(decisions.of("toy", 1)).rows() == [(f"test/{i}", "exclude", None) for i in range(3)]


def test_an_outlier_is_shown_everywhere_and_can_be_excluded(ws, cli, visit):
    x, labels = synthetic.blobs([40, 40], np.eye(2, 64), 0.05, seed=0)
    x[7] = np.eye(64)[9]
    synthetic.add_vectors(ws, "toy", ["a", "b"], {"train": (x[1::2], labels[1::2]), "test": (x[::2], labels[::2])})
    assert "train/3" in cli("audit", "toy").out.partition("Outliers")[2]
    first = cli("audit", "toy", "--show", "outliers", "--format", "json").rows[0]
    assert (first["rank"], first["image_id"], first["reason"]) == (1, "train/3", "unfamiliar")
    assert "may not belong" in ws.audit("toy")._repr_html_()
    app = visit("data", view="Outliers")
    assert "may not belong" in app.words
    app.button_group(key="outlier:train/3").set_value("Exclude").run()
    assert decisions.corrections(decisions.of("toy", 1)).rows() == [("train/3", "exclude", None)]


def test_search_shows_images(photos_ws, visit):
    app = visit("data", view="Search", text="a photo of a sunflower")
    assert app.markup.split('alt="')[1].startswith("sunflowers/")
    assert "neither the id" in visit("data", view="Search", by="Example", like="nowhere").words


def test_decisions_become_a_file_that_corrects_the_data_set(photos_ws, cli, tab, tmp_path):
    first, rejected, third = cli("audit", "photos", "--format", "json").rows[:3]
    with browsing.serving(photos_ws.store.root) as url:
        tab.goto(f"{url}/data")
        for place, (choice, total) in enumerate([("Accept", 1), ("Reject", 1), ("Exclude", 2)]):
            browsing.settle(tab)
            tab.get_by_text(choice, exact=True).nth(place).click()
            tab.get_by_text(f"Download {total} correction").wait_for()
        tab.reload()
        with tab.expect_download() as download:
            tab.get_by_text("Download 2 corrections").click()
        download.value.save_as(tmp_path / "corrections.csv")

        tab.goto(f"{url}/data?view=Map")
        browsing.settle(tab)
        box = tab.locator("svg.marks").bounding_box()
        tab.mouse.move(box["x"] + 30, box["y"] + 70)
        tab.mouse.down()
        tab.mouse.move(box["x"] + 600, box["y"] + 450, steps=4)
        tab.mouse.up()
        tab.locator(".gallery img").first.wait_for()
    cli("add", "photos", "--corrections", tmp_path / "corrections.csv")
    labels = dict(photos_ws.sql("SELECT image_id, label FROM images").iter_rows())
    assert [labels.get(row["image_id"]) for row in (first, rejected, third)] == [
        first["suggested"],
        rejected["label"],
        None,
    ]
