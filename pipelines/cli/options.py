"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Format = Literal["table", "csv", "json"]
SOURCES = (
    "A folder of class folders, a list of paths and labels, Parquet files, a hub id, digits, or a data set's name."
)
_ENCODERS = "clip-b32, clip-b16, resnet18[-int8], resnet50, dinov2-s, dinov2-b, open_clip:MODEL/TAG or timm:NAME"
_IMBALANCES = "stairs, longtail:100, step:50, shots:16, keep:cat=0.1,dog=0.5 or none"
_REMEDIES = "none, balanced-sampling, inverse, inverse-sqrt, effective-number, balanced-softmax or post-hoc"

WorkspaceOption = Annotated[
    Path | None, Option("--workspace", help="The workspace folder.  [default: WORKBENCH_WORKSPACE, or ./workspace]")
]
FormatOption = Annotated[Format, Option("--format", help="How to print rows.")]
DatasetArgument = Annotated[str, Argument(help="The name of a data set.")]
RunArgument = Annotated[str, Argument(help="The name of a run.")]
DatasetNameOption = Annotated[str | None, Option("--name", help="The data set's name.  [default: the source's]")]
LimitOption = Annotated[int | None, Option("--limit", help="Take this many images, stratified by split and class.")]
LabelColumnOption = Annotated[
    str | None, Option("--label-column", help="The column of a table or hub data set that holds the labels, or none.")
]
RunNameOption = Annotated[str | None, Option("--name", help="The run's name.  [default: made from its settings]")]
ReplaceOption = Annotated[bool, Option("--replace", help="Overwrite the run that has this --name.")]
EncoderOption = Annotated[str, Option("--encoder", help=f"{_ENCODERS}.")]
EncodersOption = Annotated[list[str] | None, Option("--encoder", help=f"{_ENCODERS}. Repeatable.")]
ImbalanceOption = Annotated[str, Option("--imbalance", help=f"Thin the training images: {_IMBALANCES}.")]
ImbalancesOption = Annotated[list[str] | None, Option("--imbalance", help=f"{_IMBALANCES}. Repeatable.")]
RemedyOption = Annotated[str, Option("--remedy", help=f"{_REMEDIES}.")]
RemediesOption = Annotated[list[str] | None, Option("--remedy", help=f"{_REMEDIES}. Repeatable.  [default: all]")]
SeedOption = Annotated[int, Option("--seed", help="Decides the subset, the folds and the order of training.")]
TemplatesOption = Annotated[
    str | None, Option("--templates", help="bare, photo, clip7, clip80, or a file with one a line.  [default: clip7]")
]
WordingOption = Annotated[Path | None, Option("--wording", help="A table of classes and the words to use for them.")]
MirrorOption = Annotated[str, Option("--mirror", help="Also use mirrored views: train, test or both.")]
RayOption = Annotated[str | None, Option("--ray", help="Compute on a Ray cluster: its HOST:PORT, auto, or local.")]
PenaltyOption = Annotated[
    float | None, Option("--C", help="The linear head's inverse penalty.  [default: chosen on validation]")
]
