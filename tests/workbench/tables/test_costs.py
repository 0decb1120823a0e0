import numpy as np
import pandas as pd
import polars as pl
import pytest

from workbench import WorkbenchError
from workbench.tables import costs

CLASSES = ["defect", "fine", "hair line"]
MISSES = {("defect", None): 1500, ("fine", None): 0.5}
PAIRS = {("defect", "fine"): 20, ("fine", "defect"): 1.5}
SQUARE = PAIRS | {("defect", "defect"): 0, ("fine", "fine"): 0}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("c.csv", "class,cost\ndefect,1500\nfine,0.5\n", MISSES),
        ("c.csv", "defect,1500\nfine,0.5\n", MISSES),
        ("c.csv", "Costs in 2026\n\nKlasse;Preis\nDefect;1.500 €\nFINE;0,50 €\n", MISSES),
        ("c.csv", 'why,Cost of a miss,class\nrecall,"$1,500",defect\nrework,$0.50,fine\n', MISSES),
        ("c.csv", "defect,fine\n1500,0.5\n", MISSES),
        ("c.json", '{"defect": 1500, "fine": 0.5}', MISSES),
        ("c.json", '{"defect": 3}', {("defect", None): 3}),
        ("c.csv", "hair_line,3\n", {("hair line", None): 3}),
        ("c.csv", "label,predicted,cost\ndefect,fine,20\nfine,defect,1.5\n", PAIRS),
        ("c.csv", "Predicted,Actual,Cost\nfine,defect,20\ndefect,fine,1.5\n", PAIRS),
        ("c.csv", "predicted,true,euros\nfine,defect,20\ndefect,fine,1.5\n", PAIRS),
        ("c.tsv", "defect\tfine\t20\nfine\tdefect\t1.5\n", PAIRS),
        ("c.json", '{"defect": {"fine": 20}, "fine": {"defect": 1.5}}', PAIRS),
        ("c.csv", ",defect,fine\ndefect,0,20\nfine,1.5,0\n", SQUARE),
        ("c.csv", "cost,defect,fine\ndefect,0,20\nfine,1.5,0\n", SQUARE),
        ("c.csv", "label,fine,defect\ndefect,20,-\nfine,,1.5\n", PAIRS),
        ("c.csv", "predicted \\ true,defect,fine\ndefect,0,1.5\nfine,20,0\n", SQUARE),
        ("c.csv", "defect,fine\n0,20\n1.5,0\n", SQUARE),
    ],
)
def test_files_as_people_write_them(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert costs.read(tmp_path / name, CLASSES) == expected


def test_classes_that_are_numbers(tmp_path):
    for text, expected in {
        "0,1\n1,2\n": {("0", None): 1, ("1", None): 2},
        "label,predicted,cost\n0,1,2\n1,0,1\n": {("0", "1"): 2, ("1", "0"): 1},
        ",0,1\n0,,2\n1,1,\n": {("0", "1"): 2, ("1", "0"): 1},
    }.items():
        (tmp_path / "c.csv").write_text(text)
        assert costs.read(tmp_path / "c.csv", ["0", "1", "2"]) == expected


def test_dictionaries_frames_and_arrays():
    square, two = [[0, 20], [1.5, 0]], CLASSES[:2]
    for given, expected in [
        ({"defect": 1500, "fine": 0.5}, MISSES),
        ({"defect": 1.125, "fine": 2}, {("defect", None): 1.125, ("fine", None): 2}),
        (pd.Series({"defect": 1500, "fine": 0.5}), MISSES),
        (pl.DataFrame({"class": two, "cost": [1500.0, 0.5]}), MISSES),
        (PAIRS, PAIRS),
        ({"defect": {"fine": 20}, "fine": {"defect": 1.5}}, PAIRS),
        (pl.DataFrame({"label": two, "predicted": two[::-1], "cost": [20.0, 1.5]}), PAIRS),
        (pd.DataFrame(square, two, two), SQUARE),
        (np.array(square), SQUARE),
    ]:
        assert costs.read(given, two) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("class,cost\ndefect,20\nfien,1\n", "Did you mean 'fine'"),
        ("defcet,20\nfine,1\n", "Did you mean 'defect'"),
        ("class,cost\ndefcet,20\nfine,1\n", "Did you mean 'defect'"),
        (",defect,fien\ndefect,0,20\nfine,1,0\n", "Did you mean 'fine'"),
        ("label,predicted,cost\ndefect,fien,20\n", "Did you mean 'fine'"),
        ("defect,20\ndefect,3\n", "more than one cost"),
        ("class,cost\ndefect,-20\n", "at least 0"),
        ("class,cost\ndefect,high\n", "at least 0"),
        ("class,miss,false alarm\ndefect,20,1\n", "should hold"),
        ("defect\nfine\n", "should hold"),
        ("", "empty"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, cause):
    (tmp_path / "c.csv").write_text(text)
    with pytest.raises(WorkbenchError, match=cause):
        costs.read(tmp_path / "c.csv", CLASSES)
