"""The VHDL as a reviewer reads it: its names, its comments, its record, and what other tools say of it."""

import hashlib
import random
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from bridged import filter_program, folded, parallel
from engines import engine_of
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import mlp, normal_rows, random_layers
from programs import RandomProgram, StreamProgram, build, codes_for, draft_of, finish, streamed_at

import netlathe
from netlathe.flow.verilog import convert
from netlathe.reference import operations as ops
from netlathe.reference.liveness import ignored_bits
from netlathe.reference.pins import by_name, core_pins, port_map, signals
from netlathe.reference.ports import Span
from netlathe.reference.provenance import VERSION
from netlathe.sim import tools
from netlathe.sim.check import check_verilog, check_vhdl
from netlathe.support.saving import save_model

SCHEDULES = {"parallel": parallel(), "folded": folded(), "streamed": streamed_at()}


def two_layers():
    draft = draft_of((0, 255), (-8, 7), (0, 3))
    draft.layer = "first"
    coarse = draft.add(ops.Requantise, "x", draft.input, shifts=(3, 0, 0), limits=(Span(-8, 31),) * 3)
    line = draft.add(ops.Delay, "line", coarse, depth=2)
    sums = draft.add(ops.Affine, "fc1", line, weights=((3, 0, 0, 1, -5, 0), (0, 1, 0, 7, 0, 0)), bias=(2, -9))
    hidden = draft.add(ops.Requantise, "relu", sums, shifts=(1, 1), limits=(Span(0, 63),) * 2)
    draft.layer = "second"
    return finish(draft, draft.add(ops.Affine, "fc2", hidden, weights=((5, -3),), bias=(1,)))


def test_layers_that_share_a_clock_keep_their_own_entities(tmp_path):
    folder = build(two_layers(), tmp_path, mhz=20)
    assert folder.design.latency_cycles == 2
    first, second = ((tmp_path / f"rtl/dut_{layer}.vhd").read_text() for layer in ("first", "second"))
    assert "v_fc1_0 := " in first and "fc2" not in first
    assert "v_fc2_0 := " in second and "fc1" not in second
    assert 'o_relu_1 : out natural range 0 to 63  -- "relu"[1]' in first
    assert '-- "fc1" (2 lanes, signed 9 bits, -33 to 215): weighted sums of "line", each with a bias' in first
    assert '-- "fc1"[0] = 3*"line"[0] + 1*"line"[3] - 5*"line"[4] + 2\n' in first
    check_vhdl(folder)
    check_verilog(folder, convert(folder))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_every_schedule_writes_each_neurons_equation(schedule, tmp_path):
    folder = build(two_layers(), tmp_path, schedule=SCHEDULES[schedule])
    text = "".join(path.read_text() for path in folder.sources)
    assert '-- "fc1"[1] = 1*"line"[1] + 7*"line"[3] - 9\n' in text
    assert '-- "fc2"[0] = 5*"relu"[0] - 3*"relu"[1] + 1\n' in text
    assert not re.search(r"\b[iov]_(sum|add|sub|diff|invert|clamp|choose)\d", text)


def test_the_single_array_has_its_equations_too(tmp_path):
    draft = draft_of((0, 255), (-8, 7))
    program = finish(draft, draft.add(ops.Affine, "fc", draft.input, weights=((3, -2), (1, 5)), bias=(4, 0)))
    folder = build(program, tmp_path, schedule=engine_of(2))
    assert '-- "fc"[0] = 3*"input"[0] - 2*"input"[1] + 4\n' in folder.sources[-1].read_text()


def test_the_top_file_and_both_datasheets_record_what_the_core_was_made_from(tmp_path):
    save_model(mlp(random_layers([2, 3, 1])), model := tmp_path / "net.json")
    np.savetxt(data := tmp_path / "rows.csv", normal_rows(60, 2), delimiter=",")
    np.savetxt(gains := tmp_path / "gains.csv", [1, 2])
    options = {
        "tolerance": 5,
        "input_format": "s16,0.001",
        "input_scale": gains,
        "input_range": {"x0": (-3, 3.5)},
    }
    folder = netlathe.generate(model, data=data, output=tmp_path / "core", **options)
    netlathe.report(folder, html=True)
    for name in ("rtl/net.vhd", "datasheet.md", "datasheet.html"):
        text = (folder.path / name).read_text().replace("\\", "")
        assert (
            f"netlathe {VERSION} with the options --input-format s16,0.001 --input-range x0=-3:3.5 " in text
        )
        assert "--input-scale gains.csv --tolerance 5" in text
        for what, path in (("model", model), ("data", data), ("--input-scale", gains)):
            assert f"SHA-256 of the {what} file: {hashlib.sha256(path.read_bytes()).hexdigest()}" in text
        assert re.search(r"The core ignores input bits \d\.\.0, of", text)
        assert tmp_path.name not in text


