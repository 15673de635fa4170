"""A new network in the formats of a reloadable core."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import to_builtins
from msgspec.structs import replace

from netlathe.gen.families.graph import GraphLowering
from netlathe.gen.families.graph.canonical import canonical
from netlathe.gen.judge.fidelity import input_codes
from netlathe.gen.judge.rows import Calibration, Samples
from netlathe.gen.options import Options
from netlathe.gen.quantise.activations import Neurons
from netlathe.gen.quantise.draft import Value, integers
from netlathe.gen.quantise.rounding import Grid, Rounder
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.nodes import Apply, Linear
from netlathe.reference.program import Program

_HEADROOM = 1.1  # above the largest activation seen


def _shape(model: Graph) -> str:
    """Such as "4 inputs, 8 relu, 3 linear, softmax"."""
    parts, lanes = [f"{model.feature_count} inputs"], model.shapes()
    for node in model.nodes:
        if isinstance(node, Apply) and parts[-1].endswith(" linear"):
            parts.pop()
        if isinstance(node, Linear | Apply):
            parts.append(
                f"{lanes[node.name][-1]} {node.activation.kind if isinstance(node, Apply) else 'linear'}"
            )
        else:
            parts.append(type(node).__name__.lower())
    return ", ".join(parts)


def _fixed_parts(model: Graph) -> Iterator[object]:
    """All that a core cannot change: how the nodes are wired, and the numbers of those that are no linear maps."""
    places = {node.name: place for place, node in enumerate(model.nodes)}
    for node in model.nodes:
        yield [places.get(source) for source in node.sources]
        if not isinstance(node, Linear):
            yield to_builtins(replace(node, name="", sources=()), enc_hook=np.ndarray.tolist)


def require_same_shape(new: Graph, old: Graph) -> None:
    fix = "Train one like it, or run netlathe generate for a new core."
    if _shape(new) != _shape(old):
        raise InputError(f"The model has {_shape(new)}, and the core was built for {_shape(old)}.\n{fix}")
    for what, differs in (
        (
            "activations" if old.is_chain else "joins, scalings or activations",
            list(_fixed_parts(new)) != list(_fixed_parts(old)),
        ),
        ("inputs", new.feature_names != old.feature_names),
        ("classes", new.labels != old.labels),
        (
            "outputs, in their order,",
            any(own != was and own in old.outputs for own, was in zip(new.outputs, old.outputs, strict=True)),
        ),
        ("forecasts", (new.horizon, new.anchors) != (old.horizon, old.anchors)),
    ):
        if differs:
            raise InputError(f"The model's {what} differ from those that the core was built for.\n{fix}")


def _relu_gains(program: Program, op: ops.Affine, layer: Neurons, needed: Floats, units: Floats) -> Floats:
    """A ReLU neuron's sum may be scaled, as the layers that read it undo the gain."""
    (reader, *_) = (each for each in program.operations if op.name in each.sources)
    if layer.activation.kind != "relu" or not isinstance(reader, ops.Requantise):
        return np.ones(len(units))
    tops = np.array([float(limit.high << k) for limit, k in zip(reader.limits, reader.shifts, strict=True)])
    return np.asarray(units / np.maximum(needed, _HEADROOM * layer.goal.sums.max(axis=0) / tops))


def _require_within(what: str, layer: str, values: Floats, held: Sequence[int]) -> None:
    if (excess := float(np.abs(values).max()) / held[1]) > 1 + 1 / held[1]:
        raise CheckError(
            f'Layer "{layer}" has a {what} {excess:.3g} times the largest that the core can hold.\n'
            "Retrain with weight decay, or run netlathe generate for a new core."
        )


def refitted(program: Program, model: Graph, old: Graph, rows: Calibration, options: Options) -> Program:
    """The program of `old` with this model's weights, each layer fitted to what those before it really give."""
    options = dataclasses.replace(options, reloadable=True, pricing="bits")
    lowering = GraphLowering(model.on_features(), rows, options)
    plan, study = lowering.plan, lowering.study
    renamed = {
        was.name: now for was, now in zip(canonical(old, options).nodes, plan.graph.nodes, strict=True)
    }
    blocks = {block.name: (name, block) for name, block in plan.blocks.items()}
    fed, counted = rows.source.fit if rows.source else Samples.all_of(rows.fit)
    codes, gains = input_codes(model, program, fed), dict[str, Floats]()
    loadable = [(op, op.loadable) for op in program.operations if isinstance(op, ops.Affine) and op.loadable]
    for op, held in loadable:
        if op.layer not in renamed:
            continue  # format 1 put an identity between an activation and the class
        name, block = blocks[renamed[op.layer].name]
        layer, (source,), units = study.neurons(block), op.sources, np.array(held.sum_scales)
        scale = np.array(held.input_scales) / gains.get(block.source, 1.0)
        x = Value(source, program.spans[source], program.run(codes, source)[counted], scale, 0 * scale)
        rounder = Rounder(x, layer.goal)
        needed = np.abs(rounder.ideal).max(axis=1) / held.weights.high
        needed = np.maximum(needed, np.abs(layer.goal.sums).max(axis=0) / held.bias.high * 2 + 1e-30)
        gains[name] = np.ones(len(units))
        if name == plan.logits and not plan.heads and not block.chain:
            gains[name] /= (needed / units).max()  # logits that only give a class may have any common gain
        elif all(isinstance(reader, Linear) for reader in plan.readers[name]):
            gains[name] = _relu_gains(program, op, layer, needed, units)
        units, offsets = units / gains[name], np.array(held.sum_offsets) / gains[name]
        _require_within("weight", layer.name, rounder.ideal / units[:, None], held.weights)
        weights = rounder.round(units[None], Grid(None, held.weights.high))[0][0]
        bias = np.rint((rounder.bias(weights, units) - offsets) / units)
        _require_within("bias", layer.name, bias, held.bias)
        new = replace(
            op,
            weights=integers(weights),
            bias=integers(np.clip(bias, float(held.bias.low), float(held.bias.high))),
        )
        operations = tuple(new if each is op else each for each in program.operations)
        program = Program(program.input, operations, program.result, program.output)
    return program
