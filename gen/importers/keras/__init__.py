"""Networks from Keras and QKeras, whose files are read as plain JSON and HDF5."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from netlathe.gen.importers.check import Imported
from netlathe.gen.importers.kept_states import heads_with_states, report_kept
from netlathe.gen.importers.keras.files import open_model
from netlathe.gen.importers.keras.inputs import input_layers, own_states, sample_shapes
from netlathe.gen.importers.keras.live import original, save
from netlathe.gen.importers.keras.structure import Json, KerasLayer, output_names, read_model
from netlathe.gen.importers.keras.trace import Trace, at, check_supported
from netlathe.gen.importers.keras.wiring import layers_in
from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.selection import Wanted, chosen_outputs
from netlathe.gen.importers.tracing.forms import Forms
from netlathe.gen.importers.tracing.outputs import Heads, model_of
from netlathe.gen.importers.tracing.probabilities import is_sigmoid
from netlathe.gen.importers.tracing.sample import Sample, on_a_sample
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import is_stateful


def _has_binary_loss(config: Json) -> bool:
    loss = (config.get("compile_config") or {}).get("loss")
    return bool(re.search(r"binary_?(focal_?)?crossentropy|'bce'", repr(loss), re.IGNORECASE))


def _traced(path: Path, wanted: Wanted) -> tuple[Imported, KerasLayer, Heads]:
    with at(""), open_model(path) as (config, store), np.errstate(all="ignore"):
        saved = read_model(config)
        states, updates = own_states(saved)
        results = [name for name in output_names(saved) if name not in updates] or updates[:1]
        results = chosen_outputs(results, wanted)
        names = list(dict.fromkeys([*results, *updates]))
        layers = list(layers_in(saved, names))
        for layer in layers:
            with at(layer.place):
                check_supported(layer)
        inputs = input_layers(saved)
        shapes = sample_shapes(inputs, layers)
        kept = {name: shapes.pop(name) for name in states}

        def outputs_of(tensors: dict[str, Forms]) -> dict[str, Forms]:
            integers = [tensors[name] for name in inputs if "int" in str(inputs[name].config.get("dtype"))]
            values = Trace(store, integers).model(saved, [tensors[name] for name in inputs], names)
            return dict(zip(names, values, strict=True))

        def run(sample: Sample) -> tuple[Model, Heads]:
            heads = heads_with_states(sample, kept, updates, results, outputs_of)
            return model_of(sample, heads, quantised=any(each.kind.startswith("Q") for each in layers)), heads

        model, heads = on_a_sample(shapes, run)
        classifies = is_sigmoid(heads.scores) and len(model.outputs) == 1 and _has_binary_loss(config)
    report_kept(states)
    return Imported(model, classifies=classifies), saved, heads


def load(path: Path, wanted: Wanted = None) -> Imported:
    try:
        return _traced(path, wanted)[0]
    except Refusal as refusal:
        raise refusal.in_file(str(path)) from None


def convert(live: Any, wanted: Wanted = None) -> Imported:
    """A live model, which its own Keras saves for us to read, and runs for a comparison."""
    source = f'the Keras model "{live.name}"'
    try:
        with tempfile.TemporaryDirectory() as folder:
            imported, saved, heads = _traced(save(live, Path(folder)), wanted)
    except Refusal as refusal:
        raise refusal.in_file(source) from None
    if is_stateful(imported.model):
        return imported  # running it would change the state of the user's model
    return replace(imported, original=original(live, source, saved, heads))
