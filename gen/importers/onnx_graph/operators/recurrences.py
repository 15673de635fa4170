"""The simple RNN, the GRU and the LSTM."""

from collections.abc import Callable

import numpy as np

from netlathe.gen.graph import cells
from netlathe.gen.graph.builder import Builder
from netlathe.gen.importers.layer_names import layer_name
from netlathe.gen.importers.onnx_graph.operators.call import Call, operator
from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.tracing import sliding
from netlathe.gen.importers.tracing.forms import Constant, Forms, Value
from netlathe.gen.importers.tracing.streamed import picked, stage_of
from netlathe.reference.models.activations import Activation, ActivationKind

# Each operator's default activations, and which of them each of its gates has, in ONNX's order of the gates.
_CELLS = {
    "RNN": (["tanh"], [0]),
    "GRU": (["sigmoid", "tanh"], [0, 0, 1]),
    "LSTM": (["sigmoid", "tanh", "tanh"], [0, 0, 0, 1]),
}
ELMAN = "netlathe.Elman"  # an operator of our own, for a simple RNN that was exported step by step
OPERATORS = (*_CELLS, ELMAN)
# An attribute of our own, for a state that lasts from one row to the next.
KEEPS_STATE = "netlathe.keeps_state"
INITIAL_STATES = (5, 6)  # their places among the inputs
_PLAIN: dict[str, ActivationKind] = {
    kind: kind for kind in ("sigmoid", "tanh", "relu", "softsign", "softplus")
}


def _activations(call: Call) -> list[tuple[Activation, float, float]]:
    """Each as a function of `gain * x + level`, with that gain and level."""
    names = [name.decode().lower() for name in call.attribute("activations", ())] or _CELLS[
        call.node.operator
    ][0]
    alphas, betas = (list(call.attribute(f"activation_{name}", ())) for name in ("alpha", "beta"))
    found = []
    for name in names:
        if name == "hardsigmoid":
            gain, level = alphas.pop(0) if alphas else 0.2, betas.pop(0) if betas else 0.5
            found.append((Activation("clip", low=0.0, high=1.0), gain, level))
        elif name in _PLAIN:
            found.append((Activation(_PLAIN[name]), 1.0, 0.0))
        else:
            raise Refusal(
                f"the activation {name} is not supported in it", f"Use {', '.join(_PLAIN)} or hard sigmoid."
            )
    return found


def _check_is_plain(call: Call, steps: int) -> None:
    if (direction := call.attribute("direction", b"forward").decode()) != "forward":
        raise Refusal(
            f"it is a {direction} layer, and a core sees its steps only in order",
            "Train a forward layer, with more units if need be.",
        )
    if call.has(4) and (call.constant(4) != steps).any():
        raise Refusal("its sequences end early", "Export the model with every sequence at its full length.")
    if call.attribute("clip") or call.attribute("input_forget") or (call.has(7) and call.constant(7).any()):
        raise Refusal("clipping, coupled gates and peepholes are not supported", "Train a plain cell.")


def _initial(call: Call, index: int, units: int) -> Constant:
    if not call.has(index):
        return np.zeros(units)
    if isinstance(call.value(index), Forms):
        raise Refusal(
            "its first state comes from other layers",
            "Start it from a constant, or make its state an input and an output of the model.",
        )
    return np.asarray(call.constant(index).reshape(-1, units)[0])


def _cell(call: Call, units: int) -> Callable[[Builder, str], str]:
    kind, activations = call.node.operator, _activations(call)
    uses = _CELLS[kind][1]
    weights, recurrent = (call.constant(n).reshape(len(uses), units, -1) for n in (1, 2))
    biases = (call.constant(3) if call.has(3) else np.zeros(2 * len(uses) * units)).reshape(
        2, len(uses), units
    )
    gates = [
        cells.Gate(
            gain * weights[n].T,
            gain * recurrent[n].T,
            gain * biases[0, n] + level,
            curve,
            gain * biases[1, n],
        )
        for n, (curve, gain, level) in enumerate(activations[use] for use in uses)
    ]
    hidden, memory = (_initial(call, index, units) for index in INITIAL_STATES)
    name, reset_after = layer_name(call.node.name, ""), bool(call.attribute("linear_before_reset"))
    if kind == "RNN":
        return lambda builder, x: cells.simple_rnn(builder, x, gates[0], hidden, name)
    if kind == "GRU":
        return lambda builder, x: cells.gru(builder, x, gates, reset_after, hidden, name)
    (entry, leaving, forget, candidate), (last, gain, _) = gates, activations[2]
    if gain != 1:
        raise Refusal("its cell ends in a hard sigmoid", "Train it with tanh there.")
    ordered = [entry, forget, candidate, leaving]
    return lambda builder, x: builder.gather(cells.lstm(builder, x, ordered, last, (hidden, memory), name))


@operator(*_CELLS)
def recurrence(call: Call) -> list[Value]:
    batch_first, units = bool(call.attribute("layout")), call.constant(2).shape[-1]
    x = call.traced(0) if batch_first else call.traced(0).moved(lambda places: places.transpose(1, 0, 2))
    if x.shape[0] != 1:
        raise Refusal(
            "it takes several parts of a sample as a batch", "Export the model for one sequence at a time."
        )
    _check_is_plain(call, steps := x.shape[1])
    states = 1 + (call.node.operator == "LSTM")
    if not call.attribute(KEEPS_STATE):
        every = sliding.recurrent(x, states * units, _cell(call, units))
    elif steps == 1:
        every = stage_of(x.flat(), _cell(call, units), states * units).reshaped((1, 1, -1))
    else:
        raise Refusal(
            f"it passes its state on after {steps} steps, and a core that keeps a state takes one at a time",
            "Export the model for one step. Or leave the state out of its inputs, to start each sample from zero.",
        )
    shape = (1, steps, 1, units) if batch_first else (steps, 1, 1, units)
    parts = np.split(np.arange(every.size).reshape(every.shape), states, axis=-1)
    return [picked(every, parts[0].reshape(shape)), *(picked(every, part[:, -1:]) for part in parts)]


@operator(ELMAN)
def elman(call: Call) -> Value:
    """Its inputs are [step, batch, unit] sums, what the first step recalls, and the recurrent weights and bias."""
    sums, weights = call.traced(0).moved(lambda places: places[: call.attribute("steps")]), call.constant(2)
    bias = call.constant(3) if call.has(3) else np.zeros(())
    initial = np.linalg.lstsq(weights.T, _initial(call, 1, len(weights)) - bias)[0]
    activation, name = Activation(call.attribute("activation")), layer_name(call.node.name, "")
    every = sliding.looped(
        sums.moved(lambda places: places.transpose(1, 0, 2)),
        initial,
        lambda x, state: state.times(weights, name).plus(bias).plus(x).activated(activation),
    )
    return every.moved(lambda places: places.transpose(1, 0, 2))
