"""TFLite files, against LiteRT's reference kernels."""

import contextlib

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st
from refusals import refusal
from tflite_files import NONE, RELU, RELU6, RELU_N1_TO_1, TfliteFile, litert

import netlathe
from netlathe.gen.graph.int8_ports import port_formats
from netlathe.gen.importers import load_model
from netlathe.reference.errors import InputError
from netlathe.reference.ports import Format
from netlathe.sim.check import check_vhdl

EVERY_CODE = np.arange(-128, 128)[:, None]
GRIDS = st.tuples(st.floats(0.004, 0.1), st.integers(-128, 127))


def random_codes(width, count=200, low=-128):
    return np.random.default_rng(0).integers(low, low + 256, (count, width))


def through(formats, method, values):
    return np.stack([getattr(f, method)(x) for f, x in zip(formats.values(), values.T, strict=True)], axis=1)


def assert_codes_match(path, codes):
    """The float graph gives LiteRT's codes."""
    model = load_model(path)
    inputs, outputs = port_formats(model)
    scores = model.scores(through(inputs, "decode", codes))
    np.testing.assert_allclose(scores, through(outputs, "decode", litert(path, codes)), atol=1e-9)


def assert_core_matches(path, codes, tmp_path, **options):
    """The integer program gives LiteRT's codes, with no data."""
    design = netlathe.generate(path, output=tmp_path / "core", **options)
    np.testing.assert_array_equal(design.program.run(codes), litert(path, codes))
    return design


def assert_numbers_match(path, tolerance=2e-5):
    model = load_model(path)
    rows = np.random.default_rng(0).normal(size=(100, len(model.columns))).astype("f").astype(float)
    np.testing.assert_allclose(model.scores(rows), litert(path, rows), atol=tolerance, rtol=tolerance)
    return model


def binary(file, kind, a, b, grid=None, fused=None):
    options = kind.title().replace("_", "") if fused is not None else None
    return file.add(kind, [a, b], grid, options, **({"fusedActivationFunction": fused} if options else {}))


def joined(file, *parts):
    shape = (1, sum(file.shape(part)[1] for part in parts))
    return file.add("CONCATENATION", list(parts), file.grid(parts[0]), "Concatenation", shape, axis=-1)


def reduced(file, kind, x, grid=None):
    return file.add(kind, [x, file.constant([1])], grid, "Reducer", (1, 1), keepDims=True)


def branching(file, quantised):
    """Two inputs, a residual sum, a gate, a convolution that is dense, and two heads."""

    def grid(scale, zero):
        return (scale, zero) if quantised else None

    a, b = file.input((1, 3), grid(0.02, 5), name="a"), file.input((1, 1), grid(0.02, 5), name="b")
    x = joined(file, a, b)
    h = file.dense(x, 4, grid(0.015, -128), RELU6, name="net/first/MatMul;net/first/Relu")
    h = binary(file, "ADD", h, x, grid(0.031, -50), NONE)
    gate = file.add("LOGISTIC", [file.dense(h, 4, grid(0.04, 0), channels=False)], grid(1 / 256, -128))
    h = file.reshape(binary(file, "MUL", h, gate, grid(0.02, -30), NONE), 1, 2, 1, 2)
    h = file.convolution(h, 3, (2, 1), grid(0.03, -128), RELU)
    h = file.reshape(file.convolution(h, 3, (1, 1), grid(0.025, 11)), 1, 3)
    actor = file.add("TANH", [file.dense(h, 2, grid(0.02, 3))], grid(1 / 128, 0), name="actor")
    return actor, file.dense(h, 1, grid(0.007, -9), RELU_N1_TO_1, name="critic")


def test_float_graph_matches_and_keeps_names(tmp_path):
    file = TfliteFile()
    model = assert_numbers_match(file.save(tmp_path / "net.tflite", *branching(file, False)))
    assert model.node("first").weights.shape == (4, 4)
    rows = np.random.default_rng(1).normal(size=(500, 4))
    check_vhdl(netlathe.generate(tmp_path / "net.tflite", data=rows, output=tmp_path / "core"))


