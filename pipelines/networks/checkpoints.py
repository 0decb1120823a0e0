"""The state of an unfinished run after its last epoch, in a safetensors file under `.store/checkpoints`."""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
from safetensors import SafetensorError, safe_open

from workbench import digests
from workbench.errors import WorkbenchError
from workbench.store import Store, runs
from workbench.store.datasets import Dataset
from workbench.store.folder import PATIENCE_SECONDS

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger("workbench")
KEPT_DAYS = 30  # since the last epoch of a run that nobody resumed


class Checkpoint:
    """Writes on a thread while the next epoch runs, to a draft that is renamed once it is whole."""

    def __init__(self, stem: Path) -> None:
        self.path, self.draft = stem.with_suffix(".safetensors"), stem.with_suffix(".draft")
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def load(self, images_hash: str) -> "tuple[dict[str, Tensor], Any] | None":
        """The tensors and the JSON value that were saved, if that was with the same images."""
        if not self.path.exists():
            return None
        with suppress(SafetensorError):
            with safe_open(self.path, "pt") as file:
                if file.metadata()["images"] != images_hash:
                    return None
                names, about = file.keys(), file.metadata()
                tensors = {name: file.get_tensor(name).clone() for name in names}
            if about.get("checksum") in (None, _checksum(tensors)):
                return tensors, json.loads(about["value"])
        log.warning(f"The checkpoint {self.path} is damaged. Training starts again from the first epoch.")
        return None

    def save(self, images_hash: str, tensors: "Mapping[str, Tensor]", value: object) -> None:
        self.wait()
        copies = {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}
        self._writing = self._thread.submit(self._write, copies, {"images": images_hash, "value": json.dumps(value)})

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def remove(self) -> None:
        with suppress(WorkbenchError):
            self.wait()
        self.path.unlink(missing_ok=True)

    def _write(self, tensors: "dict[str, Tensor]", metadata: dict[str, str]) -> None:
        from safetensors.torch import save

        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        try:
            with self.draft.open("wb") as file:
                file.write(save(tensors, metadata | {"checksum": _checksum(tensors)}))
                file.flush()
                os.fsync(file.fileno())
            self.draft.replace(self.path)
        except OSError as error:
            self.draft.unlink(missing_ok=True)
            raise WorkbenchError(
                f"Can't write the checkpoint {self.path}: {error.strerror}. "
                "If the disk is full, free some space. The same command then resumes."
            ) from error


@contextmanager
def claim(store: Store, dataset: Dataset, plan: runs.Plan) -> Iterator[Checkpoint]:
    """The plan's checkpoint, for this process alone. Another command that trains the same plan is waited for."""
    stem = _folder(store) / f"{dataset.content_hash}-{plan.hash}"
    stem.parent.mkdir(exist_ok=True)
    lock = filelock.FileLock(stem.with_suffix(".lock"))
    try:
        lock.acquire(PATIENCE_SECONDS)
    except filelock.Timeout:
        log.info(f"Waiting for another command that is training {plan.default_name}.")
        lock.acquire()
    checkpoint = Checkpoint(stem)
    try:
        yield checkpoint
    finally:
        try:
            checkpoint.wait()
        finally:
            lock.release()


def remove_stale(store: Store) -> None:
    """Remove the checkpoints that nobody holds, if their run is stored, their data set has changed or they are old."""
    with store.read() as reader:
        contents = set(reader.column("SELECT content_hash FROM datasets"))
        query = "SELECT settings_hash, epoch(max(created_at)) FROM runs WHERE kind = 'network' GROUP BY settings_hash"
        stored_at = dict(reader.sql(query).rows())
    for stem in {path.with_suffix("") for path in _folder(store).glob("*-*.*")}:
        content, _, plan = stem.name.partition("-")
        lock, saved = stem.with_suffix(".lock"), Checkpoint(stem)
        with suppress(filelock.Timeout, OSError), filelock.FileLock(lock, timeout=0):
            written = saved.path.stat().st_mtime if saved.path.exists() else 0
            saved.draft.unlink(missing_ok=True)
            if content not in contents or written < max(stored_at.get(plan, 0), time.time() - KEPT_DAYS * 86_400):
                saved.remove()
                lock.unlink()


def _checksum(tensors: "Mapping[str, Tensor]") -> str:
    return digests.of_values({name: digests.of_bytes(tensor.numpy().tobytes()) for name, tensor in tensors.items()})


def _folder(store: Store) -> Path:
    return store.folder / "checkpoints"
