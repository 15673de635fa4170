"""What the user asks of the numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from netlathe.gen.devices import DEVICES, Device
from netlathe.reference.models.base import Model
from netlathe.reference.ports import Field, Format

DEFAULT_TOLERANCE, MAX_TOLERANCE = 0.5, 50


@dataclass(frozen=True)
class Options:
    tolerance: float = DEFAULT_TOLERANCE  # percent
    max_errors: Mapping[str, float] = field(default_factory=dict)  # by output, in its own units
    keeps_tolerance: bool = True  # not where every output has such a limit, and no tolerance was asked for
    headroom_bits: int = 0  # that each neuron gets above its range, so that a proof can rule out saturation
    # The factor by which each activation on an error's way loosens a proof's bound on it.
    looseness: float = 1.0
    # A field that moves a two-class model's decision at run time, and 1 or -1 for the way that it does.
    threshold_input: tuple[Field, int] | None = None
    inputs: Literal["raw", "coded"] = "raw"
    input_formats: Mapping[str, Format] = field(default_factory=dict)  # by column
    input_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # by column
    output_formats: Mapping[str, Format] = field(default_factory=dict)  # by output
    scores: bool = False
    weight_bits: int | None = None
    activation_bits: int | None = None
    # Unrolled, a weight costs an adder for each signed digit; in a memory, it costs its bits.
    pricing: Literal["digits", "bits"] = "digits"
    # If set, a search for unrolled widths ends with `TooLarge` once it is plain that no core will be this small.
    most_luts: int | None = field(default=None, compare=False)
    device: Device = DEVICES["xc7"]
    seed: int = 0
    reloadable: bool = False  # a layer's neurons share their formats, which leave room for other weights
    collapse: bool = False  # an oscillator network's loops become comparators

    def builds_scores(self, model: Model) -> bool:
        """Whether the core has numeric outputs, and not only a class."""
        return self.scores or not model.labels

    @property
    def counts_digits(self) -> bool:
        return self.pricing == "digits" and self.weight_bits is None

    @property
    def fixes_a_width(self) -> bool:
        return self.weight_bits is not None or self.activation_bits is not None
