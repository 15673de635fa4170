"""The input port of a graph, and the codes that stand for its features."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from netlathe.gen.families.graph.blocks import Block
from netlathe.gen.families.graph.plan import Plan
from netlathe.gen.families.graph.unrounded import step_of
from netlathe.gen.families.graph.walker import Pricing, inexact
from netlathe.gen.judge.population import field_domain
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.judge.tensors import by_field, by_step, fields_of
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.inputs import quantise_inputs, raw_format
from netlathe.reference.arrays import Floats
from netlathe.reference.models.nodes import INPUT
from netlathe.reference.ports import Field, Format, Span

_MAX_RAW_BITS = 32
_NUDGE = 2.0**-24  # of a step: enough to decide a tie


class _Column:
    """One input and its quantiser."""

    def __init__(self, block: Block, index: int, rows: Calibration) -> None:
        self.block, self.index = block, index
        self.gain, self.bias = float(block.weights[index, index]), float(block.bias[index])
        self.given, self.fit = np.unique(rows.given[:, index]), rows.fit[:, index]
        # A constant column among fractions, such as a picture's border, says nothing of being whole.
        self.whole = bool(rows.whole[index] and (len(self.given) > 1 or rows.whole.all()))
        self.is_direct = len(block.chain) == 1 and self.gain != 0
        self.levels = np.array([block.ending.low, block.ending.high], dtype=np.float64)
        ends = (self.levels - self.bias) / self.gain if self.is_direct else np.empty(0)
        self.covered = np.concatenate([self.given, rows.ends[:, index], ends])

    def keeps(self, number: Format, values: Floats) -> bool:
        before, after = (
            self.block.after(x * self.gain + self.bias, self.index)
            for x in (values, number.decode(number.encode(values)))
        )
        return bool((before == after).all())

    def level_formats(self, coded: bool) -> Iterator[Format]:
        """Formats whose codes may be the quantiser's own levels, with the ways that it may break ties."""
        gain, (low, high) = self.gain, self.levels.tolist()
        if not self.is_direct or gain < 0:
            return
        if not coded:
            if np.log2(gain) % 1 == 0 and not self.whole:
                yield replace(raw_format(self.covered * gain, 1.0, True), scale=1 / gain)
            return
        centre = {"floor": 0.5, "ceil": -0.5}.get(self.block.ending.rounding, 0.0)
        for stretch, nudge in ((1, 0), (1, _NUDGE), (1 + _NUDGE, 0), (1 - _NUDGE, 0)):
            offset = (low * stretch + centre + nudge - self.bias) / gain
            yield Format(bits=int(high - low).bit_length(), signed=False, scale=stretch / gain, offset=offset)

    def format(self, coded: bool, stray: float) -> Format:
        for number in self.level_formats(coded):
            if self.keeps(number, np.append(self.given, self.fit)):
                return number
        extent = float(np.ptp(self.covered) or np.abs(self.covered).max() or 1)
        number = raw_format(self.covered, extent, self.whole)
        gain = self.gain * self.block.scaling()[0][self.index]
        thresholds_a_unit = max(abs(gain), 1 / (np.ptp(self.given) or extent))
        while not self.whole and number.bits < _MAX_RAW_BITS:
            if number.scale * thresholds_a_unit / 4 <= stray and self.keeps(number, self.given):
                break
            number = replace(number, bits=number.bits + 8, scale=number.scale / 256)
        return number


def _quantiser_fields(
    names: Sequence[str], block: Block, rows: Calibration, stray: float, options: Options
) -> list[Field]:
    """The narrowest fields that span a quantiser of the inputs, and leave every given value its level.

    A field rounds too, which can carry a new value over a threshold. That may happen to about `stray` inputs
    of a row.
    """
    coded, share = options.inputs == "coded", stray / len(names)
    return [
        Field.of(name, options.input_formats.get(name) or _Column(block, index, rows).format(coded, share))
        for index, name in enumerate(names)
    ]


