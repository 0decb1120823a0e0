"""The models that open_clip and timm build, against those libraries. The weights are random, and the hub a folder."""

import io
import json
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import huggingface_hub
import numpy as np
import open_clip
import pytest
import timm
import torch
from huggingface_hub.errors import EntryNotFoundError
from PIL import Image
from safetensors.torch import save_file

from workbench import WorkbenchError, digests
from workbench.features import embedder, encoders, extraction, texts
from workbench.features.preprocessing import prepare
from workbench.pipelines.embedding.embed import embed
from workbench.pipelines.networks import models, recipes

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 14, 3), np.uint8))
TINY_CLIP = {
    "model_cfg": {
        "embed_dim": 8,
        "quick_gelu": True,
        "vision_cfg": {"image_size": [32, 32], "layers": 1, "width": 64, "patch_size": 16},
        "text_cfg": {"context_length": 16, "width": 8, "heads": 1, "layers": 1},
    },
    "preprocess_cfg": {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4], "resize_mode": "squash"},
}


def pixels(image, encoder):
    image.save(file := io.BytesIO(), "PNG")
    return prepare([(digests.of_bytes(file.getvalue()), file.getvalue())], encoder.preprocessing)


def vector(image, name):
    encoder = encoders.resolve(name, exact=True)
    return extraction.embed_batch(encoder, pixels(image, encoder), (False,)).vectors[0]


def timm_transform(model, **options):
    return timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=model.pretrained_cfg), **options)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    def download(repository, file):
        if not (path := tmp_path / "hub" / repository / file).exists():
            raise EntryNotFoundError("404")
        return str(path)

    def repository(name):
        (folder := tmp_path / "hub" / name).mkdir(parents=True)
        return folder

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    yield repository
    extraction.load.cache_clear()
    texts.load.cache_clear()


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "convnext_tiny.fb_in1k", "maxvit_tiny_tf_384", "volo_d4_448"])
@pytest.mark.parametrize("size", [(411, 300), (301, 500), (32, 32)])
def test_pictures_are_cut_as_timm_cuts_them(name, size):
    config = timm.data.resolve_data_config(pretrained_cfg=timm.models.get_pretrained_cfg(name).to_dict())
    image = NOISE.resize(size, Image.Resampling.BICUBIC)
    expected = timm.data.create_transform(**config, normalize=False)(image).permute(1, 2, 0)
    found = torch.from_numpy(pixels(image, encoders.resolve(f"timm:{name}")).pixels)
    np.testing.assert_allclose(embedder.enlarge(found, len(expected))[0].int(), expected, atol=2 * (size == (32, 32)))


def test_padding_cuts_nothing_off_and_built_in_encoders_keep_their_identity():
    assert encoders.resolve("timm:resnet18-padded").preprocessing.crop_pct == 1
    assert str(encoders.resolve("resnet18").preprocessing) == (
        "v1: crop to 224 px, bicubic, mean (0.485, 0.456, 0.406), std (0.229, 0.224, 0.225)"
    )


@pytest.mark.parametrize("name", ["repvit_m0_9", "levit_128s", "caformer_s18"])
def test_a_classifier_that_takes_other_layers_with_it(name, tmp_path):
    torch.manual_seed(0)
    stock = timm.create_model(name, num_classes=7).eval()
    save_file(weights := stock.state_dict(), path := tmp_path / "mine.safetensors")
    stock.reset_classifier(0)
    with torch.no_grad():
        expected = torch.nn.functional.normalize(stock.eval()(timm_transform(stock)(NOISE)[None]))
    np.testing.assert_allclose(vector(NOISE, f"timm:{name}/{path}"), expected, atol=1e-4)
    network = models.start(recipes.make(f"timm:{name}/{path}"), classes=3, seed=1)
    assert network.eval()(torch.zeros(1, 3, 224, 224)).shape == (1, 3)
    assert all(torch.equal(network.state_dict()[key], weights[key]) for key in stock.state_dict())


def test_published_weights_may_have_the_quirks_that_timm_knows(hub):
    """LeViT's files hold indices that today's timm computes."""
    stock = timm.create_model("levit_128s").eval()
    name, indices = "levit_128s.fb_dist_in1k", {"stages.0.blocks.0.attn.attention_bias_idxs": torch.zeros(1)}
    save_file(stock.state_dict() | indices, path := hub(f"timm/{name}") / "model.safetensors")
    stock.reset_classifier(0)
    with torch.no_grad():
        expected = torch.nn.functional.normalize(stock(timm_transform(stock)(NOISE)[None]))
    for each in (f"timm:{name}", f"timm:{name}/{path}"):
        np.testing.assert_allclose(vector(NOISE, each), expected, atol=1e-4)


