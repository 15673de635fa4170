"""The rules of the source tree: who may import whom, and what the lock file holds."""

import ast
import subprocess
import sys
import tomllib
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "reference": set(),
    "rtl_templates": set(),
    "support": {"reference"},
    "sim": {"reference", "support"},
    "gen": {"reference", "support", "rtl_templates"},
    "learn": {"reference", "support", "gen"},
    "flow": {"reference", "support", "gen", "sim"},
}


# The parts of gen/, from the ground up. Each may import only from the rows above its own.
GEN_LEVELS = [
    {"devices", "digits", "gradients", "prices"},
    {"budget", "core", "narrowings", "netlist", "options", "schedule"},
    {"floors", "judge", "vhdl"},
    {"assemble", "bridges", "quantise", "rtl", "wiring"},
    {"folded", "graph", "parallel", "ports_like"},
    {"detector", "proof", "timely"},
    {"balancing", "candidates", "engine", "families", "importers", "streamed"},
    {"adjustable"},
    {"provable", "refusals", "search"},
    {"bounded"},
    {"choose_streamed"},
    {"choose"},
    {"latency"},
]
# The back end builds any integer program, so it may not know of models or of how they are quantised.
BACK_END = {"netlist", "vhdl", "rtl", "wiring", "folded", "parallel", "streamed", "engine", "bridges"}
FRONT_END = {"judge", "quantise", "graph", "families", "importers"}


def names_imported(source, package):
    """The full names of what a module imports from netlathe, anywhere in it."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {name for name in names if name.split(".")[0] == "netlathe"}


def parts_imported(source, package):
    return {[*name.split("."), "netlathe"][1] for name in names_imported(source, package)}


@cache
def imports_of(path):
    return names_imported(path.read_text(), ".".join(["netlathe", *path.parent.relative_to(ROOT).parts]))


def imports_within(folder):
    """For each module or subfolder of a folder, the others that it imports. Any other name is `__init__`'s."""
    prefix = ".".join(["netlathe", *folder.relative_to(ROOT).parts, ""])
    paths = {path: Path(path.relative_to(folder).parts[0]).stem for path in folder.rglob("*.py")}
    graph = {part: set() for part in paths.values()}
    for path, part in paths.items():
        used = {
            name.removeprefix(prefix).split(".")[0] for name in imports_of(path) if name.startswith(prefix)
        }
        graph[part] |= {name if name in graph else "__init__" for name in used} - {part}
    return graph


def test_every_form_of_import_is_seen():
    source = "import netlathe, numpy\nfrom netlathe import sim\nfrom ..flow import x\ndef f(): import netlathe.learn.y"
    assert parts_imported(source, "netlathe.gen") == {"netlathe", "sim", "flow", "learn"}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_import_rule(folder):
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    for path in paths:
        package = ".".join(["netlathe", *path.parent.relative_to(ROOT).parts])
        assert parts_imported(path.read_text(), package) <= MAY_IMPORT[folder] | {folder}, path


@pytest.mark.parametrize("top", MAY_IMPORT)
def test_imports_run_one_way_within_every_folder(top):
    for marker in (ROOT / top).rglob("__init__.py"):
        TopologicalSorter(imports_within(marker.parent)).prepare()  # its error names the cycle


def test_the_parts_of_gen_import_downwards():
    levels = {part: level for level, parts in enumerate(GEN_LEVELS) for part in parts}
    graph = imports_within(ROOT / "gen")
    assert set(graph) - {"__init__"} == set(levels), "give each part of gen/ its place in GEN_LEVELS"
    assert "quantise" in graph["families"]
    for part, used in graph.items():
        assert not {each for each in used if levels[each] >= levels[part]}, part
        assert part not in BACK_END or not used & FRONT_END, part


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "netlathe", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "verify" in done.stdout and "click" in imported
    assert not imported & {"numpy", "polars", "onnx", "cocotb", "msgspec", "tqdm"}


def test_lock_pins_every_requirement():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = [line.split(" ;")[0].split("==") for line in lines if not line.startswith("#")]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    for wanted in (Requirement(text) for group in groups for text in group):
        versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert versions and all(version in wanted.specifier for version in versions), (
            f"{wanted}: run make lock"
        )
