"""A two-node Ray cluster on loopback."""

import os
import signal
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import workbench
from tests.processes import contents, finish, start
from tests.synthetic import add_dataset
from workbench.pipelines.embedding import cluster

EMBED = ("embed", "digits-300", "--encoder", "resnet18")


@pytest.fixture(scope="module")
def address():
    with cluster.private_head():
        from ray.cluster_utils import Cluster

        nodes = Cluster()
        for _ in range(2):
            nodes.add_node(num_cpus=1, num_gpus=0, include_dashboard=False, object_store_memory=200 * 2**20)
    assert nodes.address.startswith("127.0.0.1:")
    yield nodes.address
    nodes.shutdown()


def descendants(text):
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * (text in " ".join(process.cmdline()))
    return found


def test_embedding_survives_a_worker_that_dies_and_gives_the_same_vectors(address, ws, cli, tmp_path):
    for root in (ws.store.root, tmp_path / "here"):
        cli("add", "digits", "--limit", 300, "--workspace", root)
    driver = start(*EMBED, "--ray", address)
    while not (busy := descendants("ray::_embed")):
        assert driver.poll() is None, driver.communicate()
        time.sleep(0.05)
    os.kill(busy[0].pid, signal.SIGKILL)
    assert "300 new vectors" in finish(driver)
    cli(*EMBED, "--workspace", tmp_path / "here")
    theirs, ours = (
        w.features("digits-300", "resnet18", "train").vectors for w in (ws, workbench.open(tmp_path / "here"))
    )
    np.testing.assert_allclose(theirs, ours, atol=2e-3)
    assert not descendants("dashboard.py")  # the process that would report usage


@pytest.mark.parametrize("where", ["cluster", "local"])
def test_a_sweep_gives_the_same_cells(address, ws, cli, tmp_path, where):
    here = workbench.open(tmp_path / "here", create=True)
    for each in (ws, here):
        add_dataset(each, train=[100] * 5)
    sweep = ("sweep", "toy", "--encoder", "resnet18", "--repeats", 2, "--imbalance", "stairs", "--imbalance", "none")
    finish(start(*sweep, "--ray", address if where == "cluster" else "local"))
    cli(*sweep, "--workspace", here.store.root)
    assert contents(ws.store.replica)["confusion"] == contents(here.store.replica)["confusion"]
    assert ws.sql("SELECT count(*) FROM sweep_cells").item() == 28
