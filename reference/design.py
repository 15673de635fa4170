"""`design.json`: what outside tools need to know of a generated core."""

from itertools import groupby
from typing import Annotated

from msgspec import Meta, Struct
from numpy.lib.stride_tricks import sliding_window_view

from netlathe.reference.arrays import Codes
from netlathe.reference.bridge import Bridge
from netlathe.reference.guarantees import Detector, Proof
from netlathe.reference.ports import Port
from netlathe.reference.provenance import Provenance
from netlathe.reference.refit import Refit

MAX_MULTIPLIERS = 4096
MAX_STREAM_BITS = 4096

Mhz = Annotated[float, Meta(ge=1e-6)]
WordBits = Annotated[int, Meta(ge=1, le=32)]


class Counts(Struct, frozen=True, kw_only=True):
    lut: int = 0
    ff: int = 0
    dsp: int = 0
    bram: int = 0


class Resources(Counts, frozen=True, kw_only=True):
    """The counts after synthesis, and what else decides the number of logic cells after placement."""

    carry: int = 0  # logic cells that carry chains take, beyond those in `lut`
    paired: int = 0  # flip-flops that share an iCE40 cell with the LUT that feeds them


class LayerEstimate(Resources, frozen=True, kw_only=True):
    name: str
    cycles: int


class Estimate(Resources, frozen=True, kw_only=True):
    device: str
    clock_mhz: Mhz  # what the delay model expects the core to reach
    layers: tuple[LayerEstimate, ...]
    cells: int | None = None  # logic cells once placed, on ECP5 and iCE40


class Sweep(Struct, frozen=True, kw_only=True):
    """The largest error of a fuzzy system with one or two inputs, over their stated ranges."""

    rows: int
    full: bool  # whether the rows reach every code that the core tells apart
    worst_percent: float
    at: tuple[float, ...]


class Fidelity(Struct, frozen=True, kw_only=True):
    """How far the integer program is from the float model, on rows that the quantiser did not fit."""

    rows: int
    jittered_rows: int  # of those, how many were made up around the user's
    tolerance_percent: float | None  # none where the user fixed the widths
    differing_percent: float | None  # of a classifier's decisions
    rms_percent: float | None  # of the range, for the worst numeric output
    worst_percent: float | None  # the largest single error, likewise
    class_percent: float | None = None  # the most that any class loses or gains, of its own decisions
    mean_percent: float | None = None  # the largest mean error of a numeric output
    zero_percent: float | None = None  # the largest error at the all-zero input, where that is followed
    # The decisions that differ, or the RMS error, across the declared ranges.
    across_percent: float | None = None
    sweep: Sweep | None = None
    proven_error: dict[str, float] = {}  # by output, for every input code that the core follows
    proof: Proof | None = None


class Score(Struct, frozen=True, kw_only=True):
    """Both models against the target column: accuracy in percent, or RMS error in the target's units."""

    metric: str
    rows: int
    described: str  # which rows
    float_model: float
    hardware: float


class WeightPort(Struct, frozen=True, kw_only=True):
    """`weight_data` is written to `weight_address` on each rising edge of `aclk` with `weight_enable` high."""

    address_bits: WordBits
    data_bits: WordBits
    words: int  # in a whole set of weights
    bank_bits: WordBits  # the width of the memories that the weights are cut into
    preloaded: bool = True  # whether the core powers up with this folder's weights


def beats(port: Port, stream_bits: int | None) -> int:
    """How many beats carry the port's word."""
    return -(-port.bits // stream_bits) if stream_bits else 1


class Design(Struct, frozen=True, kw_only=True):
    top: str
    files: tuple[str, ...]  # in compile order, relative to the folder
    latency_cycles: Annotated[int, Meta(ge=0, lt=1 << 31)]
    interval_cycles: Annotated[int, Meta(ge=1, lt=1 << 31)]
    input: Port
    output: Port
    estimate: Estimate
    arch: str
    target_mhz: Mhz
    source: str  # the model's file name
    max_latency_ns: float | None = None  # the limit that the core was chosen for
    fidelity: Fidelity | None = None
    score: Score | None = None
    refit: Refit | None = None
    detector: Detector | None = None
    multipliers: Annotated[int, Meta(ge=0, le=MAX_MULTIPLIERS)] = 0  # in a folded core's array
    # The width of both streams, where a word takes several beats.
    stream_bits: Annotated[int, Meta(ge=8, le=MAX_STREAM_BITS, multiple_of=8)] | None = None
    weight_port: WeightPort | None = None
    # The least and greatest value of each numeric input on the rows that the widths were chosen for.
    calibrated: dict[str, tuple[float, float]] = {}
    declared: dict[str, tuple[float, float]] = {}  # the inputs' ranges that an option or the model gave
    gridded: tuple[str, ...] = ()  # the inputs whose values are expected to lie on their fields' steps
    # For a signal with no end, the steps from one result to the next. The first comes after a whole sample.
    hop: Annotated[int, Meta(ge=1)] | None = None
    idle_in_reset: bool = False  # whether m_axis_tvalid and s_axis_tready are low from power-up and in reset
    provenance: Provenance | None = None
    # By input field, the bits of a step's word that no result depends on. Padding is ignored too.
    ignored_bits: dict[str, tuple[int, ...]] = {}

    def record(self) -> list[str]:
        """What the design was made from, and what it ignores. The lines hold the user's text."""
        lines = self.provenance.lines() if self.provenance else []
        for name, places in self.ignored_bits.items():
            runs = [[bit for _, bit in run] for _, run in groupby(enumerate(places), lambda p: p[1] - p[0])]
            listed = ", ".join(f"{run[-1]}" + f"..{run[0]}" * (len(run) > 1) for run in reversed(runs))
            lines.append(f'The core ignores input bit{"s" * (len(places) > 1)} {listed}, of "{name}"')
        return lines

    @property
    def mhz(self) -> float:
        """The clock at which to quote times: the target, unless the core is not expected to reach it."""
        return min(self.target_mhz, self.estimate.clock_mhz)

    def latency_ns(self, mhz: float) -> float:
        return 1000 * self.latency_cycles / mhz

    @property
    def input_beats(self) -> int:
        """For each result."""
        return beats(self.input, self.stream_bits) * (self.hop or self.input.steps)

    @property
    def lead_beats(self) -> int:
        """Further beats that the first result after reset needs."""
        return beats(self.input, self.stream_bits) * self.input.steps - self.input_beats

    @property
    def output_beats(self) -> int:
        return beats(self.output, self.stream_bits) * self.output.steps

    def step_bits(self, port: Port) -> int:
        """From one step of a port to the next, since each starts on a beat."""
        return beats(port, self.stream_bits) * (self.stream_bits or port.bits)

    @property
    def sample(self) -> Port:
        """All that comes in for one result, as one word."""
        return self.input.end_to_end(self.hop or self.input.steps, self.step_bits(self.input))

    @property
    def result(self) -> Port:
        return self.output.end_to_end(self.output.steps, self.step_bits(self.output))

    def windows(self, signal: Codes) -> Codes:
        """The samples that a core with a hop answers, in a signal [step, field]."""
        if len(signal) < self.input.steps:
            return signal[:0].reshape(0, len(self.input.sample_fields))
        views = sliding_window_view(signal.ravel(), len(self.input.sample_fields))
        return views[:: (self.hop or self.input.steps) * len(self.input.fields)]

    @property
    def input_tdata_bits(self) -> int:
        return self.stream_bits or self.input.bits

    @property
    def output_tdata_bits(self) -> int:
        return self.stream_bits or self.output.bits

    bridge: Bridge | None = None
