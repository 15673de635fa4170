"""Symbolic tensors: arrays of affine forms over the results of earlier non-linear steps."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from itertools import count
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from netlathe.gen.graph.builder import Builder
from netlathe.gen.importers.refusal import Refusal, check_size
from netlathe.reference.arrays import Floats
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Tail

Constant = NDArray[Any]
# Takes a Builder and the names of the operands, and gives the name of its result.
AddNode = Callable[..., str]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def by_position(function: _Function) -> _Function:
    """For a function that acts element by element: on a streamed tensor, it is traced for just one position."""

    @wraps(function)
    def either(*arguments: Any, **options: Any) -> Any:
        for each in arguments:
            if isinstance(each, Forms) and each.is_streamed:
                return each.at_one_position(lambda *lanes: function(*lanes, **options), arguments)
        return function(*arguments, **options)

    return cast(_Function, either)


@dataclass(frozen=True, eq=False)
class Stage:
    """A vector that the float graph will hold if an output needs it. One with no operands is the input."""

    width: int
    operands: tuple["Stage", ...] = ()
    add: AddNode | None = None
    forms: "Forms | None" = None  # its value, if it is only an affine map of its operands
    activation: Activation | None = None  # these two tell later steps what `add` does
    tail: Tail = "none"
    is_flag: bool = False  # whether it is a comparison's 0 or 1
    # Whether a window after it can no longer ask for another layout of the input.
    settles_layout: bool = False
    # For a stage that is no node but a model of another family: makes that model from its scores and labels.
    family: "Callable[[Model, Forms], Model] | None" = None
    serial: int = field(default_factory=count().__next__)  # later than those of its operands

    def outputs(self, shape: tuple[int, ...]) -> "Forms":
        return Forms((self,), sparse.eye_array(self.width, format="csr"), np.zeros(shape))

    def argument(self, shape: tuple[int, ...]) -> "Forms":
        """What a stage of one operand is given."""
        (operand,) = self.operands
        return operand.outputs(shape) if operand.forms is None else operand.forms.reshaped(shape)


def ancestors(stages: Iterable[Stage]) -> list[Stage]:
    """These stages and all that they depend on, each after its operands."""
    found, waiting = set(), list(stages)
    while waiting:
        if (stage := waiting.pop()) not in found:
            found.add(stage)
            waiting += stage.operands
    return sorted(found, key=lambda stage: stage.serial)


@dataclass(frozen=True, eq=False)
class Forms:
    """One sample's tensor, whose elements in row-major order are `terms @ the stages end to end + offset`."""

    stages: tuple[Stage, ...]
    terms: sparse.csr_array  # sparse, so that a wide input does not cost its width squared
    offset: Floats  # has the tensor's shape
    name: str = ""  # for the layer that these sums become
    mixed: bool = False  # whether a matrix product went into them
    labels: tuple[str, ...] = ()  # the classes that these are the scores of
    # Where each element is one function of the same element of an earlier tensor: samples of that function.
    curves: Mapping["Forms", Floats] = field(default_factory=dict)
    uncentred: "Forms | None" = None  # the tensor that this is, less its mean
    _held: list[Stage] = field(default_factory=list)  # shared by all the shapes of these same elements

    is_streamed: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.offset.shape

    @property
    def size(self) -> int:
        return self.offset.size

    def flat(self) -> "Forms":
        """With every element at hand at once, which those of a streamed tensor are not."""
        return self

    def at_one_position(self, function: Callable[..., "Forms"], arguments: Sequence[Any]) -> "Forms":
        return function(*arguments)

    def joining(self, parts: Sequence["Forms | Constant"]) -> "Forms | None":
        """`joined`, where the parts can stay streamed."""
        return None

    def lanewise(self) -> tuple[Stage, NDArray[np.intp], Floats] | None:
        """The stage, lane and gain that each element comes from, if each has just one term."""
        if len(self.stages) > 1 or (np.diff(self.terms.indptr) != 1).any():
            return None
        return self.stages[0], np.asarray(self.terms.indices, dtype=np.intp), self.terms.data

    def picked_inputs(self) -> tuple[NDArray[np.intp], Floats] | None:
        """The column and gain of each element, if each is only one column of the input, rescaled."""
        terms = self.terms.copy()
        terms.eliminate_zeros()
        found = self._with(terms, self.offset).lanewise()
        return found[1:] if found and not found[0].operands else None

    def scaled_stage(self) -> Stage | None:
        """The stage whose lanes these are, in order, but for a gain and an offset."""
        found = self.lanewise()
        return found[0] if found and np.array_equal(found[1], np.arange(found[0].width)) else None

    def whole_stage(self) -> Stage | None:
        """The stage whose lanes these are, in order and unchanged."""
        return None if self.offset.any() or (self.terms.data != 1).any() else self.scaled_stage()

    def held(self) -> Stage:
        """These elements as a vector of the graph."""
        if not self._held:
            self._held.append(self.whole_stage() or Stage(self.size, self.stages, forms=self))
        return self._held[0]

    def _shared(self) -> "Forms":
        """Sums that the graph already holds are read from there, rather than added up again."""
        if not self._held or not (self.mixed or self.terms.nnz > self.size):
            return self
        return replace(self._held[0].outputs(self.shape), name=self.name)

    def _with(self, terms: sparse.csr_array, offset: Any) -> "Forms":
        return Forms(self.stages, terms, np.asarray(offset), self.name, self.mixed)

    def reshaped(self, shape: tuple[int, ...]) -> "Forms":
        offset = self.offset.reshape(shape)
        return self if offset.shape == self.shape else replace(self, offset=offset, labels=(), curves={})

    def moved(self, move: Callable[[Constant], Constant]) -> "Forms":
        """Apply a NumPy function that only rearranges, drops or repeats elements."""
        places = np.arange(self.size)
        origins = np.asarray(move(places.reshape(self.shape)))
        if origins.size == 0:
            raise Refusal("its result is empty")
        flat, source = origins.ravel(), self._shared()
        if np.array_equal(flat, places):
            return self.reshaped(origins.shape)
        check_size(int(np.diff(source.terms.indptr)[flat].sum()))
        return source._with(source.terms[flat], source.offset.ravel()[flat].reshape(origins.shape))._trimmed()

    def _trimmed(self) -> "Forms":
        """Without the stages that no element reads."""
        if len(self.stages) == 1:
            return self
        owners = np.repeat(np.arange(len(self.stages)), [stage.width for stage in self.stages])
        read = np.unique(owners[self.terms.indices]).tolist() or [0]
        if len(read) == len(self.stages):
            return self
        terms = self.terms[:, np.flatnonzero(np.isin(owners, read))]
        return replace(self, stages=tuple(self.stages[index] for index in read), terms=terms)

    def broadcast(self, other: tuple[int, ...]) -> "Forms":
        shape = np.broadcast_shapes(self.shape, other)
        check_size(math.prod(shape))
        return self.moved(lambda places: np.broadcast_to(places, shape))

    @by_position
    def scaled(self, factors: Constant, operation: np.ufunc = np.multiply) -> "Forms":
        """Multiply or divide; a true division keeps whole quotients exact."""
        wide = self.broadcast(factors.shape)
        if (factors == 1).all():
            return wide
        wide = wide._shared()
        terms = wide.terms.copy()
        each = np.broadcast_to(factors, wide.shape).ravel()
        terms.data = operation(terms.data, np.repeat(each, np.diff(terms.indptr)))
        return wide._with(terms, operation(wide.offset, factors))

    @by_position
    def plus(self, other: "Forms | Constant") -> "Forms":
        if not isinstance(other, Forms):
            wide = self.broadcast(other.shape)
            return (wide := wide._shared())._with(wide.terms, wide.offset + other) if other.any() else wide
        first, second = self._shared().broadcast(other.shape), other._shared().broadcast(self.shape)
        stages, (ours, theirs) = _aligned([first, second])
        offset, name = np.asarray(first.offset + second.offset), first.name or second.name
        return Forms(stages, ours + theirs, offset, name, first.mixed or second.mixed)._trimmed()

    def times(self, weights: Constant, name: str = "") -> "Forms":
        """The matrix product along the last axis."""
        inputs, outputs = weights.shape
        if self.shape[-1] != inputs:
            raise Refusal(
                f"its weights take {inputs} values, but it is fed {self.shape[-1]}",
                "Export the model with the batch as the first axis of its input.",
            )
        # Folding must cost nothing even if others read these sums too. The graph merges more, once it knows.
        if self.terms.nnz > self.size == inputs and (len(self.stages) > 1 or self.terms.shape[1] > inputs):
            self.held()
        source = self._shared()
        check_size(source.terms.shape[1] * outputs * (self.size // inputs))
        weights = weights.astype(np.float64, copy=False)
        blocks = [
            _product(source.terms[start : start + inputs], weights) for start in range(0, self.size, inputs)
        ]
        terms = sparse.vstack(blocks, format="csr")
        return Forms(source.stages, terms, source.offset @ weights, name or self.name, mixed=True)

    def through(self, add: AddNode, *others: "Forms", shape: tuple[int, ...] | None = None) -> "Forms":
        """The result of `add(builder, this, *others)`, which has this tensor's shape unless another is given."""

        def result(*operands: Forms) -> Forms:
            sizes = np.broadcast_shapes(*(each.shape for each in operands)) if shape is None else shape
            return Stage(math.prod(sizes), tuple(each.held() for each in operands), add).outputs(sizes)

        return by_position(result)(self, *others) if shape is None else result(self, *others)

    @by_position
    def activated(self, activation: Activation) -> "Forms":
        def add(builder: Builder, x: str) -> str:
            return builder.activate(x, activation, f"{x} {activation.kind}")

        if activation.kind == "linear":
            return self.held().outputs(self.shape)
        return Stage(self.size, (self.held(),), add, activation=activation).outputs(self.shape)

    def equals(self, other: "Forms") -> bool:
        """Whether the two have the same elements, but for the rounding of their coefficients."""
        if self.size != other.size:
            return False
        if self.is_streamed or other.is_streamed:
            return self is other
        first, second = self._shared(), other._shared()
        for one, another in ((self, other), (first, second)):
            _, (ours, theirs) = _aligned([one, another])
            if abs(ours - theirs).max() <= 1e-12 * abs(ours).max() and np.allclose(
                one.offset.ravel(), another.offset.ravel(), rtol=1e-12, atol=0
            ):
                return True
        return False


def _product(terms: sparse.csr_array, weights: Floats) -> sparse.csr_array:
    full = 8 * terms.nnz > terms.shape[0] * terms.shape[1]
    return sparse.csr_array(((terms.toarray() if full else terms).T @ weights).T)


def _aligned(parts: Sequence[Forms]) -> tuple[tuple[Stage, ...], list[sparse.csr_array]]:
    """All the stages that the parts read, and each part's terms over those."""
    stages = tuple(sorted({stage for part in parts for stage in part.stages}, key=lambda each: each.serial))
    ends = np.cumsum([stage.width for stage in stages]).tolist()
    end_of = dict(zip(stages, ends, strict=True))

    def widened(part: Forms) -> sparse.csr_array:
        if part.stages == stages:
            return part.terms
        columns = np.concatenate([np.arange(end_of[each] - each.width, end_of[each]) for each in part.stages])
        terms = part.terms
        return sparse.csr_array((terms.data, columns[terms.indices], terms.indptr), (part.size, ends[-1]))

    return stages, list(map(widened, parts))


def joined(parts: Sequence[Forms | Constant]) -> Forms:
    """All the parts' elements, as one vector."""
    if len(parts) == 1 and isinstance(parts[0], Forms):
        return parts[0].reshaped((-1,))
    if streamed := isinstance(parts[0], Forms) and parts[0].joining(parts):
        return streamed
    parts = [part.flat() if isinstance(part, Forms) else part for part in parts]
    # Each branch keeps its own matrix.
    if len({part.stages for part in parts if isinstance(part, Forms)}) > 1:
        parts = [
            part.activated(Activation()) if isinstance(part, Forms) and part.mixed else part for part in parts
        ]
    parts = [part._shared() if isinstance(part, Forms) else part for part in parts]
    traced = [part for part in parts if isinstance(part, Forms)]
    check_size(sum(part.terms.nnz if isinstance(part, Forms) else part.size for part in parts))
    stages, aligned = _aligned(traced)
    width, remaining = aligned[0].shape[1], iter(aligned)
    terms = [
        next(remaining) if isinstance(part, Forms) else sparse.csr_array((part.size, width)) for part in parts
    ]
    offset = np.concatenate([np.ravel(part.offset if isinstance(part, Forms) else part) for part in parts])
    mixed = any(part.mixed for part in traced)
    return Forms(stages, sparse.vstack(terms, format="csr"), offset, traced[0].name, mixed)


def concatenated(parts: Sequence[Forms | Constant], axis: int) -> Forms:
    def move(places: Constant) -> Constant:
        pieces = np.split(places, np.cumsum([part.size for part in parts])[:-1])
        return np.concatenate(
            [each.reshape(part.shape) for each, part in zip(pieces, parts, strict=True)], axis
        )

    return joined(parts).moved(move)


@dataclass(frozen=True, eq=False)
class Choice:
    """The label of the greatest score."""

    scores: Forms
    labels: tuple[str, ...]


Value = Constant | Forms | Choice


def check_forms(values: Forms) -> None:
    if not (np.isfinite(values.terms.data).all() and np.isfinite(values.offset).all()):
        raise Refusal(
            "it divides by zero or overflows",
            "Look for a column or a neuron with zero variance, and retrain.",
        )
