"""On random programs, reference = parallel VHDL = folded VHDL = the Verilog of both. This is `make fuzz`."""

import os
import random
from functools import partial

import pytest
from programs import LongProgram, StreamProgram, build, codes_for, random_program, streamed_at

from netlathe.flow.verilog import convert
from netlathe.gen.folded.schedule import schedule_folded
from netlathe.gen.parallel import schedule_parallel
from netlathe.sim.check import check_verilog, check_vhdl

FIRST = int(os.environ.get("NETLATHE_SEED", "0"))
COUNT = int(os.environ.get("NETLATHE_COUNT", "14"))
# Programs with long vectors take Icarus ten times as long, so only some of them are converted.
LONG_EVERY, LONG_IN_VERILOG_EVERY = 6, 60
STREAM_IN_VERILOG_EVERY = 6


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_every_form_of_a_program_equals_the_reference(seed, tmp_path):
    rng, long = random.Random(seed), seed % LONG_EVERY == 1
    program = LongProgram(seed).program() if long else random_program(seed)
    device, codes = rng.choice(["xc7", "ecp5", "ice40", "ice40-hx8k"]), codes_for(program, rng)

    schedule = partial(schedule_parallel, stream_bits=rng.choice([None, None, None, 8, 24]))
    parallel = build(program, tmp_path / "parallel", device, rng.choice([10, 100, 300]), schedule)
    schedule = partial(
        schedule_folded, multipliers=rng.randint(1, 9), stream_bits=rng.choice([None, 8, 8, 24, 64])
    )
    folded = build(program, tmp_path / "folded", device, rng.choice([30, 150]), schedule)

    check_vhdl(folded, codes, seed)
    # Only a parallel core is quick enough for hundreds of extremes and decision edges.
    checked = check_vhdl(parallel, seed=seed)
    assert checked.interval_cycles == max(parallel.design.input_beats, parallel.design.output_beats)
    if not long or seed % LONG_IN_VERILOG_EVERY == 1:
        for folder in (parallel, folded):
            check_verilog(folder, convert(folder), codes[:8], seed)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_streamed_core_equals_the_reference(seed, tmp_path):
    rng, program = random.Random(seed), StreamProgram(seed).program()
    method = rng.choice([None, None, "digit-serial", "digit-serial", "folded", "running"])
    slowness = rng.choice({None: [1, 1, 3], "folded": [40]}.get(method, [2, 3, 8]))
    schedule = streamed_at(slowness, rng.choice([None, None, None, 8, 24]), method)
    folder = build(program, tmp_path, rng.choice(["xc7", "ecp5", "ice40"]), rng.choice([30, 150]), schedule)

    codes = codes_for(program, rng)
    check_vhdl(folder, codes, seed)
    if seed % STREAM_IN_VERILOG_EVERY == 0:
        check_verilog(folder, convert(folder), codes[:4], seed)
