from itertools import product

import pytest

from workbench import WorkbenchError
from workbench.features import sources


def read(root, pattern):
    found = sources.locate(str(root), sources.ReadOptions(pattern=pattern)).listing()
    rows = {row["image_id"]: row for row in found.entries.rows(named=True)}
    fields = {name: {key: row[key] for key in ("label", "split", "group") if row[key]} for name, row in rows.items()}
    for image_id, key, value in found.metadata.rows():
        fields[image_id][key] = value
    return fields


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (
            "{site}/{label}/*",
            {
                "a/cat/1.jpg": {"site": "a", "label": "cat"},
                "b/dog/may/1.jpg": {"site": "b", "label": "dog"},
                "1.jpg": {},
            },
        ),
        (
            "{site}/{label}/*",
            {"all/a/cat/1.jpg": {"site": "a", "label": "cat"}, "all/b/7/1.jpg": {"site": "b", "label": "7"}},
        ),
        ("{label}.*", {"train/cat.12.jpg": {"label": "cat", "split": "train"}, "test1/12.jpg": {"split": "test"}}),
        ("{label}.*", {"cat.ax.0.jpg": {"label": "cat"}}),
        ("{label}_*", {"st. bernard_1.jpg": {"label": "st. bernard"}}),
        ("{label}_*", {"cat_IMG_1.jpg": {"label": "cat"}, "cat_0.jpg": {"label": "cat"}}),
        ("{label}.*.jpg", {"cat.12.jpg": {"label": "cat"}, "dog.1.JPG": {"label": "dog"}}),
        ("{label}.{n}.*", {"cat.12.jpg": {"label": "cat", "n": "12"}}),
        ("{label}_*", {"images/great_dane_2024_7.jpg": {"label": "great_dane"}, "images/3_1_2.jpg": {"label": "3"}}),
        (
            "{group}_*",
            {"cat/p1_a.jpg": {"label": "cat", "group": "p1"}, "dog/p2_a.jpg": {"label": "dog", "group": "p2"}},
        ),
        ("{site}/*", {"a/1.jpg": {"site": "a"}, "b/1.jpg": {"site": "b"}}),
        ("**/{Split}/{label} (*)", {"a/b/Val/c++ (1).jpg": {"label": "c++", "split": "validation"}}),
        ("{label}", {"cat.jpg": {"label": "cat"}}),
    ],
)
def test_a_pattern_reads_its_fields(tree, pattern, expected):
    assert read(tree(*expected), pattern) == expected


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("*/*", "fields in braces"),
        ("{label/*", "fields in braces"),
        ("{a}/{a}/*", "a name of its own"),
        ("{label}-*.png", "fits none of the images"),
        ("{split}/{label}/*", "Unknown split"),
    ],
)
def test_a_wrong_pattern_is_refused(tree, pattern, cause):
    with pytest.raises(WorkbenchError, match=cause):
        read(tree("a/cat/1.jpg", "b/cat/1.jpg"), pattern)


@pytest.mark.parametrize("pattern", ["{site}/{label}/*", "v2/{split}/{site}/{label}/*", "{site}/{split}/{label}/*"])
def test_a_pattern_that_works_is_suggested_where_the_subfolders_repeat(tree, caplog, pattern):
    path, values = pattern.replace("*", "1.jpg"), product("ab", ("train", "test"), ("cat", "dog"))
    root = tree(*(path.format(site=site, split=split, label=label) for site, split, label in values))
    assert {fields["label"] for fields in read(root, None).values()} == {"a", "b"}
    assert f"pattern={pattern!r}" in caplog.text
    assert {fields["label"] for fields in read(root, pattern).values()} == {"cat", "dog"}


def test_no_pattern_is_suggested_for_other_subfolders(tree, caplog):
    read(tree("cat/may/1.jpg", "cat/june/1.jpg", "dog/may/1.jpg", "dog/july/1.jpg"), None)
    assert "pattern" not in caplog.text


def test_a_pattern_adds_to_a_list(tree):
    root = tree("a/1.jpg", tables={"list.csv": "path,label\na/1.jpg,cat"})
    assert read(root / "list.csv", "{group}/*") == {"a/1.jpg": {"label": "cat", "group": "a"}}
