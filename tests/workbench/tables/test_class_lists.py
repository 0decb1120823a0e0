import pytest

from workbench import WorkbenchError
from workbench.tables import class_lists, read_text

FILES = [
    ("a.txt", "dog\n\nbig cat\n"),
    ("a.txt", "dog, big cat"),
    ("a.txt", "1 dog\n2 big cat\n"),
    ("a.names", "0: dog\n1: big cat\n"),
    ("a.csv", "label\ndog\nbig cat\n"),
    ("a.csv", "id,name\n1,big cat\n0,dog\n"),
    ("a.csv", "# Our classes\nid,name\n1,big cat\n0,dog\n"),
    ("a.csv", "0;dog\n1;big cat\n"),
    ("a.csv", ",species\n0,dog\n1,big cat\n"),
    ("a.tsv", "name\tnote\ndog\tbarks\nbig cat\troars\n"),
    ("a.json", '["dog","big cat"]'),
    ("a.json", '[\n "dog",\n "big cat"\n]'),
    ("a.json", '{"0": "dog", "1": "big cat"}'),
    ("a.json", '{"big cat": 1, "dog": 0}'),
    ("a.json", '{"classes": ["dog", "big cat"]}'),
    ("a.json", '[{"id": 0, "name": "dog"}, {"id": 1, "name": "big cat"}]'),
]


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return class_lists.read(tmp_path / name)


@pytest.mark.parametrize(("name", "text"), FILES)
def test_every_form_gives_the_same_names(tmp_path, name, text):
    assert read(tmp_path, name, text) == ["dog", "big cat"]


@pytest.mark.parametrize("names", [["1 star", "2 stars", "3 stars"], ["tench, Tinca", "shark, Squalus"], ["1", "0"]])
def test_numbers_and_commas_can_be_part_of_a_name(tmp_path, names):
    assert read(tmp_path, "a.txt", "\n".join(names)) == names


def test_two_columns_of_words_need_a_heading(tmp_path):
    with pytest.raises(WorkbenchError, match="Head the column"):
        read(tmp_path, "a.csv", "n01,dog\nn02,cat")


def test_a_byte_order_mark_alone_is_an_empty_file(tmp_path):
    assert read(tmp_path, "a.txt", "\ufeff") == [] and read_text(tmp_path / "a.txt") == ""


def test_a_header_alone_names_no_class(tmp_path):
    assert read(tmp_path, "a.csv", "id,name\n") == []
