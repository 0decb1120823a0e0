"""Grids of images with captions, as HTML. The pictures are in it, and nothing loads from elsewhere."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from workbench.pipelines.inputs import thumbnails
from workbench.store import Store

STYLE = Path(__file__).with_suffix(".css")


def html(store: Store, dataset: str, image_ids: Sequence[str], captions: Sequence[str], size: int = 88) -> str:
    """One tile per image, at least `size` pixels wide. Captions are text, and may have several lines."""
    return of_pictures(image_ids, thumbnails.of_images(store, dataset, image_ids), captions, size)


def of_pictures(
    image_ids: Sequence[str], pictures: Sequence[str | thumbnails.Missing], captions: Sequence[str], size: int
) -> str:
    tiles, missing = [], []
    for image_id, picture, caption in zip(image_ids, pictures, captions, strict=True):
        if isinstance(picture, thumbnails.Missing):
            shown = f'<div class="missing" title="{escape(picture.reason)}">No image<br>{escape(image_id)}</div>'
            missing.append(escape(f"{image_id}: {picture.reason}"))
        else:
            shown = f'<img src="{picture}" alt="{escape(image_id)}">'
        lines = "".join(f"<span>{escape(line)}</span>" for line in caption.splitlines())
        tiles.append(
            f'<figure title="{escape(image_id)}\n{escape(caption)}">{shown}<figcaption>{lines}</figcaption></figure>'
        )
    grid = f'<div class="gallery" style="--tile: {size}px">{"".join(tiles)}</div>'
    if not missing:
        return grid
    note = f"{len(missing):,} can't be shown, as images are read from their source. {missing[0]}."
    return f'{grid}<p class="note">{note}</p>'
