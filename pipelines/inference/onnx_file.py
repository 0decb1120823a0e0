"""Writing a graph as one ONNX file, and checking that ONNX Runtime computes the same from it."""

import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from workbench import hints
from workbench.errors import WorkbenchError
from workbench.pipelines.inference import descriptions
from workbench.pipelines.inference.graphs import OUTPUTS, Graph

log = logging.getLogger("workbench")
OPSET = 18  # the oldest that torch writes directly, so that older runtimes read the file too
LARGEST_BYTES = 2 * 10**9  # a protobuf message ends at 2 GiB
TOLERANCE = 1e-2  # of a logit. Rounding in float32 stays a hundred times below it


def write(graph: Graph, about: Mapping[str, Any], file: Path) -> None:
    """Each value of `about`, and the preprocessing of each input, goes into the metadata as JSON."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before torch's exporter, which imports ONNX Runtime too
    without = f"Leave out {hints.option('onnx')} to export it for PyTorch."
    if (size := sum(tensor.nbytes for tensor in graph.module.state_dict().values())) > LARGEST_BYTES:
        raise WorkbenchError(f"The weights take {size / 1e9:.1f} GB, and one ONNX file holds 2 GB. {without}")
    log.info("Converting to ONNX.")
    try:
        model = _convert(graph)
    except torch.onnx.OnnxExporterError as error:
        cause = next(iter(str(error.__cause__ or error).splitlines()), "")
        raise WorkbenchError(f"PyTorch can't convert this model to ONNX ({cause}). {without}") from error
    recipes = {name: descriptions.of_preprocessing(recipe) for name, recipe in graph.inputs.items()}
    for key, value in {**about, "preprocessing": recipes}.items():
        model.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))
    file.write_bytes(model.SerializeToString())
    del model
    if not (gap := _largest_gap(graph, file)) <= TOLERANCE:
        raise WorkbenchError(f"ONNX Runtime's outputs for this model differ from PyTorch's by {gap:.2g}. {without}")


def _convert(graph: Graph) -> Any:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    batch = torch.export.Dim("batch")
    with _quiet():
        program = torch.onnx.export(
            graph.module,
            (_noise(graph, 2),),  # a size of 1 would be taken for a constant
            input_names=list(graph.inputs),
            output_names=list(OUTPUTS),
            dynamic_shapes=([{0: batch} for _ in graph.inputs],),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # each node has a stack trace, with this machine's paths
    return program.model_proto


def _largest_gap(graph: Graph, file: Path) -> float:
    """Between ONNX Runtime's outputs and torch's, at batch sizes other than the one that was traced."""
    import onnxruntime  # type: ignore[import-untyped]

    onnxruntime.disable_telemetry_events()  # in case it was imported earlier
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    inputs = _noise(graph, 3)
    expected = dict(zip(OUTPUTS, graph.module(inputs), strict=True))
    compared = ["logits", "unfamiliarity"]
    gaps = []
    for n in (1, 3):
        found = session.run(compared, {name: x[:n].numpy() for name, x in zip(graph.inputs, inputs, strict=True)})
        gaps += [np.abs(each - expected[name][:n].numpy()).max() for name, each in zip(compared, found, strict=True)]
    return float(np.max(gaps))


def _noise(graph: Graph, n: int) -> list[torch.Tensor]:
    random = torch.Generator().manual_seed(0)
    return [torch.randn(n, 3, recipe.size, recipe.size, generator=random) for recipe in graph.inputs.values()]


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals."""
    with ExitStack() as restore, warnings.catch_warnings(action="ignore"):
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
