"""Any of timm's models with its weights, up to the features."""

import sys
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.features.towers.weights_file import load_body, readable
from workbench.features.weights import Weights


def load(architecture: str, weights: Weights) -> Any:
    """The model without its classifier, which in some models takes a norm or a hidden layer with it."""
    import timm

    path = weights.path()
    # timm knows the quirks of the files that it published, such as older names and unused layers.
    published = weights.repository is not None
    try:
        with readable(path):
            source = {"file": str(path), "custom_load": False}
            model: Any = timm.create_model(architecture, published, pretrained_cfg_overlay=source)
            whole = set(model.state_dict())
            model.reset_classifier(0)
            if not published:
                load_body(model, _body(model, load_file(path), whole - set(model.state_dict())), path)
    except (RuntimeError, AssertionError, KeyError, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        raise WorkbenchError(f"The weights at {path} are another model's, not {architecture}'s: {cause}") from error
    return model


def _body(model: Any, tensors: dict[str, Tensor], head: set[str]) -> dict[str, Tensor]:
    """A local file's tensors without its classifier, which may have any size, under the names of today's timm."""
    names = model.pretrained_cfg.get("classifier") or ()
    classifiers = tuple(f"{name}." for name in ([names] if isinstance(names, str) else names))
    body = {name: tensor for name, tensor in tensors.items() if name not in head and not name.startswith(classifiers)}
    translate = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
    return translate(body, model) if translate and _shapes(body) != _shapes(model.state_dict()) else body


def _shapes(tensors: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in tensors.items()}
