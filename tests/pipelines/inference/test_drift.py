import numpy as np
import polars as pl
import pytest
from PIL import Image

from tests.synthetic import add_random_run, blobs
from workbench import WorkbenchError

CENTRES = np.eye(3, 16)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_own_vectors_on_the_command_line_and_in_python(ws, cli, tmp_path):
    vectors, labels = blobs([300, 150, 50], CENTRES, 0.25, 0)
    rows = {"image_id": list(map(str, range(500))), "label": [f"class{i}" for i in labels], "vector": vectors}
    ws.add(pl.DataFrame(rows), name="toy", vectors="own")
    run = ws.fit("toy")
    lopsided = ws.correct(run, recall="class2=0.95")
    before = contents(ws.store.root)

    fresh = ws.drift(run, blobs([180, 90, 30], CENTRES, 0.25, 1)[0])
    assert not fresh.alarm and "doesn't clearly differ" in repr(fresh) and fresh.properties.is_empty()
    assert "batch of 60 " in repr(ws.drift(run, np.repeat(blobs([36, 18, 6], CENTRES, 0.25, 1)[0], 5, axis=0)))
    np.savez(tmp_path / "new.npz", vectors=blobs([30, 90, 180], CENTRES, 0.25, 2)[0])
    found = cli("drift", run, tmp_path / "new.npz", "--format", "json").rows
    assert [row["name"] for row in found if row["moved"]] == ["images", "all classes", "class0", "class2"]
    estimates = {row["name"]: row["batch"] for row in found if row["kind"] == "class"}
    assert estimates == pytest.approx({"class0": 0.1, "class1": 0.3, "class2": 0.6}, abs=0.04)
    assert "“class2” is about" in cli("drift", run, tmp_path / "new.npz").out
    assert dict(ws.drift(lopsided, tmp_path / "new.npz").shares["class", "batch"].rows()) == pytest.approx(estimates)

    junk = ws.drift(run, blobs([40], -np.ones((1, 16)), 0.25, 3)[0])
    assert junk.alarm and junk.rows.filter(kind="unfamiliar")["batch"].item() == 1 and junk.shares.is_empty()
    assert "unlike any in training" in junk._repr_html_()
    assert contents(ws.store.root) == before

    add_random_run(ws, "imported")
    with pytest.raises(WorkbenchError, match="no weights"):
        ws.drift("imported", vectors)


def test_dark_images_are_named_and_shown(ws, cli, image_folder, tmp_path):
    ws.add(folder := image_folder({"a": 15, "b": 15}))
    run = ws.fit("images", encoder="resnet18")
    assert not ws.drift(run, folder).alarm
    dark = image_folder({"a": 5, "b": 5}, root="<dark>")
    for path in dark.rglob("*.png"):
        Image.open(path).point(lambda level: level // 8).save(path)
    (dark / "broken.png").write_text("no image")
    before = contents(ws.store.root)
    said = cli("drift", run, dark, "--html", tmp_path / "drift.html")
    assert "The batch of 10 images clearly differs" in said.out and "Skipped 1 of 11" in said.err
    assert "100.0\xa0% of the images are darker" in said.out and f"  {dark}/" in said.out
    page = (tmp_path / "drift.html").read_text(encoding="utf-8")
    assert page.count('<img src="data:image/') >= 8 and "<dark>" not in page
    assert contents(ws.store.root) == before
