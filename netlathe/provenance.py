"""The record of how `generate` was called, for the top file and the datasheets."""

import hashlib
import inspect
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from netlathe.given_tables import GivenTables
from netlathe.reference import saved
from netlathe.reference.folder import DESIGN, DesignFolder
from netlathe.reference.provenance import VERSION, Provenance
from netlathe.tables.table import Table

_HASHED_OR_LOCAL = ("model", "data", "validation", "ports_like", "output")
_REPEATABLE = ("input_format", "input_range", "output_format", "max_error")
_MAY_BE_FILES = ("input_scale", "input_offset", "no_rule")


def _is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isfile(source)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _spelt(name: str, value: Any) -> Iterator[str]:
    flag = _flag(name)
    if value is True:
        yield flag
    elif isinstance(value, Mapping):
        yield from (f"{flag} {shlex.quote(f'{key}={_text(each, name)}')}" for key, each in value.items())
    elif name in _REPEATABLE and isinstance(value, list | tuple) and isinstance(value[0], str):
        yield from (f"{flag} {shlex.quote(each)}" for each in value)
    else:
        yield f"{flag} {shlex.quote(_text(value, name))}"


def _text(value: Any, name: str) -> str:
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, str) or not np.iterable(value):
        return str(value)
    return (":" if name == "input_range" else ",").join(_text(each, name) for each in value)


def _options(
    function: Callable[..., Any], arguments: Mapping[str, Any], tables: GivenTables
) -> Iterator[str]:
    for name, parameter in inspect.signature(function).parameters.items():
        # A target that was given as an array is part of the data.
        value: Any = tables.target if name == "target" else arguments[name]
        value = Path(value).name if name in _MAY_BE_FILES and _is_file(value) else value
        unset = value is None or (np.isscalar(value) and value == parameter.default)
        if name not in _HASHED_OR_LOCAL and not unset and not (hasattr(value, "__len__") and not len(value)):
            yield from _spelt(name, value)


def _table_bytes(table: Table) -> bytes:
    words = [(column, rows.tolist(), text.to_list()) for column, (rows, text) in sorted(table.words.items())]
    return repr((table.header, table.values.shape, words)).encode() + table.values.astype("<f8").tobytes()


def _hash(what: str, source: Any, content: Callable[[], bytes]) -> dict[str, str]:
    """A file's is what sha256sum prints. Anything else is hashed as netlathe has read it."""
    if _is_file(source):
        with Path(source).open("rb") as file:
            return {f"{what} file": hashlib.file_digest(file, "sha256").hexdigest()}
    return {f"{what} as read": hashlib.sha256(content()).hexdigest()}


def provenance(
    function: Callable[..., Any], arguments: Mapping[str, Any], model: Any, tables: GivenTables
) -> Provenance:
    """`arguments` are those of the call of `function`, and `model` is the float model that was read."""
    hashes = _hash("model", arguments["model"], lambda: saved.encode(model))
    for what, table in (("data", tables.data), ("validation", tables.validation)):
        if table is not None:
            hashes |= _hash(what, arguments[what], partial(_table_bytes, table))
    for name in _MAY_BE_FILES:
        if _is_file(arguments[name]):
            hashes |= _hash(_flag(name), arguments[name], bytes)
    if arguments["ports_like"] is not None:
        old = DesignFolder.open(arguments["ports_like"]).path / DESIGN
        hashes |= _hash(f"--ports-like {DESIGN}", old, old.read_bytes)
    options = tuple(_options(function, arguments, tables))
    return Provenance(version=VERSION, options=options, hashes=hashes)
