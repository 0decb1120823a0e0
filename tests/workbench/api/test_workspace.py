import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer

from tests.processes import contents
from tests.synthetic import add_dataset, add_random_run
from workbench import WorkbenchError, Workspace, hints
from workbench.cli import app

TOY = {"dataset": "toy", "encoder": "resnet18"}


@pytest.fixture
def toy(ws):
    add_dataset(ws, train=(200, 60, 8), noise=0.6)
    return ws


def test_every_job_is_a_method_with_its_commands_options():
    methods = {command: method for method, command in hints.COMMANDS.items()}
    for name, command in typer.main.get_command(app).commands.items():
        if name not in ("dashboard", "shell"):
            arguments = inspect.signature(getattr(Workspace, methods.get(name, name))).parameters
            flags = {p.opts[0] for p in command.params if p.opts[0].startswith("--")}
            assert flags - set(map(hints.flag, arguments)) <= {"--workspace", "--format", "--show"}, name


def test_python_and_the_command_line_make_one_run(toy, cli):
    run = toy.fit(**TOY, C=np.int64(10), seed=np.int64(3))
    [row] = cli("fit", "toy", "--encoder", "resnet18", "--C", 10, "--seed", 3, "--format", "json").rows
    assert row == pytest.approx(run.scores)
    assert len(toy.report()) == 1


def test_a_run_answers_for_itself(toy):
    run = toy.fit(**TOY, remedy="none")
    rows = toy.sql("FROM predictions")
    wrong = rows.filter(pl.col("label") != pl.col("predicted"))
    assert run.scores["accuracy"] == 1 - len(wrong) / len(rows)
    assert run.classes["class"][0] == "class2"
    assert ("class2", "prior") in run.diagnosis.select("class", "cause").rows()
    assert set(run.mistakes(label="Class2").rows["image_id"]) == set(wrong.filter(label="class2")["image_id"])
    cells = run.confusion().data.values
    assert sum(cell["n"] for cell in cells if not cell["correct"]) == len(wrong) == len(run.mistakes())
    with pytest.raises(WorkbenchError, match="Unknown class"):
        run.mistakes(predicted="zebra")


def test_a_run_stays_itself_when_its_name_passes_on(toy, caplog):
    first = toy.fit(**TOY)
    add_dataset(toy, train=(210, 60, 8), noise=0.6)
    second = toy.fit(**TOY)
    assert (first.name, second.name) == ("toy/resnet18/linear@1", "toy/resnet18/linear")
    assert first != second == toy.run("toy/resnet18/linear")
    assert toy.compare(first, second).scores["n"] == 120
    assert "'toy/resnet18/linear@1' is stale" in caplog.text
    toy.rm("run", first, yes=True)
    with pytest.raises(WorkbenchError, match="removed"):
        _ = first.scores


def test_a_comparison_has_its_images(toy):
    plain = toy.fit(**TOY, remedy="none")
    found = toy.compare(plain, toy.correct(plain).name)
    assert "is better than" in found.verdict
    assert (len(found.fixed()), len(found.broken())) == (found.scores["fixed"], found.scores["broken"])
    assert found.classes["class"][0] == "class2"


def test_the_slider_and_a_strength_have_their_own_keys(toy):
    halfway = toy.fit(**TOY, remedy="inverse-sqrt")
    by_strength, by_slider = toy.correct(halfway, strength=0.5), toy.correct(halfway, balance=0.75)
    assert by_slider.name == f"{halfway.name}/balance-0.75"
    assert by_slider.config["correction"]["strength"] == 1
    assert by_slider.config["logit_shift"] == pytest.approx(by_strength.config["logit_shift"])


def test_add_run_diagnoses_and_import_takes_a_frame(toy):
    _, logits = add_random_run(toy, "arrays", skill=1, train_counts="dataset")
    frame = pl.DataFrame(logits, ["class0", "class1", "class2"]).with_columns(
        image_id=pl.format("test/{}", pl.row_index())
    )
    imported = toy.import_("toy", frame.to_pandas(), name="frame", train_counts="dataset")
    assert len(imported.diagnosis) > 0
    assert imported.diagnosis.drop("command").equals(toy.run("arrays").diagnosis.drop("command"))


def test_sql_sees_frames(toy):
    add_random_run(toy, "r")
    sites = pl.DataFrame({"image_id": ["test/0", "test/1", "test/2"], "site": ["a", "a", "b"]})
    query = "SELECT site, count(*) FROM predictions JOIN sites USING (image_id) WHERE run = ? GROUP BY ALL ORDER BY ALL"
    for frame in (sites, sites.lazy(), sites.to_pandas(), sites.to_pandas().set_index("image_id"), sites.to_arrow()):
        assert toy.sql(query, ["r"], sites=frame).rows() == [("a", 2), ("b", 1)]
    with pytest.raises(WorkbenchError, match="its own 'runs'"):
        toy.sql("FROM leaderboard", runs=sites)


@pytest.mark.parametrize(
    ("job", "named"),
    [
        (lambda ws: ws.fit(**TOY, head="gda", C=1), "`C` is the penalty of `head='linear'`"),
        (lambda ws: ws.fit(**TOY, seed=2**63), "`seed` must be from 0 to 9,223,372,036,854,775,807"),
        (lambda ws: ws.train("toy", model="cnn", seed=2**63), "`seed` must be from 0 to 9,223,372,036,854,775,807"),
        (
            lambda ws: ws.features("toy", "resnet18", "test", mirrored=True),
            "ws.embed('toy', encoder='resnet18', mirror",
        ),
        (lambda ws: ws.add(pl.DataFrame({"path": ["a.png"]})), "Pass `name`"),
        (lambda ws: ws.fit(**TOY, mirror=True), "Unknown mirror True"),
        (lambda ws: ws.fit("toy", encoder=["resnet18"]), "`encoder` takes one name"),
        (lambda ws: ws.fit(Path("toy")), "by its name"),
        (lambda ws: ws.rm("dataset", "toy"), "`yes=True`"),
        (lambda ws: ws.search("toy", "cat", count=0), "`count` must be at least 1"),
    ],
)
def test_messages_name_the_argument(toy, job, named):
    with pytest.raises(WorkbenchError, match=re.escape(named)):
        job(toy)


def test_a_job_with_nothing_to_store_still_brings_the_replica_up_to_date(toy):
    toy.fit(**TOY)
    toy.store.replica.unlink()
    toy.fit(**TOY)
    assert contents(toy.store.replica) == contents(toy.store.record)


def test_reading_results_loads_no_torch(toy):
    toy.fit(**TOY, name="r")
    script = "import sys, workbench; workbench.open().run('r')._repr_html_(); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_removing_a_data_set_says_that_its_corrections_go(ws, image_folder, cli):
    ws.add(image_folder({"a": 5, "b": 5}), corrections=pl.DataFrame({"image_id": ["a/0.png"], "label": ["b"]}))
    assert "deletes 1 correction," in cli("rm", "dataset", "images", fails="Nothing was removed").out


def test_the_report_has_a_table_for_each_data_set(toy, cli):
    add_dataset(toy, "other", seed=1)
    for name, dataset, skill in (("low", "toy", 0), ("middle", "other", 1), ("high", "toy", 5)):
        add_random_run(toy, name, dataset, skill)
    lines = [line.split()[-1 if line.startswith("Runs") else 0] for line in cli("report").out.splitlines() if line]
    assert [word for word in lines if word[0] != "-"] == [
        "other",
        "On",
        "run",
        "middle",
        "toy",
        "On",
        "run",
        "high",
        "low",
    ]
