"""`--max-error`, and the soundness of the bounds behind it."""

import json
from typing import get_args

import graphs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from networks import mlp, random_layers

import netlathe
from netlathe.gen import bounded, provable
from netlathe.gen.families import lowering_for
from netlathe.gen.judge.rows import calibration
from netlathe.gen.options import Options
from netlathe.gen.proof.branching import Branching
from netlathe.gen.proof.curves import INFLECTIONS, Listed, Smooth
from netlathe.gen.proof.difference import Difference
from netlathe.gen.proof.dormant import awakened
from netlathe.reference import operations as ops
from netlathe.reference.models.activations import Activation, ActivationKind
from netlathe.reference.models.base import Column
from netlathe.reference.models.mamdani import Mamdani
from netlathe.reference.models.mamdani_terms import SHAPES, Clause, Rule, Term, Variable
from netlathe.reference.models.rbf import Rbf
from netlathe.reference.ports import Format

SEVEN_BITS = Format(bits=7, signed=True, scale=1 / 32)
KINDS = ["relu", "tanh", "sigmoid", "gelu", "silu", "softplus", "abs", "square", "hard_swish", "sin"]
KINDS += [
    Activation("leaky_relu", leak=0.1),
    Activation("clip", low=-0.5, high=1.0),
    Activation("elu", leak=1.0),
]
PARAMETERS = {
    "trimf": (-2, 0.2, 1.5), "trapmf": (-1, -1, 0, 1), "linsmf": (-1, 1), "linzmf": (0.5, 0.5), "smf": (-1, 1.5),
    "zmf": (-1.5, 1), "pimf": (-2, -1, 0, 2), "gaussmf": (0.7, 0.3), "gauss2mf": (0.5, -0.5, 0.8, 0.4),
    "gbellmf": (1, 2, 0), "sigmf": (-3, 0.5), "dsigmf": (4, -1, 3, 1), "psigmf": (4, -1, -3, 1),
}  # fmt: skip
COLUMNS = Column(name="x0"), Column(name="x1")


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(provable, "WORK", 5e8)
    monkeypatch.setattr(bounded, "_LAST_ROUNDS", 8)


def rbf(seed):
    rng = np.random.default_rng(seed)
    numbers = {"centres": rng.normal(size=(5, 2)), "weights": rng.normal(size=(5, 1)), "bias": np.ones(1)}
    return Rbf(columns=COLUMNS, named=False, outputs=("y",), widths=rng.uniform(0.6, 1.5, 5), **numbers)


def fuzzy(shapes, **choices):
    variable = Variable(-1.8, 1.8, tuple(Term(shape, shape, PARAMETERS[shape]) for shape in shapes))
    result = Variable(0, 10, tuple(Term(str(n), "trimf", (n - 3, n, n + 2)) for n in (2, 5, 8)))
    rules = tuple(
        Rule((Clause(0, n), Clause(1, n - 1 if n else 1, n == 1)), (Clause(0, n % 3),), n == 2, 1 - n / 20)
        for n in range(len(shapes))
    )
    parts = {"inputs": (variable, variable), "results": (result,), "rules": rules, "fallback": (5.0,)}
    return Mamdani(columns=COLUMNS, named=False, outputs=("y",), points=30, **parts, **choices)


def lowered(model, noise, number=SEVEN_BITS, many_boxes=False, **more):
    """The program is fitted to the middle of the range, so that it saturates in the rest."""
    rows = number.nearest(np.random.default_rng(0).normal(0, 0.4, (300, len(model.columns))))
    options = Options(input_formats={column.name: number for column in model.columns}, **more)
    program = lowering_for(model, calibration(rows, options, model), options)(noise)
    ends = np.array(number.ends)[:, None].repeat(len(model.columns), axis=1)
    return Difference(model, program, ends, dict.fromkeys(model.outputs, 1.0), many_boxes)


