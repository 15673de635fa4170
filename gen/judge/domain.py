"""What new rows may hold in each column: its grid, its limits, its tails, and the range that a core must follow."""

from collections.abc import Mapping

import numpy as np

from netlathe.gen.judge.idle import idle_range
from netlathe.gen.judge.tails import FARTHEST, SIGNS, Tails
from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats, cache_blocks, clipped
from netlathe.reference.errors import InputError
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import streams_of
from netlathe.reference.names import quoted
from netlathe.reference.ports import Format
from netlathe.reference.threads import in_threads

Ranges = Mapping[str, tuple[float, float]]

# The grids that are looked for, in steps a unit. A finer one is as good as none.
_GRIDS = (1, 2, 4, 8, 10, 16, 32, 64, 100, 128, 255, 256, 1000)
_ROWS_FOR_GRIDS, _CELLS_FOR_TAILS = 2000, 4_000_000
_ROWS_THAT_RULE_OUT = 16  # most grids, and so are tried first
# Fewer distinct rows than this miss whole regions and misjudge their own tails, as `bench promises` shows at 50.
ROWS_THAT_COVER, _MOST_SPARE_RANGES = 120, 2
_LOG_NORMAL_REACH = 5  # times the 1.28 deviations from the median to the ninth decile
_ROWS_AT_A_LIMIT = 3  # so many rows with a column's very extreme show that something stops it there
_ROWS_PAST_AN_END = 3  # noise may pass an end by this many of the mean gaps between rows
# A core follows an input out to what one table in this many would reach: for a class, and for numbers.
_FOLLOWED_RARITY = {False: 5, True: 100}
# One row in 40,000 that is out by the whole range spends a tolerance of 0.5%. This leaves that to one such
# table in 250.
_RAREST_FOR_NUMBERS = 1e-7
_TAILS_SHARE = 1 / 8  # of a classifier's tolerance, for the rows beyond those that are made up


