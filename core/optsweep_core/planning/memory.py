"""Which engine a run takes, and an upper estimate of its peak memory, before any data is drawn."""

from dataclasses import dataclass
from typing import Any

from optsweep_core.domain.options import picked
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.linalg.arrays import block_rows
from optsweep_core.models import MODELS
from optsweep_core.models.base import Model
from optsweep_core.optimizers.base import Optimizer, Options, RunSize

DOUBLE = 8
# The rows that a pass is timed on, for projected seconds: enough to outgrow the caches.
SAMPLE_BYTES = {"cpu": 48 * 2**20, "cuda": 2**30}
# Library workspaces, and memory that the allocator has not yet handed back.
SLACK = 16 * 2**20
# Arrays of the reduced rows' size that are alive at once while they are drawn, solved and
# expanded, and while they are only drawn and solved, being triangular from the start.
REDUCED_COPIES, TRIANGULAR_COPIES = 12, 7
# Vectors that any optimizer and the loop may hold. A plug-in may of course hold more.
VECTORS = 24
BYTES_PER_STEP = 160


@dataclass(frozen=True)
class DataShape:
    """The shared factors that memory depends on. The estimate sees no others."""

    dataset: str | None
    n_samples: int | None
    n_features: int | None
    rotate: bool | None
    intercept: bool | None
    standardize: bool
    l2: float
    dtype: str
    device: str
    engine: str | None


def is_reduced(engine: str | None, dtype: str, model: Model, batch_rows: int | None) -> bool:
    """Whether a run needs only the reduced rows of its data, and never the real ones."""
    return engine is None and model.quadratic and dtype == "float64" and batch_rows is None


def run_bytes(
    factors: Factors, optimizer: type[Optimizer[Any]], table_shape: tuple[int, int] | None = None
) -> int:
    return estimate_bytes(
        picked(DataShape, factors),
        table_shape,
        MODELS[factors.model_name](**factors.model_options),
        optimizer,
        factors.optimizer_options,
        factors.steps,
        factors.batch_size,
    )


def estimate_bytes(
    shape: DataShape,
    table_shape: tuple[int, int] | None,
    model: Model,
    optimizer: type[Optimizer[Any]],
    options: Options,
    steps: int,
    batch_size: int | None,
) -> int:
    """The bytes beyond the interpreter's own. `table_shape` is a data set's (n, d)."""
    n, d = table_shape or (shape.n_samples or 0, shape.n_features or 0)
    intercept = shape.dataset is not None if shape.intercept is None else shape.intercept
    item, width = 4 if shape.dtype == "float32" else DOUBLE, d + 2
    batch_rows = optimizer.batch_rows(batch_size, n)
    reduced = is_reduced(shape.engine, shape.dtype, model, batch_rows)

    total = SLACK + BYTES_PER_STEP * steps
    triangular = n >= d and not (table_shape or intercept or shape.standardize or shape.l2)
    copies = TRIANGULAR_COPIES if reduced and triangular else REDUCED_COPIES
    block = min(n, block_rows(width, shape.device))
    total += DOUBLE * width * (copies * min(n, width) + 4 * block)
    if shape.l2 or optimizer.uses_hessian:
        total += DOUBLE * 6 * width * min(n, width)
    if shape.rotate:
        total += DOUBLE * d * d
    size = RunSize(steps, n, model.parameter_count(d, intercept), model.kernel is not None)
    total += item * size.parameters * (VECTORS + optimizer.extra_vectors(options, size))

    table = DOUBLE * n * (d + 1) if table_shape else 0
    if reduced:
        return total + max(table, min(DOUBLE * n * width, SAMPLE_BYTES[shape.device]))
    total += (table or item * n * (d + intercept)) + item * n
    if batch_rows is not None:
        total += 2 * DOUBLE * n
    total += item * model.working_numbers(n, d, shape.device)
    # Uncompiled, a linear model has a few temporary numbers for each row.
    if shape.device == "cuda" or (model.linear and model.kernel is None):
        total += 6 * item * n
    return total
