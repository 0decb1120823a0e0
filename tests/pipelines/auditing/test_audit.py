import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageFilter

from tests import synthetic
from workbench.features import sketches
from workbench.pipelines.auditing import audit
from workbench.store import vectors


def test_planted_faults_in_real_photos_are_found(photos_ws, data, tmp_path, cli, monkeypatch):
    root = tmp_path / "messy"
    for image_id, split in photos_ws.sql("SELECT image_id, split FROM images").iter_rows():
        (root / split / image_id).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(data / "photos" / image_id, root / split / image_id)
    same, smaller, mirrored, misfiled = sorted((root / "train/sunflowers").iterdir())[:4]
    shutil.copyfile(same, root / "test/sunflowers/same.jpg")
    shutil.copyfile(same, root / "test/daisy/other label.jpg")
    Image.open(smaller).reduce(2).save(root / "test/sunflowers/smaller.jpg", quality=50)
    shutil.copyfile(root / "test/sunflowers/smaller.jpg", root / "test/sunflowers/smaller again.jpg")
    Image.open(mirrored).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(root / "test/sunflowers/mirrored.png")
    misfiled.rename(root / "train/roses/misfiled.jpg")
    cli("add", root)
    cli("fit", "messy", "--name", "mine")

    assert "6 of 55 test images have a copy" in cli("audit", "messy").out
    top = {row["image_id"]: row["suggested"] for row in cli("audit", "messy", "--format", "json").rows[:5]}
    assert top["train/roses/misfiled.jpg"] == top["test/daisy/other label.jpg"] == "sunflowers"
    pairs = cli("audit", "messy", "--show", "duplicates", "--format", "json").rows
    assert {(p["image_id"], root / p["copy_of"], p["kind"], p["labels_differ"]) for p in pairs if p["leaks"]} == {
        ("test/sunflowers/same.jpg", same, "exact", False),
        ("test/daisy/other label.jpg", same, "exact", True),
        ("test/sunflowers/smaller again.jpg", smaller, "near", False),
        ("test/sunflowers/mirrored.png", mirrored, "near", False),
        # The photos hold this one three times, and the test image is a crop.
        ("test/daisy/10466558316_a7198b87e2.jpg", root / "train/daisy/10993818044_4c19b86c82.jpg", "near", False),
        ("test/daisy/10466558316_a7198b87e2.jpg", root / "train/daisy/10993710036_2033222c91.jpg", "near", False),
    }
    scored = photos_ws.sql("SELECT image_id, label = predicted AS hit FROM predictions WHERE run = 'mine'")
    leaked = pl.col("image_id").str.contains("same|other|smaller|mirrored|10466558316")
    [row] = cli("audit", "messy", "--show", "accuracy", "--format", "json").rows
    assert [row["accuracy"], row["accuracy_without"], row["accuracy_on_leaked"]] == pytest.approx(
        [rows["hit"].mean() for rows in (scored, scored.filter(~leaked), scored.filter(leaked))]
    )

    # An audit of an older revision is hidden, and the next one decodes only what is new.
    Image.open(same).reduce(3).save(root / "train/sunflowers/new.jpg")
    cli("add", root)
    assert photos_ws.sql("FROM label_suspects WHERE dataset = 'messy'").is_empty()
    drawn, draw = [], sketches.draw
    monkeypatch.setattr(sketches, "draw", lambda images: drawn.extend(images["image_id"]) or draw(images))
    cli("audit", "messy")
    assert drawn == ["train/sunflowers/new.jpg"]
    assert "Checking" not in cli("audit", "messy").err


def test_every_label_is_judged_where_a_run_would_use_a_holdout_and_the_map_keeps_classes_apart(ws, cli, monkeypatch):
    monkeypatch.setattr("workbench.audit.maps.POINTS", 90)
    synthetic.add_dataset(ws, train=(600, 300, 250), noise=0.15)
    assert "1,270 images changed or went missing" in cli("audit", "toy").err
    assert ws.sql("SELECT judged, near FROM audit_totals").row(0) == (1270, 0)
    points = ws.sql("FROM image_map")
    assert points["label"].value_counts()["count"].to_list() == [30] * 3
    places, labels = points.select("x", "y").to_numpy(), points["label"].to_numpy()
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort()[:, 1]
    assert (labels[nearest] == labels).mean() > 0.95


def add_encoder(ws, name, vectors_of):
    """Cache another encoder's vectors for `toy`, from its labels' positions."""
    images = ws.sql("SELECT image_hash, dense_rank() OVER (ORDER BY label) - 1 AS label FROM images ORDER BY position")
    x = vectors_of(images["label"].to_numpy()).astype(np.float32)
    identity = vectors.EncoderIdentity(name, "synthetic", "synthetic", "synthetic", "synthetic")
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    vectors.save(ws.store, identity, images["image_hash"].to_list(), unit, mirrored=False)


