"""Checking the options of `generate`, and turning users' spellings into values."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from netlathe.gen.graph.int8_ports import port_formats
from netlathe.gen.judge.domain import declared_ranges
from netlathe.gen.options import MAX_TOLERANCE, Options
from netlathe.gen.ports_like import OldPorts
from netlathe.reference.errors import InputError
from netlathe.reference.folder import DesignFolder
from netlathe.reference.models.base import Column, Model
from netlathe.reference.models.graph import is_streamed
from netlathe.reference.names import NameIndex, listed, quoted, suggestion
from netlathe.reference.ports import Format, parse_format
from netlathe.reference.saved import AnyPath
from netlathe.support.checks import require_range
from netlathe.tables import read_table

Formats = str | Sequence[str] | Mapping[str, str] | None
Ranges = str | tuple[float, float] | Sequence[str] | Mapping[str, str | tuple[float, float]] | None
Limits = float | str | Sequence[str] | Mapping[str, float] | None
Setting = TypeVar("Setting")
Vector = ArrayLike | os.PathLike[str] | None


def refuse_together(option: str, value: object, others: Mapping[str, object], because: str) -> None:
    for other, given in others.items():
        if value is not None and given is not None:
            raise InputError(f"{option} and {other} cannot be used together: {because}.\nLeave one out.")


def check_error_budget(
    tolerance: float | None,
    max_drop: float | None,
    min_accuracy: float | None,
    max_error: Limits,
    weight_bits: int | None,
    activation_bits: int | None,
    reloadable: bool,
) -> None:
    require_range("--tolerance", tolerance, 0, MAX_TOLERANCE)
    require_range("--max-drop", max_drop, 0, 50)
    require_range("--min-accuracy", min_accuracy, 0, 100)
    require_range("--weight-bits", weight_bits, 2, 32)
    require_range("--activation-bits", activation_bits, 1, 32)
    widths = {"--weight-bits": weight_bits, "--activation-bits": activation_bits}
    exact, loadable = tolerance == 0 or None, {"--reloadable": reloadable or None}
    refuse_together("--tolerance 0", exact, widths, "being exact needs every width free")
    refuse_together("--tolerance 0", exact, loadable, "it holds only for these weights")
    refuse_together(
        "--max-drop", max_drop, {"--min-accuracy": min_accuracy}, "each sets the accuracy to keep"
    )
    refits, proven = {"--max-drop": max_drop, "--min-accuracy": min_accuracy}, max_error or None
    refuse_together("--max-error", proven, refits, "a refitted network does not follow the float model")
    refuse_together("--max-error", proven, loadable, "the proof holds only for these weights")
    refuse_together("--max-error", proven, {"--tolerance 0": exact}, "an exact core has no error")
    for option, value in refits.items():
        refuse_together(option, value, {"--tolerance": tolerance, **widths}, "it chooses every width itself")
        refuse_together(option, value, loadable, "it fits the logic to one set of weights")


class Refitting(NamedTuple):
    max_drop: float | None
    min_accuracy: float | None
    same_kind: bool
    max_seconds: float


def refitting(
    max_drop: float | None, min_accuracy: float | None, same_kind: bool, max_seconds: float | None
) -> Refitting | None:
    """What is asked of a refit, if one is asked for."""
    require_range("--max-seconds", max_seconds, 1, 1e6)
    if max_drop is not None or min_accuracy is not None:
        return Refitting(max_drop, min_accuracy, same_kind, max_seconds or math.inf)
    for option, given in (("--same-kind", same_kind), ("--max-seconds", max_seconds)):
        if given:
            raise InputError(f"{option} is for a refit.\nAdd --max-drop or --min-accuracy, or leave it out.")
    return None


def place_named(option: str, name: str, names: Sequence[str]) -> int:
    """The position of the name that an option means."""
    if len(found := NameIndex(names).find(name.strip())) != 1:
        raise InputError(
            f"{option} names {quoted(name)}, which matches {'several' if found else 'none'} of {listed(names)}.\n"
            f"{suggestion(name, names) or 'Correct the name.'}".strip()
        )
    return found[0]


def _by_name(
    option: str, given: Any, names: Sequence[str], noun: str, parse: Callable[[Any], Setting]
) -> dict[str, Setting]:
    """Read `[NAME=]VALUE` entries. One without a name serves all that no other entry names."""
    if isinstance(given, Mapping):
        entries = list(given.items())
    else:
        texts = [given] if isinstance(given, str) else given or []
        entries = [(name.strip(), text) for name, _, text in (entry.rpartition("=") for entry in texts)]
    settings = {}
    for name, text in entries:
        place = place_named(option, name, names) if name else -1
        if place in settings:
            raise InputError(f"{option} gives two {noun} for {quoted(name) if name else 'all'}.\nRemove one.")
        settings[place] = parse(text)
    chosen = {name: settings.get(place, settings.get(-1)) for place, name in enumerate(names)}
    return {name: setting for name, setting in chosen.items() if setting is not None}


def formats_by_name(option: str, given: Formats, names: Sequence[str]) -> dict[str, Format]:
    return _by_name(option, given, names, "formats", parse_format)


def _parse_range(given: str | tuple[float, float]) -> tuple[float, float]:
    try:
        low, high = map(float, given.split(":") if isinstance(given, str) else given)
    except ValueError:
        low = high = math.nan
    if not (low < high and math.isfinite(high - low)):
        raise InputError(
            f"--input-range: {quoted(str(given))} is not a range.\n"
            "Write two finite numbers, the lower first, such as -2:2 or speed=0:120."
        )
    return low, high


def ranges_by_name(given: Ranges, columns: Sequence[Column]) -> dict[str, tuple[float, float]]:
    """Read `--input-range`. An entry without a name serves every numeric column that no other entry names."""
    if given and not isinstance(given, str | Mapping) and not isinstance(given[0], str):
        given = {"": (float(given[0]), float(given[1]))}
    numeric = [column.name for column in columns if not column.categories]
    return _by_name("--input-range", given, numeric, "ranges", _parse_range)


def _parse_limit(given: str | float) -> float:
    try:
        limit = float(given)
    except ValueError:
        limit = math.nan
    if not 0 < limit < math.inf:
        raise InputError(
            f"--max-error: {quoted(str(given))} is not a number above 0.\n"
            "Give the error in the output's own units, such as 0.1 or force=0.1. For none at all, use --tolerance 0."
        )
    return limit


def with_max_errors(options: Options, model: Model, given: Limits, tolerance: float | None) -> Options:
    """Read `--max-error`. The tolerance still applies if it was given, or if anything has no limit."""
    entries = {"": given} if isinstance(given, int | float) else given
    if not (limits := _by_name("--max-error", entries, model.outputs, "limits", _parse_limit)):
        return options
    if model.labels and not options.scores:
        raise InputError(
            "--max-error is for numeric outputs, and this core returns only a class.\nAdd --scores."
        )
    if model.is_series or is_streamed(model):
        raise InputError(
            "--max-error cannot be proven for a model with windows or state, such as a series, a convolution or a "
            "recurrence.\nUse --tolerance instead."
        )
    keeps = tolerance is not None or bool(model.labels) or len(limits) < len(model.outputs)
    return replace(options, max_errors=limits, keeps_tolerance=keeps)


def vector(option: str, given: Vector) -> ArrayLike | None:
    """Numbers, typed with commas between them or held in a table of one row or one column."""
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike):
        try:
            return np.asarray(given, dtype=np.float64)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{option} is not a list of numbers.\nGive numbers, or a file's path.") from None
    if isinstance(given, str):
        try:
            return [float(word) for word in given.strip("[] ").replace(",", " ").split()]
        except ValueError:
            if not os.path.isfile(given):
                raise InputError(
                    f"{option}: {quoted(given)} is neither a list of numbers nor a file.\n"
                    "Type the numbers with commas between them, or name a .csv or .npy file that holds them."
                ) from None
    table = read_table(Path(given))
    values = table.floats([column for column in range(table.width) if table.is_numeric(column)] or [0])
    if min(values.shape) > 1:
        raise InputError(
            f"{option}: {given} has several rows and columns.\nKeep one row or one column of numbers."
        )
    return np.ravel(values)


def old_ports(
    design: AnyPath | DesignFolder | None, input_format: Formats, output_format: Formats
) -> OldPorts | None:
    """Read `--ports-like`."""
    formats = {"--input-format": input_format or None, "--output-format": output_format or None}
    refuse_together("--ports-like", design, formats, "the old design sets the formats")
    return None if design is None else OldPorts(DesignFolder.open(design))


def with_ports(
    options: Options,
    model: Model,
    input_format: Formats,
    input_range: Ranges,
    output_format: Formats,
    old: OldPorts | None = None,
) -> Options:
    """The options with the fields' formats and the inputs' ranges: an old design's, the user's or the model's."""
    numeric = options.builds_scores(model)
    if output_format and not numeric:
        raise InputError(
            "--output-format is for numeric outputs, and this core returns only a class.\nAdd --scores."
        )
    own_inputs, own_outputs = port_formats(model)
    inputs = own_inputs | formats_by_name("--input-format", input_format, [c.name for c in model.columns])
    outputs = own_outputs | formats_by_name("--output-format", output_format, model.outputs)
    options = replace(
        options,
        input_formats=inputs,
        input_ranges=declared_ranges(model, ranges_by_name(input_range, model.columns), inputs),
        output_formats=outputs if numeric else {},
    )
    return old.dictate(options, model) if old else options
