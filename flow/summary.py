"""A design in words: the summary for a terminal, and the Markdown datasheet."""

import re
from collections.abc import Sequence

from netlathe.flow.guarantee_text import guarantee_lines
from netlathe.flow.refit_text import refit_lines, refit_tables
from netlathe.reference.bridge import Bridge
from netlathe.reference.design import Counts, Design
from netlathe.reference.names import counted
from netlathe.reference.ports import Field, Port

Row = Sequence[str]

RESOURCE_HEADINGS = ("LUT", "FF", "DSP", "BRAM")
TEXT_COLUMNS = {"", "Layer", "Input", "Output", "Format", "Values", "Follows", "Class", "Value"}
_LISTED = 16  # fields or labels, in the summary; the datasheet has them all


def summary(design: Design, measured_mhz: float | None = None) -> str:
    """Timing, ports, estimated cost by layer, and accuracy, as plain text."""
    parts = ["\n".join(overview(design, measured_mhz))]
    for heading, port in (("Input", design.input), ("Output", design.output)):
        rows = port_rows(heading, port, _LISTED)
        hidden = len(port.fields) - _LISTED
        parts.append(text_table(rows) + (f"\n... and {hidden} more: see datasheet.md" if hidden > 0 else ""))
    parts.append(f"Estimate for {printable(design.estimate.device)}\n{text_table(estimate_rows(design))}")
    parts += placed_lines(design)
    parts.append("\n".join(_accuracy(design)))
    parts += map(text_table, refit_rows(design))
    return "\n\n".join(filter(None, parts))


def datasheet(design: Design) -> str:
    """What a user needs to wire up the core, as Markdown."""
    parts = [
        f"# {design.top}",
        _bullets(overview(design)),
        "## Ports",
        *port_notes(design),
        f"{word_title('sample', design.input)} has {design.input.bits} bits:",
        _markdown_table(port_rows("Input", design.input)),
        f"{word_title('result', design.output)} has {design.output.bits} bits:",
        _markdown_table(port_rows("Output", design.output)),
        f"## Estimate for {_escape(design.estimate.device)}",
        _markdown_table(estimate_rows(design)),
        *placed_lines(design),
    ]
    if accuracy := _accuracy(design):
        parts += ["## Accuracy", _bullets(accuracy), *map(_markdown_table, refit_rows(design))]
    if record := design.record():
        parts += ["## Record", _bullets(record)]
    parts += ["## Files", "In compile order, as VHDL-93 or VHDL-2008:", _bullets(design.files)]
    parts.append("For a datasheet with plots, run `netlathe report DIR --html [--data CSV]`.")
    return "\n\n".join(parts) + "\n"


def printable(text: str) -> str:
    """The user's text on one line, with control characters spelled out."""
    return (
        text
        if text.isprintable()
        else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    )


def resource_cells(resources: Counts) -> list[str]:
    return [f"{count:,}" for count in (resources.lut, resources.ff, resources.dsp, resources.bram)]


def text_table(rows: Sequence[Row]) -> str:
    """Align a heading row and its rows: text to the left, numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.ljust if heading in TEXT_COLUMNS else str.rjust for heading in rows[0]]
    return "\n".join(
        "  ".join(align(cell, width) for cell, align, width in zip(row, aligns, widths, strict=True)).rstrip()
        for row in rows
    )


def clocks(count: int) -> str:
    return counted(count, "clock")


def port_notes(design: Design) -> list[str]:
    """Paragraphs in Markdown, with none of the user's text."""
    return [
        "AXI4-Stream in (`s_axis_tvalid`, `tready`, `tdata`, `tlast`) and out (`m_axis_`, likewise), clocked by\n"
        "`aclk`. `aresetn` is synchronous and active low. `tlast` travels with its sample,\n"
        "and either side may stall at any time.",
        *_beats_and_weights(design),
        "A field's value is `code * scale + offset`. Encode a value as `floor((value - offset) / scale + 0.5)`,\n"
        "clamped to the field's range. Input padding is ignored; outputs are sign- or zero-extended to whole bytes.\n"
        "An output code past a field's last label means no class.",
        *[
            "A field can carry all its Values, but the core follows the model only over the range under Follows.\n"
            "Outside that range it may saturate. To widen it, generate with `--input-range`."
        ]
        * any(field.follows for field in design.input.fields),
    ]


