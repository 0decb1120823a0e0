"""The replica under DuckDB 1.2, the oldest release that it serves."""

import json
import os
import subprocess
import sys

import pytest

from workbench.store import schema

RUN, OTHER = "'photos/clip-b32/linear/none'", "'photos/clip-b32/prompt'"
# A call of each macro that no view and no other macro calls.
CALLS = [
    f"compare({RUN}, {OTHER})",
    f"compare({RUN}, {OTHER}, split := 'validation', shared := true)",
    f"compare({RUN}, {OTHER}, split := 'all')",
    f"with_prior({RUN}, 0.5)",
    "with_prior('photos/best/recall-roses-0.8', 1, split := 'all')",
    f"calibration_error({RUN}, bins := 5)",
    f"top_k({RUN}, 2)",
    f"ranking_metrics({RUN})",
    f"precision_recall({RUN}, 'roses', split := 'validation')",
    "prompt_ensemble('photos', 'clip-b32', ['{}', 'art of the {}.'])",
    "confusion_of('predictions')",
    f"cells_of('predictions', {RUN}, 3)",
    f"matrix_of('all_confusion', {RUN}, 3, split := 'all')",
    f"shared_hard_pairs([{RUN}, {OTHER}])",
    f"slice_metrics({RUN}, 'brightness')",
    f"compare_slices({RUN}, {OTHER})",
    "images_near('photos', 'clip-b32', list_resize([1::FLOAT], 512, 0))",
]
SCRIPT = """
import duckdb, json, sys
connection = duckdb.connect(sys.argv[1], read_only=True)
results = {name: connection.execute(f"FROM {name} ORDER BY ALL").fetchall() for name in json.load(sys.stdin)}
json.dump([duckdb.__version__, results], sys.stdout, default=str)
"""


@pytest.fixture(scope="module")
def old_duckdb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("duckdb")
    pip = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--target", folder, "duckdb==1.2.2"]
    if subprocess.run(pip, capture_output=True, check=bool(os.environ.get("CI"))).returncode:
        pytest.skip("DuckDB 1.2 can't be installed for this Python, or without a network")
    return folder


def flat(value):
    return [leaf for item in value for leaf in flat(item)] if isinstance(value, list) else [value]


def test_every_macro_is_called():
    reached = [d for d in schema.definitions() if d.kind == "VIEW" or any(c.startswith(f"{d.name}(") for c in CALLS)]
    for caller in reached:  # grows on the way
        reached += [d for d in schema.definitions() if d not in reached and caller.uses(d.name)]
    assert [d.name for d in schema.definitions() if d.kind == "MACRO" and d not in reached] == []


def test_every_table_view_and_macro_gives_the_same_rows(photos_ws, cli, old_duckdb):
    sites = photos_ws.sql("SELECT image_id, (position % 3)::VARCHAR AS site FROM images")
    photos_ws.add("photos", metadata=sites)
    cli("slices", "photos/best", "--by", "site", "--hold-out")
    cli("correct", "photos/best", "--recall", "roses=0.8")
    names = json.dumps([d.name for d in schema.definitions() if d.kind != "MACRO"] + CALLS)
    command = [sys.executable, "-c", SCRIPT, photos_ws.store.replica]
    (_, new), (version, old) = (
        json.loads(subprocess.check_output(command, input=names, text=True, env=os.environ | extra))
        for extra in ({}, {"PYTHONPATH": str(old_duckdb)})
    )
    assert version == "1.2.2"
    for name, rows in new.items():
        assert flat(old[name]) == pytest.approx(flat(rows), abs=1e-4), name
    assert all(new[call] for call in CALLS)
