"""What each Keras layer does to traced values."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from netlathe.gen.importers.keras import activations, qkeras
from netlathe.gen.importers.keras.operations import within_sample
from netlathe.gen.importers.keras.structure import SAVE_AGAIN, KerasLayer, is_custom, kind_of, plain
from netlathe.gen.importers.keras.weights import Store
from netlathe.gen.importers.layer_names import layer_name
from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.tracing import functions as fn
from netlathe.gen.importers.tracing.forms import Constant, Forms, by_position, concatenated
from netlathe.gen.importers.tracing.quantisers import ready_for
from netlathe.reference.models.activations import Activation

Rule = Callable[[KerasLayer, Store, Forms], Forms]
_EPSILON = 1e-7  # keras.backend.epsilon()
_ONLY_IN_TRAINING = "Dropout AlphaDropout GaussianDropout GaussianNoise SpatialDropout1D SpatialDropout2D ActivityRegularization"


def activated(layer: KerasLayer, store: Store, values: Forms) -> Forms:
    given = layer.config.get("activation") or "linear"
    if isinstance(given, dict) and kind_of(given) in _ACTIVATION_LAYERS and not is_custom(given):
        return LAYERS[kind_of(given)](replace(layer, config=given["config"]), store, values)
    if isinstance(given, dict) and kind_of(given) == "function":
        given = f"{given['config']} (a Python function)" if is_custom(given) else given["config"]
    if qkeras.is_quantiser(given):
        return qkeras.activated(given, values)
    name = kind_of(given) if isinstance(given, dict) else given
    if name == "hard_sigmoid":
        return activations.hard_sigmoid(
            values, 1 / 6 if layer.keras3 else 0.5 if layer.kind[0] == "Q" else 0.2
        )
    if name in activations.COMPOSED:
        return activations.COMPOSED[name](values)
    if name not in activations.PLAIN:
        raise Refusal(
            f"the activation {name} is not supported",
            "Use one that docs/reference/keras-and-tflite.md lists. A PReLU must be a layer of its own.",
        )
    return fn.activate(activations.PLAIN[name], values)


def quantised_weights(layer: KerasLayer, store: Store, kernels: list[str]) -> dict[str, Constant]:
    """These kernels and the bias, each as its QKeras quantiser leaves it."""
    config = layer.config
    if "Quantized" in str(config.get("dtype")):
        raise Refusal(
            "it was changed by model.quantize, which scales each sample anew",
            "Pass the float model with --data, or convert that to an int8 .tflite file.",
        )
    weights = store.weights(layer, [*kernels, "bias"] if config.get("use_bias", True) else kernels)
    for role, array in weights.items():
        if quantiser := config.get(f"{role}_quantizer"):
            flat = array.ravel() if role == "bias" else array.reshape(-1, array.shape[-1])
            weights[role] = qkeras.quantised(quantiser, flat).reshape(array.shape)
    return {"bias": np.zeros(1)} | weights


def ready(layer: KerasLayer, values: Forms, kernel: Constant) -> Forms:
    """The values, in a form that keeps a quantised kernel on its grid."""
    matrix = kernel.reshape(-1, kernel.shape[-1])
    return by_position(lambda x: ready_for(x, matrix))(values) if layer.kind.startswith("Q") else values


def _dense(layer: KerasLayer, store: Store, values: Forms) -> Forms:
    weights = quantised_weights(layer, store, ["kernel"])
    kernel, bias = weights["kernel"], weights["bias"]
    if kernel.shape != (values.shape[-1], layer.config["units"]):
        raise Refusal(
            f"it is {values.shape[-1]} by {layer.config['units']}, but its saved weights are {list(kernel.shape)}",
            "Use the weights that were saved from this model.",
        )
    return activated(
        layer, store, ready(layer, values, kernel).times(kernel, layer_name(layer.name, "")).plus(bias)
    )


def _axes(layer: KerasLayer, values: Forms) -> list[int]:
    given = plain(layer.config.get("axis", -1))
    return [] if given is None else within_sample(given, len(values.shape))


def _along_axes(layer: KerasLayer, values: Forms, statistic: Any) -> Constant:
    axes, statistic = _axes(layer, values), np.asarray(plain(statistic), dtype=np.float64)
    shape = [size if axis in axes else 1 for axis, size in enumerate(values.shape)]
    return np.asarray(statistic.reshape(shape if statistic.size > 1 else ()))


def _gain_and_more(layer: KerasLayer, store: Store, values: Forms, *more: str) -> list[Constant]:
    """A normalisation's gain, its offset, and its other weights."""
    names = [name for name in ("scale", "center") if layer.config.get(name, True)]
    saved = {"scale": 1.0, "center": 0.0, **store.weights(layer, [*names, *more])}
    return [_along_axes(layer, values, each) for each in saved.values()]


def _batch_normalization(layer: KerasLayer, store: Store, values: Forms) -> Forms:
    gain, bias, mean, variance = _gain_and_more(layer, store, values, "mean", "variance")
    return fn.batch_normalised(
        values, gain, bias, mean, variance + layer.config["epsilon"], "moving_variance"
    )


def _layer_normalization(layer: KerasLayer, store: Store, values: Forms) -> Forms:
    if layer.config.get("rms_scaling"):
        raise Refusal("rms_scaling is not supported, and Keras deprecates it", "Use RMSNormalization.")
    gain, bias = _gain_and_more(layer, store, values)
    return fn.layer_normalised(values, _axes(layer, values), layer.config["epsilon"]).scaled(gain).plus(bias)


