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
        return open_clip.get_tokenizer(encoder.architecture), towers.text_tower(encoder, best_device())
    except ImportError as error:
        raise WorkbenchError(f"The text tower of {encoder.name} needs another package: {error}.") from error


@torch.inference_mode()
def embed(encoder: Encoder, texts: Sequence[str], advance: Callable[[int], None] = lambda done: None) -> Floats:
    """Vectors (texts, d). A text that the tokenizer would cut short is an error."""
    tokenizer, tower = load(encoder)
    limit = tokenizer.context_length
    parts = []
    for start in range(0, len(texts), BATCH_SIZE):
        batch = list(texts[start : start + BATCH_SIZE])
        # Given room for one more token, a text that fits leaves it as padding, like the empty text.
        last = tokenizer(["", *batch], context_length=limit + 1)[:, -1]
        if too_long := [text for text, token in zip(batch, last[1:], strict=True) if token != last[0]]:
            raise WorkbenchError(f"The prompt {too_long[0][:80]!r}… is over the limit of {limit} tokens. Shorten it.")
        parts.append(functional.normalize(tower(tokenizer(batch).to(best_device())).float(), dim=1).cpu().numpy())
        advance(len(batch))
    return np.concatenate(parts)
