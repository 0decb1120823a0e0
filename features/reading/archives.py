"""The files in a zip or tar archive, read in place. No name in an archive ever becomes a path on disk.

A member is known by its `file_row`: its number in a zip file, and the offset of its header in a tar file.
"""

import bz2
import gzip
import lzma
import posixpath
import re
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from workbench import limits

SUFFIX = re.compile(r"\.(zip|tar|tar\.(gz|bz2|xz)|tgz|tbz2|txz)$", re.IGNORECASE)
DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
UTF8_NAME, ENCRYPTED = 0x800, 0x1  # flags of a zip member
_opening = threading.Lock()


class BadArchive(ValueError):
    """The message is the reason."""


class ZipArchive:
    def __init__(self, path: Path) -> None:
        self.file = zipfile.ZipFile(path)
        self.infos = self.file.infolist()
        _require_no_bomb(sum(info.file_size for info in self.infos), path)
        if any(info.flag_bits & ENCRYPTED for info in self.infos):
            raise BadArchive("it has a password")
        if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in self.infos):
            raise BadArchive("it is compressed in an unusual way")  # which zipfile unpacks without a bound, or can't

    def members(self) -> dict[str, int]:
        return {_plain(self._name(info)): row for row, info in enumerate(self.infos) if self._name(info)[-1:] != "/"}

    def read(self, row: int, most: int) -> bytes:
        with _faults(), self.file.open(info := self.infos[row]) as member:
            return member.read(_at_most(info.file_size, most))

    @staticmethod
    def _name(info: zipfile.ZipInfo) -> str:
        name = info.filename.replace("\\", "/")
        if not (info.flag_bits & UTF8_NAME or name.isascii()):
            with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so
                return name.encode("cp437").decode()
        return name


class TarArchive:
    """A compressed one can't be entered in the middle, so each process unpacks it once, to a nameless scratch file."""

    def __init__(self, path: Path) -> None:
        self.lock = threading.Lock()
        self.file: IO[bytes] = path.open("rb")
        start = self.file.read(8)
        for decompress in (opener for magic, opener in DECOMPRESSORS.items() if start.startswith(magic)):
            self.file.close()
            self.file = tempfile.TemporaryFile()  # noqa: SIM115
            with decompress(path) as packed:
                while block := packed.read(1 << 20):
                    _require_no_bomb(self.file.tell() + len(block), path)
                    self.file.write(block)

    def members(self) -> dict[str, int]:
        rows, links = {}, {}
        with self.lock, _faults():
            self.file.seek(0)
            for member in (archive := tarfile.TarFile(fileobj=self.file, encoding="utf-8")):
                name = _plain(member.name)
                if member.isreg() and not member.issparse():
                    rows[name] = member.offset_data - tarfile.BLOCKSIZE
                elif member.islnk() or member.issym():
                    links[name] = posixpath.join(posixpath.dirname(name) if member.issym() else "", member.linkname)
            self.file.seek(archive.offset)  # tarfile takes a missing or damaged header for the end
            if self.file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise BadArchive("it is cut short or damaged")
        return rows | {name: rows[inside] for name, to in links.items() if (inside := posixpath.normpath(to)) in rows}

    def read(self, row: int, most: int) -> bytes:
        with self.lock, _faults():
            self.file.seek(row)
            header = tarfile.TarInfo.frombuf(self.file.read(tarfile.BLOCKSIZE), "utf-8", "surrogateescape")
            return self.file.read(_at_most(header.size, most))


def is_archive(name: str) -> bool:
    return SUFFIX.search(name) is not None


def opened(path: Path) -> ZipArchive | TarArchive:
    """The last few stay open until their file changes."""
    with _opening, _faults():
        status = path.stat()
        return _opened(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=4)
def _opened(path: Path, version: tuple[int, ...]) -> ZipArchive | TarArchive:
    return ZipArchive(path) if path.suffix.lower() == ".zip" else TarArchive(path)


@contextmanager
def _faults() -> Iterator[None]:
    faults = zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, NotImplementedError, UnicodeError
    try:
        yield
    except (OSError, EOFError, IndexError, *faults) as error:
        raise BadArchive(getattr(error, "strerror", None) or str(error)) from error


def _plain(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


def _at_most(size: int, most: int) -> int:
    if not 0 <= size <= most:
        raise BadArchive(f"larger than the limit of {most >> 20} MiB")
    return size


def _require_no_bomb(unpacked: int, path: Path) -> None:
    if unpacked > limits.IMAGE_BYTES and unpacked > limits.ARCHIVE_RATIO * path.stat().st_size:
        raise BadArchive(f"it unpacks to more than the limit of {limits.ARCHIVE_RATIO} times its size")
