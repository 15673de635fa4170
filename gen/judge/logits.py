"""A classifier of any family as logits: a number for each class, of which the float model picks the greatest."""

from collections.abc import Callable

import numpy as np

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.nodes import Linear

_LEAST_SHARE = 1e-15  # a share nearer than this to 0 or 1 is lost in rounding


def softmax(logits: Floats) -> Floats:
    """[row, class]"""
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def _log(shares: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(shares, _LEAST_SHARE)))


def _link(scores: Floats) -> Callable[[Floats], Floats]:
    """What undoes the softmax or the sigmoid that such scores seem to have been through."""
    if scores.min() < 0 or scores.max() > 1:
        return lambda values: values
    if scores.shape[1] > 1 and np.allclose(scores.sum(axis=1), 1):
        return _log
    return lambda shares: _log(shares) - _log(1 - shares)


def _gives_logits(graph: Graph) -> bool:
    """Whether it has them to hand, which spares running it twice."""
    return isinstance(graph.node(graph.logits_name), Linear) and not graph.quantised


class Logits:
    """Their scale is arbitrary, so whoever wants probabilities must fit a gain."""

    def __init__(self, model: Model, features: Floats) -> None:
        """`features` are typical ones, which show what kind of scores the model gives."""
        self.model = model
        self.graph = (
            model if isinstance(model, Graph) and (model.input_stream or _gives_logits(model)) else None
        )
        self.link = None if self.graph else _link(model.feature_scores(features))

    def _classes_and_logits(self, features: Floats) -> tuple[Codes, Floats]:
        if self.link:
            return self.model.feature_classes(features), self.link(self.model.feature_scores(features))
        assert self.graph
        logits = self.graph.logits(features)
        return logits.argmax(axis=1) if logits.shape[1] > 1 else (logits[:, 0] > 0).astype(np.intp), logits

    def __call__(self, features: Floats) -> Floats:
        """[row, class]. Where the scores do not explain the model's choice, the choice alone counts."""
        count, (classes, logits) = len(self.model.labels), self._classes_and_logits(features)
        if logits.shape[1] == 1 and count == 2:
            logits = np.hstack([np.zeros_like(logits), logits])
        chosen = np.eye(count + 1, count)[classes]
        if logits.shape[1] != count:
            return np.asarray(chosen)
        return np.where((logits.argmax(axis=1) == classes)[:, None], logits, chosen)
