"""A PNN: each kernel relative to the greatest, from one table, and summed by class."""

from collections.abc import Iterator

import numpy as np

from netlathe.gen import prices
from netlathe.gen.families.radial.distances import Distances, constants, greatest, input_spreads
from netlathe.gen.families.radial.exponential import Exponential, ExponentialChooser
from netlathe.gen.families.radial.geometry import Geometry
from netlathe.gen.judge.fidelity import CLASS
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value, integers
from netlathe.gen.quantise.importance import decision_gradients
from netlathe.gen.quantise.outputs import Output, OutputFormats, class_output
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.models.pnn import Pnn, class_shares
from netlathe.reference.program import Program

_MAX_SHARE_BITS = 48


def _whole_loss(loss: Floats, bits: int) -> Floats:
    """Integers that lead to the same choices: exactly where small ones can, else with `bits` bits in the least."""
    regret = loss - loss.min(axis=1, keepdims=True)
    regret = regret / regret[regret > 0].min(initial=regret.max() or 1)
    exact = (
        n
        for n in range(1, 1 << min(bits, 8))
        if np.allclose(n * regret, np.rint(n * regret), atol=1e-9, rtol=0)
    )
    return np.asarray(np.rint(regret * next(exact, 1 << bits)))


class PnnLowering:
    def __init__(self, model: Pnn, rows: Calibration, options: Options) -> None:
        self.model, self.options, self.rate = model, options, 0.5 / model.smoothing**2
        self.geometry = geometry = Geometry(model, rows, options)
        kernels = model.kernels(geometry.distances)
        shares, totals = class_shares(kernels, model.members), kernels.sum(axis=1, keepdims=True)
        merits = np.eye(len(model.outputs)) if model.loss is None else -model.loss
        seeds = [*geometry.score_gradients(), decision_gradients(shares @ merits) @ merits.T]

        def at_kernels() -> Iterator[Floats]:
            for seed in seeds:
                at_sums = (seed - (seed * shares).sum(axis=1, keepdims=True)) / totals
                yield at_sums[:, list(model.centre_classes)]

        self.sensitivity = geometry.sensitivity(-self.rate * kernels * each for each in at_kernels())
        self.spreads = input_spreads(geometry, self.sensitivity)
        self.tables = ExponentialChooser(
            kernels, geometry.weights * sum(each**2 for each in at_kernels()), options
        )

    def __call__(self, noise: float) -> Program:
        model, geometry, options = self.model, self.geometry, self.options
        price = geometry.price(noise)
        table = self.tables(price, prices.SUMMED_BIT)
        front = Distances(geometry, self.sensitivity, geometry.rows, self.spreads, price, with_norm=False)
        draft = front.draft
        # A kernel's mass is a bias on its exponent.
        exponents = front.closeness(table.step / self.rate, -np.log(model.masses) / self.rate)
        draft.layer = "kernels"
        gaps = draft.add(ops.Elementwise, "gaps", greatest(draft, exponents), exponents, kind="subtract")
        kernels = table.emit(draft, gaps, 0, options)
        draft.layer = "classes"
        sums = self._class_sums(draft, kernels)
        outputs = [class_output(self._choice(draft, sums, table), model.labels)] if model.labels else []
        if geometry.ranges is not None:
            draft.layer = "scores"
            formats = OutputFormats.priced(model.outputs, geometry.ranges, price, options, tabulated=True)
            outputs.append(self._shares(draft, sums, formats))
        return draft.finish(outputs, keep_inputs=options.inputs == "raw")

    def _class_sums(self, draft: Draft, kernels: Value) -> Value:
        members = self.model.members.T
        if not members.any(axis=1).all():  # a class with no kernel sums to 0, and a group cannot be empty
            return draft.affine("sums", kernels, members, np.zeros(len(members)))
        return draft.add(
            ops.Reduce, "sums", kernels, kind="add", groups=integers(list(map(np.flatnonzero, members)))
        )

    def _choice(self, draft: Draft, sums: Value, table: Exponential) -> Value:
        if self.model.loss is None:
            return draft.add(ops.ArgBest, CLASS, sums)
        loss = _whole_loss(self.model.loss, table.address_bits)
        return draft.add(
            ops.ArgBest, CLASS, draft.affine("risks", sums, loss.T, np.zeros(len(sums))), kind="min"
        )

    def _shares(self, draft: Draft, sums: Value, formats: OutputFormats) -> Output:
        """Each sum over their total, which holds the greatest kernel and so is never zero."""
        bits = int(np.clip(np.ceil(-np.log2(formats.steps.min())) + 1, 1, _MAX_SHARE_BITS))
        total = draft.add(ops.Reduce, "total", sums, kind="add", groups=(tuple(range(len(sums))),))
        one = constants(draft, "one", total, np.array([2.0**bits]))
        raised = draft.add(ops.Elementwise, "raised sums", sums, one, kind="multiply")
        shares = draft.add(ops.Divide, "shares", raised, total, bits=bits + 1)
        # The quotient is rounded down, so a code stands for the middle of its step.
        return formats.rescaled(draft, shares.meaning(2.0**-bits, 0.5 * 2.0**-bits), (0.0, 1.0))


lowering = PnnLowering
