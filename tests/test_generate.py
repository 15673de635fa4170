"""`generate` as users run it: from files to a verified folder, or to a clear error that loses nothing."""

import csv
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from networks import mlp, normal_rows, random_layers, rms_percent, table, wasteful

import netlathe
from netlathe.sim.check import check_vhdl
from netlathe.support.saving import save_model

ROWS = normal_rows(400, 3)
CLASSIFIER = mlp(random_layers([3, 6, 3], seed=4), ["a", "b", "c"], "softmax")
SAMPLES = {
    "skl_cancer_binary_logistic": "cancer",
    "skl_diabetes_regressor": "diabetes",
    "skl_wine_scaler_mlp": "wine",
    "torch_digits_view_logsoftmax_legacy": "digits",
    "torch_wine_bn_softmax_dynamo": "wine",
    "torch_wine_bn_softmax_legacy": "wine",
}


def write_csv(path, columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def files(tmp_path):
    save_model(CLASSIFIER, tmp_path / "my net.json")
    labels = np.array(CLASSIFIER.labels)[CLASSIFIER.classes(ROWS)]
    return (
        tmp_path / "my net.json",
        "--data",
        write_csv(tmp_path / "rows.csv", table(ROWS, kind=labels)),
        "--target",
        "kind",
    )


def test_the_command_and_the_function_write_the_same_bytes(files, tmp_path, cli):
    result = cli("generate", *files, "-o", tmp_path / "one")
    assert result.exit_code == 0, result.stderr
    assert "float model 100.00%" in result.stdout
    assert "jittered" in result.stdout
    folder = netlathe.generate(files[0], data=files[2], target="kind", output=tmp_path / "two")
    assert contents(tmp_path / "one") == contents(folder.path)
    assert folder.design.top == "my_net"
    assert all(name.startswith("rtl/my_net") for name in folder.design.files)
    assert cli("generate", *files, "--seed", 1, "-o", tmp_path / "two").exit_code == 0
    assert contents(tmp_path / "one") != contents(folder.path)


def test_shuffled_columns_are_refused_as_near_chance(files, tmp_path, cli):
    result = cli("generate", *files, "--columns", "x2,x0,x1", "-o", tmp_path / "out")
    assert result.exit_code == 1 and "near chance" in result.stderr and "--columns" in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_class_that_is_never_given_draws_a_warning(tmp_path, caplog):
    model = mlp([([[1, -1, 0]] * 3, [0, 0, -50], "linear")], ["a", "b", "ghost"])
    netlathe.generate(model, data=ROWS, output=tmp_path)
    assert 'never gives "ghost"' in caplog.text


def test_a_class_that_the_rows_lack_is_still_given(tmp_path):
    iris = Path(__file__).parents[1] / "examples" / "iris"
    wanted = netlathe.predict(iris / "iris.onnx", iris / "iris.csv")["class"]
    rows = np.loadtxt(iris / "iris.csv", delimiter=",", skiprows=1, usecols=range(4))
    folder = netlathe.generate(iris / "iris.onnx", data=rows[wanted != "virginica"], output=tmp_path / "out")
    assert np.mean(netlathe.predict(folder, rows)["class"] != wanted) <= 0.005


def test_five_rows_are_refused_unless_the_ranges_are_known(tmp_path):
    with pytest.raises(netlathe.InputError, match="has 5 rows, too few"):
        netlathe.generate(CLASSIFIER, data=ROWS[:5], output=tmp_path)
    columns = tuple(replace(column, bounds=(-3.5, 3.5)) for column in CLASSIFIER.columns)
    folder = netlathe.generate(replace(CLASSIFIER, columns=columns), data=ROWS[:5] / 10, output=tmp_path)
    fresh = np.random.default_rng(0).uniform(-3.5, 3.5, (40_000, 3))
    assert (
        np.mean(netlathe.predict(folder, fresh)["class"] != netlathe.predict(CLASSIFIER, fresh)["class"])
        <= 0.005
    )


@pytest.mark.parametrize("typed", [True, False])
def test_an_outside_normalisation_is_folded_in(typed, tmp_path):
    model, scale, offset = mlp(random_layers([3, 5, 1])), np.array([0.01, 2, 50]), np.array([300, -4, 0.5])
    np.save(tmp_path / "scale.npy", scale)
    given = ("0.01, 2, 50", "300,-4,0.5") if typed else (tmp_path / "scale.npy", offset)
    raw = ROWS / scale + offset
    folder = netlathe.generate(
        model, data=raw, input_scale=given[0], input_offset=given[1], output=tmp_path / "out"
    )
    assert rms_percent(netlathe.predict(folder, raw)["y0"][:, None], model.scores(ROWS)) <= 0.5


def test_a_coded_field_that_clips_by_design_says_so_and_predict_counts_it(tmp_path):
    rows = normal_rows(3000, 3)
    folder = netlathe.generate(CLASSIFIER, data=rows, inputs="coded", tolerance=10, output=tmp_path)
    assert folder.design.input.fields[0].follows[0] > rows[:, 0].min()
    answers = netlathe.predict(folder, rows)
    assert (
        answers.clamped
        == sum(f.clamps(x).sum() for f, x in zip(folder.design.input.fields, rows.T, strict=True))
        > 0
    )
    assert netlathe.predict(folder, rows[:2] + 100).clamped == 6


def test_formats_stand_in_for_data(tmp_path):
    model = mlp(random_layers([3, 5, 1]))
    folder = netlathe.generate(model, input_format=["s8,0.02", "X1=u10,0.004,-2"], output=tmp_path)
    assert list(map(str, folder.design.input.fields)) == ["s8,0.02", "u10,0.004,-2.0", "s8,0.02"]
    with pytest.raises(netlathe.InputError, match='range of the input "x0"'):
        netlathe.generate(model, input_format="x1=s8", output=tmp_path)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--tolerance", 0], 1, "tolerance of 0 cannot be met"),
        (["--input-format", "s2"], 1, "cannot be met with the formats given"),
        (["--tolerance", -1], 2, "--tolerance is -1"),
        (["--tolerance", "nan"], 2, "--tolerance is nan"),
        (["--clock", 0], 2, "--clock is 0"),
        (["--device", "virtex"], 2, "not a known device"),
        (["--name", "entity"], 2, "reserved"),
        (["--name", "2fast"], 2, 'such as "net_2fast"'),
        (["--input-format", "q8"], 2, "not a number format"),
        (["--input-format", "x9=s8"], 2, 'names "x9"'),
        (["--output-format", "s8"], 2, "Add --scores"),
        (["--columns", "x0,x1"], 2, "model takes 3"),
        (["--input-scale", "1,2"], 2, "has 2 values"),
        (["--input-scale", "missing.csv"], 2, "neither a list of numbers nor a file"),
        (["--max-drop", 1, "--tolerance", 1], 2, "cannot be used together"),
    ],
)
def test_an_error_says_what_to_do_and_leaves_the_folder_alone(words, status, message, files, tmp_path, cli):
    assert cli("generate", *files, "--tolerance", 20, "-o", tmp_path / "out").exit_code == 0
    before = contents(tmp_path / "out")
    result = cli("generate", *files, *words, "-o", tmp_path / "out")
    assert result.exit_code == status
    assert re.search(rf"error: .*{re.escape(message)}", result.stderr, re.DOTALL), result.stderr
    assert contents(tmp_path / "out") == before