@pytest.mark.parametrize("arch", ["parallel", "folded"])
def test_int8_graph_gives_the_same_codes_in_hardware(tmp_path, arch):
    file = TfliteFile()
    path, codes = file.save(tmp_path / "net.tflite", *branching(file, True)), random_codes(4, 2000)
    assert_codes_match(path, codes)
    design = assert_core_matches(path, codes, tmp_path, arch=arch)
    check_vhdl(design, codes[:30])
    scale = float(np.float32(0.02))
    assert {
        str(Format(bits=f.bits, signed=f.signed, scale=f.scale, offset=f.offset))
        for f in design.program.input.fields
    } == {f"s8,{scale!r},{-5 * scale!r}"}


def test_one_head_is_built_alone(tmp_path):
    file = TfliteFile()
    path, codes = file.save(tmp_path / "net.tflite", *branching(file, True)), random_codes(4)
    design = netlathe.generate(path, outputs="critic", output=tmp_path / "core")
    np.testing.assert_array_equal(design.program.run(codes), litert(path, codes)[:, 2:])


UNARY = (
    "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 TANH LOGISTIC ELU EXP GELU HARD_SWISH ABS LEAKY_RELU PRELU".split()
)
POSITIVE = ["LOG", "SQRT", "RSQRT"]


def unary(file, kind, x, grid=None):
    if kind == "PRELU":
        slopes = np.array([-60, 100, 3])[: file.shape(x)[-1]]
        slopes = file.constant(slopes, "int8", (0.004, 7)) if grid else file.constant(slopes / 99, "float32")
        return file.add(kind, [x, slopes], grid)
    settings = {
        "LEAKY_RELU": {"options": "LeakyRelu", "alpha": 0.15},
        "GELU": {"options": "Gelu", "approximate": True},
    }
    return file.add(kind, [x], grid, **settings.get(kind, {}))


@pytest.mark.parametrize("kind", [*UNARY, *POSITIVE, "NEG", "SQUARE", "SIN", "COS", "LOG_SOFTMAX"])
def test_float_function(tmp_path, kind):
    file = TfliteFile()
    x = file.input((1, 3))
    x = file.add("EXP", [x]) if kind in POSITIVE else x
    assert_numbers_match(file.save(tmp_path / "net.tflite", unary(file, kind, x)))


@pytest.mark.parametrize("kind", [*UNARY, *POSITIVE, "QUANTIZE"])
@settings(max_examples=6)
@given(before=GRIDS, after=GRIDS)
def test_int8_function_on_every_code(tmp_path_factory, kind, before, after):
    file = TfliteFile()
    x = file.input((1, 3), (before[0], -128) if kind in POSITIVE else before)
    y = unary(file, kind, x, (1 / 256, -128) if kind == "LOGISTIC" else after)
    assert_codes_match(file.save(tmp_path_factory.getbasetemp() / "unary.tflite", y), EVERY_CODE.repeat(3, 1))


BINARY = ["ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM"]


@pytest.mark.parametrize("kind", [*BINARY, "DIV"])
def test_float_arithmetic(tmp_path, kind):
    file = TfliteFile()
    a, b = file.input((1, 3)), file.add("EXP", [file.input((1, 1))])
    constant, fused = file.constant([0.5, -2, 1], "float32"), RELU if len(kind) == 3 else None
    pairs = [(a, b), (a, constant), (constant, b)]
    assert_numbers_match(
        file.save(tmp_path / "net.tflite", *(binary(file, kind, *p, None, fused) for p in pairs))
    )


def int8_arithmetic(path, kind, first, second, result):
    if kind in ("MAXIMUM", "MINIMUM"):
        second = result = first
    file = TfliteFile()
    a, b = file.input((1, 2), first), file.input((1, 2), second)
    constant = file.constant([[-70, 101]], "int8", second)
    pairs, fused = [(a, b), (a, constant), (constant, a)], NONE if len(kind) == 3 else None
    return file.save(path, *(binary(file, kind, *pair, result, fused) for pair in pairs))


