"""The three ways that Keras saves a model: an archive, one HDF5 file, or JSON beside its weights."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from netlathe.gen.importers.keras.structure import SAVE_AGAIN, Json
from netlathe.gen.importers.keras.weights import Store
from netlathe.gen.importers.limits import MAX_FILE_BYTES
from netlathe.gen.importers.refusal import Refusal

_MAX_CONFIG_BYTES = 32 << 20
_WEIGHTS_ENDINGS = ("_weights.h5", ".weights.h5", ".h5", "_weights.hdf5", ".hdf5")


def _check_bytes(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(f"{what} is over the limit of {limit >> 20} MiB", "Use a smaller model.")


def _member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    if name not in archive.namelist():
        raise Refusal(f"the archive has no {name}", SAVE_AGAIN)
    entry = archive.getinfo(name)
    _check_bytes(f"its {name}, unpacked,", entry.file_size, limit)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Refusal(f"its {name} is compressed in a way that Keras does not use", SAVE_AGAIN)
    with archive.open(entry) as member:
        return member.read(entry.file_size)  # a bare read would unpack past the stated size


def _weights_beside(path: Path) -> Path:
    stems = dict.fromkeys([path.stem, path.stem.removesuffix("_arch").removesuffix("_architecture")])
    names = [stem + ending for stem in stems for ending in _WEIGHTS_ENDINGS]
    names += ["model.weights.h5"] * (path.name == "config.json")  # an unpacked archive
    found = [path.with_name(name) for name in names if path.with_name(name).is_file()]
    if not found:
        raise Refusal(
            "this is a Keras model without its weights", f"Put them beside it, as {names[0]} or {names[1]}."
        )
    found = [each for each in found if "weights" in each.name.removeprefix(path.stem)] or found
    if len(found) > 1:
        raise Refusal(
            f"both {found[0].name} and {found[1].name} could hold its weights",
            "Keep one of them beside it, or pass the file that holds a whole model.",
        )
    return found[0]


def _parts(path: Path) -> tuple[bytes | None, Path | io.BytesIO]:
    """The configuration, unless it is inside the HDF5 file; and that file."""
    if path.suffix.lower() == ".json":
        _check_bytes("the file", path.stat().st_size, _MAX_CONFIG_BYTES)
        return path.read_bytes(), _weights_beside(path)
    if h5py.is_hdf5(path):  # as a .keras file was, before Keras 2.12
        return None, path
    with zipfile.ZipFile(path) as archive:
        config = _member(archive, "config.json", _MAX_CONFIG_BYTES)
        return config, io.BytesIO(_member(archive, "model.weights.h5", MAX_FILE_BYTES))


@contextmanager
def open_model(path: Path) -> Iterator[tuple[Json, Store]]:
    try:
        config, weights = _parts(path)
        with h5py.File(weights, "r", locking=False) as file:
            if config is None and "model_config" not in file.attrs:
                raise Refusal(
                    "this file holds weights, but no model",
                    "Pass the model's .json file, with this one beside it.",
                )
            saved = json.loads(file.attrs["model_config"] if config is None else config)
            if "training_config" in file.attrs:  # an archive has this in its configuration
                saved["compile_config"] = json.loads(file.attrs["training_config"])
            yield saved, Store(file)
    except PermissionError as error:
        raise Refusal(f"cannot read {error.filename or 'the file'}", "Check its permissions.") from error
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        what = "its weights file" if path.suffix.lower() == ".json" else "the file"
        raise Refusal(f"{what} is cut short, or was not written by Keras ({error})", SAVE_AGAIN) from error
