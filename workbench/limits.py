"""The largest inputs that are accepted. Each is set above real use, and checked before the work starts."""

from numbers import Integral

from workbench import hints
from workbench.errors import WorkbenchError

PIXELS = 120_000_000  # above a 108-megapixel phone photo; 480 MB once decoded
IMAGE_BYTES = 256 * 2**20
CLASSES = 25_000  # above ImageNet-21k
FOLDER_DEPTH = 64  # below a source
ARCHIVE_RATIO = 100  # unpacked to packed size, for one that unpacks to more than IMAGE_BYTES; photos have about 1
METADATA_COLUMNS = 200  # kept from one table; CelebA has 40
TABLE_BYTES = 2**30  # of a table that isn't Parquet, unpacked; 50,000 rows of 1,000 scores take half of it
TABLE_COLUMNS = 30_000  # a score for each class, and more
TABLE_CELLS = 200_000_000
WORKBOOK_CELLS = 10_000_000  # from A1 to each sheet's last cell, empty ones included; about 40 bytes each
SWEEP_CELLS = 10_000
TEMPLATES = 1_000
SEED = 2**63 - 1  # the largest that `runs` can hold
REPEATS = 1_000  # of a study


def check(count: int, limit: int, what: str, fix: str) -> None:
    if count > limit:
        raise WorkbenchError(f"{count:,} {what} are more than the limit of {limit:,}. {fix}")


def check_seed(seed: int) -> None:
    require_between("seed", seed, 0, SEED)


def require_between(option: str, value: int, least: int, most: int | None = None) -> None:
    if not isinstance(value, Integral) or value < least or (most is not None and value > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise WorkbenchError(f"{hints.option(option)} must be {allowed}, and a whole number, not {value!r}.")