def test_it_joins_the_vectors_that_are_there_and_repeats_only_for_new_ones(ws):
    def used():
        return ws.sql("SELECT encoder FROM current_audits").item()

    synthetic.add_dataset(ws, train=(20, 20), test=(5, 5))
    random = np.random.default_rng(0)
    assert audit.audit(ws.store, "toy") and used() == "resnet18"
    add_encoder(ws, "clip-b32", lambda labels: np.eye(8)[labels] + random.normal(0, 0.3, (50, 8)))
    assert audit.audit(ws.store, "toy") and used() == "clip-b32"
    ws.audit("toy", encoder="resnet18")
    assert not audit.audit(ws.store, "toy") and used() == "resnet18"
    add_encoder(ws, "dinov2-s", lambda labels: np.eye(8)[labels] + random.normal(0, 0.3, (50, 8)))
    assert audit.audit(ws.store, "toy") and used() == "clip-b32+dinov2-s"
    again = (
        "import sys, workbench; from workbench.pipelines.auditing import audit; "
        "assert not audit.audit(workbench.open(sys.argv[1]).store, 'toy') and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", again, ws.store.root], check=True)

    train = ws.features("toy", "clip-b32+dinov2-s", "train")
    found = ws.search("toy", like=train.image_ids[0], encoder="clip-b32+dinov2-s", count=50)
    found = dict(found.select("image_id", "similarity").iter_rows())
    assert [found[each] for each in train.image_ids[1:]] == pytest.approx(
        train.vectors[1:] @ train.vectors[0], abs=1e-5
    )


def test_it_says_how_many_labels_are_wrong(ws, cli):
    x, labels = synthetic.blobs([300, 200, 100], np.eye(3, 16), 0.3, seed=0)
    labels[::12] = (labels[::12] + 1) % 3
    test = synthetic.blobs([5] * 3, np.eye(3, 16), 0.3, seed=1)
    synthetic.add_vectors(ws, "toy", ["a", "b", "c"], {"train": (x, labels), "test": test})
    found = ws.audit("toy")
    assert found.totals["wrong_labels"] == pytest.approx(50, abs=10)
    assert f"about {found.totals['wrong_labels']} labels" in repr(found)
    planted = found.suspects["image_id"].is_in([f"train/{row}" for row in range(0, 600, 12)]).sum()
    assert 2 * planted / (50 + len(found.suspects)) > 0.85


def test_flawed_files_are_outliers_with_their_reason(photos_ws, data, tmp_path):
    root = shutil.copytree(data / "photos", tmp_path / "flawed")
    a, b, c = (Image.open(path) for path in sorted((root / "roses").iterdir())[:3])
    flawed = {
        "blank": Image.new("RGB", a.size, "white"),
        "tiny": a.resize((24, 24)),
        "dark": b.point(lambda level: level // 8),
        "blurred": c.filter(ImageFilter.GaussianBlur(5)),
    }
    for reason, image in flawed.items():
        image.save(root / f"roses/{reason}.png")
    shutil.copyfile(root / "roses/blank.png", root / "daisy/blank.png")
    photos_ws.add(root)
    photos_ws.audit("flawed", encoder="clip-b32")
    rows = photos_ws.sql("SELECT image_id, reason FROM outliers WHERE dataset = 'flawed' ORDER BY rank")
    assert set(rows.head(5).rows()) == {("daisy/blank.png", "blank")} | {(f"roses/{r}.png", r) for r in flawed}
    assert len(rows) < 25


def test_two_unlabelled_copies_can_be_audited(image_folder, cli):
    root = image_folder({"unlabelled": 1})
    shutil.copyfile(root / "unlabelled/0.png", root / "unlabelled/1.png")
    cli("add", root)
    assert "1 exact and 0 near" in cli("audit", "images", "--encoder", "resnet18").out
    cli("audit", "imags", fails="Did you mean 'images'")


def test_search_by_text_and_by_example(photos_ws, data, tmp_path, cli):
    def search(*arguments):
        return cli("search", "photos", *arguments, "--count", 5, "--format", "json").rows

    assert {row["label"] for row in search("a photo of a sunflower")} == {"sunflowers"}
    parts = [photos_ws.features("photos", "clip-b32", split) for split in ("train", "test")]
    x, ids = (np.concatenate([getattr(part, name) for part in parts]) for name in ("vectors", "image_ids"))
    assert [row["image_id"] for row in search("--like", ids[0].replace("/", "\\"))] == list(
        ids[np.argsort(-x @ x[0])[1:6]]
    )
    Image.open(data / "photos" / ids[0]).save(tmp_path / "outside.png")
    assert search("--like", tmp_path / "outside.png")[0]["image_id"] == ids[0]

    (tmp_path / "broken.jpg").write_text("no picture")
    cli("search", "photos", "--like", tmp_path / "broken.jpg", fails="not an image")
    cli("search", "photos", "--like", "nowhere.jpg", fails="neither the id")
    cli("search", "photos", "a rose", "--encoder", "resnet18", fails="can't read text")
    cli("search", "photos", fails="either a text")
