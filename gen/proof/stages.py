"""A tape whose only functions are hinges, as the stages that `zonotopes.py` bounds several times faster.

The tape is that of the whole domain, so its links and radii hold in every box. Its hinges become stages, which are
relaxed afresh in each box. All that lies between them is multiplied out once, and that is where the networks cancel.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netlathe.gen.proof.arithmetic import Network
from netlathe.gen.proof.curves import Hinge
from netlathe.gen.proof.pairing import Pairing, Site
from netlathe.gen.proof.tape import ROUNDING, Link, Tape, Value
from netlathe.gen.proof.zonotopes import Block, Stage
from netlathe.reference.arrays import Codes, Floats

_MOST_LANES = 2000  # of both networks and their roundings, since the weights between them fill a square


class _Sum(NamedTuple):
    """[lane, term], where the first term is the constant and the others are the stages' lanes."""

    weights: Floats
    sizes: Floats  # what they would be if nothing had cancelled

    def through(self, link: Link) -> "_Sum":
        return _Sum(link.of(self.weights), link.of(self.sizes, True))

    def times(self, gain: Floats | float, lanes: Codes | slice = slice(None)) -> "_Sum":
        return _Sum(gain * self.weights[lanes], np.abs(gain) * self.sizes[lanes])

    def placed(self, lanes: Codes, count: int) -> "_Sum":
        """As those lanes, among others that are zero."""
        placed = _Sum(*np.zeros((2, count, self.weights.shape[1])))
        placed.weights[lanes], placed.sizes[lanes] = self
        return placed


def _total(sums: list[_Sum], offset: Floats | float) -> _Sum:
    weights, sizes = (np.sum(each, axis=0) for each in zip(*sums, strict=True))
    weights[:, :1] += offset
    sizes[:, :1] += np.abs(offset)
    return _Sum(weights, sizes)


class _Draft(NamedTuple):
    stage: Stage
    argument: _Sum | None  # the inputs and the roundings have none
    terms: slice


