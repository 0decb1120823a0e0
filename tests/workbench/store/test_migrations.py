"""What was stored in format 1 opens, whole, in every version. The fixture is never made again."""

import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from polars.testing import assert_frame_equal

import workbench
from tests.processes import contents, holding
from tests.synthetic import add_dataset
from workbench.features import reading
from workbench.store import console, folder, migrations, schema
from workbench.store.folder import Folder

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format-1.tar.xz"


@pytest.fixture
def unopened(tmp_path):
    shutil.unpack_archive(FIXTURE, tmp_path, filter="data")
    return workbench.Workspace()


@pytest.fixture
def old(unopened):
    return workbench.open()


def execute(file, query):
    with duckdb.connect(file) as connection:
        return connection.execute(query).fetchall()


def rows_of(file):
    """Every table's columns and rows, but for those that keep the books."""
    with duckdb.connect(file, read_only=True) as connection:
        tables = connection.execute("SELECT table_name FROM duckdb_tables() WHERE table_name NOT LIKE 'workbench%'")
        return {name: connection.sql(f"FROM {name} ORDER BY ALL").pl() for (name,) in tables.fetchall()}


def shapes(file):
    return execute(file, "SELECT sql, comment FROM duckdb_tables() ORDER BY table_name")


def assert_holds(file, before):
    after = rows_of(file)
    for name, rows in before.items():
        assert after[name].select(rows.columns).equals(rows), name
    assert execute(file, "SELECT format FROM workbench_format") == [(schema.FORMAT,)]


def test_its_results_read_the_same(old):
    board = old.sql("SELECT run, n, round(accuracy, 4) FROM leaderboard ORDER BY run").rows()
    assert board == [("head", 20, 0.9), ("network", 20, 0.1), ("zero", 20, 0.2)]
    assert old.features("digits-100", "resnet18", "train").vectors.shape == (80, 512)
    assert old.sql("SELECT sum(seeds) FROM sweep_summary").item() == 2


def test_its_weights_still_give_its_predictions(old, cli, tmp_path):
    stored = old.sql("FROM predictions JOIN images USING (image_id) WHERE run = 'head' ORDER BY confidence DESC")
    (tmp_path / "digit.bmp").write_bytes(reading.digits()[0][stored["file_row"][0]])
    [row] = cli("predict", "head", tmp_path / "digit.bmp", "--format", "json").rows
    assert (row["predicted"], row["confidence"]) == (
        stored["predicted"][0],
        pytest.approx(stored["confidence"][0], abs=0.05),
    )


def test_it_takes_new_results_without_embedding_or_splitting_again(old, cli):
    before = contents(old.store.record)
    cli("add", "digits", "--limit", 100)
    cli("fit", "digits-100", "--encoder", "resnet18", "--seed", 1)
    after = contents(old.store.record)
    assert [after[table] for table in ("images", "embeddings")] == [before[table] for table in ("images", "embeddings")]
    assert contents(old.store.replica) == after


def test_both_files_keep_every_row_and_get_the_shape_of_new_ones(unopened, tmp_path):
    before = rows_of(unopened.store.record)
    unopened.sql("FROM runs")
    fresh = workbench.open(tmp_path / "fresh", create=True)
    for file in (unopened.store.record, unopened.store.replica):
        assert_holds(file, before)
        assert shapes(file) == shapes(fresh.store.record)
    assert contents(unopened.store.replica) == contents(unopened.store.record)


def test_a_read_only_workspace_answers_as_if_migrated_and_is_left_as_it_is(unopened, tmp_path, monkeypatch):
    migrated = workbench.open(shutil.copytree(unopened.store.root, tmp_path / "migrated"))
    stored = unopened.store.record.read_bytes(), unopened.store.replica.read_bytes()
    monkeypatch.setattr(Folder, "writable", False)
    old = workbench.open()
    for name in (d.name for d in schema.definitions() if d.kind != "MACRO" and not d.name.startswith("workbench_")):
        assert_frame_equal(*(ws.sql(f"FROM {name} ORDER BY ALL") for ws in (old, migrated)))
    assert old.compare("zero", "head").scores == pytest.approx(migrated.compare("zero", "head").scores)
    assert old.features("digits-100", "resnet18", "train").vectors.shape == (80, 512)
    assert console.run(old.store, "FROM leaderboard")["run"].to_list() == ["head", "zero", "network"]
    assert (old.store.record.read_bytes(), old.store.replica.read_bytes()) == stored


