"""About how much of the database a sweep will take."""

from collections import Counter

from optsweep_core.domain.runs.records import TRACE_POINTS, Trace
from optsweep_core.domain.specs.factors import HELD_OUT
from optsweep_core.domain.specs.grid import most_steps
from optsweep_core.planning.memory import DOUBLE
from optsweep_core.planning.spec import Spec

# A pending run with its indexes, and what its result adds beside the trace.
ROW_BYTES, RESULT_BYTES = 300, 1000


def disk_bytes(spec: Spec) -> int:
    """If no run ends early. A user's model may record more than this knows of."""
    grid, controls = spec.grid, spec.controls
    splits = sum(any(grid.levels[name]) for name in HELD_OUT)
    classifies = any(info.classifier for info in grid.model_infos.values())
    columns = len(Trace.model_fields) + len(controls.record) + splits * (1 + classifies)
    spacing = min(controls.record_every or 1, 1)
    lengths = Counter(map(most_steps, grid.methods))
    points = sum(min(steps / spacing + 1, TRACE_POINTS) * n for steps, n in lengths.items())
    each = ROW_BYTES + RESULT_BYTES + DOUBLE * columns * points / len(grid.methods)
    return round(each * spec.search.most_runs(grid))
