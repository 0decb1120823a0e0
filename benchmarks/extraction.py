"""Images per second from files to stored vectors, beside the stock loops and OpenVINO.

Every model is loaded and warm before its clock starts. Peers decode the same files but store nothing.
"""

import io
import os
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import open_clip
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms

from benchmarks.measuring import Bench, command, seconds
from workbench.devices import best_device, fast_dtype
from workbench.features import encoders, extraction, reading
from workbench.features.embedder import enlarge
from workbench.features.encoders import Encoder
from workbench.store import datasets, vectors

# Images per row on a CPU: about ten seconds of our path.
CPU_IMAGES = {
    "clip-b32": 1024,
    "clip-b32-fp32": 512,
    "resnet18": 2048,
    "resnet18-int8": 2048,
    "clip-b16": 256,
    "resnet50": 512,
    "dinov2-s": 512,
    "dinov2-b": 192,
}
PHOTO_COPIES = 128
STOCK_SHARE = 4  # a stock loop runs on a quarter of the images
BATCH_SIZE = {"cpu": 32, "cuda": 256, "mps": 64}


class Files(torch.utils.data.Dataset):
    def __init__(self, files: list[bytes], encoder: Encoder) -> None:
        recipe = encoder.preprocessing
        resize = transforms.Resize(recipe.size, transforms.InterpolationMode.BICUBIC)
        steps = transforms.CenterCrop(recipe.size), transforms.ToTensor(), transforms.Normalize(recipe.mean, recipe.std)
        self.files, self.transform = files, transforms.Compose([resize, *steps])

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(io.BytesIO(self.files[index])).convert("RGB"))


def stock_model(encoder: Encoder) -> torch.nn.Module:
    if encoder.has_text:
        return open_clip.create_model(encoder.architecture, str(encoder.weights.path())).visual.eval()
    size = {"img_size": 224} if encoder.family == "dinov2" else {}
    overlay = {"file": str(encoder.weights.path())}
    return timm.create_model(encoder.architecture, True, num_classes=0, pretrained_cfg_overlay=overlay, **size).eval()


@torch.no_grad()
def stock_loops(model: torch.nn.Module, files: Files, *autocasts: bool) -> Iterator[tuple[float, np.ndarray]]:
    """Each loop's images per second and its vectors, after a short pass that warms the model and the workers."""
    device, rows = best_device(), []
    workers, size = 0 if device.type == "cpu" else os.cpu_count() - 1, BATCH_SIZE[device.type]
    loader = DataLoader(
        files, size, sampler=rows, num_workers=workers, persistent_workers=workers > 0, pin_memory=device.type == "cuda"
    )
    for autocast in autocasts:
        for count in (workers * size or 8, len(files)):
            rows[:], parts, started = range(min(count, len(files))), [], time.perf_counter()
            for batch in loader:
                with torch.autocast(device.type, fast_dtype(device), enabled=autocast):
                    parts.append(torch.nn.functional.normalize(model(batch.to(device, non_blocking=True)).float()))
            found = torch.cat(parts).cpu().numpy()
        yield len(files) / (time.perf_counter() - started), found


def openvino_rate(model: torch.nn.Module, encoder: Encoder, images) -> float:
    """Our decoding and resizing, then OpenVINO at our precision and batch size."""
    import openvino

    ours, recipe = extraction.load(encoder), encoder.preprocessing
    mean, std = torch.tensor([recipe.mean, recipe.std])[..., None, None]
    shape = (ours.batch_size, 3, 224, 224)
    converted = openvino.convert_model(model, example_input=torch.zeros(shape), input=shape)
    precision = "bf16" if fast_dtype(ours.device) == torch.bfloat16 and not recipe.exact else "f32"
    compiled = openvino.Core().compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": precision})
    compiled(np.zeros(shape, np.float32))

    def loop() -> None:
        for batch in extraction.Decoding(images, recipe, 32, overlap=False):
            for part in torch.from_numpy(batch.pixels).split(ours.batch_size):
                planes = enlarge(part, 224).permute(0, 3, 1, 2).contiguous()
                compiled(torch.addcmul(-mean / std, planes, 1 / (255 * std)).numpy())

    return len(images) / seconds(loop)


def many_photos(bench: Bench) -> Path:
    """Copies of the sample photos, enough to time a GPU. A number after its end makes each a new image to the cache."""
    for file in (bench.data / "photos").glob("*/*.jpg"):
        (folder := bench.scratch / "photos" / file.parent.name).mkdir(parents=True, exist_ok=True)
        for copy in range(PHOTO_COPIES):
            (folder / f"{copy}-{file.name}").write_bytes(file.read_bytes() + b"%d" % copy)
    return bench.scratch / "photos"


def measure(bench: Bench, name: str, source: str, limit: int | None) -> None:
    encoder, ws, on_cpu = encoders.resolve(name), bench.empty(), best_device().type == "cpu"
    folder = many_photos(bench) if source == "photos" and not on_cpu else bench.data / source
    dataset = ws.add(folder, limit=limit).name
    with ws.store.read() as reader:
        images = datasets.images(reader, dataset)
    for _ in extraction.extract(encoder, images.head(32 if on_cpu else 4096)):
        pass
    ours = len(images) / seconds(lambda: ws.embed(dataset, encoder=encoder.name))

    sample = images.head(len(images) // STOCK_SHARE)
    files = Files([reading.read(h) for h in reading.fetch(sample.select("file", "file_row").iter_rows())], encoder)
    model = stock_model(encoder).to(best_device())
    (stock, expected), *halved = stock_loops(model, files, False, *[True] * (not encoder.preprocessing.exact))
    with ws.store.read() as reader:
        [stored] = vectors.load(reader, dataset, encoder.name, sample)
    peer = openvino_rate(model, encoder, images) if on_cpu and source == "cifar10" and find_spec("openvino") else None

    def beside(rate: float | None) -> str:
        return "" if rate is None else f"{rate:,.0f} ({ours / rate:.2f}×)"

    bench.row(
        encoder=name,
        images=f"{len(images):,} {source}",
        ours=ours,
        stock=beside(stock),
        autocast=beside(halved[0][0] if halved else None),
        OpenVINO=beside(peer),
        cosine=f"{(stored * expected).sum(axis=1).mean():.6f}",
    )


def whole_command(bench: Bench, limit: int | None) -> None:
    """`workbench embed` from a cold start: imports, the model, the workers and the replica included."""
    ws = bench.empty()
    dataset = ws.add(bench.data / "cifar10", limit=limit).name
    took, peak = command(ws, "embed", dataset)
    count = ws.sql("SELECT count(*) FROM embeddings").item()
    bench.row(command="workbench embed, cold", images=count, seconds=took, per_second=count / took, peak_MB=peak)


def run(bench: Bench) -> None:
    on_cpu = best_device().type == "cpu"
    rows = [
        (name, "cifar10", count if on_cpu else None)
        for name, count in CPU_IMAGES.items()
        if on_cpu or "int8" not in name
    ]
    for name, source, limit in [*rows, ("clip-b32", "photos", None)]:
        if bench.wants(f"{name} {source}"):
            measure(bench, name, source, limit)
    if bench.wants("clip-b32 command"):
        whole_command(bench, CPU_IMAGES["clip-b32"] if on_cpu else None)
