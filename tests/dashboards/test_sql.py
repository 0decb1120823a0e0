import pytest

from workbench.dashboards.pages import sql


def test_every_example_gives_rows(awkward, visit):
    app = visit("sql")
    for number in range(len(sql.EXAMPLES)):
        assert len(app.button[number].click().run().dataframe[0].value)
    assert "compare(a, b, split := 'test', shared := false)" in app.words


@pytest.mark.parametrize(
    "query",
    ["COPY runs TO '{}/out.csv'", "FROM read_text('{}/private.txt')", "DELETE FROM runs", "FROM runs; FROM runs"],
)
def test_the_console_neither_writes_nor_reads_files(query, ws, visit, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    app = visit("sql", query=query.format(tmp_path))
    assert "Only one SELECT" in app.words and not app.dataframe
    assert not (tmp_path / "out.csv").exists()


def test_rows_and_time_are_limited(ws, visit, monkeypatch):
    assert "The first 10,000 rows" in visit("sql", query="FROM range(1e12::BIGINT)").words
    monkeypatch.setattr(sql, "SECONDS", 0.1)
    assert "stopped after 0.1 s" in visit("sql", query="SELECT sum(hash(range)) FROM range(1e12::BIGINT)").words


def test_any_type_is_shown(ws, visit):
    values = "[1.5, 2], {'a': [NULL]}, INTERVAL 1 MONTH, 'x'::BLOB, NULL, now(), uuid(), MAP {1: 2}, 1.5, "
    values += "1::HUGEINT << 100, union_value(a := 1), TIME '10:00', '101'::BIT, 1 AS a, 2 AS a"
    assert visit("sql", query=f"SELECT {values}").dataframe[0].value.shape == (1, 15)
