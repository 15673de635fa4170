"""Making a layer's inputs alike in size, where its weights have a fixed width.

A step of a flag or a count is worth thousands of a finely coded input's, so its weights would take the whole
width and round the others to nothing. Shifted left, it needs only small ones.
"""

import numpy as np

from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.reference.arrays import Floats
from netlathe.reference.ports import Span

_WORTHWHILE_SHIFT = 3  # a folded core pays for the shifter


def levelled(draft: Draft, x: Value, weights: Floats, options: Options) -> Value:
    """`x` with its coarse lanes shifted left. `weights` [input, output] are those of the layer that reads it."""
    if not options.weight_bits:
        return x
    extents = x.codes.max(axis=0).astype(np.float64) - x.codes.min(axis=0).astype(np.float64)
    worth = np.abs(weights) * (x.scale * (extents > 0))[:, None]
    if not options.reloadable:  # each neuron then has a unit of its own
        worth /= np.maximum(worth.max(axis=0), 1e-300)
    worth = worth.max(axis=1)
    finest = int((extents * (worth > 0)).argmax())
    if not worth[finest]:
        return x
    gains = np.minimum(worth / worth[finest], extents[finest] / np.maximum(extents, 1))
    shifts = np.floor(np.log2(np.maximum(gains, 1)))
    limits = list(x.spans)
    for lane in np.flatnonzero(shifts + x.bits > (options.activation_bits or np.inf)):
        # A field of whole bytes may be far wider than its values, and must be narrowed to leave room.
        low, high, reach = int(x.codes[:, lane].min()), int(x.codes[:, lane].max()), int(extents[lane]) // 2
        narrow = Span(limits[lane].clamp(low - reach), limits[lane].clamp(high + reach))
        shifts[lane] = min(
            shifts[lane], (options.activation_bits or 0) - (narrow.high - narrow.low).bit_length()
        )
        if shifts[lane] > 0:
            limits[lane] = narrow
    if shifts.max() < _WORTHWHILE_SHIFT:
        return x
    if limits != list(x.spans):
        x = draft.requantise("narrowed", x, 0, limits)
    gains = np.exp2(np.maximum(shifts, 0))
    return draft.affine("levelled", x, np.diag(gains), np.zeros(len(x))).meaning(x.scale / gains, x.offset)
