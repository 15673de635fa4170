"""New weights for a reloadable core."""

from typing import Any

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from netlathe.calibrating import sound_rows, write_core
from netlathe.gen.families import require_reloadable
from netlathe.gen.families.graph.reload import refitted, require_same_shape
from netlathe.gen.folded.weight_port import image_for
from netlathe.gen.importers import Outputs
from netlathe.gen.judge.rows import calibration
from netlathe.gen.judge.score import score
from netlathe.gen.judge.verdict import Judge
from netlathe.gen.options import DEFAULT_TOLERANCE, MAX_TOLERANCE, Options
from netlathe.model_source import scaled_model, source_name, spelled_like
from netlathe.options import Vector
from netlathe.reference.design import Design
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.folder import DesignFolder
from netlathe.reference.image import IMAGE, image_text
from netlathe.reference.names import Names
from netlathe.reference.overflow import refusing_overflow
from netlathe.reference.saved import AnyPath
from netlathe.support.arguments import checked
from netlathe.support.checks import require_range
from netlathe.support.saving import check_destination
from netlathe.tables import Sheet, TableSource, Target, bind, read_optional

_WITH_FIXED_WIDTHS = 2.0  # times the first model's error, where no tolerance was set


def _tolerance(design: Design) -> float:
    if not (fidelity := design.fidelity):
        return DEFAULT_TOLERANCE
    error = max(fidelity.differing_percent or 0, fidelity.rms_percent or 0)
    return fidelity.tolerance_percent or max(_WITH_FIXED_WIDTHS * error, DEFAULT_TOLERANCE)


@checked
def image(
    design: AnyPath | DesignFolder,
    model: Any,
    *,
    output: AnyPath,
    data: TableSource | None = None,
    sheet: Sheet = None,
    target: Target = None,
    columns: Names = None,
    outputs: Outputs = None,
    input_scale: Vector = None,
    input_offset: Vector = None,
    tolerance: float | None = None,
    seed: int = 0,
    keep_rows: bool = False,
) -> DesignFolder:
    """Fit a model to a reloadable core. The folder `output` gets the same VHDL, and `weights.hex` to load into it."""
    require_range("--tolerance", tolerance, 0, MAX_TOLERANCE)
    require_range("--seed", seed, 0)
    folder = DesignFolder.open(design)
    core, port = folder.design, folder.design.weight_port
    if not port or not folder.model:
        raise InputError(f"{folder.path} has no weight port.\nRun netlathe generate with --reloadable.")
    check_destination(output, core.top)
    old, (table, names) = require_reloadable(folder.model), read_optional(data, target, sheet)
    scaled, check_import, _ = scaled_model(model, input_scale, input_offset, outputs)
    bound, given = bind(
        require_reloadable(scaled),
        table,
        target=names,
        columns=columns,
        task="classify" if old.labels else "regress",
    )
    network = require_reloadable(spelled_like(bound, core))
    if not network.named and len(network.columns) == len(old.columns):
        network = replace(network, columns=old.columns, named=old.named)
    require_same_shape(network, old)
    network = replace(network, outputs=old.outputs)

    numbers = core.output.fields[bool(old.labels) :]
    options = Options(
        tolerance=_tolerance(core) if tolerance is None else tolerance,
        input_formats={field.name: field for field in core.input.fields},
        input_ranges=core.declared,
        output_formats={field.name: field for field in numbers},
        scores=bool(old.labels and numbers),
        seed=seed,
    )
    source = source_name(model)
    with threadpool_limits(1), refusing_overflow(source):
        given, rows = sound_rows(network, given, options, check_import, targeted=names is not None)
        sets = calibration(rows, options, network)
        program = refitted(folder.program, network, old, sets, options)
        verdict = Judge(network, sets, options)(program)
        scored = score(network, program, given, "the calibration rows")
    if verdict.bound > options.tolerance:
        raise CheckError(
            f"In the formats of {folder.path}, the core {verdict.cause}, "
            f"and the tolerance is {options.tolerance:.3g}%.\n"
            "Raise --tolerance, or run netlathe generate for a new core."
        )
    loaded = replace(
        core,
        source=source,
        fidelity=verdict.fidelity,
        score=scored,
        weight_port=replace(port, preloaded=False),
        provenance=None,  # it tells of the old model, and stays in the VHDL that was made from that
    )
    files = {name: path.read_text() for name, path in zip(core.files, folder.sources, strict=True)}
    files[IMAGE] = image_text(image_for(program, core.multipliers, port))
    return write_core(output, loaded, files, program, network, rows, options, keep_rows)