def assert_sound(difference, seed=0):
    """Boxes of every size, from the whole domain down to one code, against the worst of all their codes."""
    rng, axes, count = (
        np.random.default_rng(seed),
        len(difference.low),
        int(difference.high[0] - difference.low[0]) + 1,
    )
    codes = np.indices([count] * axes).reshape(axes, -1).T + difference.low
    wanted = difference.model.scores(difference.rows(codes))
    errors = np.abs(
        difference.program.output.decode(difference.program.run(codes))[:, : wanted.shape[1]] - wanted
    )
    errors = errors.reshape(*[count] * axes, -1)
    sizes = np.rint(count ** (rng.random((150, 1)) * rng.uniform(0.7, 1, (150, axes)))).astype(int)
    sizes[0] = count
    starts = rng.integers(0, count - sizes + 1)
    bounds, _ = difference.over(starts + difference.low, starts + sizes - 1 + difference.low)
    worst = [
        errors[tuple(map(slice, a, a + n))].reshape(n.prod(), -1).max(axis=0)
        for a, n in zip(starts, sizes, strict=True)
    ]
    assert np.isfinite(bounds).all()
    assert (bounds >= worst).all()
    return errors.max()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.sampled_from(KINDS),
    st.sampled_from(["linear", "relu", "tanh"]),
    st.lists(st.integers(1, 6), min_size=1, max_size=3),
    st.sampled_from([0.03, 0.005, 0.0005]),
    st.sampled_from(["digits", "bits"]),
    st.integers(0, 1000),
)
def test_a_bound_is_never_below_the_exhaustive_worst_error(kind, last, hidden, noise, pricing, seed):
    difference = lowered(mlp(random_layers([2, *hidden, 2], kind, last, seed)), noise, pricing=pricing)
    worst = assert_sound(difference, seed)
    branching = Branching(difference, 0)
    branching.refine(np.full(2, 2 * worst + 1e-9), 1e8)
    assert branching.bounds.max() >= worst


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(["relu", Activation("clip", low=-0.5, high=1.0), Activation("relu", high=1.0)]),
    st.sampled_from(["linear", "relu"]),
    st.lists(st.integers(1, 6), min_size=1, max_size=4),
    st.sampled_from([0.03, 0.002, 1e-5, 1e-9]),
    st.sampled_from(["digits", "bits"]),
    st.integers(0, 2),
    st.integers(0, 1000),
)
def test_a_bound_by_stages_is_never_below_the_exhaustive_worst_error(
    kind, last, hidden, noise, pricing, headroom, seed
):
    model = mlp(random_layers([2, *hidden, 2], kind, last, seed))
    difference = lowered(model, noise, many_boxes=True, pricing=pricing, headroom_bits=headroom)
    assert_sound(difference, seed)
    assert difference._stages


def test_stages_are_nearly_as_tight_as_the_tape_for_less_work():
    model, wide = mlp(random_layers([3, 12, 12, 12, 1])), Format(bits=16, signed=True, scale=2.0**-15)
    tape, stages = (
        lowered(model, 1e-4, wide, many, looseness=2.0, headroom_bits=2) for many in (False, True)
    )
    low = np.random.default_rng(0).integers(-30_000, 25_000, (3000, 3))
    assert np.median(stages.over(low, low + 4000)[0] / tape.over(low, low + 4000)[0]) < 1.3
    assert stages.work < tape.work / 2


