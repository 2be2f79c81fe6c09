"""Combinations of optimizer, model and batches that cannot work."""

from optsweep_core.domain.grid import Grid


def check_pairings(grid: Grid) -> None:
    """Raise `Invalid`, with the reason, if some run of the grid cannot work."""
