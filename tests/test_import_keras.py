"""Keras and QKeras files, against what Keras itself answered."""

import contextlib
import json
import shutil
import zipfile

import h5py
import numpy as np
import pytest
from framework_rows import RECORDED, recorded, seeded_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from refusals import refusal

import netlathe
from netlathe.gen.importers import import_model, load_model
from netlathe.gen.importers.limits import MAX_FILE_BYTES
from netlathe.reference.errors import InputError
from netlathe.sim.check import check_vhdl

FILES = [
    *(
        f"keras{n}_{name}"
        for n in (2, 3)
        for name in ("chain.keras", "chain.h5", "chain.json", "functional.keras")
    ),
    *(f"qkeras_{name}" for name in ("fixed.h5", "binary.h5", "curves.h5", "float_ends.keras")),
    *(f"keras3_{name}.keras" for name in ("joins", "curves", "operations", "windows")),
    *(f"keras3_{name}.h5" for name in ("joins", "windows", "recurrent")),
    *(
        f"keras3_{name}.keras"
        for name in "signal picture channels_first recurrent sequence stateful passing".split()
    ),
]
SAMPLES = [
    "keras/KERAS_3layer.json",
    "keras/KERAS_3layer_batch_norm.json",
    "keras/cartpole.keras",
    "field/controller_single_pendulum.h5",
    *(f"field/{name}.json" for name in ("KERAS_conv1d_small", "KERAS_conv2d_model", "qkeras_mnist_cnn")),
    *(f"field/{name}.h5" for name in ("model_gru", "str_ww_ref_model")),
]


def assert_matches(path, name=None):
    model = load_model(path)
    np.testing.assert_allclose(
        model.scores(seeded_rows(len(model.columns))), recorded(name or path.stem), atol=1e-5, rtol=1e-5
    )
    return model


def changed(name, folder, change):
    """A copy of an archive, after `change(its layers' entries)`."""
    with zipfile.ZipFile(RECORDED / name) as source, zipfile.ZipFile(folder / name, "w") as copy:
        config = json.loads(source.read("config.json"))
        change(config["config"]["layers"])
        copy.writestr("config.json", json.dumps(config))
        copy.writestr("model.weights.h5", source.read("model.weights.h5"))
    return folder / name


@pytest.fixture
def pair(tmp_path):
    """A JSON model, and its weights file."""
    return [
        tmp_path / shutil.copy(RECORDED / f"keras3_chain.{end}", tmp_path) for end in ("json", "weights.h5")
    ]


@pytest.mark.parametrize("name", FILES)
def test_file_matches_keras(name):
    assert assert_matches(RECORDED / name).quantised == name.startswith("q")


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_matches_keras(shared, name):
    assert_matches(shared / "samples" / name)


def test_names_and_classes_are_kept_and_the_core_is_exact(tmp_path):
    model = load_model(RECORDED / "keras3_chain.keras")
    assert [layer.name for layer in model.layers] == ["first", "inner", "last"]
    assert (model.labels, model.tail) == (("0", "1", "2"), "softmax")
    design = netlathe.generate(RECORDED / "keras3_chain.keras", data=seeded_rows(6), output=tmp_path / "core")
    check_vhdl(design)


def test_branching_model_keeps_its_tolerance_in_hardware(tmp_path):
    path, (rows, fresh) = RECORDED / "keras3_joins.keras", np.split(seeded_rows(8, 3000), [2000])
    design = netlathe.generate(path, data=rows, output=tmp_path / "core")
    program, wanted = design.program, load_model(path).scores(fresh)
    errors = program.output.decode(program.run(program.input.encode(fresh))) - wanted
    assert (np.sqrt((errors**2).mean(axis=0)) <= 0.005 * np.ptp(load_model(path).scores(rows), axis=0)).all()
    check_vhdl(design)


def test_heads_are_picked_by_name():
    model = load_model(RECORDED / "keras3_joins.keras", outputs=["mode"])
    np.testing.assert_allclose(model.scores(seeded_rows(8)), recorded("keras3_joins")[:, 3:], atol=1e-5)
    assert model.labels == ("0", "1", "2")


def test_autoencoder_gives_its_error_and_its_flag(tmp_path):
    path, rows, (error, flag) = (
        RECORDED / "keras3_autoencoder.keras",
        seeded_rows(6),
        recorded("keras3_autoencoder").T,
    )
    model = load_model(path)
    assert 0.1 < flag.mean() < 0.9
    np.testing.assert_allclose(model.scores(rows)[:, 0], error, rtol=1e-5)
    np.testing.assert_array_equal(model.classes(rows), flag)
    check_vhdl(netlathe.generate(path, data=rows, output=tmp_path / "core"))


