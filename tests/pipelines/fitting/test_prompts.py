import json
import math

import numpy as np
import pytest
import safetensors.numpy

from tests.synthetic import add_dataset
from workbench.features import texts
from workbench.features.encoders import BUILT_IN, Encoder
from workbench.features.weights import Weights
from workbench.heads.matrix import unit
from workbench.pipelines.fitting import prompts as prompt_jobs
from workbench.pipelines.fitting.fit import fit
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.store import class_words, prompts, vectors

WORDS = {
    "AnnualCrop": "annual crop",
    "HerbaceousVegetation": "herbaceous vegetation",
    "SeaLake": "sea lake",
    "goldenRetriever": "golden retriever",
    "NoTumor": "no tumor",
    "ThumbsUp": "thumbs up",
    "TypeA": "type A",
    "GroßeÄpfel": "große äpfel",
    "USBCable": "USB cable",
    "iPhoneCase": "iPhone case",
    "pickup-truck": "pickup truck",
    "t-shirt-dress": "t-shirt dress",
    "001.Black_footed_Albatross": "Black footed Albatross",
    "200.Common_Yellowthroat": "Common Yellowthroat",
    "n02085620-Chihuahua": "Chihuahua",
    "n02099429-curly-coated_retriever": "curly-coated retriever",
    "Tomato___Late_blight": "Tomato Late blight",
    "Apple___Apple_scab": "Apple scab",
    "10_cents": "10 cents",
}
AS_THEY_ARE = (
    "airplane,T-Shirt,Not sure,iPhone,SUV,CDs,NaCl,McDonald's,F-16,COVID-19,1.5 l,-1,007,n02085620,Bora Bora,猫"
)


def words(*classes, **wording):
    return list(prompts.make("set", ["{}"], classes, wording).words)


def test_class_names_are_worded_as_a_person_would():
    expected = WORDS | {name: name for name in AS_THEY_ARE.split(",")}
    assert dict(zip(expected, words(*expected), strict=True)) == expected
    assert not prompts.make("set", ["{}"], list(expected)).reworded


def test_numbers_go_only_where_they_order_the_classes():
    assert words("0_cat", "1_dog") == words("1-cat", "2-dog") == words("009_cat", "100_dog") == ["cat", "dog"]
    assert words("1_euro", "2_euros") == ["1 euro", "2 euros"]
    assert words("1-door", "2-door sedan") == ["1-door", "2-door sedan"]
    assert words("2_euros", "50_cents") == ["2 euros", "50 cents"]
    assert words("1_finger", "2_fingers", "3_fingers") == ["1 finger", "2 fingers", "3 fingers"]


def test_names_that_would_read_alike_stay_apart():
    assert words("n02012849-crane", "n03126707-crane", "SeaLake") == ["n02012849-crane", "n03126707-crane", "sea lake"]
    assert words("SeaLake", "sea_lake") == words("SeaLake", "pond", pond="sea lake") == ["SeaLake", "sea lake"]


def test_a_given_wording_is_not_reworded():
    assert words("a", "b", a="PlayStation", b="01. ice-cream") == ["PlayStation", "01. ice-cream"]


@pytest.fixture
def text_encoder(ws, tmp_path, monkeypatch):
    """Makes the synthetic vectors those of a model with a logit scale, whose texts lie near their classes."""

    def embed(encoder, batch, advance=None):
        noise = [np.random.default_rng(list(text.encode())).normal(0, 0.1, 16) for text in batch]
        return unit(np.eye(16)[np.arange(len(batch)) % 3] + noise).astype(np.float32)

    def make(scale):
        safetensors.numpy.save_file({"logit_scale": np.array(math.log(scale), np.float32)}, tmp_path / "w.safetensors")
        weights = Weights(str(tmp_path / "w.safetensors"))
        return Encoder("resnet18", "open_clip", "synthetic", weights, BUILT_IN["clip-b32"].preprocessing)

    add_dataset(ws, classes=["AnnualCrop", "Forest", "SeaLake"])
    identity = vectors.EncoderIdentity("resnet18", *["synthetic"] * 4)
    monkeypatch.setattr(Encoder, "identity", lambda self: identity)
    monkeypatch.setattr(texts, "embed", embed)
    return make


def logits(ws, relation):
    return vectors.matrix(ws.sql(f"SELECT logits FROM {relation} ORDER BY image_id")["logits"])


def ensemble(ws):
    return logits(ws, "prompt_ensemble('toy', 'resnet18', ['{}'])")


def fit_bare(ws, encoder, head="zeroshot"):
    return fit(ws.store, HeadRequest("toy", head, encoder, prompt_jobs.named(ws.store, "toy", "bare")))


@pytest.mark.parametrize("scale", [14.3, 117.3])
def test_logits_have_the_encoders_own_scale(ws, text_encoder, scale):
    encoder = text_encoder(scale)
    found = logits(ws, f"predictions_of('{fit_bare(ws, encoder)}')")
    test = ws.features("toy", "resnet18", "test")
    cosines = test.vectors[np.argsort(test.image_ids)] @ texts.embed(encoder, ["annual crop", "Forest", "sea lake"]).T
    np.testing.assert_allclose(found, scale * cosines, atol=1e-3)
    np.testing.assert_allclose(ensemble(ws), found, atol=1e-3)
    config = ws.sql("SELECT config FROM runs WHERE run = ?", [fit_bare(ws, encoder, "prompt")]).item()
    assert json.loads(config)["scale"] == pytest.approx(scale, rel=0.05)


def test_an_ensemble_on_all_is_every_labelled_image(ws, text_encoder):
    fit_bare(ws, text_encoder(100))
    query = "SELECT image_id, predicted FROM prompt_ensemble('toy', 'resnet18', ['{}'], split := ?)"
    every, train, test = (sorted(ws.sql(query, [split]).rows()) for split in ("all", "train", "test"))
    assert every == sorted(train + test) and len(every) == 300


@pytest.mark.parametrize("head", ["zeroshot", "prompt", "gda"])
@pytest.mark.parametrize(("scale", "runs"), [(100.003, 1), (117.3, 2)])
def test_a_run_with_another_scale_is_not_handed_back(ws, text_encoder, monkeypatch, head, scale, runs):
    encoder = text_encoder(scale)
    with monkeypatch.context() as earlier:
        earlier.setattr(prompt_jobs, "logit_scale", lambda store, encoder: 100.0)
        earlier.setattr(prompts, "save_scale", lambda *arguments: None)
        fit_bare(ws, encoder, head)
    assert fit_bare(ws, encoder, head) == fit_bare(ws, encoder, head)
    assert len(ws.sql("FROM runs")) == runs


def test_a_run_with_the_names_as_they_are_spelt_is_not_handed_back(ws, text_encoder, monkeypatch):
    encoder = text_encoder(100)
    with monkeypatch.context() as earlier:
        earlier.setattr(class_words, "of", lambda classes, given: tuple(classes))
        before = logits(ws, f"predictions_of('{fit_bare(ws, encoder)}')")
    name = fit_bare(ws, encoder)
    after = logits(ws, f"predictions_of('{name}')")
    assert abs(after - before).max() > 1
    np.testing.assert_array_equal(logits(ws, f"predictions_of('{name}@1')"), before)
    np.testing.assert_allclose(ensemble(ws), after, atol=1e-3)
