import duckdb
import polars as pl

from tests.sliced import add_failing_run, add_sliced

HOSTILE = "<img src=/stray> it's $1"


def test_the_page_searches_by_itself_and_shows_slices_and_values(ws, visit):
    table = add_sliced(ws).with_columns(pl.col("site").replace({"B": HOSTILE, "C": None}))
    ws.add("toy", metadata=table.select("image_id", "site"))
    weak = add_failing_run(ws, "run", table, pl.col("site").eq_missing(HOSTILE)).filter(site=HOSTILE)
    app = visit("slices", key="site", value="(empty)")
    assert f"“site = {HOSTILE}” is weak" in app.words and "<img src=/stray" not in app.markup
    assert f"{len(weak)} images, {(~weak['right']).sum()} wrong" in app.words
    assert f"{table['site'].null_count()} images," in app.words
    assert app.charted("Accuracy of each weak slice")["n"].to_list() == [len(weak)]
    assert app.charted("Accuracy of each value")["n"].sum() == len(table)
    with duckdb.connect(ws.store.replica, read_only=True) as replica:
        for query in app.queries:
            assert len(replica.sql(query).fetchall()) == len(ws.sql(query))
    assert len(visit("slices", key="patient_id").charted("Accuracy of each value")) == 20


def test_the_page_without_a_run_gives_the_command(ws, visit):
    add_sliced(ws)
    assert "fit toy" in visit("slices").code[0].value
