"""The rules of the nodes that look across the steps of a stream."""

import math
from dataclasses import replace

import numpy as np

from netlathe.gen.families.graph.joins import in_common_formats, zero_code
from netlathe.gen.families.graph.walker import Walk, lower
from netlathe.gen.quantise.activations import zero_based_windows
from netlathe.gen.quantise.draft import Value, integers
from netlathe.gen.quantise.lanes import scale_each
from netlathe.gen.quantise.spreads import Spreads
from netlathe.reference import streams
from netlathe.reference.arrays import Floats, to_codes
from netlathe.reference.models.nodes import Interval
from netlathe.reference.models.stream_nodes import Feedback, Repeat, Reshape, State, Unpack, Window
from netlathe.reference.operations import Spans
from netlathe.reference.ports import Span, hull

_ANY = 2.0**31  # more than a whole number in a model can be


@lower.register
def _window(node: Window, walk: Walk) -> Value:
    draft, (source,) = walk.draft, node.sources
    x, size = walk.codes(source), walk.plan.shapes[source][:-1]
    draft.layer = walk.plan.layer_of(node.name)
    gains, fill = np.sign(x.scale), np.zeros(len(x))
    if node.is_padded and node.fill == "zero":
        padded = sum(sum(np.maximum(pair, 0)) / n for pair, n in zip(node.padding, size, strict=True))
        gains, fill = zero_code(walk, source, x, padded)
    if (gains != 1).any():
        x = scale_each(draft, f"{node.name} source", x, gains, 0).meaning(x.scale / gains, x.offset)
    codes = [span.low for span in x.spans] if node.fill == "ignored" else fill
    settings = node.geometry(size) | {"fill": integers(codes) if node.is_padded else ()}
    taps = draft.add(streams.Window, node.name, x, **settings)
    return replace(taps.meaning(x.scale.repeat(node.taps), x.offset.repeat(node.taps)), taps=node.taps)


@lower.register
def _reshape(node: Reshape, walk: Walk) -> Value:
    return walk.codes(node.sources[0])


@lower.register
def _repeat(node: Repeat, walk: Walk) -> Value:
    x, size = walk.codes(node.sources[0]), walk.plan.shapes[node.sources[0]][:-1]
    return walk.draft.add(streams.Repeat, node.name, x, size=size, factors=node.factors).meaning(
        x.scale, x.offset
    )


@lower.register
def _unpack(node: Unpack, walk: Walk) -> Value:
    """The lanes that become one channel are first brought to one format."""
    parts = math.prod(node.positions)
    x = in_common_formats(walk, node.name, walk.codes(node.sources[0]), parts)
    maps = walk.draft.add(streams.Unpack, node.name, x, parts=parts)
    return walk.narrowed(node.name, maps.meaning(x.scale[::parts], x.offset[::parts]))


def _whole_limits(walk: Walk, node: State) -> Spans:
    """What the loop's own quantisers can give, whatever they are fed."""
    bounds: dict[str, Interval] = {}

    def bound(name: str) -> Interval:
        return bounds.get(name) or Interval(
            *(np.full((1, walk.plan.lanes[name]), end) for end in (-_ANY, _ANY))
        )

    for each in (loop := walk.plan.loops[node.name])[1:]:
        bounds[each.name] = each.interval(*map(bound, each.sources))
    return tuple(map(Span, *(integers(end[0]) for end in bounds[loop[-1].name])))


def _state_format(walk: Walk, node: State) -> tuple[Floats, Spans]:
    if node.name in walk.plan.whole:
        return np.ones(len(node.initial)), _whole_limits(walk, node)
    pricing = walk.priced(f'the state "{node.name}" has to be rounded')
    fed = walk.plan.loops[node.name][-1].name
    spreads = Spreads.of(pricing.study.values[fed], pricing.study.importance(fed))
    luts = pricing.luts_a_bit(node.name) + pricing.luts_a_bit(fed)
    windows = zero_based_windows(spreads, pricing.price * luts, walk.options)
    return np.array([window.step for window in windows]), tuple(window.limits for window in windows)


@lower.register
def _state(node: State, walk: Walk) -> Value:
    """The loop is lowered as if it ran once, from the float model's own states. `_feedback` then closes it."""
    clock, (steps, limits) = walk.codes(node.sources[0]), _state_format(walk, node)
    limits = tuple(
        hull([span, Span(code, code)])
        for span, code in zip(limits, integers(np.rint(node.initial / steps)), strict=True)
    )
    states = (
        walk.pricing.study.at_every_step(node.name)
        if walk.pricing
        else np.zeros((len(clock.codes), len(steps)))
    )
    codes = to_codes(np.clip(np.rint(states / steps), *np.array(limits, dtype=np.float64).T))
    return walk.draft.open_loop(node.name, limits, codes).meaning(steps)


def _in_format_of(walk: Walk, node: Feedback, state: Value) -> Value:
    draft, block = walk.draft, walk.block(node.sources[0])
    if node.name in walk.plan.whole:
        x = walk.codes(node.sources[0])
        idle = (x.scale == 1).all() and not x.offset.any()
        x = x if idle else scale_each(draft, f"{node.name} codes", x, np.rint(x.scale), np.rint(x.offset))
        return draft.requantise(node.name, x, 0, state.spans).meaning(1.0)
    pricing, layer = walk.priced(f'the state "{node.name}" has to be rounded'), draft.layer
    operand = walk.operand(block)
    draft.layer = block.name if block.head else layer
    rounded = pricing.study.neurons(block).rounded(operand, pricing.price, walk.options, state.scale)
    sums, shifts = rounded.emit(draft, f"{node.name} sum", rounded.costs.argmin(axis=0), state.scale, 0.0)
    return draft.requantise(node.name, sums, shifts, state.spans).meaning(state.scale)


@lower.register
def _feedback(node: Feedback, walk: Walk) -> Value:
    plan, state = walk.plan, walk.codes(node.sources[1])
    update, loop = walk.keep(node.name, _in_format_of(walk, node, state)), plan.loops[node.name]
    read_later = [
        each.name for each in loop if any(plan.loop_of(r) is not loop for r in plan.readers[each.name])
    ]
    positions, first = plan.shapes[node.name][:-1], loop[0]
    assert isinstance(first, State)
    walk.draft.layer = first.name.removesuffix(" state")
    results = walk.draft.close_loop(
        walk.codes(first.sources[0]),
        update,
        [walk.values[name] for name in read_later or [node.name]],
        integers(np.rint(first.initial / state.scale)),
        positions[0] if positions else None,
        plan.graph.run_length,
    )
    for name, value in zip(read_later, results, strict=False):
        walk.keep(name, value)
    return walk.values[node.name]
