"""Study files, and `workbench study`."""

import re

import numpy as np
import pytest

import workbench
from tests import synthetic
from tests.processes import contents
from workbench import WorkbenchError
from workbench.features.sources import hub
from workbench.pipelines.studies import files, tasks
from workbench.store import datasets

HEADS = """
marks = [50, 100]
[defaults.head]
head = "linear"
encoder = "resnet18"
imbalance = "longtail:10"

[[row]]
name = "none"
remedy = "none"
published = 12.34
accept = [1, 100]

[[row]]
name = "a | b"
accept = [1, 2]

[[row]]
name = "starved"
remedy = "none"
imbalance = "longtail:60"
accept_below = "a | b"
"""
NETWORKS = """
defaults.network = { model = "cnn", size = 8, epochs = 1, optimizer = "sgd", batch_size = 4 }
row = [{ name = "wild", learning_rate = 1e20 }, { name = "calm" }]
"""


@pytest.fixture
def study(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_text(text, encoding)
        return str(tmp_path / "mine.toml")

    return write


def run(cli, *arguments):
    return {row["row"]: row for row in cli("study", *arguments, "--format", "json").rows}


def test_a_study_shows_the_stored_runs_beside_its_figures(cli, ws, study):
    synthetic.add_dataset(ws)
    rows = run(cli, study(HEADS), "--dataset", "toy", "--repeats", 2)
    query = "SELECT avg((label = predicted)::INTEGER) AS a FROM predictions WHERE list_contains(?, run) GROUP BY run"
    accuracies = ws.sql(query, [rows["none"]["runs"]])["a"].to_numpy()
    assert rows["none"]["seeds"] == [0, 1]
    assert (rows["none"]["accuracy"], rows["none"]["accuracy_sd"]) == pytest.approx(
        (accuracies.mean(), np.std(accuracies, ddof=1))
    )
    assert rows["none"]["marks"] == pytest.approx(20 * (accuracies.mean() - 0.5))
    assert [row["verdict"] for row in rows.values()] == ["ok", "MISS", "ok"]
    assert rows["none"]["published"] == 0.1234
    for table in ("runs", "study_runs"):
        assert not re.search(r"12\.34\b|0\.1234\b", str(ws.sql(f"SELECT * EXCLUDE (run_id) FROM {table}").rows()))

    again = cli("study", study(HEADS), "--dataset", "toy", "--repeats", 2, "--format", "markdown")
    assert "All 6 runs are stored" in again.err
    assert re.search(r"^\| a \\\| b \| [\d.]+ ± [\d.]+ \|.*\| 1–2 \| MISS \|", again.out, re.MULTILINE)


def test_only_what_is_asked_for_and_missing_runs(cli, ws, study):
    synthetic.add_dataset(ws)
    assert "3 of 3 runs to do on toy: about" in cli("study", study(HEADS), "--dataset", "toy", "--dry-run").err
    assert ws.sql("FROM runs").is_empty()
    rows = run(cli, study(HEADS), "--dataset", "toy", "--row", "mine/none", "--seed", 4)
    assert [row["seeds"] for row in rows.values()] == [[4], [], []]
    edited = study(HEADS.replace("longtail:10", "longtail:5"))
    assert run(cli, edited, "--dataset", "toy", "--dry-run")["none"]["verdict"] == "not measured"
    cli("study", edited, "--dataset", "toy", "--row", "non", fails="Did you mean 'none'")
    cli("study", edited, "--dataset", "toy", "--kind", "network", fails="None of these rows")


def test_a_dry_run_writes_nothing_even_for_a_run_that_is_stored(cli, ws, study):
    synthetic.add_dataset(ws)
    cli("fit", "toy", "--encoder", "resnet18", "--imbalance", "longtail:10")
    before = contents(ws.store.record)
    assert "stored as toy/" in cli("study", study(HEADS), "--dataset", "toy", "--dry-run").err
    assert contents(ws.store.record) == before


def test_a_read_only_workspace_still_prints_its_table(cli, ws, study, monkeypatch):
    synthetic.add_dataset(ws)
    arguments = (study(HEADS), "--dataset", "toy", "--row", "none")
    before = run(cli, *arguments)
    monkeypatch.setattr(type(ws.store), "writable", False)
    assert run(cli, *arguments) == before
    cli("study", *arguments, "--seed", 1, fails="read-only")


def test_figures_about_another_data_set_judge_nothing(cli, ws, study):
    synthetic.add_dataset(ws)
    for images, verdict in ((120, "ok"), (121, None)):
        path = study(f"reference = {{ classes = 3, train_images = 180, test_images = {images} }}\n{HEADS}")
        assert run(cli, path, "--dataset", "toy", "--row", "none")["none"]["verdict"] == verdict


def test_a_row_that_diverges_does_not_stop_the_others(cli, study, image_folder):
    outcome = cli(
        "study", study(NETWORKS), "--source", image_folder({"a": 12, "b": 12}), fails="out: mine/wild, seed 0."
    )
    assert "calm" in outcome.out
    assert workbench.open().sql("FROM runs")["run"].to_list() == ["images/mine/calm/seed0"]


def test_a_mistake_in_the_last_row_is_found_before_the_first_runs(cli, ws, study):
    synthetic.add_dataset(ws)
    path = study(HEADS + '[[row]]\nname = "last"\nmodel = "cnn"\nschedule = "cosin"')
    cli(
        "study",
        path,
        "--dataset",
        "toy",
        fails="mine.toml: row 'last': Unknown schedule 'cosin'. Did you mean 'cosine'",
    )
    path = study(HEADS + '[[row]]\nname = "last"\nc = -1')
    cli("study", path, "--dataset", "toy", fails="row 'last': C must be a positive number")
    assert ws.sql("FROM runs").is_empty()


def test_without_cifar10_no_other_data_stands_in(cli, monkeypatch):
    def unavailable(hub_id, *options):
        raise hub.HubUnavailable(hub_id, OSError("offline"))

    monkeypatch.setattr(hub, "source", unavailable)
    cli("study", "all", fails="Give a local copy with --source")
    assert workbench.open().sql("FROM datasets").is_empty()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("[[row]\n", "not valid TOML.*line 1"),
        ("[[rows]]", "Did you mean 'row'"),
        ('[row]\nname = "a"', "double brackets"),
        ('[defaults]\nmodel = "cnn"', r"only \[defaults.network\].*Unknown key 'model'"),
        ('[[row]]\nname = "a"\nmodel = "cnn"\naccept = [0.8, 0.9]', "in percent"),
        ('[[row]]\nname = "a"\nmodel = "cnn"\npublished = 0.85', "write 85"),
        ('[[row]]\nname = "a"\nmodel = "cnn"\naccept_below = "a"', "another row"),
        ("row = [1]", "Row 1 has no name"),
        ('[[row]]\nname = "a"', "either `model`"),
        ('[[row]]\nname = "a"\nmodel = "cnn"\nepoch = 3', "row 'a': Unknown key 'epoch'. Did you mean 'epochs'"),
        ('[[row]]\nname = "a"\nmodel = "cnn"\nepochs = true', "`epochs` must be a whole number"),
        ('[[row]]\nname = "a"\nmodel = "cnn"\naccept = [90, 80]', "two rising percentages"),
        ('[[row]]\nname = "a"\nmodel = "cnn"\naccept_below = "b"', "accept_below"),
        ('[[row]]\nname = "a"\nmodel = "cnn"\n' * 2, "Two rows are called 'a'"),
        ('[defaults.network]\ncrop = "yes"', r"\[defaults.network\]: `crop` must be true or false"),
    ],
)
def test_a_file_is_checked_on_load(study, text, message):
    with pytest.raises(WorkbenchError, match=message):
        files.load(study(text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_reads_the_same(study, encoding):
    assert files.load(study(HEADS)) == files.load(study(HEADS.replace("\n", "\r\n"), encoding))


def test_every_built_in_row_is_a_valid_request_of_its_own(ws):
    synthetic.add_dataset(ws, train=[20] * 10)
    with ws.store.read() as reader:
        dataset = datasets.get(reader, "toy")
    assert [len(study.rows) for study in files.named("all")] == [9, 9, 5]
    made = tasks.make(
        ws.store, dataset, tasks.choose([files.load(name) for name in files.BUILT_IN], [], None), range(2)
    )
    assert len({task.request.plan(dataset).hash for task in made}) == len(made) == 2 * 43 - 4
    [mistake] = [task for task in made if task.row.mistake]
    assert mistake.request.plan(dataset).default_name == "toy/pretraining/gelu-mistake"
    assert mistake.request.encoder.architecture == "ViT-B-32"


def test_a_changed_copy_of_a_mistake_keeps_the_original_run(cli, image_folder, tmp_path):
    source, rows = image_folder({"red": 8, "blue": 8}), []
    for templates in ("photo", "bare"):
        (path := tmp_path / templates / "mine.toml").parent.mkdir()
        path.write_text(f'row = [{{ name = "oops", head = "zeroshot", mistake = true, templates = "{templates}" }}]')
        rows.append(run(cli, path, "--source", source)["oops"])
    assert rows[1]["runs"] == ["images/mine/oops"]
    first = run(cli, tmp_path / "photo/mine.toml", "--dataset", "images", "--dry-run")["oops"]
    assert (first["runs"], first["accuracy"]) == (["images/mine/oops@1"], rows[0]["accuracy"])
