"""What a trace can be drawn against."""

from optsweep_core.linalg.arrays import Array

# A choice's column in a trace, and its axis title.
WORK = {
    "passes": ("data_passes", "Data passes"),
    "steps": ("step", "Steps"),
    "seconds": ("seconds", "Seconds"),
}


def seconds_along(trace: Array, total: float | None) -> Array:
    """A trace of release 0.1.0 has none, so its run's seconds are shared among its passes."""
    if "seconds" in (trace.dtype.names or ()):
        return trace["seconds"]
    passes: Array = trace["data_passes"]
    return passes * ((total or 0.0) / (passes[-1] or 1.0))
