"""Mutation testing of `verify`: seeded single changes to the emitted VHDL, over every schedule and family."""

import random
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import netlathe
from bench._common import header, row
from netlathe.gen.graph import streams
from netlathe.gen.graph.builder import Builder
from netlathe.gen.vhdl.package import check_package
from netlathe.reference.arrays import Codes
from netlathe.reference.errors import CheckError
from netlathe.reference.folder import DesignFolder
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Column
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.stream_nodes import Stream
from netlathe.sim.check import check_vhdl, full_samples
from netlathe.sim.stimulus import random_codes

_ROOT = Path(__file__).parents[1]
_KEPT = _ROOT / "tests" / "released"
_IRIS, _SALES = (_KEPT / "format-1" / f"{name}-rows.csv" for name in ("iris", "sales"))
_CHANGES = 300
_SHARES = (24, 400)  # of verify's vectors. Most changes show on so few, which spares the time for the rest.
_FURTHER_CLOCKS, _MOST_FURTHER = 1_000_000, 100_000
_FOLDED: dict[str, Any] = {"arch": "folded", "multipliers": 2}
_SLOWER: dict[str, Any] = {"interval": 200}


def _convolutional() -> Graph:
    rng, net = np.random.default_rng(0), Builder(Stream((2, 6), 0))
    x = net.activate(streams.convolve(net, net.input, rng.normal(size=(3, 2, 3))), Activation("relu"))
    x = streams.flatten(net, streams.pool(net, "max", x, 2, 2), False)
    columns = tuple(Column(name=f"x{n}") for n in range(net.width(net.input)))
    scores = net.linear(x, rng.normal(size=(6, 2)), rng.normal(size=2))
    return net.finish([scores], columns=columns, named=False, outputs=("a", "b"), labels=("a", "b"))


def _designs() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    for options in ({}, _FOLDED):
        yield "dense classifier", _ROOT / "examples/iris/iris.onnx", {"data": _IRIS, **options}
    yield "dense regression", _KEPT / "format-1/mlp.json", {"data": _SALES}
    yield "rbf", _KEPT / "format-1/rbf.json", {"data": _IRIS, **_FOLDED}
    for family in ("pnn", "kohonen", "mamdani", "logical", "oscillator"):
        yield family, _KEPT / f"format-1/{family}.json", {"data": _IRIS}
    for family in ("graph", "trees"):
        yield family, _KEPT / f"format-2/{family}.json", {"data": _IRIS}
    for options in ({}, _SLOWER):
        yield "recurrent", _KEPT / "format-2/stream.json", {"data": _IRIS, **options}
    for options in ({}, _FOLDED):
        yield (
            "convolutional",
            _convolutional(),
            {"data": np.random.default_rng(0).normal(size=(200, 12)), **options},
        )


class Kind(NamedTuple):
    lines: str  # a pattern for the lines that it applies to
    place: str  # and one for what it replaces
    replaced: Callable[[str], str]


def _next_to(number: str) -> str:
    return str(int(number) ^ 1)


_NUMBER = r"(?<![\w.#'\"])\d+(?![\w.#'\"])"
_STATEMENT = r"^(?!.*\b(?:signal|variable|constant|type|in|out|downto|function)\b).*(?::=|<=)"
_SWAPS = {">=": ">", " < ": " <= ", " + ": " - ", " - ": " + ", " and ": " or ", "not ": ""}
KINDS = {
    "a table or memory word": Kind(r"^[\d, ]+(\);)?$", _NUMBER, _next_to),
    "a constant in a sum": Kind(
        r"\b(add|subtract)\(", r"(?<=, )\d+(?=, \d+(, [^,]+)?\))|(?<=\()\d+", _next_to
    ),
    "another number": Kind(_STATEMENT, _NUMBER, _next_to),
    "a truth table": Kind(r"\blut[46]\(", r"(?<=#)[0-9A-F]{4}(?=#)", lambda text: f"{int(text, 16) ^ 2:04X}"),
    "an operator": Kind(_STATEMENT, r">=| < | \+ | - | and |\bnot ", _SWAPS.__getitem__),
    "a control bit": Kind(r"\bif\b|<=", r"(?<=')[01](?=')", _next_to),
    "a constant of the package": Kind(r"constant \w+ : (natural|positive) :=", r"(?<=:= )\d+", _next_to),
}


