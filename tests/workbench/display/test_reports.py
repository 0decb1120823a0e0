import re
from html.parser import HTMLParser

from tests import synthetic


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_page_holds_its_figures_and_images(photos_ws, data, tmp_path, cli):
    run = "photos/clip-b32/linear/none"
    cli("report", run, "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    hits = photos_ws.sql("SELECT label = predicted AS hit FROM predictions_of(?, split := 'all')", [run])["hit"]
    assert f"{100 * hits.mean():.1f}\N{NO-BREAK SPACE}%accuracy" in page.text
    assert "tulips: " in page.text
    links = [value for name, value in page.attributes if name in ("src", "href")]
    of_slice = photos_ws.sql("SELECT least(n, 8) AS n FROM weak_slices WHERE run = ? AND rank = 1", [run])["n"].sum()
    assert len(links) - of_slice == min(24, (~hits).sum()) > 0
    assert all(link.startswith("data:image/") for link in links)
    assert str(data) not in page.text + str(page.attributes)


def test_names_stay_text(ws, tmp_path, cli):
    classes, run = ["<script>alert(1)</script>", '" onmouseover="x', "{{ 7 * 7 }} é"], "</title><iframe>"
    synthetic.add_dataset(ws, classes=classes)
    test = ws.sql("FROM images WHERE split = 'test'")
    ws.add_run(run, "toy", image_ids=test["image_id"], predicted=test["label"].reverse())
    cli("report", run, "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert not {"script", "iframe", "link"} & set(page.tags)
    assert "onmouseover" not in dict(page.attributes)
    assert all(name in page.text for name in (*classes, run))


def test_only_an_earlier_report_is_overwritten(ws, tmp_path, cli):
    synthetic.add_dataset(ws)
    for run in ("first", "second"):
        synthetic.add_random_run(ws, run)
        cli("report", run, "--html", tmp_path / "page.html")
    assert "second" in Page(tmp_path / "page.html").text
    (tmp_path / "mine.html").write_text("mine")
    cli("report", "first", "--html", tmp_path / "mine.html", fails="not a report")
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_every_interface_orders_classes_alike_and_no_error_is_dropped(ws, tmp_path, cli):
    classes = synthetic.add_dataset(ws, train=[5] * 30, classes=[f"🌷 a long name, number {i} 🌷" for i in range(30)])
    synthetic.add_random_run(ws, "r")
    run = ws.report("r", html=tmp_path / "page.html")
    order = run.classes["class"].to_list()
    assert [row["class"] for row in cli("report", "r", "--format", "json").rows] == order
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert [name for name in re.findall("<tr><td>(.*?)</td>", page.split("</table>")[0]) if name in classes] == order
    cells = re.findall(r'aria-label="[^"]* called [^"]*: (\d+)"', page)
    assert sum(map(int, cells)) == run.scores["n"]
