"""The life of a run under faults, with real processes."""
