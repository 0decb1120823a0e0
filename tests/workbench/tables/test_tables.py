import json

import polars as pl
import pytest
import xlsxwriter

from workbench import WorkbenchError, tables
from workbench.tables import matching

ROWS = [("007", "NA", 0.25), ("010", "café, noir", 1.5e-7), ("1e5", "null", -1200.5)]
HEADER = ("image_id", "label", "score")
CLEAN = 'image_id,label,score\n007,NA,0.25\n010,"café, noir",1.5e-7\n1e5,null,-1200.5\n'
GERMAN = "image_id;label;score\n007;NA;0,25\n010;café, noir;1,5E-07\n1e5;null;-1200,5\n"
CLASSES = ["cat", "café", "NA"]


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def workbook(path, sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return path


def contents(path):
    table = tables.read(path, HEADER)
    ids, labels, scores = (matching.heading(table.columns.columns, [name]) for name in HEADER)
    return list(zip(table.texts(ids), table.texts(labels), table.numbers(scores), strict=True))


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": GERMAN.replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Scores, by image; second try\n\nFile;scores.csv\n" + GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "blank rows": GERMAN.replace("\n", "\n;;\n \n"),
    "trailing separators": GERMAN.replace("\n", ";\n"),
    "spaces": CLEAN.replace(',"', ', "').replace(",NA", ", NA ").replace("\n", " \n"),
    "other letter case": CLEAN.replace("image_id,label", "Image ID,LABEL"),
    "typographic minus": CLEAN.replace("-1200", "−1200"),
    "two files joined": CLEAN.replace("\n1e5", "\nimage_id,label,score\n1e5"),
}


@pytest.mark.parametrize("form", SAVED)
def test_text_as_it_gets_saved_reads_like_a_clean_file(file, form):
    assert contents(file(SAVED[form])) == ROWS


def test_every_format_gives_the_same_table(file, tmp_path):
    frame = pl.DataFrame(ROWS, HEADER, orient="row")
    frame.write_parquet(tmp_path / "t.parquet")
    for path in (
        tmp_path / "t.parquet",
        file(frame.write_ndjson(), "t.JSONL"),
        file(json.dumps(frame.to_dicts(), indent=2), "rows.json"),
        file(json.dumps(frame.to_dict(as_series=False)), "columns.json"),
        workbook(tmp_path / "t.xlsx", {"notes": [["Made on Monday"]], "data": [["Title"], [], HEADER, *ROWS]}),
    ):
        assert contents(path) == ROWS, path.name


def test_a_table_longer_than_a_batch_keeps_its_rows_and_their_numbers(file, monkeypatch):
    monkeypatch.setattr(tables.table, "CELLS_PER_BATCH", 7)
    table = tables.read(file("id,label\n\n" + "".join(f"{n},x\n" for n in range(20))), ["id"])
    assert table.texts("id").to_list() == [str(n) for n in range(20)]
    assert table.rows == list(range(3, 23))


def test_a_merged_cell_labels_all_its_rows_and_whole_numbers_have_no_point(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "label"])
        sheet.write_column(1, 0, [1, 2])
        sheet.merge_range(1, 1, 2, 1, "cat")
    assert tables.read(tmp_path / "t.xlsx", ["id"]).columns.rows() == [("1", "cat"), ("2", "cat")]


@pytest.mark.parametrize(
    "text", ["cat,Rela \U0001f469\u200d\U0001f52c ✅\n", "path,label\n1.jpg,α\n2.jpg,β\n", "é", ""]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_short_unicode_is_never_taken_for_another_encoding(file, text, encoding):
    assert tables.read_text(file(text.encode(encoding) if text else b"")) == text


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "t.csv", "It is empty"),
        ("a.jpg,cat\n", "t.csv", "needs a header row"),
        ("image_id,score\na,0,5\n", "t.csv", "Row 2 .* more cells"),
        ('image_id,label\na,"cat\nb,dog\n', "t.csv", "Row 2 .* quotation marks"),
        ("image_id,cat,cat\na,1,2\n", "t.csv", "several columns called 'cat'"),
        (bytes(range(256)), "t.csv", "not text"),
        ('{"image_id": 1,}', "t.json", "not valid JSON"),
        ("[1, 2]", "t.json", "not a table"),
        (CLEAN, "t.xlsx", "not a readable workbook"),
        (CLEAN, "t.parquet", "not a readable Parquet"),
    ],
)
def test_what_is_no_table_is_refused_with_the_cause(file, content, name, cause):
    with pytest.raises(WorkbenchError, match=cause):
        tables.read(file(content, name), HEADER)


