import shutil
from html import unescape
from re import sub

import pytest
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

from tests.dashboards import browsing


class Shown(AppTest):
    """An AppTest that can also read our own elements."""

    @property
    def markup(self):
        return "\n".join(e.proto.body for e in self.get("html") if not e.proto.body.startswith("<style"))

    @property
    def words(self):
        """The page's sentences, headings and captions as a reader sees them."""
        return " ".join(unescape(sub(r"<[^>]*>", " ", self.markup)).split())

    @property
    def queries(self):
        return [block.value for block in self.code if block.language == "sql"]


@pytest.fixture
def visit():
    """Run a page on this test's workspace, with the given URL parameters. It must not raise."""

    def run(page, **parameters):
        app = AppTest.from_string("from dashboards import navigation\nnavigation.show()", default_timeout=120)
        app.__class__ = Shown
        app._page_hash = calc_hash(page)  # switch_page() takes only files, and our pages are functions
        app.query_params.update(parameters)
        app.run()
        assert not app.exception, app.exception[0].stack_trace + [app.exception[0].message]
        return app

    return run


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with browsing.chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser):
    """A browser tab, 1280 px wide. The test fails if it asks anything of a host other than loopback."""
    with browser.new_context(viewport=browsing.VIEWPORT) as context:
        asked = []
        context.on("request", lambda request: asked.append(request.url))
        yield context.new_page()
    assert [url for url in asked if not url.startswith(("http://127.0.0.1:", "data:", "blob:"))] == []
