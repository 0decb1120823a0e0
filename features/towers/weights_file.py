"""Strict reading of a safetensors file."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from workbench.errors import WorkbenchError, examples


class WeightsFile:
    """Hands out tensors in float32, and notices both a missing one and one that is never used."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with readable(path):
            self._file = safe_open(path, "pt")
        self._names = set(self._file.keys())
        self._unused = set(self._names)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise WorkbenchError(f"The weights at {self.path} lack {name!r}, so they are of another architecture.")
        self._unused.discard(name)
        tensor: Tensor = self._file.get_tensor(name)
        return tensor.float()

    def pair(self, layer: str) -> tuple[Tensor, Tensor]:
        return self[f"{layer}.weight"], self[f"{layer}.bias"]

    def numbered(self, prefix: str) -> list[str]:
        """`prefix.0`, `prefix.1` and so on, as far as the file has them."""
        found = {int(match[1]) for name in self._names if (match := re.match(rf"{re.escape(prefix)}\.(\d+)\.", name))}
        return [f"{prefix}.{number}" for number in range(max(found, default=0) + 1)]

    def finish(self, spare: str) -> None:
        """Fail if a tensor was left unused, unless its name matches the pattern `spare`."""
        if left := sorted(name for name in self._unused if not re.search(spare, name)):
            raise WorkbenchError(f"The weights at {self.path} are of another architecture: they have {examples(left)}.")


def load_body(model: nn.Module, tensors: Mapping[str, Tensor], path: Path, head: Collection[str] = ()) -> None:
    """Load the tensors that came from a file. Only those of the `head` may be missing, and none may be left over."""
    try:
        missing, extra = model.load_state_dict(tensors, strict=False)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise WorkbenchError(f"The weights at {path} are another model's: {cause}") from error
    if missing := [name for name in missing if name not in head]:
        raise WorkbenchError(f"The weights at {path} lack {examples(missing)}. Only the classifier may be missing.")
    if extra:
        raise WorkbenchError(f"The weights at {path} are another model's: this one has no {examples(extra)}.")


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except SafetensorError as error:
        raise WorkbenchError(f"{path} is not a whole safetensors file ({error}). Fetch it again.") from error
