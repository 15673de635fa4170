"""Why a model cannot be imported."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from netlathe.gen.importers.limits import MAX_PARAMETERS
from netlathe.reference.errors import InputError

REEXPORT = "Export the model again; this graph is not consistent."
SEE_THE_LIST = "Build the model from what docs/reference/onnx.md lists, or do this step outside the core."
SEE_THE_KERAS_LIST = SEE_THE_LIST.replace("onnx.md", "keras-and-tflite.md")

# Layers that are often met: why they cannot be built, and a way in that works.
Cause = tuple[str, str]
BIDIRECTIONAL = (
    "it is bidirectional, and a core meets the steps in order",
    "Train a layer that runs forwards only.",
)
ATTENTION = (
    "it is attention, which compares every step with every other",
    "Use convolutional or recurrent layers.",
)
TRANSPOSED = ("it is a transposed convolution", "Use nearest upsampling, followed by a convolution.")
THREE_AXES = ("it slides along three axes, and a core takes two at most", "Make one of them the channels.")


@dataclass(eq=False)
class Refusal(Exception):
    """What was found, and what to do. Its catchers add the place and the file."""

    found: str
    fix: str = SEE_THE_LIST
    place: str = ""

    def at(self, place: str) -> "Refusal":
        return replace(self, place=self.place or place)

    def in_file(self, file: str) -> InputError:
        return InputError(f"{file}{', ' if self.place else ''}{self.place}: {self.found}.\n{self.fix}")


def unsupported(kind: str, causes: Mapping[str, Cause], otherwise: Cause) -> Refusal:
    """`causes` are by a part of the layer's kind."""
    return Refusal(*next((cause for part, cause in causes.items() if part in kind), otherwise))


def check_size(count: int) -> None:
    if count > MAX_PARAMETERS:
        raise Refusal(
            f"{count:,} values are more than the limit of {MAX_PARAMETERS:,} parameters",
            "Use a smaller model.",
        )


def check_finite(what: str, values: object) -> None:
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and not np.isfinite(values).all():
        index = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0]
        raise Refusal(
            f"{what} holds {np.atleast_1d(values)[tuple(index)]} at {index.tolist()}",
            "Train the model again: it diverged, or its data had gaps.",
        )
