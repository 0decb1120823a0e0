"""Grids of images with captions."""

from collections.abc import Sequence
from html import escape

import streamlit as st

from dashboards import record, text
from pipelines import thumbnails


def show(dataset: str, image_ids: Sequence[str], captions: Sequence[str], size: int = 88) -> None:
    """One tile per image, at least `size` pixels wide. Captions are text, and may have several lines."""
    pictures = thumbnails.of_images(record.workspace(), dataset, image_ids)
    tiles = []
    for image_id, picture, caption in zip(image_ids, pictures, captions, strict=True):
        if isinstance(picture, thumbnails.Missing):
            shown = f'<div class="missing" title="{escape(picture.reason)}">No image</div>'
        else:
            shown = f'<img src="{picture}" alt="{escape(image_id)}">'
        lines = "".join(f"<span>{escape(line)}</span>" for line in caption.splitlines())
        tiles.append(
            f'<figure title="{escape(image_id)}\n{escape(caption)}">{shown}<figcaption>{lines}</figcaption></figure>'
        )
    st.html(f'<div class="gallery" style="--tile: {size}px">{"".join(tiles)}</div>')
    missing = [
        (name, why) for name, why in zip(image_ids, pictures, strict=True) if isinstance(why, thumbnails.Missing)
    ]
    if missing:
        name, why = missing[0]
        text.note(f"{len(missing):,} can't be shown, as images are read from their source. {name}: {why.reason}.")
