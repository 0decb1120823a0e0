"""Real processes for the tests of locks and faults, and a way to compare what two databases hold."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb
import psutil

from workbench.store import schema

SCRIPTS = Path(sys.executable).parent


def start(*arguments, wrapper=(), **options):
    command = [*wrapper, SCRIPTS / "workbench", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, "text": True}
    return subprocess.Popen(list(map(str, command)), **pipes | options)


def finish(process, fails=None):
    """Wait for a command. It must succeed unless `fails` is the text that its error holds."""
    out, err = process.communicate(timeout=600)
    assert (process.returncode != 0) == (fails is not None), err
    assert (fails or "") in err
    assert "Traceback" not in err, err
    return out


@contextmanager
def holding(database):
    """DuckDB's shell, idle on a file. Yields its process id."""
    with subprocess.Popen(
        [SCRIPTS / "duckdb", "-list", database], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as shell:
        shell.stdin.write(b"SELECT 1;\n")
        shell.stdin.flush()
        assert shell.stdout.readline()
        yield (psutil.Process(shell.pid).children() or [shell])[0].pid


def contents(database, ignoring=()):
    """The row count and a checksum of each table."""
    with duckdb.connect(database, read_only=True) as connection:
        return {
            name: connection.execute(
                f"SELECT count(*), sum(hash({', '.join(f'{name}.{c}' for c in table.columns if c not in ignoring)})) "
                f"FROM {name}"
            ).fetchall()[0]
            for name, table in schema.tables().items()
        }
