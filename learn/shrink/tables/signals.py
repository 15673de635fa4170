"""What a table network can read of its inputs: the bits of each feature's code, and comparisons with constants."""

from dataclasses import dataclass

import numpy as np

from netlathe.gen.netlist.cells import logic_luts
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.ports import Ports, Windows
from netlathe.reference.arrays import Codes, Floats

MAX_BITS = 6
_MOST_SIGNALS = 1300  # by default; the time to choose a wire grows with them
_USUAL_BITS = 5
_CLIPPED_SHARE = 0.01  # of the rows, at each end of a window
_ROWS, _MOST_CELLS = 20_000, 4_000_000


def usual_bits(job: Job) -> int:
    """A comparison on a wider code would not fit one LUT."""
    widest = min(_USUAL_BITS, job.options.device.lut_inputs)
    features = job.features.shape[1]
    return max([1, *(b for b in range(1, widest + 1) if features * (b + 2**b - 2) <= _MOST_SIGNALS)])


def _windows(job: Job, ports: Ports, bits: int) -> Windows:
    features = job.features
    used = np.flatnonzero(np.ptp(features, axis=0))
    rows = features[:: -(-len(features) // min(_ROWS, _MOST_CELLS // features.shape[1] + 1)), used]
    low, high = np.quantile(rows, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE], axis=0)
    for label in np.unique(job.targets):
        # A rare class may lie wholly in the tails.
        middle = np.median(features[np.flatnonzero(job.targets == label)[:100]][:, used], axis=0)
        low, high = np.minimum(low, middle), np.maximum(high, middle)
    sparse = low == high
    low[sparse], high[sparse] = features.min(axis=0)[used][sparse], features.max(axis=0)[used][sparse]
    counts = np.full(len(used), bits)
    # Whole numbers that are few enough keep a code each.
    needed = np.ceil(np.log2(high - low + 1)).astype(int)
    exact = (rows == np.rint(rows)).all(axis=0) & (needed <= bits)
    low, counts = np.where(exact, np.floor(low) - 0.5, low), np.where(exact, needed, counts)
    # Where the core narrows, a window starts on a quarter of its size, so that its low bits are the field's own.
    snapped = ports.snapped(
        Windows(used, low, np.where(exact, np.exp2(needed), high - low), counts.clip(max=2))
    )
    codes = np.rint(np.log2(snapped.width / ports.step[used])).astype(int)
    return snapped._replace(bits=np.where(ports.free[used], counts, np.minimum(counts, codes)))


@dataclass(frozen=True, eq=False)
class Signals:
    """The arrays have an item for each signal. Signal 0 is always 0, and stands for a wire that is not used."""

    ports: Ports
    windows: Windows
    window: Codes
    bit: Codes  # which of the code's bits the signal is, or -1
    threshold: Codes  # for a comparison, the least code at which it is 1
    luts: Floats  # paid by its first reader

    @classmethod
    def of(cls, job: Job, ports: Ports, bits: int) -> "Signals":
        windows, device = _windows(job, ports, bits), job.options.device
        lanes = ports.open_whole()[1]
        found = [(0, -1, 0, 0.0)]
        for window, (feature, count) in enumerate(zip(windows.feature, windows.bits.tolist(), strict=True)):
            # The field's bits above the window, which the core must test so that nothing wraps.
            inside = round(np.log2(windows.width[window] / ports.step[feature]))
            above = 0 if ports.free[feature] else max(int(lanes.bits[feature]) - inside, 0)
            for bit in range(count):
                tested = 0 if not above else above + min(count - bit, 3) - 1
                found.append((window, bit, 0, logic_luts(1 + tested, device)))
            for least in range(1, 1 << count):
                if tested := count - (least & -least).bit_length():
                    found.append((window, -1, least, logic_luts(1 + tested + above, device)))
        return cls(ports, windows, *map(np.array, zip(*found, strict=True)))

    def __len__(self) -> int:
        return len(self.window)

    @property
    def tests(self) -> Codes:
        """[signal, 2]: a mask and a least value. The signal is 1 where `code & mask >= least`."""
        masks = np.where(self.bit >= 0, 1 << self.bit.clip(0), 0xFF * (self.threshold > 0))
        return np.column_stack([masks, self.threshold.clip(1)]).astype(np.uint8)

    def codes(self, features: Floats) -> Codes:
        """[window, row], for features [row, feature]."""
        return np.ascontiguousarray(self.windows.codes(features).astype(np.uint8).T)

    def top_bits(self, signal: int, count: int) -> Codes:
        """The signals that are the highest bits of this one's code."""
        return np.flatnonzero((self.window == self.window[signal]) & (self.bit >= 0))[-count:]
