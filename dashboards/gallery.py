"""Grids of images with captions."""

from collections.abc import Sequence

import streamlit as st

from workbench.dashboards import record
from workbench.display import gallery


def show(dataset: str, image_ids: Sequence[str], captions: Sequence[str], size: int = 88) -> None:
    st.html(gallery.html(record.workspace().store, dataset, image_ids, captions, size))
