"""Working on the blocks of an array side by side, which NumPy allows by releasing the interpreter's lock."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Result = TypeVar("Result")

_THREADS = min(os.cpu_count() or 1, 4)  # each holds a block's memory, and all wait for the one lock
_in_a_thread = ContextVar("in_a_thread", default=False)
_libraries = cache(ThreadpoolController)


def in_threads(function: Callable[[Block], Result], blocks: Iterable[Block]) -> list[Result]:
    """The result for each block, in order. The caller cuts the blocks, so no result depends on the machine."""
    blocks = list(blocks)
    if len(blocks) < 2 or _in_a_thread.get():
        return list(map(function, blocks))
    context = copy_context()  # it holds what `np.errstate` has set
    context.run(_in_a_thread.set, True)
    # BLAS's own threads would compete with these.
    with _libraries().limit(limits=1), ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(lambda block: context.copy().run(function, block), blocks))
