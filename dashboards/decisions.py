"""What the user has decided about images, until it is downloaded as a corrections file."""

from functools import cache, partial
from pathlib import Path

import polars as pl
import streamlit as st

from workbench.dashboards import record, text
from workbench.tables import spreadsheets
from workbench.wording import count

Decision = tuple[str, str | None]  # the action, and the new label
ACCEPT, REJECT, EXCLUDE = "Accept", "Reject", "Exclude"
FILE = "corrections.csv"


@cache
def _kept(folder: Path, dataset: str, revision: int) -> dict[str, Decision]:
    """The server keeps them, so that reloading the page loses nothing."""
    return {}


def of(dataset: str, revision: int) -> dict[str, Decision]:
    return _kept(record.folder(), dataset, revision)


def ask(decided: dict[str, Decision], image_id: str, choices: dict[str, Decision], key: str) -> None:
    """A row of buttons for one image. Pressing the chosen one again takes the decision back."""

    def store() -> None:
        if choice := st.session_state[key]:
            decided[image_id] = choices[choice]
        else:
            decided.pop(image_id, None)

    st.session_state[key] = next((name for name, means in choices.items() if means == decided.get(image_id)), None)
    st.segmented_control(
        "Decision", list(choices), key=key, on_change=store, label_visibility="collapsed", width="stretch"
    )


def corrections(decided: dict[str, Decision]) -> pl.DataFrame:
    rows = [(image_id, action, label) for image_id, (action, label) in sorted(decided.items()) if action != "keep"]
    return pl.DataFrame(rows, dict.fromkeys(("image_id", "action", "label"), pl.String), orient="row")


def offer(dataset: str, decided: dict[str, Decision]) -> None:
    """The download, and the command that applies it."""
    rows = corrections(decided)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.download_button(
            f"Download {count(len(rows), 'correction')}",
            partial(spreadsheets.to_csv, rows),
            FILE,
            "text/csv",
            type="primary",
            disabled=rows.is_empty(),
            on_click="ignore",
        )
        text.command("add", dataset, corrections=FILE)
    text.note("Decisions are kept until the dashboard stops. Applying them changes the record, never your files.")
