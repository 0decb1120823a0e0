"""Embedding and sweeping on a Ray cluster. Workers run the same functions as one machine does, and never write."""

import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import polars as pl

from workbench import hints
from workbench.errors import WorkbenchError
from workbench.features import extraction, reading
from workbench.features.encoders import Encoder
from workbench.features.extraction import Extracted
from workbench.features.preprocessing import Batch, prepare
from workbench.pipelines.embedding.workers import HERE, R, S, T, Workers

TASK_BYTES = 32 * 2**20  # of image files
TASK_IMAGES = {"CPU": 64, "GPU": 512}


@contextmanager
def private_head() -> Iterator[None]:
    """While this is open, a Ray head that starts here stays on loopback and reports nothing.

    With the dashboard off, Ray's API server runs only the usage module, and that module asks cloud metadata addresses
    where it runs even when statistics are disabled. There is no setting for it, so the server is not started.
    """
    # Both are read on import, and by the processes that Ray starts.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    with patch.object(_ray()._private.node.Node, "start_api_server"):
        yield


@contextmanager
def connect(address: str | None) -> Iterator[Workers]:
    """Join the cluster at `address`, start one on this machine for "local", or do without Ray for None."""
    if address is None:
        yield HERE
        return
    cluster = Cluster(address)
    try:
        yield cluster
    except Exception as error:
        if "ray" not in vars(cluster) or not isinstance(error, cluster.ray.exceptions.RayError):
            raise
        if isinstance(cause := getattr(error, "cause", None), WorkbenchError):
            raise cause from None
        raise WorkbenchError(
            f"The Ray cluster failed: {str(error).strip().splitlines()[-1]} What was finished is stored. "
            "Every node needs the same version of feature-workbench."
        ) from error
    finally:
        if "ray" in vars(cluster):
            cluster.ray.shutdown()


class Cluster:
    """Workers on Ray, which places the tasks and retries lost ones. It connects once there is work."""

    def __init__(self, address: str) -> None:
        self.address = address

    @cached_property
    def ray(self) -> Any:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        if self.address == "local":
            with private_head():
                _ray().init("local", include_dashboard=False, **quiet)
        else:
            _join(self.address, quiet)
        return _ray()

    @cached_property
    def kind(self) -> str:
        return "GPU" if self.ray.cluster_resources().get("GPU") else "CPU"

    def compute(self, function: Callable[..., Any]) -> Any:
        # Ray's default ends a GPU worker after each task, which would load the model every time.
        return self.ray.remote(num_cpus=1, num_gpus=int(self.kind == "GPU"), max_calls=0)(function)

    def extract(self, encoder: Encoder, images: pl.DataFrame, views: tuple[bool, ...]) -> Iterator[Extracted]:
        """The driver reads the files and sends their bytes, so nodes need no shared disk."""
        decode, embed, weights_hash = self.ray.remote(prepare), self.compute(_embed), encoder.weights.hash()
        marked = extraction.to_measure(images)
        return self._in_order(
            embed.remote(encoder, weights_hash, decode.remote(items, encoder.preprocessing, marked(items)), views)
            for items in _parcels(images, TASK_IMAGES[self.kind])
        )

    def map(self, function: Callable[[S, T], R], shared: S, items: Iterable[T]) -> Iterator[R]:
        stored, task = self.ray.put(shared), self.compute(function)
        return self._in_order(task.remote(stored, item) for item in items)

    def _in_order(self, tasks: Iterable[Any]) -> Iterator[Any]:
        """Results in order, with enough tasks under way to keep every core busy and no more."""
        pending: deque[Any] = deque()
        cores = self.ray.cluster_resources().get("CPU", 1)
        for task in tasks:
            pending.append(task)
            if len(pending) > 2 * cores:
                yield self.ray.get(pending.popleft())
        while pending:
            yield self.ray.get(pending.popleft())


def _embed(encoder: Encoder, weights_hash: str, batch: Batch, views: tuple[bool, ...]) -> Extracted:
    if encoder.weights.hash() != weights_hash:
        raise WorkbenchError(f"A Ray node has other weights for {encoder.name} than this machine. Give it the same.")
    # What Ray hands over is read-only, which torch doesn't support.
    return extraction.embed_batch(encoder, replace(batch, pixels=batch.pixels.copy()), views)


def _parcels(images: pl.DataFrame, most: int) -> Iterator[list[tuple[str, reading.Handle]]]:
    items: list[tuple[str, reading.Handle]] = []
    size = 0
    handles = reading.fetch(images.select("file", "file_row").iter_rows())
    for image_hash, handle in zip(images["image_hash"], handles, strict=True):
        try:
            items.append((image_hash, data := reading.read(handle)))
            size += len(data)
        except reading.Unavailable as reason:
            items.append((image_hash, reason))
        if len(items) == most or size >= TASK_BYTES:
            yield items
            items, size = [], 0
    if items:
        yield items


def _join(address: str, options: dict[str, Any]) -> None:
    """Ray retries a dead address for minutes, so knock first."""
    try:
        if address != "auto":
            place = urlsplit(address if "://" in address else f"//{address}")
            if not (place.hostname and place.port):
                raise ValueError("it is not HOST:PORT, auto or local")
            socket.create_connection((place.hostname, place.port), timeout=5).close()
        _ray().init(address, **options)
    except (OSError, ValueError, RuntimeError) as error:
        raise WorkbenchError(
            f"Can't join a Ray cluster at {address}: {error}. Start one, or pass {hints.option('ray', 'local')}."
        ) from error


def _ray() -> Any:
    try:
        import ray
    except ImportError as error:
        raise WorkbenchError(
            f"{hints.option('ray')} needs Ray. Install the extra, as in: pip install --editable '.[ray]'"
        ) from error
    return ray
