"""Where the results of two bundles of one spec differ by more than rounding."""

import itertools
from collections.abc import Iterator
from operator import attrgetter

import numpy as np
from pydantic import BaseModel

from optsweep_core.bundles.archive import Archive
from optsweep_core.bundles.contents import BundledRun
from optsweep_core.domain.runs.records import Result
from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.domain.values import Scalar
from optsweep_core.linalg.arrays import Array

# Two numbers agree within the first share of their size, plus the second of their starting size.
TOLERANCES = {"float64": (1e-6, 1e-12), "float32": (1e-3, 1e-5)}
# These tell of the machine or of the way that it computed, and not of the optimizer.
UNCOMPARED = (
    "seconds",
    "seconds_to_tolerance",
    "seconds_basis",
    "effective_engine",
    "note",
    "metrics",
)
FIELDS = [name for name in Result.model_fields if name not in UNCOMPARED]
MOST_LISTED = 1000

Traced = tuple[BundledRun, Array | None]
_identity = attrgetter(*FACTORS, "phase", "study", "trial")


class Difference(BaseModel):
    run: int
    """Its place in the bundle, from 1."""
    optimizer: str
    seed: int
    field: str
    """The first that differs."""
    bundled: Scalar
    fresh: Scalar


class Verification(BaseModel):
    compared: int = 0
    differing: int = 0
    not_done: int = 0
    """Runs of the bundle that have no result to compare."""
    differences: list[Difference] = []
    """The first 1,000."""
    versions: dict[str, tuple[str | None, str | None]] = {}
    """Each library or plug-in whose version is another now: the bundle's, and the fresh one."""


def compare_bundles(bundled: Archive, fresh: Archive) -> Verification:
    found = Verification()
    for number, (run, trace), again in _matched(bundled, fresh):
        if trace is None:
            found.not_done += 1
            continue
        found.compared += 1
        then, now = run.versions or {}, (again and again[0].versions) or run.versions or {}
        found.versions |= {n: (then.get(n), now.get(n)) for n in then if then[n] != now.get(n)}
        if first := next(_differences(run, trace, again), None):
            found.differing += 1
            if found.differing <= MOST_LISTED:
                values = dict(zip(("field", "bundled", "fresh"), first, strict=True))
                which = {"run": number, "optimizer": run.optimizer, "seed": run.seed}
                found.differences.append(Difference.model_validate(which | values))
    return found


def _matched(bundled: Archive, fresh: Archive) -> Iterator[tuple[int, Traced, Traced | None]]:
    """Both are read in step, so only runs that come in another order are held."""
    waiting: dict[object, list[tuple[int, Traced]]] = {}
    ready: dict[object, Traced] = {}
    for number, (old, new) in enumerate(itertools.zip_longest(bundled.runs(), fresh.runs()), 1):
        if old:
            waiting.setdefault(_identity(old[0]), []).append((number, old))
        if new:
            ready[_identity(new[0])] = new
        for key in {_identity(one[0]) for one in (old, new) if one}:
            if key in waiting and key in ready:
                again = ready.pop(key)
                yield from ((*one, again) for one in waiting.pop(key))
    yield from ((*one, None) for some in waiting.values() for one in some)


def _differences(
    run: BundledRun, trace: Array, again: Traced | None
) -> Iterator[tuple[str, Scalar, Scalar]]:
    if again is None or again[1] is None:
        yield "state", run.state, again[0].state if again else "not among the runs"
        return
    other, path = again[0], again[1]
    relative, floor = TOLERANCES[run.dtype]
    starts = np.nan_to_num([trace["loss"][0], trace["gradient_norm"][0]], posinf=0, neginf=0)
    loss, gradient = np.abs(starts).tolist()

    def rounding(name: str) -> float:
        if "gradient_norm" in name:
            return float(floor * gradient)
        return float(floor * (loss if name.endswith(("loss", "oscillation")) else 1))

    results = {name: (getattr(run, name), getattr(other, name)) for name in FIELDS}
    results |= {name: (value, other.metrics.get(name)) for name, value in run.metrics.items()}
    for name, (then, now) in results.items():
        is_number = isinstance(then, float) and isinstance(now, float)
        if then != now and not (
            is_number and abs(then - now) <= relative * abs(then) + rounding(name)
        ):
            yield name, then, now
    if len(trace) != len(path):
        yield "points of the trace", len(trace), len(path)
        return
    for name in trace.dtype.names or ():
        if (
            name == "seconds"
            or name not in (path.dtype.names or ())
            or trace[name].tobytes() == path[name].tobytes()
        ):
            continue
        close = np.isclose(path[name], trace[name], relative, rounding(name), equal_nan=True)
        if not close.all():
            at = close.argmin()
            yield (
                f"{name} at step {trace['step'][at]:g}",
                float(trace[name][at]),
                float(path[name][at]),
            )
