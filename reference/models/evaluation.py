"""Running a list of nodes, of which some may form loops."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from netlathe.reference.checks import require
from netlathe.reference.models.namespace import Namespace
from netlathe.reference.models.nodes import Interval, Node
from netlathe.reference.models.stream_nodes import Feedback, Repeat, Reshape, State, Unpack, Window

Each = TypeVar("Each", bound=Node)
Step = Callable[..., Any]  # a node's result, from the node and its sources


def runs(nodes: Sequence[Each]) -> Iterator[Sequence[Each]]:
    """Each node alone, but for a loop, which runs from a state to its feedback."""
    start = None
    for place, node in enumerate(nodes):
        if start is None:
            require(not isinstance(node, Feedback), f'"{node.name}" feeds no state')
            if isinstance(node, State):
                start = place
            else:
                yield [node]
        elif isinstance(node, Feedback) and node.sources[1] == nodes[start].name:
            yield nodes[start : place + 1]
            start = None
        else:
            alone = not isinstance(node, State | Feedback | Window | Reshape | Repeat | Unpack)
            require(alone, f'"{node.name}" reads other steps, so it cannot be within a recurrence')
    require(start is None, "a state is never fed back")


def _each(function: Callable[..., Any], *values: Any) -> Any:
    """A function of arrays, or of each end of intervals."""
    return Interval(*map(function, *values)) if isinstance(values[0], Interval) else function(*values)


def run_loop(
    loop: Sequence[Node],
    known: Mapping[str, Any],
    step: Step,
    xp: Namespace,
    wanted: set[str],
    run_length: int | None,
) -> dict[str, Any]:
    """The wanted values of a loop's nodes, for all its steps. Sequences advance side by side."""
    state, *body = loop
    outer = {source: known[source] for node in loop for source in node.sources if source in known}
    clock = outer[state.sources[0]]
    *sites, _ = (clock.low if isinstance(clock, Interval) else clock).shape
    steps = sites[1] if len(sites) > 1 else run_length or sites[0]
    outer = {name: _each(lambda x: x.reshape(-1, steps, x.shape[-1]), value) for name, value in outer.items()}
    history = []
    made: dict[str, Any] = {}
    for time in range(steps):
        now = {name: _each(lambda x, time=time: x[:, time], value) for name, value in outer.items()}
        made = {state.name: made[body[-1].name] if time else step(state, now[state.sources[0]])}
        both = ChainMap(made, now)
        for node in body:
            made[node.name] = step(node, *(both[source] for source in node.sources))
        history.append({name: made[name] for name in wanted})

    def joined(*values: Any) -> Any:
        return xp.stack(values, axis=1).reshape(*sites, values[0].shape[-1])

    return {name: _each(joined, *(each[name] for each in history)) for name in wanted}


def evaluate(
    nodes: Sequence[Node],
    known: dict[str, Any],
    step: Step,
    xp: Namespace,
    wanted: set[str],
    run_length: int | None = None,
) -> dict[str, Any]:
    """The wanted values, from those that are known. No other is held once it has been read for the last time.

    A state that lasts from row to row starts again after every `run_length` rows.
    """
    parts = list(runs(nodes))
    last_read = {
        source: place for place, part in enumerate(parts) for node in part for source in node.sources
    }
    for place, part in enumerate(parts):
        if len(part) > 1:
            later = {node.name for node in part if node.name in wanted or last_read.get(node.name, 0) > place}
            known |= run_loop(part, known, step, xp, later, run_length)
        else:
            known[part[0].name] = step(part[0], *(known[source] for source in part[0].sources))
        for source in {source for node in part for source in node.sources} - wanted:
            if last_read[source] == place:
                known.pop(source, None)
    return known
