"""What `design.json` records of a search under `--max-drop` or `--min-accuracy`. Older folders lack the defaulted fields."""

from msgspec import Struct

PLAIN_KIND = "plain"  # the float model itself, quantised
TABLE_KIND = "table network"


class FrontPoint(Struct, frozen=True):
    """A design than which none in the search was both smaller and more accurate."""

    lut: int  # estimated, unrolled
    drop: float  # points, as estimated from the selection rows
    qualifies: bool
    chosen: bool
    kind: str = ""  # of the student that proposed it
    description: str = ""
    reason: str = ""  # why it does or does not qualify


class Recall(Struct, frozen=True):
    """The percentage of a class's rows that the float model, and then the hardware, get right.

    Precision is the percentage of their answers of that class which are right; none where they never give it.
    """

    label: str
    rows: int
    before: float
    after: float
    precision_before: float | None = None
    precision_after: float | None = None

    @property
    def loss(self) -> float:
        """Points of recall or of precision, whichever fell more."""
        old, new = self.precision_before, self.precision_after
        return max(self.before - self.after, -100.0 if old is None or new is None else old - new)


class Removal(Struct, frozen=True):
    """Counts before and after."""

    neurons: tuple[tuple[int, ...], tuple[int, ...]]  # in each hidden layer
    weights: tuple[int, int]
    unused_inputs: tuple[str, ...]


class Refit(Struct, frozen=True, kw_only=True):
    max_drop: float  # under --min-accuracy, the drop that it amounts to
    min_accuracy: float | None = None
    kind: str = ""
    description: str = ""
    selection: str  # which rows chose the design
    selection_rows: int
    margin: float  # points left for sampling and selection
    drop: float  # on the rows of the design's score
    candidates: int
    front: tuple[FrontPoint, ...]
    recalls: tuple[Recall, ...]  # on the rows of the design's score
    removal: Removal | None  # none where the design is not a pruned network

    @property
    def is_plain(self) -> bool:
        return self.kind == PLAIN_KIND if self.kind else self.removal is None
