"""Categories, gaps and windows, from a table to simulated VHDL."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_tables import chaotic, mixed, rising, saved, with_gaps

import netlathe
from netlathe import InputError
from netlathe.gen.judge.rows import calibration
from netlathe.gen.options import Options
from netlathe.reference.models.base import Column, Model
from netlathe.sim.check import check_vhdl
from netlathe.tables import binding, read_table

GAPPY = with_gaps(with_gaps(mixed(), "size", [3, 4]), "colour", [4, 9])
RISING = with_gaps(rising(), "level", [0, 50, 51])


def rms(errors):
    return np.sqrt(np.nanmean(errors**2))


def built(model, table, folder, **options):
    design = netlathe.generate(model, data=table, output=folder / "core", **options)
    netlathe.verify(design, data=table, vectors=50)
    return design


@pytest.fixture(scope="module")
def classifier():
    return netlathe.train("mlp", GAPPY, target="kind", hidden=3).model


@pytest.fixture(scope="module")
def forecaster():
    return netlathe.train("mlp", RISING, target="level", window=5, hidden=2)


@pytest.mark.parametrize(
    ("inputs", "arch", "bits"), [("raw", "parallel", [8, 8]), ("coded", "folded", [2, 1])]
)
def test_a_category_is_one_labelled_field(classifier, tmp_path, inputs, arch, bits):
    design = built(classifier, GAPPY, tmp_path, target="kind", inputs=inputs, arch=arch)
    _, *fields = design.design.input.fields
    assert [field.labels for field in fields] == [("blue", "green", "red"), ("no", "yes")]
    assert [field.bits for field in fields] == bits
    new = mixed(4000, seed=1)
    assert (
        np.mean(netlathe.predict(design, new)["class"] != netlathe.predict(classifier, new)["class"]) < 0.01
    )
    # A code past the last label sets no feature, as in the float model.
    rows = np.column_stack([new["size"], np.full(4000, 3), np.zeros(4000)])
    answers = design.program.run(design.program.input.encode(rows))[:, 0]
    assert np.mean(answers != classifier.classes(rows)) < 0.02


def test_a_format_must_be_able_to_carry_a_category(classifier, tmp_path):
    with pytest.raises(InputError, match='Add --input-format "colour=u8"'):
        netlathe.generate(classifier, data=GAPPY, input_format="u8,0.1", output=tmp_path / "core")


@pytest.mark.parametrize("arch", ["parallel", "folded"])
def test_a_window_starts_full_of_the_first_row(arch, forecaster, tmp_path):
    model, level = forecaster.model, rising(400)["level"]
    design = netlathe.generate(model, data={"level": level}, arch=arch, output=tmp_path)
    start, padded = level[200:212], np.concatenate([np.full(model.window, level[200]), level[200:212]])
    ours, floats = (netlathe.predict(source, {"level": start})["level"] for source in (design, model))
    assert list(ours) == list(netlathe.predict(design, {"level": padded})["level"][model.window :])
    assert rms(ours - floats) < 0.005 * np.ptp(np.diff(level))
    check_vhdl(design, design.program.input.encode(start[:, None]))


def test_a_trained_model_needs_no_data(classifier, forecaster, tmp_path):
    for model, table, output in ((classifier, GAPPY, "class"), (forecaster.model, rising(400), "level")):
        design = netlathe.generate(model, output=tmp_path / output)
        ours, floats = (netlathe.predict(source, table)[output] for source in (design, model))
        assert np.mean(ours != floats) < 0.02 if model.labels else rms(ours - floats) < 0.03


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"arch": "folded"},
        {"inputs": "coded"},
        {"input_format": "u14,0.01,290", "output_format": "u14,0.011,280"},
    ],
    ids=["raw", "folded", "coded", "dictated"],
)
def test_a_drifting_forecast_is_within_tolerance_of_the_series_steps(forecaster, tmp_path, options):
    assert forecaster.model.columns[0].drifts and forecaster.rows < 400
    assert forecaster.assessment.rms < 0.3 * forecaster.assessment.rms_of_last
    design = built(forecaster.model, RISING, tmp_path, target="level", **options)
    level = rising()["level"]
    ours, floats = (netlathe.predict(source, RISING)["level"] for source in (design, forecaster.model))
    filled = forecaster.model.columns[0].filled(read_table(RISING).values[:, 1], series=True)
    assert rms((ours - floats)[250:]) <= 0.005 * np.ptp(np.diff(filled))
    assert rms(ours[400:-1] - level[401:]) < 0.3 * rms(np.diff(level[400:]))
    if "output_format" in options:
        assert str(design.design.output.fields[0]) == "u14,0.011,280.0"


def test_a_series_that_does_not_drift_keeps_its_level(tmp_path):
    table = chaotic()
    model = netlathe.train("mlp", table, target="x", window=2, horizon=2, method="varpro", hidden=5).model
    assert not model.columns[0].drifts
    forecasts = netlathe.predict(built(model, table, tmp_path), table)["x"]
    assert rms(forecasts[320:-2] - table["x"][322:]) < 0.02


@pytest.mark.parametrize("family", ["mlp", "rbf", "pnn", "kohonen"])
def test_every_family_classifies_a_window_with_a_category(family, tmp_path):
    generator = np.random.default_rng(0)
    x, switch = generator.integers(2, size=300) * 5, generator.choice(["on", "off"], 300)
    event = (x > np.roll(x, 1)) & (np.roll(switch, 1) == "on")
    table = {"x": x, "switch": switch, "event": np.where(event, "edge", "quiet")}
    size = {"mlp": {"hidden": 2}, "rbf": {"centres": 16}, "pnn": {"kernels": 18}}.get(family, {})
    model = netlathe.train(family, table, target="event", window=2, **size).model
    answers = netlathe.predict(built(model, table, tmp_path), table)["class"]
    assert np.mean(answers[1:] == table["event"][1:]) > 0.97


def test_a_class_that_comes_only_at_the_end_of_a_series_is_still_learnt():
    x = np.repeat([0.0, 1.0, 2.0], [45, 45, 10]) + np.random.default_rng(0).normal(0, 0.05, 100)
    table = {"x": x, "state": np.repeat(["a", "b", "c"], [45, 45, 10])}
    model = netlathe.train("mlp", table, target="state", window=2, ridge=0.1).model
    assert set(netlathe.predict(model, table)["class"][-8:]) == {"c"}


def test_predict_carries_a_window_across_its_blocks(forecaster, monkeypatch):
    whole = netlathe.predict(forecaster.model, RISING)["level"]
    monkeypatch.setattr(binding, "_CELLS_PER_BLOCK", 3)
    np.testing.assert_allclose(netlathe.predict(forecaster.model, RISING)["level"], whole)


class Total(Model, frozen=True, kw_only=True, eq=False):
    def feature_scores(self, features):
        return features.sum(axis=1, keepdims=True)


@given(st.integers(0, 1000), st.integers(1, 5), st.sampled_from([12, 300]))
def test_calibration_keeps_codes_and_judges_a_series_on_its_latest_rows(seed, window, count):
    generator = np.random.default_rng(seed)
    rows = np.column_stack([np.arange(count) + 0.5, generator.choice([0, 2], count)])
    columns = (Column(name="time"), Column(name="kind", categories=("a", "b", "c")))
    frame = Total(columns=columns, named=True, outputs=("y",), window=window)
    sets = calibration(rows, Options(seed=seed), frame)
    assert set(sets.source.check.rows[:, 1]) | set(sets.source.fit.rows[:, 1]) <= {0, 2}
    if window > 1:
        real = sets.check[sets.groups["real"].rows]
        assert len(real) and set(map(tuple, real)) <= set(map(tuple, frame.features(rows)[count // 2 :]))
        assert (np.diff(sets.given[:, ::4]) == 1).all()  # no window is short of rows, or spans a seam


def test_the_rows_kept_in_a_model_are_few_and_span_its_ranges():
    quick = {"hidden": 0, "ridge": 1, "epochs": 1, "steps": 1}
    model = netlathe.train("mlp", mixed(5000), target="kind", keep_rows=True, **quick).model
    assert 2000 <= len(model.examples) <= 2006
    assert [(values.min(), values.max()) for values in model.examples.T] == [c.bounds for c in model.columns]


def test_too_few_rows_for_a_window_are_refused(forecaster, tmp_path):
    with pytest.raises(InputError, match="reads 5 rows at a time"):
        netlathe.generate(
            forecaster.model, data=saved(rising(4), tmp_path / "t.csv"), output=tmp_path / "core"
        )


@pytest.mark.parametrize(("name", "target"), [("penguins", "species"), ("winequality-red", "quality")])
def test_sample_tables_go_to_verified_vhdl_as_they_are(shared, tmp_path, name, target):
    path = shared / f"samples/tables/{name}.csv"
    design = built(netlathe.train("mlp", path, target=target).model, path, tmp_path, target=target).design
    assert design.fidelity.differing_percent <= 0.5 and design.score.hardware > (
        98 if name == "penguins" else 57
    )


def test_the_hardwares_co2_forecast_beats_repeating_the_last_value(shared, tmp_path):
    path = shared / "samples/tables/co2.csv"
    design = built(netlathe.train("mlp", path, target="co2", window=12).model, path, tmp_path)
    co2, forecasts = read_table(path).values[:, 1], netlathe.predict(design, path)["co2"]
    start = len(co2) * 4 // 5
    assert rms(forecasts[start:-1] - co2[start + 1 :]) < 0.9 * rms(np.diff(co2[start:]))
