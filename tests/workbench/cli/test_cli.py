import csv
import io
import os
import subprocess
import sys

import pytest

from tests.processes import contents, finish, start
from tests.synthetic import add_dataset, add_random_run

FIT = ("fit", "toy", "--encoder", "resnet18")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("features", "/no/such/folder"), "Unknown source"),
        (("features", "digits", "--encoder", "clip-b23"), "Did you mean 'clip-b32'"),
        (("embed", "tyo"), "Did you mean 'toy'"),
        (("embed", "toy", "--split", "tset"), "Did you mean 'test'"),
        (("embed", "toy", "--encoder", "timm:resnet18/missing.safetensors"), "no safetensors file"),
        ((*FIT, "--head", "liner"), "Did you mean 'linear'"),
        ((*FIT, "--head", "zeroshot"), "no text tower"),
        ((*FIT, "--remedy", "invers"), "Did you mean 'inverse'"),
        ((*FIT, "--imbalance", "keep:clas0=0.5"), "Did you mean 'class0'"),
        ((*FIT, "--seed", "9" * 20), "--seed must be"),
        ((*FIT, "--C", "0"), "positive"),
        ((*FIT, "--templates", "photo"), "reads no text"),
        (("sweep", "toy", "--repeats", "100000"), "limit of 10,000"),
        (("sweep", "toy", "--encoder", "resnet18", "--ray", "nowhere"), "HOST:PORT"),
        (("report", "my-rnu"), "Did you mean 'my-run'"),
        (("compare", "my-run", "x"), "Unknown run 'x'"),
        (("correct", "my-run"), "--train-counts"),
        (("sql", "FROM leaderbord"), "leaderboard"),
        (("sql", "SELEC 1"), "syntax error"),
        (("rm", "run", "x", "--yes"), "Unknown run"),
        (("restore",), "nothing to restore"),
        (("report", "--workspace", "/no/such/workspace"), "workbench features"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(ws, cli, arguments, message):
    add_dataset(ws)
    add_random_run(ws, "my-run")
    before = contents(ws.store.record)
    assert cli(*arguments, fails=message).out == ""
    assert contents(ws.store.record) == before


def test_unreachable_weights_get_a_message(ws, cli, image_folder, tmp_path, monkeypatch):
    cli("add", image_folder({"a": 2, "b": 2}))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    finish(start("embed", "images"), fails="Can't download timm/vit_base_patch32")
    assert ws.sql("FROM encoders").is_empty()


def test_digits_are_never_mirrored(cli):
    cli("add", "digits", "--limit", 40)
    cli("embed", "digits-40", "--mirror", fails="not of the same class")
    cli("fit", "digits-40", "--mirror", "train", fails="not of the same class")


def test_formats_and_hostile_names(ws, cli):
    names = ["=cmd()", 'it\'s "x"; DROP TABLE runs', "\x1b[31m[bold]é"]
    add_dataset(ws, classes=names)
    add_random_run(ws, names[1])
    assert {row["class"] for row in cli("report", names[1], "--format", "json").rows} == set(names)
    table = csv.DictReader(io.StringIO(cli("report", names[1], "--format", "csv").out))
    assert {row["class"] for row in table} == {"'=cmd()", *names[1:]}
    assert "\\x1b[31m[bold]é" in cli("report", names[1]).out
    odd = "SELECT 0 / 0 AS nan, sum(1) AS total, 1.5 AS decimal, DATE '2020-01-02' AS day, [1] AS list, NULL AS nothing"
    expected = {"nan": None, "total": 1, "decimal": 1.5, "day": "2020-01-02", "list": [1], "nothing": None}
    assert cli("sql", odd, "--format", "json").rows == [expected]
    assert all("2020-01-02" in cli("sql", odd, "--format", form).out for form in ("table", "csv"))


def test_rm_says_what_will_go_and_asks_first(ws, cli, monkeypatch):
    add_dataset(ws)
    add_random_run(ws, "imported")
    cli(*FIT, "--name", "head")
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\ny\n"))
    assert "1 run: 'head'" in cli("rm", "encoder", "resnet18", fails="Nothing was removed").out
    assert len(list(ws.store.weights.iterdir())) == 1
    cli("rm", "encoder", "resnet18")
    assert ws.sql("SELECT run, (SELECT count(*) FROM embeddings) FROM runs").rows() == [("imported", 0)]
    assert not list(ws.store.weights.iterdir())
    cli("rm", "dataset", "toy", "--yes")
    assert {count for count, _ in contents(ws.store.replica).values()} == {0}


def test_reading_commands_import_nothing_heavy(ws):
    add_dataset(ws)
    add_random_run(ws, "r")
    for arguments in (["--help"], ["sql", "FROM runs"], ["report"], ["report", "r"]):
        command = [sys.executable, "-X", "importtime", "-m", "workbench", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert not {"torch", "sklearn", "scipy", "pandas", "streamlit"} & {
            line.split()[-1] for line in imports.splitlines()
        }


def test_redirected_results_are_utf8_whatever_the_code_page(ws):
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = start("sql", "SELECT 'café 猫' AS class", "--format", "csv", env=windows, encoding="utf-8")
    assert finish(process).splitlines() == ["class", "café 猫"]


def test_a_numbered_gpu_is_refused_with_the_way_to_choose_one(ws, cli, monkeypatch):
    add_dataset(ws)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setenv("WORKBENCH_DEVICE", "cuda:1")
    cli(*FIT, fails="set CUDA_VISIBLE_DEVICES")