def _rms_normalization(layer: KerasLayer, store: Store, values: Forms) -> Forms:
    gain = _along_axes(layer, values, store.weights(layer, ["scale"])["scale"])
    return fn.layer_normalised(values, _axes(layer, values), layer.config["epsilon"], False).scaled(gain)


def _normalization(layer: KerasLayer, store: Store, values: Forms) -> Forms:
    adapted = layer.config.get("mean") is None
    saved = store.weights(layer, ["mean", "variance", "count"]) if adapted else layer.config
    mean, variance = (_along_axes(layer, values, saved[name]) for name in ("mean", "variance"))
    deviation = np.maximum(np.sqrt(variance), _EPSILON)
    if layer.config.get("invert"):
        return values.scaled(deviation).plus(mean)
    return values.plus(-mean).scaled(deviation, np.divide)


def _rescaling(layer: KerasLayer, _: Store, values: Forms) -> Forms:
    scale, offset = (np.asarray(plain(layer.config[name]), dtype=np.float64) for name in ("scale", "offset"))
    return values.scaled(scale).plus(offset)


def _relu(layer: KerasLayer, _: Store, values: Forms) -> Forms:
    top, leak, threshold = (
        plain(layer.config.get(name)) for name in ("max_value", "negative_slope", "threshold")
    )
    return activations.relu(values, top, leak or 0, threshold or 0)


def _leaky_relu(layer: KerasLayer, _: Store, values: Forms) -> Forms:
    config = layer.config
    return fn.prelu(values, plain(config["alpha"] if "alpha" in config else config["negative_slope"]))


def _flatten(layer: KerasLayer, _: Store, values: Forms) -> Forms:
    if layer.config.get("data_format") == "channels_first":
        values = values.moved(lambda places: np.moveaxis(places, 1, -1))
    return values.moved(lambda places: places.reshape(1, -1))


def _reshape(layer: KerasLayer, _: Store, values: Forms) -> Forms:
    return values.moved(lambda places: places.reshape(1, *plain(layer.config["target_shape"])))


def _permute(layer: KerasLayer, _: Store, values: Forms) -> Forms:
    return values.moved(lambda places: places.transpose(0, *plain(layer.config["dims"])))


def _quantised_activation(layer: KerasLayer, store: Store, values: Forms) -> Forms:
    return activated(layer, store, replace(values, name=values.name or layer_name(layer.name, "")))


_ACTIVATION_LAYERS = ("ReLU", "LeakyReLU", "ELU", "Softmax")
RESHAPERS = {"Flatten": _flatten, "Reshape": _reshape, "Permute": _permute}
IDLE = ("Identity", *_ONLY_IN_TRAINING.split())
LAYERS: dict[str, Rule] = {
    "Dense": _dense,
    "QDense": _dense,
    "Activation": activated,
    "QActivation": _quantised_activation,
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "RMSNormalization": _rms_normalization,
    "UnitNormalization": lambda layer, _, values: fn.l2_normalised(values, _axes(layer, values), _EPSILON),
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    "ReLU": _relu,
    "ThresholdedReLU": lambda layer, _, values: activations.relu(
        values, threshold=plain(layer.config["theta"])
    ),
    "LeakyReLU": _leaky_relu,
    "ELU": lambda layer, _, values: fn.activate(
        Activation("elu", float(plain(layer.config["alpha"]))), values
    ),
    "PReLU": lambda layer, store, values: fn.prelu(values, store.weights(layer, ["alpha"])["alpha"]),
    "Softmax": lambda layer, _, values: activations.softmax(values, _axes(layer, values)),
    **RESHAPERS,
    **dict.fromkeys(IDLE, lambda layer, _, values: values),
}


def _pairwise(function: Callable[[Forms, Forms], Forms]) -> Callable[[KerasLayer, list[Forms]], Forms]:
    def merge(_: KerasLayer, parts: list[Forms]) -> Forms:
        # Keras adds the axes that a part lacks after the batch's.
        rank = max(len(part.shape) for part in parts)
        return reduce(
            function, [part.reshaped((1,) * (rank - len(part.shape)) + part.shape) for part in parts]
        )

    return merge


def _dot(layer: KerasLayer, parts: list[Forms]) -> Forms:
    if any(len(part.shape) != 2 for part in parts):
        raise Refusal("it multiplies two matrices, as attention does", "Apply Dot to two vectors.")
    a, b = (
        fn.l2_normalised(part, [1], _EPSILON) if layer.config.get("normalize") else part for part in parts
    )
    return fn.summed(fn.multiplied(a, b), [1])


_add = _pairwise(Forms.plus)
MERGES: dict[str, Callable[[KerasLayer, list[Forms]], Forms]] = {
    "Add": _add,
    "Subtract": _pairwise(fn.subtracted),
    "Multiply": _pairwise(fn.multiplied),
    "Average": lambda layer, parts: _add(layer, parts).scaled(np.asarray(len(parts)), np.divide),
    "Minimum": _pairwise(fn.minimum),
    "Maximum": _pairwise(fn.maximum),
    "Concatenate": lambda layer, parts: concatenated(parts, *_axes(layer, parts[0])),
    "Dot": _dot,
}


def apply(layer: KerasLayer, store: Store, inputs: list[Forms]) -> Forms:
    if layer.kind in MERGES:
        return MERGES[layer.kind](layer, inputs)
    (values,) = inputs
    result = LAYERS[layer.kind](layer, store, values)
    if result.size != values.size and layer.kind not in ("Dense", "QDense"):
        raise Refusal(f"its settings do not fit the {values.size} values that it is fed", SAVE_AGAIN)
    return result