@pytest.mark.parametrize("padded", ["", "-padded"])
def test_vectors_from_before_crop_pct_keep_their_preprocessing(ws, image_folder, tmp_path, padded):
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), path := tmp_path / "mine.safetensors")
    name, folder = f"timm:test_resnet/{path}{padded}", image_folder({"a": 6, "b": 6})
    today = encoders.resolve(name)
    earlier = replace(today, preprocessing=replace(today.preprocessing, crop_pct=1.0))
    assert padded or today != earlier
    ws.add(folder)
    embed(ws.store, "images", earlier)
    NOISE.save(new := folder / "a" / "new.png")
    before = ws.fit("images", encoder=name).predict([new])
    ws.add(folder)
    assert ws.embed("images", encoder=name) == {name: 1}
    stored = ws.sql("SELECT vector FROM embeddings JOIN images USING (image_hash) WHERE image_id = 'a/new.png'").item()
    np.testing.assert_array_equal(
        stored, extraction.embed_batch(earlier, pixels(NOISE, earlier), (False,)).vectors[0, 0]
    )
    [run] = ws.sql("SELECT run FROM runs")["run"]
    assert ws.run(run).predict([new])["confidence"].item() == pytest.approx(before["confidence"].item())
    ws.export(run, tmp_path / "out")
    assert json.loads((tmp_path / "out" / "model.json").read_text())["preprocessing"]["crop_pct"] == 1


def test_the_example_script_follows_a_timm_encoder_and_the_decoder(ws, image_folder, tmp_path):
    torch.manual_seed(0)
    save_file(timm.create_model("repvit_m0_9", num_classes=7).state_dict(), path := tmp_path / "mine.safetensors")
    ws.add(image_folder({"a": 5, "b": 5}))
    run = ws.fit("images", encoder=f"timm:repvit_m0_9/{path}-fp32")
    Image.fromarray(np.asarray(NOISE, np.float32)[..., 0] * -40).save(deep := tmp_path / "deep.tif")
    ws.export(run, tmp_path / "out")
    printed = subprocess.check_output([sys.executable, tmp_path / "out/example.py", deep])
    _, label, confidence, *unfamiliar = printed.split(b"\t")
    expected = run.predict([deep]).row(0, named=True)
    assert (label.decode(), bool(unfamiliar)) == (expected["predicted"], expected["unfamiliar"])
    assert float(confidence) == pytest.approx(expected["confidence"], abs=1e-3)


@pytest.mark.parametrize("file", ["open_clip_model.safetensors", "open_clip_pytorch_model.bin"])
def test_a_model_that_its_repository_describes(hub, monkeypatch, file):
    folder = hub("someone/tiny")
    (folder / "open_clip_config.json").write_text(json.dumps(TINY_CLIP))
    stock, _, transform = open_clip.create_model_and_transforms(f"local-dir:{folder}")
    (torch.save if file.endswith(".bin") else save_file)(stock.eval().state_dict(), folder / file)
    monkeypatch.setattr(open_clip.factory, "download_pretrained_from_hf", lambda _, filename, **o: folder / filename)
    with torch.no_grad():
        image = stock.encode_image(transform(NOISE)[None], normalize=True)
        text = stock.encode_text(open_clip.tokenize(["a fern"], 16), normalize=True)
    encoder = encoders.resolve("hf-hub:someone/tiny")
    assert encoders.resolve("open_clip:hf-hub:someone/tiny") == encoder
    np.testing.assert_allclose(vector(NOISE, encoder.name), image, atol=1e-5)
    np.testing.assert_allclose(texts.embed(encoder, ["a fern"]), text, atol=1e-5)


def test_a_repository_that_is_no_model_says_why(hub):
    folder = hub("someone/odd")
    with pytest.raises(WorkbenchError, match=r"someone/odd/open_clip_config\.json"):
        encoders.resolve("hf-hub:someone/odd")
    (folder / "open_clip_config.json").write_text("{}")
    with pytest.raises(WorkbenchError, match="doesn't describe"):
        encoders.resolve("hf-hub:someone/odd")
    (folder / "open_clip_config.json").write_text(json.dumps(TINY_CLIP))
    torch.save({"logit_scale": Fraction(1, 2)}, folder / "open_clip_pytorch_model.bin")
    with pytest.raises(WorkbenchError, match="more than weights"):
        encoders.resolve("hf-hub:someone/odd").identity()


def test_every_tag_with_an_image_tower_has_a_name():
    for model, tag in open_clip.list_pretrained():
        if "audio_cfg" not in (config := open_clip.get_model_config(model)):
            size = encoders.resolve(f"open_clip:{model}/{tag}").preprocessing.size
            assert size == config["vision_cfg"]["image_size"]


@pytest.mark.parametrize("model", ["ViT-B-16-SigLIP/webli", "ViT-L-14-CLIPA/datacomp1b"])
def test_tokenizers_from_the_hub_load_and_refuse_what_they_would_cut(monkeypatch, model):
    encoder = encoders.resolve(f"open_clip:{model}")
    monkeypatch.setattr(texts.towers, "text_tower", lambda *given: torch.Tensor.float)
    try:
        limit = texts.load(encoder)[0].context_length
        assert texts.embed(encoder, ["cat " * (limit - 2)]).shape == (1, limit)
        with pytest.raises(WorkbenchError, match=f"{limit} tokens"):
            texts.embed(encoder, ["cat " * (limit + 1)])
    finally:
        texts.load.cache_clear()
