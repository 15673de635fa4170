"""Keeping the ReLUs that come near to firing, but hardly do on any row.

The quantiser would drop them, and the proof would then have to show that they never fire, which in a deep network
takes very small boxes. One that is built is paired like any other. So the quantiser is given a model in which they
fire, and their biases are put back in its program. Nothing here needs to be exact, since the proof comes after.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from netlathe.gen.judge.fidelity import input_codes
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.nodes import INPUT, Apply, Linear
from netlathe.reference.program import Program

_FIRING = 0.02  # of the rows, which is some hundred to fit on
_NEAR = 2.0  # deviations below zero; a sum that stays further down is easily proven to
_ROWS = 1000  # on which a float sum is looked for in the program
_ALIKE = 0.999  # the correlation that finds it


class Awakened(NamedTuple):
    model: Graph
    lifts: dict[str, Floats]  # what was added to the bias of each linear map
    rows: Floats

    def restored(self, program: Program) -> Program:
        operations, codes = list(program.operations), input_codes(self.model, program, self.rows)
        for place, op in enumerate(program.operations):
            if isinstance(op, ops.Affine) and op.name == f"{op.layer} sum" and op.layer in self.lifts:
                lifts, bias = self.lifts[op.layer], list(op.bias)
                sums = self.model.value(op.layer, self.model.features(self.rows)), program.run(codes, op.name)
                wanted, built = (x - x.mean(axis=0) for x in (each.astype(np.float64) for each in sums))
                products, squares = wanted.T @ built, (built**2).sum(axis=0)
                likeness = products / np.sqrt(np.outer((wanted**2).sum(axis=0), squares) + 1e-300)
                for lane, own in enumerate(likeness.argmax(axis=0).tolist()):
                    if likeness[own, lane] > _ALIKE:
                        bias[lane] -= round(lifts[own] * squares[lane] / products[own, lane])
                operations[place] = replace(op, bias=tuple(bias))
        return Program(program.input, tuple(operations), program.result, program.output)


def awakened(model: Graph, rows: Floats) -> Awakened:
    """The first layer is left alone, since its bounds are exact."""
    lifts: dict[str, Floats] = {}
    relus = {n.sources[0] for n in model.nodes if isinstance(n, Apply) and n.activation.kind == "relu"}
    nodes = list(model.nodes)
    for place, node in enumerate(nodes):
        if isinstance(node, Linear) and node.name in relus and node.sources != (INPUT,):
            sums = replace(model, nodes=tuple(nodes)).value(node.name, model.features(rows))
            short = -np.quantile(sums, 1 - _FIRING, axis=0)
            near = sums.max(axis=0) > -_NEAR * sums.std(axis=0)
            if (dormant := near & (np.mean(sums > 0, axis=0) < _FIRING / 16)).any():
                lifts[node.name] = short * dormant
                nodes[place] = replace(node, bias=node.bias + lifts[node.name])
    return Awakened(replace(model, nodes=tuple(nodes)), lifts, rows[:_ROWS])
