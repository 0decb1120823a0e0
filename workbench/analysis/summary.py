"""What the main job says at its end: how good the classifier is, what is weak, and what to do next."""

from dataclasses import dataclass
from typing import Any

from workbench.analysis.diagnosis import next_steps
from workbench.analysis.report import RunReport
from workbench.errors import examples
from workbench.store.queries import Fetch
from workbench.wording import count, percent, quoted


@dataclass(frozen=True)
class Summary:
    paragraphs: list[str]
    next_job: tuple[str, list[str], dict[str, Any]] | None  # a method, with its arguments and options


def of(run: str, fetch: Fetch, about_the_data: list[str]) -> Summary:
    report = RunReport(run, fetch)
    paragraphs = [f"The classifier to use is {run}. {report.score_sentence()}"]
    weak = report.weak.filter(rank=1).to_dicts()
    if weak:
        worst, names = weak[0], [row["class"] for row in weak]
        weakness = worst["weakness"]
        figure = worst.get(weakness.replace(" ", "_"))
        lacks = f"poor {weakness}" if figure is None else f"{percent(figure)} {weakness}"
        cause = f"Its likeliest cause is {quoted(worst['cause'])}. " if worst["certainty"] else ""
        paragraphs.append(
            f"{count(len(weak), 'class is', 'classes are')} weak: {examples(names, quote=quoted)}. "
            f"{quoted(worst['class'])} has {lacks}. {cause}".strip()
        )
    else:
        paragraphs.append("No class is weak.")
    paragraphs += filter(None, [report.slice_note() if report.slices.worst else "", " ".join(about_the_data)])
    if weak:
        return Summary([*paragraphs, f"Next: {weak[0]['next_step']}"], next_steps.invocation(weak[0]))
    shipping = "Next: to ship it, fit it again on all labelled images, and export that run."
    return Summary([*paragraphs, shipping], ("fit", [report.scores["dataset"]], {"head": "best", "refit": True}))
