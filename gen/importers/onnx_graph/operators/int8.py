"""ONNX's integer forms. Each fused operator is its float one, between dequantisers and a quantiser."""

import numpy as np
from onnx import helper

from netlathe.gen.importers.onnx_graph.file import Graph
from netlathe.gen.importers.onnx_graph.operators.call import Call, Kind, operator
from netlathe.gen.importers.onnx_graph.operators.classifiers import softmax_on_axis
from netlathe.gen.importers.onnx_graph.operators.linear import product, transposed
from netlathe.gen.importers.onnx_graph.operators.windows import by_channel, convolution_of, pooling_of
from netlathe.gen.importers.refusal import REEXPORT, Refusal
from netlathe.gen.importers.tracing.elementwise import elementwise
from netlathe.gen.importers.tracing.forms import Constant, Forms, Value, concatenated
from netlathe.gen.importers.tracing.functions import Tensor
from netlathe.gen.importers.tracing.quantisers import Quantiser
from netlathe.gen.importers.tracing.streamed import Streamed
from netlathe.reference.models.activations import Activation

_MS = "com.microsoft."
_QUANTISE, _DEQUANTISE = ((name, _MS + name) for name in ("QuantizeLinear", "DequantizeLinear"))
_JOINS = {_MS + "QLinearAdd": "add", _MS + "QLinearMul": "multiply"}
_CURVES = (_MS + "QLinearSigmoid", _MS + "QLinearLeakyRelu", _MS + "QLinearSoftmax")
_POOLS = (_MS + "QLinearAveragePool", _MS + "QLinearGlobalAveragePool")
# Which input is the scale of each operator's result. Its zero point is the next.
_RESULT_SCALE = {
    **dict.fromkeys(_QUANTISE, 1),
    **dict.fromkeys([*_JOINS, "QLinearMatMul", "QLinearConv"], 6),
    **dict.fromkeys([*_CURVES, *_POOLS], 3),
    _MS + "QGemm": 7,
    _MS + "QLinearConcat": 0,
}
OPERATORS = frozenset([*_RESULT_SCALE, *_DEQUANTISE, "MatMulInteger", "ConvInteger"])


def is_used(graph: Graph) -> bool:
    """Whether the graph rounds or takes codes, rather than only storing its weights as integers."""
    inputs = {each.name for each in graph.inputs}
    return any(
        node.operator in _RESULT_SCALE or (node.operator in OPERATORS and inputs.intersection(node.inputs))
        for node in graph.nodes
    )


def as_codes(values: Forms, kind: Kind) -> Forms:
    """An input of 8-bit integers, marked as that so that its port keeps the format."""
    if kind not in (np.int8, np.uint8):
        return values
    return Quantiser(1.0, np.iinfo(kind).min, np.iinfo(kind).max, 1.0).of_traced(values)


def result_kind(call: Call) -> Kind:
    kind = call.node.operator
    if kind in ("MatMulInteger", "ConvInteger"):
        return np.dtype(np.int32)
    if kind in _DEQUANTISE or not call.has(_RESULT_SCALE[kind]):
        return np.dtype(np.float64)
    if call.has(_RESULT_SCALE[kind] + 1):
        return call.kind(_RESULT_SCALE[kind] + 1)
    if kind not in _QUANTISE:
        return call.kind(0)
    named = call.attribute("output_dtype")
    return helper.tensor_dtype_to_np_dtype(named) if named else np.dtype(np.uint8)