class Change(NamedTuple):
    kind: str
    path: Path
    line: int
    before: str
    after: str


def changes(folder: DesignFolder, count: int, rng: random.Random) -> Iterator[Change]:
    """The kinds take turns, and each falls on any of its places in the design with the same chance."""
    places: dict[str, list[Change]] = {name: [] for name in KINDS}
    # The adders' package is left out, since a design calls only some of its functions.
    for path in (path for path in folder.sources if not path.stem.endswith("_adders")):
        for number, line in enumerate(path.read_text().split("\n")):
            code = line.partition("--")[0]
            for name, kind in KINDS.items():
                for match in re.finditer(kind.place, code) if re.search(kind.lines, code) else ():
                    after = line[: match.start()] + kind.replaced(match[0]) + line[match.end() :]
                    places[name].append(Change(name, path, number, line, after))
    for found in places.values():
        rng.shuffle(found)
    turns = sorted(
        (turn, order, c)
        for order, found in enumerate(places.values())
        for turn, c in enumerate(found[:count])
    )
    return (change for _, _, change in turns[:count])


@contextmanager
def applied(change: Change) -> Iterator[None]:
    sound = change.path.read_text()
    lines = sound.split("\n")
    lines[change.line] = change.after
    change.path.write_text("\n".join(lines))
    try:
        yield
    finally:
        change.path.write_text(sound)


def caught_by(folder: DesignFolder, codes: Codes) -> str | None:
    """What in `verify` finds fault with the design, given its vectors."""
    try:
        check_package(folder)
    except CheckError:
        return "package"
    try:
        for count in _SHARES:
            check_vhdl(folder, codes[:: max(len(codes) // count, 1)])
        check_vhdl(folder, codes)
    except CheckError as error:
        first = str(error).split("\n")[0]
        return "GHDL" if "GHDL" in first else "inside only" if "first value to differ" in first else "ports"
    return None


def alters_a_value(folder: DesignFolder) -> bool:
    """As far as many more vectors than `verify` uses can show."""
    count, rng = _FURTHER_CLOCKS // folder.design.interval_cycles, random.Random(1)
    try:
        check_vhdl(folder, random_codes(folder.program.input, folder.vectors, min(count, _MOST_FURTHER), rng))
    except CheckError:
        return True
    return False


def run() -> None:
    outcomes, survivors = ("GHDL", "package", "ports", "inside only", None), []
    header("Model", "Schedule", "LUTs", "Does not compile", "Package", "Ports", "Inside only", "Survive")
    designs = list(_designs())
    for seed, (name, model, options) in enumerate(designs):
        with tempfile.TemporaryDirectory() as scratch:
            folder = netlathe.generate(model, output=scratch, tolerance=5, **options)
            codes, counts = full_samples(folder, None, None, random.Random(0)).codes, Counter[str | None]()
            for change in changes(folder, _CHANGES // len(designs), random.Random(seed)):
                with applied(change):
                    counts[outcome := caught_by(folder, codes)] += 1
                    if outcome is None:
                        survivors.append((f"{name}, {folder.design.arch}", change, alters_a_value(folder)))
        row(name, folder.design.arch, folder.design.estimate.lut, *(counts[each] for each in outcomes))
    header("Survivor", "Line", "Was", "Became", "Alters a value")
    for name, (_, path, line, before, after), alters in survivors:
        row(
            name,
            f"{path.name}:{line + 1}",
            f"`{before.strip()}`",
            f"`{after.strip()}`",
            "yes" if alters else "no",
        )
