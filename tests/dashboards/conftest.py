import shutil
from html import unescape
from re import sub
from urllib.parse import urlsplit

import polars as pl
import pytest
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

import workbench
from tests.dashboards import browsing, workspaces


class Shown(AppTest):
    """An AppTest that can also read our own elements."""

    @property
    def markup(self):
        return "\n".join(e.proto.body for e in self.get("html") if not e.proto.body.startswith(("<style", "<script")))

    @property
    def words(self):
        """The page's sentences, headings and captions as a reader sees them."""
        return " ".join(unescape(sub(r"<[^>]*>", " ", self.markup)).split())

    def charted(self, title):
        """The rows that the browser gets for a chart."""
        [chart] = [chart for chart in self.get("vega_lite_chart") if chart.proto.alt == title]
        return pl.read_ipc_stream(chart.proto.data.data)

    def labelled(self, kind, label):
        return next(widget for widget in getattr(self, kind) if widget.label == label)

    @property
    def queries(self):
        return [block.value for block in self.code if block.language == "sql"]


@pytest.fixture
def visit():
    """Run a page on this test's workspace, with the given URL parameters. It must not raise."""

    def run(page, /, **parameters):
        app = AppTest.from_string("from workbench.dashboards import navigation\nnavigation.show()", default_timeout=120)
        app.__class__ = Shown
        app._page_hash = calc_hash(page)  # switch_page() takes only files, and our pages are functions
        app.query_params.update(parameters)
        app.run()
        assert not app.exception, [app.exception[0].message, *app.exception[0].stack_trace]
        return app

    return run


@pytest.fixture(scope="session")
def awkward_original(tmp_path_factory):
    ws = workbench.open(tmp_path_factory.mktemp("awkward"), create=True)
    workspaces.with_heads(ws, "two", (400, 20), ["ok", "defect"], noise=0.7)
    workspaces.with_many_classes(ws)
    workspaces.with_heads(ws, workspaces.DATASET, (300, 200, 100, 60, 40, 20, 10, 8), workspaces.HOSTILE)
    return ws.store.root


@pytest.fixture
def awkward(awkward_original, tmp_path):
    """This test's workspace, with 2 classes, 1,000 classes and hostile names."""
    return workbench.open(shutil.copytree(awkward_original, tmp_path / "workspace"))


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with browsing.chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser):
    """A browser tab. The test fails if it asks for anything beyond loopback, or that a hostile name links to."""
    with browser.new_context(viewport=browsing.VIEWPORT) as context:
        asked = []
        context.on("request", lambda request: asked.append(request.url))
        page = context.new_page()
        page.on("websocket", lambda socket: asked.append(socket.url))
        yield page
    assert [
        url for url in asked if not url.startswith(("http://127.0.0.1:", "ws://127.0.0.1:", "data:", "blob:"))
    ] == []
    assert [url for url in asked if urlsplit(url).path.startswith("/stray")] == []
