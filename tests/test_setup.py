"""Installing: what the wheel holds, and how `make` gets its system tools."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ["flow", "gen", "learn", "netlathe", "reference", "rtl_templates", "sim", "support"]


def test_wheel_holds_every_file_without_a_list(tmp_path):
    tree = tmp_path / "tree"
    for folder in FOLDERS:
        ignored = shutil.ignore_patterns("__pycache__", ".*")
        # With the links that make adds.
        shutil.copytree(ROOT / folder, tree / folder, symlinks=True, ignore=ignored)
    (tree / "flow/new/templates").mkdir(parents=True)
    (tree / "flow/new/templates/project.tcl.j2").write_text("new")
    files = {path.relative_to(tree).as_posix() for path in tree.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, tree)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tree, check=True, capture_output=True)
    with zipfile.ZipFile(next(tree.glob("dist/*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info" not in name}
    assert shipped == {f"netlathe/{name.removeprefix('netlathe/')}" for name in files}


def need(tmp_path, user, *tools):
    """Run scripts/need on a system that has Icarus Verilog, no GHDL, no sudo, and an apt-get that only talks."""
    stand_ins = {"id": f"echo {user}", "iverilog": "", "apt-get": 'echo apt-get "$@"'}
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "env").symlink_to(shutil.which("env"))
    environment = os.environ | {"PATH": str(tmp_path), "PYTHON": sys.executable}
    return subprocess.run([ROOT / "scripts/need", *tools], env=environment, capture_output=True, text=True)


def test_nothing_missing_installs_nothing(tmp_path):
    done = need(tmp_path, 0, "iverilog")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_root_is_told_and_installs_only_what_is_missing(tmp_path):
    done = need(tmp_path, 0, "ghdl", "iverilog")
    assert (done.returncode, done.stderr) == (0, "Installing system packages with apt-get: ghdl\n")
    assert done.stdout.endswith("-y --no-install-recommends ghdl\n")


def test_user_without_sudo_gets_the_command(tmp_path):
    done = need(tmp_path, 1000, "ghdl", "iverilog")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.endswith("Run: sudo apt-get update && sudo apt-get install -y ghdl\n")