class _Builder:
    def __init__(self, tape: Tape, lanes: int) -> None:
        self.slack = tape.slack + ROUNDING * lanes
        self.magnitudes = np.ones(1 + lanes)  # the greatest of each term
        self.drafts: list[_Draft] = []
        self.sums = {tape.input: self.stage(None, tape.input.magnitude, in_core=False)}
        self.places: dict[Value, int] = {}  # of the float model's hinges, by their results

    def stage(
        self,
        argument: _Sum | None,
        magnitudes: Floats,
        in_core: bool = True,
        hinge: Hinge | None = None,
        passing: Floats | float = 0.0,
        partner: tuple[int, Codes] | None = None,
    ) -> _Sum:
        first = self.drafts[-1].terms.stop if self.drafts else 1
        terms = slice(first, first + len(magnitudes))
        stage = Stage(in_core=in_core, offset=0 * magnitudes, hinge=hinge, passing=passing, partner=partner)
        self.drafts.append(_Draft(stage, argument, terms))
        self.magnitudes[terms] = magnitudes[:, 0]
        return _Sum(*[np.eye(len(magnitudes), len(self.magnitudes), first)] * 2)

    def linear(self, value: Value) -> _Sum:
        sums = [self.sums[link.source].through(link) for link in value.links]
        return _total(sums if value.radius is None else [*sums, self.stage(None, value.radius)], value.offset)

    def float_hinge(self, hinge: Hinge, site: Site) -> _Sum:
        self.places[site.result] = len(self.drafts)
        return self.stage(self.sums[site.argument], site.result.magnitude, False, hinge)

    def _alone(self, hinge: Hinge, site: Site, sample: Site, lanes: Codes) -> _Sum:
        """A limit that is seldom reached is its argument and an excess, which is zero in most boxes."""
        v, passing = self.sums[site.argument].times(1.0, lanes), hinge.slope(sample.argument.centre)[lanes]
        passing = passing.mean(axis=1, keepdims=True).round()
        magnitudes = (site.result.magnitude + site.argument.magnitude)[lanes]
        return _total(
            [v.times(passing), self.stage(v, magnitudes, True, hinge.of_lanes(lanes), passing)], 0.0
        )

    def _paired(self, site: Site, pairing: Pairing, partner: Site, lanes: Codes) -> _Sum:
        """By the identity in `pairing.py`."""
        assert isinstance(partner.function, Hinge)
        a, b, c, d, e = (x[lanes] for x in (pairing.a, pairing.b, pairing.c, pairing.d, pairing.e))
        v, theirs = self.sums[site.argument].times(1.0, lanes), pairing.lanes[lanes]
        change = self.stage(
            _total([v.times(a), self.sums[partner.argument].times(-1.0, theirs)], b),
            np.abs(a) * site.argument.magnitude[lanes] + np.abs(b) + partner.argument.magnitude[theirs],
            hinge=partner.function.of_lanes(theirs),
            partner=(self.places[partner.result], theirs),
        )
        return _total([self.sums[partner.result].times(c, theirs), change.times(c), v.times(e)], d)

    def core_hinge(
        self, hinge: Hinge, site: Site, sample: Site, core: Network, pairing: Pairing | None
    ) -> _Sum:
        count, sums = len(site.result), []
        alone = np.arange(count)
        if pairing and (partner := core.partners[pairing.site]).result in self.places:
            paired, alone = np.flatnonzero(pairing.paired), np.flatnonzero(1 - pairing.paired)
            if len(paired):
                sums.append(self._paired(site, pairing, partner, paired).placed(paired, count))
        if len(alone):
            sums.append(self._alone(hinge, site, sample, alone).placed(alone, count))
        return _total(sums, 0.0)

    def stages(self) -> list[Stage]:
        """Roundings that are each read by one lane need no stage, and no symbols, of their own."""
        readers = np.sum([np.count_nonzero(x.sizes, axis=0) for _, x, _ in self.drafts if x], axis=0)
        kept = [n for n, (_, x, terms) in enumerate(self.drafts) if x or not n or readers[terms].max() > 1]
        private = self.magnitudes.copy()
        for terms in (slice(1), *(self.drafts[n].terms for n in kept)):
            private[terms] = 0
        stages = []
        for stage, argument, terms in (self.drafts[n] for n in kept):
            if not argument:
                stages.append(replace(stage, noise=self.magnitudes[terms, None]))
                continue
            weights, sizes = argument
            sources = enumerate(self.drafts[n].terms for n in kept)
            stages.append(
                replace(
                    stage,
                    offset=weights[:, :1].copy(),
                    blocks=tuple(Block(n, weights[:, at].copy()) for n, at in sources if sizes[:, at].any()),
                    noise=(np.abs(weights) @ private + self.slack * sizes @ self.magnitudes)[:, None],
                    partner=stage.partner and (kept.index(stage.partner[0]), stage.partner[1]),
                )
            )
        return stages


def as_stages(error: Value, core: Network, sample: Network) -> list[Stage] | None:
    """None if a smaller box would tighten anything but a hinge. `sample` is the core at some points."""
    tape, sites, floats = error.tape, [*core.partners, *core.sites], len(core.partners)
    results = {site.result: n for n, site in enumerate(sites) if site.result is not site.argument}
    lanes = len(error) + sum(len(x) for x in tape.values if x.radius is not None)
    if lanes > _MOST_LANES or any(x.cause is not None and x not in results for x in tape.values):
        return None
    builder = _Builder(tape, lanes)
    for value in tape.values[1:]:
        if (n := results.get(value)) is None:
            builder.sums[value] = builder.linear(value)
        elif not isinstance(hinge := sites[n].function, Hinge):
            return None
        elif n < floats:
            builder.sums[value] = builder.float_hinge(hinge, sites[n])
        else:
            pairing = core.pairings.get(n - floats)
            builder.sums[value] = builder.core_hinge(hinge, sites[n], sample.sites[n - floats], core, pairing)
    builder.stage(builder.sums[error], error.magnitude)
    return builder.stages()