def _grid(call: Call, index: int, shape: tuple[int, ...], axis: int) -> tuple[Constant, Constant]:
    """The scale at this input and the zero point after it, for a tensor whose channels lie along `axis`."""
    scale = call.constant(index)
    zero = call.constant(index + 1).astype(np.float64) if call.has(index + 1) else np.zeros(())
    if (scale <= 0).any():
        raise Refusal("its scale is not positive", REEXPORT)

    def spread(numbers: Constant) -> Constant:
        if numbers.size == 1:
            return numbers.reshape(())
        if block := call.attribute("block_size"):
            return np.asarray(numbers.take(np.arange(shape[axis]) // block, axis))
        return numbers.reshape(-1, *[1] * (len(shape) - 1 - range(len(shape))[axis]))

    return spread(scale), spread(zero)


def _dequantised(call: Call, index: int, axis: int = -1) -> Tensor:
    codes = call.tensor(index)
    scale, zero = _grid(call, index + 1, codes.shape, axis)
    return codes.plus(-zero).scaled(scale) if isinstance(codes, Forms) else np.asarray((codes - zero) * scale)


def _real(call: Call) -> Forms:
    """The first input, which must be traced."""
    scale, zero = _grid(call, 1, call.traced(0).shape, 1)
    return call.traced(0).plus(-zero).scaled(scale)


def _quantised(call: Call, values: Tensor, axis: int = -1) -> Tensor:
    kind = result_kind(call)
    if kind.kind not in "iu":
        raise Refusal(
            "it quantises to other than 8- or 16-bit integers", "Quantise the model to int8 or uint8."
        )
    scale, zero = _grid(call, _RESULT_SCALE[call.node.operator], values.shape, axis)
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    if np.ptp(zero):
        if isinstance(values, Forms):
            raise Refusal(
                "its zero point differs between channels", "Quantise activations with one zero point."
            )
        codes = Quantiser(scale, -np.inf, np.inf, 1.0).of_constant(values) + zero
        return np.asarray(np.clip(codes, low, high), dtype=kind)
    # The zero point is added after the rounding, so an odd one must not change which way a tie goes. Only a
    # scale that is a power of two makes ties; an input's belong to its port.
    on_port = (
        isinstance(values, Forms)
        and (values.lanes if isinstance(values, Streamed) else values).picked_inputs()
    )
    odd = float(zero.flat[0] % 2) if (np.frexp(scale)[0] == 0.5).all() and not on_port else 0.0
    quantiser = Quantiser(scale, low - odd, high - odd, 1.0, odd, zero.flat[0] - odd)
    return (
        quantiser.of_traced(values)
        if isinstance(values, Forms)
        else quantiser.of_constant(values).astype(kind)
    )


@operator(*_QUANTISE)
def quantize_linear(call: Call) -> Value:
    return _quantised(call, call.tensor(0), call.attribute("axis", 1))


@operator(*_DEQUANTISE)
def dequantize_linear(call: Call) -> Value:
    return _dequantised(call, 0, call.attribute("axis", 1))


@operator("QLinearMatMul")
def quantised_matmul(call: Call) -> Value:
    return _quantised(call, product(call, _dequantised(call, 0, -2), _dequantised(call, 3)))


@operator("MatMulInteger")
def integer_matmul(call: Call) -> Value:
    left, right = (
        elementwise(
            "subtract", call.tensor(n), call.constant(n + 2) * 1.0 if call.has(n + 2) else np.zeros(())
        )
        for n in (0, 1)
    )
    return product(call, left, right)


@operator(_MS + "QGemm")
def quantised_gemm(call: Call) -> Value:
    flips = [bool(call.attribute(name)) for name in ("transA", "transB")]
    operands = _dequantised(call, 0), _dequantised(call, 3, 0 if flips[1] else 1)
    sums = product(
        call, *(transposed(each) if flip else each for each, flip in zip(operands, flips, strict=True))
    )
    if call.has(6):  # in the units of the integer sums
        sums = elementwise("add", sums, call.constant(6) * call.constant(1) * call.constant(4))
    sums = elementwise("multiply", sums, np.asarray(call.attribute("alpha", 1.0)))
    return _quantised(call, sums) if call.has(7) else sums


@operator(*_JOINS)
def quantised_join(call: Call) -> Value:
    return _quantised(
        call, elementwise(_JOINS[call.node.operator], _dequantised(call, 0), _dequantised(call, 3))
    )


@operator(*_CURVES)
def quantised_curve(call: Call) -> Value:
    values = _real(call)
    if call.node.operator.endswith("Softmax"):
        return _quantised(call, softmax_on_axis(call, values, call.attribute("opset", 13)))
    leaky = Activation("leaky_relu", call.attribute("alpha", 0.01))
    return _quantised(
        call, values.activated(leaky if call.node.operator.endswith("Relu") else Activation("sigmoid"))
    )


@operator(_MS + "QLinearConcat")
def quantised_concat(call: Call) -> Value:
    parts = [_dequantised(call, index) for index in range(2, len(call.operands), 3)]
    return _quantised(call, concatenated(parts, call.attribute("axis", 1)))


@operator("QLinearConv")
def quantised_convolution(call: Call) -> Value:
    scale, zero = _grid(call, 4, call.constant(3).shape, 0)
    sums = convolution_of(call, _real(call), (call.constant(3) - zero) * scale, str(call.node.inputs[3]))
    if call.has(8):  # in the units of the integer sums
        sums = sums.plus(by_channel(call.constant(8) * call.constant(1) * call.constant(4), sums))
    return _quantised(call, sums)


@operator("ConvInteger")
def integer_convolution(call: Call) -> Value:
    zero, kernel_zero = (call.constant(n) * 1.0 if call.has(n) else np.zeros(()) for n in (2, 3))
    kernel = (call.constant(1).T - kernel_zero).T
    return convolution_of(call, call.traced(0).plus(-zero), kernel, str(call.node.inputs[1]))


@operator(*_POOLS)
def quantised_pooling(call: Call) -> Value:
    if not call.attribute("channels_last"):
        return _quantised(call, pooling_of(call, _real(call), "mean"))
    means = pooling_of(call, _real(call).moved(lambda places: np.moveaxis(places, -1, 1)), "mean")
    return _quantised(call, means.moved(lambda places: np.moveaxis(places, 1, -1)))
