"""Number formats, and the fields that carry them on a stream port."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType, structs

from netlathe.reference.arrays import Codes, Floats, cache_blocks, clipped, integer_type, to_codes
from netlathe.reference.errors import InputError
from netlathe.reference.threads import in_threads

MAX_FORMAT_BITS = 64
_EXACT_BITS = 53
_ON_GRID = 0.02  # of a step


class Span(NamedTuple):
    """The integers from low to high, both included."""

    low: int
    high: int

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def bits(self) -> int:
        """The width of the narrowest binary number that holds the span."""
        if self.signed:
            return max(~self.low, self.high).bit_length() + 1
        return max(self.high.bit_length(), 1)

    @property
    def binary(self) -> "Span":
        """The whole range of a number of that width."""
        return _binary(self.bits, self.signed)

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def clamp(self, code: int) -> int:
        return min(max(code, self.low), self.high)


def _binary(bits: int, signed: bool) -> Span:
    low = -(1 << bits - 1) if signed else 0
    return Span(low, low + (1 << bits) - 1)


def is_constant(spans: Iterable[Span]) -> bool:
    return all(span.low == span.high for span in spans)


def hull(spans: Iterable[Span]) -> Span:
    lows, highs = zip(*spans, strict=True)
    return Span(min(lows), max(highs))


def _nearest(values: Floats, scale: Floats | float, offset: Floats | float) -> Floats:
    with np.errstate(over="ignore"):
        steps = np.asarray(np.subtract(values, offset, dtype=np.float64))
        steps /= scale
        steps += 0.5
        return np.asarray(np.floor(steps, out=steps))


class Format(Struct, frozen=True, kw_only=True):
    """A binary number that stands for `code * scale + offset`."""

    bits: Annotated[int, Meta(ge=1)]
    signed: bool
    scale: Annotated[float, Meta(gt=0)] = 1.0
    offset: float = 0.0

    @property
    def span(self) -> Span:
        return _binary(self.bits, self.signed)

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest value that the format holds."""
        return self.span.low * self.scale + self.offset, self.span.high * self.scale + self.offset

    def _nearest(self, values: Floats) -> Floats:
        return _nearest(values, self.scale, self.offset)

    def encode(self, values: Floats) -> Codes:
        """The nearest codes, ties upward, clamped to the span."""
        low, high = self.span
        codes = to_codes(np.clip(self._nearest(values), float(low), float(high)))
        # Past 53 bits, float(high) rounds up.
        return codes if self.bits <= _EXACT_BITS else np.minimum(codes.astype(object), high)

    def clamps(self, values: Floats) -> Codes:
        """Which values lie outside the format's range."""
        nearest = self._nearest(values)
        return (nearest < float(self.span.low)) | (nearest > float(self.span.high))

    def decode(self, codes: Codes) -> Floats:
        return codes.astype(np.float64) * self.scale + self.offset

    def nearest(self, values: Floats) -> Floats:
        """The values as the format carries them."""
        return self.decode(self.encode(values))

    def off_grid(self, values: Floats) -> Codes:
        """Which values lie between two steps, by more than writing them as short decimals explains."""
        return np.asarray(np.abs((values - self.offset) / self.scale - self._nearest(values)) > _ON_GRID)

    def __str__(self) -> str:
        text = f"{'s' if self.signed else 'u'}{self.bits}"
        if self.offset:
            return f"{text},{self.scale!r},{self.offset!r}"
        return text if self.scale == 1 else f"{text},{self.scale!r}"


def parse_format(text: str) -> Format:
    """Read `s8`, `u12` or `u12,0.001,-2`: signedness and bits, then scale and offset."""
    head, *numbers = (part.strip() for part in text.lower().split(","))
    match = re.fullmatch(r"([su])([0-9]{1,4})", head)
    try:
        scale, offset = [*map(float, numbers), *(1.0, 0.0)[len(numbers) :]]
    except ValueError:
        match = None
    if not match or not (0 < scale < math.inf and math.isfinite(offset)):
        raise InputError(
            f'"{text}" is not a number format.\n'
            "Write s or u and the bits, then a positive scale and an offset if needed: s8, u12,0.001,-2."
        )
    if not 1 <= int(match[2]) <= MAX_FORMAT_BITS:
        raise InputError(f'The format "{text}" has {match[2]} bits.\nUse 1 to {MAX_FORMAT_BITS}.')
    return Format(bits=int(match[2]), signed=match[1] == "s", scale=scale, offset=offset)


