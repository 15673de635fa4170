"""The command line. Each public module holds one `command`, and imports only click until that runs."""

import atexit
import gc
import importlib
import io
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from netlathe.reference.errors import InputError, NetlatheError

# Netlists are many small objects with no cycles, so collecting often is waste.
_OBJECTS_A_COLLECTION = 100_000


class _Messages(logging.Handler):
    """Notes and warnings, on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + record.getMessage(), err=True)


@contextmanager
def _showing_messages() -> Iterator[None]:
    log, handler = logging.getLogger("netlathe"), _Messages()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """Treat `kill` like Ctrl-C, so that tools are stopped and a half-made change is undone."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"error: {message}", err=True)
    sys.exit(status)


def _discard_output() -> None:
    """Keep Python from failing once more as it flushes standard output on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # A console may lack a letter of a column's name, as those of Windows do.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        gc.set_threshold(_OBJECTS_A_COLLECTION)
        atexit.register(gc.freeze)  # nor need the last collection look over what is about to go
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _showing_messages(), _unwinding_on_termination():
                super().invoke(ctx)
                sys.stdout.flush()
        except NetlatheError as error:
            _fail(str(error), error.exit_status)
        except BrokenPipeError:
            # The reader has all it wants, as `head` does: end quietly, with the shell's status for that.
            _discard_output()
            sys.exit(141)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            _fail(f"{place}{error.strerror or error}.", InputError.exit_status)
        except KeyboardInterrupt:
            _fail("interrupted.", 130)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="netlathe", prog_name="netlathe")
def main() -> None:
    """Turn a small trained neural network into small, verified VHDL.

    Exit status: 0 done; 1 a check failed or a budget cannot be met; 2 bad input.
    """
