"""Recurrent cells: their equations for one step, on values of any kind, and whole loops in a `Builder`'s graph.

A loop reads a sequence [step, channel] and gives its hidden state at every step. A gate's weights are [input, unit], its
recurrent weights [unit, unit]. `x` may instead have no positions, and then the state lasts from one row to the next.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from netlathe.gen.graph.builder import Builder
from netlathe.reference.arrays import Floats
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.nodes import JoinKind

_TANH, _SIGMOID = Activation("tanh"), Activation("sigmoid")
GRU_GATES, LSTM_GATES = ("update", "reset", "candidate"), ("input", "forget", "candidate", "output")

V = TypeVar("V")
Gated = Callable[[str, V], V]  # the gate of this name, from the step's input and this hidden state
Joined = Callable[[JoinKind, V, V, str], V]  # with a name for the result


def gru_step(gate: Gated[V], join: Joined[V], h: V, reset_after: Callable[[V], V] | None) -> V:
    """`reset_after` gives the candidate from the reset gate, where that acts after the recurrent weights."""
    reset = gate("reset", h)
    candidate = reset_after(reset) if reset_after else gate("candidate", join("multiply", reset, h, "gated"))
    # (1 - z) * candidate + z * h, with one product
    kept = join("multiply", gate("update", h), join("subtract", h, candidate, "change"), "kept")
    return join("add", candidate, kept, "")


def lstm_step(
    gate: Gated[V], join: Joined[V], h: V, c: V, curve: Callable[[V], V], clip: Callable[[V], V] = lambda c: c
) -> list[V]:
    """The next hidden state and cell."""
    kept = join("multiply", gate("forget", h), c, "kept")
    added = join("multiply", gate("input", h), gate("candidate", h), "added")
    c = clip(join("add", kept, added, "cell"))
    return [join("multiply", gate("output", h), curve(c), ""), c]


class Gate(NamedTuple):
    weights: Floats
    recurrent: Floats
    bias: ArrayLike = 0.0
    activation: Activation | None = None  # the usual one for this gate, unless given
    recurrent_bias: ArrayLike = 0.0


def _gate(builder: Builder, x: str, h: str, gate: Gate, usual: Activation, name: str) -> str:
    weights, bias = np.vstack([gate.weights, gate.recurrent]), np.add(gate.bias, gate.recurrent_bias)
    return builder.activate(
        builder.linear(builder.gather([x, h]), weights, bias, name), gate.activation or usual
    )


def _parts(builder: Builder, x: str, gates: dict[str, Gate], name: str) -> tuple[Gated[str], Joined[str]]:
    def gate(role: str, h: str) -> str:
        return _gate(builder, x, h, gates[role], _TANH if role == "candidate" else _SIGMOID, f"{name} {role}")

    return gate, lambda kind, a, b, role: builder.join(kind, a, b, f"{name} {role}".strip())


def _start(gate: Gate, *initial: ArrayLike) -> Floats:
    return np.concatenate([np.zeros(len(gate.recurrent)) + np.ravel(each) for each in initial])


def simple_rnn(builder: Builder, x: str, gate: Gate, initial: ArrayLike = 0.0, name: str = "") -> str:
    name = name or "rnn"
    h = builder.state(x, _start(gate, initial), f"{name} state")
    return builder.feed_back(h, _gate(builder, x, h, gate, _TANH, name))


def gru(
    builder: Builder,
    x: str,
    gates: Sequence[Gate],
    reset_after: bool,
    initial: ArrayLike = 0.0,
    name: str = "",
) -> str:
    """The gates are update, reset and candidate. `reset_after` is ONNX's `linear_before_reset`, and PyTorch's way."""
    candidate, name = gates[2], name or "gru"
    h = builder.state(x, _start(candidate, initial), f"{name} state")
    gate, join = _parts(builder, x, dict(zip(GRU_GATES, gates, strict=True)), name)

    def after(reset: str) -> str:
        recalled = builder.linear(h, candidate.recurrent, candidate.recurrent_bias, f"{name} recall")
        gated = join("multiply", reset, recalled, "gated")
        fed = builder.linear(x, candidate.weights, candidate.bias, f"{name} candidate")
        return builder.activate(join("add", fed, gated, "sum"), candidate.activation or _TANH)

    return builder.feed_back(h, gru_step(gate, join, h, after if reset_after else None))


def lstm(
    builder: Builder,
    x: str,
    gates: Sequence[Gate],
    output_activation: Activation = _TANH,
    initial: tuple[ArrayLike, ArrayLike] = (0.0, 0.0),
    name: str = "",
) -> tuple[str, str]:
    """The gates are input, forget, candidate and output. The result and `initial` are the hidden state and the cell."""
    units, name = len(gates[0].recurrent), name or "lstm"

    def halves(state: str) -> tuple[str, str]:
        return builder.gather([state], range(units)), builder.gather([state], range(units, 2 * units))

    state = builder.state(x, _start(gates[0], *initial), f"{name} state")
    gate, join = _parts(builder, x, dict(zip(LSTM_GATES, gates, strict=True)), name)
    following = lstm_step(gate, join, *halves(state), lambda c: builder.activate(c, output_activation))
    return halves(builder.feed_back(state, builder.gather(following)))
