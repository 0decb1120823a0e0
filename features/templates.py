"""Named sets of prompt templates."""

from pathlib import Path

from workbench import tables
from workbench.errors import unknown

# clip7 is the subset of the 80 ImageNet templates that OpenAI's CLIP notebook selects.
_WRITTEN_OUT = {
    "bare": ["{}"],
    "photo": ["a photo of a {}."],
    "clip7": [
        "itap of a {}.",
        "a bad photo of the {}.",
        "a origami {}.",
        "a photo of the large {}.",
        "a {} in a video game.",
        "art of the {}.",
        "a photo of the small {}.",
    ],
}
NAMES = (*_WRITTEN_OUT, "clip80")


def load(name: str) -> tuple[str, list[str]]:
    """The short name and the templates of a built-in set, or of a file with one a line."""
    if name in _WRITTEN_OUT:
        return name, _WRITTEN_OUT[name]
    if name == "clip80":
        from open_clip import OPENAI_IMAGENET_TEMPLATES

        return name, [template("{}") for template in OPENAI_IMAGENET_TEMPLATES]
    path = Path(name).expanduser()
    if not path.is_file():
        raise unknown("templates", name, NAMES, "A file with one template a line works too.")
    return path.stem + "-file" * (path.stem in NAMES), tables.read_text(path).splitlines()
