"""What to do about a cause, given what the run already uses."""

import json
from collections.abc import Mapping
from typing import Any

ON_DATASET = ("fit", "audit")  # jobs that take the data set, as in the view `diagnoses`. The others take the run


def invocation(row: Mapping[str, Any]) -> tuple[str, list[str], dict[str, Any]] | None:
    """The method, arguments and options of the next step in a row of `diagnoses`, if a job does it."""
    if row["job"] is None:
        return None
    options = json.loads(row["options"])
    subject = row["dataset" if row["job"] in ON_DATASET else "run"]
    return row["job"], [subject, *options.pop("paths", [])], options
