import os
import shutil
import subprocess
import sys

import polars as pl

SCRIPT = """
import os, sys
import workbench
ws = workbench.open(create=True)
for name, source in zip("abcd", sys.argv[1:]):
    assert ws.add(source, name=name).classes == ["caf\\u00e9", "\\u732b"]
    assert ws.sql("FROM images WHERE dataset = ?", [name]).height == 12
    assert ws.images(name, ws.sql("FROM images WHERE dataset = ?", [name]))._repr_html_().count("data:image") == 12
assert ws.embed("a", encoder="resnet18") == {"resnet18": 12}
answers = ws.fit("a", encoder="resnet18", head="linear").predict([sys.argv[1]])
assert answers["predicted"].count() == 12 and answers["path"][0].endswith("donn\\u00e9es/caf\\u00e9/0.png")
"""


def test_names_beyond_ascii_work_in_the_c_locale(image_folder, tmp_path):
    root = image_folder({"café": 6, "猫": 6}, "données")
    files = sorted(root.glob("*/*.png"))
    rows = pl.DataFrame(
        {"path": [str(f.relative_to(tmp_path)) for f in files], "label": [f.parent.name for f in files]}
    )
    rows.write_csv(tmp_path / "é.csv")
    rows.select("label", image=pl.Series([file.read_bytes() for file in files])).write_parquet(tmp_path / "é.parquet")
    archive = shutil.make_archive(tmp_path / "é", "zip", root)
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, root, tmp_path / "é.csv", tmp_path / "é.parquet", archive],
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
