"""The job that writes a run's classifier into a folder, for use without this project."""

import json
import logging
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import safetensors.numpy

from workbench import hints
from workbench.errors import WorkbenchError
from workbench.features import pictures
from workbench.pipelines.inference import classifier, descriptions, drafts
from workbench.pipelines.inference.classifier import Classifier
from workbench.store import Store

log = logging.getLogger("workbench")
HEAD_EXAMPLE, VECTOR_EXAMPLE, ONNX_EXAMPLE = (
    Path(__file__).with_name(f"{kind}_example.py.txt") for kind in ("head", "vector", "onnx")
)
ONNX_PACKAGES = ("onnx", "onnxscript", "onnxruntime")


def export(store: Store, run_name: str, folder: Path) -> list[Path]:
    """Write the weights, their description and an example, and return their paths. No file is ever overwritten."""
    model = classifier.load(store, run_name)
    if difference := _rounding_difference(model):
        log.warning(difference)
    copies = {"pictures.py": Path(pictures.__file__)}
    if model.is_head and all(part.is_own for part in model.encoder.parts):
        details, example, copies = descriptions.of_head(model), VECTOR_EXAMPLE.read_text(encoding="utf-8"), {}
    elif model.is_head:
        details, example = descriptions.of_head(model), HEAD_EXAMPLE.read_text(encoding="utf-8")
        for part, name in zip(model.encoder.parts, descriptions.local_files(model.encoder), strict=True):
            if part.weights.repository is None and not part.is_own:
                copies[name] = part.weights.path()
    else:
        from workbench.pipelines.networks import exporting

        details, example = exporting.describe(model.run), exporting.example(model.run)
    description = json.dumps(details | descriptions.of_run(model), indent=2, ensure_ascii=False) + "\n"
    contents = {
        "model.safetensors": safetensors.numpy.save(model.weights),
        "familiar.safetensors": safetensors.numpy.save(
            {"vectors": np.ascontiguousarray(model.reference.vectors), "radii": model.reference.radii}
        ),
        "model.json": description.encode(),
        "example.py": example.encode(),
    }
    names = [*contents, *copies]
    with drafts.draft(folder, names) as draft:
        for name, data in contents.items():
            (draft / name).write_bytes(data)
        for name, source in copies.items():
            shutil.copyfile(source, draft / name)
    return [folder / name for name in names]


def export_onnx(store: Store, run_name: str, folder: Path) -> list[Path]:
    """The same as one ONNX file, which holds the encoder and the description too."""
    if lacking := [name for name in ONNX_PACKAGES if find_spec(name) is None]:
        raise WorkbenchError(
            f"{hints.option('onnx')} needs {', '.join(lacking)}. Install the optional extra: "
            f"{hints.quote(hints.program('pip'))} install 'feature-workbench[onnx]'"
        )
    model = classifier.load(store, run_name)
    if model.is_head and model.encoder.is_own:
        raise WorkbenchError(
            f"{run_name!r} was fitted on vectors that you supplied, so it has no encoder to put in the file. "
            f"Without {hints.option('onnx')}, the export takes those vectors from you."
        )
    if difference := _rounding_difference(model):  # the file's metadata would claim another model's scores
        raise WorkbenchError(difference)
    copies = {"example.py": ONNX_EXAMPLE, "pictures.py": Path(pictures.__file__)}
    names = ["model.onnx", *copies]
    with drafts.draft(folder, names) as draft:
        from workbench.pipelines.inference import graphs, onnx_file

        onnx_file.write(graphs.of(model), descriptions.of_run(model), draft / "model.onnx")
        for name, source in copies.items():
            shutil.copyfile(source, draft / name)
    return [folder / name for name in names]


def _rounding_difference(model: Classifier) -> str | None:
    if not (model.is_head and any(part.family.endswith("-int8") for part in model.encoder.parts)):
        return None
    names = dict.fromkeys(part.name if part.is_own else part.name.replace("-int8", "") for part in model.encoder.parts)
    refit = hints.call("fit", model.run.dataset, encoder="+".join(names))
    return (
        f"{model.run.name!r} was fitted on 8-bit vectors, and an export computes in float32, which changes several "
        f"predictions in a hundred. Fit a head with {refit}, and export that."
    )