def word_title(noun: str, port: Port) -> str:
    return f"A step of a {noun}" if port.shape else f"A {noun}"


def _steps(noun: str, port: Port) -> str:
    axis = "one channel" if port.channel_axis is None else f"its channels on axis {port.channel_axis}"
    return f"A {noun} is {port.steps:,} steps: the model has it as {' x '.join(map(str, port.shape))}, with {axis}"


def stream_lines(design: Design) -> list[str]:
    lines = [
        _steps(noun, port)
        for noun, port in (("sample", design.input), ("result", design.output))
        if port.shape
    ]
    hop = f"After the first sample, a result comes every {design.hop} steps, for the window that ends there"
    return lines + [hop] * bool(design.hop)


def _beats_and_weights(design: Design) -> list[str]:
    parts = ["One beat is one sample."]
    if streams := stream_lines(design):
        parts = [
            "".join(f"{line}.\n" for line in streams)
            + "A step holds all the channels at one position, and steps come in row-major order. Each starts on a new beat.\n"
            "The core counts them from reset, and only the `tlast` of a sample's last beat counts."
        ]
    if design.stream_bits:
        parts = parts * bool(streams) + [
            f"`tdata` has {design.stream_bits} bits. A sample takes {design.input_beats:,} beats and a result\n"
            f"{design.output_beats:,}, lowest bits first. Only the last beat's `tlast` counts."
        ]
    if port := design.weight_port:
        parts.append(
            f"To load `weights.hex`, write each of its {port.words:,} words for one clock with `weight_enable` high,\n"
            f"on `weight_address` ({port.address_bits} bits) and `weight_data` ({port.data_bits} bits), "
            "while no sample is in the core."
            + ("" if port.preloaded else "\nThe core powers up with other weights.")
        )
    return parts


def overview(design: Design, measured_mhz: float | None = None) -> list[str]:
    mhz = min(design.mhz, measured_mhz or design.mhz)
    slower = f" at {mhz:g} MHz" * (mhz < design.target_mhz)
    limit = design.max_latency_ns
    rate = "clock" if design.interval_cycles == 1 else clocks(design.interval_cycles)
    shared = (
        counted(design.multipliers, "shared multiplier")
        if design.arch == "streamed"
        else f"an array of {design.multipliers}"
    )
    return [
        f"{design.top}: {printable(design.arch)} core from {printable(design.source)}"
        + (f", with {shared}" if design.multipliers else ""),
        f"Latency: {clocks(design.latency_cycles)} ({design.latency_ns(mhz):,.1f} ns{slower}); one sample every {rate}",
        f"Clock: pipelined for {design.target_mhz:g} MHz; estimated to reach {design.estimate.clock_mhz:.0f} MHz",
        *([f"Limit: chosen as the cheapest core within {limit:,g} ns"] if limit else []),
        *stream_lines(design),
        *([_bridge(design.bridge)] if design.bridge else []),
    ]


def _bridge(bridge: Bridge) -> str:
    offsets = ", ".join(f"{name} at 0x{offset:02X}" for name, offset in (bridge.registers or {}).items())
    how = f"a serial line at {bridge.baud:,} baud" if bridge.baud else f"AXI4-Lite, with {printable(offsets)}"
    return f"Bridge: {bridge.top} puts the core behind {how}. The figures here are for the core alone"


