"""TFLite's fused LSTM, in float and with the 16-bit gates of its int8 kernel."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import tflite

from netlathe.gen.graph.cells import LSTM_GATES, lstm_step
from netlathe.gen.importers.kept_states import stepped
from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.tflite.gates import LEAST, ONE, sigmoid_table, tanh_table
from netlathe.gen.importers.tflite.nodes import node, rescaled
from netlathe.gen.importers.tflite.step import Step
from netlathe.gen.importers.tracing.forms import Constant, Forms, joined
from netlathe.gen.importers.tracing.functions import activate, clip_between, combined, subtracted
from netlathe.gen.importers.tracing.sliding import looped
from netlathe.gen.importers.tracing.streamed import picked
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.int8 import Lookup, Rescale, RescaledProduct

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
# The places of the operator's inputs. Each of the first three starts a run with one for each gate.
_KERNELS, _LOOPS, _BIASES, _HIDDEN, _CELL = 1, 5, 12, 18, 19
_EXTRAS = {"peepholes": range(9, 12), "a projection": range(16, 18), "layer normalisation": range(20, 24)}
_GATE_BITS = 12  # of a gate's argument, below the point
_SHORT = {"zero": 0, "low": LEAST, "high": ONE}
_ACTIVATIONS = {
    tflite.ActivationFunctionType.TANH: Activation("tanh"),
    tflite.ActivationFunctionType.RELU: Activation("relu"),
}


def _over_steps(step: Step, x: Forms, cell: Callable[[Forms, Forms, Forms], list[Forms]]) -> Forms:
    """The hidden state at each step. With one step a sample, the state lasts from sample to sample, as LiteRT's does."""
    for what, places in _EXTRAS.items():
        if any(map(step.has, places)):
            raise Refusal(f"an LSTM with {what} is not supported", "Train a plain LSTM.")
    if step.operator.option("TimeMajor") and x.shape[1] > 1:
        raise Refusal("it mixes the samples of a batch", "Convert the model with a batch of one.")
    units, sequence = len(step.constant(_LOOPS + 1)), x.reshaped((1, -1, x.shape[-1]))
    halves = np.arange(2 * units).reshape(2, units)
    states = (stepped if sequence.shape[1] == 1 else looped)(
        sequence,
        np.zeros(2 * units),
        lambda x, state: joined(cell(x, *(picked(state, half) for half in halves))),
    )
    return states.moved(lambda places: places[..., :units].reshape(*x.shape[:-1], units))


def float_lstm(step: Step) -> Forms:
    if (curve := _ACTIVATIONS.get(step.operator.option("FusedActivationFunction"))) is None:
        raise Refusal("its activation is neither tanh nor a ReLU", "Pass the Keras model itself.")
    limit = step.operator.option("CellClip") or math.inf

    def cell(x: Forms, h: Forms, c: Forms) -> list[Forms]:
        @cache
        def gate(role: str, h: Forms) -> Forms:
            if not step.has(_KERNELS + (n := LSTM_GATES.index(role))):  # a coupled input gate
                return subtracted(np.ones(()), gate("forget", h))
            sums = x.times(step.constant(_KERNELS + n).T, f"{step.name or 'lstm'} {role}")
            sums = sums.plus(h.times(step.constant(_LOOPS + n).T)).plus(step.constant(_BIASES + n))
            return activate(curve if role == "candidate" else Activation("sigmoid"), sums)

        return lstm_step(
            gate, combined, h, c, partial(activate, curve), partial(activate, clip_between(-limit, limit))
        )

    return _over_steps(step, step.values[0], cell)


def _through(table: Constant, name: str, x: Forms) -> Forms:
    return node(Lookup, name, x, first=LEAST, tables=table[None].astype(np.float64))


def _gate_sums(step: Step, x: Forms, h: Forms, gates: list[int]) -> Forms:
    """The gates' arguments, end to end. The input's and the state's shares are each rescaled before they are added."""

    def share(values: Forms, first: int, scale: float, bias: Any, **limits: int) -> Forms:
        weights = [step.tensor(first + n) for n in gates]
        if any(each.scales.size != 1 or not each.content.size for each in weights):
            raise ValueError("its weights are not constants with one scale")
        sums = values.times(np.vstack([each.centred for each in weights]).T, step.name or "lstm").plus(bias)
        multipliers = (
            np.array([each.scale for each in weights], np.float32) * np.float32(scale) * 2**_GATE_BITS
        )
        return rescaled(Rescale, np.repeat(multipliers, h.size), sums, **limits)

    bias = np.concatenate([step.tensor(_BIASES + n).stored for n in gates]).astype(np.float64)
    fed = share(x, _KERNELS, step.tensor(0).scale, bias, **_SHORT)
    # The sum saturates at 16 bits, so this share needs only one more.
    return fed.plus(
        share(h, _LOOPS, step.tensor(_HIDDEN).scale, np.zeros(()), zero=0, low=2 * LEAST, high=2 * ONE + 1)
    )


def int8_lstm(step: Step) -> Forms:
    """The state holds the hidden codes less their zero point, and the cell's 16-bit codes."""
    hidden, cell_bits = step.operator.intermediates[4], -math.log2(step.tensor(_CELL).scale)
    if cell_bits not in range(9, 16) or hidden.zero != step.tensor(_HIDDEN).zero:
        raise ValueError("its states do not have the scales that LiteRT needs")
    limit = int(min(step.operator.option("CellClip") * 2**cell_bits, ONE))
    low, high = (-limit, limit) if limit > 0 else (LEAST, ONE)
    sigmoid, tanh, cell_tanh = sigmoid_table(), tanh_table(3), tanh_table(15 - int(cell_bits))

    def cell(x: Forms, h: Forms, c: Forms) -> list[Forms]:
        squashed = [1, 3, 0] if step.has(_KERNELS) else [1, 3]
        gates = _through(sigmoid, "sigmoid", _gate_sums(step, x, h, squashed))
        forget, leaving, *entries = (
            picked(gates, each) for each in np.arange(gates.size).reshape(-1, h.size)
        )
        entry = entries[0] if entries else subtracted(np.asarray(float(ONE)), forget)
        candidate = _through(tanh, "tanh", _gate_sums(step, x, h, [2]))
        kept = rescaled(RescaledProduct, 2.0**-15, forget, c, rounds="once", **_SHORT)
        added = rescaled(RescaledProduct, 2.0 ** (cell_bits - 30), entry, candidate, rounds="once", **_SHORT)
        c = rescaled(Rescale, 1.0, kept.plus(added), zero=0, low=low, high=high)
        ends = {"zero": 0, "low": -128 - hidden.zero, "high": 127 - hidden.zero}
        multiplier = np.float32(2.0**-30 / hidden.scale)
        return [rescaled(RescaledProduct, multiplier, leaving, _through(cell_tanh, "tanh", c), **ends), c]

    centred = _over_steps(step, step.values[0].plus(np.asarray(-float(step.tensor(0).zero))), cell)
    return rescaled(Rescale, 1.0, centred, zero=hidden.zero, low=-128, high=127)