def keras2_file(path, config, weights):
    """An HDF5 file as Keras 2 lays it out. `weights` has each layer's arrays by name, in order."""
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = json.dumps(config)
        root = file.create_group("model_weights")
        root.attrs["layer_names"] = list(weights)
        for layer, arrays in weights.items():
            root.create_group(layer).attrs["weight_names"] = list(arrays)
            for name, array in arrays.items():
                root[layer][name] = array
    return path


def entry(kind, name, *calls, **config):
    return {
        "class_name": kind,
        "name": name,
        "config": {"name": name, **config},
        "inbound_nodes": list(calls),
    }


def function(name, source, kind="TFOpLambda", /, **arguments):
    return entry(kind, name, [*source, arguments], function=name)


KERNEL, BIAS = np.arange(-4.0, 5).reshape(3, 3) / 4, np.array([0.5, -1, 0.25])


def test_keras2_functions_and_inner_models(tmp_path):
    """Keras 2 counts an inner model's calls from 1, and passes a function's other arguments by name."""
    members = [
        entry("InputLayer", "in", batch_input_shape=[None, 3]),
        entry("Dense", "dense", [["in", 0, 0, {}]], units=3),
    ]
    inner = {"layers": members, "input_layers": [["in", 0, 0]], "output_layers": [["dense", 0, 0]]}
    whole, two = {"start": None, "stop": None, "step": None}, {"start": None, "stop": 2, "step": None}
    layers = [
        entry("InputLayer", "x", batch_input_shape=[None, 3]),
        entry("Functional", "inner", [["x", 0, 0, {}]], [["inner", 1, 0, {}]], **inner),
        function("math.subtract", ["inner", 2, 0], y=["x", 0, 0], name=None),
        function("math.abs", ["math.subtract", 0, 0]),
        function(
            "__operators__.getitem",
            ["math.abs", 0, 0],
            "SlicingOpLambda",
            slice_spec={"class_name": "__tuple__", "items": [whole, two]},
        ),
        function("math.reduce_mean", ["__operators__.getitem", 0, 0], axis=1),
        function("math.multiply", ["_CONSTANT_VALUE", -1, 2.0], y=["math.reduce_mean", 0, 0]),
        function("math.greater", ["math.multiply", 0, 0], y=3.01),
    ]
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [["math.multiply", 0, 0], ["math.greater", 0, 0]]}
    weights = {"inner": {"dense/kernel:0": KERNEL, "dense/bias:0": BIAS}}
    model = load_model(
        keras2_file(tmp_path / "net.h5", entry("Functional", "net", layers=layers, **ends), weights)
    )
    rows = seeded_rows(3)
    error = np.abs((rows @ KERNEL + BIAS) @ KERNEL + BIAS - rows)[:, :2].sum(axis=1)
    np.testing.assert_allclose(model.scores(rows)[:, 0], error)
    np.testing.assert_array_equal(model.classes(rows), error > 3.01)


@pytest.mark.parametrize("mask", [np.eye(3), np.full((3, 3), 0.5)], ids=["sound", "unsound"])
def test_pruning_wrapper_applies_its_mask(tmp_path, mask):
    dense = {"class_name": "Dense", "config": {"name": "fc", "units": 3, "activation": "relu"}}
    config = entry(
        "Sequential",
        "net",
        layers=[entry("PruneLowMagnitude", "prune_fc", layer=dense)],
        build_input_shape=[None, 3],
    )
    arrays = {"kernel": KERNEL, "bias": BIAS, "mask": mask, "threshold": 0.3, "pruning_step": 40}
    path = keras2_file(
        tmp_path / "net.h5", config, {"prune_fc": {f"prune_fc/{k}:0": v for k, v in arrays.items()}}
    )
    if mask.max() < 1:
        assert "strip_pruning" in refusal(path)
        return
    model, rows = load_model(path), seeded_rows(3)
    np.testing.assert_allclose(model.scores(rows), np.maximum(rows @ (KERNEL * mask) + BIAS, 0))
    assert model.layers[0].name == "fc"