def _on_grid(rows: Floats, steps: int) -> Codes:
    """Which columns hold only multiples of one part in `steps`."""

    def on(some: Floats) -> Codes:
        return np.asarray(
            ((np.rint(some * steps) / steps if steps > 1 else np.rint(some)) == some).all(axis=0)
        )

    if not (found := on(rows[:: 1 + len(rows) // _ROWS_THAT_RULE_OUT])).any():
        return found
    return np.asarray(
        np.all([found, *in_threads(lambda some: on(rows[some]), cache_blocks(*rows.shape))], axis=0)
    )


def whole_columns(rows: Floats) -> Codes:
    return _on_grid(rows, 1)


def declared_ranges(
    model: Model, asked: Ranges, formats: Mapping[str, Format]
) -> dict[str, tuple[float, float]]:
    """By column: the range that was asked for, else the model's own, else the format's."""
    ranges = {}
    for column in model.columns:
        # A trained model has a typical value too, and its bounds are only what it happened to see.
        wanted = asked.get(column.name) or (column.bounds if column.typical is None else None)
        if number := formats.get(column.name):
            low, high = number.ends
            if (
                column.name in asked
                and wanted
                and max(low - wanted[0], wanted[1] - high) > 1.001 * number.scale
            ):
                raise InputError(
                    f"--input-range gives {quoted(column.name)} as {wanted[0]:g} to {wanted[1]:g}, and its format "
                    f"{number} holds only {low:g} to {high:g}.\nNarrow the range, or widen the format."
                )
            overlaps = wanted and wanted[0] < high and low < wanted[1]
            wanted = (max(wanted[0], low), min(wanted[1], high)) if wanted and overlaps else (low, high)
        if wanted and not column.categories:
            ranges[column.name] = wanted
    return ranges


def _round_outwards(ends: Floats) -> Floats:
    """To about three digits of the range, since people read these figures."""
    rounded = ends.copy()
    for index in np.flatnonzero(ends[1] - ends[0] > 1e-9 * np.abs(ends).max(axis=0)):
        digits = 2 - int(np.floor(np.log10(ends[1, index] - ends[0, index])))
        for end, sign in enumerate((-1, 1)):
            value = float(ends[end, index])
            near = round(value, digits)
            rounded[end, index] = (
                near if sign * (near - value) >= 0 else round(near + sign * 10.0**-digits, digits)
            )
    return rounded


class Domain:
    """Arrays are [column] or [end, column]. The tails of a column that drifts are those of its steps."""

    def __init__(
        self, model: Model, rows: Floats, distinct: Floats, options: Options, peaks: Floats | None = None
    ) -> None:
        """`distinct` are the rows with each repeat counted once, or the whole of a series.

        The tails are judged from them, or for a stream from `peaks`: each sample's least and greatest values.
        """
        columns = model.columns
        self.categorical = np.array([bool(column.categories) for column in columns])
        self.drifting = np.array([column.drifts for column in columns])
        self.seen = np.stack([distinct.min(axis=0), distinct.max(axis=0)])
        self.declared = np.array(
            [
                options.input_ranges.get(column.name)
                or (idle_range(model, distinct, index) if options.tolerance else (np.nan, np.nan))
                for index, column in enumerate(columns)
            ]
        ).T
        self.is_declared = ~np.isnan(self.declared[0])
        self.formats = {n: f for n, c in enumerate(columns) if (f := options.input_formats.get(c.name))}
        self.whole = (whole := whole_columns(distinct)) & (
            ~self.is_declared
            | np.isin(np.arange(len(columns)), list(self.formats))
            | whole_columns(self.declared) & (self.seen[0] < self.seen[1])
        )
        self._find_grids(distinct, whole)
        self.numeric = options.builds_scores(model)
        self.rarest = (
            _RAREST_FOR_NUMBERS if self.numeric else _TAILS_SHARE * options.tolerance / 100 / len(columns)
        )
        self.limits = self._limits()
        moving, self._extremes = distinct if peaks is None else peaks, self.seen
        if self.drifting.any():
            moving = np.where(self.drifting, np.diff(distinct, axis=0, prepend=distinct[:1]), distinct)
            self._extremes = np.stack([moving.min(axis=0), moving.max(axis=0)])
        self._tails = Tails.of(moving[:: 1 + moving.size // _CELLS_FOR_TAILS])
        self._closed = self._closed_ends(rows, distinct) | (not options.tolerance)
        self.rows = len(moving)
        self.reach = self._covering(self.passed_with(self.rarest or 1))  # of all the rows that are made up
        # One position of a stream shows little of its tail, and its channel's range is judged from all of them.
        wary = bool(self.numeric) and not streams_of(model)[0]
        margin = _round_outwards(self.passed_with(1 / (_FOLLOWED_RARITY[wary] * self.rows)))
        self.ends = np.where(self.drifting, self.reach, self._covering(margin))  # what a core is to follow
        samples = self.rows if peaks is None else len(peaks) // 2
        if wary and options.tolerance and samples < ROWS_THAT_COVER:
            self._widen(distinct, samples)
        # The inputs that may not saturate there. Narrow codes for a classifier may clip what sways few decisions.
        held = self.is_declared | ((self.numeric or options.inputs == "raw") and not options.fixes_a_width)
        self.held = held & ~self.drifting & ~self.categorical

    def _widen(self, rows: Floats, samples: int) -> None:
        """Follow further than so few rows suggest, since one clamped value can spend a whole RMS budget."""
        extent = np.ptp(self.seen, axis=0)
        free = ~(self.categorical | self.drifting | self.is_declared | (self.whole & (extent <= 1)))
        wider = self.ends + SIGNS * extent * min(ROWS_THAT_COVER / samples - 1, _MOST_SPARE_RANGES)
        # A column of positive values may be log-normal, however short its few peaks make its tail look.
        middle, high = np.quantile(rows, [0.5, 0.9], axis=0)
        positive = (self.seen[0] >= 0) & (middle > 0)
        ratio = np.where(positive, high / np.where(positive, middle, 1), 1)
        far = np.minimum(middle * ratio**_LOG_NORMAL_REACH, self.seen[1] + FARTHEST * extent)
        wider = _round_outwards(np.stack([wider[0], np.maximum(wider[1], far)]))
        self.ends = np.where(
            free, np.clip(np.where(self.whole, np.rint(wider), wider), *self.limits), self.ends
        )

    def _find_grids(self, rows: Floats, whole: Codes) -> None:
        some = rows[:: 1 + len(rows) // _ROWS_FOR_GRIDS]
        self._grids = 1.0 * whole
        for steps in _GRIDS[1:]:
            if not self._grids.all():
                self._grids[(self._grids == 0) & _on_grid(some, steps)] = steps
        # Rows that are off the port's grid are rounded by it, and the rows made from them must be too.
        self._on_port = [n for n, number in self.formats.items() if not number.off_grid(some[:, n]).any()]

    def _limits(self) -> Floats:
        """What no made-up value passes: zero, a declared range or a format, unless the rows themselves do."""
        stated = np.where(self.is_declared, self.declared, SIGNS * np.inf)
        stated = np.where(SIGNS * self.seen > SIGNS * stated, SIGNS * np.inf, stated)
        for index, number in self.formats.items():
            stated[:, index] = np.clip(stated[:, index], *number.ends)
        stated[0] = np.where((self.seen[0] >= 0) & ~self.drifting, np.maximum(stated[0], 0), stated[0])
        return np.asarray(SIGNS * np.maximum(SIGNS * stated, SIGNS * self.seen))

    def _closed_ends(self, rows: Floats, distinct: Floats) -> Codes:
        """The ends that have no tail: of a category, a flag or a sensor that saturates."""
        extent = self.seen[1] - self.seen[0]
        at_ends = np.stack([(distinct == end).sum(axis=0) for end in self.seen])
        # Where the distinct rows are just one column's whole numbers, the repeats are the only evidence.
        counting = self.whole & (extent + 1 == len(distinct))
        at_ends[:, counting] = [(rows[:, counting] == end).sum(axis=0) for end in self.seen[:, counting]]
        closed = (at_ends >= _ROWS_AT_A_LIMIT) | self.categorical | (self.whole & (extent <= 1))
        return np.asarray(closed & ~self.drifting)

    def passed_with(self, chance: float) -> Floats:
        """The values, or the steps, [end, column] that a new row passes with this chance."""
        levels = self._tails.passed_with(chance)
        if chance * self.rows <= 1:
            levels = SIGNS * np.maximum(SIGNS * levels, SIGNS * self._extremes)
        return np.where(self._closed, self._extremes, levels)

    def into_the_tails(self, values: Floats) -> Floats:
        """How far values [..., column] lie beyond the start of a tail, with their sign."""
        starts = np.where(self._closed | self.drifting, SIGNS * np.inf, SIGNS * self._tails.threshold)
        inside = clipped(values, *starts)
        return np.asarray(np.subtract(values, inside, out=inside))

    def _covering(self, levels: Floats) -> Floats:
        """The ends that take in the rows, these levels as far as they can occur, and the declared ranges."""
        levels = np.where(self._closed, self.seen, levels + self.drifting * self.seen)
        levels = np.clip(np.where(self.whole, np.rint(levels), levels), *self.limits)
        return np.asarray(
            SIGNS * np.fmax(np.maximum(SIGNS * levels, SIGNS * self.seen), SIGNS * self.declared)
        )

    def reflected(self, values: Floats) -> Floats:
        """Noisy values [..., column], turned back a little past the rows' ends, or stopped at a closed end.

        Reflection keeps the density near an end, which clipping would pile up and free noise would halve.
        """
        beyond = np.ptp(self.seen, axis=0) * min(0.25, _ROWS_PAST_AN_END / self.rows) * ~self._closed
        low, high = np.clip(self.seen + SIGNS * beyond, *self.limits)
        kept = clipped(values, low, high)
        past = np.flatnonzero(kept != values)
        columns, ends, outside = past % len(low), kept.take(past), values.take(past)
        turns = ~(self._closed | self.drifting)[1 * (outside > ends), columns]
        kept.put(past, clipped(ends + (ends - outside) * turns, low[columns], high[columns]))
        return np.asarray(kept)

    def like_the_rows(self, values: Floats) -> Floats:
        """Made-up values [..., column], brought within the limits and onto the grids that the rows are on."""
        gridded, steps = self._grids > 0, np.maximum(self._grids, 1)
        if gridded.any():
            values = np.where(gridded, np.rint(values * steps) / steps, values)
        values = clipped(values, *self.limits)
        for index in self._on_port:
            values[..., index] = self.formats[index].nearest(values[..., index])
        return values

    def as_codes_give(self, values: Floats, columns: Codes) -> Floats:
        """Values [..., column] with these columns on the ports' own grids."""
        values = np.where(
            columns & self.whole & ~np.isin(range(len(columns)), list(self.formats)), np.rint(values), values
        )
        for index in self.formats.keys() & set(np.flatnonzero(columns).tolist()):
            values[..., index] = self.formats[index].nearest(values[..., index])
        return values
