"""Finding a model's safetensors file, on disk or on the Hugging Face hub."""

import logging
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from workbench import digests
from workbench.errors import WorkbenchError
from workbench.features.sources.listing import file_stamp

log = logging.getLogger("workbench")


@dataclass(frozen=True)
class Weights:
    file: str
    repository: str | None = None  # None for a local file
    stamp: str = ""  # of a local file, so that a model that is kept loaded never stands in for a changed one
    checkpoint: str | None = None  # PyTorch's own kind of file, which some repositories have in place of `file`

    def __str__(self) -> str:
        return self.repository or self.file

    def hash(self) -> str:
        path = self.path()
        return _hash(path, file_stamp(path))

    def path(self) -> Path:
        """The file, downloaded on first use. Once it is cached, the hub is never asked again."""
        if self.repository is None:
            return Path(self.file)
        from huggingface_hub import constants

        converted = Path(constants.HF_ASSETS_CACHE, "workbench", self.repository, self.file)
        if converted.exists():
            return converted
        try:
            return hub_file(self.repository, self.file)
        except NotOnHub:
            if self.checkpoint is None:
                raise
        _convert(hub_file(self.repository, self.checkpoint), converted)
        return converted


class NotOnHub(WorkbenchError):
    """A repository lacks a file or, without a connection, the cache does."""


def hub_file(repository: str, file: str) -> Path:
    import huggingface_hub
    from huggingface_hub.errors import EntryNotFoundError

    try:
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file), str):
            return Path(cached)
        log.info(f"Downloading {repository}/{file} from the Hugging Face hub.")
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        cause = next(iter(str(error).splitlines()), type(error).__name__)
        raise (NotOnHub if isinstance(error, EntryNotFoundError) else WorkbenchError)(
            f"Can't download {repository}/{file}: {cause} Check the name and the connection, run `hf auth login` if "
            "the model is gated, or name a local file, as in timm:NAME/FILE.safetensors or "
            "open_clip:MODEL/FILE.safetensors."
        ) from error


def _convert(checkpoint: Path, target: Path) -> None:
    """open_clip reads it with torch's `weights_only`, which refuses a file that would run code."""
    from open_clip.factory import load_state_dict
    from safetensors.torch import save_file

    try:
        # Tied weights share memory, which safetensors refuses.
        tensors = {name: tensor.contiguous().clone() for name, tensor in load_state_dict(str(checkpoint)).items()}
    except Exception as error:  # unpickling raises many kinds
        raise WorkbenchError(f"{checkpoint} is damaged or holds more than weights, so it is not loaded.") from error
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        save_file(tensors, draft := Path(folder, target.name))
        draft.replace(target)


@cache
def _hash(path: Path, stamp: str) -> str:
    return digests.of_file(path)
