"""Finding a model's safetensors file, on disk or on the Hugging Face hub."""

import logging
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

    def __str__(self) -> str:
        return self.repository or self.file

    def hash(self) -> str:
        path = self.path()
        return _hash(path, file_stamp(path))

    def path(self) -> Path:
        """The file, downloaded on first use. Once it is cached, the hub is never asked again."""
        if self.repository is None:
            return Path(self.file)
        import huggingface_hub

        if isinstance(cached := huggingface_hub.try_to_load_from_cache(self.repository, self.file), str):
            return Path(cached)
        log.info(f"Downloading {self.repository} from the Hugging Face hub.")
        try:
            return Path(huggingface_hub.hf_hub_download(self.repository, self.file))
        except Exception as error:  # the HTTP client's errors share no base with the hub's
            cause = next(iter(str(error).splitlines()), type(error).__name__)
            raise WorkbenchError(
                f"Can't download the weights {self.repository}/{self.file}: {cause} Check the connection, "
                "or name a local file, as in timm:NAME/FILE.safetensors or open_clip:MODEL/FILE.safetensors."
            ) from error


@cache
def _hash(path: Path, stamp: str) -> str:
    return digests.of_file(path)
