"""Faults on real processes."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import psutil
import pytest
from streamlit.testing.v1 import AppTest

import workbench
from tests.processes import contents, finish, holding, start
from tests.synthetic import add_dataset, add_random_run
from workbench import WorkbenchError, dashboards
from workbench.store import console, folder, schema

SWEEP = ("sweep", "toy", "--encoder", "resnet18", "--repeats", 2, "--imbalance", "stairs")
VARYING = ("seconds", "created_at", "weights_file", "run_id", "chunk")
# What must hold whenever anyone looks: whole runs only, and no vector twice.
BROKEN = """
    SELECT run FROM (SELECT run, 1 AS listed FROM runs)
    FULL JOIN (SELECT run, count(*) AS scored FROM predictions GROUP BY run) USING (run)
    FULL JOIN (SELECT run, sum(n) AS counted FROM confusion GROUP BY run) USING (run)
    FULL JOIN (SELECT run, count(*) AS classes FROM run_classes GROUP BY run) USING (run)
    WHERE NOT coalesce(listed = 1 AND scored = counted AND classes > 1, false)
    UNION ALL SELECT image_hash FROM embeddings GROUP BY encoder, image_hash, mirrored HAVING count(*) > 1
    UNION ALL (SELECT dataset FROM datasets EXCEPT SELECT dataset FROM images)
    UNION ALL (SELECT dataset FROM images EXCEPT SELECT dataset FROM datasets)
"""


@pytest.fixture
def filled(ws):
    add_dataset(ws, train=[100] * 5)
    add_random_run(ws, "published")
    return ws


def assert_whole(ws):
    for file in (ws.store.record, ws.store.replica):
        with duckdb.connect(file, read_only=True) as connection:
            assert connection.execute(BROKEN).fetchall() == []
            assert connection.execute("SELECT n FROM leaderboard WHERE run = 'published'").fetchall() == [(200,)]
    assert all((ws.store.weights / file).exists() for file in ws.sql("FROM runs")["weights_file"].drop_nulls())


def until(condition, process):
    while process.poll() is None and not condition():
        time.sleep(0.001)


def namespace(*options):
    wrapper = ["unshare", "--user", *options]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], check=False).returncode:
        pytest.skip("needs Linux user namespaces")
    return wrapper


@pytest.mark.parametrize("job", ["add", "embed", "sweep", "train", "rm", "sync"])
def test_a_kill_loses_nothing_published_and_the_command_then_completes(filled, cli, image_folder, tmp_path, job):
    folder = image_folder({"a": 16, "b": 16})
    if job in ("embed", "train"):
        cli("add", folder)
    if job in ("rm", "sync"):
        add_dataset(filled, "big", test=[20_000] * 3)
        with holding(filled.store.replica) if job == "sync" else nullcontext():
            add_random_run(filled, "doomed", "big")
    command = {
        "add": ("add", folder),
        "embed": ("embed", "images", "--encoder", "resnet18-padded", "--mirror"),
        "sweep": SWEEP,
        "train": ("train", "images", "--model", "cnn", "--epochs", 4),
        "rm": ("rm", "dataset", "big", "--yes"),
        "sync": ("sync",),
    }[job]
    shutil.copytree(filled.store.root, tmp_path / "before")
    undisturbed = workbench.open(shutil.copytree(filled.store.root, tmp_path / "undisturbed"))
    started = os.times().children_user
    finish(start(*command, "--workspace", undisturbed.store.root))
    took, chance, killed = os.times().children_user - started, random.Random(job), 0

    # Once at any moment, then within moments of the first write to the record and to the replica.
    for file in (None, *[filled.store.record] * (job != "sync"), filled.store.replica):
        if job in ("rm", "sync"):  # one transaction, which an earlier kill may have come too late for
            shutil.rmtree(filled.store.root)
            shutil.copytree(tmp_path / "before", filled.store.root)
        process = start(*command)
        if file:
            stamp, log = file.stat().st_mtime_ns, file.with_suffix(".duckdb.wal")
            until(lambda: log.exists() or file.stat().st_mtime_ns != stamp, process)  # noqa: B023
            time.sleep(chance.uniform(0, 0.01))
        else:  # in processor time, which a busy machine doesn't stretch
            moment, usage = chance.uniform(0.3, 0.7) * took, psutil.Process(process.pid)
            until(lambda: usage.cpu_times().user > moment, process)  # noqa: B023
        process.kill()
        process.communicate()
        killed += process.returncode == -signal.SIGKILL
        assert_whole(filled)
    assert killed >= 2
    if job == "rm" and "big" not in filled.sql("FROM datasets")["dataset"]:
        command = ("sync",)
    finish(start(*command))
    for file in (filled.store.record, filled.store.replica):
        assert contents(file, VARYING) == contents(undisturbed.store.record, VARYING)


def test_ctrl_c_keeps_the_finished_vectors(ws, cli):
    cli("add", "digits", "--limit", 400)
    quick_lines = "from workbench import cli, progress; progress.SECONDS_BETWEEN_LINES = 0; cli.main()"
    command = [sys.executable, "-c", quick_lines, "embed", "digits-400", "--encoder", "resnet18"]
    restore_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job starts with it ignored
    on_cpu = os.environ | {"WORKBENCH_DEVICE": "cpu"}
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_ctrl_c, env=on_cpu)
    assert "left" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    finish(process, fails="the same command resumes")
    kept = ws.sql("SELECT count(*) FROM embeddings").item()
    assert 0 < kept < 400
    assert f"{400 - kept} new vectors" in cli("embed", "digits-400", "--encoder", "resnet18").out


def test_a_full_disk_gets_a_message_and_loses_nothing(filled, tmp_path, cli):
    (disk := tmp_path / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=64m tmpfs "$0" && cp -r "$WORKBENCH_WORKSPACE"/. "$0" || exit
        cat /dev/zero > "$0/filler" 2> /dev/null
        "$@" --workspace "$0"; status=$?
        rm -r "$0/filler" "$WORKBENCH_WORKSPACE" && cp -r "$0" "$WORKBENCH_WORKSPACE" && exit $status
    """
    wrapper = [*namespace("--map-root-user", "--mount"), "sh", "-c", script, disk]
    for command in (("add", "digits"), SWEEP):
        finish(start(*command, wrapper=wrapper), fails="No space left")
        assert_whole(filled)
    cli(*SWEEP)
    assert filled.sql("SELECT count(*) FROM sweep_cells").item() == 14


