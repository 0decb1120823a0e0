"""The right answer to each example in the docs, worked out another way.

A check is keyed by a piece of its example. It gets what that printed, its rows or its variables, and the workspace.
"""

from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from pytest import approx
from sklearn.metrics import balanced_accuracy_score, precision_score, recall_score

PLAIN, FIXED = "photos/clip-b32/linear/none", "photos/clip-b32/linear"
CLASSES = ["daisy", "dandelion", "roses", "sunflowers", "tulips"]


def prepare(page, ws):
    """What a page's queries ask about, which its reader would have made."""
    if page == "data.md":
        ids = ws.sql("SELECT image_id FROM images WHERE label = 'roses' ORDER BY ALL LIMIT 2")
        ws.add("photos", corrections=ids.head(1).with_columns(action=pl.lit("exclude")))
        ws.add("photos", metadata=ids.with_columns(site=pl.lit("Oslo")), rename_class={"tulips": "tulip"})


def answers(ws, run, split="test"):
    rows = ws.sql("FROM predictions_of(?, split := ?)", [run, split])
    return rows["label"].to_list(), rows["predicted"].to_list()


def count(ws, rows):
    return ws.sql(f"SELECT count(*) FROM {rows}").item()


def balanced(ws, run, split="test"):
    return balanced_accuracy_score(*answers(ws, run, split))


def missed(ws, run, name):
    return sum(label == name != called for label, called in zip(*answers(ws, run, "all"), strict=True))


def are_darkest(rows, ws):
    means = [np.asarray(Image.open(Path("photos", name)).convert("L")).mean() / 255 for name in rows["image_id"]]
    return len(rows) == 5 and rows["brightness"].to_list() == approx(means, abs=0.02) and max(means) < 0.25


def shows_score(out, ws, run):
    scores = [f"{balanced(ws, run, split):.4f}" for split in ("all", "test")]
    return any(line.startswith(f"{run} ") and all(each in line for each in scores) for line in out.splitlines())


def has_class_metrics(rows, ws):
    options = {"labels": rows["class"].to_list(), "average": None}
    truth = [score(*answers(ws, PLAIN), **options).tolist() for score in (recall_score, precision_score)]
    return rows["class"][0] == "tulips" and [rows["recall"].to_list(), rows["precision"].to_list()] == truth


def has_mistakes(rows, ws):
    wrong = sum(label != called for label, called in zip(*answers(ws, PLAIN), strict=True))
    return len(rows) == wrong > 0 and rows["confidence"].is_sorted(descending=True)


def has_the_ensembles_accuracy(rows, ws):
    run = ws.fit("photos", head="zeroshot", templates=["a photo of a {}.", "art of the {}."])
    return rows.item() == approx(run.scores["accuracy"])


def has_the_neighbours(rows, ws):
    parts = [ws.features("photos", "clip-b32", split) for split in ("train", "test")]
    ids, vectors = (np.concatenate([getattr(part, name) for part in parts]) for name in ("image_ids", "vectors"))
    return rows["image_id"].to_list() == ids[np.argsort(-vectors @ vectors[ids == min(ids)][0])[:5]].tolist()


def names_mostly(out, name):
    lines = [line for line in out.splitlines() if f"photos/{name}/" in line]
    return sum(line.split()[1] == name for line in lines) >= 0.8 * len(lines) > 0


