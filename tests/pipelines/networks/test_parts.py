"""The trainer's parts, each against PyTorch's or torchvision's own."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler
from torchvision.transforms import functional as transforms

from workbench.pipelines.networks import architectures, inputs, loop, recipes, schedules, stepping
from workbench.pipelines.networks.inputs import Inputs
from workbench.pipelines.networks.scoring import NetworkScorer
from workbench.sampling import remedies

CPU, HALF = torch.device("cpu"), (0.5,) * 3
COUNTS = np.array([50, 10, 2])


def rates_of(make, steps):
    optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
    scheduler = make(optimizer)
    optimizer.step()
    for arguments in steps:
        yield optimizer.param_groups[0]["lr"]
        scheduler.step(*arguments)


@pytest.mark.parametrize("total", [10, 147, 1470])
def test_schedules_are_pytorchs(total):
    for name, make in {
        "cosine": lambda o: lr_scheduler.CosineAnnealingLR(o, total),
        "one-cycle": lambda o: lr_scheduler.OneCycleLR(o, 1.0, total, cycle_momentum=False),
        "constant": lambda o: lr_scheduler.ConstantLR(o, 1.0),
    }.items():
        assert np.allclose(schedules.shares(name, np.arange(total), total, []), list(rates_of(make, [()] * total)))


@pytest.mark.parametrize("seed", range(5))
def test_the_plateau_schedule_is_pytorchs(seed):
    scores = np.random.default_rng(seed).integers(0, 30, 40).astype(float).tolist()
    expected = list(rates_of(lambda o: lr_scheduler.ReduceLROnPlateau(o, "max", 0.5, 3), [(s,) for s in scores]))
    assert [schedules.shares("plateau", np.arange(1), 1, scores[:n])[0] for n in range(40)] == expected
    assert expected[-1] < 1


def test_crop_mirror_and_normalisation_are_torchvisions():
    pixels = torch.randint(256, (300, 32, 32, 3), dtype=torch.uint8, generator=torch.manual_seed(0))
    moves = inputs.draw_moves(np.random.default_rng(0), 300, 32, crop=True, mirror=True)
    assert (set(moves[:, :2].flat), set(moves[:, 2])) == (set(range(-4, 5)), {0, 1})
    assert not inputs.draw_moves(np.random.default_rng(0), 300, 32, crop=False, mirror=False).any()
    ours = Inputs((0.4, 0.5, 0.6), (0.1, 0.2, 0.3), 48, CPU)(inputs.move(pixels, torch.tensor(moves)))
    for image, (down, right, mirrored), found in zip(pixels, moves, ours, strict=True):
        image = transforms.crop(transforms.pad(image.permute(2, 0, 1), 4), 4 + down, 4 + right, 32, 32) / 255
        image = transforms.resize(transforms.hflip(image) if mirrored else image, [48, 48])
        assert torch.allclose(found, transforms.normalize(image, (0.4, 0.5, 0.6), (0.1, 0.2, 0.3)), atol=1e-4)


def test_the_architectures_are_the_studies():
    def parameters(name):
        return sum(parameter.numel() for parameter in architectures.build(name, 10, 32).parameters())

    convolutions = (3 * 9 + 1) * 32 + (32 * 9 + 1) * 64 + (64 * 9 + 1) * 128
    assert parameters("cnn") == convolutions + 2049 * 256 + 257 * 10 == parameters("cnn-bn") - 2 * (32 + 64 + 128)
    resnet = architectures.build("resnet18-cifar", 10, 32)
    assert resnet.conv1.kernel_size == (7, 7)
    assert torch.nn.Sequential(*list(resnet.children())[:-2])(torch.zeros(2, 3, 32, 32)).shape == (2, 512, 4, 4)


class Small(torch.nn.Linear):
    """A linear model on a device with room for `room` images."""

    def __init__(self, room):
        super().__init__(8 * 8 * 3, 3)
        self.room = room

    def forward(self, images):
        if len(images) > self.room:
            raise torch.OutOfMemoryError
        return super().forward(images.flatten(1))


def step_of(model, remedy="none", **settings):
    recipe = recipes.make("cnn", size=8, crop=False, mirror=False, weight_decay=0.01, **settings)
    objective = stepping.Objective.of(remedies.named(remedy), COUNTS, CPU)
    return stepping.Step(model, recipe, Inputs(HALF, HALF, 8, CPU), objective)


@pytest.mark.parametrize("room", [16, 5])
@pytest.mark.parametrize(
    ("optimizer", "remedy"),
    [("sgd", "inverse"), ("sgd", "balanced-softmax"), ("adam", "inverse-sqrt"), ("adamw", "none")],
)
def test_steps_equal_a_plain_loop_also_when_memory_splits_the_batch(monkeypatch, optimizer, remedy, room):
    monkeypatch.setattr(stepping, "training_dtype", lambda device: torch.float32)
    torch.manual_seed(0)
    model = Small(room)
    plain = copy.deepcopy(model)
    plain.room = 16
    step = step_of(model, remedy, optimizer=optimizer, smoothing=0.1, momentum=0.7)
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[optimizer]
    momentum = {"momentum": 0.7} if optimizer == "sgd" else {"betas": (0.7, 0.999)}
    reference = kind(plain.parameters(), 0.01, weight_decay=0.01, **momentum)
    counts = torch.tensor(COUNTS).float()
    weight = {"inverse": 1 / counts, "inverse-sqrt": counts**-0.5}.get(remedy)
    shift = counts.log() if remedy == "balanced-softmax" else 0
    total = 0
    for _ in range(4):
        pixels, labels = torch.randint(256, (16, 8, 8, 3), dtype=torch.uint8), torch.randint(3, (16,))
        step(pixels, torch.nn.functional.pad(labels[:, None], (0, 3)), 0.01)
        logits = plain(pixels.permute(0, 3, 1, 2) / 127.5 - 1) + shift
        loss = torch.nn.functional.cross_entropy(logits, labels, weight, label_smoothing=0.1)
        reference.zero_grad()
        loss.backward()
        reference.step()
        total += loss.item()
    assert step.parts == (1 if room == 16 else 4)
    assert torch.allclose(model.weight, plain.weight, atol=1e-4)
    assert step.totals[0].item() == pytest.approx(total, rel=1e-4)


def test_scoring_goes_on_with_smaller_batches_and_averages_both_views():
    model, prepare = Small(3), Inputs(HALF, HALF, 8, CPU)
    pixels = torch.randint(256, (10, 8, 8, 3), dtype=torch.uint8)
    found = NetworkScorer(model, prepare, torch.ones(3), mirror_averaging=True, batch_statistics=False)([pixels])
    model.room = 10
    expected = (model(prepare(pixels)) + model(transforms.hflip(prepare(pixels)))) / 2 + 1
    assert np.allclose(found, expected.detach(), atol=1e-5)


def test_an_epoch_sees_every_training_image_and_no_other():
    seen = []

    def batches(rows, size):
        seen.extend(rows)
        return torch.zeros((len(rows), 8, 8, 3), dtype=torch.uint8).split(size)

    train = np.arange(0, 70, 2)
    material = loop.TrainingData(
        SimpleNamespace(side=8, batches=batches), np.arange(70) % 3, train, train + 1, None, 0, ""
    )
    loop.train_epoch(step_of(Small(16), batch_size=16), material, 1, [], int)
    assert (len(seen), set(seen)) == (48, set(train))
