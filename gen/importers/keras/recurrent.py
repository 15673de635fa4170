"""Keras's recurrent layers. A cell takes one step's input and the states, and gives the next states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from netlathe.gen.graph.cells import GRU_GATES, LSTM_GATES, gru_step, lstm_step
from netlathe.gen.importers.kept_states import stepped
from netlathe.gen.importers.keras import qkeras
from netlathe.gen.importers.keras.layers import activated, quantised_weights, ready
from netlathe.gen.importers.keras.structure import KerasLayer, is_custom, kind_of
from netlathe.gen.importers.keras.weights import Store
from netlathe.gen.importers.layer_names import layer_name
from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.tracing.forms import Constant, Forms, joined
from netlathe.gen.importers.tracing.functions import combined, multiplied
from netlathe.gen.importers.tracing.sliding import looped
from netlathe.gen.importers.tracing.streamed import picked


@dataclass(frozen=True)
class _Gates:
    """A layer's weights, whose columns hold one gate after another."""

    layer: KerasLayer
    store: Store
    weights: dict[str, Constant]

    def _columns(self, array: Constant, gate: int) -> Constant:
        units = len(self.weights["recurrent"])
        return array[..., gate * units : (gate + 1) * units] if array.size > 1 else array

    def _product(self, x: Forms, role: str, gate: int, name: str) -> Forms:
        kernel, biases = self._columns(self.weights[role], gate), np.atleast_2d(self.weights["bias"])
        sums = ready(self.layer, x, kernel).times(kernel, f"{layer_name(self.layer.name, '')} {name}".strip())
        row = int(role == "recurrent")  # a second row of biases is the recurrent product's
        return sums.plus(self._columns(biases[row], gate)) if row < len(biases) else sums

    def fed(self, x: Forms, gate: int, name: str) -> Forms:
        return self._product(x, "kernel", gate, name)

    def recalled(self, h: Forms, gate: int, name: str) -> Forms:
        return self._product(h, "recurrent", gate, name)

    def through(self, setting: str, sums: Forms) -> Forms:
        layer = replace(self.layer, config={"activation": self.layer.config[setting]})
        return activated(layer, self.store, sums)

    def gate(self, x: Forms, roles: Sequence[str], role: str, h: Forms) -> Forms:
        gate, setting = (
            roles.index(role),
            "activation" if role in ("", "candidate") else "recurrent_activation",
        )
        return self.through(setting, self.fed(x, gate, role).plus(self.recalled(h, gate, role)))


def _simple(gates: _Gates, x: Forms, h: Forms) -> list[Forms]:
    return [gates.gate(x, [""], "", h)]


def _gru(gates: _Gates, x: Forms, h: Forms) -> list[Forms]:
    def after(reset: Forms) -> Forms:
        gated = multiplied(reset, gates.recalled(h, 2, "recall"))
        return gates.through("activation", gates.fed(x, 2, "candidate").plus(gated))

    reset_after = after if gates.layer.config.get("reset_after") else None
    return [gru_step(partial(gates.gate, x, GRU_GATES), combined, h, reset_after)]


def _lstm(gates: _Gates, x: Forms, h: Forms, c: Forms) -> list[Forms]:
    return lstm_step(partial(gates.gate, x, LSTM_GATES), combined, h, c, partial(gates.through, "activation"))


# Each cell's function, and its counts of gates and of states.
_CELLS: dict[str, tuple[Callable[..., list[Forms]], int, int]] = {
    "SimpleRNN": (_simple, 1, 1),
    "GRU": (_gru, 3, 1),
    "LSTM": (_lstm, 4, 2),
}
RECURRENT = ("RNN", *_CELLS, "QSimpleRNN", "QLSTM")


def _with_cell(layer: KerasLayer) -> KerasLayer:
    """An RNN layer, as the layer that holds its cell."""
    if layer.kind != "RNN":
        return layer
    cell = layer.config["cell"]
    if is_custom(cell) or (kind := kind_of(cell).removesuffix("Cell")) not in RECURRENT[1:]:
        raise Refusal(f"its cell is a {kind_of(cell)}", "Use a SimpleRNN, GRU or LSTM layer for each cell.")
    return replace(layer, kind=kind, config=cell["config"] | layer.config)


def _check(layer: KerasLayer, steps: int, given: Sequence[Forms]) -> None:
    if layer.config.get("go_backwards"):
        raise Refusal(
            "it runs backwards, and a core meets the steps in order", "Send the steps in reverse instead."
        )
    if layer.config.get("time_major"):
        raise Refusal("it has its steps before its batch", "Build it with time_major=False.")
    if steps > 1 and (given or layer.config.get("stateful")):
        raise Refusal(
            f"it starts {steps} steps from a state that is not zero",
            "Build the model for one step at a time, as in Input((1, channels)); the core then keeps the state.",
        )


def recur(layer: KerasLayer, store: Store, values: Forms, *given: Forms) -> list[Forms]:
    """Its output, and then its last states if it returns them. `given` are the states that it starts from."""
    cell = _with_cell(layer)
    (function, gate_count, count), config = _CELLS[cell.kind.removeprefix("Q")], cell.config
    (_, steps, channels), units = values.shape, config["units"]
    _check(layer, steps, given)
    weights = quantised_weights(replace(layer, config=config), store, ["kernel", "recurrent"])
    if [weights[role].shape for role in ("kernel", "recurrent")] != [
        (n, gate_count * units) for n in (channels, units)
    ]:
        raise ValueError(f"its saved weights are {list(weights['kernel'].shape)}")
    gates, lanes = _Gates(cell, store, weights), np.arange(count * units).reshape(count, units)

    def step(x: Forms, state: Forms) -> Forms:
        quantiser = config.get("state_quantizer")
        state = qkeras.activated(quantiser, state) if quantiser else state
        return joined(function(gates, x, *(picked(state, each) for each in lanes)))

    if given or (steps == 1 and not config.get("stateful")):
        start = joined(given) if given else picked(values, 0 * lanes.ravel()).scaled(np.zeros(()))
        states = step(values.reshaped((-1,)), start).reshaped((1, 1, -1))
    else:
        states = (stepped if steps == 1 else looped)(values, np.zeros(lanes.size), step)
    final = states.moved(lambda places: places[:, -1])
    last = [picked(final, each[None]) for each in lanes]
    output = states.moved(lambda places: places[..., :units]) if config.get("return_sequences") else last[0]
    return [output, *last] if config.get("return_state") else [output]
