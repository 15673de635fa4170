"""Choosing a method for each stage and a pace for the input, so that a sample takes no longer than an interval."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache

import numpy as np

from netlathe.gen import prices
from netlathe.gen.budget import Budget
from netlathe.gen.core import sum_of
from netlathe.gen.digits import digit_counts
from netlathe.gen.netlist.memories import memory_cost
from netlathe.gen.rtl.circuit import read_clocks
from netlathe.gen.streamed import running, timing
from netlathe.gen.streamed.buffers import QUEUED_IN_REGISTERS
from netlathe.gen.streamed.circuit import Dsps, Target
from netlathe.gen.streamed.methods import Built, Method, build, can_run, folding_plan
from netlathe.gen.streamed.shift_add import serial_bits
from netlathe.gen.streamed.stages import Chain, Stage
from netlathe.gen.streamed.ticks import tick_counts, ticks_of
from netlathe.gen.streamed.timing import Pacing, Times, Timing
from netlathe.gen.wiring import Beats
from netlathe.reference import operations as ops
from netlathe.reference.arrays import integer_type
from netlathe.reference.design import Resources
from netlathe.reference.streams import Recurrence, Window

# Unshared, each bit of an input costs a LUT for each signed digit of each weight. Sharing leaves more than this.
_LEAST_SHARE_AFTER_SHARING = 0.25
_LEAST_LUTS_A_PRODUCT = 4  # of a weight from a table
_FEWEST_FOLDED_CLOCKS = 4
_AS_CHEAP = 1.01  # a faster core is worth this much more
_SAMPLES_TO_COMPARE = 3  # enough for queues to fill, in choosing between methods


@dataclass(frozen=True)
class Placed:
    built: Built
    timing: Timing
    depths: Sequence[int] = ()  # of the queue from each feeder


@dataclass(frozen=True)
class Plan:
    pacing: Pacing
    stages: Sequence[Placed]
    cost: Resources  # roughly


def _plus(a: Resources, b: Resources) -> Resources:
    return Resources(**sum_of([a, b]))


def _term_bits(stage: Stage) -> int:
    """The bits that the stage's matrices add up, were nothing shared."""
    total = 0
    for op in stage.operations:
        if isinstance(op, ops.Affine | ops.BlockAffine) and (rows := [n for _, n in stage.lanes(op.name)]):
            weights = np.array(list({op.weights[row] for row in rows}), dtype=object)
            digits = digit_counts(weights.astype(integer_type(4 * np.abs(weights).max()))).sum(axis=1)
            bits = [stage.coding(lane).bits for lane in stage.lanes(op.sources[0])]
            total += int(np.maximum(digits - 1, 0).sum() * np.mean(bits or [0]))
    return total


