"""Bounding stages of hinges over boxes by carrying affine forms forwards, as DeepZ and VeriDiff do.

A form is a centre, and a coefficient for each of some symbols that lie from -1 to 1. The inputs are the first symbols.
Every lane adds one, which takes up its relaxation and the rounding of its sums, so the coefficients can be singles. The
two networks share only the inputs' symbols. Arrays are [lane, box], and coefficients [symbol, lane, box].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netlathe.gen.proof.curves import Hinge
from netlathe.reference.arrays import Codes, Floats, Singles

_ROUNDING = 2.0**-23  # twice that of a single
_ROUNDINGS_A_COEFFICIENT = 8  # beside those of its sums
_SMALLEST = 2.0**-126  # a single below this may lose all its digits
_COEFFICIENTS_A_BATCH = 1 << 19  # which keeps a stage in the processor's cache
_WORK_A_CALL, _WORK_A_LANE, _PRODUCTS_A_WORK = 150_000, 60, 25  # in the tape's units
# An input is blamed for more than its linear part in a range, since it also caused the relaxations before.
_BLAME_HANDED_ON = 3


@dataclass(frozen=True, eq=False)
class Block:
    """The part of a stage's argument that comes from an earlier stage."""

    source: int
    weights: Floats  # [lane, source's lane]

    @cached_property
    def magnitudes(self) -> Floats:
        return np.maximum(np.abs(self.weights), _SMALLEST)

    @cached_property
    def underflows(self) -> Floats:
        """[lane, 1]: how many times the smallest single a coefficient may lose in a product with these weights."""
        return np.asarray((1 + self.magnitudes).sum(axis=1, keepdims=True))

    @cached_property
    def singles(self) -> Singles:
        return self.weights.astype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage:
    """With x its argument: x itself, `hinge(x) - passing * x`, or `hinge(z + x) - hinge(z)` for a partner's z."""

    in_core: bool
    offset: Floats  # [lane, 1]
    blocks: tuple[Block, ...] = ()
    noise: Floats | float = 0.0  # the radius of the roundings that no other lane shares
    hinge: Hinge | None = None
    passing: Floats | float = 0.0
    partner: tuple[int, Codes] | None = None  # a stage, and its lanes


class Batch(NamedTuple):
    bounds: Floats  # [output, box]
    blame: Floats  # [input, box]: what splitting each input might take off them
    work: int
    best_size: int  # in boxes, for the next batch


class _Form(NamedTuple):
    spread: Floats
    coefficients: Singles
    own: slice  # the lanes' own symbols
    radius: Singles  # their coefficients

    def through(self, block: Block) -> Singles:
        found = np.empty((self.own.stop, len(block.weights), self.radius.shape[1]), np.float32)
        np.matmul(block.singles, self.coefficients, out=found[: len(self.coefficients)])
        found[len(self.coefficients) : self.own.start] = 0
        np.multiply(block.singles.T[:, :, None], self.radius[:, None], out=found[self.own])
        return found