def test_a_read_only_workspace_answers_and_refuses_to_write(filled):
    wrapper = namespace() if os.geteuid() == 0 else []  # where root has no more rights than the files' owner
    subprocess.run(["chmod", "-R", "a-w", filled.store.root], check=True)
    try:
        assert "class0" in finish(start("report", "published", wrapper=wrapper))
        assert "published" in finish(start("sql", "FROM leaderboard", wrapper=wrapper))
        finish(start(*SWEEP, wrapper=wrapper), fails="is read-only")
    finally:
        subprocess.run(["chmod", "-R", "u+w", filled.store.root], check=True)


def test_two_writers_a_dashboard_and_a_shell_at_once(filled, cli):
    with holding(filled.store.replica):
        writers = [start(*SWEEP), start(*SWEEP)]
        page = AppTest.from_file(str(Path(dashboards.__file__).with_name("app.py")), default_timeout=120)
        while any(writer.poll() is None for writer in writers):
            assert not page.run().exception
            assert filled.sql(BROKEN).is_empty()
        for writer in writers:
            finish(writer)
    cli("sync")
    assert filled.sql("SELECT count(*) FROM sweep_cells").item() == 14
    assert contents(filled.store.replica) == contents(filled.store.record)


def test_a_slow_console_query_only_delays_a_writer(filled):
    query = partial(console.run_with_limits, filled.store, seconds=6, rows=1)
    query("SELECT 1")  # starts the console's process
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(query, "SELECT sum(hash(i)) FROM range(1e13::BIGINT) t(i)")
        impatient = "import workbench.store.folder as s, workbench.cli as c; s.PATIENCE_SECONDS = 0.05; c.main()"
        writer = subprocess.run(
            [sys.executable, "-c", impatient, "rm", "run", "published", "--yes"], capture_output=True
        )
    assert (writer.returncode, b"Waiting for another job" in writer.stderr) == (0, True)
    with pytest.raises(WorkbenchError, match="stopped after"):
        slow.result()
    assert filled.sql("FROM runs").is_empty()


def test_a_workspace_moves_to_any_path(ws, cli, image_folder, tmp_path):
    cli("add", image_folder({"a": 5, "b": 5}, root="my [1] 'images'"), "--name", "d")
    cli("fit", "d", "--encoder", "resnet18", "--name", "r")
    moved = ws.store.root.rename(tmp_path / """it's a [new] "place" *{x}%20$HOME""")
    copied = shutil.copytree(moved, tmp_path / "copy")
    cli("fit", "d", "--encoder", "resnet18", "--head", "gda", "--workspace", moved)
    assert cli("predict", "r", tmp_path / "my [1] 'images'/a/0.png", "--format", "json", "--workspace", moved).rows
    assert [len(cli("--workspace", root, "report", "--format", "json").rows) for root in (moved, copied)] == [2, 1]
    assert contents(moved / "workbench.duckdb") == contents(moved / ".store/store.duckdb")
    cli("sync", "--workspace", moved.rename(tmp_path / "why?"), fails="Rename or move")


