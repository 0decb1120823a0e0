import json
import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import workbench
from workbench.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def own_workspace(tmp_path, monkeypatch):
    """Commands use this test's folder unless told otherwise, and notes reach `caplog` until one runs."""
    monkeypatch.setenv("WORKBENCH_WORKSPACE", str(tmp_path / "workspace"))
    log = logging.getLogger("workbench")
    log.propagate = True
    log.setLevel(logging.INFO)


@pytest.fixture(scope="session")
def data():
    """The folder with cifar10/, photos/ and predictions/."""
    if not (folder := os.environ.get("WORKBENCH_TEST_DATA")):
        pytest.skip("WORKBENCH_TEST_DATA doesn't name the folder of real images")
    return Path(folder).resolve()


@pytest.fixture
def ws():
    return workbench.open(create=True)


@pytest.fixture
def cli(capsys):
    """Run a command in this process. It must succeed unless `fails` is the text that its error holds."""

    def run(*arguments, fails=None):
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        outcome = Outcome(end.value.code or 0, *capsys.readouterr())
        assert (outcome.status != 0) == (fails is not None), outcome.err
        assert (fails or "") in outcome.err
        return outcome

    return run


@pytest.fixture
def image_folder(tmp_path):
    """Make a folder of small, distinct images from {subfolder: count}. Each subfolder has its own colour."""
    random = np.random.default_rng(0)

    def make(counts, root="images"):
        for folder, count in counts.items():
            (tmp_path / root / folder).mkdir(parents=True, exist_ok=True)
            colour = np.random.default_rng(list(Path(folder).name.encode())).integers(0, 200, 3)
            first = len(list((tmp_path / root / folder).iterdir()))
            for number in range(first, first + count):
                pixels = (colour + random.integers(0, 56, (24, 24, 3))).astype(np.uint8)
                Image.fromarray(pixels).save(tmp_path / root / folder / f"{number}.png")
        return tmp_path / root

    return make


def _after_main_job(folder, *arguments):
    with pytest.raises(SystemExit) as end:
        main(["features", *map(str, arguments), "--workspace", str(folder)])
    assert not end.value.code
    return folder


@pytest.fixture(scope="session")
def photos_original(data, tmp_path_factory):
    return _after_main_job(tmp_path_factory.mktemp("photos"), data / "photos")


@pytest.fixture(scope="session")
def cifar_original(data, tmp_path_factory):
    return _after_main_job(tmp_path_factory.mktemp("cifar"), data / "cifar10", "--limit", 1200, "--encoder", "clip-b32")


@pytest.fixture
def photos_ws(photos_original, tmp_path):
    """This test's workspace, after the main job on `photos`."""
    return workbench.open(shutil.copytree(photos_original, tmp_path / "workspace"))


@pytest.fixture
def cifar_ws(cifar_original, tmp_path):
    """This test's workspace, after the main job on `cifar10-1200` with clip-b32."""
    return workbench.open(shutil.copytree(cifar_original, tmp_path / "workspace"))
