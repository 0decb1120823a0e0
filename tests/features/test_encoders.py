"""The tuned paths against stock float32 open_clip and timm, with the real weights."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import open_clip
import polars as pl
import pytest
import timm
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file
from torchvision import transforms

from workbench import WorkbenchError, digests
from workbench.devices import best_device
from workbench.features import embedder, encoders, extraction, reading, sources, texts, towers
from workbench.features.preprocessing import prepare
from workbench.features.weights import Weights


@cache
def stock_clip(patch):
    model, _, transform = open_clip.create_model_and_transforms(f"ViT-B-{patch}-quickgelu", "openai")
    return model.eval(), transform


@torch.no_grad()
def stock(files, name="clip-b32", change=lambda image: image):
    encoder = encoders.resolve(name)
    if name.startswith("clip"):
        model, transform = stock_clip(name[-2:])
        forward = model.encode_image
    else:
        size = {"img_size": 224} if "dinov2" in name else {}
        forward = timm.create_model(encoder.architecture, pretrained=True, num_classes=0, **size).eval()
        normalise = transforms.Normalize(forward.pretrained_cfg["mean"], forward.pretrained_cfg["std"])
        resize = transforms.Resize(224, transforms.InterpolationMode.BICUBIC)
        transform = transforms.Compose([resize, transforms.CenterCrop(224), transforms.ToTensor(), normalise])
    batch = torch.stack([transform(change(Image.open(io.BytesIO(file)).convert("RGB"))) for file in files])
    return torch.nn.functional.normalize(forward(batch)).numpy()


def ours(files, name, views=(False,)):
    encoder = encoders.resolve(name)
    batch = prepare([(digests.of_bytes(file), file) for file in files], encoder.preprocessing)
    return extraction.embed_batch(encoder, batch, views).vectors[-1]


def cosine(a, b):
    """The worst image's."""
    return (a * b).sum(axis=1).min()


def assert_near(a, b, mean, worst):
    assert (a * b).sum(axis=1).mean() >= mean
    assert cosine(a, b) >= worst


@pytest.fixture(scope="module")
def files(data):
    tiny = sources.locate(str(data / "cifar10")).listing().entries.head(16).select("file", "file_row")
    photos = [path.read_bytes() for path in sorted((data / "photos").glob("*/*.jpg"))[::16]]
    return {"tiny": [reading.read(handle) for handle in reading.fetch(tiny.iter_rows())], "photos": photos}


def test_clip_equals_stock_open_clip(files):
    expected = {kind: stock(group) for kind, group in files.items()}
    for name, mean, worst in (("clip-b32", 0.9995, 0.999), ("clip-b32-fp32", 0.99999, 0.99999)):
        for kind, group in files.items():
            assert_near(ours(group, name), expected[kind], mean, worst)


def test_the_mirrored_view_is_the_mirror_image(files):
    group = files["tiny"][:4]
    assert cosine(ours(group, "clip-b32-fp32", (True,)), stock(group, change=ImageOps.mirror)) >= 0.99999


def test_large_jpegs_shrink_while_decoding_unless_exact(files):
    large = []
    for file in files["photos"][:4]:
        image = Image.open(io.BytesIO(file))
        image.resize((image.width * 8, image.height * 8), Image.Resampling.BICUBIC).save(out := io.BytesIO(), "JPEG")
        large.append(out.getvalue())
    expected = stock(large)
    assert cosine(ours(large, "clip-b32-fp32"), expected) >= 0.99999
    assert_near(ours(large, "clip-b32"), expected, mean=0.995, worst=0.99)


