"""Input that could take all the memory or time. Each case runs in a process with a cap on both."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

CAPPED = """
import resource, sys
from workbench import WorkbenchError
from workbench.features import sources
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
try:
    print(*sources.locate(sys.argv[1]).listing().entries["image_id"])
except WorkbenchError as error:
    print(error)
"""


def capped(path):
    environment = os.environ | {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_workbook_with_a_stray_cell(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["path", "label"])
        sheet.write("CQ1048576", "x")
    assert "reaches row 1,048,576 and column 95" in capped(tmp_path / "t.xlsx")


def test_a_workbook_with_a_stray_cell_that_has_no_address(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as book:
        book.writestr("xl/worksheets/sheet1.xml", f'<row/><row r="1048576">{"<c/>" * 94}<c><v>1</v></c></row>')
    assert "reaches row 1,048,576 and column 95" in capped(tmp_path / "t.xlsx")


def test_an_open_document_with_a_stray_cell(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr(
            "content.xml",
            f"<table:table><table:table-row>{cell}</table:table-row>"
            '<table:table-row table:number-rows-repeated="999998"/><table:table-row>'
            f'<table:table-cell table:number-columns-repeated="94"/>{cell}</table:table-row></table:table>',
        )
    assert "reaches row 1,000,000 and column 95" in capped(tmp_path / "t.ods")


def test_a_csv_of_two_gigabytes(tmp_path):
    (tmp_path / "t.csv").write_text("path,label\n")
    os.truncate(tmp_path / "t.csv", 2 * 10**9)
    assert "2,000,000,000 bytes" in capped(tmp_path / "t.csv")


@pytest.mark.parametrize("name", ["t.csv", "t.json"])
def test_a_million_columns(tmp_path, name):
    names = ["path", *(f"c{number}" for number in range(999_999))]
    (tmp_path / name).write_text(";".join(names) if name == "t.csv" else json.dumps([dict.fromkeys(names, 1)]))
    assert "1,000,000 columns" in capped(tmp_path / name)


def test_eleven_hundred_nested_folders(tree):
    root = tree("cat/1.jpg")
    folders = [f"{root}{'/d' * depth}" for depth in range(1, 1101)]
    for folder in folders:
        os.mkdir(folder)  # noqa: PTH102
    try:
        assert "nested deeper than the limit of 64" in capped(root)
    finally:  # too deep for pytest to remove
        for folder in reversed(folders):
            os.rmdir(folder)  # noqa: PTH106


def test_folders_that_link_to_each_other_or_themselves_are_read_once(tree, tmp_path):
    names = "abcdefghijkl"
    root = tree(*(f"{name}/1.jpg" for name in names), "../outside/1.jpg", "../beside/1.jpg")
    for name in names:
        for other in names:
            (root / name / f"to-{other}").symlink_to(root / other)
    (root / "itself").symlink_to("itself")
    (root / "up").symlink_to(tmp_path)
    (root / "m").symlink_to(tmp_path / "outside")
    assert capped(root).split() == [f"{name}/1.jpg" for name in names + "m"]
