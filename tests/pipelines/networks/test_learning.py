"""Each kind of model, briefly, on real images."""

import pytest

import workbench
from workbench.cli import main


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learns")
    for arguments in ((data / "cifar10", "--limit", 3000), (data / "cifar10", "--limit", 600), (data / "photos",)):
        with pytest.raises(SystemExit):
            main(["add", *map(str, arguments), "--workspace", str(folder)])
    return folder


@pytest.mark.parametrize(
    ("dataset", "options", "at_least"),
    [
        ("cifar10-3000", "--model cnn --size 16 --epochs 3 --learning-rate 0.003", 0.25),
        ("cifar10-3000", "--model cnn-bn --size 16 --epochs 2", 0.25),
        ("cifar10-600", "--model resnet18-cifar --size 24 --epochs 1 --batch-size 32", 0.25),
        ("photos", "--model resnet18 --size 64 --epochs 2 --batch-size 16", 0.4),
        ("photos", "--model resnet50 --size 64 --epochs 2", 0.4),
        ("cifar10-3000", "--model timm:test_vit --scratch --size 32 --epochs 2", 0.2),
    ],
)
def test_it_learns(cli, folder, dataset, options, at_least):
    """Guessing gives 0.1 on CIFAR-10 and 0.2 on the photos."""
    [row] = cli("train", dataset, *options.split(), "--workspace", folder, "--format", "json").rows
    assert row["balanced_accuracy"] > at_least


def test_balanced_softmax_lifts_the_recall_of_rare_classes(cli, folder):
    options = ("--model", "cnn-bn", "--size", 16, "--epochs", 5, "--imbalance", "step:10", "--workspace", folder)
    for remedy in ("none", "balanced-softmax"):
        cli("train", "cifar10-3000", *options, "--remedy", remedy, "--name", remedy)
    rare = dict(workbench.open(folder).sql("SELECT run, rare_recall FROM shot_recall").rows())
    assert rare["balanced-softmax"] > rare["none"] + 0.1
