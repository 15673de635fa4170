"""A streamed core at a given rate, or the fastest one within a budget."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from functools import cache, partial

from msgspec.structs import asdict

from netlathe.gen.budget import Budget
from netlathe.gen.core import Core, sum_of, total_estimate
from netlathe.gen.rtl import costs
from netlathe.gen.streamed.planning import Plan, Planner
from netlathe.gen.streamed.settling import settle
from netlathe.gen.streamed.stages import Chain
from netlathe.gen.streamed.top import PORTS, wire_up
from netlathe.gen.streamed.writing import whole_word_units
from netlathe.gen.vhdl.datapath import word_bits
from netlathe.gen.wiring import Beats, in_beats
from netlathe.reference.design import LayerEstimate, Resources
from netlathe.reference.program import Program
from netlathe.reference.streams import Recurrence

# In a row: from a stage's counters, through the logic that ticks it, to its registers' enables.
_LUTS_TO_TICK = 4


def core_of(planner: Planner, plan: Plan, stream_bits: int | None) -> Core:
    chain, beats, device = planner.chain, planner.beats, planner.budget.device
    settled = settle(planner, plan)
    top = wire_up(chain, settled, planner.target, beats.result)
    latency, spare = 1 + settled.finished[-1], word_bits(top.results) + 1

    parts = defaultdict[str, list[Resources]](list, {PORTS: [Resources(lut=spare + 3, ff=spare + 2)]})
    parts[PORTS].append(Resources(lut=sum(chain.program.input.fields[index].signed for index in top.fields)))
    if stream_bits:
        # A step that has come in early waits in the receiver for its turn.
        waiting = plan.pacing.pace - beats.sample if chain.program.input.steps > 1 else 0
        latency += 1 + waiting + beats.result
        parts[PORTS] += [beats.receiving_cost(chain.program.input.bits), beats.sending_cost(spare - 1)]
    between = costs.layer_costs(top.circuit, [wire.node for wire in top.outputs])
    for found in (*(placed.built.layer_costs for placed in plan.stages), between):
        for layer, cost in found.items():
            parts[layer or PORTS].append(cost)
    cycles = Counter[str]()
    for placed, end in zip(plan.stages, settled.finished, strict=False):
        cycles[placed.built.stage.layer] += max(min(end, settled.finished[-1]) - cycles.total(), 0)
    cycles[PORTS] += latency - cycles.total()
    layers = [LayerEstimate(name=name, cycles=cycles[name], **sum_of(found)) for name, found in parts.items()]
    circuits = [top.circuit, *(placed.built.circuit for placed in plan.stages)]
    period = max(device.delays.register + _LUTS_TO_TICK * device.delays.lut, *map(costs.period, circuits))
    return Core(
        "streamed",
        latency,
        plan.pacing.interval,
        total_estimate(layers, device, period),
        in_beats(partial(whole_word_units, chain, top), chain.program, stream_bits),
        multipliers=sum(p.built.method.size for p in plan.stages if p.built.method.kind == "folded"),
        stream_bits=stream_bits,
    )


class Streamings:
    """The streamed cores that a program could become on a device, each built only when it is asked about."""

    def __init__(self, program: Program, budget: Budget, mhz: float, stream_bits: int | None = None) -> None:
        self.planner = Planner(Chain.of(program), budget, mhz, Beats.of(program, stream_bits))
        self.program, self.budget, self.mhz, self.stream_bits = program, budget, mhz, stream_bits
        self.within = cache(self._within)

    def at(self, mhz: float) -> "Streamings":
        return Streamings(self.program, self.budget, mhz, self.stream_bits)

    @property
    def recurs(self) -> bool:
        return any(isinstance(stage.head, Recurrence) for stage in self.planner.chain.stages)

    def _within(self, interval: int) -> Core | None:
        """The cheapest core that takes a sample this often, within the budget if any is."""
        if not (plan := self.planner.within(interval)):
            return None
        core = core_of(self.planner, plan, self.stream_bits)
        if self.budget.excess(plan.cost) or not self.budget.excess(core.estimate):
            return core
        # A plan's cost leaves out the ports, which are now known.
        rest = {name: getattr(core.estimate, name) - amount for name, amount in asdict(plan.cost).items()}
        plan = self.planner.reserving(Resources(**rest)).within(interval) or plan
        return core_of(self.planner, plan, self.stream_bits)

    def fits(self, interval: int) -> bool:
        plan = self.planner.within(interval)
        if not plan or self.budget.excess(plan.cost):
            return False
        core = self.within(interval)
        return bool(core and not self.budget.excess(core.estimate))

    def fastest(self, most: float = math.inf) -> Core | None:
        """Of those that fit and take at most so long, on a ladder of intervals whose rungs are about 1.4 apart."""
        least = self.planner.least_interval()
        if least <= most and self.fits(least):
            return self.within(least)
        most = min(most, self.planner.slowest_interval())
        rungs = sorted(
            {least * (n << k) for n in (2, 3) for k in range(40) if least * (n << k) < most} | {int(most)}
        )
        if not self.fits(rungs[-1]):
            return None
        return self.within(rungs[bisect_left(rungs, True, hi=len(rungs) - 1, key=self.fits)])
