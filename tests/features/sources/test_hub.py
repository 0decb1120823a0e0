"""The hub path, against a stand-in on loopback."""

import errno
import hashlib
import io
import json
import math
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import datasets
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants
from PIL import Image

from workbench.features import reading
from workbench.features.sources import hub
from workbench.pipelines import main_job

COMMIT = "1" * 40


def parquet(labels, shade):
    cells = []
    for row in range(len(labels)):
        Image.new("RGB", (8, 8), (shade, row, 0)).save(file := io.BytesIO(), "PNG")
        cells.append({"bytes": file.getvalue(), "path": None})
    features = {"picture": {"_type": "Image"}, "species": {"_type": "ClassLabel", "names": ["wren", "owl"]}}
    table = pa.table({"picture": cells, "species": labels})
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


FILES = {
    "data/train-00000-of-00001.parquet": parquet([0, 1, 1, 0], 0),
    "data/validation-00000-of-00001.parquet": parquet([1, 0], 99),
}


class StandIn(BaseHTTPRequestHandler):
    """Serves FILES as any data set, but answers with the status `refusal` where the path holds `refused`."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.asked.append(path)
        entries = [{"type": "file", "path": name, "size": len(data), "oid": COMMIT} for name, data in FILES.items()]
        folder = [{"type": "directory", "path": "data", "oid": COMMIT}]
        if self.server.refusal and self.server.refused in path and self.server.refusals > 0:
            self.server.refusals -= 1
            self.answer(self.server.refusal, b"")
        elif "/resolve/" in path:
            data = FILES.get(path.partition("/resolve/")[2].partition("/")[2])
            self.answer(200 if data else 404, data or b"")
        elif "/tree/" in path:
            inside = entries if path.endswith("/data") else folder + entries * ("recursive=true" in self.path.lower())
            self.answer(200 if path.endswith(("/data", COMMIT)) else 404, json.dumps(inside).encode())
        elif "/paths-info/" in path:
            asked = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.answer(200, json.dumps([entry for entry in entries if entry["path"] in asked]).encode())
        else:
            siblings = [{"rfilename": name} for name in FILES]
            self.answer(200, json.dumps({"id": "someone/birds", "sha": COMMIT, "siblings": siblings}).encode())

    do_HEAD = do_POST = do_GET

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        for name, value in self.server.refusal_headers.items() if status == self.server.refusal else ():
            self.send_header(name, value)
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that were to be waited for the hub."""
    monkeypatch.setattr(hub, "time", SimpleNamespace(sleep=(asked := []).append))
    return asked


@pytest.fixture
def hub_at(monkeypatch):
    """Send this process's hub requests to a port on loopback, and let it connect to nothing else."""

    def point(port):
        def connect(address, *arguments, original=socket.create_connection, **options):
            assert address == ("127.0.0.1", port), f"a request for {address}"
            return original(address, *arguments, **options)

        files = constants.HUGGINGFACE_CO_URL_TEMPLATE.removeprefix(constants.ENDPOINT)
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", constants.ENDPOINT + files)
        monkeypatch.setattr(socket, "create_connection", connect)
        return constants.ENDPOINT

    return point