class _Pass:
    """One batch of boxes on its way through the stages. What is kept is by the stage's number."""

    def __init__(self, stages: Sequence[Stage], low: Floats, high: Floats) -> None:
        self.stages, (self.inputs, self.boxes), half = stages, low.shape, (high - low) / 2
        none = np.zeros((0, *low.shape), np.float32)
        self.centres = {0: low + half}
        self.forms = {0: _Form(half, none, slice(0, self.inputs), half.astype(np.float32))}
        self.ranges: dict[int, tuple[Floats, Floats]] = {}  # of the arguments
        self.shares: dict[int, Singles] = {}  # [input, lane, box]: of the blame for each relaxation
        self.usual_shares = np.zeros((self.inputs, 1, self.boxes), np.float32)
        self.loose: dict[int, Floats] = {}  # the part of each radius that a smaller box would shrink
        self.symbols = {False: self.inputs, True: self.inputs}
        self.work = 0

    def _relaxed(self, stage: Stage, low: Floats, high: Floats) -> tuple[Floats, Floats | float, Floats]:
        """A gain, an offset and a radius."""
        if not stage.hinge:
            return np.ones_like(low), 0.0, np.zeros_like(low)
        if not stage.partner:
            band = stage.hinge.band(low, high)
            return band.slope - stage.passing, band.offset, band.radius
        z_low, z_high = (ends[stage.partner[1]] for ends in self.ranges[stage.partner[0]])
        least, most = stage.hinge.slopes(z_low + np.minimum(low, 0), z_high + np.maximum(high, 0))
        return (least + most) / 2, 0.0, (most - least) / 2 * np.maximum(-low, high)

    def _roughly(self, stage: Stage) -> tuple[Floats, Floats, Floats]:
        """The argument's centre, its spread if nothing cancelled, and the radius that the lane adds to it."""
        centre = stage.offset + np.zeros(self.boxes)
        spread, roundings, noise = np.zeros_like(centre), _ROUNDINGS_A_COEFFICIENT, stage.noise + _SMALLEST
        for block in stage.blocks:
            centre += block.weights @ self.centres[block.source]
            if form := self.forms.get(block.source):
                spread += block.magnitudes @ form.spread
                roundings += len(form.spread) + form.own.stop
                noise = noise + _SMALLEST * form.own.stop * block.underflows
        self.work += _WORK_A_CALL + _WORK_A_LANE * centre.size
        return centre, spread, noise + _ROUNDING * roundings * spread

    def _coefficients(self, stage: Stage, own: Floats) -> Singles:
        """Of the argument. What the core takes from the float model's other symbols is added to `own`."""
        parts: list[Singles] = []
        for block in stage.blocks:
            if not (form := self.forms.get(block.source)):
                continue
            if block.source and stage.in_core and not self.stages[block.source].in_core:
                part = block.singles @ form.coefficients
                own += block.magnitudes @ form.radius + np.abs(part[self.inputs :]).sum(axis=0)
                parts.append(part[: self.inputs])
            else:
                parts.append(part := form.through(block))
            self.work += part.size + part.size * len(form.spread) // _PRODUCTS_A_WORK
        *others, total = sorted(parts, key=len) or [np.zeros((self.inputs, *own.shape), np.float32)]
        for part in others:
            total[: len(part)] += part
        return total

    def _blamed(self, stage: Stage, linear: Singles, rest: Floats, radius: Floats) -> Singles:
        if stage.partner:
            return self.shares[stage.partner[0]][:, stage.partner[1]]
        shares = linear + _BLAME_HANDED_ON * rest.astype(np.float32) * self.usual_shares
        shares /= shares.sum(axis=0) + _SMALLEST
        if not stage.in_core:
            self.usual_shares = (shares * radius.astype(np.float32)).sum(axis=1, keepdims=True)
            self.usual_shares /= self.usual_shares.sum(axis=0) + _SMALLEST
        return np.asarray(shares)

    def bound(self, n: int) -> None:
        stage = self.stages[n]
        centre, spread, own = self._roughly(stage)
        if stage.in_core and stage.hinge and not stage.partner:
            gain, offset, radius = self._relaxed(stage, centre - spread - own, centre + spread + own)
            if not (gain.any() or radius.any()):
                self.centres[n] = np.asarray(offset)
                return
        coefficients = self._coefficients(stage, own)
        magnitudes = np.abs(coefficients)
        rest = magnitudes[self.inputs :].sum(axis=0) + own
        spread = magnitudes[: self.inputs].sum(axis=0) + rest
        self.ranges[n] = centre - spread, centre + spread
        gain, offset, loose = self._relaxed(stage, *self.ranges[n])
        coefficients *= gain.astype(np.float32)
        self.centres[n], gain = gain * centre + offset, np.abs(gain)
        radius, first = loose + gain * own, self.symbols[stage.in_core]
        self.symbols[stage.in_core] += len(centre)
        symbols = slice(first, first + len(centre))
        self.forms[n] = _Form(gain * spread + loose, coefficients, symbols, radius.astype(np.float32))
        if stage.hinge:
            self.shares[n] = self._blamed(stage, magnitudes[: self.inputs], rest, loose)
        if stage.hinge and stage.in_core:
            self.loose[n] = loose / (radius + _SMALLEST)

    def blame(self, n: int) -> Floats:
        blame, parts = np.zeros((self.inputs, self.boxes)), np.abs(self.forms[n].coefficients).sum(axis=1)
        for source, loose in self.loose.items():
            if len(part := parts[self.forms[source].own]):
                blame += np.einsum("ilb,lb->ib", self.shares[source], (part * loose).astype(np.float32))
        return blame


def bound_stages(stages: Sequence[Stage], low: Codes, high: Codes) -> Batch:
    """The last stage's magnitudes, over boxes [box, input]."""
    through, last = _Pass(stages, 1.0 * low.T.copy(), 1.0 * high.T.copy()), len(stages) - 1
    for n in range(1, last + 1):
        through.bound(n)
    widest = max(form.coefficients.size for form in through.forms.values()) // len(low)
    least, most = through.ranges[last]
    return Batch(np.maximum(-least, most), through.blame(last), through.work, _COEFFICIENTS_A_BATCH // widest)
