"""A constant matrix times a vector, as one shared graph of shifts and adders."""

from collections.abc import Sequence

import numpy as np

from netlathe.gen.digits import digit_counts
from netlathe.gen.netlist.builder import Netlist
from netlathe.gen.netlist.subexpressions import Block, share_subexpressions
from netlathe.gen.netlist.sums import Sum, Term, settle, weighted
from netlathe.reference.arrays import Codes, integer_type

# Sharing is sought within blocks of this many inputs, which keeps the search linear in the matrix's size.
_BLOCK_INPUTS = 96
_DIGITS_WORTH_COMPILING = 30_000  # about two seconds of search in Python
# An output is built on another only for a clear gain, as that loses shared subexpressions and adds depth.
_DIFFERENCE_SHARE = 0.7
_BASES_COMPARED = 256


def _similar_outputs(weights: Codes, bits: Codes) -> dict[int, tuple[int, int]]:
    """The outputs that are cheaper as another's result, times a sign, plus a difference."""
    own = digit_counts(weights) @ bits
    sum_bits = np.array([int(size).bit_length() for size in np.abs(weights).sum(axis=1)]) + bits.max()
    bases: list[int] = []
    derived = {}
    for output in np.argsort(own, kind="stable").tolist():
        near = bases[-_BASES_COMPARED:]
        costs = np.array([digit_counts(weights[output] - s * weights[near]) @ bits for s in (1, -1)])
        costs += sum_bits[near]
        if near and costs.min() < _DIFFERENCE_SHARE * own[output]:
            negated, base = divmod(int(costs.argmin()), len(near))
            derived[output] = (near[base], -1 if negated else 1)
        else:
            bases.append(output)
    return derived


def matrix_product(netlist: Netlist, matrix: Sequence[Sequence[int]], vector: Sequence[Sum]) -> list[Sum]:
    """`matrix @ vector`, with the last adders of each output left to its user."""
    weights = np.array(matrix, dtype=object)
    used = (weights != 0).any(axis=0)
    vector = [settle(netlist, x) if needed else Sum.fixed(0) for x, needed in zip(vector, used, strict=True)]
    offsets = weights @ np.array([x.constant for x in vector], dtype=object)
    live = [(index, x.terms[0]) for index, x in enumerate(vector) if x.terms]
    if not live:
        return [Sum.fixed(offset) for offset in offsets]
    wires = [term.wire for _, term in live]
    if sum(wire.bits for wire in wires) <= netlist.device.lut_inputs:
        # Such outputs become truth tables of the inputs when they saturate, and a shared adder would be in the way.
        return [weighted(netlist, zip(vector, row, strict=True)) for row in matrix]
    weights = np.stack([weights[:, i] * (-1 if t.negative else 1) << t.shift for i, t in live], axis=1)
    weights = weights.astype(integer_type(np.abs(weights).max() * 4 * len(wires)))

    derived = _similar_outputs(weights, np.array([wire.bits for wire in wires]))
    for output, (base, sign) in derived.items():
        weights[output] -= sign * weights[base]
    terms: list[list[Term]] = [[] for _ in weights]
    constants, large = [0] * len(weights), bool(digit_counts(weights).sum() > _DIGITS_WORTH_COMPILING)
    places = np.array_split(np.arange(len(wires)), -(-len(wires) // _BLOCK_INPUTS))
    blocks = [Block([wires[i] for i in own], weights[:, own].tolist()) for own in places]
    for shared in share_subexpressions(netlist, blocks, large):
        for output, (block_terms, offset) in enumerate(shared):
            terms[output] += block_terms
            constants[output] += offset

    sums = list(map(Sum.of_terms, terms, constants))
    for output, (base, sign) in derived.items():
        sums[base] = settle(netlist, sums[base])
        sums[output] = weighted(netlist, [(sums[output], 1), (sums[base], sign)])
    return [total.plus(offset) for total, offset in zip(sums, offsets, strict=True)]