CHECKS = {
    "README.md": {
        "workbench features photos": lambda out, ws: (
            shows_score(out, ws, "photos/best") and "tulips" in out.partition("next_step")[2]
        ),
        "run.mistakes": lambda made, ws: (
            made["run"].name == PLAIN and len(made["run"].mistakes("tulips")) == missed(ws, PLAIN, "tulips") > 0
        ),
    },
    "audit.md": {
        "label_suspects": lambda rows, ws: (
            rows["images"].sum() == count(ws, "label_margins JOIN audit_details USING (dataset) WHERE margin < cut") > 0
        ),
    },
    "corrections.md": {
        "ranking_metrics": lambda rows, ws: len(rows) == 5 and rows["auroc"].min() > 0.9,
        "--recall roses": lambda out, ws: (
            count(ws, "operating_points") == 2 and missed(ws, "roses-found", "roses") <= 8
        ),
        "--costs": lambda out, ws: count(ws, "operating_points WHERE run = 'cheap' AND goal = 'costs'") == 1,
        "--name balanced": lambda out, ws: shows_score(out, ws, "balanced") and shows_score(out, ws, "estimated"),
    },
    "dashboard.md": {
        "matrix_of": lambda rows, ws: rows["n"].sum() == 50 and len(rows) == (3 + 1) * (3 + 2),
    },
    "data.md": {
        "add digits --limit": lambda out, ws: "10 classes; 160 train, 40 test" in out,
        "--rename-class 7=1": lambda out, ws: "(revision 2): 8 classes" in out and "(revision 1): 10 classes" in out,
        "FROM class_rules": lambda rows, ws: rows.drop("step").rows() == [("photos", "rename", "tulips", "tulip")],
        "FROM image_metadata": lambda rows, ws: rows.rows() == [("photos", "site", "Oslo", 1)],  # one is excluded
        "FROM skipped_images": lambda rows, ws: rows["reason"].to_list() == ["excluded by a correction"],
        "FROM corrections": lambda rows, ws: rows.select("action", "source_label").rows() == [("exclude", "roses")],
    },
    "drift.md": {
        "workbench drift": lambda out, ws: (
            "clearly differs" in out and "“roses” is about" in out and Path("drift.html").exists()
        ),
    },
    "encoders.md": {
        "resnet18-padded": lambda out, ws: out == "resnet18-padded: 50 new vectors.\nresnet18-fp32: 100 new vectors.\n",
    },
    "export.md": {
        "export --dataset": lambda out, ws: (
            len(list(Path("clean-photos/test").glob("*/*.jpg"))) == 50
            and len(pl.read_csv("clean-photos.csv")) == 250
            and Path("classifier/model.safetensors").is_file()
        ),
        "onnx=True": lambda made, ws: (
            sorted(folder.name for folder in Path("for-training/train").iterdir()) == CLASSES
            and Path("for-serving/model.onnx").stat().st_size > 40e6
        ),
    },
    "guide.md": {
        "workbench features photos": lambda out, ws: "5 classes; 200 train, 50 test" in out,
        "--name plain": lambda out, ws: shows_score(out, ws, "plain") and "tulips (" in out,
        "workbench audit": lambda out, ws: "daisy/10993818044_4c19b86c82.jpg" in out.partition("Duplicates")[2],
        "--name cleaned": lambda out, ws: (
            {"tulips": 8, "daisy": 87}.items() <= dict(ws.run("cleaned").classes["class", "train_count"].rows()).items()
        ),
        "compare cleaned fixed": lambda out, ws: "can't tell fixed from cleaned" in out and "of all 249 " in out,
        "predict fixed": lambda out, ws: (
            names_mostly(out, "tulips") and "tulips" not in pl.read_csv("roses.csv")["predicted"]
        ),
        "export final": lambda out, ws: names_mostly(out, "tulips") and "cleaned" in Path("report.html").read_text(),
    },
    "heads.md": {
        "--head gda": lambda out, ws: (
            balanced(ws, "photos/clip-b32/gda") > 0.8 and set(ws.run("few").classes["train_count"]) == {8}
        ),
        "workbench sweep": lambda out, ws: count(ws, "sweep_cells WHERE imbalance = 'longtail:20'") == 2 * 2,
        "--head best": lambda out, ws: (
            shows_score(out, ws, "photos/best") and shows_score(out, ws, "photos/best/refit")
        ),
        "flowers.txt": lambda out, ws: count(ws, "prompt_embeddings WHERE text = 'a rose in bloom'") == 1,
        "GDA()": lambda made, ws: made["head"].score(made["test"].vectors, made["test"].labels) > 0.85,
    },
    "imports.md": {
        "FROM images": lambda rows, ws: (
            rows["image_id"].to_list() == ws.features("photos", "clip-b32", "test").image_ids.tolist()
        ),
    },
    "python.md": {
        "ws.correct(plain)": lambda made, ws: (
            made["plain"].scores["worst_class"] == "tulips" and (made["labels"]["predicted"] == "tulips").sum() >= 8
        ),
        'name="daisies"': lambda made, ws: (
            made["added"].classes == ["daisy", "other"] and made["counts"].rows() == [("bulb", 10), ("shrub", 40)]
        ),
        "LinearProbe": lambda made, ws: (
            made["mine"].scores["accuracy"] == approx(made["head"].score(made["test"].vectors, made["test"].labels))
        ),
    },
    "schema.md": {
        "duckdb_tables()": lambda rows, ws: "leaderboard" in rows["table_name"] and not rows["comment"].has_nulls(),
        "FROM class_metrics": has_class_metrics,
        "label <> predicted": has_mistakes,
        "with_prior": lambda rows, ws: rows["balanced_accuracy"].item() == approx(balanced(ws, FIXED)),
        "prompt_ensemble": has_the_ensembles_accuracy,
        "list_inner_product": has_the_neighbours,
    },
    "shortcuts.md": {"ORDER BY brightness": are_darkest},
    "slices.md": {
        "workbench slices": lambda out, ws: "slices were tried on" in out and "By “brightness”" in out,
        "slice_metrics": lambda rows, ws: (
            (len(rows), rows["n"].sum()) == (5, 250)
            and (rows["n"] * rows["accuracy"]).sum() == approx(250 - sum(missed(ws, FIXED, name) for name in CLASSES))
        ),
    },
    "training.md": {
        "training_summary": lambda rows, ws: rows["run", "last_epoch"].rows() == [("photos/clip-b32/prompt", 30)],
    },
    "vectors.md": {
        "my-model": lambda made, ws: (made["labels"]["predicted"].to_numpy() == made["test"].labels).mean() > 0.75,
    },
    "workspace.md": {
        "rm run": lambda out, ws: "removes 1 run" in out and "photos/clip-b32/zeroshot-bare" not in ws.report()["run"],
    },
}
