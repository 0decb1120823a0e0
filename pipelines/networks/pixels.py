"""Decoded images, as bytes: on the device if they fit, and otherwise streamed from a temporary file."""

import logging
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import torch
from torch import Tensor

from workbench import digests, hints, progress
from workbench.arrays import Integers, Pixels
from workbench.errors import WorkbenchError
from workbench.features import reading
from workbench.features.extraction import Decoding
from workbench.features.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing, prepare

log = logging.getLogger("workbench")
RESIDENT_BYTES = 2**30  # in main memory. Beyond this, the system's file cache keeps whatever it has room for
RESIDENT_SHARE = 0.25  # of a CUDA device's free memory
PROBED = 32  # images
CACHED_SETS = 3  # sets of images: the test split, and two to train on


class Decoded:
    """The pixels of some rows of `images`, each (side, side, 3), and the reason for each that has none, by hash."""

    def __init__(self, images: pl.DataFrame, side: int, device: torch.device, scratch: Path) -> None:
        self.count, self.side, self.device = len(images), side, device
        self.undecodable: dict[str, str] = {}
        self.unavailable: dict[str, str] = {}
        self.resident: Tensor | None = None
        size = self.count * side * side * 3
        room = RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else RESIDENT_BYTES
        if size <= room:
            self.resident = torch.empty((self.count, side, side, 3), dtype=torch.uint8, device=device)
        else:
            self._open_file(scratch, size)
        done, batch_size = 0, max(16, min(512, 2**22 // side**2))
        with (
            closing(Decoding(images, preprocessing(side), batch_size, overlap=True)) as batches,
            progress.bar("Decoding", self.count) as advance,
        ):
            for batch in batches:
                self.undecodable |= batch.undecodable
                self.unavailable |= batch.unavailable
                if batch.hashes:
                    self._put(done, batch.pixels)
                done += len(batch.hashes)
                advance(len(batch.hashes))

    def batches(self, rows: Integers, batch_size: int) -> Iterator[Tensor]:
        """The pixels of `rows` on the device, a batch at a time. A file is read one batch ahead."""
        if self.resident is not None:
            for part in torch.from_numpy(rows).to(self.device).split(batch_size):
                yield self.resident.index_select(0, part)
            return
        with ThreadPoolExecutor(1) as thread:
            ahead = thread.submit(self._read, rows[:batch_size])
            for end in range(batch_size, len(rows) + batch_size, batch_size):
                found, ahead = ahead.result(), thread.submit(self._read, rows[end : end + batch_size])
                yield torch.from_numpy(found).to(self.device)

    def statistics(self, rows: Integers) -> tuple[list[float], list[float]]:
        """The mean and standard deviation of each channel, from 0 to 1."""
        offsets = torch.arange(3, device=self.device, dtype=torch.int32) * 256
        histogram = sum(
            torch.bincount((pixels + offsets).flatten(), minlength=768).cpu().numpy().reshape(3, 256)
            for pixels in self.batches(rows, max(1, 2**20 // self.side**2))
        )
        shares, levels = histogram / np.sum(histogram, axis=1, keepdims=True), np.arange(256) / 255
        mean = shares @ levels
        return mean.tolist(), np.sqrt(np.maximum(shares @ levels**2 - mean**2, 255.0**-2)).tolist()

    def _open_file(self, scratch: Path, size: int) -> None:
        scratch.mkdir(exist_ok=True)
        if size > (free := shutil.disk_usage(scratch).free):
            raise WorkbenchError(
                f"{self.count:,} images at {self.side} px take {size / 1e9:,.1f} GB once decoded, and the workspace's "
                f"disk has {free / 1e9:,.1f} GB free. Free some, or lower {hints.option('size')}."
            )
        log.info(f"Streaming {self.count:,} images through a temporary file of {size / 1e9:,.1f} GB.")
        self.file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115  It has no name, so even a kill leaves nothing
        weakref.finalize(self, self.file.close)

    def _put(self, first: int, pixels: Pixels) -> None:
        if self.resident is None:
            self.file.write(pixels.data)
        else:
            self.resident[first : first + len(pixels)] = torch.from_numpy(pixels)

    def _read(self, rows: Integers) -> Pixels:
        pixels = np.empty((len(rows), self.side, self.side, 3), np.uint8)
        for row, image in zip(rows.tolist(), pixels, strict=True):
            self.file.seek(row * image.nbytes)
            self.file.readinto(image.data)
        return pixels


class PixelCache:
    """The last few sets of images that were decoded, so that a study's runs share them."""

    def __init__(self) -> None:
        self._held: dict[str, Decoded] = {}

    def get(self, images: pl.DataFrame, side: int, device: torch.device, scratch: Path) -> Decoded:
        key = digests.of_values(side, images["image_hash"].str.join().item())
        found = self._held.pop(key, None)
        if len(self._held) == CACHED_SETS:
            del self._held[next(iter(self._held))]
        self._held[key] = found or Decoded(images, side, device, scratch)
        return self._held[key]


def preprocessing(side: int) -> Preprocessing:
    """The centre square at exactly `side` pixels. `Inputs` normalises it later, with the run's own statistics."""
    return Preprocessing(IMAGENET_MEAN, IMAGENET_STD, side, interpolation="bilinear")


def kept_side(images: pl.DataFrame, size: int) -> int:
    """The side at which to keep images: their own if a sample are all one small square, and otherwise `size`."""
    sample = images.gather_every(-(-len(images) // PROBED))
    items = zip(sample["image_hash"], reading.fetch(sample.select("file", "file_row").iter_rows()), strict=True)
    batch = prepare(list(items), Preprocessing(IMAGENET_MEAN, IMAGENET_STD, size))
    return int(batch.pixels.shape[1]) if batch.hashes else size
