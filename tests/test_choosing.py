"""Choosing a schedule for a part, a budget or a throughput, and refusing what cannot be had."""

import re
import shlex
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from programs import draft_of, finish

import netlathe
from netlathe.flow.place import place
from netlathe.gen.budget import Budget
from netlathe.gen.candidates import least_unrolled_luts, unrolled
from netlathe.gen.devices import DEVICES
from netlathe.gen.judge.verdict import Judge
from netlathe.gen.options import Options
from netlathe.gen.search import quantise
from netlathe.reference import operations as ops
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Column
from netlathe.reference.models.graph import Dense, Graph
from netlathe.support.saving import save_model


def dense(sizes, seed=0, kind="relu", classify=True, gain=1.0, tail="none"):
    rng, outputs = np.random.default_rng(seed), range(sizes[-1])
    layers = tuple(
        Dense(
            f"fc{n}",
            gain * rng.normal(size=shape) / shape[0] ** 0.5,
            0.2 * rng.normal(size=shape[1]),
            Activation(kind if n < len(sizes) - 1 else "linear"),
        )
        for n, shape in enumerate(pairwise(sizes), 1)
    )
    return Graph.of_layers(
        columns=tuple(Column(name=f"x{n}", bounds=(-2.0, 2.0)) for n in range(sizes[0])),
        named=False,
        outputs=tuple(f"y{n}" for n in outputs),
        labels=tuple(map(str, outputs)) if classify else (),
        layers=layers,
        tail=tail,
    )


FIXED = {"weight_bits": 8, "activation_bits": 8}
SMALL, MEDIUM = dense([3, 4, 3]), dense([12, 48, 24, 4])


@pytest.fixture
def design(tmp_path):
    return lambda model, **options: (
        netlathe.generate(model, output=tmp_path / "core", **FIXED | options).design
    )


def test_what_fits_is_unrolled_and_the_rest_is_folded(design):
    assert design(SMALL, device="ice40-up5k").arch == "parallel"
    core = design(MEDIUM, device="ice40-up5k")
    assert (core.arch, core.estimate.dsp) == ("folded", 8)
    assert core.estimate.lut <= 0.7 * 5280


def test_limits_hold(design):
    assert design(MEDIUM, device="ice40-up5k", max_dsps=3).estimate.dsp == 3
    assert design(MEDIUM, max_luts=600).estimate.lut <= 600
    in_logic = design(MEDIUM, device="ice40-hx8k")
    assert in_logic.estimate.dsp == 0 < in_logic.multipliers


def test_an_interval_gets_the_fewest_multipliers(design):
    core = design(MEDIUM, interval=500)
    assert core.interval_cycles <= 500 < design(MEDIUM, multipliers=core.multipliers - 1).interval_cycles
    assert design(SMALL, interval=2).arch == "parallel"


def test_a_parallel_core_multiplies_in_logic_to_spare_dsps():
    draft = draft_of((0, 4095))
    program = finish(draft, draft.add(ops.Elementwise, "square", draft.input, draft.input, kind="multiply"))
    dsps = [unrolled(program, Budget(DEVICES["xc7"], dsp=most), 150, None).estimate.dsp for most in (1, 0)]
    assert dsps == [1, 0]


