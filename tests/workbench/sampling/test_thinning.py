import numpy as np
import pytest

from workbench import WorkbenchError
from workbench.sampling import remedies, thinning, validation

CLASSES = list("abcdefghij")
FULL = np.full(10, 5000)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("stairs", [5000, 5000, 2500, 2500, 1250, 1250, 500, 500, 100, 100]),
        ("longtail:100", [5000, 2997, 1796, 1077, 645, 387, 232, 139, 83, 50]),
        ("step:50", [5000] * 5 + [100] * 5),
        ("shots:16", [16] * 10),
        ("keep:a=0.29, c=0.00001", [1450, 5000, 1] + [5000] * 7),
    ],
)
def test_counts_are_exact(spec, expected):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(10), FULL))
    assert np.bincount(labels[thinning.subset(spec, CLASSES, labels, seed=3)]).tolist() == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_harsher_subset_lies_inside_a_milder_one(seed):
    labels = np.random.default_rng(seed).choice(10, 900, p=np.arange(10) / 45)  # class 0 has no image
    harsh, mild = (set(thinning.subset(f"longtail:{ratio}", CLASSES, labels, seed)) for ratio in (1000, 5))
    assert harsh < mild
    assert set(labels[list(harsh)]) == set(labels)
    assert mild != set(thinning.subset("longtail:5", CLASSES, labels, seed + 1))


def test_a_class_name_may_hold_commas():
    assert thinning.kept_counts("keep:tench, Tinca=0.5", ["tench, Tinca", "x"], np.array([10, 10])).tolist() == [5, 10]


@pytest.mark.parametrize(
    "spec", ["stair", "longtail", "longtail:0.5", "step:nan", "shots:0", "keep:", "keep:z=0.5", "keep:a=2"]
)
def test_a_bad_spec_is_refused(spec):
    with pytest.raises(WorkbenchError):
        thinning.kept_counts(spec, CLASSES, FULL)


def test_each_remedy_states_the_prior_of_its_logits():
    counts = np.array([900, 100, 0])
    effective = counts[:2] / (1 - 0.999 ** counts[:2])
    expected = {"none": [0.9, 0.1], "inverse-sqrt": [0.75, 0.25], "effective-number": effective / effective.sum()}
    for name, remedy in remedies.REMEDIES.items():
        assert remedy.prior(counts) == pytest.approx([*expected.get(name, [0.5, 0.5]), 0])
        assert remedy.image_weights(counts)[:2].mean() == pytest.approx(1)


def folds_of(counts, units=None, supplied=None):
    labels = np.repeat(np.arange(len(counts)), counts)
    units = np.arange(len(labels)) if units is None else units
    return labels, validation.folds(labels, units, np.zeros(len(labels), bool) if supplied is None else supplied, 0)


def test_a_tenth_is_held_out_unless_a_class_would_have_under_20():
    labels, folds = folds_of([5000, 200])
    assert np.bincount(labels[folds == 0]).tolist() == [500, 20]
    labels, folds = folds_of([5000, 100, 1])
    assert np.bincount(folds[labels == 1]).tolist() == [20] * 5
    assert folds[-1] == validation.ALWAYS_TRAINS


def test_a_supplied_validation_split_is_the_holdout():
    supplied = np.arange(200) % 4 == 0
    assert ((folds_of([100, 100], supplied=supplied)[1] == 0) == supplied).all()


@pytest.mark.parametrize("size", [60, 900])
def test_units_stay_together(size):
    units = np.random.default_rng(0).integers(0, size, 2 * size)
    _, folds = folds_of([size, size], units)
    assert len(set(zip(units, folds, strict=True))) == len(set(units))
    assert len(set(folds)) > 1
