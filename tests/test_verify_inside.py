"""`verify` compares the layers' own values, reaches the constants behind them, and checks the package."""

import random
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from engines import LayeredProgram, engine_of
from handmade import edit
from hypothesis import given
from hypothesis import strategies as st
from programs import StreamProgram, build, codes_for, draft_of, finish, streamed_at

import netlathe
from netlathe.gen.folded.schedule import schedule_folded
from netlathe.gen.parallel import schedule_parallel
from netlathe.reference import operations as ops
from netlathe.reference.curves import Curve
from netlathe.reference.errors import CheckError
from netlathe.reference.ports import Field, Span
from netlathe.reference.watches import Check
from netlathe.sim.check import check_vhdl, full_samples
from netlathe.sim.inside.coverage import reach_of

SCHEDULES = {
    "parallel": schedule_parallel,
    "folded": partial(schedule_folded, multipliers=2),
    "streamed": streamed_at(),
    "streamed and folded": streamed_at(40, method="folded"),
    "streamed in digits": streamed_at(40, method="digit-serial"),
    "one array": engine_of(2),
}


def classifier(bias=0, weight=0):
    """Its sums lose so many bits that a small error in one hardly ever changes the class."""
    draft = draft_of((0, 255), (-128, 127))
    draft.layer = "hidden"
    sums = draft.add(
        ops.Affine, "sums", draft.input, weights=((3, 5), (7, weight - 9), (-5, 1)), bias=(9, 41 + bias, 1500)
    )
    hidden = draft.add(ops.Requantise, "hidden", sums, shifts=(5, 11, 5), limits=(Span(0, 31),) * 3)
    draft.layer = "output"
    scores = draft.add(ops.Affine, "scores", hidden, weights=((3, 1, -2), (-1, 2, 3)), bias=(0, 1))
    best = draft.add(ops.ArgBest, "best", scores)
    return draft.finish(
        [(best, [Field(name="class", bits=1, signed=False, labels=("low", "high"))])], keep_inputs=True
    )


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("error", [{"bias": 1}, {"weight": 1}], ids=str)
def test_an_error_that_the_class_hides_is_found_and_named(schedule, error, tmp_path):
    right, codes = classifier(), np.array([[10, 3], [200, -7], [90, 60]])
    assert np.array_equal(right.run(codes), classifier(**error).run(codes))
    sound = build(right, tmp_path / "sound", schedule=SCHEDULES[schedule])
    assert check_vhdl(sound, codes).inner_values > 0
    wrong = build(classifier(**error), tmp_path / "wrong", schedule=SCHEDULES[schedule])
    (wrong.path / "program.json").write_bytes((sound.path / "program.json").read_bytes())
    got = 85 if "bias" in error else 87
    with pytest.raises(
        CheckError, match=f'layer "hidden", neuron 1 of "sums": VHDL {got}, reference 84, on vector 1 '
    ):
        check_vhdl(wrong, codes)


def test_a_wrong_bias_word_in_a_folded_core_is_found(tmp_path):
    folder = build(classifier(), tmp_path, schedule=SCHEDULES["folded"])
    top = folder.path / "rtl/dut.vhd"
    words = re.search(r"n_array_biases_type := \(\s*[\d, ]*?(\d+)\);", top.read_text())
    edit(top, words[0], f"{words[0].removesuffix(words[1] + ');')}{int(words[1]) ^ 1});")
    with pytest.raises(CheckError, match='neuron 0 of "sums"'):
        check_vhdl(folder)


