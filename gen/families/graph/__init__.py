"""Float graphs. `walker.py` explains the lowering, and each of the modules imported for its rules has some nodes'."""

import numpy as np
from msgspec.structs import replace

from netlathe.gen.families.graph import heads, int8, joins, layers, streams
from netlathe.gen.families.graph.canonical import canonical, ending_at_outputs
from netlathe.gen.families.graph.inputs import open_exact, open_priced
from netlathe.gen.families.graph.plan import Plan
from netlathe.gen.families.graph.study import Study
from netlathe.gen.families.graph.walker import Pricing, Walk
from netlathe.gen.judge.fidelity import output_ranges
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.judge.runs import in_runs
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.grid import find_grid
from netlathe.gen.quantise.outputs import Output
from netlathe.reference.arrays import Floats
from netlathe.reference.errors import InputError
from netlathe.reference.models.graph import Graph, streams_of
from netlathe.reference.models.nodes import INPUT, Linear
from netlathe.reference.models.stream_nodes import Stream
from netlathe.reference.ports import Port
from netlathe.reference.program import Program

__all__ = ["exact_program", "int8", "joins", "layers", "lower_from", "lowering", "streams"]

_CHOICES_A_WEIGHT = 1.2  # each adds about one price's worth of distortion; the search corrects this guess
_CHOICES_A_LAYER = 10  # of widths, beside its weights


def _outputs(walk: Walk, steps: Floats | None = None) -> list[Output]:
    plan, outputs = walk.plan, []
    for name in [INPUT, *plan.nodes]:
        if name == plan.logits:
            outputs.append(heads.class_of(walk, name))
        elif name != INPUT and not plan.waits(name):
            walk.codes(name)
            for node in plan.blocks[name].nodes if name in plan.blocks else [plan.nodes[name]]:
                walk.release(node)
    return [*outputs, heads.scores_of(walk, steps)] if plan.heads else outputs


def _shaped(port: Port, stream: Stream | None) -> Port:
    return Port.of(port.fields, stream.shape, stream.channel_axis) if stream else port


def _program(walk: Walk) -> Program:
    fed, given = streams_of(walk.plan.graph)
    program = walk.draft.finish(_outputs(walk), keep_inputs=walk.options.inputs == "raw" or fed is not None)
    return replace(program, input=_shaped(program.input, fed), output=_shaped(program.output, given))


def _walk(plan: Plan, opened: tuple[Draft, Value], pricing: Pricing | None) -> Walk:
    walk = Walk(plan, opened[0], pricing, {})
    walk.keep(INPUT, opened[1])
    return walk


def _check_widths(plan: Plan, options: Options) -> None:
    for block in reversed(plan.blocks.values()):
        grid = find_grid(block.weights) if isinstance(block.head, Linear) else None
        levels = int((block.ending.high or 0) - (block.ending.low or 0)) if block.is_stepped else 0
        largest = int(np.maximum(grid[0], -grid[0] - 1).max()) if grid else 0
        for option, given, trained in (
            ("--activation-bits", options.activation_bits, levels.bit_length()),
            ("--weight-bits", options.weight_bits, largest.bit_length() + 1),
        ):
            if given and given < trained:
                raise InputError(
                    f'{option} is {given}, but layer "{block.name}" was trained with {trained} bits.\n'
                    f"Leave out {option}, or train the model with fewer."
                )


def study_of(model: Graph, rows: Calibration, options: Options) -> Study:
    """Trials that differ only in their widths share one."""
    common = model.nodes, options.scores, options.reloadable, options.looseness
    if (key := (*common, options.counts_digits)) not in rows.studies:
        ranges = output_ranges(model, rows.given) if options.builds_scores(model) else None
        graph = in_runs(canonical(model, options), rows.run_length)
        # The way of pricing only decides whether sums are merged, so it mostly leaves the graph as it was.
        wiring = tuple((type(node), node.name, node.sources) for node in graph.nodes)
        rows.studies[key] = rows.studies.setdefault(
            (*common, wiring), Study(graph, rows, ranges, options.looseness)
        )
    study: Study = rows.studies[key]
    return study


class GraphLowering:
    def __init__(self, model: Graph, rows: Calibration, options: Options) -> None:
        self.study = study_of(model, rows, options)
        self.plan = Plan(self.study.graph, options)
        if model.is_quantised and options.fixes_a_width:
            _check_widths(self.plan, options)
        sizes = [node.weights.size for node in self.study.graph.nodes if isinstance(node, Linear)]
        self.choices = _CHOICES_A_WEIGHT * (sum(sizes) + _CHOICES_A_LAYER * max(len(self.plan.blocks), 1))

    def walk(self, noise: float) -> Walk:
        pricing = Pricing(self.plan, self.study, noise**2 / self.choices)
        return _walk(self.plan, open_priced(pricing, noise), pricing)

    def __call__(self, noise: float) -> Program:
        return _program(self.walk(noise))


lowering = GraphLowering


def exact_program(model: Graph, rows: Calibration, options: Options) -> Program:
    plan = Plan(in_runs(canonical(model, options), rows.run_length), options)
    return _program(_walk(plan, open_exact(plan, rows), None))


def lower_from(
    draft: Draft, x: Value, graph: Graph, options: Options, output_steps: Floats | None
) -> list[Output]:
    """The outputs of a graph whose quantisers do all its rounding, fed with the value `x` of a draft."""
    return _outputs(_walk(Plan(ending_at_outputs(graph, options), options), (draft, x), None), output_steps)
