"""Texts to unit vectors."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import open_clip
import torch
from torch.nn import functional

from workbench.arrays import Floats
from workbench.devices import best_device
from workbench.errors import WorkbenchError
from workbench.features import towers
from workbench.features.encoders import Encoder

BATCH_SIZE = 128


@lru_cache(maxsize=1)
def load(encoder: Encoder) -> tuple[Any, towers.Tower]:
    """The tokenizer and the text tower. The last pair used stays loaded."""
    try:
        tokenizer = _tokenizer(encoder.architecture)
    except (ImportError, OSError, ValueError) as error:  # some come from the hub, through transformers
        cause = " ".join(str(error).split())[:300]
        raise WorkbenchError(f"Can't load the tokenizer of {encoder.name}: {cause}") from error
    return tokenizer, towers.text_tower(encoder, best_device())


@torch.inference_mode()
def embed(encoder: Encoder, texts: Sequence[str], advance: Callable[[int], None] = lambda done: None) -> Floats:
    """Vectors (texts, d). A text that the tokenizer would cut short is an error."""
    tokenizer, tower = load(encoder)
    limit = tokenizer.context_length
    parts = []
    for start in range(0, len(texts), BATCH_SIZE):
        batch = list(texts[start : start + BATCH_SIZE])
        lengths = zip(batch, _lengths(tokenizer, batch, limit), _lengths(tokenizer, batch, 2 * limit), strict=True)
        if too_long := [text for text, kept, whole in lengths if kept < whole]:
            raise WorkbenchError(f"The prompt {too_long[0][:80]!r}… is over the limit of {limit} tokens. Shorten it.")
        parts.append(functional.normalize(tower(tokenizer(batch).to(best_device())).float(), dim=1).cpu().numpy())
        advance(len(batch))
    return np.concatenate(parts)


def _tokenizer(architecture: str) -> Any:
    try:
        return open_clip.get_tokenizer(architecture)
    except OSError:
        from transformers import PreTrainedConfig

        # SigLIP's repositories have no config.json, and through a mirror of the hub transformers insists on one.
        return open_clip.get_tokenizer(architecture, config=PreTrainedConfig())


def _lengths(tokenizer: Any, texts: list[str], room: int) -> list[int]:
    """How many of each text's tokens fit. The end token is no sign of a cut: SigLIP pads with it, CLIPA drops it."""
    tokens = tokenizer(["", *texts], context_length=room)
    return list((tokens[1:] != tokens[0]).sum(dim=1).tolist())