class Model:
    """Stands in for a live Keras model, which saves itself as a recorded file."""

    __module__, name, input = "keras.src.models.model", "stand-in", None
    path = RECORDED / "keras3_joins.keras"

    def __init__(self, critic_error):
        self.critic_error = critic_error

    def save(self, path):
        shutil.copy(self.path, path)

    def predict_on_batch(self, inputs):
        actor, critic, mode = np.hsplit(load_model(self.path).scores(np.hstack(inputs)), [2, 3])
        return [actor, critic + self.critic_error, mode]


def test_live_model_is_read_as_it_saves_itself_and_compared():
    rows = seeded_rows(8)
    import_model(Model(0)).check(rows)
    np.testing.assert_allclose(load_model(Model(0)).scores(rows), recorded("keras3_joins"), atol=1e-5)
    with pytest.raises(InputError, match='"stand-in": netlathe reads this model differently from Keras'):
        import_model(Model(0.5)).check(rows)


@pytest.mark.parametrize("steps", [50, None])
def test_each_step_of_a_sequence_is_a_sample(tmp_path, steps):
    path = changed(
        "keras3_functional.keras",
        tmp_path,
        lambda layers: layers[0]["config"].update(batch_shape=[None, steps, 4]),
    )
    assert len(assert_matches(path).columns) == 4


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: "layers\\" + name,
        lambda name: f"_layer_checkpoint_dependencies/{name.replace('_1', '_2')}",
    ],
)
def test_other_versions_name_their_groups_differently(pair, rename):
    with h5py.File(pair[1], "r+") as file:
        for name in list(file["layers"]):
            file.move(f"layers/{name}", rename(name))
        del file["layers"]
    assert_matches(pair[0])


@pytest.mark.parametrize(
    ("name", "index", "entry", "config", "message"),
    [
        (
            "keras3_chain",
            1,
            {"class_name": "Lambda"},
            {},
            'layer "rescaling" (Lambda): it is made of Python code',
        ),
        (
            "keras3_chain",
            5,
            {"registered_name": "Mine>Dense"},
            {},
            'layer "first" (Dense): it is made of Python',
        ),
        ("keras2_chain", 5, {"module": "__main__"}, {}, "it is made of Python code"),
        ("keras2_chain", 5, {"class_name": "Attention"}, {}, "it is attention"),
        (
            "keras2_chain",
            5,
            {"class_name": "Bidirectional"},
            {},
            '"first" (Bidirectional): it is bidirectional',
        ),
        ("keras2_chain", 5, {"class_name": "Hashing"}, {}, "the layer Hashing is not supported"),
        ("keras3_recurrent", 1, {}, {"go_backwards": True}, "it runs backwards"),
        ("keras3_recurrent", 1, {}, {"stateful": True}, "it starts 6 steps from a state"),
        ("keras2_chain", 5, {"class_name": "QuantizeWrapperV2"}, {}, "to an int8 .tflite file"),
        ("keras3_windows", 4, {}, {"kernel_size": [2, 1]}, "its saved weights are [3, 1, 2, 3]"),
        ("keras3_autoencoder", 5, {}, {"axis": None}, "it mixes the samples of a batch"),
        ("keras3_autoencoder", 4, {"class_name": "Cumsum"}, {}, "the function ops.cumsum is not supported"),
        ("keras3_autoencoder", 0, {}, {"dtype": "uint8"}, "it computes in an integer type"),
        ("keras2_chain", 5, {}, {"activation": "glu"}, "the activation glu is not supported"),
        ("keras2_chain", 5, {}, {"units": 7}, "it is 6 by 7, but its saved weights are [6, 5]"),
        ("keras2_chain", 5, {}, {"use_bias": True}, "needs 2 arrays of weights (kernel, bias), but 1 are"),
        ("keras2_chain", 0, {}, {"batch_input_shape": [None, None, 3]}, "its input has the shape"),
        ("keras2_functional", 4, {"inbound_nodes": [[["with_tanh", 0, 0, {}]]]}, {}, "in a circle"),
        ("qkeras_float_ends", 5, {}, {"activation": "quantized_ulaw(4)"}, "the quantiser quantized_ulaw"),
        ("qkeras_float_ends", 5, {}, {"activation": "binary(alpha='auto')"}, "other samples in its batch"),
        ("qkeras_float_ends", 5, {}, {"activation": "quantized_relu(int('4'))"}, "is not supported"),
        (
            "qkeras_float_ends",
            5,
            {},
            {"activation": "quantized_relu(4,qnoise_factor=0.5)"},
            "qnoise_factor=0.5",
        ),
    ],
)
def test_layer_is_refused_by_name(tmp_path, name, index, entry, config, message):
    def change(layers):
        layers[index].update(entry)
        layers[index]["config"].update(config)

    assert message in refusal(changed(f"{name}.keras", tmp_path, change))