@pytest.mark.parametrize("name", ["clip-b16", "resnet18", "resnet50", "dinov2-s", "dinov2-b"])
def test_other_encoders_equal_their_library(files, name):
    group = files["photos"][:3] + files["tiny"][:3]
    expected = stock(group, name)
    mean, worst = (0.998, 0.995) if name == "dinov2-b" else (0.999, 0.998)  # it loses the most to bfloat16
    assert_near(ours(group, name), expected, mean, worst)
    assert cosine(ours(group, f"{name}-fp32"), expected) >= 0.99999


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx512_vnni"), reason="needs an x86 CPU with VNNI")
def test_int8_stays_near_float32_whatever_the_batch(files):
    model = embedder.Embedder(encoder := encoders.resolve("resnet18-int8"), torch.device("cpu"))
    for group in files.values():
        pixels = prepare([(digests.of_bytes(file), file) for file in group], encoder.preprocessing).pixels
        assert_near(model(pixels), stock(group, "resnet18"), mean=0.99, worst=0.98)
        np.testing.assert_allclose(model(pixels[:1]), model(pixels)[:1], atol=1e-6)


def test_the_path_of_other_devices_gives_the_same_vectors(files, monkeypatch):
    monkeypatch.setattr(towers.layers, "has_onednn", lambda: False)
    extraction.load.cache_clear()
    for name in ("resnet18", "clip-b32"):
        assert cosine(ours(files["tiny"][:2], f"{name}-fp32"), stock(files["tiny"][:2], name)) >= 0.99999
    extraction.load.cache_clear()


@pytest.mark.parametrize("enlarge", [embedder.enlarge, embedder.enlarge_by_products])
def test_enlarging_on_the_device_equals_pillow(enlarge):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)
    expected = np.asarray(Image.fromarray(pixels[0]).resize((224, 224), Image.Resampling.BICUBIC))
    error = abs(enlarge(torch.from_numpy(pixels).to(best_device()), 224)[0].cpu().numpy().astype(int) - expected)
    assert error.max() <= 2
    assert error.mean() < 0.01


def test_the_text_tower_equals_stock_and_refuses_what_it_would_cut():
    encoder, sentences = encoders.resolve("clip-b32"), ["a cat", "a photo of a large dog!", "cat " * 75]
    with torch.no_grad():
        expected = stock_clip("32")[0].encode_text(open_clip.tokenize(sentences), normalize=True).numpy()
    np.testing.assert_allclose(texts.embed(encoder, sentences), expected, atol=1e-4)
    with pytest.raises(WorkbenchError, match="77 tokens"):
        texts.embed(encoder, ["cat " * 76])


def test_quickgelu_follows_the_weights_unless_gelu_is_asked_for(files, tmp_path):
    group = files["tiny"][:2]
    assert cosine(ours(group, "open_clip:ViT-B-32/openai-fp32"), stock(group)) >= 0.99999
    assert encoders.resolve("open_clip:ViT-B-32-gelu/openai").architecture == "ViT-B-32"
    with pytest.raises(WorkbenchError, match="not trained with QuickGELU"):
        encoders.resolve("open_clip:ViT-B-32-quickgelu/laion2b_s34b_b79k")
    (local := tmp_path / "clip.safetensors").touch()
    with pytest.raises(WorkbenchError, match="which activation"):
        encoders.resolve(f"open_clip:ViT-B-32/{local}")
    assert encoders.resolve(f"open_clip:ViT-B-32-quickgelu/{local}").architecture == "ViT-B-32-quickgelu"


def test_local_weights_load_strictly_and_never_mix(ws, cli, image_folder, tmp_path):
    weights, local = load_file(encoders.resolve("resnet18").weights.path()), tmp_path / "mine.safetensors"
    cli("add", image_folder({"a": 2, "b": 2}))
    save_file({name: tensor for name, tensor in weights.items() if name != "layer1.0.conv1.weight"}, local)
    cli("embed", "images", "--encoder", f"timm:resnet18/{local}", fails="layer1.0.conv1.weight")
    save_file(weights, local)
    cli("embed", "images", "--encoder", f"timm:resnet18/{local}", "--encoder", "resnet18")
    mine, built_in = (ws.features("images", name, "train").vectors for name in (f"timm:resnet18/{local}", "resnet18"))
    assert cosine(mine, built_in) > 0.99
    save_file({name: tensor * 2 for name, tensor in weights.items()}, local)
    cli("embed", "images", "--encoder", f"timm:resnet18/{local}", fails="other weights")
    cli("fit", "images", "--encoder", f"timm:resnet18/{local}", fails="other weights")