@pytest.mark.parametrize("kind", BINARY)
@settings(max_examples=5)
@given(GRIDS, GRIDS, GRIDS)
def test_int8_arithmetic(tmp_path_factory, kind, first, second, result):
    path = int8_arithmetic(tmp_path_factory.getbasetemp() / "binary.tflite", kind, first, second, result)
    assert_codes_match(path, random_codes(4, 500))


@pytest.mark.parametrize("kind", BINARY)
@pytest.mark.parametrize("scales", [(0.031, 0.017, 0.04), (0.25, 0.25, 0.5)], ids=["plain", "ties"])
def test_int8_arithmetic_is_built_exactly(tmp_path, kind, scales):
    path = int8_arithmetic(tmp_path / "net.tflite", kind, *zip(scales, (3, -20, -7), strict=True))
    assert_core_matches(path, random_codes(4, 2000), tmp_path)


@pytest.mark.parametrize("kind", ["MEAN", "SUM"])
@settings(max_examples=10)
@given(st.integers(1, 7), GRIDS, GRIDS)
def test_int8_reduction(tmp_path_factory, kind, width, before, after):
    file = TfliteFile()
    y = reduced(file, kind, file.input((1, width), before), after)
    assert_codes_match(file.save(tmp_path_factory.getbasetemp() / "sum.tflite", y), random_codes(width, 500))


@pytest.mark.parametrize("kind", ["float32", "uint8"])
def test_ends_of_another_type(tmp_path, kind):
    file, grids = TfliteFile(), [(0.02, 128), (0.05, 131)] if kind == "uint8" else [None, None]
    x = file.add("QUANTIZE", [file.input((1, 3), grids[0], kind=kind)], (0.02, 0))
    y = file.add("QUANTIZE" if grids[1] else "DEQUANTIZE", [file.dense(x, 2, (0.05, 3))], grids[1], kind=kind)
    path = file.save(tmp_path / "net.tflite", y)
    if kind == "uint8":
        design = assert_core_matches(path, random_codes(3, low=0), tmp_path)
    else:
        design = netlathe.generate(path, output=tmp_path / "core")
        program, rows = design.program, np.random.default_rng(0).normal(0, 1.5, (300, 3))
        np.testing.assert_allclose(
            program.output.decode(program.run(program.input.encode(rows))), litert(path, rows), atol=1e-6
        )
    fields = design.program.input.fields + design.program.output.fields
    assert {(field.bits, field.signed) for field in fields} == {(8, kind != "uint8")}


def test_float_function_between_quantisers_is_a_table(tmp_path):
    """This is how the converter writes Mish, for which LiteRT has no kernel."""
    file = TfliteFile()
    x = file.add("DEQUANTIZE", [file.dense(file.input((1, 2), (0.02, 0)), 3, (0.05, 9))])
    soft = file.add(
        "LOG", [binary(file, "ADD", file.add("EXP", [x]), file.constant(1, "float32"), None, NONE)]
    )
    y = file.add("QUANTIZE", [binary(file, "MUL", x, file.add("TANH", [soft]), None, NONE)], (0.02, -110))
    assert_core_matches(file.save(tmp_path / "net.tflite", y), random_codes(2, 1000), tmp_path)


@pytest.mark.parametrize("quantised", [False, True])
def test_autoencoder_with_a_threshold(tmp_path, quantised):
    file = TfliteFile()
    grids = [(0.02, 0), (0.02, -128), (0.02, 4), (0.05, -128), (0.03, -128)] if quantised else [None] * 5
    x = file.input((1, 5), grids[0])
    rebuilt = file.dense(file.dense(x, 2, grids[1], RELU), 5, grids[2])
    error = reduced(file, "MEAN", binary(file, "SQUARED_DIFFERENCE", rebuilt, x, grids[3]), grids[4])
    level = file.constant([127], "int8", (0.01, -128)) if quantised else file.constant([1.5], "float32")
    path = file.save(tmp_path / "net.tflite", file.add("GREATER", [error, level], kind="bool"))
    model, rows = (
        load_model(path),
        random_codes(5, 400) if quantised else np.random.default_rng(0).normal(size=(400, 5)),
    )
    wanted = litert(path, rows)[:, 0]
    assert 0.1 < wanted.mean() < 0.9
    np.testing.assert_array_equal(model.classes(rows * (0.02 if quantised else 1)), wanted)
    if quantised:
        assert_core_matches(path, rows, tmp_path)


