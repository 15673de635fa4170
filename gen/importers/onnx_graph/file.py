"""Read an ONNX file into plain nodes and NumPy constants, within the size limits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import inliner
from onnx.checker import ValidationError
from onnx.external_data_helper import load_external_data_for_tensor

from netlathe.gen.importers.limits import MAX_FILE_BYTES, MAX_NODES
from netlathe.gen.importers.pruning import needed_for
from netlathe.gen.importers.refusal import REEXPORT, Refusal, check_size
from netlathe.gen.importers.tracing.forms import Constant

_COPY_AGAIN = "Copy or export the model again."


@dataclass(frozen=True)
class Node:
    name: str
    operator: str  # with its domain, unless that is one of ONNX's own
    place: str  # for messages
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    proto: onnx.NodeProto


@dataclass(frozen=True)
class Graph:
    opsets: dict[str, int]  # by domain
    inputs: list[onnx.ValueInfoProto]
    constants: dict[str, Constant]
    nodes: list[Node]  # only those that an output depends on
    outputs: list[str]
    initializers: list[onnx.TensorProto]  # the constants, in their own types

    @property
    def opset(self) -> int:
        return self.opsets.get("", self.opsets.get("ai.onnx", 1))

    @property
    def has_halves(self) -> bool:
        """Whether any of it is computed in 16-bit floats."""
        kinds = [each.data_type for each in self.initializers]
        kinds += [each.type.tensor_type.elem_type for each in self.inputs]
        kinds += [node.attributes.get("to", 0) for node in self.nodes if node.operator == "Cast"]
        return onnx.TensorProto.FLOAT16 in kinds or onnx.TensorProto.BFLOAT16 in kinds

    @property
    def texts(self) -> set[str]:
        """The labels that it holds as text."""
        found = [each for node in self.nodes for each in node.attributes.get("classlabels_strings", ())]
        found += [
            each for values in self.constants.values() if values.dtype.kind in "OSU" for each in values.flat
        ]
        return {each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in found}

    def giving(self, outputs: list[str]) -> "Graph":
        nodes = needed_for(self.nodes, outputs, lambda node: (node.inputs, node.outputs))
        return replace(self, nodes=nodes, outputs=outputs)


def parse(path: Path) -> onnx.ModelProto:
    try:
        size = path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise Refusal(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB", "Use a smaller model.")
        if size == 0:
            raise Refusal("the file is empty", _COPY_AGAIN)
        return onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise Refusal(f"cannot read the file ({error.strerror})", "Check its permissions.") from error
    except DecodeError as error:
        raise Refusal("the file is cut short, or is not an ONNX model", _COPY_AGAIN) from error


def read_graph(proto: onnx.ModelProto, folder: Path | None) -> Graph:
    """`folder` is where external data may lie."""
    if not proto.graph.output or not proto.opset_import:
        raise Refusal("the model is cut short: it has no outputs or no operator set", _COPY_AGAIN)
    graph = _inlined(proto).graph
    initialised = {tensor.name for tensor in graph.initializer}  # old exporters list them as inputs too
    inputs = [each for each in graph.input if each.name not in initialised]
    outputs = _varying_outputs(graph)
    live = needed_for(list(enumerate(graph.node, 1)), outputs, lambda each: (each[1].input, each[1].output))
    needed = {*outputs, *(name for _, node in live for name in node.input)}
    tensors = [tensor for tensor in graph.initializer if tensor.name in needed]
    inline = [attribute.t for _, node in live for attribute in node.attribute if attribute.HasField("t")]
    check_size(sum(abs(math.prod(tensor.dims)) for tensor in tensors + inline))
    return Graph(
        opsets={each.domain: each.version for each in proto.opset_import},
        inputs=inputs,
        constants={tensor.name: _read_tensor(tensor, folder) for tensor in tensors},
        nodes=[_read_node(number, node, folder) for number, node in live],
        outputs=outputs,
        initializers=tensors,
    )


def _varying_outputs(graph: onnx.GraphProto) -> list[str]:
    """Leave out constant outputs, such as a list of the classes."""
    fixed = {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if fixed.issuperset(filter(None, node.input)) and not any(
            each.HasField("g") for each in node.attribute
        ):
            fixed.update(node.output)
    names = [output.name for output in graph.output]
    return [name for name in names if name not in fixed] or names


def _inlined(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Expand local functions, after counting what they would expand to."""
    bodies = {(each.domain, each.name, each.overload): each.node for each in proto.functions}
    calls = {key: _callees(body) for key, body in bodies.items()}
    sizes: dict[tuple[str, str, str], int] = {}
    try:
        for key in TopologicalSorter(calls).static_order():
            sizes[key] = sum(sizes[callee] for callee in calls[key]) if key in calls else 1
    except CycleError as error:
        raise Refusal("a local function calls itself", REEXPORT) from error
    if sum(sizes.get(callee, 1) for callee in _callees(proto.graph.node)) > MAX_NODES:
        raise Refusal(f"the graph has more than the limit of {MAX_NODES:,} nodes", "Use a smaller model.")
    try:
        return inliner.inline_local_functions(proto) if bodies else proto
    except (ValidationError, RuntimeError, ValueError) as error:
        raise Refusal(f"its local functions cannot be expanded ({error})", REEXPORT) from error


def _callees(nodes: Iterable[onnx.NodeProto]) -> list[tuple[str, str, str]]:
    callees = []
    for node in nodes:
        callees.append((node.domain, node.op_type, node.overload))
        for attribute in node.attribute:
            callees += _callees(attribute.g.node)
    return callees


def _read_node(number: int, node: onnx.NodeProto, folder: Path | None) -> Node:
    standard = node.domain in ("", "ai.onnx", "ai.onnx.ml")
    operator = str(node.op_type) if standard else f"{node.domain}.{node.op_type}"
    place = f'node "{node.name}" ({operator})' if node.name else f"node {number} ({operator})"
    try:
        attributes = {
            each.name: _read_tensor(each.t, folder)
            if each.HasField("t")
            else onnx.helper.get_attribute_value(each)
            for each in node.attribute
        }
    except ValueError as error:
        raise Refusal("an attribute is damaged", _COPY_AGAIN, place) from error
    return Node(str(node.name), operator, place, tuple(node.input), tuple(node.output), attributes, node)


def _read_tensor(tensor: onnx.TensorProto, folder: Path | None) -> Constant:
    place = f'tensor "{tensor.name}"'
    try:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            _check_external(tensor, folder)
            load_external_data_for_tensor(tensor, str(folder))
            tensor.data_location = onnx.TensorProto.DEFAULT
        values = onnx.numpy_helper.to_array(tensor)
    except Refusal as refusal:
        raise refusal.at(place) from None
    except (ValidationError, OSError, ValueError, TypeError, KeyError) as error:
        raise Refusal(f"its data is cut short or unreadable ({error})", _COPY_AGAIN, place) from error
    return values if values.dtype.kind in "biuOSU" else values.astype(np.float64)


def _check_external(tensor: onnx.TensorProto, folder: Path | None) -> None:
    location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
    if folder is None:
        raise Refusal(
            f'its data is in "{location}", which was not loaded', "Pass the .onnx file's path instead."
        )
    path = (folder / location).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise Refusal(
            f'its data file "{location}" is outside the model\'s folder',
            "Export the model again, with its data inside the file or beside it.",
        )
    if not path.is_file():
        raise Refusal(f'its data file "{location}" is missing', "Copy that file into the model's folder.")
