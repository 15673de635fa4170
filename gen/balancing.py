"""Moving a rare class's threshold until the core gives it as often as the float model does.

Noise carries more rows into a rare class than out of it, since more lie just outside. One constant a class evens
the two counts, which lowers the greater, and costs no logic.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from netlathe.gen.judge.fidelity import CLASS, input_codes
from netlathe.gen.judge.rare import RARE_SHARE
from netlathe.gen.judge.verdict import Judge
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.ports import Span
from netlathe.reference.program import Program


def _logits(program: Program) -> tuple[ops.Affine, int] | None:
    """The sums of which the program's only result is the greatest, and the low bits that it drops from them."""
    named = {op.name: op for op in program.operations}
    choice = named.get(program.result)
    if not isinstance(choice, ops.ArgBest) or choice.kind != "max" or program.output.names != [CLASS]:
        return None
    sums, shifts = named.get(choice.sources[0]), {0}
    if isinstance(sums, ops.Requantise):
        shifts = set(sums.shifts)
        sums = named.get(sums.sources[0])
    return (
        (sums, shifts.pop())
        if isinstance(sums, ops.Affine) and not sums.loadable and len(shifts) == 1
        else None
    )


def _nudge(leads: Floats, weights: Floats, share: float) -> int:
    """What to add to a class's leads over its rivals, so that they are positive in this share of the rows."""
    order = np.argsort(-leads)
    last = min(int(np.searchsorted(weights[order].cumsum(), share)), len(order) - 1)
    return -round(float(leads[order[last]]))


def _with_bias(program: Program, sums: ops.Affine, bias: tuple[int, ...]) -> Program:
    """A limit that the old sums never passed moves with them, or the core would need comparators to keep it."""
    moved = replace(sums, bias=bias)
    spans = moved.reach([program.spans[source] for source in sums.sources])

    def following(op: Any) -> Any:
        if not (isinstance(op, ops.Requantise) and op.sources[0] == sums.name):
            return moved if op is sums else op
        limits = (
            Span(
                limit.low if limit.low > old.low >> shift else min(new.low >> shift, limit.high),
                limit.high if limit.high < old.high >> shift else max(new.high >> shift, limit.low),
            )
            for limit, old, new, shift in zip(
                op.limits, program.spans[sums.name], spans, op.shifts, strict=True
            )
        )
        return replace(op, limits=tuple(limits))

    return Program(program.input, tuple(map(following, program.operations)), program.result, program.output)


def balanced(program: Program, judge: Judge) -> Program | None:
    """The program with its rare classes' constants moved; None if it has no such constants."""
    shares, like = judge.rows.class_shares[:-1], judge.like
    rare = np.flatnonzero((shares > 0) & (shares < RARE_SHARE))
    if judge.classes is None or not len(rare) or not (found := _logits(program)):
        return None
    (op, shift), wanted = found, judge.classes[like.rows]
    if len(op.bias) != len(shares):
        return None
    codes = input_codes(judge.model, program, judge.fed)
    sums, bias = (
        program.run(codes, op.name, judge.rows.run_length)[judge.counted][like.rows].astype(np.float64),
        list(op.bias),
    )
    every, best = np.arange(len(sums)), sums.argmax(axis=1)
    for label in rare:
        rival, won = best.copy(), best == label
        if np.array_equal(won, wanted == label):
            continue
        rival[won] = np.where(np.arange(len(bias)) == label, -np.inf, sums[won]).argmax(axis=1)
        # Dropping low bits makes ties, which go to the earlier class.
        leads = sums[:, label] - sums[every, rival] + np.sign(rival - label) * (2**shift - 1) / 2
        nudge = _nudge(leads, like.weights, like.weights @ (wanted == label))
        sums[:, label] += nudge
        bias[label] += nudge
        contested = won | (sums[:, label] >= sums[every, rival])
        best[contested] = sums[contested].argmax(axis=1)
    return _with_bias(program, op, tuple(bias))