def test_int8_classifier_picks_the_greatest_logit(tmp_path):
    file, codes = TfliteFile(), random_codes(4, 1000)
    logits = file.dense(file.dense(file.input((1, 4), (0.02, 0)), 6, (0.03, -128), RELU), 3, (0.06, 10))
    wanted = litert(file.save(tmp_path / "logits.tflite", logits), codes).argmax(axis=1)
    shares = file.add("SOFTMAX", [logits], (1 / 256, -128), "Softmax", beta=0.5)
    path = file.save(tmp_path / "net.tflite", file.add("DEQUANTIZE", [shares]))
    np.testing.assert_allclose(
        load_model(path).scores(codes * 0.02), litert(path, codes), atol=1 / 256 + 1e-6
    )
    design = netlathe.generate(path, output=tmp_path / "core")
    np.testing.assert_array_equal(design.program.run(codes)[:, 0], wanted)
    program = netlathe.generate(path, scores=True, output=tmp_path / "scores").program
    np.testing.assert_array_equal(program.run(codes)[:, 0], wanted)
    errors = program.output.decode(program.run(codes))[:, 1:] - load_model(path).scores(codes * 0.02)
    assert np.sqrt((errors**2).mean(axis=0)).max() <= 0.005


def test_int8_sigmoid_decides_at_one_half(tmp_path):
    file, codes = TfliteFile(), random_codes(3, 1000)
    logit = file.dense(file.input((1, 3), (0.02, 0)), 1, (0.05, 3))
    path = file.save(tmp_path / "net.tflite", file.add("LOGISTIC", [logit], (1 / 256, -128)))
    check_vhdl(assert_core_matches(path, codes, tmp_path))
    design = netlathe.generate(path, task="classify", output=tmp_path / "classifier")
    np.testing.assert_array_equal(design.program.run(codes), litert(path, codes) > 0)


@pytest.mark.parametrize(("stored", "tolerance"), [("float16", 2e-5), ("int8", 0.03)])
def test_compressed_weights(tmp_path, stored, tolerance):
    """With int8 weights alone, LiteRT also rounds each sample to a scale of its own."""
    file = TfliteFile()
    x, weights = file.input((1, 8)), file.random.integers(-127, 128, (3, 8))
    if stored == "int8":
        weights = file.constant(weights, "int8", ([0.002, 0.004, 0.001], 0))
    else:
        weights = file.add("DEQUANTIZE", [file.constant(weights / 300, "float16")])
    y = file.add("FULLY_CONNECTED", [x, weights, -1], None, "FullyConnected", (1, 3))
    assert not assert_numbers_match(file.save(tmp_path / "net.tflite", y), tolerance).is_quantised


