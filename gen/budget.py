"""How much of a part a core may take, and how long."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from netlathe.gen.devices import Device
from netlathe.reference.design import Resources
from netlathe.support.checks import require_range

DEFAULT_SHARE = 0.7  # of a part's LUTs and flip-flops, since the core shares its chip
_NOUNS = {"bram": "block RAMs", "dsp": "DSP blocks", "lut": "LUTs", "ff": "flip-flops"}


class Excess(NamedTuple):
    resource: str
    needed: int
    allowed: int
    at_least: bool = False  # the core was too large to be worth building
    placed: bool = False  # LUTs are counted as the logic cells that the core will occupy

    @property
    def amount(self) -> str:
        noun = "logic cells" if self.placed else _NOUNS[self.resource]
        return f"{'over ' * self.at_least}{self.needed:,} {noun}"


@dataclass(frozen=True)
class Budget:
    device: Device
    lut: int | None = None  # the user's own limits
    dsp: int | None = None
    bram: int | None = None
    latency: float | None = None  # nanoseconds

    def __post_init__(self) -> None:
        require_range("--max-luts", self.lut, 1)
        require_range("--max-dsps", self.dsp, 0)
        require_range("--max-brams", self.bram, 0)
        require_range("--max-latency", self.latency, 0.001, 1e12)

    def limit(self, resource: str) -> int | None:
        given: int | None = getattr(self, resource, None)
        if not self.device.capacity:
            return given
        whole: int = getattr(self.device.capacity, resource)
        if given is not None:
            return min(given, whole)
        # Whoever sets a limit on LUTs has decided how much of the chip the core gets.
        return round(whole * DEFAULT_SHARE) if resource in ("lut", "ff") and self.lut is None else whole

    @property
    def is_boundless(self) -> bool:
        return all(self.limit(resource) is None for resource in _NOUNS)

    def excesses(self, used: Resources) -> Iterator[Excess]:
        for resource in _NOUNS:
            cells = self.device.logic_cells(used) if resource == "lut" else None
            needed = cells or getattr(used, resource)
            if (limit := self.limit(resource)) is not None and needed > limit:
                yield Excess(resource, needed, limit, placed=cells is not None)

    def excess(self, used: Resources) -> Excess | None:
        return next(self.excesses(used), None)

    def describe(self, excess: Excess) -> str:
        """Where the limit comes from."""
        if getattr(self, excess.resource, None) == excess.allowed:
            return f"--max-{excess.resource}s is {excess.allowed:,}"
        if getattr(self.device.capacity, excess.resource) == excess.allowed:
            return f"{self.device.name} has {excess.allowed:,}"
        return f"a core may take {excess.allowed:,}, which is {DEFAULT_SHARE:.0%} of {self.device.name}"
