import csv
import re
import shutil

import duckdb
import pytest
from playwright.sync_api import expect

import workbench
from tests import synthetic
from tests.dashboards import browsing
from tests.dashboards.workspaces import DATASET, HOSTILE

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def served(browser, awkward_original, tmp_path_factory):
    ws = workbench.open(shutil.copytree(awkward_original, tmp_path_factory.mktemp("served") / "workspace"))
    with browsing.serving(ws.store.root) as address:
        yield ws, address


def test_a_click_opens_a_cell_and_the_link_keeps_it(served, tab):
    ws, address = served
    tab.goto(f"{address}/classes")
    browsing.settle(tab)
    expect(tab.get_by_role("combobox", name="Data set")).to_have_value(DATASET)
    run = tab.get_by_role("combobox", name="Run").input_value()
    for name in (HOSTILE[1], HOSTILE[0]):
        browsing.click_cell(tab, name, name)
        expect(tab.get_by_role("combobox", name="Called")).to_have_value(name)
    browsing.settle(tab)
    query = "SELECT image_id FROM predictions WHERE run = $1 AND label = $2 AND predicted = $2 ORDER BY confidence DESC"
    expected = ws.sql(query, [run, HOSTILE[0]])["image_id"].head(24).to_list()
    shown = "figures => figures.map(figure => figure.title.split('\\n')[0])"
    assert tab.locator(".gallery figure").evaluate_all(shown) == expected
    tab.goto(tab.url)
    browsing.settle(tab)
    assert tab.locator(".gallery figure").evaluate_all(shown) == expected

    tab.get_by_label("Show data").first.dispatch_event("click")
    unsafe_export = tab.locator("[aria-label^='Download as CSV']").first
    expect(unsafe_export).to_be_attached()
    expect(unsafe_export).to_be_hidden()
    tab.get_by_role("button", name="SQL").first.click()
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download CSV").click()
    with download.value.path().open(encoding="utf-8") as file:
        assert {row["label"] for row in csv.DictReader(file)} == {"'" * name.startswith("=") + name for name in HOSTILE}


def test_the_slider_redraws_the_matrix_and_the_link_keeps_it(served, tab):
    ws, address = served

    def found_at(strength):
        query = "FROM with_prior('two: ok', ?) WHERE label = 'defect' AND predicted = 'defect'"
        return tab.get_by_label(f"defect called defect: {len(ws.sql(query, [strength]))}", exact=True)

    tab.goto(f"{address}/imbalance?run=two: ok")
    expect(found_at(0)).to_be_visible()
    browsing.settle(tab)
    browsing.slide(tab, 1)
    expect(found_at(1)).to_be_visible()
    expect(found_at(0)).to_be_hidden()
    for setting in ("1.05", "1.1"):
        browsing.settle(tab)
        tab.get_by_role("slider").press("ArrowRight", delay=30)
        tab.wait_for_url(f"**balance={setting}*")
    tab.goto(tab.url)
    expect(found_at(1.1)).to_be_visible()


def test_a_new_run_appears_while_a_shell_holds_the_replica(served, tab):
    ws, address = served
    tab.goto(f"{address}/?dataset=two")
    browsing.settle(tab)
    with duckdb.connect(ws.store.replica):
        synthetic.add_random_run(ws, "newcomer", "two", skill=9)
        expect(tab.locator(".finding h1")).to_contain_text("“newcomer” scores highest")
    tab.get_by_role("link", name="Classes").click()
    expect(tab.get_by_role("combobox", name="Run")).to_have_value(re.compile("^two: "))
    browsing.settle(tab)
    shown = tab.url
    tab.get_by_role("link", name="Compare").first.click()
    tab.wait_for_url("**/compare*")
    browsing.settle(tab)
    tab.go_back()
    expect(tab).to_have_url(shown)
    browsing.settle(tab)
    tab.go_back()
    expect(tab.locator(".finding h1")).to_contain_text("scores highest")