def test_source_images_changed_or_gone(ws, cli, image_folder):
    folder = image_folder({"a": 5, "b": 5})
    cli("add", folder)
    (folder / "a/0.png").unlink()
    shutil.copy(folder / "a/1.png", folder / "b/0.png")
    cli("embed", "images", "--encoder", "resnet18", fails="b/0.png: changed since it was added")
    assert ws.sql("SELECT count(*) FROM embeddings").item() == 8
    cli("add", folder)
    shutil.rmtree(folder)
    cli("fit", "images", "--encoder", "resnet18")  # every vector is cached


def damage(file, how):
    data = bytearray(file.read_bytes())
    if how == "deleted":
        file.unlink()
    elif how == "scrambled":
        data[20_000::4099] = bytes(byte ^ 255 for byte in data[20_000::4099])
        file.write_bytes(data)
    else:
        file.write_bytes(
            {"truncated": data[: len(data) // 8], "emptied": b"", "overwritten": b"not a database" * 999}[how]
        )
    return file.read_bytes() if file.exists() else None


DAMAGE = ["deleted", "scrambled", "truncated", "emptied", "overwritten"]


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_record_is_kept_and_restored_from_the_replica(filled, cli, how):
    before, left = contents(filled.store.record), damage(filled.store.record, how)
    for command in (("report",), ("sync",), ("add", "digits")):
        cli(*command, fails="workbench restore")
    cli("restore")
    assert contents(filled.store.record) == before
    assert [file.read_bytes() for file in filled.store.folder.glob("*.aside-*")] == [left] * (left is not None)
    add_random_run(filled, "later")
    assert contents(filled.store.replica) == contents(filled.store.record)


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_replica_is_set_aside_and_rebuilt(filled, cli, how):
    left = damage(filled.store.replica, how)
    cli("sync")
    assert contents(filled.store.replica) == contents(filled.store.record)
    assert [file.read_bytes() for file in filled.store.root.glob("*.aside-*")] == [left] * (left is not None)


def test_sync_finds_damage_deep_in_the_replica(filled, cli):
    add_dataset(filled, "big", test=[20_000] * 3)
    cli("sync")
    with filled.store.replica.open("r+b") as file:
        file.seek(file.read().index(filled.features("big", "resnet18", "test").vectors[30_000].tobytes()))
        file.write(b"damage")
    assert "is damaged" in cli("sync").err
    assert contents(filled.store.replica) == contents(filled.store.record)


def test_a_newer_format_is_refused_untouched(filled, cli):
    with duckdb.connect(filled.store.record) as connection:
        connection.execute("UPDATE workbench_format SET format = ?", [schema.FORMAT + 1])
    before = [file.read_bytes() for file in (filled.store.record, filled.store.replica)]
    for command in (("report",), ("sync",), ("add", "digits"), ("restore",)):
        cli(*command, fails=f"has format {schema.FORMAT + 1}")
    assert [file.read_bytes() for file in (filled.store.record, filled.store.replica)] == before


def test_leftovers_are_cleaned_up_and_freed_space_is_reused(filled, cli):
    filled.store.weights.mkdir()
    leftovers = [filled.store.weights / "orphan.safetensors", filled.store.scratch / "workbench.duckdb"]
    for file in [*leftovers, young := filled.store.weights / "about-to-commit.safetensors"]:
        file.touch()
    for file in leftovers:
        os.utime(file, (0, time.time() - 2 * folder.ORPHAN_SECONDS))
    sizes = []
    for seed in range(4):
        add_dataset(filled, "big", train=[5000] * 2, centres=np.eye(2, 16), test=[40_000] * 2, seed=seed)
        add_random_run(filled, "doomed", "big")
        sizes.append([file.stat().st_size for file in (filled.store.record, filled.store.replica)])
        cli("rm", "dataset", "big", "--yes")
        cli("rm", "encoder", "resnet18", "--yes")
    assert (np.array(sizes[-1]) < 1.5 * np.array(sizes[0])).all()
    assert young.exists()
    assert not any(file.exists() for file in leftovers)


@pytest.mark.parametrize("free", ["0", "8k", "200k"])
def test_a_first_add_on_a_full_disk_gets_a_message_and_can_be_repeated(tmp_path, free):
    (disk := tmp_path / "disk").mkdir()
    script = f"""
        mount -t tmpfs -o size=32m tmpfs "$0" || exit
        cat /dev/zero > "$0/filler" 2> /dev/null; truncate -s -{free} "$0/filler"
        "$@" --workspace "$0/new" && exit 1
        rm "$0/filler" && "$@" --workspace "$0/new"
    """
    wrapper = [*namespace("--map-root-user", "--mount"), "sh", "-c", script, disk]
    assert "(revision 1)" in finish(start("add", "digits", "--limit", 20, wrapper=wrapper))
