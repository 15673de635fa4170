"""Leaving out the steps of a file that no wanted output depends on."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

Step = TypeVar("Step")


def needed_for(
    steps: Sequence[Step],
    outputs: Iterable[Any],
    wires: Callable[[Step], tuple[Iterable[Any], Iterable[Any]]],
) -> list[Step]:
    """`wires` gives what a step reads and what it makes, of which an absent one is empty or None."""
    wanted, needed = set(outputs), []
    for step in reversed(steps):
        read, made = wires(step)
        if wanted.intersection(made):
            wanted.update(filter(None, read))
            needed.append(step)
    return needed[::-1]
