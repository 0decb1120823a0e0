import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats

from workbench.analysis.drift import findings, samples
from workbench.analysis.drift.samples import Sample

CLASSES, SHARES = ["a", "b", "c"], (0.6, 0.3, 0.1)


def draw(random, size, shares=SHARES, group=1):
    """Class c is the dark one. The classifier calls about a fifth of the images wrong. A group's images are alike."""

    def shared(*shape):
        return 0.8 * np.repeat(random.normal(size=(size // group, *shape)), group, axis=0) + 0.6 * random.normal(
            size=(size, *shape)
        )

    labels = np.repeat(random.choice(3, size // group, p=shares), group)
    vectors = 2 * np.eye(3, 16)[labels] + shared(16)
    columns = {
        "label": labels,
        "unit": np.arange(size) // group,
        "predicted": (vectors[:, :3] + [0.7, 0, 0]).argmax(axis=1),
    }
    columns |= {"brightness": 0.5 + 0.1 * shared() - 0.2 * (labels == 2), "contrast": shared(), "sharpness": shared()}
    images = pl.DataFrame(columns).with_row_index("row")
    images = images.with_columns(
        size=224, shape=1.0, greyscale=False, camera=pl.lit("X100"), path=pl.col("row").cast(pl.String)
    )
    return Sample(images, vectors.astype(np.float32), random.normal(-2, size=size))


def compare(training, batch):
    return findings.compare(training, batch, CLASSES, np.bincount(training.images["label"], minlength=3).astype(float))


def moved(training, batch):
    return {
        each.name if each.kind in ("property", "class") else each.kind
        for each in compare(training, batch)
        if each.moved
    }


@pytest.mark.parametrize(("training", "batch", "group"), [(40, 1000, 1), (400, 10, 1), (400, 400, 10)])
def test_fresh_samples_seldom_raise_an_alarm(training, batch, group):
    random = np.random.default_rng(0)
    alarms = [
        compare(draw(random, training, group=group), draw(random, batch, group=group))[0].moved for _ in range(60)
    ]
    assert sum(alarms) <= 3


def test_rates_are_compared_by_fishers_exact_test():
    usual, found = (sparse.csr_array(np.arange(n)[:, None] < k) for k, n in ((5, 80), (7, 30)))
    rates = samples.rates(pl.DataFrame({"label": [0] * 80, "unit": range(80)}), usual, found, np.array([80.0]))
    assert rates.p_more()[0] == pytest.approx(stats.fisher_exact([[7, 23], [5, 75]], alternative="greater").pvalue)


def test_shares_are_corrected_for_errors_and_explain_what_follows_from_them():
    random, true = np.random.default_rng(0), np.array([0.1, 0.3, 0.6])
    results = [compare(draw(random, 1000), draw(random, 500, true)) for _ in range(30)]
    figures = np.array([[(m.batch, m.low, m.high) for m in each if m.kind == "class"] for each in results])
    assert figures[..., 0].mean(axis=0) == pytest.approx(true, abs=0.02)
    assert ((figures[..., 1] <= true) & (true <= figures[..., 2])).mean() >= 0.9
    assert np.median(figures[..., 2] - figures[..., 1]) < 0.25
    assert all(each[0].moved for each in results)
    assert sum(m.moved for each in results for m in each if m.kind in ("property", "embedding")) <= 2


def test_each_change_is_named_with_its_images():
    random = np.random.default_rng(0)
    training, batch = draw(random, 600), draw(random, 200)
    assert moved(training, batch) == set()

    odd = np.arange(200) < 30
    away = batch.vectors + (4 * odd[:, None] * np.eye(16)[9]).astype(np.float32)
    blurred = batch.images.with_columns(pl.col("sharpness") - 8 * odd)
    for changed, kind in [
        (Sample(blurred, away, batch.scores), "sharpness"),
        (Sample(batch.images, away, batch.scores + 6 * odd), "unfamiliar"),
        (Sample(batch.images, away, batch.scores), "embedding"),
        (
            Sample(
                batch.images.with_columns(camera=pl.when(~odd).then("camera").otherwise(pl.lit("new"))),
                batch.vectors,
                batch.scores,
            ),
            "camera",
        ),
    ]:
        assert moved(training, changed) == {"verdict", kind}
        [examples] = [each.examples for each in compare(training, changed)[1:] if each.moved]
        assert len(examples) == 8 and odd[list(map(int, examples))].all()


def test_one_image_and_identical_images_are_no_trouble():
    random = np.random.default_rng(0)
    training, one = draw(random, 5), draw(random, 1)
    assert moved(training, one) == set()
    alike = Sample(training.images, np.ones_like(training.vectors), np.empty(0))
    assert moved(alike, Sample(one.images, np.ones_like(one.vectors), one.scores)) == set()
