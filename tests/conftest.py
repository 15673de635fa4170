"""Fixtures and settings for every test."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from netlathe.cli import main

# The tests already run side by side.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside samples and benchmark tasks beside the checkout."""
    path = Path(__file__).resolve().parents[2] / "shared"
    if not path.is_dir():
        pytest.skip("../shared is absent")
    return path


@pytest.fixture
def cli():
    """Run the command line in this process. The result has `exit_code`, `stdout` and `stderr`."""
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def few_rows(monkeypatch):
    """Far fewer rows to fit and to judge on than usual."""
    for name, count in {
        "population.FIT_ROWS": 500,
        "population.CHECK_ROWS": 1000,
        "rows._FIT_STEPS": 400,
        "rows._CHECK_STEPS": 1000,
    }.items():
        monkeypatch.setattr(f"netlathe.gen.judge.{name}", count)


@pytest.fixture
def short_search(monkeypatch):
    """--max-drop with a small part of its usual effort."""
    from netlathe.learn.shrink.shift_add import descent, search, trainer
    from netlathe.learn.shrink.tables import search as table_search

    monkeypatch.setattr(trainer, "_WORK_A_ROUND", 2_400_000)
    monkeypatch.setattr(trainer, "_WORK_A_POLISH", 1)
    monkeypatch.setattr(descent, "_FEWEST_STEPS", 40)
    monkeypatch.setattr(search, "_STEP", (0.8, 1.0))
    monkeypatch.setattr(search, "_POLISHES_AT_FIRST", 1)
    monkeypatch.setattr(search, "_POLISHES_AT_LAST", 3)
    monkeypatch.setattr(table_search, "_SECONDS", 0.5)
    monkeypatch.setattr(table_search, "_SHORT_ROUND", 10)
    monkeypatch.setattr(table_search, "_LONG_ROUND", 15)