def _as_coded(names: Sequence[str], x: Value, rows: Calibration, options: Options) -> tuple[Draft, Value]:
    """Start a program whose fields carry the codes `x`, which the core would otherwise make of raw fields."""
    numbers = [
        Format(
            bits=Span(0, high - low).bits, signed=False, scale=float(step), offset=float(origin + low * step)
        )
        for (low, high), step, origin in zip(x.spans, x.scale, x.offset, strict=True)
    ]
    fields = [
        Field.of(name, options.input_formats.get(name, n)) for name, n in zip(names, numbers, strict=True)
    ]
    draft = Draft(fields, rows.fit)
    return draft, draft.input


def _exact_fields(names: Sequence[str], rows: Calibration, options: Options) -> Iterator[Field]:
    for name, values, ends in zip(names, rows.given.T, rows.ends.T, strict=True):
        if number := options.input_formats.get(name):
            step_of(np.array([number.scale, number.offset]), f'the scale and offset of "{name}"')
            if (number.decode(number.encode(values)) != values).any():
                raise inexact(f'the format {number} cannot hold every value of "{name}"')
        else:
            step = step_of(values, f'the values of "{name}"')
            number = raw_format(values, step, step == 1, ends.tolist())
        yield Field.of(name, number)


def _int8_fields(plan: Plan) -> list[Field]:
    """An int8 model's quantisers read its fields as they are, however many tensors those make up."""
    formats, names = plan.options.input_formats, fields_of(plan.graph)
    given = plan.graph.int8 and all(name in formats for name in names)
    return [Field.of(name, formats[name]) for name in names] if given else []


def _by_field(plan: Plan, rows: Calibration) -> Calibration:
    """A streamed model's rows as steps, with a column for each field."""
    if not plan.graph.input_stream:
        return rows
    if "steps" not in rows.studies:
        given, domain = (
            by_field(plan.graph, rows.given)[1],
            field_domain(plan.graph, rows.given, plan.options),
        )
        # A trial may fix widths that the user left free, and that gives it no leave to saturate the inputs.
        domain.held = rows.domain.held[[first for first, *_ in fields_of(plan.graph).values()]]
        steps = {
            "given": given,
            "fit": by_step(plan.graph, rows.fit),
            "whole": domain.whole,
            "ends": domain.ends,
        }
        rows.studies["steps"] = dataclasses.replace(rows, domain=domain, **steps)
    found: Calibration = rows.studies["steps"]
    return found


def open_exact(plan: Plan, rows: Calibration) -> tuple[Draft, Value]:
    names, one_row, rows = (
        list(fields_of(plan.graph)),
        by_step(plan.graph, rows.fit[:1]),
        _by_field(plan, rows),
    )
    if fields := _int8_fields(plan):
        draft = Draft(fields, rows.fit)
    elif block := plan.input_quantiser:
        draft = Draft(_quantiser_fields(names, block, rows, 0.0, plan.options), rows.fit)
    else:
        # Only the gains of a quantised network's logits are chosen on rows.
        draft = Draft(
            _exact_fields(names, rows, plan.options), rows.fit if plan.graph.is_quantised else one_row
        )
    return draft, draft.input


def open_priced(pricing: Pricing, noise: float) -> tuple[Draft, Value]:
    plan, rows, options = pricing.plan, _by_field(pricing.plan, pricing.study.rows), pricing.plan.options
    names = list(fields_of(plan.graph))
    if _int8_fields(plan) and not rows.source:
        return open_exact(plan, pricing.study.rows)
    if (block := plan.input_quantiser) and not rows.source:
        draft = Draft(_quantiser_fields(names, block, rows, noise, options), rows.fit)
        return draft, draft.input
    choice = names, rows, pricing.study.input_spreads, pricing.luts_a_bit(INPUT), pricing.price
    if options.inputs == "coded" and INPUT in plan.binary and not rows.source:
        # Raw fields have binary steps, which keep the first layer's grid.
        _, x = quantise_inputs(*choice, dataclasses.replace(options, inputs="raw"))
        return _as_coded(names, x, rows, options)
    # Dropping low bits moves every input the same way at once, and the promise at zero would then set all the widths.
    at_zero = "zero" in rows.groups and len(rows.groups["zero"].rows) > 0
    return quantise_inputs(*choice, options, keeps_zero=at_zero and options.counts_digits)
