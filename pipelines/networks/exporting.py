"""What an exported network needs besides its weights: a description, and a script that runs without this project."""

import inspect
from typing import Any

from workbench.features.preprocessing import OVERSAMPLING
from workbench.pipelines.networks import architectures
from workbench.pipelines.networks.inference import require_running_statistics
from workbench.store import runs

_SCRIPT = '''"""python example.py IMAGE... prints each image's class, and `unfamiliar` if it is unlike those seen.

It needs torch, {library}pillow and safetensors.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).parent))  # python -I and runpy leave it out
import pictures


{build}

{logits_and_vectors}

folder = Path(__file__).parent
about = json.loads((folder / "model.json").read_text(encoding="utf-8"))
steps = about["preprocessing"]
side, size = steps["crop"], steps["size"]
model = build(about["architecture"], len(about["classes"]), size)
model.load_state_dict(load_file(folder / "model.safetensors"))
model.eval().requires_grad_(False)
familiar = load_file(folder / "familiar.safetensors")

for path in sys.argv[1:]:
    image = pictures.square(pictures.read(path, steps["jpeg_at_least"]), side, interpolation=steps["interpolation"])
    pixels = torch.tensor(np.array(image)) / 255
    x = ((pixels - torch.tensor(steps["mean"])) / torch.tensor(steps["std"])).permute(2, 0, 1)[None]
    x = nn.functional.interpolate(x, (size, size), mode="bilinear")
    logits, vectors = logits_and_vectors(model, torch.cat([x, x.flip(3)]) if about["mirror_averaging"] else x)
    logits = logits.mean(dim=0) + torch.tensor(about["final_shift"]) + torch.tensor(about.get("logit_shift") or 0)
    unfamiliar = about["unfamiliar"] and (2 - 2 * familiar["vectors"] @ vectors[0] > familiar["radii"] ** 2).all()
    print(path, about["classes"][logits.argmax()], *(["unfamiliar"] if unfamiliar else []), sep="\\t")
'''


def describe(run: runs.StoredRun) -> dict[str, Any]:
    """The architecture and the preprocessing, as JSON values."""
    require_running_statistics(run)
    config = run.config
    return {
        "architecture": config["model"].partition("/")[0],
        "preprocessing": {
            "steps": "resize the shorter side to `crop`, crop the centre, scale to 0..1, normalise, resize to `size`",
            "crop": config["side"],
            "interpolation": "bilinear",
            "jpeg_at_least": round(OVERSAMPLING * config["side"]),
            **{name: config[name] for name in ("size", "mean", "std")},
        },
        "mirror_averaging": config["mirror_averaging"],
        "final_shift": config["final_shift"],
    }


def example(run: runs.StoredRun) -> str:
    """A script that reads model.json and the safetensors files, and imports pictures.py, from its own folder."""
    name = run.config["model"]
    library = "timm, " if name.startswith("timm:") else "torchvision, " if name.startswith("resnet") else ""
    copied = {
        each.__name__: inspect.getsource(each) for each in (architectures.build, architectures.logits_and_vectors)
    }
    return _SCRIPT.format(library=library, **copied)