def port_rows(heading: str, port: Port, most: int | None = None) -> list[Row]:
    rows: list[Row] = [(heading, "Bits", "Format", "Scale", "Offset", "Values", "Follows")]
    for field in port.fields[:most]:
        place = f"{field.lsb + field.bits - 1}:{field.lsb}"
        kind = f"{'s' if field.signed else 'u'}{field.bits}"
        # The datasheet's figures are exact, since hosts are programmed from them.
        numbers = [f"{x:.6g}" if most else repr(x).removesuffix(".0") for x in (field.scale, field.offset)]
        rows.append(
            (printable(field.name), place, kind, *numbers, _values(field, most), _range(field.follows))
        )
    return rows if any(field.follows for field in port.fields) else [row[:-1] for row in rows]


def _range(ends: Sequence[float]) -> str:
    return " to ".join(f"{end:.6g}" for end in ends)


def _values(field: Field, most: int | None) -> str:
    if not field.labels:
        return _range(field.ends)
    listed = [f"{code} = {printable(label)}" for code, label in enumerate(field.labels[:most])]
    return ", ".join(listed + ["..."] * (len(listed) < len(field.labels)))


def estimate_rows(design: Design) -> list[Row]:
    estimate = design.estimate
    return [
        ("Layer", *RESOURCE_HEADINGS, "Clocks"),
        *((printable(layer.name), *resource_cells(layer), f"{layer.cycles:,}") for layer in estimate.layers),
        ("Total", *resource_cells(estimate), f"{design.latency_cycles:,}"),
    ]


def placed_lines(design: Design) -> list[str]:
    cells = design.estimate.cells
    return [f"Once placed, the core occupies about {cells:,} logic cells."] if cells else []


def _accuracy(design: Design) -> list[str]:
    return fidelity_lines(design) + list(map(printable, refit_lines(design.refit) if design.refit else []))


def fidelity_lines(design: Design) -> list[str]:
    lines = []
    if fidelity := design.fidelity:
        figures = (
            (fidelity.differing_percent, "{:.3g}% of decisions differ"),
            (fidelity.rms_percent, "RMS error {:.3g}% of the range"),
            (fidelity.worst_percent, "worst error {:.3g}%"),
            (fidelity.tolerance_percent, "tolerance {:g}%"),
        )
        found = "; ".join(text.format(figure) for figure, text in figures if figure is not None)
        jittered = f" ({fidelity.jittered_rows:,} of them jittered)" if fidelity.jittered_rows else ""
        lines.append(f"Against the float model, on {fidelity.rows:,} rows{jittered}: {found}")
        further = (
            (fidelity.class_percent, "no class loses or gains over {:.3g}% of its decisions"),
            (fidelity.mean_percent, "mean error {:.3g}%"),
            (fidelity.zero_percent, "{:.3g}% at the all-zero input"),
            (fidelity.across_percent, "{:.3g}% across the declared ranges"),
        )
        if also := "; ".join(text.format(figure) for figure, text in further if figure is not None):
            lines.append(also[0].upper() + also[1:])
    if sweep := design.fidelity and design.fidelity.sweep:
        lines.append(
            f"Worst error over a {'full' if sweep.full else 'thinned'} sweep of {sweep.rows:,} inputs: "
            f"{sweep.worst_percent:.3g}% of the range, at {', '.join(f'{value:.6g}' for value in sweep.at)}"
        )
    if score := design.score:
        show = "{:.2f}%".format if "accuracy" in score.metric.lower() else "{:.5g}".format
        lines.append(
            f"{score.metric[:1].upper()}{score.metric[1:]} on {score.described} ({score.rows:,}): "
            f"float model {show(score.float_model)}, hardware {show(score.hardware)}"
        )
    return lines + list(map(printable, guarantee_lines(design)))


def refit_rows(design: Design) -> list[list[Row]]:
    tables = refit_tables(design.refit) if design.refit else []
    return [[tuple(map(printable, row)) for row in rows] for rows in tables]


def _escape(text: str) -> str:
    """Keep the user's text from being read as Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_escape(line)}" for line in lines)


def _markdown_table(rows: Sequence[Row]) -> str:
    heading, *body = ([_escape(cell) for cell in row] for row in rows)
    rule = ["---" if cell in TEXT_COLUMNS else "---:" for cell in heading]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, rule, *body))