def test_two_sheets_that_both_fit_are_refused(tmp_path):
    with pytest.raises(WorkbenchError, match="'train', 'test'"):
        contents(workbook(tmp_path / "t.xlsx", {"train": [HEADER, ROWS[0]], "test": [HEADER, ROWS[1]]}))


@pytest.mark.parametrize(
    "text",
    [
        "cat,5000\ncafé,1200\nNA,30\n",
        "class,count\nCAT,5000.0\ncafe\u0301,1.2e3\nNA,30\n",
        "Training images\n\nKlasse;Anzahl\ncat;5.000\ncafé;1.200\nNA;30\nTotal;6.230\n",
        'n,share,label\n"5,000",0.8,cat\n"1,200",0.2,café\n30,0,NA\n',
        "cat\t5 000\ncafé\t1\u202f200\nNA\t30\n",
        ",0\ncat,5000\ncafé,1200\nNA,30\n",
        "cat,café,NA\n5000,1200,30\n",
    ],
)
def test_counts_by_class_with_or_without_a_header(file, text):
    assert tables.read_numbers_by_class(file(text), CLASSES, whole=True) == {"cat": 5000, "café": 1200, "NA": 30}


def test_shares_by_class(file):
    for path in (
        file("cat;0,5\ncafé;1,125\n", "a.csv"),
        file("cat,50%\ncafé,112.5 %\n", "b.csv"),
        file('{"cat": 0.5, "café": 1.125}', "c.json"),
    ):
        assert tables.read_numbers_by_class(path, CLASSES) == {"cat": 0.5, "café": 1.125}


def test_numeric_classes_are_not_confused_with_their_counts(file):
    classes = ["0", "1", "2"]
    assert tables.read_numbers_by_class(file("0,2\n1,0\n2,1\n"), classes) == {"0": 2, "1": 0, "2": 1}
    assert tables.read_numbers_by_class(file("count,class\n0,2\n1,0\n2,1\n"), classes) == {"2": 0, "0": 1, "1": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kat,5\nNA,3\n", "'kat'. Did you mean 'cat'"),
        ("cat,5\nCat,3\n", "more than once"),
        ("cat,5\nNA,many\n", "'NA' has 'many'"),
        ("cat,-5\nNA,nan\n", "at least 0"),
        ("cat;1.200\nNA;30\n", "thousands or decimals"),
        ("cat,0,5\nNA,0,25\n", "two columns"),
        ("class,share\ncat,0,5\nNA,0,25\n", "more cells"),
    ],
)
def test_unclear_numbers_by_class_are_refused(file, text, cause):
    with pytest.raises(WorkbenchError, match=cause):
        tables.read_numbers_by_class(file(text), CLASSES)


def test_a_misspelt_first_class_of_a_wording_is_not_taken_for_a_header(file):
    assert tables.read_by_class(file("Class;Wording\ncat;a cat, small\n"), CLASSES) == {"cat": "a cat, small"}
    assert tables.read_by_class(file("cat,a kitten\n"), CLASSES) == {"cat": "a kitten"}
    with pytest.raises(WorkbenchError, match="'kat'"):
        tables.read_by_class(file("kat,a kitten\nNA,nothing\n"), CLASSES)


def test_a_name_that_fits_two_classes_fits_neither():
    assert matching.names(["a", "A", "big_Cat", "7", "-1"], ["a", "A", "Big cat", "BIG CAT", "007", "1"]) == {
        "a": "a",
        "A": "A",
        "7": "007",
    }
