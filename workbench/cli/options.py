"""The type and help of the arguments that several commands share. Their defaults are those of the methods."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from workbench import defaults

Format = Literal["table", "csv", "json"]
FormatOption = Annotated[Format, Option("--format", help="How to print rows.")]
WorkspaceOption = Annotated[
    Path | None, Option("--workspace", help="The workspace folder.  [default: WORKBENCH_WORKSPACE, or ./workspace]")
]

ENCODERS = (
    "clip-b32, clip-b16, resnet18[-int8], resnet50, dinov2-s, dinov2-b, open_clip:MODEL/TAG, hf-hub:OWNER/NAME, "
    "timm:NAME, the name of your own vectors, or A+B to join some"
)
IMBALANCES = "stairs, longtail:100, step:50, shots:16, keep:cat=0.1,dog=0.5 or none"
REMEDIES = "none, balanced-sampling, inverse, inverse-sqrt, effective-number, balanced-softmax or post-hoc"


def argument(kind: Any, text: str) -> Any:
    return Annotated[kind, Argument(help=text)]


def option(kind: Any, text: str, *names: str) -> Any:
    return Annotated[kind, Option(*names, help=text)]


def switch(name: str, text: str) -> Any:
    """A flag without a `--no-` twin."""
    return option(bool, text, name)


def several(text: str) -> Any:
    return option(list[str], f"{text}. Repeatable.")


def encoders(*usual: str) -> Any:
    default = ", ".join(usual or [defaults.ENCODER])
    return option(list[str] | None, f"{ENCODERS}. Repeatable.  [default: {default}, or the data set's own vectors]")


SHARED = {
    "dataset": argument(str, "The name of a data set."),
    "run": argument(str, "The name of a run."),
    "name": option(str | None, "The run's name.  [default: made from its settings]"),
    "replace": switch("--replace", "Overwrite the run that has this --name."),
    "encoder": option(str | None, f"{ENCODERS}.  [default: {defaults.ENCODER}, or the data set's own vectors]"),
    "imbalance": option(str, f"Thin the training images: {IMBALANCES}."),
    "remedy": option(str, f"{REMEDIES}."),
    "seed": option(int, "Decides the subset, the folds and the order of training."),
    "templates": option(str | None, "bare, photo, clip7, clip80, or a file with one a line.  [default: clip7]"),
    "wording": option(Path | None, "A table of classes and the words to use for them."),
    "mirror": option(str, "Also use mirrored views: train, test or both."),
    "C": option(float | None, "The linear head's inverse penalty.  [default: chosen on validation]", "--C"),
    "ray": option(str | None, "Compute on a Ray cluster: its HOST:PORT, auto, or local."),
    "count": option(int, "How many images to list."),
}
