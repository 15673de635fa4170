"""Streamed samples that hold a value far beyond the user's: the counterpart of a table's rows in the tails."""

import numpy as np

from netlathe.gen.judge.domain import Domain
from netlathe.gen.judge.made_up import Weighted
from netlathe.gen.judge.tails import SIGNS
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.stream_nodes import Stream

_FEWEST = 8
_BASES = 16  # samples are drawn in groups of this many, and the one that is already furthest out is stretched


def peaks_of(stream: Stream, rows: Floats) -> Floats:
    """Each sample's least values, and then each one's greatest: [2 * rows, channel].

    Far values come in bursts, so a channel's tails are judged from these block extremes and not from all its steps.
    """
    maps = stream.by_position(rows)
    return np.vstack([maps.min(axis=1), maps.max(axis=1)])


class FarSamples:
    def __init__(self, stream: Stream, rows: Floats, channels: Domain) -> None:
        """The tails of `channels` are those of the rows' peaks."""
        self.stream, self.rows, self.channels = stream, rows, channels
        self.peaks = SIGNS[:, None] * peaks_of(stream, rows).reshape(2, len(rows), -1)
        self.open = np.nonzero(channels.passed_with(channels.rarest) != channels.passed_with(1))

    def _some_ends(self, count: int, generator: np.random.Generator) -> tuple[Codes, Codes]:
        """Ends and their channels, each about as often as the others."""
        ends, channels = self.open
        chosen = np.resize(generator.permutation(len(ends)), max(count, _FEWEST) * bool(len(ends)))
        return ends[chosen], channels[chosen]

    def _stretched(
        self, ends: Codes, channels: Codes, levels: Floats, generator: np.random.Generator
    ) -> Floats:
        """Samples whose peaks reach these levels. Values near a peak move with it, so that a burst keeps its shape."""
        which, signs = np.arange(len(ends)), SIGNS[ends]
        groups = generator.integers(len(self.rows), size=(len(ends), _BASES))
        bases = groups[which, self.peaks[ends[:, None], groups, channels[:, None]].argmax(axis=1)]
        maps = self.stream.by_position(self.rows[bases])
        values = signs * maps[which, :, channels]
        middle, peak = np.median(values, axis=1, keepdims=True), values.max(axis=1, keepdims=True)
        nearness = np.divide(values - middle, peak - middle, out=np.ones_like(values), where=peak > middle)
        moves = (signs * levels[:, None] - peak) * np.maximum(2 * nearness - 1, 0)
        maps[which, :, channels] += signs * moves
        return np.asarray(self.stream.to_rows(self.channels.like_the_rows(maps))[:, None])

    def in_the_tails(self, commonest: float, count: int, generator: np.random.Generator) -> Weighted:
        """Samples whose peaks come with a chance of `commonest` or less, by importance sampling of that chance."""
        ends, channels = self._some_ends(count, generator)
        rarest, levels = min(self.channels.rarest, commonest), np.zeros(len(ends))
        chances = commonest * (rarest / commonest) ** ((np.arange(len(ends)) + 0.5) / max(len(ends), 1))
        for n, chance in enumerate(chances):
            # Half of the peaks belong to the other end.
            levels[n] = self.channels.passed_with(chance / 2)[ends[n], channels[n]]
        weights = chances * np.log(commonest / rarest) * len(self.open[0]) / max(len(ends), 1)
        return Weighted(self._stretched(ends, channels, levels, generator), weights)

    def at_the_ends(self, count: int, generator: np.random.Generator) -> Floats:
        """Samples whose peak is at an end of the range that the core is to follow."""
        ends, channels = self._some_ends(count, generator)
        return self._stretched(ends, channels, self.channels.ends[ends, channels], generator)
