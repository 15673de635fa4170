"""The walker, which lowers a float graph node by node.

A node's rule is registered with `lower`. It asks the walk for its sources, as integer `codes` or as `sums` that are
still to be added up, appends operations to the draft, and returns their result with its scale and offset.
"""

from dataclasses import dataclass, field, replace
from functools import singledispatch

import numpy as np

from netlathe.gen import prices
from netlathe.gen.families.graph.blocks import Block
from netlathe.gen.families.graph.plan import Plan
from netlathe.gen.families.graph.study import Study
from netlathe.gen.options import Options
from netlathe.gen.quantise.activations import Demand, hidden_layer
from netlathe.gen.quantise.dense import luts_a_bit, rounded_sums
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.levelling import levelled
from netlathe.gen.quantise.sums import Sums, exact_sums
from netlathe.reference.arrays import Floats
from netlathe.reference.errors import CheckError
from netlathe.reference.models.nodes import INPUT, Gather, Join, Linear, Node, Reduce, Scale
from netlathe.reference.models.stream_nodes import Feedback, Repeat, Reshape, State, Window

# The rounding errors of so many neurons add up to about four deviations, which is the worst that weights cause.
_FEW_NEURONS = 12
# Over large boxes, rounding would make up four fifths of a bound. One more bit leaves as much to the weights.
_LOOSE_ROUNDING = 4


def inexact(what: str) -> CheckError:
    return CheckError(f"A tolerance of 0 cannot be met: {what}.\nGive --tolerance above 0.")


