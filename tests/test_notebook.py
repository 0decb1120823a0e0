"""The example notebook runs in a real kernel, from an empty workspace."""

import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import workbench

NOTEBOOK = Path(__file__).parents[1] / "docs" / "example.ipynb"


class Watching(NotebookClient):
    """Keeps every update of an output, which the saved notebook overwrites."""

    updates = ""

    def process_message(self, message, *arguments):
        if message["msg_type"] == "update_display_data":
            self.updates += message["content"]["data"]["text/html"]
        return super().process_message(message, *arguments)


def test_it_goes_from_a_folder_to_a_diagnosis_a_fix_and_predictions(data, tmp_path):
    (tmp_path / "photos").symlink_to(data / "photos")
    client = Watching(nbformat.read(NOTEBOOK, 4), timeout=600, resources={"metadata": {"path": tmp_path}})
    cells = client.execute().cells

    def shown(code):
        [cell] = [cell for cell in cells if cell.cell_type == "code" and code in cell.source]
        assert "Traceback" not in str(cell.outputs)
        return cell.outputs[-1]["data"]["text/html"]

    plain = workbench.open().run("photos/clip-b32/linear/none")
    assert re.search(r'Embedding photos with clip-b32 <progress value="\d+"', client.updates)
    assert "<b>tulips: " in shown("plain = ")
    assert shown("plain = ").count("<svg") == 4
    assert "vega" in shown("plain.confusion()")
    assert shown("plain.mistakes(").count("<img") == len(plain.mistakes(label="tulips")) > 0
    assert "labels are suspect" in shown("ws.audit(")
    assert "balanced accuracy differs by" in shown("ws.compare(")
    assert shown("fixed.predict(").count("&quot;tulips&quot;") >= 16  # eight of ten, in two columns
