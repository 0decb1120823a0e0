"""`export --onnx`, run where only ONNX Runtime, NumPy and Pillow can be imported."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from workbench.errors import WorkbenchError
from workbench.features import encoders, pictures, towers
from workbench.pipelines.inference import graphs, onnx_file
from workbench.store import vectors

ALONE = """
import os, runpy, sys

class OnlyThese:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] not in {*sys.stdlib_module_names, "onnxruntime", "numpy", "PIL", "pictures"}:
            raise ModuleNotFoundError(name)

def watch(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo")
    assert event != "import" or arguments[0] != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"

assert "torch" not in sys.modules
sys.meta_path.insert(0, OnlyThese())
sys.addaudithook(watch)
sys.argv = sys.argv[1:]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture
def root(ws, image_folder):
    ws.add(root := image_folder({"a": 30, "b": 15, "Éclair": 10}))
    return root


def check_stored_predictions(ws, cli, root, run, out):
    import onnxruntime

    cli("export", run, out, "--onnx")
    assert {file.name for file in out.iterdir()} == {"model.onnx", "example.py", "pictures.py"}
    assert sys.prefix.encode() not in (out / "model.onnx").read_bytes()
    rows = ws.sql("FROM predictions WHERE run = ?", [run.name])
    paths = [root / image_id for image_id in rows["image_id"]]
    command = [sys.executable, "-c", ALONE, out / "example.py", *paths, *paths]
    done = subprocess.run(command, cwd=root, env={"PYTHONUTF8": "1"}, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert [line.split("\t")[1] for line in done.stdout.splitlines()] == rows["predicted"].to_list() * 2

    session = onnxruntime.InferenceSession(out / "model.onnx")
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert about["classes"] == ["a", "b", "Éclair"] and np.ptp(about["logit_shift"]) > 0.5
    images = np.stack([pictures.model_input(path, about["preprocessing"]["images"]) for path in paths])
    for n in (1, len(paths)):
        [logits] = session.run(["logits"], {"images": images[:n]})
        assert logits == pytest.approx(vectors.matrix(rows["logits"])[:n], abs=1e-3)


def test_a_corrected_head_with_mirror_averaging(ws, root, tmp_path, cli):
    import timm

    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), weights := tmp_path / "tiny.safetensors")
    run = ws.fit("images", encoder=f"timm:test_vit/{weights}-padded-fp32", mirror="test", remedy="none", C=1000)
    check_stored_predictions(ws, cli, root, ws.correct(run, strength=1), tmp_path / "out")


def test_a_corrected_network_that_enlarges_its_images(ws, root, tmp_path, cli):
    run = ws.train("images", model="cnn-bn", epochs=2, remedy="none", mirror_averaging=True)
    assert run.config["side"] < run.config["size"]
    check_stored_predictions(ws, cli, root, ws.correct(run, strength=1), tmp_path / "out")


@pytest.mark.parametrize("name", ["clip-b32", "dinov2-s", "resnet18"])
def test_a_graph_has_the_vectors_of_the_built_in_tower(data, name):
    encoder = encoders.resolve(name, exact=True)
    recipe = encoder.preprocessing
    picture = pictures.square(pictures.read(min((data / "photos/tulips").iterdir())), recipe.size)
    pixels = torch.tensor(np.array(picture))[None]
    with torch.inference_mode():
        expected = towers.image_tower(encoder, torch.device("cpu"))(pixels)[0]
        images = (pixels / 255 - torch.tensor(recipe.mean)) / torch.tensor(recipe.std)
        [found] = graphs.UnitVectors(encoder)(images.permute(0, 3, 1, 2))
    assert found.numpy() == pytest.approx((expected / expected.norm()).numpy(), abs=1e-4)


def test_a_file_that_computes_something_else_is_not_kept(ws, root, tmp_path, monkeypatch):
    run = ws.train("images", model="cnn", epochs=1)
    convert = onnx_file._convert

    def drifting(graph):
        model = convert(graph)
        graph.module.shift += 1
        return model

    monkeypatch.setattr(onnx_file, "_convert", drifting)
    with pytest.raises(WorkbenchError, match="differ from PyTorch's by 1"):
        ws.export(run, tmp_path / "out", onnx=True)
    monkeypatch.setattr(onnx_file, "LARGEST_BYTES", 1000)
    with pytest.raises(WorkbenchError, match="holds 2 GB"):
        ws.export(run, tmp_path / "out", onnx=True)
    assert not (tmp_path / "out").exists()


def test_a_head_on_8_bit_vectors_is_refused(ws, data, root, tmp_path, cli):
    try:
        run = ws.fit("images", encoder="resnet18-int8")
    except WorkbenchError as error:
        assert "VNNI" in str(error)
        pytest.skip(str(error))
    fix = "`workbench fit images --encoder resnet18`"
    cli("export", run, tmp_path / "out", "--onnx", fails=fix)
    assert fix in cli("export", run, tmp_path / "out").err


def test_without_its_packages_it_says_how_to_install_them(ws, tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    cli("export", "any", tmp_path / "out", "--onnx", fails="install 'feature-workbench[onnx]'")
