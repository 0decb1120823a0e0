"""Label Studio's JSON exports as flat records, like the rows of its CSV export."""

from collections.abc import Iterator
from typing import Any


def flattened(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A record for each annotation of a task, with a field for each question. Any other record stays one."""
    annotations = record.get("annotations", record.get("completions"))
    if not (isinstance(record.get("data"), dict) and isinstance(annotations, list)):
        yield {name: _choices(value) or value for name, value in record.items()}
        return
    made = [annotation for annotation in _objects(annotations) if not annotation.get("was_cancelled")]
    for annotation in [annotation for annotation in made if annotation.get("ground_truth")] or made or [{}]:
        answers: dict[str, list[Any]] = {}
        for result in _objects(annotation.get("result")):
            if chosen := _choices(result.get("value")):
                answers.setdefault(str(result.get("from_name", "choice")), []).extend(chosen)
        yield record["data"] | {name: chosen[0] if len(chosen) == 1 else chosen for name, chosen in answers.items()}


def _choices(value: object) -> list[Any]:
    chosen = value.get("choices", value.get("taxonomy")) if isinstance(value, dict) else None
    if not isinstance(chosen, list):
        return []
    return ["/".join(map(str, choice)) if isinstance(choice, list) else choice for choice in chosen]


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