def test_the_tuned_path_refuses_weights_of_another_shape(tmp_path):
    encoder = encoders.resolve("resnet18")
    weights = load_file(encoder.weights.path())
    for changed, cause in ((weights | {"extra": torch.ones(1)}, "extra"), ({"conv1.weight": torch.ones(1)}, "bn1")):
        save_file(changed, tmp_path / "w.safetensors")
        with pytest.raises(WorkbenchError, match=cause):
            towers.image_tower(replace(encoder, weights=Weights(str(tmp_path / "w.safetensors"))), torch.device("cpu"))


def test_a_padded_encoder_keeps_the_edges():
    wide = Image.new("RGB", (900, 300), "black")
    wide.paste("red", (0, 0, 100, 300))
    wide.save(file := io.BytesIO(), "PNG")
    items = [(digests.of_bytes(file.getvalue()), file.getvalue())]
    cropped, padded = (
        prepare(items, encoders.resolve(n).preprocessing).pixels[0] for n in ("resnet18", "resnet18-padded")
    )
    assert cropped.max() == 0
    assert padded[112, 5].tolist() == [255, 0, 0]


def test_running_out_of_device_memory_goes_on_with_smaller_batches():
    model = embedder.Embedder(encoders.resolve("resnet18"), best_device())
    pixels = np.random.default_rng(0).integers(0, 256, (7, 32, 32, 3), np.uint8)
    expected, tower, room = model(pixels), model.tower, 2

    def cramped(batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return tower(batch)

    model.tower = cramped
    assert cosine(model(pixels), expected) > 0.9999
    room = 0
    with pytest.raises(WorkbenchError, match="WORKBENCH_DEVICE=cpu"):
        model(pixels)


def test_decoding_in_processes_keeps_the_order(monkeypatch):
    monkeypatch.setattr(extraction, "PROCESSES_FROM", 1)
    files = reading.digits()[0][:100]
    images = pl.DataFrame(
        {"image_hash": list(map(digests.of_bytes, files)), "file": reading.DIGITS, "file_row": range(100)}
    )
    batches = list(extraction.Decoding(images, encoders.resolve("resnet18").preprocessing, 7, overlap=True))
    expected = [np.asarray(Image.open(io.BytesIO(file)).convert("RGB")) for file in files]
    np.testing.assert_array_equal(np.concatenate([batch.pixels for batch in batches]), expected)


def test_batches_joined_for_a_gpu_keep_every_image_and_reason_in_order():
    def item(side, shade):
        Image.new("RGB", (side, side), (shade, 0, 0)).save(file := io.BytesIO(), "PNG")
        return digests.of_bytes(file.getvalue()), file.getvalue()

    items = [item(side, shade) for shade, side in enumerate([32] * 5 + [16] * 2 + [300] * 2 + [32])]
    broken = [(digests.of_bytes(b"text"), b"text"), ("changed", b"text")]
    groups = [[each] for each in items] + [broken]
    batches = list(extraction.joined(prepare(group, encoders.resolve("resnet18").preprocessing) for group in groups))
    assert [len(batch.hashes) for batch in batches] == [4, 1, 2, 1, 1, 1, 0]
    found = [pair for batch in batches for pair in zip(batch.hashes, batch.pixels[:, 0, 0, 0], strict=True)]
    assert found == [(image_hash, shade) for shade, (image_hash, _) in enumerate(items)]
    assert [*batches[-1].undecodable, *batches[-1].unavailable] == [image_hash for image_hash, _ in broken]
