"""Every `sh`, `sql` and `python` block of the docs runs, page by page, on the photos, and gives the right answer."""

import re
import shlex
import subprocess
from pathlib import Path

import duckdb
import pytest
import typer

from tests import docs_answers
from tests.processes import SCRIPTS
from workbench.cli import app
from workbench.store import schema

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|sql|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def printed(code, cli):
    if re.search(r"<<|^(for|if) ", code, re.MULTILINE):
        return subprocess.check_output(["bash", "-ec", code], text=True)
    return "".join(
        # In this process where no shell is needed, which saves loading torch each time.
        cli(*shlex.split(line, comments=True)[1:]).out
        if line.startswith("workbench ") and not re.search(r"[|<>*$;&]", re.sub(r'".*?"', "", line))
        else subprocess.check_output(["bash", "-ec", line], text=True)
        for line in code.replace("\\\n", "").splitlines()
    )


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_give_the_right_answers(page, photos_ws, data, cli, tmp_path, monkeypatch):
    (tmp_path / "photos").symlink_to(data / "photos")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(SCRIPTS), prepend=":")
    docs_answers.prepare(page.name, photos_ws)
    for language, code in blocks(page):
        checks = [check for text, check in docs_answers.CHECKS[page.name].items() if text in code]
        assert checks, f"docs_answers.py has no check of:\n{code}"
        if language == "python":
            exec(code, result := {})
        elif language == "sql":
            with duckdb.connect(photos_ws.store.replica, read_only=True) as replica:
                result = replica.sql(code).pl()
        else:
            result = printed(code, cli)
        for check in checks:
            assert check(result, photos_ws), f"{code}\ngave\n{result}"


def test_every_command_has_help_and_docs():
    listed = (ROOT / "docs/commands.md").read_text()
    for name, command in typer.main.get_command(app).commands.items():
        assert command.help
        assert f"| `workbench {name}" in listed
        assert [parameter.name for parameter in command.params if not parameter.help] == []
        assert "--workspace" in {option for parameter in command.params for option in parameter.opts}


def test_every_view_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [d.name for d in schema.definitions() if d.kind == "VIEW" and f"`{d.name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or f"#-{anchor}\n" in target.read_text().lower().replace(" ", "-")
