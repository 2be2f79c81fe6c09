"""How every benchmark times its work and states its result."""

import statistics
import time
from collections.abc import Callable


def timed[T](work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The median seconds of the work, and what it last returned."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        value = work()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), value


def speedup(work: str, *, ours: float, peer: float, must: float | None = None) -> None:
    """Print how many times as fast as the peer we were, from both times in seconds."""
    ratio = peer / ours
    verdict = "" if must is None else f" (must reach {must:g}×: {_met(ratio >= must)})"
    print(f"{work}: {ratio:.3g}×, {ours:.4g} s against {peer:.4g} s{verdict}", flush=True)


def figure(what: str, value: float, unit: str = "", *, at_most: float | None = None) -> None:
    """Print a measurement that has no peer."""
    verdict = "" if at_most is None else f" (at most {at_most:g}: {_met(value <= at_most)})"
    print(f"{what}: {value:.4g} {unit}".rstrip() + verdict, flush=True)


def _met(holds: bool) -> str:
    return "met" if holds else "MISSED"
