"""Smooth rectifiers, such as GELU, built as a ReLU plus a table of the bend."""

import shutil

import numpy as np
import pytest
from engines import engine_of
from graphs import Net, Streamed
from msgspec.structs import replace
from networks import mlp, normal_rows, random_layers, rms_percent
from programs import build, streamed_at

import netlathe
from netlathe.gen.folded.schedule import schedule_folded
from netlathe.gen.graph import streams
from netlathe.gen.judge.fidelity import answers, input_codes
from netlathe.gen.options import Options
from netlathe.gen.parallel import schedule_parallel
from netlathe.gen.search import quantise
from netlathe.reference import operations as ops
from netlathe.reference.errors import CheckError
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.stream_nodes import Stream
from netlathe.sim.check import check_vhdl

RECTIFIERS = [Activation("elu", leak=0.7)]
RECTIFIERS += map(Activation, ["selu", "gelu", "gelu_tanh", "silu", "softplus", "mish", "hard_swish"])


def bends(program):
    return [op for op in program.operations if isinstance(op, ops.Table) and op.name.endswith("bend")]


def lowered(model, rows, **options):
    program = quantise(model, rows, Options(**options)).program
    assert bends(program)
    return program


@pytest.mark.parametrize("activation", RECTIFIERS, ids=lambda each: each.kind)
def test_each_keeps_the_tolerance_on_fresh_rows(activation):
    model, fresh = mlp(random_layers([3, 5, 2], activation)), normal_rows(5000, 3, seed=2)
    program = lowered(model, normal_rows(2000, 3), tolerance=0.1)
    assert rms_percent(answers(model, program, fresh)[1], model.scores(fresh)) < 0.1


def test_the_table_does_not_grow_with_heavy_tails(tmp_path):
    model, rows = mlp(random_layers([3, 6, 1], "gelu")), np.exp(1.5 * normal_rows(2000, 3))
    core = netlathe.generate(model, data=rows, output=tmp_path, tolerance=0.01)
    addresses = [span for op in bends(core.program) for span in core.program.spans[op.sources[0]]]
    assert max(span.bits for span in addresses) >= 14
    assert core.design.estimate.bram == 0


@pytest.mark.parametrize(("pricing", "schedule"), [("digits", schedule_parallel), ("bits", schedule_folded)])
def test_a_dense_core_equals_its_vhdl_in_which_a_wrong_word_is_caught(pricing, schedule, tmp_path):
    net, rows = Net(3), normal_rows(500, 3)
    model = net.model(net.dense(net.dense(net.input, 4, "silu"), 2))
    program = lowered(model, rows, tolerance=0.1, pricing=pricing)
    codes = input_codes(model, program, 2 * rows[:60])
    core = build(program, tmp_path / "right", "xc7", 100, schedule)
    check_vhdl(core, codes)

    (bend,) = bends(program)
    wrong = replace(bend, curves=tuple(replace(c, knots=tuple(k ^ 1 for k in c.knots)) for c in bend.curves))
    changed = replace(program, operations=tuple(wrong if op is bend else op for op in program.operations))
    for source in build(changed, tmp_path / "wrong", "xc7", 100, schedule).sources:
        shutil.copy(source, core.path / source.relative_to(tmp_path / "wrong"))
    with pytest.raises(CheckError, match="reference"):
        check_vhdl(core, codes)


@pytest.mark.parametrize(
    "schedule", [streamed_at(), streamed_at(8), engine_of(2)], ids=["fast", "shared", "array"]
)
def test_a_streamed_core_equals_its_vhdl(schedule, tmp_path):
    net, rows = Streamed(Stream((10,))), normal_rows(300, 10)
    model = net.model(net.dense(streams.global_pool(net, "mean", net.conv(net.input, 2, 3, "mish")), 1))
    program = lowered(model, rows, tolerance=0.1, pricing="bits")
    check_vhdl(build(program, tmp_path, "xc7", 100, schedule), input_codes(model, program, 2 * rows[:8]))


def test_other_weights_load_into_the_same_core(tmp_path):
    first, second = (mlp(random_layers([4, 6, 2], "gelu", seed=seed)) for seed in (0, 1))
    rows, fresh = normal_rows(600, 4), normal_rows(5000, 4, seed=2)
    core = netlathe.generate(first, data=rows, output=tmp_path / "core", reloadable=True, multipliers=2)
    assert bends(core.program)
    loaded = netlathe.image(core, second, data=rows, output=tmp_path / "new")
    assert rms_percent(answers(second, loaded.program, fresh)[1], second.scores(fresh)) < 0.5
    check_vhdl(loaded, loaded.vectors[:20])