@pytest.mark.parametrize("schedule", ["parallel", "folded", "streamed"])
def test_seeded_changes_to_constants_are_caught(schedule, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from bench.changes import applied, caught_by, changes

    folder = build(classifier(), tmp_path, schedule=SCHEDULES[schedule])
    codes = codes_for(folder.program, random.Random(0), 60)
    kinds = ("a table or memory word", "a constant in a sum", "a constant of the package")
    chosen = [change for change in changes(folder, 14, random.Random(0)) if change.kind in kinds]
    assert len(chosen) >= 4
    for change in chosen:
        with applied(change):
            assert caught_by(folder, codes) in ("package", "ports", "inside only"), change


def test_a_wrong_class_constant_in_the_package_is_found(tmp_path, cli):
    folder = build(classifier(), tmp_path)
    edit(folder.path / "rtl/dut_pkg.vhd", "is_high : natural := 1", "is_high : natural := 0")
    result = cli("verify", folder.path, "--vectors", 0)
    assert result.exit_code == 1
    assert "dut_out_class_is_high is 0, and design.json makes it 1" in result.stderr


def test_coverage_vectors_read_a_table_entry_that_the_others_miss(tmp_path):
    draft, rng = draft_of((0, 65535), (0, 65535)), random.Random(0)
    gap = draft.add(ops.Affine, "gap", draft.input, weights=((1, -1),), bias=(-20_000,))
    near = draft.add(ops.Requantise, "near", gap, shifts=(3,), limits=(Span(0, 255),))
    curve = Curve(first=0, knots=tuple(rng.randrange(200) for _ in range(256)))
    folder = build(finish(draft, draft.add(ops.Table, "curve", near, curves=(curve,), which=(0,))), tmp_path)
    groups = dict(full_samples(folder, None, None, random.Random(0)).groups)
    del groups["coverage vectors"]
    usual = np.concatenate(list(groups.values()))
    missed = max(set(range(256)) - set(folder.program.run(usual, "near").ravel().tolist()))
    assert reach_of(folder.program, usual).entries[0] < 128

    passed = netlathe.verify(folder)
    assert "The vectors reach 2 of 2 weights and 256 of 256 table entries" in str(passed)
    (source,) = [path for path in folder.sources if "_words_type := " in path.read_text()]
    table = re.search(r"_words_type := \(([^)]*)\)", source.read_text())[1]
    words = [int(word) for word in table.split(",")]
    words[255 - missed] //= 2
    words[255 - missed] ^= 1
    edit(source, table, ", ".join(map(str, words)))
    check_vhdl(folder, usual[::8])
    with pytest.raises(CheckError, match=r'neuron 0 of "curve".*coverage vectors'):
        netlathe.verify(folder)


@pytest.mark.parametrize(
    ("program", "schedule"),
    [(StreamProgram(seed), streamed_at()) for seed in (0, 1, 7)] + [(LayeredProgram(0), engine_of(4, 2, 2))],
)
def test_streams_are_seen_inside_too(program, schedule, tmp_path):
    folder = build(program := program.program(), tmp_path, schedule=schedule)
    assert check_vhdl(folder, codes_for(program, random.Random(0), 3)).inner_values > 0


@given(
    st.text(max_size=8),
    st.lists(st.none() | st.integers(0, 6), min_size=1, max_size=8),
    st.lists(st.integers(-9, 9), min_size=2, max_size=2),
    st.lists(st.integers(0, 9), min_size=2, max_size=2),
)
def test_a_check_comment_reads_back_as_written(name, lanes, signed, naturals):
    check = Check(
        name, tuple(lanes), "to_integer(v(3 downto 0)) mod 4", *signed, naturals[0], "dut.1", naturals[1]
    )
    assert str(check).isascii() and str(check).isprintable()
    assert Check.parse(f"  {check}") == check


def test_the_vectors_hold_a_tie_between_each_pair_of_classes(tmp_path):
    draft = draft_of((0, 4095), (0, 4095), (0, 4095))
    weights, bias = ((301, -17, 29), (-46, 283, 12), (-151, -138, 53)), (7, 0, 1_100_000)
    scores = draft.add(ops.Affine, "scores", draft.input, weights=weights, bias=bias)
    field = Field(name="class", bits=2, signed=False, labels=("a", "b", "c"))
    program = draft.finish([(draft.add(ops.ArgBest, "best", scores), [field])], keep_inputs=True)
    found = program.run(full_samples(build(program, tmp_path), None, None, random.Random(0)).codes, "scores")
    tied = {tuple(np.flatnonzero(row == row.max())) for row in found}
    assert tied >= {(0, 1), (0, 2), (1, 2)}