@pytest.mark.parametrize("grid", [None, (0.03, 6)])
def test_shapes_and_other_products(tmp_path, grid):
    file = TfliteFile()
    x = file.input((1, 2, 3), grid)
    sizes = file.add("SHAPE", [x], None, "Shape", (3,), "int32", outType=schema.TensorType.INT32)
    ends = [file.constant([n]) for n in (0, 1, 1)]
    batch = file.add("STRIDED_SLICE", [sizes, *ends], None, "StridedSlice", (), "int32", shrinkAxisMask=1)
    flat = file.add("PACK", [batch, file.constant(-1)], None, "Pack", (2,), "int32", valuesCount=2)
    turned = file.add("TRANSPOSE", [x, file.constant([0, 2, 1])], grid, shape=(1, 3, 2))
    weights = file.weights(x, (2, 2), grid, channels=False)[0]
    product = file.add("BATCH_MATMUL", [turned, weights], grid, "BatchMatMul", (1, 3, 2), adjY=True)
    picture = file.add("EXPAND_DIMS", [x, file.constant(1)], grid, shape=(1, 1, 2, 3))
    settings = {"padding": 1, "strideW": 1, "strideH": 1, "depthMultiplier": 2}
    operands = [picture, *file.weights(x, (1, 1, 2, 6), grid, axis=3)]
    depthwise = file.add("DEPTHWISE_CONV_2D", operands, grid, "DepthwiseConv2D", (1, 1, 1, 6), **settings)
    results = [
        file.add("RESHAPE", [product, flat], grid, shape=(1, 6)),
        file.add("SQUEEZE", [depthwise], grid, "Squeeze", (1, 6), squeezeDims=[1, 2]),
        file.add(
            "SLICE", [turned, file.constant([0, 1, 0]), file.constant([1, -1, 1])], grid, shape=(1, 2, 1)
        ),
        file.add("GATHER", [x, file.constant([2, 0])], grid, "Gather", (1, 2, 2), axis=2),
    ]
    path = file.save(tmp_path / "net.tflite", *results)
    assert_core_matches(path, random_codes(6), tmp_path) if grid else assert_numbers_match(path)


def test_fixed_batch_is_one_sample(tmp_path):
    file, rows = TfliteFile(), np.random.default_rng(0).normal(size=(4, 6))
    path = file.save(tmp_path / "net.tflite", file.dense(file.reshape(file.input((4, 2, 3)), 4, 6), 2))
    np.testing.assert_allclose(
        load_model(path).scores(rows).ravel(), litert(path, [rows.ravel()])[0], atol=1e-5
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda f, x: f.add("CUMSUM", [x]), "the operator CUMSUM is not supported"),
        (lambda f, x: f.add("BATCH_MATMUL", [x, x]), "is computed from the sample"),
        (lambda f, x: f.add("QUANTIZE", [x], (0.1, 0), kind="int16"), "16-bit"),
        (lambda f, x: f.add("QUANTIZE", [x], (0.0, 0)), "is not a positive number"),
        (lambda f, x: f.add("RELU", [f.tensor((1, 2))]), "is read before it is made"),
        (lambda f, x: f.add("ADD", [x, f.constant([np.nan], "float32")]), "holds nan"),
        (lambda f, x: f.add("RELU", [f.input((1, 10**9))]), "inputs"),
    ],
)
def test_refusal_names_its_cause(tmp_path, build, message):
    file = TfliteFile()
    assert message in refusal(file.save(tmp_path / "net.tflite", build(file, file.input((1, 3, 3, 2)))))


@pytest.fixture(scope="module")
def whole_file(tmp_path_factory):
    file = TfliteFile()
    return file.save(tmp_path_factory.mktemp("tflite") / "whole.tflite", *branching(file, True))


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.97])
def test_cut_file_is_refused(whole_file, tmp_path, share):
    data = whole_file.read_bytes()
    (tmp_path / "cut.tflite").write_bytes(data[: int(share * len(data))])
    assert ("cut short" if share else "not a TFLite model") in refusal(tmp_path / "cut.tflite")


@settings(max_examples=150)
@given(st.data())
def test_damaged_file_gives_no_traceback(whole_file, data):
    content = bytearray(whole_file.read_bytes())
    for _ in range(3):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    path = whole_file.with_name("damaged.tflite")
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        model = load_model(path)
        assert np.isfinite(model.scores(np.zeros((1, len(model.columns))))).all()


def test_hello_world(shared, tmp_path):
    assert_numbers_match(shared / "samples/field/hello_world_float.tflite")
    check_vhdl(
        assert_core_matches(shared / "samples/field/hello_world_int8.tflite", EVERY_CODE, tmp_path),
        EVERY_CODE,
    )


def test_anomaly_detector(shared):
    assert_codes_match(shared / "samples/field/ad01_int8.tflite", random_codes(640, 100))
