"""One epoch of resnet18-cifar with the studies' base recipe, beside the loops that people write for it.

A GPU runs all 50,000 images, and a CPU the first few batches. Whole commands follow, from a cold start.
`--only studies` times all three studies instead.
"""

import os
import statistics
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.measuring import Bench, command, seconds
from workbench.devices import best_device
from workbench.features import sources
from workbench.pipelines.inputs import add
from workbench.pipelines.networks import loop, models, recipes
from workbench.pipelines.networks.inputs import Inputs
from workbench.pipelines.networks.pixels import Decoded
from workbench.pipelines.networks.stepping import Objective, Step, training_dtype
from workbench.sampling import remedies, validation

CPU_IMAGES = 6 * 128
ROUNDS = 3
WORKERS = 12
HALF = (0.5,) * 3
RECIPE = recipes.make(
    "resnet18-cifar", pretrained=False, learning_rate=0.01, schedule="constant", batch_statistics=True
)
Epoch = Callable[[], float]  # returns the mean loss, which also waits for the device


class Pictures(Dataset):
    """What torchvision's CIFAR10 does: an array in memory, and Pillow transforms for each image."""

    def __init__(self, pixels: np.ndarray, labels: np.ndarray) -> None:
        self.pixels, self.labels = pixels, labels
        self.transform = transforms.Compose(
            [
                transforms.RandomCrop(32, padding=4),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize(HALF, HALF),
            ]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.pixels[index])), int(self.labels[index])


def run(bench: Bench) -> None:
    workspace, device = bench.empty(), best_device()
    if bench.only == "studies":
        took, peak = command(workspace, "study", "all", "--source", bench.data / "cifar10")
        bench.row(command="workbench study all, in an empty workspace", seconds=took, peak_MB=peak)
        return
    dataset = add.add(workspace, sources.locate(str(bench.data / "cifar10")))
    on_cpu = device.type == "cpu"
    with workspace.store.read() as reader:
        pool = validation.pool(reader, dataset.name)
    pool = pool.take(np.arange(CPU_IMAGES if on_cpu else len(pool.labels)))
    decoded = Decoded(pool.images, 32, device, workspace.store.scratch)
    pixels = decoded.resident.cpu().numpy()
    pictures, warm_up = Pictures(pixels, pool.labels), Pictures(pixels[:208], pool.labels[:208])

    contenders = {
        "workbench": lambda: ours(decoded, pool.labels, device),
        "plain DataLoader loop": lambda: peer(pictures, warm_up, device, tuned=False),
        "tuned: workers, autocast, channels-last": lambda: peer(pictures, warm_up, device, tuned=True),
    }
    epochs = {name: make() for name, make in contenders.items() if name == "workbench" or bench.wants(name)}
    # The loops take turns, so that a machine whose speed drifts slows them alike.
    rounds = [{name: seconds(epoch) for name, epoch in epochs.items()} for _ in range(ROUNDS)]
    times = {name: statistics.median(each[name] for each in rounds) for name in epochs}
    for name, took in times.items():
        bench.row(loop=name, epoch_s=took, images_per_s=len(pictures) / took, times_ours=took / times["workbench"])
    add.add(workspace, sources.locate(str(bench.data / "photos")))
    for arguments in ("train photos", "train cifar10 --model cnn-bn --epochs 1"):
        if bench.wants(f"command {arguments}"):
            took, peak = command(workspace, *arguments.split())
            bench.row(command=f"`{arguments}`", seconds=took, peak_MB=peak)


def ours(decoded: Decoded, labels: np.ndarray, device: torch.device) -> Epoch:
    model = models.place(models.start(RECIPE, 10, 0), device)
    objective = Objective.of(remedies.named("none"), np.bincount(labels), device)
    step = Step(model, RECIPE, Inputs(HALF, HALF, 32, device), objective)

    def epoch(images: int = len(labels)) -> float:
        rows = np.arange(images)
        return loop.train_epoch(step, loop.TrainingData(decoded, labels, rows, rows[:0], None, 0, ""), 1, [], int)[1]

    epoch(2 * 128 if device.type == "cpu" else 4 * 128)
    return epoch


def peer(pictures: Pictures, warm_up: Pictures, device: torch.device, *, tuned: bool) -> Epoch:
    """PyTorch's defaults in the plain loop. The tuned one also has cuDNN choose its kernels, and pins its batches."""
    layout = torch.channels_last if tuned else torch.contiguous_format
    model = models.start(RECIPE, 10, 0).to(device, memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), RECIPE.learning_rate, RECIPE.momentum, 0, RECIPE.weight_decay)
    on_cuda = device.type == "cuda"
    half = torch.bfloat16 if on_cuda else training_dtype(device)
    workers = min(WORKERS, os.cpu_count() or 1) if tuned and on_cuda else 0
    loader = DataLoader(
        pictures, 128, shuffle=True, num_workers=workers, persistent_workers=workers > 0, pin_memory=workers > 0
    )

    def epoch(batches: DataLoader = loader) -> float:
        total = torch.zeros((), device=device)
        torch.backends.cudnn.benchmark = tuned
        for images, labels in batches:
            with torch.autocast(device.type, half, enabled=tuned and half != torch.float32):
                logits = model(images.to(device, non_blocking=tuned, memory_format=layout))
                loss = nn.functional.cross_entropy(logits, labels.to(device, non_blocking=tuned))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
        torch.backends.cudnn.benchmark = False
        return total.item() / len(batches)

    epoch(loader if workers else DataLoader(warm_up, 128))
    return epoch
