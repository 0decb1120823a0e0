"""The dashboard in a real browser, on CIFAR-10 with 1,000 and with 10,000 runs stored."""

import shutil
import statistics
from collections.abc import Callable
from functools import partial

from playwright.sync_api import Browser, Page

from benchmarks.measuring import Bench
from tests.dashboards import browsing
from workbench import Workspace
from workbench.store import schema

RUN = "cifar10/clip-b32/linear/stairs/none"
PAGES = {"overview": "", "classes": f"classes?run={RUN}", "imbalance": f"imbalance?run={RUN}"}
PAGES |= {"compare": f"compare?a={RUN}&b=cifar10/clip-b32/linear", "prompts": "prompts", "sql": "sql"}
# Times are taken inside the browser, from the press of a button or key to the frame after the change.
WATCH = """
    for (const kind of ['pointerdown', 'keydown']) addEventListener(kind, e => window.began = e.timeStamp, true);
    window.until = done => new Promise((resolve, reject) => {
        setTimeout(() => reject(new Error('the page did not change: ' + done)), 120000);
        const frame = () => done() ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(frame);
        requestAnimationFrame(frame);
    });
    window.firstText = until(() => document.querySelector('.finding'));
    window.firstChart = until(() => document.querySelector('.role-mark path, [data-testid=stDataFrame] canvas'));
"""
# What each action must change, in full, before it counts as done.
IMAGES = "[[...document.querySelectorAll('.gallery img')].filter(i => i.complete).map(i => i.alt).join()]"
CHARTS = "[...document.querySelectorAll('{}svg.marks')].slice(0, {}).map(chart => chart.innerHTML)"

RUNS_WITH_PREDICTIONS = 1_000  # later copies have only their counts: 10,000 runs' logits would take 4 GB


def fill(ws: Workspace, total: int) -> None:
    """Copy the stored heads under new names until there are `total` runs."""
    with ws.store.write() as transaction:
        [stored] = transaction.column("SELECT count(*) FROM runs")
        heads = transaction.column("SELECT run_id FROM runs WHERE kind = 'head' AND run NOT LIKE '%/copy%' ORDER BY 1")
        [last] = transaction.column("SELECT greatest(max(run_id), 1e6)::INTEGER FROM runs")  # beyond any new run's
        for first in range(stored, total, 50):
            copies = [(last + 1 + i - stored, heads[i % len(heads)]) for i in range(first, min(first + 50, total))]
            for table in schema.tables_with("run_id"):
                if first < RUNS_WITH_PREDICTIONS or not table.endswith("predictions"):
                    transaction.connection.execute(
                        f"""INSERT INTO {table} BY NAME
                            SELECT t.* REPLACE (t.run || '/copy' || c.copy AS run, c.copy AS run_id)
                            FROM (FROM {table} WHERE run_id <= $last) AS t
                            JOIN (SELECT unnest($copies) AS copy, unnest($originals) AS run_id) AS c USING (run_id)
                            ORDER BY c.copy""",
                        {"last": max(heads), "copies": [c for c, _ in copies], "originals": [o for _, o in copies]},
                    )


def run(bench: Bench) -> None:
    if not shutil.which("chromium"):
        print("Skipped: chromium is not on PATH.")
        return
    ws = bench.cifar10()
    with browsing.chromium() as browser:
        for total in (1_000, 10_000):
            if bench.wants(f"{total} runs"):
                fill(ws, total)
                measure(bench, browser, ws, total)


def measure(bench: Bench, browser: Browser, ws: Workspace, total: int) -> None:
    def report(action: str, target: float | str, times: list[float]) -> None:
        bench.row(runs=total, action=action, target_s=target, median_s=statistics.median(times), slowest_s=max(times))

    with browsing.serving(ws.store.root) as address:
        # Each page's first visit to a server that has just started, by a browser with an empty cache.
        openings = [opening(browser, f"{address}/{page}") for page in PAGES.values()]
        report("open a page: its finding", 2, [text for text, _ in openings])
        report("open a page: its first chart", "–", [chart for _, chart in openings])
        with browser.new_context(viewport=browsing.VIEWPORT) as context:
            context.add_init_script(WATCH)
            tab = context.new_page()
            for page, action, target, work in (
                ("classes", "click a cell: its images", 0.6, clicks),
                ("imbalance", "move the slider: both charts", 0.4, slides),
                ("prompts", "type a prompt: its chart", 1, prompts),
            ):
                tab.goto(f"{address}/{PAGES[page]}")
                browsing.settle(tab)
                report(action, target, work(tab))


def opening(browser: Browser, url: str) -> tuple[float, float]:
    with browser.new_context(viewport=browsing.VIEWPORT) as context:
        context.add_init_script(WATCH)
        tab = context.new_page()
        tab.goto(url)
        text, chart = tab.evaluate("Promise.all([firstText, firstChart])")
        browsing.settle(tab)
        return text / 1000, chart / 1000


def timed(tab: Page, watched: str, action: Callable[[], object]) -> float:
    """Seconds until every item of the JavaScript list `watched` is there and differs from before."""
    tab.wait_for_timeout(300)
    tab.evaluate(
        f"""() => {{
            const before = {watched};
            const changed = now => now.length == before.length && now.every((item, i) => item && item != before[i]);
            window.ended = until(() => changed({watched}));
        }}"""
    )
    action()
    seconds = tab.evaluate("ended.then(time => time - began)") / 1000
    browsing.settle(tab)
    return seconds


def clicks(tab: Page) -> list[float]:
    cells = [("dog", "cat"), ("ship", "airplane"), ("frog", "cat"), ("cat", "cat"), ("deer", "bird")]
    return [timed(tab, IMAGES, partial(browsing.click_cell, tab, *cell)) for cell in cells]


def slides(tab: Page) -> list[float]:
    return [timed(tab, CHARTS.format("", 2), partial(browsing.slide, tab, to)) for to in (0.5, 1, 0.25, 1.2, 0.75)]


def prompts(tab: Page) -> list[float]:
    """The first prompt loads the text tower, and isn't counted."""
    words = ("sharp", "blurry", "tiny", "dark", "pixelated", "bright")
    watched = CHARTS.format(".st-key-playground ", 1)
    return [timed(tab, watched, partial(browsing.add_template, tab, f"a {word} photo of a {{}}.")) for word in words][
        1:
    ]
