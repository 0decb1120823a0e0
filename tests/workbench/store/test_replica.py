from pathlib import Path

import duckdb
import pytest

from tests.processes import contents, holding
from tests.synthetic import add_dataset, add_random_run
from workbench import WorkbenchError
from workbench.store import console, schema
from workbench.tables import spreadsheets


@pytest.fixture
def filled(ws):
    add_dataset(ws)
    add_random_run(ws, "a")
    return ws


def in_replica(ws, query):
    with duckdb.connect(ws.store.replica) as connection:
        return connection.execute(query).fetchall()


def test_the_replica_follows_additions_replacements_and_removals(filled, cli):
    add_random_run(filled, "b", seed=1)
    add_random_run(filled, "a", seed=2, replace=True)
    cli("fit", "toy", "--encoder", "resnet18")
    add_dataset(filled, train=[70, 60, 60])
    cli("fit", "toy", "--encoder", "resnet18")
    cli("rm", "run", "b", "--yes")
    assert contents(filled.store.replica) == contents(filled.store.record)
    assert {row[0] for row in in_replica(filled, "FROM leaderboard")} == {
        "a",
        "toy/resnet18/linear",
        "toy/resnet18/linear@1",
    }


def test_an_open_shell_stops_nothing_and_is_named(filled, cli, caplog):
    with holding(filled.store.replica) as pid:
        holder = f"PID {pid}"
        add_random_run(filled, "b")
        assert holder in caplog.text
        assert len(cli("report", "--format", "json").rows) == 2
        cli("sync", fails=holder)
    cli("sync")
    assert len(in_replica(filled, "FROM leaderboard")) == 2


def test_a_connection_in_the_same_process_stops_nothing(filled, caplog):
    with duckdb.connect(filled.store.replica):
        add_random_run(filled, "b")
    assert "this Python process" in caplog.text
    assert filled.sync()


def test_the_users_objects_are_never_touched(filled, caplog):
    in_replica(filled, "CREATE TABLE notes AS SELECT 1; DROP VIEW leaderboard; CREATE TABLE leaderboard AS SELECT 2")
    in_replica(filled, "DROP TABLE confusion; CREATE TABLE confusion AS SELECT 3; DROP TABLE predictions")
    add_random_run(filled, "b")
    assert in_replica(filled, "FROM notes, leaderboard, confusion") == [(1, 2, 3)]
    assert in_replica(filled, "SELECT count(*) FROM predictions") == [(240,)]
    assert "your own confusion, leaderboard" in caplog.text
    in_replica(filled, "DROP TABLE confusion; DROP TABLE leaderboard; DROP TABLE notes")
    filled.sync()
    assert contents(filled.store.replica) == contents(filled.store.record)


def test_sync_undoes_edits_and_an_altered_table_becomes_the_users(filled, cli):
    in_replica(filled, "UPDATE confusion SET predicted = label; DELETE FROM embeddings")
    assert "confusion was edited" in cli("sync").err
    assert contents(filled.store.replica) == contents(filled.store.record)
    in_replica(filled, "ALTER TABLE predictions ADD COLUMN note VARCHAR DEFAULT 'mine'")
    add_random_run(filled, "b")
    assert in_replica(filled, "SELECT DISTINCT run, note FROM predictions") == [("a", "mine")]
    filled.store.record.unlink()
    cli("restore", fails="'predictions' was dropped, replaced or given other columns")


def test_a_database_that_a_shell_made_first_is_set_aside(cli, tmp_path):
    (tmp_path / "workspace").mkdir()
    duckdb.connect(tmp_path / "workspace/workbench.duckdb").close()
    assert "does not belong to this workspace" in cli("add", "digits", "--limit", 20).err


def test_every_statement_in_the_sql_files_is_a_definition():
    text = "".join(file.read_text() for file in Path(schema.__file__).with_name("sql").glob("*.sql"))
    assert len({d.name for d in schema.definitions()}) == text.count("\nCREATE ")


@pytest.mark.parametrize(
    "query",
    [
        "COPY runs TO '{}'",
        "FROM read_text('{}.txt')",
        "SELECT 1; COPY runs TO '{}'",
        "DELETE FROM runs",
        "ATTACH '{}'",
        "SET enable_external_access = true",
    ],
)
def test_the_console_only_reads_the_record(filled, tmp_path, query):
    (tmp_path / "file.txt").write_text("private")
    with pytest.raises(WorkbenchError, match="Only one SELECT"):
        console.run(filled.store, query.format(tmp_path / "file"))
    assert not (tmp_path / "file").exists()
    assert len(console.run(filled.store, "FROM runs;")) == 1


def test_csv_cells_stay_text(ws):
    rows = ws.sql("""SELECT unnest(['=1+1', '@x', '-3', 'cat']) AS "=name", -1 AS n, [1, 2] AS list""")
    cells = [line.split(",")[0] for line in spreadsheets.to_csv(rows).splitlines()]
    assert cells == ["'=name", "'=1+1", "'@x", "-3", "cat"]