def test_an_option_that_was_repeated_is_recorded_as_it_was_typed(tmp_path):
    formats, ranges = ["x0=s8,0.25", "x1=u6,0.5"], ["x0=-1:1", "x1=0:2"]
    folder = netlathe.generate(
        mlp(random_layers([2, 1])), output=tmp_path, input_format=formats, input_range=ranges
    )
    assert folder.design.provenance.options == (
        *(f"--input-format {each}" for each in formats),
        *(f"--input-range {each}" for each in ranges),
    )


def test_a_model_and_rows_in_memory_are_hashed_by_their_contents(tmp_path):
    def hashes(seed, rows):
        model = mlp(random_layers([2, 1], seed=seed))
        return netlathe.generate(
            model, data=normal_rows(rows, 2), output=tmp_path, tolerance=9
        ).design.provenance.hashes

    first, again, other = hashes(0, 40), hashes(0, 40), hashes(1, 41)
    assert first == again and list(first) == ["model as read", "data as read"]
    assert not set(first.values()) & set(other.values())


def test_the_recorded_version_is_the_packages():
    assert (
        tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]["version"]
        == VERSION
    )


def test_dropped_bits_and_unread_fields_are_listed():
    assert ignored_bits(two_layers()) == {"x0": (0, 1, 2), "x2": (16, 17)}


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([RandomProgram, StreamProgram]))
def test_no_result_depends_on_an_ignored_bit(seed, kind):
    program = kind(seed).program()
    codes, ignored, masks = codes_for(program, random.Random(seed), 20), ignored_bits(program), []
    for field in program.input.fields:
        mask = sum(1 << place - field.lsb for place in ignored.get(field.name, ()))
        masks.append(mask - 2 * (mask & field.signed << field.bits - 1))
    flipped = codes ^ np.array(masks * program.input.steps, dtype=object)
    assert np.array_equal(program.run(codes), program.run(flipped))


@pytest.mark.skipif(not shutil.which("verilator"), reason="Verilator is absent; make test installs it")
@pytest.mark.parametrize("schedule", [*SCHEDULES.values(), parallel(8), folded(8)])
def test_exported_verilog_passes_verilators_lint(schedule, tmp_path):
    for number, program in enumerate(
        [filter_program(), RandomProgram(1).program(), RandomProgram(7).program()]
    ):
        (tmp_path / "dut.v").write_text(convert(build(program, tmp_path / str(number), schedule=schedule)))
        tools.run(["verilator", "--lint-only", "dut.v"], tmp_path, "Verilator objects")


@pytest.mark.parametrize("schedule", [*SCHEDULES.values(), parallel(8), folded(8)])
def test_an_undefined_bus_between_samples_draws_no_warning(schedule, tmp_path):
    folder = build(filter_program(), tmp_path, schedule=schedule)
    pins = core_pins(folder.design)
    (tmp_path / "bench.vhd").write_text(f"""
        library ieee; use ieee.std_logic_1164.all;
        entity bench is end;
        architecture a of bench is
        {signals(pins, "")}
        begin
          core : entity work.dut {port_map(by_name(pins, ""))}
          process
            variable results : natural := 0;
          begin
            m_axis_tready <= '1';
            for clock in 0 to 400 loop
              aresetn <= '0' when clock < 2 else '1';
              s_axis_tvalid <= '1' when clock mod 3 = 2 else '0';
              s_axis_tdata <= (others => '1') when clock mod 3 = 2 else (others => 'X');
              aclk <= '0'; wait for 5 ns; aclk <= '1'; wait for 5 ns;
              results := results + boolean'pos(m_axis_tvalid = '1');
            end loop;
            assert results > 3;
            wait;
          end process;
        end;""")
    command = ["ghdl", "-c", "--std=08", *folder.design.files, "bench.vhd", "-r", "bench"]
    assert tools.run(command, tmp_path, "the bench failed") == ""
