"""The program's operations in words and as integer equations, for the comments of the VHDL."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping

from netlathe.reference import operations as ops
from netlathe.reference.names import counted
from netlathe.reference.ports import hull
from netlathe.reference.watches import plus

_LINE = re.compile(r"\S.{0,104}(?= |$)|\S+")  # textwrap takes seconds over a large layer
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "at_least": ">=", "equal": "="}


def quoted(value: str) -> str:
    """A value's name on one line of printable ASCII."""
    return json.dumps(value.replace("\0", ": "))


def commented(text: str) -> list[str]:
    """Long lines are broken at their spaces."""
    return [f"--{'     ' if number else ' '}{line}" for number, line in enumerate(_LINE.findall(text))]


def _meaning(op: ops.Operation) -> str:
    sources = list(map(quoted, op.sources))
    x, every = sources[0], " and ".join(sources)
    match op:
        case ops.Affine() | ops.BlockAffine():
            return f"weighted sums of {x}, each with a bias"
        case ops.Distance():
            return f"squared distances from {x} to the centres"
        case ops.Requantise():
            return f"{x} shifted right, which rounds down, and saturated"
        case ops.Iterate():
            return f"{x} through a table, {op.steps} times over"
        case ops.Table():
            return f"{x} through a table"
        case ops.Lookup():
            return f"truth tables of bits of {every}"
        case ops.Elementwise():
            return f" {_SIGNS[op.kind]} ".join(sources) if op.kind in _SIGNS else f"the {op.kind} of {every}"
        case ops.Select():
            return f"{sources[1]} where {x} is positive, else {sources[2]}"
        case ops.Reduce():
            return f"the {'sum' if op.kind == 'add' else op.kind} of each group of lanes of {x}"
        case ops.ArgBest():
            return f"the first lane at which {x} has its {op.kind}"
        case ops.Divide():
            return f"{x} / {sources[1]}, rounded down and saturated"
        case ops.Delay():
            return f"{x} for the last {counted(op.depth, 'sample')}, oldest first"
        case ops.Gather():
            return f"lanes picked from {every}"
    return f"the {type(op).__name__.lower()} of {every}"


def described(op: ops.Operation, spans: ops.Spans) -> list[str]:
    """A comment on what the operation computes, and in what format."""
    span = hull(spans)
    kind = f"{'signed' if span.signed else 'unsigned'} {counted(span.bits, 'bit')}, {span.low} to {span.high}"
    return commented(f"{quoted(op.name)} ({counted(len(spans), 'lane')}, {kind}): {_meaning(op)}")


def _weighted(source: str, first: int, weights: Iterable[int], bias: int) -> str:
    terms = "".join(
        f"{plus(weight)}*{source}[{lane}]" for lane, weight in enumerate(weights, first) if weight
    )
    return (terms + plus(bias)).removeprefix(" + ").strip() or "0"


def equation(op: ops.Operation, lane: int) -> list[str]:
    """A comment with one lane's constants, where it has any that are fixed."""
    x = quoted(op.sources[0])
    match op:
        case ops.Affine(loadable=None):
            text = _weighted(x, 0, op.weights[lane], op.bias[lane])
        case ops.BlockAffine():
            first = lane // (len(op.bias) // op.groups) * len(op.weights[0])
            text = _weighted(x, first, op.weights[lane], op.bias[lane])
        case ops.Distance():
            text = " + ".join(f"({x}[{n}]{plus(-c)})**2" for n, c in enumerate(op.centres[lane]))
        case ops.Requantise():
            low, high = op.limits[lane]
            text = f"{x}[{lane}] >> {op.shifts[lane]}, saturated to {low}..{high}"
        case _:
            return []
    return commented(f"{quoted(op.name)}[{lane}] = {text}")


def listed(
    operations: Iterable[ops.Operation],
    spans: Mapping[str, ops.Spans],
    elsewhere: set[tuple[str, int | None]],
) -> Iterator[str]:
    """Each operation's description, and the equations of its sums, but for the lanes that have theirs `elsewhere`."""
    for op in operations:
        yield from described(op, spans[op.name])
        for lane, span in enumerate(spans[op.name]):
            if (op.name, lane) not in elsewhere and span.low < span.high:
                yield from equation(op, lane)
