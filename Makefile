# `make` generates, verifies and reports the bundled example. Each target does its own set-up; see `make help`.

PYTHON ?= python3
VENV ?= .venv

# Plain assignments, since names like these are often in the environment. The command line overrides them.
MODEL = examples/iris/iris.onnx
ifeq ($(MODEL),examples/iris/iris.onnx)
DATA = examples/iris/iris.csv
TARGET = species
else
DATA =
TARGET =
endif
OPTIONS =
OUT = build/$(shell name=$$(basename $(call quoted,MODEL)); printf %s "$${name%.*}")
SEED =
COUNT = 500
SYNTH =
BOARD = icebreaker ulx3s
BENCH =
TESTS =

BIN = $(VENV)/bin
LINKS = $(addprefix netlathe/,flow gen learn reference rtl_templates sim support)
INSTALL = $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable
# A variable as one word for the shell, and as an option where it is set.
quoted = '$(subst ','\'',$($(1)))'
option = $(if $($(2)),$(1) $(call quoted,$(2)))
given_or_new_seed = $(or $(SEED),$$($(BIN)/python -c 'import random; print(random.getrandbits(31))'))

.NOTPARALLEL:
.PHONY: all help generate verify report bitstream regress fuzz test lint format bench lock simulators

all: generate verify report

help:
	@echo 'make                 generate, verify and report the bundled example'
	@echo 'make generate        [MODEL=file DATA=table TARGET=column OUT=folder OPTIONS="--clock 200"]'
	@echo 'make verify          simulate the design against the reference [as above, and SEED=n]'
	@echo 'make report          its ports, timing and cost [as above, and SYNTH=1 for Yosys]'
	@echo 'make bitstream       a bitstream for each board, which answers over its serial port [as above, and BOARD=ulx3s]'
	@echo 'make regress         cocotb over every example, with JUnit XML in build/regress.xml [SEED=n]'
	@echo 'make fuzz            random programs: reference = each schedule = its Verilog [SEED=n COUNT=500]'
	@echo 'make test            the test suite [TESTS="pytest arguments"]'
	@echo 'make bench           the benchmarks [BENCH="arguments"]'
	@echo 'make lint, format    check, or reformat, the source'
	@echo 'make lock            bring requirements.lock into line with pyproject.toml (needs uv)'

generate: $(VENV)/.ready
	$(BIN)/netlathe generate $(call quoted,MODEL) $(call option,--data,DATA) $(call option,--target,TARGET) -o $(call quoted,OUT) $(OPTIONS)

# These three take the design as it is on disk, and generate one only where there is none.
ensure_design = @test -e $(call quoted,OUT)/design.json || $(MAKE) --no-print-directory generate

verify: simulators
	$(ensure_design)
	$(BIN)/netlathe verify $(call quoted,OUT) $(call option,--data,DATA) $(call option,--seed,SEED)

report: $(VENV)/.ready $(if $(SYNTH),simulators)
	$(ensure_design)
	$(BIN)/netlathe report $(call quoted,OUT) $(if $(SYNTH),--synth)

bitstream: simulators
	$(ensure_design)
	for board in $(BOARD); do $(BIN)/netlathe export $(call quoted,OUT) --to $$board || exit; done

regress: $(VENV)/.ready-dev simulators
	@seed=$(given_or_new_seed); \
	echo "To replay this run: make regress SEED=$$seed"; \
	NETLATHE_SEED=$$seed $(BIN)/pytest -n 2 -v tests/test_examples.py --junitxml=build/regress.xml

fuzz: $(VENV)/.ready-dev simulators
	@seed=$(given_or_new_seed); \
	echo "To replay this run: make fuzz SEED=$$seed COUNT=$(COUNT). For one program, give its seed and COUNT=1."; \
	NETLATHE_SEED=$$seed NETLATHE_COUNT=$(COUNT) $(BIN)/pytest -n 2 tests/test_random_programs.py tests/test_engine.py -k reference

test: $(VENV)/.ready-dev simulators
	@PYTHON=$(BIN)/python scripts/need verilator
	$(BIN)/pytest -n 2 --dist worksteal $(TESTS)

bench: $(VENV)/.ready-dev simulators
	$(BIN)/python -m bench $(BENCH)

lint: $(VENV)/.ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p netlathe -p bench -p scripts

format: $(VENV)/.ready-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

lock:
	uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 --no-annotate \
		--custom-compile-command 'make lock' --output-file requirements.lock

simulators: $(VENV)/.ready
	@PYTHON=$(BIN)/python scripts/need libpython ghdl iverilog

$(BIN)/pip:
	@PYTHON=$(PYTHON) scripts/need venv
	$(PYTHON) -m venv $(VENV)

# Editors and mypy cannot follow setup.py's map of folders to packages, so they get links in that shape.
$(LINKS):
	ln -s ../$(@F) $@

$(VENV)/.ready: pyproject.toml setup.py requirements.lock | $(BIN)/pip $(LINKS)
	$(INSTALL) '.[synth,serial]'
	$(BIN)/python -m compileall -q netlathe $(addsuffix /,$(LINKS))
	@touch $@

$(VENV)/.ready-dev: $(VENV)/.ready
	$(INSTALL) '.[synth,dev]'
	@touch $@
