"""The cores that a program could become on a device, each built only when it is asked about."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from netlathe.gen import prices
from netlathe.gen.budget import Budget
from netlathe.gen.core import Core
from netlathe.gen.devices import MULTIPLIERS_FOR_A_FAMILY, Device
from netlathe.gen.digits import digit_counts
from netlathe.gen.folded.program import Plan
from netlathe.gen.folded.schedule import Folding, fold
from netlathe.gen.parallel import schedule_parallel
from netlathe.reference import operations as ops
from netlathe.reference.arrays import integer_type
from netlathe.reference.errors import InputError
from netlathe.reference.program import Program

MAX_UNROLLED_WEIGHTS = 250_000
# Unshared, each bit of an input costs a LUT for each signed digit of each weight. Sharing never comes near this.
_LEAST_SHARE_AFTER_SHARING = 0.15
_MOST_MULTIPLIERS = 512
_AS_FAST = 1.02  # more multipliers are not worth a smaller gain than this


def _in_logic(device: Device) -> Device:
    return replace(device, dsp_bits=None)


def least_unrolled_luts(program: Program) -> int:
    """Well below what the parallel core takes, and found without building it."""
    luts = 0.0
    for op in program.operations:
        spans = program.spans[op.sources[0]]
        bits = np.array([(span.high - span.low).bit_length() for span in spans])
        if isinstance(op, ops.Affine | ops.Distance):
            # Equal rows are built once.
            rows = np.array(list(set(op.weights if isinstance(op, ops.Affine) else op.centres)), dtype=object)
            terms = digit_counts(rows.astype(integer_type(4 * np.abs(rows).max()))) * bits
            luts += _LEAST_SHARE_AFTER_SHARING * float((terms.sum(axis=1) - terms.max(axis=1)).sum())
        elif isinstance(op, ops.Iterate):
            luts += op.steps * np.count_nonzero(bits)
    return int(luts)


def require_unrollable(weights: int) -> None:
    if weights > MAX_UNROLLED_WEIGHTS:
        raise InputError(
            f"The model has {weights:,} weights, and a parallel core holds at most {MAX_UNROLLED_WEIGHTS:,}.\n"
            "Use --arch folded, or a smaller model."
        )


def unrolled(program: Program, budget: Budget, mhz: float, stream_bits: int | None) -> Core:
    matrices = [op.weights for op in program.operations if isinstance(op, ops.Affine)]
    matrices += [op.centres for op in program.operations if isinstance(op, ops.Distance)]
    require_unrollable(sum(len(row) - row.count(0) for matrix in matrices for row in matrix))
    core = schedule_parallel(program, budget.device, mhz, stream_bits)
    if (dsps := budget.limit("dsp")) is not None and core.estimate.dsp > dsps:
        return schedule_parallel(program, _in_logic(budget.device), mhz, stream_bits)
    return core


@dataclass(frozen=True)
class Foldings:
    plan: Plan
    budget: Budget
    mhz: float
    stream_bits: int | None
    _folded: dict[tuple[int, bool, int], Folding] = field(default_factory=dict, init=False)

    def _folding(
        self, multipliers: int, ram_luts: int = prices.BLOCK_RAM_FOR_A_TABLE, spare_dsps: bool = False
    ) -> Folding:
        if (key := (multipliers, spare_dsps, ram_luts)) not in self._folded:
            device = _in_logic(self.budget.device) if self.budget.dsp == 0 else self.budget.device
            self._folded[key] = fold(
                self.plan, device, self.mhz, multipliers, self.stream_bits, spare_dsps, ram_luts
            )
        return self._folded[key]

    def _ram_luts(self, multipliers: int) -> int:
        """The lowest price of a block RAM at which the core has enough of them, and they keep up. Else the highest."""
        *lower, highest = prices.BLOCK_RAM_FOR_A_TABLE, *prices.SCARCE_BLOCK_RAMS
        most = self.budget.limit("bram")

        def enough(price: int) -> bool:
            return most is None or self._folding(multipliers, price).core.estimate.bram <= most

        too_slow = self.mhz * self.budget.device.block_ram_period > 1000
        if too_slow or not (enough(lower[0]) or enough(highest)):
            return highest
        return next(filter(enough, lower), highest)

    def core(self, multipliers: int) -> Core:
        return self._folding(multipliers, self._ram_luts(multipliers)).core

    def interval(self, multipliers: int) -> int:
        return self._folding(multipliers).interval

    def with_spare_dsps(self, multipliers: int) -> Core:
        """The core with its other products in DSP blocks too, if the budget has them to spare."""
        plain, spare = self.core(multipliers), self._folding(multipliers, self._ram_luts(multipliers), True)
        if spare.machine.netlist.multipliers == self._folding(multipliers).machine.netlist.multipliers:
            return plain
        core = spare.core
        worse = self.budget.excess(core.estimate) or core.interval_cycles > plain.interval_cycles * _AS_FAST
        return plain if worse else core

    def fits(self, multipliers: int) -> bool:
        return self.budget.is_boundless or not self.budget.excess(self.core(multipliers).estimate)

    @cached_property
    def sizes(self) -> list[int]:
        """The numbers of multipliers at which some layer needs one group fewer."""
        outputs = [len(job.op.bias) for job in self.plan.jobs.values()]
        useful = {-(-count // groups) for count in outputs for groups in range(1, count + 1)}
        return sorted(size for size in useful | {1} if size <= _MOST_MULTIPLIERS)

    def smallest_within(self, interval: float, most: int = _MOST_MULTIPLIERS) -> int | None:
        """The fewest multipliers that take a sample this often."""
        sizes = [size for size in self.sizes if size <= most]
        place = bisect_left(sizes, True, key=lambda size: self.interval(size) <= interval)
        return sizes[place] if place < len(sizes) else None

    def fastest(self, most: int | None = None) -> int | None:
        """The number of multipliers for the fastest core within the budget."""
        dsps = self.budget.limit("dsp")
        most = most or (MULTIPLIERS_FOR_A_FAMILY[self.budget.device.family] if dsps is None else dsps)
        sizes = [size for size in self.sizes if size <= (most or _MOST_MULTIPLIERS)]
        all_fit = sizes and self.fits(sizes[-1])
        place = len(sizes) if all_fit else bisect_left(sizes, True, key=lambda size: not self.fits(size))
        # Memories round up differently at each size, so one that does not fit may have a neighbour that does.
        fitting = [size for size in sizes[max(place - 1, 0) : place + 3] if self.fits(size)]
        if not fitting:
            return None
        best = min(fitting, key=self.interval)
        as_fast, next_fewer = self.interval(best) * _AS_FAST, sizes[max(sizes.index(best) - 1, 0)]
        fewer = self.interval(next_fewer) <= as_fast and self.smallest_within(as_fast, best)
        return fewer if fewer and self.fits(fewer) else best
