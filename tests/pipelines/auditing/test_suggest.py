import shutil

import numpy as np

from tests import synthetic
from workbench.pipelines.inference import classifier
from workbench.sampling import thinning


def suggested(cli, run, name, count):
    return cli("suggest", run, "--class", name, "--count", count, "--format", "json").rows


def test_on_stairs_it_finds_rare_images_among_those_left_out(ws, cli):
    classes = synthetic.add_dataset(ws, train=[200] * 10, noise=0.25)
    cli("fit", "toy", "--encoder", "resnet18", "--imbalance", "stairs", "--remedy", "none", "--name", "thin")
    rows = suggested(cli, "thin", "class9", 50)
    kept = thinning.subset("stairs", classes, np.repeat(np.arange(10), 200), seed=0)
    numbers = np.array([int(row["image_id"].removeprefix("train/")) for row in rows])
    assert not np.isin(numbers, kept).any()
    assert (numbers >= 1800).mean() >= 5 * 196 / (2000 - len(kept))

    # The order is that of the head's own odds, in which no withheld label has a part.
    weights = classifier.load(ws.store, "thin").weights
    logits = ws.features("toy", "resnet18", "train").vectors @ weights["weight"].T + weights["bias"]
    odds = np.exp(logits.astype(float)) / ws.sql("FROM run_classes ORDER BY position")["train_count"].to_numpy()
    share = odds[:, 9] / odds.sum(axis=1)
    share[kept] = 0
    assert numbers.tolist() == np.argsort(-share)[:50].tolist()


def test_unlabelled_photos_added_after_the_run_are_ranked(photos_ws, data, tmp_path, cli):
    root = shutil.copytree(data / "photos", tmp_path / "photos", copy_function=shutil.copyfile)
    run = "photos/clip-b32/linear"
    cli("suggest", run, "--class", "roses", fails="no unlabelled images")
    cli("suggest", run, "--class", "rose", fails="Did you mean 'roses'")
    for folder in (root, *root.iterdir()):
        folder.chmod(0o755)
    (root / "unlabelled").mkdir()
    test = photos_ws.sql("FROM images WHERE split = 'test' QUALIFY row_number() OVER (PARTITION BY label) <= 3")
    for image_id in test["image_id"]:
        (root / image_id).rename(root / "unlabelled" / image_id.replace("/", "-"))
    shutil.copyfile(min((root / "sunflowers").iterdir()), root / "unlabelled/has a label already.jpg")
    synthetic.add_random_run(photos_ws, "imported", "photos")
    cli("add", root)
    for name in (run, "imported"):
        ids = [row["image_id"] for row in suggested(cli, name, "Sunflowers", 100)]
        assert len(ids) == len(test)
        assert all(image_id.startswith("unlabelled/sunflowers-") for image_id in ids[:2])