class Planner:
    def __init__(self, chain: Chain, budget: Budget, mhz: float, beats: Beats) -> None:
        self.chain, self.budget, self.beats = chain, budget, beats
        self.target = Target(budget.device, mhz, budget.limit("bram") != 0)
        self.read_clocks = read_clocks(budget.device, mhz)
        self._folding = cache(lambda stage: folding_plan(chain.program, stage))
        self._term_bits = cache(_term_bits)
        self.built, self.within = cache(self._build), cache(self._within)
        self._reserved = Resources()

    def reserving(self, reserved: Resources) -> "Planner":
        """One that leaves so much of the budget unspent. It shares the stages that have been built."""
        other = copy(self)
        other._reserved, other.within = reserved, cache(other._within)
        return other

    def _build(self, stage: Stage, method: Method) -> Built:
        return build(stage, method, self.target, self._folding(stage) if method.kind == "folded" else None)

    def price(self, cost: Resources) -> float:
        return prices.of(cost, self.budget.device.family)

    def _least_luts(self, stage: Stage, method: Method) -> float:
        if method.kind == "running":
            turns, groups = running.product_shape(stage, method.size)
            matrix = isinstance(stage.operations[0], ops.Affine)
            return matrix * _LEAST_LUTS_A_PRODUCT * len(stage.inputs) * len(stage.outputs) / turns / groups
        return (
            0
            if method.kind == "folded"
            else _LEAST_SHARE_AFTER_SHARING * self._term_bits(stage) / method.size
        )

    @property
    def _dsps(self) -> Dsps:
        return "array" if self.budget.device.dsp_bits and self.budget.limit("dsp") != 0 else "none"

    def least_interval(self) -> int:
        """Of any plan. A recurrence is built to find out, unless it is far too large to unroll."""
        least = [self.chain.steps * self.beats.sample, self.chain.program.output.steps * self.beats.result]
        for stage in self.chain.stages:
            method = Method("unrolled", 1, self._dsps)
            loops = isinstance(stage.head, Recurrence) and self._least_luts(stage, method) <= self._most_luts
            least.append(tick_counts(stage)[0] * (self.built(stage, method).period if loops else 1))
        return max(least)

    def slowest_interval(self) -> int:
        """In this time every stage can make do with one multiplier."""
        smallest = (
            self.built(s, Method("folded", 1, self._dsps)) for s in self.chain.stages if self._may_fold(s)
        )
        return max(
            [self.least_interval(), *(tick_counts(built.stage)[0] * built.period for built in smallest)]
        )

    @property
    def _most_luts(self) -> float:
        return self.budget.limit("lut") or math.inf

    @staticmethod
    def _may_fold(stage: Stage) -> bool:
        pools = can_run(stage) and not isinstance(stage.operations[0], ops.Affine)
        return (
            bool(stage.outputs)
            and not pools
            and not all(isinstance(op, ops.Gather) for op in stage.operations)
        )

    def _multipliers(self, stage: Stage, period: int) -> int | None:
        """The fewest with which the folded stage takes a step in this time."""
        shapes = [job.matrix.shape for job in self._folding(stage).jobs.values()]
        useful = {1, *(-(-outputs // groups) for outputs, _ in shapes for groups in range(1, outputs + 1))}
        sizes = [
            n
            for n in sorted(useful)
            if sum(-(-outputs // n) * inputs for outputs, inputs in shapes) <= period
        ]

        def in_time(size: int) -> bool:
            return self.built(stage, Method("folded", size, self._dsps)).period <= period

        place = 0 if sizes and in_time(sizes[0]) else bisect_left(sizes, True, key=in_time)
        return sizes[place] if place < len(sizes) else None

    def methods(self, stage: Stage, interval: int, gap: int) -> Iterator[Method]:
        """Those that keep up on average, and those that keep up with steps `gap` apart and so need no queue."""
        ticks, giving = tick_counts(stage)
        period, dsps = interval // ticks, self._dsps
        periods = dict.fromkeys([period, min(period, gap)])
        if can_run(stage):
            if not isinstance(stage.operations[0], ops.Affine):
                yield Method("running")
                return
            yield from (
                Method("running", math.prod(running.product_shape(stage, most)), dsps) for most in periods
            )
        for most in dict.fromkeys([(interval - ticks) // giving + 1, min(period, gap)]):
            if (
                most >= _FEWEST_FOLDED_CLOCKS
                and self._may_fold(stage)
                and (size := self._multipliers(stage, most))
            ):
                yield Method("folded", size, dsps)
                yield from [Method("folded", size, "all")] * (
                    dsps != "none" and isinstance(stage.head, Recurrence)
                )
        if bits := serial_bits(stage):
            # A loop spends part of its period on the rest of its body.
            loops = isinstance(stage.head, Recurrence)
            counts = {-(-bits // width) for width in range(1, bits)}
            for most in periods:
                fitting = sorted((count for count in counts if count <= most), reverse=True)
                yield from (Method("digit-serial", count, dsps) for count in fitting[: None if loops else 1])
        yield Method("unrolled", 1, dsps)

    def _candidates(self, stage: Stage, interval: int, gap: int) -> Iterator[Built]:
        beaten_at, too_large = self._most_luts, set[str]()
        scarce = [name for name in ("dsp", "bram") if self.budget.limit(name) is not None]
        for method in dict.fromkeys(self.methods(stage, interval, gap)):
            if self._least_luts(stage, method) > beaten_at or method.kind in too_large:
                continue
            built = self.built(stage, method)
            if built.work > interval:
                continue
            yield built
            if method.kind == "digit-serial" and built.cost.lut > self._most_luts:
                too_large.add(method.kind)  # fewer digits, or fewer DSP blocks, only take more LUTs
                continue
            if "dsp" in scarce and built.cost.dsp and method.dsps == "array":
                built = self.built(stage, method._replace(dsps="none"))
                if built.work <= interval:
                    yield built
            if built.period <= gap and not any(getattr(built.cost, name) for name in scarce):
                beaten_at = min(beaten_at, self.price(built.cost))

    def _timed(self, built: Built, interval: int, gap: int) -> Timing:
        """Ticks that take no step are spread out, so that they bring no burst to the stages that follow."""
        stage, ticks = built.stage, ticks_of(built.stage.head)
        even = min(interval // tick_counts(stage)[0], gap if isinstance(stage.head, Window) else interval)
        if ticks.takes.all() or even <= built.period:
            return Timing(ticks, built.latency, built.period, built.quick_when_idle)
        return Timing(ticks, built.latency, even)

    def _queue_cost(self, placed: Placed) -> Resources:
        cost = Resources()
        for feeder, depth in zip(self.chain.feeders(placed.built.stage), placed.depths, strict=True):
            bits = sum(
                w.bits for (name, _), w in placed.built.inputs.items() if self.chain.homes[name] is feeder
            )
            cost = _plus(
                cost, Resources(lut=4 * depth.bit_length(), ff=bits * min(depth, QUEUED_IN_REGISTERS))
            )
            if depth > QUEUED_IN_REGISTERS and bits:
                cost = _plus(cost, memory_cost(depth, bits, True, self.budget.device))
        return cost

    def _options(
        self, pacing: Pacing, chosen: Sequence[Built] = ()
    ) -> list[list[tuple[Placed, Resources]]] | None:
        """For each stage, how it might be built, with the cost of that and its queues behind the cheapest feeders."""
        times: dict[Stage | None, Times] = {None: pacing.times(_SAMPLES_TO_COMPARE)}
        options = []
        for index, stage in enumerate(self.chain.stages):
            streams, found = [times[feeder] for feeder in self.chain.feeders(stage)], []
            gap = min(int(np.diff(stream).min()) for stream in streams)
            for built in chosen[index : index + 1] or self._candidates(stage, pacing.interval, gap):
                timed = self._timed(built, pacing.interval, gap)
                given, depths = timing.run(timed, streams, self.read_clocks)
                placed = Placed(built, timed, depths)
                found.append((placed, _plus(built.cost, self._queue_cost(placed)), given))
            if not found:
                return None
            times[stage] = min(found, key=lambda option: self.price(option[1]))[2]
            options.append([option[:2] for option in found])
        return options

    def _cheapest(self, pacing: Pacing, options: Sequence[Sequence[tuple[Placed, Resources]]]) -> Plan:
        """A knapsack: for each count of DSP blocks and block RAMs, the cheapest choice so far is kept."""
        plans = [Plan(pacing, [], Resources())]
        for choices in options:
            best: dict[tuple[int, int], Plan] = {}
            grown = [
                Plan(pacing, [*p.stages, placed], _plus(p.cost, cost))
                for p in plans
                for placed, cost in choices
            ]
            for plan in sorted(grown, key=lambda plan: self.price(plan.cost)):
                if not any(
                    dsp <= plan.cost.dsp and bram <= plan.cost.bram and kept.cost.lut <= plan.cost.lut
                    for (dsp, bram), kept in best.items()
                ):
                    best.setdefault((plan.cost.dsp, plan.cost.bram), plan)
            plans = list(best.values())
        return min(plans, key=self.rank)

    def rank(self, plan: Plan) -> tuple[float, float]:
        """By how far it passes the budget, and then by price."""
        over = sum(
            (each.needed - each.allowed) / max(each.allowed, 1)
            for each in self.budget.excesses(_plus(plan.cost, self._reserved))
        )
        return over, self.price(plan.cost)

    def _pacings(self, interval: int) -> list[Pacing]:
        """The slowest even pace; and quicker ones, which leave padded layers a rest in which to finish a sample."""
        steps, padded = self.chain.steps, [s for s in self.chain.stages if isinstance(s.head, Window)]
        stretches = [1.0, *(tick_counts(stage)[0] / stage.steps for stage in padded)]
        paces = {
            max(int(interval / steps / stretch), self.beats.sample)
            for stretch in (1, *stretches[1:2], max(stretches))
        }
        lead = self.chain.program.input.steps - steps
        return [Pacing(steps, pace, interval, lead) for pace in sorted(paces, reverse=True)]

    def _plans(self, interval: int, chosen: Sequence[Built] = ()) -> Iterator[Plan]:
        for pacing in self._pacings(interval):
            if options := self._options(pacing, chosen):
                yield self._cheapest(pacing, options)

    def _within(self, interval: int) -> Plan | None:
        """The cheapest plan that takes a sample this often, run as fast as its stages allow at no further cost."""
        if interval < self.least_interval() or not (
            plan := min(self._plans(interval), key=self.rank, default=None)
        ):
            return None
        return self.hurried([placed.built for placed in plan.stages], interval)

    def hurried(self, chosen: Sequence[Built], interval: int | None = None) -> Plan:
        """The stages at the shortest interval whose queues cost no more than those at the given one."""
        works = (built.work for built in chosen)
        steps, ports = self.chain.steps, self.chain.program.output.steps * self.beats.result
        least = max(*works, steps * self.beats.sample, ports)
        interval, even = interval or least, -(-least // steps) * steps
        intervals = sorted(
            n for n in {least, interval, *(even * k // 2 for k in (2, 3, 4, 8, 16))} if n <= interval
        )
        plans = [min(self._plans(n, chosen), key=self.rank) for n in intervals]
        over, price = self.rank(plans[-1])
        return next(p for p in plans if self.rank(p)[0] <= over and self.price(p.cost) <= price * _AS_CHEAP)
