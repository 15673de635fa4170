"""Array types, an integer type that cannot overflow, blocks that fit the cache, and the root mean square."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[Any]  # float32, for speed
# Integers of any width: int32, int64, or Python's own in an object array.
Codes = NDArray[Any]
_CELLS_IN_CACHE = 1 << 16


def cache_blocks(rows: int, width: int, times: int = 1, least: int = 16) -> Iterator[slice]:
    """Runs of rows so short that a chain of NumPy calls on one stays in the processor's cache, or `times` as long."""
    each = _CELLS_IN_CACHE * times // max(width, 1) + least
    return (slice(start, start + each) for start in range(0, rows, each))


def clipped(
    values: NDArray[Any],
    low: NDArray[Any] | float,
    high: NDArray[Any] | float,
    out: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """`np.clip`, which takes twice as long on a small array, or where the ends are arrays."""
    raised: NDArray[Any] = np.maximum(values, low, out=out)
    np.minimum(raised, high, out=raised)
    return raised


def integer_type(magnitude: int) -> type:
    """The narrowest type that holds every integer from -magnitude to magnitude."""
    if magnitude < 1 << 31:
        return np.int32
    return np.int64 if magnitude < 1 << 63 else object


def to_codes(whole_numbers: Floats) -> Codes:
    """Convert whole-valued floats of any size exactly."""
    kind = integer_type(int(np.abs(whole_numbers).max(initial=0)))
    if kind is object:
        return np.asarray(np.frompyfunc(int, 1, 1)(whole_numbers), dtype=object)
    return whole_numbers.astype(np.int64)


def rms(values: Floats) -> float:
    return float(rms_by_column(values.ravel()))


def rms_by_column(values: Floats) -> Floats:
    return np.asarray(np.sqrt(np.mean(values**2, axis=0)))
