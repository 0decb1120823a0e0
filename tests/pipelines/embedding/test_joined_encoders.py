"""`A+B` stands wherever an encoder does."""

import numpy as np
import polars as pl
import pytest

from tests import synthetic
from workbench.errors import WorkbenchError
from workbench.features import encoders
from workbench.pipelines.embedding import choice
from workbench.store import datasets, vectors

LOCAL = "timm:resnet18//models/c++/a+b.safetensors"


def add_own(ws, name, width, rows=None):
    """Random vectors under this name for the toy data set's images, or for the first of them."""
    hashes = ws.sql("SELECT image_hash FROM images ORDER BY position")["image_hash"].to_list()[:rows]
    found, _ = synthetic.blobs([len(hashes)], np.zeros((1, width)), 1, width)
    vectors.save(ws.store, encoders.own(name).identity(), hashes, found, mirrored=False)


@pytest.fixture
def toy(ws):
    synthetic.add_dataset(ws, train=(20, 20, 20), test=(10, 10, 10))
    add_own(ws, "mine", 5)
    add_own(ws, "more", 3)
    return ws


@pytest.mark.parametrize(
    "parts",
    [
        ["clip-b32"],
        [LOCAL],
        ["clip-b32", "dinov2-s-fp32", "mine"],
        [f"{LOCAL}-padded-fp32", "clip-b32", LOCAL],
        ["open_clip:ViT-B-32/openai", "dinov2-s", LOCAL],
    ],
)
def test_a_plus_sign_joins_names_except_in_a_path(toy, parts):
    assert vectors.part_names("+".join(parts)) == parts
    assert toy.sql("FROM encoder_parts(?) ORDER BY position", ["+".join(parts)])["encoder"].to_list() == parts


def test_a_weights_file_with_a_plus_sign_resolves(tmp_path):
    (tmp_path / "a+b.safetensors").touch()
    encoder = encoders.resolve("timm:resnet18/a+b.safetensors + clip-b32".replace("/", f"/{tmp_path}/"), exact=True)
    assert [part.name for part in encoder.parts] == [f"timm:resnet18/{tmp_path}/a+b.safetensors-fp32", "clip-b32-fp32"]
    assert encoders.resolve(encoder.name) == encoder


@pytest.mark.parametrize(("name", "says"), [("mine+mine", "twice"), ("mine+", "encoder ''"), ("mine+nope", "'nope'")])
def test_a_bad_join_is_refused(toy, name, says):
    with pytest.raises(WorkbenchError, match=says):
        toy.fit("toy", encoder=name)


def test_joined_vectors_are_the_parts_side_by_side_at_unit_length(toy):
    parts = [toy.features("toy", name, "train").vectors for name in ("mine", "resnet18", "more")]
    joined = toy.features("toy", "mine+resnet18+more", "train").vectors
    np.testing.assert_allclose(joined, np.hstack(parts) / np.sqrt(3), rtol=1e-6)
    assert toy.embed("toy", encoder="mine+resnet18") == {"mine": 0, "resnet18": 0}


def test_an_image_lacks_a_joined_vector_if_it_lacks_any_part(toy):
    add_own(toy, "few", 4, rows=70)
    with toy.store.read() as reader:
        images = datasets.images(reader, "toy")
        assert len(vectors.lacking(reader, "mine+few", images, mirrored=False)) == 20
        assert vectors.widths(reader, "mine+few") == (5, 4)
    assert [each.name for each in choice.cached(toy.store, "toy")] == ["resnet18", "mine", "more"]
    assert "few" in [each.name for each in choice.cached(toy.store, "toy", images.head(70))]


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("clip-b32-fp32 clip-b32 resnet18 dinov2-s-padded resnet50 mine", "clip-b32 dinov2-s-padded mine"),
        ("resnet18-int8 resnet18-padded mine", "resnet18-padded mine"),
    ],
)
def test_variants_and_weaker_models_are_not_worth_joining(toy, given, kept):
    chosen = choice.worth_joining([choice.named(toy.store, name) for name in given.split()])
    assert [each.name for each in chosen] == kept.split()


def test_removing_a_part_removes_the_joined_runs_and_removing_the_join_keeps_the_vectors(toy):
    for encoder in ("resnet18+mine", "resnet18+more", "resnet18"):
        toy.fit("toy", encoder=encoder)
    assert toy.rm("encoder", "mine", yes=True).runs == ["toy/resnet18+mine/linear"]
    assert toy.rm("encoder", "resnet18+more", yes=True).vectors == 0
    assert toy.sql("SELECT run FROM runs")["run"].to_list() == ["toy/resnet18/linear"]
    assert toy.sql("SELECT DISTINCT encoder FROM embeddings ORDER BY 1")["encoder"].to_list() == ["more", "resnet18"]


def test_zero_shot_of_a_join_is_that_of_its_text_part(ws, image_folder):
    ws.add(image_folder({"cat": 5, "dog": 5}))
    names = [ws.fit("images", head="zeroshot", encoder=each).name for each in ("resnet18+clip-b32", "clip-b32")]
    joined, plain = (ws.sql("FROM predictions WHERE run = ? ORDER BY image_id", [name]) for name in names)
    np.testing.assert_allclose(joined["logits"].to_list(), plain["logits"].to_list(), atol=1e-3)
    assert set(ws.sql("SELECT encoder FROM embeddings")["encoder"]) == {"resnet18", "clip-b32"}

    [template] = ws.sql("SELECT min(template) FROM prompt_embeddings").row(0)
    query = "FROM prompt_ensemble('images', ?, [?]) ORDER BY image_id"
    assert ws.sql(query, ["resnet18+clip-b32", template]).equals(ws.sql(query, ["clip-b32", template]))

    new = image_folder({"new": 3}, root="new")
    answers = [ws.predict(name, new) for name in names]
    assert (answers[0]["confidence"] - answers[1]["confidence"]).abs().max() < 1e-3
    assert answers[0].filter(pl.col("predicted").is_null()).is_empty()
