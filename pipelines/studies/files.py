"""Reading a study's TOML file, and checking its keys and types."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from workbench import digests
from workbench.errors import WorkbenchError, unknown
from workbench.features import templates
from workbench.pipelines.networks.recipes import Recipe
from workbench.tables import formats

FOLDER = Path(__file__).parent
REFERENCE_STUDIES = ("pretraining", "imbalance", "cnn-ceiling")  # what `all` means
BUILT_IN = (*REFERENCE_STUDIES, "linear-heads")

_STUDY = {
    "title": str,
    "description": str,
    "source": str,
    "reference": dict,
    "marks": list,
    "defaults": dict,
    "row": list,
}
_REFERENCE = {"classes": int, "train_images": int, "test_images": int}
_ROW = {"name": str, "note": str, "published": float, "accept": list, "accept_below": str, "mistake": bool}
_BOTH = {"imbalance": str, "remedy": str}
_SETTINGS: dict[str, dict[str, Any]] = {
    "network": {field.name: field.type for field in fields(Recipe)} | _BOTH,
    "head": {"head": str, "encoder": str, "templates": str, "mirror": str, "start": str, "c": float} | _BOTH,
}
_TYPE_NAMES = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}

Range = tuple[float, float]


@dataclass(frozen=True)
class Row:
    """One recipe. Its figures are percentages, as in the file."""

    name: str
    kind: str  # network or head
    settings: Mapping[str, Any]
    note: str = ""
    published: float | None = None
    accept: Range | None = None
    accept_below: str | None = None  # the row whose mean this one's should stay under
    mistake: bool = False  # on purpose. Its run carries the row's name, and it is only scored on the test images

    @property
    def hash(self) -> str:
        return digests.of_values(self.kind, self.settings)

    @property
    def is_seeded(self) -> bool:
        return self.settings.get("head") != "zeroshot"


@dataclass(frozen=True)
class Study:
    name: str
    file: Path | None  # None if it is built in
    rows: tuple[Row, ...]
    title: str = ""
    description: str = ""
    source: str = ""  # of the published figures
    reference: Mapping[str, int] | None = None  # the size of the data set that the figures are about
    marks: Range | None = None  # the accuracies that earn 0 and 10 contest marks


def named(text: str) -> list[Study]:
    """The studies that a user means: `all`, a built-in one, or a file."""
    if text == "all":
        return [load(name) for name in REFERENCE_STUDIES]
    return [load(text)]


def load(text: str) -> Study:
    path = FOLDER / f"{text}.toml" if text in BUILT_IN else Path(text).expanduser().absolute()
    if not path.is_file():
        beside = [str(Path(text).with_name(other.name)) for other in path.parent.glob("*.toml") if Path(text).name]
        raise unknown("study", text, ["all", *BUILT_IN, *beside], "Your own study is a TOML file.")
    with located(path.name):
        try:
            document = tomllib.loads(formats.read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise WorkbenchError(f"This is not valid TOML: {error}.") from error
        if isinstance(document.get("row"), dict):
            raise WorkbenchError("Start each row with [[row]], in double brackets.")
        document = _checked(document, _STUDY)
        with located("[defaults] holds only [defaults.network] and [defaults.head]"):
            defaults = _checked(document.pop("defaults", {}), dict.fromkeys(_SETTINGS, dict))
        for kind, settings in defaults.items():
            with located(f"[defaults.{kind}]"):
                defaults[kind] = _checked(settings, _SETTINGS[kind])
        rows = tuple(_row(row, number, defaults, path) for number, row in enumerate(document.pop("row", []), 1))
        _check_names(rows)
        if "reference" in document:
            _checked(document["reference"], _REFERENCE)
        if "marks" in document:
            document["marks"] = _range("marks", document["marks"])
    return Study(path.stem, None if text in BUILT_IN else path, rows, **document)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where in a study a mistake is."""
    try:
        yield
    except WorkbenchError as error:
        raise WorkbenchError(f"{place}: {error}") from error


def _row(given: object, number: int, defaults: dict[str, Any], path: Path) -> Row:
    if not isinstance(given, dict) or not str(given.get("name", "")).strip():
        raise WorkbenchError(f'Row {number} has no name. Start each row with [[row]] and name = "...".')
    with located(f"row {given['name']!r}"):
        marked = [kind for kind, key in (("network", "model"), ("head", "head")) if key in given]
        marked = marked or [
            kind for kind, key in (("network", "model"), ("head", "head")) if key in defaults.get(kind, {})
        ]
        if len(marked) != 1:
            raise WorkbenchError("Give either `model`, for a network, or `head`, for a head on cached features.")
        [kind] = marked
        values = _checked(given, _ROW | _SETTINGS[kind])
        about = {key: values.pop(key) for key in _ROW if key in values}
        if "accept" in about:
            about["accept"] = _range("accept", about["accept"])
        if not 1 < about.get("published", 100) <= 100:
            raise WorkbenchError("`published` is a percentage above 1 and up to 100: write 85, not 0.85.")
        settings = defaults.get(kind, {}) | values
        if settings.get("templates") not in (None, *templates.NAMES) and (
            (beside := path.parent / settings["templates"]).is_file()
        ):
            settings["templates"] = str(beside)
        row = Row(kind=kind, settings=settings, **about)
        if row.mistake and row.is_seeded:
            raise WorkbenchError("`mistake` is for zeroshot rows only.")
        return row


def _checked(table: Mapping[str, Any], types: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for key, value in table.items():
        if key not in types:
            raise unknown("key", key, types)
        values[key] = float(value) if types[key] is float and type(value) is int else value
        if type(values[key]) is not types[key]:
            raise WorkbenchError(f"`{key}` must be {_TYPE_NAMES[types[key]]}, not {value!r}.")
    return values


def _range(key: str, value: list[Any]) -> Range:
    if len(value) != 2 or not all(type(end) in (int, float) for end in value) or not 0 <= value[0] < value[1] <= 100:
        raise WorkbenchError(f"`{key}` must be two rising percentages, as in [85, 95], not {value!r}.")
    if value[1] <= 1:
        raise WorkbenchError(f"`{key}` is in percent: write [85, 95], not [0.85, 0.95].")
    return float(value[0]), float(value[1])


def _check_names(rows: tuple[Row, ...]) -> None:
    if not rows:
        raise WorkbenchError("There are no rows. Start each with [[row]].")
    names = [row.name for row in rows]
    for row in rows:
        if names.count(row.name) > 1:
            raise WorkbenchError(f"Two rows are called {row.name!r}. Rename one.")
        if row.accept_below == row.name:
            raise WorkbenchError(f"row {row.name!r}: `accept_below` must name another row.")
        if row.accept_below is not None and row.accept_below not in names:
            raise unknown("row in `accept_below`", row.accept_below, names)
