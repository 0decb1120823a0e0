import ast
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LINKED = ("features", "pipelines", "dashboards")


def files(package):
    found = (Path(folder, name) for folder, _, names in os.walk(package, followlinks=True) for name in names)
    return {path.relative_to(package) for path in found if "__pycache__" not in path.parts}


def install(source, site):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, source], check=True
    )
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "workbench"}
    assert files(site / "workbench") == files(ROOT / "workbench")


@pytest.fixture
def project(tmp_path):
    """A user's folder, with modules that are called as our folders are."""
    (tmp_path / "mine" / "pipelines").mkdir(parents=True)
    (tmp_path / "mine" / "features.py").write_text("OWNER = 'user'")
    (tmp_path / "mine" / "pipelines" / "train.py").write_text("OWNER = 'user'")
    return tmp_path / "mine"


def test_the_wheel_holds_every_file_and_runs_beside_a_users_modules(tmp_path, project):
    install(ROOT, site := tmp_path / "site")
    options = {"cwd": project, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    assert str(site) in subprocess.check_output([sys.executable, "-c", "import workbench as w; print(w)"], **options)
    command = [sys.executable, "-m", "workbench", "features", "digits", "--limit", "100", "--encoder", "resnet18"]
    assert "digits-100/resnet18/linear/stairs/none" in subprocess.check_output(command, **options)


def test_the_wheel_is_whole_from_a_checkout_without_links(tmp_path):
    for name in ("workbench", *LINKED):
        shutil.copytree(ROOT / name, tmp_path / "checkout" / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path / "checkout")
    for name in LINKED:  # as git writes a link where it can't make one
        (link := tmp_path / "checkout" / "workbench" / name).unlink()
        link.write_text(f"../{name}")
    install(tmp_path / "checkout", tmp_path / "site")


def test_the_development_install_takes_no_other_name(project):
    script = (
        "import importlib.util, features, pipelines.train, workbench.features.encoders;"
        "print(features.OWNER, pipelines.train.OWNER, importlib.util.find_spec('dashboards'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True) == "user user None\n"


def test_no_two_classes_share_a_name():
    modules = [ROOT / "workbench" / file for file in files(ROOT / "workbench") if file.suffix == ".py"]
    nodes = [node for module in modules for node in ast.parse(module.read_text(encoding="utf-8")).body]
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 50
    assert [name for name, uses in names.items() if uses > 1] == []


@pytest.mark.parametrize(
    ("pretence", "message"),
    [
        ("sys.version_info = (3, 10, 0)", "Python 3.11 to 3.14"),
        ("sys.version_info = (3, 15, 0)", "Python 3.11 to 3.14"),
        ("platform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'", "Intel Macs"),
    ],
)
def test_make_refuses_what_is_not_supported_before_it_installs(tmp_path, pretence, message):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "python.py").write_text(f"import platform, sys; {pretence}; exec(sys.argv[2])")
    done = subprocess.run(["make", "install", f"PYTHON={sys.executable} python.py"], cwd=tmp_path, capture_output=True)
    assert done.returncode and message in done.stderr.decode()


def test_using_the_workbench_installs_no_development_tools():
    assert "[dev]" not in subprocess.check_output(
        ["make", "--dry-run", "--always-make", "features"], cwd=ROOT, text=True
    )
    assert "[dev]" in subprocess.check_output(["make", "--dry-run", "--always-make", "test"], cwd=ROOT, text=True)
