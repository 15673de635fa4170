"""Whether a loose `--tolerance` holds for a class of which the table has only about six rows."""

from collections.abc import Iterable

from bench import promises

_ROWS, _SHARES, _TOLERANCE = 6, (0.01, 0.005, 0.002), 3.0


def _mix(seed: int) -> promises.Mix:
    share = _SHARES[seed % len(_SHARES)]
    # A dense network has a second rare class, which has the judge narrow the first one's margin.
    return promises.Mix.of(seed)._replace(
        share=share, rows=int(_ROWS / share), tolerance=_TOLERANCE, second_share=0.04
    )


def run(seeds: Iterable[int] = range(promises.MIXES)) -> None:
    promises.run(seeds, _mix)
