"""A float model becomes a design folder."""

from typing import Any, Literal

from threadpoolctl import threadpool_limits

from netlathe.building import Wanted, build, design_of
from netlathe.calibrating import sound_rows, write_core
from netlathe.family_options import check_family, with_family_options
from netlathe.flow.exports import write_export
from netlathe.gen.budget import Budget
from netlathe.gen.devices import find_device
from netlathe.gen.graph.int8_ports import port_formats
from netlathe.gen.importers import Outputs
from netlathe.gen.judge.constant import check_core_varies
from netlathe.gen.schedule import Schedule
from netlathe.given_tables import GivenTables
from netlathe.model_source import scaled_model, source_name, spelled_like
from netlathe.operating_point import OperatingPoint
from netlathe.options import (
    Formats,
    Limits,
    Ranges,
    Vector,
    check_error_budget,
    old_ports,
    refitting,
    with_max_errors,
    with_ports,
)
from netlathe.provenance import provenance
from netlathe.reference.bridge import Bus
from netlathe.reference.folder import DesignFolder
from netlathe.reference.models.graph import is_streamed
from netlathe.reference.names import Names
from netlathe.reference.overflow import refusing_overflow
from netlathe.reference.saved import AnyPath
from netlathe.support.arguments import checked
from netlathe.support.checks import require_range
from netlathe.support.saving import check_destination
from netlathe.tables import Sheet, TableSource, Target, Task


@checked
def generate(
    model: Any,
    *,
    output: AnyPath,
    data: TableSource | None = None,
    target: Target = None,
    columns: Names = None,
    task: Task | None = None,
    validation: TableSource | None = None,
    sheet: Sheet = None,
    validation_sheet: Sheet = None,
    name: str | None = None,
    device: str = "xc7",
    clock: float | None = None,
    max_latency: float | None = None,
    seed: int = 0,
    input_format: Formats = None,
    input_range: Ranges = None,
    output_format: Formats = None,
    outputs: Outputs = None,
    ports_like: AnyPath | DesignFolder | None = None,
    input_scale: Vector = None,
    input_offset: Vector = None,
    tolerance: float | None = None,
    max_error: Limits = None,
    threshold: float | None = None,
    false_alarms: float | None = None,
    positive: str | int | None = None,
    threshold_input: bool = False,
    max_drop: float | None = None,
    min_accuracy: float | None = None,
    same_kind: bool = False,
    max_seconds: float | None = None,
    weight_bits: int | None = None,
    activation_bits: int | None = None,
    inputs: Literal["raw", "coded"] = "raw",
    scores: bool = False,
    arch: Literal["parallel", "folded"] | None = None,
    multipliers: int | None = None,
    interval: int | None = None,
    hop: int | None = None,
    stream_bits: int | None = None,
    reloadable: bool = False,
    bus: Bus | None = None,
    max_luts: int | None = None,
    max_dsps: int | None = None,
    max_brams: int | None = None,
    collapse: bool = False,
    no_rule: Vector = None,
    centroid_grid: str | int | None = None,
    keep_rows: bool = False,
) -> DesignFolder:
    """Quantise a model and write its core to the folder `output`. The options are the command's.

    `model` is a path or a model in memory; `data` and `validation` are paths, arrays, data frames
    or pairs (X, y); `target` names a column or holds the answers.
    """
    arguments = dict(locals())
    require_range("--clock", clock, 0.001, 2000)
    require_range("--seed", seed, 0)
    check_error_budget(tolerance, max_drop, min_accuracy, max_error, weight_bits, activation_bits, reloadable)
    refit = refitting(max_drop, min_accuracy, same_kind, max_seconds)
    point = OperatingPoint(threshold, false_alarms, positive, threshold_input)
    schedule = Schedule(arch, multipliers, interval, stream_bits, reloadable, hop)
    budget = Budget(find_device(device), max_luts, max_dsps, max_brams, max_latency)
    wanted = Wanted(source_name(model), name, bus, scores, schedule, budget, clock, refit, point)
    wanted = wanted.like(old := old_ports(ports_like, input_format, output_format))
    check_destination(output, wanted.top)

    tables = GivenTables.read(data, validation, target, columns, sheet, validation_sheet)
    imported, check_import, implied_task = scaled_model(model, input_scale, input_offset, outputs)
    imported = with_family_options(imported, collapse, no_rule, centroid_grid)
    network, given = tables.bind(imported, point.task(task) or (None if tables.target else implied_task))
    network, given = point.applied(spelled_like(network, old.folder.design if old else None), given, imported)
    held = tables.held_out(network)
    check_family(network, wanted.schedule)

    options = wanted.options(tolerance, inputs, weight_bits, activation_bits, seed, collapse)
    options = with_ports(options, network, input_format, input_range, output_format, old)
    options = with_max_errors(options, network, max_error, tolerance)
    # Random codes may all look alike to a model that brings its own formats, and so needs no data.
    varying = tables.data is not None or not port_formats(network)[0]
    targeted = tables.target is not None and not point.option  # a threshold may rightly cost accuracy

    # Threads would change the order of sums, and so the bytes written; these matrices are too small to gain.
    with threadpool_limits(1), refusing_overflow(wanted.source):
        ordinary, rows = sound_rows(network, given, options, check_import, targeted=targeted, varying=varying)
        options = point.with_input(options, network, rows)
        built = build(
            network, given if refit and is_streamed(network) else ordinary, held, rows, options, wanted
        )
        if varying:
            check_core_varies(network, built.program, rows, options)
        design, files = design_of(built, wanted, provenance(generate, arguments, imported, tables))
        folder = write_core(
            output, design, files, built.program, network, rows, options, keep_rows, built.domain
        )
    if wanted.bus == "axi-lite":
        write_export(folder, "c")
    return folder