def _link(file, name, other):
    file[name] = h5py.ExternalLink(str(other), "/x")


def _external(file, name, other):
    file.create_dataset(name, (6, 5), "f4", external=[(str(other), 0, 120)])


def _virtual(file, name, other):
    layout = h5py.VirtualLayout((6, 5), "f4")
    layout[:] = h5py.VirtualSource(str(other), "x", (6, 5))
    file.create_virtual_dataset(name, layout)


@pytest.mark.parametrize(
    ("replace", "message"),
    [
        (_link, "points outside"),
        (_external, "points outside"),
        (_virtual, "points outside"),
        (lambda file, name, _: file.create_dataset(name, (10**6, 10**6), "f4", chunks=True), "the limit of"),
        (lambda file, name, _: file.create_dataset(name, data=np.full((6, 5), np.nan)), "holds nan"),
    ],
)
def test_unsafe_weights_are_refused(pair, tmp_path, replace, message):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["x"] = np.ones((6, 5), "f4")
    with h5py.File(pair[1], "r+") as file:
        del file["layers/dense/vars/0"]
        replace(file, "layers/dense/vars/0", tmp_path / "other.h5")
    assert message in refusal(pair[0])


def test_archive_that_unpacks_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("config.json", "{}")
        with archive.open("model.weights.h5", "w") as member:
            for _ in range((MAX_FILE_BYTES >> 20) + 1):
                member.write(bytes(1 << 20))
    assert "unpacked, is over the limit" in refusal(tmp_path / "big.keras")


def test_missing_half_of_a_pair_is_named(pair):
    assert "holds weights, but no model" in refusal(pair[1])
    shutil.copy(pair[1], pair[1].with_name("keras3_chain_weights.h5"))
    assert "could hold its weights" in refusal(pair[0])
    assert "as lone_weights.h5" in refusal(pair[0].rename(pair[0].with_name("lone.json")))


@pytest.mark.parametrize("name", ["keras2_chain.h5", "keras2_chain.keras"])
@pytest.mark.parametrize("size", [0, 3000])
def test_cut_file_is_refused(tmp_path, name, size):
    (tmp_path / name).write_bytes((RECORDED / name).read_bytes()[:size])
    assert "cut short" in refusal(tmp_path / name)


@settings(max_examples=150)
@given(st.sampled_from([name for name in FILES if name.endswith(".keras")]), st.data())
def test_damaged_settings_give_no_traceback(tmp_path_factory, name, data):
    def change(layers):
        holder = data.draw(st.sampled_from(layers))
        while isinstance(holder[key := data.draw(st.sampled_from(sorted(holder)))], dict) and holder[key]:
            holder = holder[key]
        holder[key] = data.draw(st.sampled_from([None, -1, 0, 10**12, 1e308, "x", [], [3, 2], {}, True]))

    with contextlib.suppress(InputError):
        model = load_model(changed(name, tmp_path_factory.getbasetemp(), change))
        assert model.scores(np.zeros((1, len(model.columns)))).shape == (1, len(model.outputs))


@pytest.mark.parametrize("loss", ["binary_crossentropy", {"class_name": "BinaryCrossentropy"}, "mse"])
def test_the_loss_says_whether_one_sigmoid_is_a_class(loss, tmp_path):
    layers = [
        {"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [None, 2]}},
        {
            "class_name": "Dense",
            "config": {"name": "d", "units": 1, "activation": "sigmoid", "use_bias": False},
        },
    ]
    with h5py.File(path := tmp_path / "m.h5", "w") as file:
        file.attrs["model_config"] = json.dumps(
            {"class_name": "Sequential", "config": {"name": "m", "layers": layers}}
        )
        file.attrs["training_config"] = json.dumps({"loss": loss})
        file["model_weights/d/d/kernel:0"] = [[1.0], [-2.0]]
        file["model_weights/d"].attrs["weight_names"] = ["d/kernel:0"]
        file["model_weights"].attrs["layer_names"] = ["d"]
    given = {"input_range": "-1:1", "output": tmp_path / "core"}
    if loss == "mse":
        with pytest.raises(InputError, match="Say which it is with --task"):
            netlathe.generate(path, **given)
    else:
        assert netlathe.generate(path, **given).design.output.names == ["class"]
    assert netlathe.generate(path, task="regress", **given).design.output.names == ["y0"]
