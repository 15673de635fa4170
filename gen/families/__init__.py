"""How each family of float model becomes an integer program. Nothing here knows of VHDL."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.baseline import options_for_changes, with_baseline
from netlathe.reference.arrays import Floats
from netlathe.reference.design import Fidelity
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph, is_streamed
from netlathe.reference.program import Program

# Makes a program that strays from the float model by about `noise`, a fraction in the tolerance's own measure.
# The search corrects any constant factor; what matters is that less noise gives a more faithful program.
Lowering = Callable[[float], Program]


def _family(model: Model) -> ModuleType:
    """The module named after the model's family. It has `lowering`, and may have `exact_program` and `with_sweep`."""
    return import_module(f"{__name__}.{type(model).__name__.lower()}")


def has_uniform_widths(model: Model) -> bool:
    """Whether a folded core may give every weight one width, and every activation another."""
    return isinstance(model, Graph) and not model.is_quantised


def require_reloadable(model: Model) -> Graph:
    if not (isinstance(model, Graph) and model.dense_weights) or model.is_quantised or is_streamed(model):
        raise InputError(
            "Only a dense network with float weights can be reloaded, and this model is not one.\n"
            "Build it without --reloadable."
        )
    return model


def lowering_for(model: Model, rows: Calibration, options: Options) -> Lowering:
    """The family is given a plain model and its features, whatever the columns are."""
    lowering: Lowering = _family(model).lowering(
        model.on_features(), rows, options_for_changes(model, options)
    )
    return (lambda noise: with_baseline(lowering(noise), model, options)) if model.anchors else lowering


def exact_program(model: Model, rows: Calibration, options: Options) -> Program:
    fed = model.is_plain or getattr(_family(model), "EXACT_ON_FEATURES", False)
    if not (fed and hasattr(_family(model), "exact_program")):
        raise CheckError("This kind of network cannot be built exactly.\nGive --tolerance above 0.")
    program: Program = _family(model).exact_program(model.on_features(), rows, options)
    return program


def with_sweep(
    fidelity: Fidelity, model: Model, program: Program, rows: Floats, options: Options
) -> Fidelity:
    """The fidelity with the errors over a sweep of the inputs, where the family makes one."""
    sweep = getattr(_family(model), "with_sweep", None)
    return sweep(fidelity, model, program, rows, options) if sweep else fidelity
