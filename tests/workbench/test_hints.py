import re
import subprocess
from pathlib import Path

import pytest

from tests.processes import SCRIPTS
from tests.synthetic import add_dataset, add_random_run
from workbench import hints

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["-mine", "--help", "\x1b]0;title\x07 it's \\ $HOME \x9b\n"])
def test_a_suggested_command_works_as_printed(ws, name):
    add_dataset(ws)
    add_random_run(ws, name)
    command = hints.command(ws.store.root, "report", name, format="csv")
    assert command.isprintable()
    printed = subprocess.check_output(["bash", "-c", f"PATH={SCRIPTS}; {command}"], text=True)
    assert printed.startswith("run,class,")


def test_only_the_command_line_writes_flags_into_its_text():
    folders = [ROOT / name for name in ("workbench", "features", "pipelines")]
    sources = [file for folder in folders for file in folder.rglob("*.py") if "cli" not in file.parts]
    lines = [line for file in sources if file.name != "hints.py" for line in file.read_text().splitlines()]
    assert len(sources) > 100
    assert [line for line in lines if re.search(r"[\s\"(`]--(?!editable|workspace|tile)[a-zA-Z]", line)] == []
