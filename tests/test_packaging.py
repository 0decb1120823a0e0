import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("workbench", "features", "pipelines", "dashboards")


def files(root):
    found = (path for package in PACKAGES for path in (root / package).rglob("*") if path.is_file())
    return {path.relative_to(root) for path in found if "__pycache__" not in path.parts}


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, ROOT], check=True)
    assert files(site) == files(ROOT)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    assert str(site) in subprocess.check_output([sys.executable, "-c", "import workbench as w; print(w)"], **options)
    command = [site / "bin/workbench", "features", "digits", "--limit", "100", "--encoder", "resnet18"]
    assert "digits-100/resnet18/linear/stairs/none" in subprocess.check_output(command, **options)
