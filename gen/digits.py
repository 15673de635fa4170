"""Integers as few signed powers of two: each is one operand of an adder."""

from functools import lru_cache

import numpy as np

from netlathe.reference.arrays import Codes, Floats


@lru_cache(maxsize=1 << 16)
def signed_digits(value: int) -> tuple[tuple[int, bool], ...]:
    """The fewest (shift, is negative) that sum to `value`, lowest first."""
    digits: list[tuple[int, bool]] = []
    shift = 0
    while value:
        if value & 1:
            negative = bool(value & 2)
            value += 1 if negative else -1
            if digits and digits[-1] == (shift - 2, not negative):
                # 4 - 1 becomes 2 + 1: as many digits, but narrower, and an addition.
                digits[-1:] = [(shift - 2, negative), (shift - 1, negative)]
            else:
                digits.append((shift, negative))
        value >>= 1
        shift += 1
    return tuple(digits)


def nearest_power(values: Floats) -> Floats:
    """The signed power of two nearest to each value."""
    return np.asarray(np.copysign(np.ldexp(0.5, np.frexp(values * (4 / 3))[1]), values))


def digit_counts(values: Codes) -> Codes:
    """The number of signed digits in each value."""
    if values.dtype == object:
        return np.array([len(signed_digits(value)) for value in values.flat]).reshape(values.shape)
    size = np.abs(values).astype(np.uint64)
    return np.asarray(np.bitwise_count((size >> 1) ^ (size + (size >> 1))), dtype=np.int64)