def test_awkward_names_stay_text_and_two_cores_share_a_library(tmp_path):
    names = [
        "signal",
        "Signal",
        "2nd",
        'a"b',
        "line\nbreak",
        "-- note",
        "ширина",
        "__",
        "end; entity x",
        "bits",
        "a",
        "a lsb",
    ]
    model = mlp(random_layers([len(names), 4, 4]), ["=1+1", "<b>", "wire", "WIRE"], names=names)
    model = model.with_layers([replace(model.layers[0], name="pkg"), replace(model.layers[1], name="if\n--")])
    data = dict(zip(names, normal_rows(300, len(names)).T, strict=True))
    folders = [
        netlathe.generate(model, data=data, name=name, output=tmp_path / name) for name in ("left", "right")
    ]
    assert (
        json.loads((tmp_path / "left" / "design.json").read_text())["output"]["fields"][0]["labels"][0]
        == "=1+1"
    )
    sources = [source for folder in folders for source in folder.sources]
    assert all(source.read_text().isascii() for source in sources)
    analysed = subprocess.run(
        ["ghdl", "-a", "--std=93", *sources], cwd=tmp_path, capture_output=True, text=True
    )
    assert (analysed.returncode, analysed.stderr) == (0, "")
    check_vhdl(folders[0])
    assert netlathe.export(folders[1], to="verilog")


def test_max_drop_reports_what_it_did(files, tmp_path, cli, short_search, monkeypatch):
    # With less work, the plain design of so small a network is as good.
    monkeypatch.setattr("netlathe.learn.shrink.shift_add.trainer._WORK_A_ROUND", 8_000_000)
    save_model(wasteful(CLASSIFIER), files[0])
    result = cli(
        "generate", *files, "--validation", files[2], "--max-drop", 5, "--same-kind", "-o", tmp_path / "out"
    )
    assert result.exit_code == 0, result.stderr
    for said in (
        "untouched by the search",
        "Recall before",
        "chosen",
        "weights: 144 to",
        "trust it only on data like",
    ):
        assert said in result.stdout
        assert said in cli("report", tmp_path / "out").stdout


@pytest.mark.parametrize(("name", "rows"), SAMPLES.items())
def test_a_shared_sample_verifies_with_default_options(name, rows, shared, tmp_path):
    model, data = shared / "samples" / "onnx" / f"{name}.onnx", shared / "samples" / "tables" / f"{rows}.csv"
    folder = netlathe.generate(model, data=data, target="target", output=tmp_path)
    assert folder.design.score.hardware == pytest.approx(folder.design.score.float_model, rel=0.01)
    check_vhdl(folder)


@pytest.mark.parametrize("name", ["digits", "pendigits", "magic", "jet"])
def test_the_default_tolerance_holds_on_a_shared_task_s_validation_rows(name, shared, tmp_path):
    task = shared / "tasks" / name
    wanted, differing = (task / "float.csv").read_text().split()[1:], []
    # One row of digits is 0.19%, so a short table is judged on the cores of several seeds.
    for seed in range(3 if len(wanted) < 1000 else 1):
        folder = netlathe.generate(task / "model.onnx", data=task / "train.csv", seed=seed, output=tmp_path)
        differing.append(netlathe.predict(folder, task / "validation.csv")["class"].astype(str) != wanted)
    assert np.mean(differing) <= 0.005
