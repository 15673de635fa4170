"""Choosing the shape of the array. Every shape is sized roughly, and only the most promising are built."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from netlathe.gen import prices
from netlathe.gen.budget import Budget
from netlathe.gen.core import Core
from netlathe.gen.devices import MULTIPLIERS_FOR_A_FAMILY
from netlathe.gen.engine.array import can_pair
from netlathe.gen.engine.banks import Spending, banks_cost
from netlathe.gen.engine.layout import Layout, Shape, planes
from netlathe.gen.engine.loader import reloading
from netlathe.gen.engine.plan import EnginePlan
from netlathe.gen.engine.schedule import build_engine
from netlathe.gen.engine.sharing import share
from netlathe.gen.wiring import Beats
from netlathe.reference.design import Resources
from netlathe.reference.ports import hull
from netlathe.reference.program import Program

_MOST_UNITS, _MOST_MULTIPLIERS = 128, 1024
_MOST_LANES = 8
_IN_LOGIC_BITS = 6  # outside the array, a product with so narrow a factor takes no DSP block
_FLUSH = 30  # clocks; about what a pass's pipeline takes, beyond draining
_LUTS_A_UNIT_BIT = 5  # measured on int8 models: a lane-wise unit's multiplexers, constants and saturation
_CONTROL_LUTS = 500  # about what the sequencer and the ports take


@dataclass(frozen=True, eq=False)
class Option:
    """A shape of array, with rough figures."""

    layout: Layout
    spare_dsps: bool
    blocks: int  # the array's multipliers, counting a pair as one
    cost: Resources
    price: int
    clocks: int

    @property
    def multipliers(self) -> int:
        return self.layout.shape.multipliers


def _area_time_squared(option: Option) -> int:
    """By this measure, 2% more hardware must make the core at least 1% faster."""
    return option.price * option.clocks**2


def _divisors(number: int) -> list[int]:
    return [each for each in range(1, number + 1) if number % each == 0]


class Engines:
    """The single-engine cores that a program could become on a device."""

    def __init__(self, program: Program, budget: Budget, mhz: float, stream_bits: int | None = None) -> None:
        self.plan, self.budget, self.mhz, self.stream_bits = EnginePlan.of(program), budget, mhz, stream_bits
        self.device = replace(budget.device, dsp_bits=None) if budget.dsp == 0 else budget.device
        self._beats = Beats.of(program, stream_bits)
        self._cores: dict[Option, Core] = {}
        heads = self.plan.heads("sum")
        self.weights = sum(len(head.weights) for head in heads if not head.is_plain)
        self._input_bits = self.plan.widest("sum")
        self._weight_bits = max((int(np.abs(head.weights).max()).bit_length() for head in heads), default=0)
        self._stored_bits = max(
            (int(np.maximum(h.weights, ~h.weights).max()).bit_length() + 1 for h in heads), default=0
        )
        self._sum_bits = max((hull(self.plan.spans[head.name]).bits for head in heads), default=0)
        self._units = [unit.size for unit in share(self.plan)[0]]

    def core(self, option: Option) -> Core:
        """Its small tables give up their block RAMs if there are too few."""
        if option not in self._cores:
            build = partial(build_engine, option.layout, self.device, self.mhz, self.stream_bits)
            spending = Spending(option.spare_dsps, self.budget.bram != 0, self.budget.bram != 0)
            core, most = build(spending), self.budget.limit("bram")
            if most and core.estimate.bram > most:
                core = min(
                    core, build(spending._replace(small_memories=False)), key=lambda c: c.estimate.bram
                )
            self._cores[option] = core
        return self._cores[option]

    def _products(self, count: int, a_bits: int, b_bits: int, in_dsps: bool) -> Resources:
        if not (in_dsps and self.device.dsp_bits):
            return Resources(lut=round(count * a_bits * b_bits * prices.PARTIAL_PRODUCT))
        wide, narrow = self.device.dsp_bits
        blocks = max(round(max(a_bits, b_bits) / wide), 1) * max(round(min(a_bits, b_bits) / narrow), 1)
        return Resources(lut=count * (a_bits + b_bits), dsp=count * blocks)

    def _option(self, layout: Layout, spare_dsps: bool) -> Option:
        plan, shape, device, (x, w) = (
            self.plan,
            layout.shape,
            self.device,
            (self._input_bits, self._weight_bits),
        )
        count = shape.multipliers
        if can_pair(layout, x, w, device):
            count = -(-shape.units // 2) * shape.inputs
        parts = [self._products(count, x, w, device.infers_dsp(x, w, x + w))]
        parts += [
            self._products(shape.lanes, a, b, spare_dsps and min(a, b) > _IN_LOGIC_BITS)
            for a, b in self._units
        ]
        parts.append(Resources(lut=shape.lanes * _LUTS_A_UNIT_BIT * sum(map(sum, self._units))))
        stored = [
            len(feeds.group)
            for work, feeds in zip(plan.passes, layout.feeds, strict=True)
            if work.head and work.head.weights.any() and not work.head.is_plain
        ]
        memories = [(depth, sum(layout.lane_bits(own)), True) for own, depth in layout.depths.items()]
        if shape.lanes > 1:  # the tail may need a RAM for each, to put the results back in order
            last = plan.passes[-1]
            memories += [
                (planes(last.channels, shape.lanes), hull(plan.spans[last.name]).bits, True)
            ] * shape.lanes
        for memory in [*memories, (sum(stored), shape.multipliers * self._stored_bits, False)]:
            parts.append(banks_cost(*memory, device, self.budget.bram != 0))
        # A product's sign and its adder; a unit's accumulator, shift register and multiplexers.
        logic = _CONTROL_LUTS + shape.multipliers * (x + w) + shape.units * 2 * (self._sum_bits + x)
        cost = Resources(
            lut=logic + sum(part.lut for part in parts),
            dsp=sum(part.dsp for part in parts),
            bram=sum(part.bram for part in parts),
        )
        work = zip(plan.passes, layout.clocks, strict=True)
        passes = [each.positions * int(own.sum()) + shape.drain + _FLUSH for each, own in work]
        words = layout.depths[True] // plan.program.input.steps
        clocks = max(sum(passes), reloading(plan, passes, words, 0, self._beats))
        return Option(layout, spare_dsps, count, cost, round(prices.of(cost, device.family)), clocks)

    def _shapes(self, allowed: Callable[[Layout], bool]) -> list[Option]:
        """Only unit counts at which some map needs one plane fewer are worth trying, and those that divide well."""
        channels = {work.channels for work in self.plan.passes} | {
            len(m.offsets) for m in self.plan.maps.values()
        }
        counts = {planes(count, parts) for count in channels for parts in range(1, count + 1)}
        counts |= {count + count % 2 for count in counts if count > 1}
        counts |= {1 << power for power in range(max(channels).bit_length())}
        has_products = bool(self.device.dsp_bits) and any(min(size) > _IN_LOGIC_BITS for size in self._units)
        options: list[Option] = []
        for units in sorted(count for count in counts if count <= _MOST_UNITS):
            for inputs in _divisors(units) if self._sum_bits else [1]:
                layout = Layout.of(self.plan, Shape(units, inputs))
                if units > 1 and not allowed(layout):
                    if inputs == 1 and units % 2 == 0:
                        return options
                    break
                for lanes in (each for each in _divisors(units) if each <= _MOST_LANES):
                    layout = replace(layout, shape=Shape(units, inputs, lanes))
                    options += [self._option(layout, spare) for spare in {False, has_products}]
        return options

    def _allowed(self, layout: Layout) -> bool:
        dsps, few = self.budget.limit("dsp"), layout.shape.multipliers <= _MOST_MULTIPLIERS
        return few and (dsps is None or self._option(layout, False).cost.dsp <= dsps)

    @cached_property
    def _affordable(self) -> list[Option]:
        return self._shapes(self._allowed)

    def _first(
        self, options: Iterable[Option], merit: Callable[[Option], int], interval: int = 0
    ) -> Core | None:
        """The best that fits, and is in time. One that fails rules out those that look no better in that respect."""
        too_much: dict[str, int] = {}
        too_slow = math.inf
        for option in sorted(options, key=merit):
            ruled_out = any(getattr(option.cost, name) >= amount for name, amount in too_much.items())
            if ruled_out or option.clocks >= too_slow or self.budget.excess(option.cost):
                continue
            core = self.core(option)
            if excess := self.budget.excess(core.estimate):
                name = "lut" if excess.resource == "ff" else excess.resource
                too_much[name] = -(-getattr(option.cost, name) * excess.allowed // excess.needed)
            elif interval and core.interval_cycles > interval:
                too_slow = option.clocks
            else:
                return core
        return None

    def _or_cheapest(
        self, options: Sequence[Option], merit: Callable[[Option], int], interval: int = 0
    ) -> Core:
        """Where none will do, the one that shows why."""

        def size(option: Option) -> tuple[int, int]:
            excess = self.budget.excess(option.cost)
            return excess.needed * 100 // max(excess.allowed, 1) if excess else 0, option.price

        cheapest = min(options, key=size)
        return self._first(options, merit, interval) or self.core(cheapest)

    def balanced(self) -> Core:
        """The usual choice. Like the others, it is past the budget only if no core of its kind is within it."""
        options = self._affordable
        if self.budget.limit("dsp") is None:
            options = [o for o in options if o.blocks <= MULTIPLIERS_FOR_A_FAMILY[self.device.family]]
        return self._or_cheapest(options, _area_time_squared)

    def fastest(self) -> Core:
        options = sorted(self._affordable, key=lambda option: option.price)
        return self._or_cheapest(options, lambda option: option.clocks)

    def with_multipliers(self, most: int) -> Core:
        """The fastest array with no more than this many."""
        options = self._shapes(lambda layout: layout.shape.multipliers <= most)
        count = min(options, key=lambda option: (option.clocks, option.multipliers)).multipliers
        return self._or_cheapest([o for o in options if o.multipliers == count], _area_time_squared)

    def in_time(self, interval: int) -> list[Option]:
        """The shapes that may take a sample this often, found without building any."""
        slack = _FLUSH * len(self.plan.passes)
        return [option for option in self._affordable if option.clocks <= interval + slack]

    def within(self, interval: int) -> Core | None:
        """The cheapest core that takes a sample this often, if the DSP blocks allow one."""
        if not (options := self.in_time(interval)):
            return None
        core = self._or_cheapest(options, lambda option: option.price, interval)
        return core if core.interval_cycles <= interval else None
