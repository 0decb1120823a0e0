"""NumPy's arrays as the columns of a table. Nothing is unpickled."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError
from workbench.tables import matching

SUFFIXES = (".npy", ".npz")


def load(path: Path) -> dict[str, Any]:
    """A file's arrays by name. That of a `.npy` file is `arr_0`."""
    arrays: dict[str, Any]
    try:
        with path.expanduser().open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise WorkbenchError(f"Can't read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, MemoryError) as error:
        raise WorkbenchError(
            f"{path} is damaged, or holds Python objects, which are never unpickled. "
            "Save numbers and text only, as with np.array(ids, dtype=str)."
        ) from error
    arrays = {name: np.char.decode(a, errors="replace") if a.dtype.kind == "S" else a for name, a in arrays.items()}
    return arrays


def columns(arrays: dict[str, Any], path: Path) -> tuple[dict[str, Any], list[str] | None]:
    """The arrays that have a row for each image, and the names in one called `classes`."""
    arrays = dict(arrays)
    of_classes = matching.heading(arrays, ("classes", "class_names", "target_names", "label_names"))
    classes = [str(name) for name in arrays.pop(of_classes).ravel()] if of_classes else None
    arrays = {name: array for name, array in arrays.items() if array.ndim}
    shapes = {name: array.shape for name, array in arrays.items()}
    if len({shape[0] for shape in shapes.values()}) != 1 or any(
        array.ndim > 2 or array.dtype.kind not in "biufU" or not array.size for array in arrays.values()
    ):
        raise WorkbenchError(f"Each array in {path} needs one row per image. Their shapes are {shapes}.")
    return arrays, classes
