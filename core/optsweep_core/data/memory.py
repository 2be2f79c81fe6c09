"""An upper estimate of a run's peak memory, from its factors alone."""

from collections.abc import Mapping
from typing import Any

from optsweep_core.data.arrays import block_rows
from optsweep_core.data.network import parameter_count
from optsweep_core.domain.catalog import batch_rows, is_reduced
from optsweep_core.domain.factors import Factors

DOUBLE = 8
# The rows that a pass is timed on, for projected seconds: enough to outgrow the caches.
SAMPLE_BYTES = {"cpu": 48 * 2**20, "cuda": 2**30}
# Library workspaces, and memory that the allocator has not yet handed back.
SLACK = 16 * 2**20
# Arrays of the factor's size that are alive at once while it is drawn, solved and expanded,
# and while it is only drawn and solved, being triangular from the start.
FACTOR_COPIES, TRIANGULAR_COPIES = 12, 7
# Vectors that an optimizer and the loop hold. A plug-in may of course hold more.
VECTORS = 24
BYTES_PER_STEP = 160


def run_bytes(factors: Factors, shape: tuple[int, int] | None) -> int:
    """The bytes beyond the interpreter's own. `shape` is a data set's (n, d)."""
    n, d = shape or (factors.n_samples or 0, factors.n_features or 0)
    item = 4 if factors.dtype == "float32" else DOUBLE
    width = d + 2
    total = SLACK + BYTES_PER_STEP * factors.steps
    reduced = is_reduced(factors, n)
    triangular = n >= d and not (
        shape or factors.has_intercept or factors.standardize or factors.l2
    )
    copies = TRIANGULAR_COPIES if reduced and triangular else FACTOR_COPIES
    block = min(n, block_rows(width, factors.device))
    total += DOUBLE * width * (copies * min(n, width) + 4 * block)
    if factors.l2 or factors.optimizer_name == "newton":
        total += DOUBLE * 6 * width * min(n, width)
    if factors.rotate:
        total += DOUBLE * d * d
    total += item * _optimizer_numbers(factors, n, parameter_count(factors, d))

    table = DOUBLE * n * (d + 1) if shape else 0
    if reduced:
        return total + max(table, min(DOUBLE * n * width, SAMPLE_BYTES[factors.device]))
    total += (table or item * n * (d + factors.has_intercept)) + item * n
    if batch_rows(factors, n) is not None:
        total += 2 * DOUBLE * n
    if factors.width and factors.depth:
        rows = min(n, network_block_rows(factors.width, factors.device))
        total += item * rows * (factors.width * (factors.depth + 4) + d)
    if factors.device == "cuda":
        total += 6 * item * n
    return total


def network_block_rows(width: int, device: str) -> int:
    """Rows that pass through a network at once. A GPU wants far more work for each launch."""
    return max(512, (2**24 if device == "cuda" else 2**14) // width)


def history_pairs(options: Mapping[str, Any], steps: int) -> int:
    """The most pairs that L-BFGS can come to hold."""
    return int(min(options["history_size"], options["max_iter"] * steps))


def _optimizer_numbers(factors: Factors, n: int, parameters: int) -> int:
    name, vectors = factors.optimizer_name, VECTORS
    if name in ("lbfgs", "torch_lbfgs"):
        vectors += 2 * history_pairs(factors.optimizer_options, factors.steps)
    elif name == "bfgs":
        vectors += parameters
    elif name in ("sag", "saga") and factors.model == "mlp":
        vectors += n
    return vectors * parameters
