"""Input codes that find faults: the ends of every range, the edges of decisions, and random ones."""

import random

import numpy as np

from netlathe.reference.arrays import Codes
from netlathe.reference.operations import Affine, ArgBest
from netlathe.reference.ports import Port, Span
from netlathe.reference.program import INPUT, Program

_HALVINGS = 20
_TIE_VALUES, _MOST_TRIED = 1 << 23, 50_000  # that the reference works out in looking for ties, and samples


def extremes(program: Program, count: int, rng: random.Random) -> Codes:
    """At most `count` samples at the ends of the fields' ranges, the most telling first."""
    spans = [field.span for field in program.input.sample_fields]
    rows = [[span.low for span in spans], [span.high for span in spans], [0] * len(spans)]
    # Each sum of the inputs meets both ends of its own range.
    for operation in program.operations:
        if isinstance(operation, Affine) and operation.sources == (INPUT,):
            rows += [
                [
                    span.high if weight * sign > 0 else span.low
                    for weight, span in zip(weights * program.input.steps, spans, strict=True)
                ]
                for weights in operation.weights[:count]
                for sign in (1, -1)
            ]
    for lane in rng.sample(range(len(spans)), min(len(spans), count)):
        rows += [[end if index == lane else 0 for index in range(len(spans))] for end in spans[lane]]
    rows += [[rng.choice(span) for span in spans] for _ in range(min(count, 32))]
    return _as_codes(list(dict.fromkeys(map(tuple, rows)))[:count], program.input)


def random_codes(port: Port, typical: Codes, count: int, rng: random.Random) -> Codes:
    """Samples in equal parts uniform, of random size, and near `typical` ones, since the first mostly saturate."""
    numbers = np.random.default_rng(rng.getrandbits(64))
    kinds = np.arange(count) % (3 if len(typical) else 2)
    near = typical[numbers.integers(len(typical), size=count)] if len(typical) else None
    columns = []
    for lane, field in enumerate(port.sample_fields):
        uniform = _uniform(field.span, count, numbers)
        small = uniform >> numbers.integers(field.bits, size=count).astype(uniform.dtype)
        column = np.where(kinds == 0, uniform, small)
        if near is not None:
            nudge = (small >> 3) * numbers.choice([-1, 1], size=count).astype(uniform.dtype)
            column = np.where(kinds == 2, np.clip(near[:, lane] + nudge, *field.span), column)
        columns.append(column)
    return np.stack(columns, axis=1)


def decision_edges(program: Program, samples: Codes, count: int, rng: random.Random) -> Codes:
    """At most `count` samples in pairs, one on each side of a change of class.

    A class hides small errors in the sums everywhere else.
    """
    labelled = [lane for lane, field in enumerate(program.output.sample_fields) if field.labels]
    if not labelled or not len(samples):
        return samples[:0]
    numbers = np.random.default_rng(rng.getrandbits(64))
    classes = program.run(samples)[:, labelled]
    first, second = numbers.integers(len(samples), size=(2, 8 * count))
    pairs = np.flatnonzero((classes[first] != classes[second]).any(axis=1))[: count // 2]
    kind = _kind(max(field.bits for field in program.input.fields))
    inside, outside = samples[first[pairs]].astype(kind), samples[second[pairs]].astype(kind)
    for _ in range(_HALVINGS):
        # Rounding at random keeps halving the number of fields that differ by one.
        middle = inside + outside + numbers.integers(2, size=inside.shape).astype(kind) >> 1
        same = (program.run(middle)[:, labelled] == classes[first[pairs]]).all(axis=1)
        inside[same], outside[~same] = middle[same], middle[~same]
    return np.concatenate([inside, outside])


def ties(program: Program, edges: Codes, count: int, rng: random.Random) -> Codes:
    """At most `count` samples near the `edges`, in each of which another two lanes tie for the best.

    Only these show which way a comparison breaks a tie.
    """
    choices = [op for op in program.operations if isinstance(op, ArgBest) and program.lengths[op.name] == 1]
    if not choices or not len(edges):
        return edges[:0]
    size = sum(len(spans) * program.lengths[name] for name, spans in program.spans.items())
    numbers, tried = np.random.default_rng(rng.getrandbits(64)), min(_TIE_VALUES // size + 1, _MOST_TRIED)
    near = edges[numbers.integers(len(edges), size=tried)]
    for lane, field in enumerate(program.input.sample_fields):
        lengths = np.rint(
            numbers.normal(size=tried) * 2 ** numbers.uniform(-3, min(field.bits, 50) / 2, tried)
        )
        near[:, lane] = np.clip(near[:, lane] + lengths.astype(np.int64), *field.span)
    values = program.run(near, choices[-1].sources[0])
    best = values == (np.max if choices[-1].kind == "max" else np.min)(values, axis=1, keepdims=True)
    tied = np.flatnonzero(best.sum(axis=1) > 1)
    return near[tied[np.unique(best[tied], axis=0, return_index=True)[1][:count]]]


def _kind(bits: int) -> type:
    """An integer type in which two codes of this width can be added."""
    return np.int64 if bits < 62 else object


def _uniform(span: Span, count: int, numbers: np.random.Generator) -> Codes:
    if _kind(span.bits) is np.int64:
        return numbers.integers(span.low, span.high, size=count, endpoint=True)
    wide = random.Random(numbers.bytes(8))
    return np.array([wide.randint(*span) for _ in range(count)], dtype=object)


def _as_codes(rows: list[tuple[int, ...]], port: Port) -> Codes:
    kind = _kind(max(field.bits for field in port.fields))
    return np.array(rows, dtype=kind).reshape(-1, len(port.sample_fields))
