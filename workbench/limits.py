"""The largest inputs that are accepted. Each is set above real use, and checked before the work starts."""

from workbench.errors import WorkbenchError

PIXELS = 120_000_000  # above a 108-megapixel phone photo; 480 MB once decoded
IMAGE_BYTES = 256 * 2**20
CLASSES = 25_000  # above ImageNet-21k
SWEEP_CELLS = 10_000
TEMPLATES = 1_000


def check(count: int, limit: int, what: str, fix: str) -> None:
    if count > limit:
        raise WorkbenchError(f"{count:,} {what} are more than the limit of {limit:,}. {fix}")