@dataclass(frozen=True, eq=False)
class Pricing:
    """What a walk trades: the study's distortion against LUTs, at a price."""

    plan: Plan
    study: Study
    price: float

    @property
    def bit_discount(self) -> float:
        """A proof must add up the neurons' rounding errors, not their squares, so their bits are worth more there."""
        if not self.plan.options.max_errors:
            return 1.0
        discount = min(1.0, _FEW_NEURONS / max(sum(block.lanes for block in self.plan.blocks.values()), 1))
        return discount / _LOOSE_ROUNDING if self.plan.options.looseness > 1 else discount

    def luts_a_bit(self, name: str) -> Floats:
        """A guess at what one more bit of each lane of a value will cost in the logic that reads it."""
        luts = np.zeros(self.plan.lanes[name])
        for reader in dict.fromkeys(self.plan.readers[name]):
            luts += self._luts_in(reader, name)
        return luts

    def _luts_in(self, reader: Node | None, name: str) -> Floats | float:
        plan, study = self.plan, self.study
        match reader:
            case Linear() if reader.name in plan.on_grid and plan.options.counts_digits:
                return np.asarray(1.0 + np.count_nonzero(reader.matrix, axis=1))
            case Linear():
                sensitivity = study.sensitivity(reader.name)
                return luts_a_bit(reader.matrix, study.variance(name), sensitivity, self.price, plan.options)
            case Gather():
                owners = np.repeat(reader.sources, [plan.lanes[source] for source in reader.sources])
                luts = np.bincount(reader.lanes, self.luts_a_bit(reader.name), len(owners))
                own: Floats = luts[owners == name].reshape(-1, plan.lanes[name]).sum(axis=0)
                return own.clip(prices.SUMMED_BIT)
            case Window():
                by_tap: Floats = self.luts_a_bit(reader.name).reshape(-1, reader.taps)
                return np.asarray(by_tap.sum(axis=1))
            case Reshape() | Repeat():
                return self.luts_a_bit(reader.name)
            case Reduce() if plan.pools(reader):
                later = self.luts_a_bit(reader.name) * (reader.kind != "sum") + prices.COMPARED_BIT
                return later.repeat(plan.lanes[name] // reader.groups) * reader.groups / plan.lanes[name]
            case State():
                return 0.0
            case Feedback() if name == reader.sources[0]:
                return self.luts_a_bit(reader.sources[1])
            case Scale() if reader.name in plan.blocks:
                return self.luts_a_bit(reader.name)
            case Join(kind="multiply"):
                return prices.MULTIPLIED_BIT * plan.lanes[reader.name] / plan.lanes[name]
        return prices.OUTPUT_BIT


@dataclass(eq=False)
class Walk:
    """One lowering of a graph. With no pricing, nothing is rounded but by the graph's own quantisers."""

    plan: Plan
    draft: Draft
    pricing: Pricing | None
    values: dict[str, Value]  # by the name of the float value that each stands for
    # Steps from which a value's own should be a power of two, since its reader adds it to another.
    anchors: dict[str, Floats] = field(default_factory=dict)

    @property
    def options(self) -> Options:
        return self.plan.options

    def priced(self, what: str) -> Pricing:
        """For a rule that cannot do without rounding. `what` says why not."""
        if self.pricing is None:
            raise inexact(what)
        return self.pricing

    def keep(self, name: str, value: Value) -> Value:
        self.values[name] = replace(value, node=name)
        return self.values[name]

    def codes(self, name: str, anchor: Floats | None = None) -> Value:
        """A float value as integers. It is lowered once, when it is first asked for."""
        if name not in self.values:
            if anchor is not None:
                self.anchors[name] = anchor
            self.keep(name, lower(self.plan.nodes[name], self))
        return self.values[name]

    def demand(self, name: str, pricing: Pricing) -> Demand:
        plan = self.plan
        anchor = self.anchors.get(name, np.ones(plan.lanes[name]) if name in plan.binary else None)
        from_zero = any(
            (isinstance(each, Join) and each.kind == "multiply")
            or (isinstance(each, Window) and each.is_padded)
            for each in plan.readers[name]
        )
        return Demand(pricing.luts_a_bit(name) * pricing.bit_discount, anchor, from_zero)

    def release(self, done: Node) -> None:
        """Let go of the codes that no later node reads, which for a window may be many."""
        for source in done.sources:
            if self.plan.readers[source][-1] is done and source in self.values and self.values[source].taps:
                self.values[source] = self.values[source].at_sites(1)

    def block(self, name: str, activated: bool = False) -> Block:
        """The block that gives a value, if the asker may lower it; otherwise one that passes the value on."""
        block = self.plan.blocks.get(name)
        if block and name not in self.values and (not block.chain or (activated and not block.is_stepped)):
            return block
        return Block(name, self.plan.lanes[name])

    def operand(self, block: Block, anchor: Floats | None = None) -> Value | Sums:
        """A block's exact sums, or else the codes for which its weights are to be rounded."""
        x = self.codes(block.source, anchor)
        self.draft.layer = block.name
        exact = not isinstance(block.head, Linear) or block.name in self.plan.on_grid
        if exact and (sums := exact_sums(x, block.weights, block.bias)):
            return sums
        unlike = block.source == INPUT or isinstance(self.plan.nodes[block.source], Gather)
        if unlike and not self.plan.graph.is_quantised:
            return levelled(self.draft, x, block.weights, self.options)
        return x

    def sums(self, block: Block, steps: Floats | None = None) -> Sums:
        """A block's sums, with weights rounded if they must be, to units that are a power of two from `steps`."""
        if isinstance(x := self.operand(block), Sums):
            return x
        pricing = self.priced(f'the weights of layer "{block.name}" were left in float')
        return rounded_sums(x, pricing.study.neurons(block).goal, pricing.price, self.options, steps)

    def exact_sums(self, name: str) -> Sums:
        """A value that is a linear map of whole numbers, with no activation and no narrowing."""
        return self.sums(self.block(name))

    def narrowed(self, name: str, value: Value) -> Value:
        """A sum or a product, in no more bits than pay."""
        if self.pricing is None or self.plan.stays_wide(name):
            return value
        pricing, block = self.pricing, Block(name, len(value))
        sums, neurons = Sums.of(value), pricing.study.neurons(block)
        return hidden_layer(
            self.draft, sums, neurons, self.demand(name, pricing), pricing.price, self.options
        )


@singledispatch
def lower(node: Node, walk: Walk) -> Value:
    raise TypeError(f"no rule lowers a {type(node).__name__} node")
