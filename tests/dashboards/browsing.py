"""A real server and a real browser, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

VIEWPORT = {"width": 1280, "height": 900}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port, host="127.0.0.1"):
    with socket.socket() as client:
        return client.connect_ex((host, port)) == 0


@contextmanager
def started(command, port, **options):
    """The process of a command, once it listens on `port`."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        try:
            while not listening(port):
                assert process.poll() is None, "the server ended"
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


@contextmanager
def serving(workspace):
    """The address of `workbench dashboard` on a workspace's folder."""
    port = free_port()
    command = [sys.executable, "-m", "workbench", "dashboard", "--port", port, "--workspace", workspace]
    with started(command, port, env=os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"}):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=shutil.which("chromium")) as found:
        yield found


def settle(tab):
    """Wait until the page has run and its charts are drawn."""
    tab.wait_for_function(
        """() => document.querySelector('.finding, .callout')
            && document.querySelector('[data-test-script-state=notRunning]')
            && !document.querySelector('[data-testid=stSkeleton]')
            && !document.querySelector('[data-testid=stVegaLiteChart]:not(:has(svg.marks))')""",
        timeout=120_000,
    )


def click_cell(tab, label, predicted):
    """Click the middle of a cell of the confusion matrix, which is where its number is."""
    box = tab.get_by_label(f"{label} called {predicted}:").first.bounding_box()
    tab.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def slide(tab, setting):
    """Click the prior slider's track at a setting from 0 to 2."""
    scale, slider = (tab.locator(part).first.bounding_box() for part in (".scale", "[data-testid=stSliderThumbValue]"))
    tab.mouse.click(scale["x"] + scale["width"] * setting / 2, slider["y"] + slider["height"] + 7)


def add_template(tab, template):
    field = tab.get_by_placeholder("a blurry photo")
    field.fill(template)
    field.press("Enter")