class Field(Format, frozen=True, kw_only=True, eq=False):
    """A named number within a port's word. With labels, the code is an index into them.

    Fields are equal if they are wired and coded alike, whatever the cores behind them follow.
    """

    name: str
    lsb: Annotated[int, Meta(ge=0)] = 0
    labels: tuple[str, ...] = ()
    # For a numeric input, the least and greatest value for which the core follows the model. Older designs have none.
    follows: Annotated[tuple[float, ...], Meta(max_length=2)] = ()

    def _wiring(self) -> tuple[object, ...]:
        return self.name, self.lsb, self.bits, self.signed, self.scale, self.offset, self.labels

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Field) and self._wiring() == other._wiring()

    def __hash__(self) -> int:
        return hash(self._wiring())

    @classmethod
    def of(cls, name: str, number: Format) -> "Field":
        return cls(
            name=name, bits=number.bits, signed=number.signed, scale=number.scale, offset=number.offset
        )

    @property
    def padded_bits(self) -> int:
        return -(-self.bits // 8) * 8


class Port(Struct, frozen=True, omit_defaults=True):
    """The word that carries one sample or one result, or one step of it where the port has a shape.

    A step is all channels at one position, and steps come in row-major order over the other axes.
    """

    bits: int
    fields: tuple[Field, ...]
    shape: tuple[Annotated[int, Meta(ge=1)], ...] = ()  # of one streamed sample, as the model has it
    # None where the shape has no such axis.
    channel_axis: Annotated[int, Meta(ge=0)] | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        axis = self.channel_axis
        channels = self.shape[axis : axis + 1] if isinstance(axis, int) else (1,)
        if self.shape and channels != (len(self.fields),):
            raise ValueError("a streamed port needs a field for each channel")

    @classmethod
    def of(
        cls, fields: Iterable[Field], shape: Sequence[int] = (), channel_axis: int | None = None
    ) -> "Port":
        """Lay fields out from bit 0 upward, each starting on a byte."""
        placed, lsb = [], 0
        for field in fields:
            placed.append(structs.replace(field, lsb=lsb))
            lsb += field.padded_bits
        return cls(lsb, tuple(placed), tuple(shape), channel_axis if shape else UNSET)

    def with_fields(self, fields: Iterable[Field]) -> "Port":
        """A port of the same shape, with other fields."""
        return structs.replace(Port.of(fields), shape=self.shape, channel_axis=self.channel_axis)

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def steps(self) -> int:
        """The words in one sample."""
        return math.prod(self.shape) // len(self.fields) if self.shape else 1

    @property
    def sample_fields(self) -> tuple[Field, ...]:
        """The field of each code in one sample."""
        return self.fields * self.steps

    @property
    def value_fields(self) -> tuple[Field, ...]:
        """The field of each value in one sample, in the model's order."""
        return tuple(self.fields[place % len(self.fields)] for place in self.order.argsort(axis=None))

    def end_to_end(self, steps: int, stride: int) -> "Port":
        """One long word that holds several steps, each `stride` bits after the one before."""
        names = [f" at step {step}" * (steps > 1) for step in range(steps)]
        fields = (
            structs.replace(field, name=field.name + name, lsb=field.lsb + stride * step)
            for step, name in enumerate(names)
            for field in self.fields
        )
        return Port(stride * (steps - 1) + self.bits, tuple(fields))

    @property
    def order(self) -> Codes:
        """Where each field of each step [step, field] lies among a sample's values, in the model's row-major order."""
        places = np.arange(self.steps * len(self.fields))
        if isinstance(self.channel_axis, int):
            places = np.moveaxis(places.reshape(self.shape), self.channel_axis, -1)
        return places.reshape(self.steps, -1)

    def by_step(self, values: Floats) -> Floats:
        """Samples [row, value] in the model's order, as [row and step, field]."""
        return values[:, self.order].reshape(-1, len(self.fields)) if self.shape else values

    def encode(self, values: Floats) -> Codes:
        """Codes [row, step and field] for values given as [row, value] in the model's order."""
        return self.encoder(narrow=False)(values)

    def encoder(self, narrow: bool = True) -> Callable[[Floats], Codes]:
        """`encode`, for many calls. `narrow` codes have 32 bits where that is enough, as an operation's results do."""
        if max(field.bits for field in self.fields) > _EXACT_BITS:

            def coded(steps: Floats) -> Codes:
                # Column-major, which is how the evaluator reads it.
                return np.stack([f.encode(column) for f, column in zip(self.fields, steps.T, strict=True)]).T

        else:  # all the fields at once
            scale, offset, low, high = np.array([(f.scale, f.offset, *f.span) for f in self.fields]).T.copy()
            kind = integer_type(max(-low.min(), high.max())) if narrow else np.int64

            def coded(steps: Floats) -> Codes:
                def fill(rows: slice) -> None:
                    nearest = _nearest(steps[rows], scale, offset)
                    # Converting them on the way into a column-major array takes several times as long.
                    codes[rows] = clipped(nearest, low, high, out=nearest).astype(kind)

                codes: Codes = np.empty(steps.shape, kind, order="F" if len(steps) > len(scale) else "C")
                in_threads(fill, cache_blocks(*steps.shape))
                return codes

        return lambda values: coded(self.by_step(values)).reshape(len(values), self.steps * len(self.fields))

    def decode(self, codes: Codes) -> Floats:
        """The inverse of `encode`."""
        return self.decoder()(codes, slice(None))

    def decoder(self) -> Callable[[Codes, Codes | slice], Floats]:
        """`decode`, for many calls that each want only some of a sample's values."""
        places = self.order.argsort(axis=None)
        scale, offset = np.array([(f.scale, f.offset) for f in self.fields])[places % len(self.fields)].T

        def decode(codes: Codes, which: Codes | slice) -> Floats:
            values: Floats = codes.T[places[which]].T.astype(np.float64)
            values *= scale[which]
            values += offset[which]
            return values

        return decode
