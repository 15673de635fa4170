"""Steering the trainer towards the smallest design within the budget, or the best within a number of LUTs."""

import logging
import math
from typing import cast

from netlathe.gen.judge.accuracy import DropScore
from netlathe.gen.judge.tensors import fields_of
from netlathe.learn.shrink.convolutional.network import Network
from netlathe.learn.shrink.convolutional.starts import first_network, new_outlines, own_outline
from netlathe.learn.shrink.convolutional.trainer import Checkpoint, Trainer
from netlathe.learn.shrink.front import Candidate, Front
from netlathe.learn.shrink.job import Job
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.nodes import Linear
from netlathe.reference.refit import Removal
from netlathe.support.progress import progress

_log = logging.getLogger(__name__)
# The share of its LUTs that a round keeps, and its effort: while LUTs are cheap to give up, and after.
_STRIDE, _STEP = (0.65, 0.6), (0.87, 1.0)
_EASY_DROP, _EASY_LUTS = 0.3, 2000  # of the budget; LUTs are cheap while less is lost and more are left
_NEW_ROUNDS = 2.0  # of training, for a network that does not start from the float model's weights
_MOST_ROUNDS, _MISSES_TO_STOP = 40, 3
_HARDENINGS = 8
_CREEP = (0.92, 1.5)  # likewise, from the smallest network that qualifies
_CREEPS = 12


class Search:
    def __init__(self, job: Job, front: Front) -> None:
        self.model, self.front = cast(Graph, job.model), front
        assert self.model.input_stream and front.streaming
        steps = math.prod(self.model.input_stream.positions)
        self.trainer = Trainer(job, front.streaming.interval(steps), front.effort)
        self.samples = self.trainer.examples.standardised(front.rows)
        self.hardened: dict[Candidate, Network] = {}

    def _score(self, network: Network) -> DropScore:
        return self.front.score(self.trainer.answers(network, self.samples))

    def _removal(self, network: Network) -> Removal:
        widths = [len(node.bias) for node in self.model.nodes if isinstance(node, Linear)]
        fields, used = fields_of(self.model), network.inputs.channel.tolist()
        return Removal(
            neurons=(tuple(widths[:-1]), tuple(len(layer.bias) for layer in network.layers[:-1])),
            weights=(self.model.dense_weights, network.terms),
            unused_inputs=tuple(name for channel, name in enumerate(fields) if channel not in used),
        )

    def _start(self) -> Network:
        """The float model's own chain, or the better of the new ones after some training."""
        trainer, examples = self.trainer, self.trainer.examples
        own = own_outline(self.model)
        if own and own[-1].outputs == examples.outputs:
            network = trainer.train(first_network(own, self.model, examples), _STRIDE[1])
        else:
            outlines = new_outlines(examples.stream.positions, examples.outputs)
            trained = (trainer.train(first_network(o, self.model, examples), _NEW_ROUNDS) for o in outlines)
            network = min(trained, key=lambda network: self._score(network).drop)
        return examples.choose_jitter(
            lambda: trainer.train(network, _STRIDE[1]), lambda x: self._score(x).drop
        )

    def _slim_down(self, network: Network) -> tuple[list[Checkpoint], int]:
        """Ever smaller checkpoints, and the index of the last that need not grow."""
        checkpoints, costs = [Checkpoint(network, 0.0)], self.trainer.costs
        wanted, least, pace = 0, math.inf, _STRIDE
        for _ in progress(range(_MOST_ROUNDS), "pruning"):
            last = checkpoints[-1]
            if (checkpoints[1:] and self.front.out_of_time) or not (
                slim := self.trainer.slim(last.network, *pace)
            ):
                break
            checkpoints.append(slim)
            luts, score = costs(slim.network), self._score(slim.network)
            _log.debug("About %d LUTs: it %s", luts, score.reason)
            pace = _STRIDE if luts > _EASY_LUTS and score.drop <= _EASY_DROP * self.front.max_drop else _STEP
            # Until one qualifies, the best so far is the one to try.
            if not self.front.should_grow(luts, score) or score.bound < least:
                wanted = len(checkpoints) - 1
                least = -math.inf if score.qualifies else min(least, score.bound)
            elif len(checkpoints) - wanted > _MISSES_TO_STOP:
                break
        return checkpoints, wanted

    def _harden(self, checkpoint: Checkpoint) -> bool:
        """Whether the design that is wanted is larger than this one turns out."""
        network = self.trainer.harden(checkpoint)
        channels = "-".join(str(len(layer.bias)) for layer in network.layers[:-1]) or "no"
        described = f"a convolutional network of {channels} hidden channels and {network.terms:,} weights"
        made = self.front.propose(self.trainer.lowering(network), described, removal=self._removal(network))
        self.hardened[made] = network
        _log.debug("Hardened to %d LUTs: it %s", made.lut, made.score.reason)
        return self.front.should_grow(made.lut, made.score)

    def _harden_around(self, checkpoints: list[Checkpoint], index: int) -> None:
        """Walk towards the boundary, until it is crossed."""
        tried: set[int] = set()
        for _ in progress(range(_HARDENINGS), "rounding"):
            if index in tried or not 0 <= index < len(checkpoints) or (tried and self.front.out_of_time):
                return
            tried.add(index)
            index += -1 if self._harden(checkpoints[index]) else 1

    def _creep(self) -> None:
        """Take short steps down from the best so far. Each try draws other batches, so a miss is worth repeating."""
        front, misses = self.front, 0
        for _ in progress(range(round(_CREEPS * front.effort)), "polishing"):
            best = front.best(front.kind)
            if not best or front.fits(best.lut) or misses > _MISSES_TO_STOP or front.out_of_time:
                return
            if slim := self.trainer.slim(self.hardened[best].thawed(), *_CREEP):
                self._harden(slim)
            misses = misses + 1 if front.best(front.kind) is best else 0

    def run(self) -> None:
        _log.info("Refitting a convolutional network")
        self._harden_around(*self._slim_down(self._start()))
        self._creep()
