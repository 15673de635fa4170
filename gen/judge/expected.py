"""What a classifier's own probabilities expect of new rows. With few labels, this says more than they do."""

from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import value_and_grad
from scipy.optimize import minimize

from netlathe.gen.judge.domain import whole_columns
from netlathe.gen.judge.logits import Logits, softmax
from netlathe.reference.arrays import Codes, Floats, rms
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import streams_of
from netlathe.reference.models.stream_nodes import Stream

_ROWS_TO_CALIBRATE = 5000
_LABEL_NOISE = 0.005  # so that one wrong label on an easy row does not flatten every probability
_BIAS_DEVIATION = 1.5  # of a class's logit, before any label is seen; reweighting a class ninefold adds 2.2
_MOST_LOG_GAIN = 6.0
# The share of a copy's deviation that comes from another row. On the benchmark tables, 0.3 changes the expected
# drop by about a fifth, mostly upwards, where noise that ignores the classes multiplies it by 2 to 10.
_WIDEST_MIX, _ROWS_AT_WIDEST = 0.45, 200
# Along an axis, for each one that a stream's copy moves; a digit of MNIST moves a pixel.
_POSITIONS_A_MOVE = 32


def probabilities(model: Model, features: Floats, labelled: Codes, labels: Codes) -> Floats:
    """The model's logits with a gain, and a bias for each class, fitted to some rows' labels (temperature scaling).

    The result is [row, class]. All the rows are answered together and in order, as a model with a state needs.
    """
    sample = slice(None, None, -(-len(labels) // _ROWS_TO_CALIBRATE))
    everywhere = Logits(model, features[labelled[sample]])(features)
    logits = everywhere[labelled[sample]]
    logits = logits - logits.max(axis=1, keepdims=True)
    unit, classes = rms(logits) or 1.0, logits.shape[1]
    known = np.eye(classes)[labels[sample]]

    def loss(fitted: Any) -> Any:
        powers = anp.exp(logits / unit * anp.exp(fitted[0]) + fitted[1:])
        shares = anp.sum(powers * known, axis=1) / anp.sum(powers, axis=1)
        prior = anp.sum(fitted[1:] ** 2) / (2 * _BIAS_DEVIATION**2)
        return prior - anp.sum(anp.log(shares + _LABEL_NOISE / classes))

    bounds = [(-_MOST_LOG_GAIN, _MOST_LOG_GAIN)] * (1 + classes)
    fitted = minimize(value_and_grad(loss), np.eye(1 + classes)[0], jac=True, bounds=bounds).x
    return softmax(np.exp(fitted[0]) / unit * everywhere + fitted[1:])


def mix_for(rows: int) -> float:
    """How much `copies_within_class` should mix to smooth this many rows."""
    return float(_WIDEST_MIX * min(1.0, (_ROWS_AT_WIDEST / rows) ** 0.5))


def _moved(stream: Stream, rows: Floats, generator: np.random.Generator) -> Floats:
    """Each sample a little earlier or later along one of its axes, with its edge repeated."""
    maps, axes = stream.from_rows(rows).copy(), len(stream.positions)
    ways = generator.integers(2 * axes, size=len(rows))
    for way in range(2 * axes):
        size, chosen = stream.positions[way // 2], ways == way
        places = np.arange(size) + (-1) ** way * max(size // _POSITIONS_A_MOVE, 1)
        maps[chosen] = maps[chosen].take(places, axis=1 + way // 2, mode="clip")
    return np.asarray(stream.to_rows(maps))


def copies_within_class(
    model: Model, bases: Floats, kin: Floats, mix: float, generator: np.random.Generator
) -> Floats:
    """A copy of each of `bases`, mixed with one of `kin`, which are the rows of the same class.

    This is the smoothed bootstrap with Silverman's shrinkage. It keeps the class's mean and covariance, so the
    copies come near other classes about as often as new rows will. Two streams are seldom in step, and their mixture
    would be like neither, so a stream is moved slightly instead.
    """
    if stream := streams_of(model)[0]:
        return _moved(stream, bases, generator)
    mean = kin.mean(axis=0)
    others = kin[generator.integers(len(kin), size=len(bases))]
    copies = mean + np.sqrt(1 - mix**2) * (bases - mean) + mix * (others - mean)
    np.clip(copies, kin.min(axis=0), kin.max(axis=0), out=copies)
    np.rint(copies, out=copies, where=whole_columns(kin))
    return np.where([bool(column.categories) for column in model.columns], bases, copies)
