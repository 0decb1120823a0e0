import http.client
import os
import shutil
import socket
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.dashboards import browsing
from workbench import dashboards

HEADLESS = {"STREAMLIT_SERVER_HEADLESS": "true"}


def status(port, path="/_stcore/health", host="127.0.0.1", **headers):
    with closing(http.client.HTTPConnection(host, port)) as connection:
        connection.request("GET", path, headers={key.replace("_", "-"): value for key, value in headers.items()})
        return connection.getresponse().status


def handshake(port, origin):
    key = {"Sec_WebSocket_Key": "A" * 22 + "==", "Sec_WebSocket_Version": "13"}
    return status(port, "/_stcore/stream", Connection="Upgrade", Upgrade="websocket", Origin=origin, **key)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_plain_streamlit_run_is_safe_even_with_careless_settings_nearby(tmp_path):
    package = shutil.copytree(Path(dashboards.__file__).parent, tmp_path / "site" / "dashboards")
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit" / "config.toml").write_text('[server]\naddress = "127.0.0.2"\nallowedHosts = ["*"]\n')
    port = browsing.free_port()
    command = [sys.executable, "-m", "streamlit", "run", package / "app.py", f"--server.port={port}"]
    with browsing.started(command, port, cwd=tmp_path, env=os.environ | HEADLESS):
        assert status(port) == 200
        assert not browsing.listening(port, "127.0.0.2")
        assert status(port, Host="elsewhere.invalid") == 400
        assert handshake(port, f"http://127.0.0.1:{port}") == 101
        assert handshake(port, "http://localhost") == 403  # another site on this machine


def test_killing_the_command_stops_the_server():
    port = browsing.free_port()
    command = [sys.executable, "-m", "workbench", "dashboard", "--port", port]
    with browsing.started(command, port, env=os.environ | HEADLESS) as process:
        assert status(port, Host="elsewhere.invalid") == 400
        process.kill()
        process.wait()
        assert not browsing.listening(port)


def test_a_port_in_use_is_explained(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cli("dashboard", "--port", taken.getsockname()[1], fails="Choose another --port")


def test_host_opens_it_up_with_a_warning(cli, monkeypatch):
    started = []
    monkeypatch.setattr(os, "execv", lambda program, arguments: started.extend(arguments))
    assert "no login" in cli("dashboard", "--host", "0.0.0.0").err
    assert {"--server.address=0.0.0.0", "--server.allowedHosts=*"} <= set(started)