@pytest.mark.parametrize("moment", ["Transaction.commit", "replica._copy_changes"])
def test_a_kill_leaves_a_file_in_its_old_format_and_the_next_use_finishes(unopened, moment):
    before = rows_of(unopened.store.record)
    script = (
        "import os, workbench; from workbench.store import Transaction, replica;"
        f"{moment} = lambda *_: os.kill(os.getpid(), 9); workbench.open()"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    killed = unopened.store.record if moment == "Transaction.commit" else unopened.store.replica
    assert execute(killed, "SELECT format FROM workbench_format") == [(1,)]
    assert {name: rows.columns for name, rows in rows_of(killed).items()} == {n: r.columns for n, r in before.items()}
    workbench.open().sync()
    assert_holds(unopened.store.record, before)
    assert_holds(unopened.store.replica, before)


def test_the_users_objects_in_the_replica_are_left_alone(unopened):
    execute(
        unopened.store.replica,
        """CREATE TABLE notes AS SELECT 'mine' AS note; CREATE VIEW my_runs AS SELECT run FROM runs;
           CREATE INDEX by_run ON runs (run); CREATE MACRO twice(x) AS 2 * x""",
    )
    workbench.open()
    query = "SELECT twice(count(*)), (FROM notes), (SELECT index_name FROM duckdb_indexes()) FROM my_runs"
    assert execute(unopened.store.replica, query) == [(2 * len(unopened.sql("FROM runs")), "mine", "by_run")]
    assert contents(unopened.store.replica) == contents(unopened.store.record)


def test_a_table_that_the_user_changed_is_not_migrated(unopened):
    execute(unopened.store.replica, "ALTER TABLE runs ADD COLUMN note VARCHAR DEFAULT 'mine'")
    theirs = rows_of(unopened.store.replica)["runs"]
    workbench.open()
    assert rows_of(unopened.store.replica)["runs"].equals(theirs)
    execute(unopened.store.replica, "ALTER TABLE runs DROP COLUMN note")
    unopened.sync()
    assert contents(unopened.store.replica) == contents(unopened.store.record)


def test_a_held_replica_is_migrated_once_it_is_free(unopened):
    before = rows_of(unopened.store.record)
    with holding(unopened.store.replica):
        assert not workbench.open().sync()
    assert unopened.sync()
    assert_holds(unopened.store.replica, before)


def test_a_lost_record_is_restored_from_an_old_replica(unopened):
    before = rows_of(unopened.store.record)
    unopened.store.record.unlink()
    assert unopened.restore() == len(before["runs"])
    assert_holds(unopened.store.record, before)
    assert unopened.sql("SELECT bool_and(weights_hash IS NOT NULL) FROM runs").item()


def test_the_sliders_setting_gets_a_key_of_its_own(unopened):
    config = '{"correction": {"toward": "balance", "strength": 0.7, "set_by": "hand"}}'
    execute(unopened.store.record, f"UPDATE runs SET config = '{config}' WHERE run = 'zero'")
    assert unopened.run("zero").config["correction"] == {
        "toward": "balance", "strength": 1, "set_by": "hand", "balance": 0.7,
    }  # fmt: skip


@pytest.mark.parametrize("damage", [lambda data: data[:-4096] + bytes(4096), lambda data: data[:-100]])
def test_damaged_weights_are_refused(old, damage, tmp_path):
    for run in (old.run("head"), old.fit("digits-100", encoder="resnet18", seed=1)):
        file = old.store.weights / old.sql("SELECT weights_file FROM runs WHERE run = ?", [run.name]).item()
        file.write_bytes(damage(file.read_bytes()))
        with pytest.raises(workbench.WorkbenchError, match="damaged"):
            run.predict(tmp_path)


@pytest.mark.parametrize("migrated_first", [False, True])
def test_an_older_record_that_is_put_back_erases_nothing(unopened, migrated_first, cli, monkeypatch):
    monkeypatch.setattr(folder, "ORPHAN_SECONDS", 0)
    if migrated_first:
        workbench.open()
    backup = unopened.store.record.read_bytes()
    newer = unopened.fit("digits-100", encoder="resnet18", name="newer").scores
    unopened.store.record.write_bytes(backup)
    cli("sync", fails="older record")
    cli("fit", "digits-100", "--encoder", "resnet18", "--seed", 2, fails="workbench restore")
    cli("restore")
    assert unopened.run("newer").scores == pytest.approx(newer)
    assert len(unopened.export("newer", unopened.store.root.parent / "exported")) == 5


def test_its_images_are_checked_once_and_keep_their_runs(old):
    assert len(old.sql("FROM unchecked_images")) == 100
    old.features("digits-100", "resnet18", "test")
    assert old.sql("FROM unchecked_images").is_empty()
    assert not old.sql("FROM leaderboard")["stale"].any()


def test_weights_that_were_damaged_before_the_migration_are_refused_until_they_are_put_back(unopened, tmp_path):
    [(name,)] = execute(unopened.store.record, "SELECT weights_file FROM runs WHERE run = 'head'")
    whole = (file := unopened.store.weights / name).read_bytes()
    file.write_bytes(whole[:-4096] + bytes(4096))
    with pytest.raises(workbench.WorkbenchError, match="damaged"):
        unopened.export("head", tmp_path / "out")
    file.write_bytes(whole)
    assert unopened.export("head", tmp_path / "out")


def test_an_old_replica_with_a_later_revision_is_not_overwritten(unopened):
    execute(unopened.store.replica, "UPDATE datasets SET revision = revision + 1")
    before = rows_of(unopened.store.replica)
    assert not workbench.open().sync()
    assert rows_of(unopened.store.replica)["datasets"].equals(before["datasets"])


def test_restore_names_the_runs_that_only_the_older_record_has(old, caplog):
    backup = old.store.record.read_bytes()
    old.correct("head", prior="estimate", name="newer")
    old.store.record.write_bytes(backup)
    with holding(old.store.replica):
        old.correct("head", prior="estimate", strength=0.5, name="meanwhile")
    old.restore()
    assert "set aside" in caplog.messages[-1] and ": 'meanwhile'." in caplog.messages[-1]


def test_a_read_ends_while_another_version_keeps_putting_its_definitions_back(ws, monkeypatch):
    add_dataset(ws)
    with duckdb.connect(ws.store.record) as record:
        record.execute("UPDATE workbench_format SET definitions = 'another version'")
    upgrade, upgrades = migrations.upgrade, []

    def undone(connection, *arguments, **options):
        upgrade(connection, *arguments, **options)
        if connection.execute("SELECT current_database()").fetchone() == ("record",):
            upgrades.append(connection.execute("UPDATE workbench_format SET definitions = 'another version'"))
            assert len(upgrades) == 1

    monkeypatch.setattr(migrations, "upgrade", undone)
    assert ws.sql("SELECT count(*) FROM images").item() == 300
    assert len(upgrades) == 1
