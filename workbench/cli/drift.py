"""The command drift."""

from pathlib import Path

import typer

from workbench import Drift, Workspace
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import FormatOption, argument, option
from workbench.notes import inert, log

app = typer.Typer()

CLASSES_SHOWN, EXAMPLES_SHOWN = 20, 4


@command(
    app,
    Workspace.drift,
    paths=argument(list[Path], "Image files, folders to search for them, or tables of vectors."),
    html=option(Path | None, "Also write one self-contained page, with the example images."),
)
def drift(ws: Workspace, found: Drift, *, html: Path | None, form: FormatOption = "table") -> None:
    if html:
        log.info(f"Wrote {html}.")
    if form != "table":
        output.show(found.rows, form)
        return
    output.say(found.report.headline)
    for finding in found.report.findings:
        output.say()
        output.say(str(finding.detail))
        for path in finding.examples[:EXAMPLES_SHOWN]:
            print(" ", inert(path).replace("\n", "\\n"))
    if notes := found.report.notes():
        output.say()
        output.say(" ".join(notes))
    if len(found.shares):
        title = "Class shares. The batch's are corrected for the run's errors, with 95 % intervals"
        output.show(found.shares.head(CLASSES_SHOWN), title=title)
    if len(found.shares) > CLASSES_SHOWN:
        output.say(f"{len(found.shares) - CLASSES_SHOWN:,} more classes are left out. --format csv prints all.")
    if len(found.properties):
        output.show(found.properties, title="Properties: medians, and the share of greyscale images")