@pytest.fixture
def server(hub_at, waits):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.refusal, server.refused, server.asked = None, "", []
        server.refusals, server.refusal_headers, server.waits = math.inf, {}, waits
        server.address = hub_at(server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def features(cli, monkeypatch):
    """The main job as far as its data set: the runs don't depend on where that came from."""

    def stop(*arguments, **options):
        raise SystemExit

    monkeypatch.setattr(main_job, "fit", stop)
    return lambda *arguments, **options: cli("features", *arguments, **options)


@pytest.fixture
def in_a_process(server, tmp_path):
    """The hub's libraries read their settings on import."""

    def run(*arguments):
        settings = {"HF_ENDPOINT": server.address, "HF_HOME": str(tmp_path / "cache"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        command = [sys.executable, "-m", "workbench", *arguments]
        return subprocess.run(command, env=others | settings, capture_output=True, text=True, timeout=120)

    return run


def test_a_hub_data_set_with_its_own_column_and_split_names(ws, server, in_a_process, tmp_path):
    def add_from_hub():
        done = in_a_process("add", "someone/birds")
        assert done.stdout.startswith("birds (revision 1): 2 classes; 4 train, 2 test images."), done.stderr
        return ws.sql("FROM images ORDER BY position")

    images = add_from_hub()
    assert images.select("image_id", "split", "label").rows()[3:] == [
        ("train/3", "train", "wren"),
        ("validation/0", "test", "owl"),
        ("validation/1", "test", "wren"),
    ]
    [handle] = reading.fetch(images.select("file", "file_row").rows()[-1:])
    assert Image.open(io.BytesIO(reading.read(handle))).getpixel((0, 0)) == (99, 1, 0)

    server.asked.clear()
    assert ws.add("someone/birds").revision == 1
    assert not any("/tree/" in path for path in server.asked)
    shutil.rmtree(tmp_path / "cache")
    assert add_from_hub()["image_hash"].equals(images["image_hash"]) and Path(images["file"][0]).exists()


def test_a_stored_data_set_works_by_name_while_the_hub_is_down(ws, server, in_a_process, tmp_path):
    server.refusal, server.refused, server.refusals = 503, "/revision/", 1
    assert in_a_process("add", "someone/birds").returncode == 0
    server.refused, server.refusals = "", math.inf
    assert ws.add("birds", limit=4).name == "birds-4"
    assert ws.add("birds").revision == 1
    fixes = pl.DataFrame({"image_id": ["train/0"], "label": ["owl"]})
    assert "4 train, 2 test images. Corrections: 1 relabelled" in ws.add("birds", corrections=fixes).summary
    shutil.rmtree(tmp_path / "cache")
    assert ws.add("someone/birds").revision == 2


def test_a_configuration_is_chosen_by_name(ws, in_a_process, monkeypatch):
    configurations = "".join(
        f"- config_name: {name}\n  data_files:\n  - split: train\n    path: data/{files}-*\n"
        for name, files in (("large", "train"), ("small", "validation"))
    )
    monkeypatch.setitem(FILES, "README.md", f"---\nconfigs:\n{configurations}---\n".encode())
    assert "'large', 'small'. Name one as in someone/birds:small" in in_a_process("add", "someone/birds").stderr
    assert in_a_process("add", "someone/birds:small").returncode == 0
    assert ws.sql("SELECT dataset, count(*) FROM images GROUP BY ALL").rows() == [("birds-small", 2)]


@pytest.mark.parametrize(
    ("status", "where", "waited"),
    [(403, "", []), (404, "", []), (503, "", [1, 2, 4, 8]), (503, "/resolve/", [1, 2, 4, 8])],
)
def test_without_a_source_a_lasting_refusal_falls_back_to_digits(ws, server, features, status, where, waited):
    server.refusal, server.refused = status, where
    assert f"can't serve CIFAR-10 (HTTP {status})" in features("--limit", 40).err
    assert ws.sql("SELECT dataset, mirrorable FROM datasets").rows() == [("digits-40", False)]
    assert server.waits == waited


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [(503, {}, 1), (429, {"Retry-After": "7"}, 7), (429, {"RateLimit": '"api";r=0;t=55'}, 55)],
)
def test_a_passing_refusal_is_waited_out_as_the_hub_asks(server, status, headers, wait):
    server.refusal, server.refusals, server.refusal_headers = status, 1, headers
    assert hub.source("uoft-cs/cifar10").stamp == COMMIT
    assert server.waits == [wait]


@pytest.mark.parametrize(("status", "headers"), [(429, {}), (503, {"Retry-After": "3600"})])
def test_a_refusal_that_will_pass_never_swaps_the_data(ws, server, features, status, headers):
    server.refusal, server.refusal_headers = status, headers
    features(fails="Try again in a few minutes")
    assert ws.sql("FROM datasets").is_empty()
    assert sum(server.waits) < 20


def test_a_full_disk_never_swaps_the_data(ws, server, features, monkeypatch):
    def full(*arguments, **options):
        raise datasets.exceptions.DatasetGenerationError from OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(datasets, "get_dataset_config_names", lambda *arguments, **options: ["default"])
    monkeypatch.setattr(datasets, "load_dataset", full)
    features(fails="The disk has no room")
    assert ws.sql("FROM datasets").is_empty()


def test_a_gated_data_set_says_to_log_in(server, cli):
    server.refusal, server.refused, server.refusal_headers = 401, "/resolve/", {"X-Error-Code": "GatedRepo"}
    cli("add", "someone/birds", fails="is gated. Accept its terms on its page at huggingface.co, and log in")


def test_a_hub_that_hangs_or_is_down_falls_back_too(ws, features, hub_at, monkeypatch):
    monkeypatch.setattr(hub, "ANSWER_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        hub_at(silent.getsockname()[1])
        assert "refused" in features("--limit", 40).err
        silent.listen()
        assert "timed out" in features("--limit", 40).err
    assert ws.sql("FROM datasets")["dataset"].to_list() == ["digits-40"]


def test_a_data_sets_name_is_a_source_for_the_main_job_and_keeps_its_corrections(ws, cli, features, tmp_path):
    cli("add", "digits", "--limit", 40)
    (tmp_path / "fixes.csv").write_text(f"image_id,action\n{ws.sql('FROM images')['image_id'][0]},exclude\n")
    summary = cli("add", "digits-40", "--corrections", tmp_path / "fixes.csv").out
    assert "1 excluded" in summary and summary in features("digits-40").err


def test_a_named_source_never_falls_back(ws, server, features):
    server.refusal = 503
    features("uoft-cs/cifar10", fails="can't serve a data set of that name (HTTP 503)")
    assert ws.sql("FROM datasets").is_empty()