@pytest.mark.parametrize("many_boxes", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_bounds_hold_for_graphs_with_joins(seed, many_boxes):
    assert_sound(
        lowered(replace(graphs.random_graph(seed, features=2), labels=()), 0.003, many_boxes=many_boxes)
    )


def test_bounds_hold_for_a_softmax():
    assert_sound(lowered(mlp(random_layers([2, 4, 3]), tail="softmax"), 0.003))


@pytest.mark.parametrize("seed", range(2))
def test_bounds_hold_for_rbf_networks(seed):
    assert_sound(lowered(rbf(seed), 0.01 / 10**seed))


@pytest.mark.parametrize(
    ("shapes", "choices"),
    [
        (["trimf", "trapmf", "linsmf", "linzmf"], {}),
        (["trimf", "trapmf"], {"defuzzifier": "clipped-centre", "conjunction": "product"}),
        (["smf", "zmf", "pimf"], {"disjunction": "probor", "implication": "product"}),
        (["gaussmf", "gauss2mf", "gbellmf"], {"aggregation": "sum"}),
        (["sigmf", "dsigmf", "psigmf"], {"defuzzifier": "centre-average"}),
        (
            ["trimf", "smf", "sigmf"],
            dict.fromkeys(["conjunction", "disjunction", "implication", "aggregation"], "einstein"),
        ),
    ],
)
def test_bounds_hold_for_fuzzy_systems(shapes, choices):
    assert_sound(lowered(fuzzy(shapes, **choices), 0.01))


def test_every_shape_and_activation_has_a_rule():
    assert set(PARAMETERS) == set(SHAPES)
    piecewise = {"linear", "relu", "leaky_relu", "clip", "abs", "steps"}
    assert set(INFLECTIONS) | piecewise == set(get_args(ActivationKind))


@pytest.mark.parametrize("kind", INFLECTIONS)
def test_a_curve_stays_within_its_band_and_its_slopes(kind):
    rng, curve = np.random.default_rng(0), Smooth(Activation(kind, leak=1.5))
    low = rng.normal(0, 3, (1, 300))
    high = low + 10 ** rng.uniform(-3, 1, low.shape)
    x = low + (high - low) * np.linspace(0, 1, 101)[:, None]
    with np.errstate(all="ignore"):
        band, (least, most), y = curve.band(low, high), curve.slopes(low, high), curve(x)
    assert (np.abs(y - band.slope * x - band.offset) <= band.radius * (1 + 1e-12)).all()
    chords = (y[10:] - y[:-10]) / (x[10:] - x[:-10])
    assert (least <= chords).all()
    assert (chords <= most).all()


def test_a_table_stays_within_its_band():
    rng = np.random.default_rng(0)
    results = [1.0 * rng.integers(-3, 5, size).cumsum() for size in (1, 2, 37, 256)]
    low = 1.0 * rng.integers(-30, 200, (4, 500))
    high = low + np.floor(300 ** rng.random(low.shape)) - 1
    band = Listed([0, 5, -7, 3], results).band(low, high)
    x = np.minimum(low + np.arange(300)[:, None, None], high)
    y = np.stack(
        [
            r.take((x[:, n] - f).astype(int), mode="clip")
            for n, (r, f) in enumerate(zip(results, [0, 5, -7, 3], strict=True))
        ],
        axis=1,
    )
    assert (np.abs(y - band.slope * x - band.offset) <= band.radius + 1e-9).all()
    assert ((band.low <= y) & (y <= band.high)).all()


def test_one_wrong_table_entry_spoils_the_proof():
    model, wide = mlp(random_layers([2, 3, 1], "tanh")), Format(bits=16, signed=True, scale=2.0**-16)
    program, ends = lowered(model, 0.02, wide).program, np.array([[-0.4, -0.4], [0.4, 0.4]])
    assert Branching(Difference(model, program, ends, {"y0": 0.2}), 1e9).prove()
    table = next(op for op in program.operations if isinstance(op, ops.Table))
    curve = table.curves[table.which[0]]
    place = (
        abs(int(program.run(np.zeros((1, 2), int), table.sources[0])[0, 0])) - curve.first
    ) >> curve.segment_bits
    knots = tuple(-500 * (k > 0) + 500 * (k <= 0) if n == place else k for n, k in enumerate(curve.knots))
    wrong = replace(table, curves=tuple(replace(c, knots=knots) if c is curve else c for c in table.curves))
    program = replace(program, operations=tuple(wrong if op is table else op for op in program.operations))
    assert not Branching(Difference(model, program, ends, {"y0": 0.02}), 1e8).prove()


def test_a_dormant_neuron_is_built_and_still_never_fires():
    layers, rows = random_layers([2, 6, 4, 1]), np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    sums = mlp(layers).value("fc2", rows)[:, 0]
    layers[1][1][0] -= sums.max() + sums.std() / 4
    model, options = mlp(layers), Options()
    awake = awakened(model, rows)
    lifted = lowering_for(awake.model, calibration(rows, options, awake.model), options)(1e-4)
    errors = [
        np.abs(program.output.decode(program.run(program.input.encode(rows))) - model.scores(rows)).max()
        for program in (lifted, awake.restored(lifted))
    ]
    assert errors[1] < errors[0] / 10


def test_bounds_hold_where_a_sum_has_more_bits_than_a_float():
    difference = lowered(mlp(random_layers([2, 4, 4, 4, 1])), 1e-10)
    assert max(span.bits for spans in difference.program.spans.values() for span in spans) > 56
    assert_sound(difference)


def test_a_deep_network_that_is_hard_to_prove_gets_its_bits_in_the_first_layers():
    model = mlp(random_layers([2, 6, 6, 6, 6, 1]))

    def lead_of_the_first_layer(looseness):
        spans = lowered(model, 1e-4, looseness=looseness).program.spans
        return np.mean([span.bits for span in spans["fc1"]]) - np.mean([span.bits for span in spans["fc4"]])

    assert lead_of_the_first_layer(3.0) > lead_of_the_first_layer(1.0) + 3


def errors_of(folder, model, count=100_000):
    port = folder.design.input
    rows = port.decode(
        port.encode(
            np.random.default_rng(5).uniform(
                *np.transpose([f.follows for f in port.fields]), (count, len(port.fields))
            )
        )
    )
    results = folder.program.output.decode(folder.program.run(port.encode(rows)))
    return np.abs(results[:, : len(model.outputs)] - model.scores(rows)).max(axis=0)


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        (mlp(random_layers([3, 8, 8, 1])), 0.03),
        (mlp(random_layers([3, 6, 1], "tanh")), 0.03),
        (rbf(0), 0.02),
        (fuzzy(["gaussmf", "sigmf", "gbellmf"], defuzzifier="centre-average"), 0.2),
    ],
    ids=["relu", "tanh", "rbf", "fuzzy"],
)
def test_the_proven_bound_holds_and_is_near_the_worst_error(model, limit, tmp_path):
    folder = netlathe.generate(
        model, output=tmp_path, input_range="-1.5:1.5", input_format="s16,0.0001", max_error=limit
    )
    fidelity, (name,) = folder.design.fidelity, model.outputs
    proven, worst = (
        json.loads((tmp_path / "design.json").read_text())["fidelity"]["proven_error"][name],
        fidelity.proof.worst[name],
    )
    assert errors_of(folder, model)[0] <= proven <= min(limit, 4 * worst.found)
    assert proven > limit / 4, "the core is much finer than was asked"
    at = np.array([list(worst.at.values())])
    assert abs(netlathe.predict(folder, at)[name][0] - model.scores(at)[0, 0]) == pytest.approx(worst.found)
    assert f"Error of {name}: proven at most" in (tmp_path / "datasheet.md").read_text()