def test_the_quick_bound_is_below_the_real_size():
    program = quantise(
        dense([12, 16, 4]), np.random.default_rng(0).normal(size=(99, 12)), Options(**FIXED)
    ).program
    assert (
        0 < least_unrolled_luts(program) < unrolled(program, Budget(DEVICES["xc7"]), 150, None).estimate.lut
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--multipliers 16 --device ice40-up5k", "16 DSP blocks, and ice40-up5k has 8"),
        (
            "--arch parallel --device ice40-up5k",
            "LUTs, and a core may take 3,696, which is 70% of ice40-up5k",
        ),
        ("--max-luts 100", "LUTs, and --max-luts is 100"),
        ("--interval 100 --device ice40-up5k", "DSP blocks, and ice40-up5k has 8"),
        ("--interval 5 --arch folded", "the fastest takes a sample every"),
    ],
)
def test_a_refusal_names_the_resource_and_an_option_that_works(cli, tmp_path, options, cause):
    save_model(MEDIUM, tmp_path / "model.json")
    command = ["generate", tmp_path / "model.json", "-o", tmp_path / "core", "--weight-bits", 8]
    command += ["--activation-bits", 8, *shlex.split(options)]
    refused = cli(*command)
    assert refused.exit_code == 1
    assert cause in refused.stderr
    assert not (tmp_path / "core").exists()
    advice = re.search(r"^Use ((?:--\S+ \w[\w-]* ?)+)", refused.stderr, re.MULTILINE)[1]
    assert cli(*command, *advice.split()).exit_code == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stream_bits": 12}, "multiple of 8"),
        ({"multipliers": 0}, "--multipliers"),
        ({"multipliers": 2, "arch": "parallel"}, "is for a folded core"),
        ({"multipliers": 2, "interval": 9}, "both set the size"),
    ],
)
def test_bad_options(design, options, message):
    with pytest.raises(netlathe.InputError, match=message):
        design(SMALL, **options)


@pytest.mark.parametrize("kind", ["relu", "tanh"])
def test_fixed_widths_give_one_program_at_either_pricing(kind):
    model, rows = (
        dense([5, 8, 3], kind=kind),
        np.random.default_rng(0).normal(size=(300, 5)) * [1, 9, 90, 1, 0.1],
    )
    options = Options(weight_bits=5, activation_bits=6)
    assert (
        quantise(model, rows, options).program
        == quantise(model, rows, replace(options, pricing="bits")).program
    )


def test_priced_in_bits_every_layer_fills_one_width():
    rows = np.random.default_rng(0).normal(size=(2000, 6))
    quantised = quantise(dense([6, 10, 8, 3]), rows, Options(pricing="bits"))
    largest = [np.abs(op.weights).max() for op in quantised.program.operations if isinstance(op, ops.Affine)]
    assert max(largest) < min(2 * min(largest), 1 << 11)
    assert quantised.fidelity.differing_percent <= quantised.fidelity.tolerance_percent


def test_a_routed_core_takes_the_blocks_estimated(tmp_path):
    folder = netlathe.generate(
        dense([4, 40, 2]), output=tmp_path, device="ice40-up5k", multipliers=2, **FIXED
    )
    estimate, cells = folder.design.estimate, place(folder).cells
    assert (cells["ICESTORM_DSP"].used, cells["ICESTORM_RAM"].used) == (estimate.dsp, estimate.bram) != (0, 0)


def test_the_jet_tagger_on_eight_multipliers(shared, tmp_path):
    task = shared / "tasks" / "jet"
    core = netlathe.generate(
        task / "model.onnx", data=task / "train.csv", multipliers=8, output=tmp_path
    ).design
    assert core.interval_cycles <= 590
    assert core.estimate.dsp == 8


@pytest.mark.parametrize("max_luts, arch", [(1500, "folded"), (200_000, "parallel")])
def test_the_search_for_an_unrolled_core_ends_once_none_can_fit(max_luts, arch, monkeypatch, tmp_path):
    model, judged, judge = dense([24, 48, 24], classify=False), [], Judge.__call__
    monkeypatch.setattr(Judge, "__call__", lambda *both: judged.append(both[1]) or judge(*both))

    def trials_and_program(**options):
        judged.clear()
        program = netlathe.generate(model, output=tmp_path, **options).program
        return len(judged), program

    (both, chosen), (alone, forced) = (
        trials_and_program(max_luts=max_luts),
        trials_and_program(max_luts=max_luts, arch=arch),
    )
    assert chosen == forced
    assert both == alone + (arch == "folded")
