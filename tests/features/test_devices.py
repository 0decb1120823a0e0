"""Faults of GPUs, containers and torch's private operators, all simulated."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from workbench import WorkbenchError, devices
from workbench.features import embedder, encoders
from workbench.features.towers import layers, resnet_int8
from workbench.heads import LinearProbe
from workbench.pipelines.networks import models
from workbench.pipelines.networks.inputs import Inputs
from workbench.pipelines.networks.scoring import NetworkScorer

CPU = torch.device("cpu")
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
MPS_IS_FULL = "MPS backend out of memory (MPS allocated: 8.9 GB, other allocations: 190 MB, max allowed: 9.07 GB)."
needs_onednn = pytest.mark.skipif(not devices.has_onednn(), reason="needs an x86 CPU")


@pytest.fixture(autouse=True)
def untried(monkeypatch):
    monkeypatch.delenv("WORKBENCH_DEVICE", raising=False)
    trials = devices._computes, devices._has_onednn_product, layers._fused_kernels_work, resnet_int8._kernels_work
    for trial in trials:
        trial.cache_clear()
    yield
    for trial in trials:
        trial.cache_clear()


def test_a_gpu_without_kernels_is_left_out_once(monkeypatch, caplog):
    def ones(*shape, device):
        tried.append(device)
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore.")

    tried = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", ones)
    assert devices.best_device() == devices.best_device() == CPU
    assert tried == ["cuda"]
    assert "no kernel image" in caplog.text
    monkeypatch.setenv("WORKBENCH_DEVICE", "cuda")
    with pytest.raises(WorkbenchError, match="can't compute here"):
        devices.best_device()


def test_a_gpu_that_computes_is_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *shape, device, ones=torch.ones: ones(*shape))
    assert devices.best_device().type == "cuda"


def cramped(function, message):
    def call(batch):
        if len(batch) > 1:
            raise RuntimeError(message)
        return function(batch)

    return call


@pytest.mark.parametrize("message", [MPS_IS_FULL, "Invalid buffer size: 14.36 GB", "CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_lack_of_memory_is_known_by_its_words(monkeypatch, message):
    model = embedder.Embedder(encoders.resolve("resnet18-fp32"), CPU)
    expected, model.tower = model(PIXELS), cramped(model.tower, message)
    np.testing.assert_allclose(model(PIXELS), expected, atol=1e-5)

    prepare = cramped(inputs := Inputs([0.5] * 3, [0.5] * 3, 32, CPU), message)
    prepare.size = 32
    score = NetworkScorer(torch.nn.Flatten(), prepare, torch.zeros(1), mirror_averaging=False, batch_statistics=False)
    np.testing.assert_allclose(score([torch.from_numpy(PIXELS)]), inputs(torch.from_numpy(PIXELS)).flatten(1))

    monkeypatch.setattr(devices, "best_device", lambda: torch.device("mps"))
    assert devices.wherever_it_fits(lambda device: cramped(len, message)([0] * (1 if device == CPU else 2))) == 1


def test_other_faults_are_not_taken_for_a_lack_of_memory(monkeypatch):
    monkeypatch.setattr(devices, "best_device", lambda: torch.device("mps"))
    with pytest.raises(RuntimeError, match="shapes"):
        devices.wherever_it_fits(lambda device: cramped(len, "shapes differ")([0] * (1 if device == CPU else 2)))


def test_networks_are_not_channels_last_on_mps(monkeypatch):
    asked = []
    monkeypatch.setattr(
        torch.nn.Module, "to", lambda model, device, memory_format: asked.append(memory_format) or model
    )
    for name in ("mps", "cuda"):
        models.place(torch.nn.Conv2d(3, 3, 3), torch.device(name))
    assert asked == [torch.contiguous_format, torch.channels_last]
    prepare = Inputs([0.5] * 3, [0.5] * 3, 32, CPU)
    monkeypatch.setattr(torch.Tensor, "device", torch.device("mps"))
    assert prepare(torch.from_numpy(PIXELS)).is_contiguous()


def test_a_convolution_that_would_corrupt_memory_is_not_channels_last():
    torch.manual_seed(0)
    plain = torch.nn.Conv2d(3, 64, 1, 2)
    placed, images = models.place(copy.deepcopy(plain), CPU), torch.rand(2, 3, 64, 64)
    output = placed(images.contiguous(memory_format=torch.channels_last))
    assert output.is_contiguous()
    output.sum().backward()
    plain(images).sum().backward()
    torch.testing.assert_close(placed.weight.grad, plain.weight.grad)


def test_torch_keeps_to_the_cpu_quota():
    """loky reads a container's quota, and takes this variable in the same way."""
    code = "import torch, workbench.devices as d; torch.set_num_threads(64); d.best_device()\n"
    environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"} | {"LOKY_MAX_CPU_COUNT": "1"}
    command = [sys.executable, "-c", code + "print(torch.get_num_threads())"]
    assert subprocess.check_output(command, env=environment, text=True) == "1\n"


def gone(*arguments):
    raise AttributeError("'_OpNamespace' 'mkldnn' object has no attribute")


@needs_onednn
def test_the_private_operators_pass_their_trials_with_this_torch():
    assert devices._has_onednn_product()
    assert layers.Layers.fastest(CPU, torch.float32).onednn
    assert layers.Layers.fastest(CPU, devices.fast_dtype(CPU)).onednn


@needs_onednn
@pytest.mark.parametrize("changed", [gone, lambda a, b, *others: torch.zeros(len(a), len(b))])
def test_a_probe_fits_without_its_private_operator(monkeypatch, changed):
    calls = []
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", lambda *given: calls.append(1) or changed(*given))
    labels = np.arange(40) % 2
    vectors = np.float32(np.eye(2)[labels] + np.random.default_rng(0).normal(0, 0.1, (40, 2)))
    monkeypatch.setenv("WORKBENCH_DEVICE", "cpu")
    assert LinearProbe().fit(vectors, labels).score(vectors, labels) == 1
    assert len(calls) == 1


@needs_onednn
@pytest.mark.parametrize(
    ("name", "operator"),
    [
        ("dinov2-s", "_linear_pointwise"),
        ("dinov2-s", "_reorder_linear_weight"),
        ("resnet18", "_convolution_pointwise"),
        ("resnet18", "_convolution_pointwise_"),
        ("resnet18", "_reorder_convolution_weight"),
    ],
)
def test_encoders_give_the_same_vectors_without_a_private_operator(monkeypatch, name, operator):
    encoder = encoders.resolve(name, exact=True)
    expected = embedder.Embedder(encoder, CPU)(PIXELS[:1])
    layers._fused_kernels_work.cache_clear()
    monkeypatch.setattr(torch.ops.mkldnn, operator, gone)
    np.testing.assert_allclose(embedder.Embedder(encoder, CPU)(PIXELS[:1]), expected, atol=1e-4)


def test_int8_without_its_kernels_names_the_way_out(monkeypatch):
    monkeypatch.setattr(torch.ops.onednn, "qconv_pointwise", gone, raising=False)
    with pytest.raises(WorkbenchError, match="Leave"):
        embedder.Embedder(encoders.resolve("resnet18-int8"), CPU)