def test_a_deep_network_over_wide_ranges_is_proven_near_its_worst_error(tmp_path):
    model = mlp(random_layers([3, 12, 12, 12, 12, 1]))
    folder = netlathe.generate(model, output=tmp_path, input_range="-8:8", max_error=0.05, arch="folded")
    fidelity = folder.design.fidelity
    assert (
        errors_of(folder, model)[0]
        <= fidelity.proven_error["y0"]
        <= min(0.05, 4 * fidelity.proof.worst["y0"].found)
    )


def test_a_tight_tolerance_is_not_taken_for_a_hard_proof():
    model, rows = mlp(random_layers([3, 8, 8, 1])), np.random.default_rng(0).uniform(-1, 1, (500, 3))
    options = Options(max_errors={"y0": 5.0}, tolerance=0.01, keeps_tolerance=True)
    search = provable.Search(model, rows, options, lambda program: program)
    assert search.best()
    assert not any(trial.branching.difference.many_boxes for trial in search.trials)


def test_few_codes_are_all_checked_and_the_vhdl_agrees(tmp_path):
    model = mlp(random_layers([2, 5, 2]))
    folder = netlathe.generate(model, output=tmp_path, input_format="s6,0.05", max_error=["0.05", "y1=0.01"])
    fidelity = folder.design.fidelity
    assert (fidelity.proof.codes_checked, fidelity.proof.boxes, fidelity.tolerance_percent) == (4096, 0, None)
    assert list(fidelity.proven_error.values()) == pytest.approx(errors_of(folder, model))
    assert fidelity.proven_error["y1"] <= 0.01
    netlathe.verify(folder)


def test_categories_and_a_tolerance_are_kept_too(tmp_path):
    model = mlp(random_layers([4, 5, 1]))
    model = replace(
        model, named=True, columns=(Column(name="x"), Column(name="kind", categories=("a", "b", "c")))
    )
    data = {"x": np.linspace(-1, 1, 300), "kind": np.array(["a", "b", "c"] * 100)}
    options = {"input_format": "x=s32,1e-9", "input_range": "-1:1", "max_error": 0.2, "tolerance": 0.2}
    fidelity = netlathe.generate(model, data=data, output=tmp_path, **options).design.fidelity
    assert fidelity.proof.boxes
    assert fidelity.proof.worst["y0"].found <= fidelity.proven_error["y0"] <= 0.2
    assert fidelity.rms_percent <= fidelity.tolerance_percent == 0.2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_error": 0}, "not a number above 0"),
        ({"max_error": "speed=1"}, "matches none"),
        ({"max_error": 1, "reloadable": True}, "only for these weights"),
        ({"max_error": 1, "max_drop": 1}, "does not follow"),
        ({"max_error": 1, "task": "classify"}, "Add --scores"),
        ({"max_error": 0.01, "output_format": "s4,0.001"}, r'"y0" is .* from the float model at x0 = '),
    ],
)
def test_refusals_give_the_reason(options, words, tmp_path):
    with pytest.raises((netlathe.InputError, netlathe.CheckError), match=words):
        netlathe.generate(
            mlp(random_layers([2, 3, 1])), output=tmp_path / "core", input_range="-1:1", **options
        )


def test_a_layer_with_no_rule_is_named(tmp_path):
    model = mlp(random_layers([3, 4, 1], Activation("steps", low=-4, high=4)))
    with pytest.raises(netlathe.CheckError, match=r"too many input codes .* does its own rounding"):
        netlathe.generate(model, output=tmp_path, input_format="s16,0.0001", max_error=10)
