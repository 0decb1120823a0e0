import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from workbench import digests, limits
from workbench.features import reading


def contents(locations):
    return [reading.read(handle) for handle in reading.fetch(locations)]


def test_parquet_rows_come_back_in_any_order_across_row_groups(tmp_path):
    cells = [{"bytes": str(row).encode(), "path": None} for row in range(500)]
    pq.write_table(pa.table({"photo": cells}), file := str(tmp_path / "t.parquet"), row_group_size=150)
    rows = [*range(0, 500, 7), *np.random.default_rng(0).integers(0, 500, 60).tolist()]
    assert contents((file, row) for row in rows) == [str(row).encode() for row in rows]


def test_a_row_may_point_to_a_file_and_a_bad_row_costs_only_itself(tmp_path):
    (tmp_path / "a.png").write_bytes(b"outside")
    cells = [{"bytes": None, "path": "a.png"}, None, {"bytes": b"inside", "path": "b.png"}]
    pq.write_table(pa.table({"photo": cells}), file := str(tmp_path / "t.parquet"))
    first, second, third, beyond = reading.fetch((file, row) for row in range(4))
    assert (reading.read(first), reading.read(third)) == (b"outside", b"inside")
    assert isinstance(second, reading.Unavailable) and isinstance(beyond, reading.Unavailable)


def test_a_missing_changed_or_huge_file_has_its_reason(tmp_path, monkeypatch):
    file = tmp_path / "a.png"
    with pytest.raises(reading.Unavailable, match="No such file"):
        reading.read(file)
    file.write_bytes(b"after")
    with pytest.raises(reading.Unavailable, match="changed since"):
        reading.read(file, digests.of_bytes(b"before"))
    monkeypatch.setattr(limits, "IMAGE_BYTES", 4)
    with pytest.raises(reading.Unavailable, match="larger than the limit"):
        reading.read(file)
