import datetime
import signal
import time

import psutil
import pytest

from tests.processes import start
from workbench import WorkbenchError
from workbench.store import console

ENDLESS = "SELECT sum(hash(i)) FROM range(1e12::BIGINT) AS t(i)"
ONE_LONG_CALL = "SELECT levenshtein(repeat('a', 900000), repeat('b', 900000))"


@pytest.mark.parametrize("query", [ENDLESS, ONE_LONG_CALL])
def test_a_query_with_limits_is_stopped_and_leaves_the_workspace_free(ws, query):
    with pytest.raises(WorkbenchError, match="stopped after"):
        console.run_with_limits(ws.store, query, seconds=0.5, rows=7)
    with ws.store.write():
        pass
    assert len(console.run_with_limits(ws.store, "FROM range(99)", seconds=60, rows=7)) == 7


def test_a_huge_cell_is_refused(ws):
    with pytest.raises(WorkbenchError, match="limit of 100 MB"):
        console.run_with_limits(ws.store, "SELECT list(range) FROM range(30000000)", seconds=60, rows=7)


def test_ctrl_c_ends_a_query(ws):
    process = start("sql", ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    while sum(psutil.Process(process.pid).cpu_times()[:2]) < 2:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    try:
        _, err = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 130
    assert "Traceback" not in err


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_dates_beyond_the_calendar_come_as_text(ws, cli, form):
    query = """SELECT 'infinity'::DATE AS a, ['-infinity'::TIMESTAMP] AS b, {'c': DATE '20000-01-01'} AS c,
                   MAP {DATE '2021-03-04': 1} AS d, DATE '2020-02-03' AS e, 'infinity'::TIMESTAMPTZ AS f"""
    printed = cli("sql", query, "--format", form).out
    assert all(value in printed for value in ("infinity", "-infinity", "20000-01-01", "2021-03-04", "2020-02-03"))
    assert ws.sql(query).select("a", "e").row(0) == ("infinity", datetime.date(2020, 2, 3))


@pytest.mark.parametrize("start", [b"", b"SQLite format 3\0", b"SQLite format 3\0\x10\0\2\2\0@  "])
def test_garbage_in_the_lock_file_stops_nothing(ws, start):
    ws.store.lock.write_bytes(start + b"garbage " * 500)
    assert ws.sql("SELECT count(*) FROM runs").item() == 0
