"""What every student is asked to do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.dataset import Dataset
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import is_stateful, streams_of


@dataclass(frozen=True, eq=False)
class Job:
    model: Model  # the float model, of any family
    training: Dataset  # the only rows to which anything may be fitted
    all_rows: Floats  # all of --data, for ranges and widths only
    options: Options  # with the device and the seed
    mhz: float
    # Whether the rows that judge were held back from --data. The float model may have been trained on them,
    # and then only a student that copies it closely can match it there.
    held_back: bool = False

    @property
    def is_flat(self) -> bool:
        """Whether each answer follows from one row's features, which arrive in one beat."""
        return not any(streams_of(self.model)) and not is_stateful(self.model)

    @cached_property
    def _places(self) -> Codes | slice:
        return slice(None) if self.training.scored is None else self.training.scored

    @cached_property
    def features(self) -> Floats:
        """The training rows as the model's family sees them, [row, feature]."""
        return self.model.features(self.training.rows)[self._places]

    @cached_property
    def targets(self) -> Codes:
        """Their classes [row], or values [row, output]. For a drifting series these are the changes."""
        targets = np.asarray(self.training.targets)
        if self.model.anchors:
            targets = targets - self.model.baseline(self.training.rows)
        return targets[self._places]
