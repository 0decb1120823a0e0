"""What was stored in format 1 opens, whole, in every version. The fixture is never made again."""

import shutil
from pathlib import Path

import pytest

import workbench
from features import reading
from tests.processes import contents

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1.tar.xz"


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(FIXTURE, tmp_path, filter="data")
    return workbench.open()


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
