import pytest


@pytest.fixture
def tree(tmp_path):
    """Make empty files, since a listing never opens an image, and tables from {name: text}."""

    def make(*files, tables=None):
        for file, text in (dict.fromkeys(files, "") | (tables or {})).items():
            (tmp_path / "source" / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "source" / file).write_text(text, encoding="utf-8")
        return tmp_path / "source"

    return make
