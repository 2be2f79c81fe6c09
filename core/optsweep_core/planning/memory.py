"""Which engine a run takes, and an upper estimate of its peak memory, before any data is drawn."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from optsweep_core.datasets.synthetic import redraws_rotation
from optsweep_core.domain.options import picked
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.domain.specs.grid import most_steps
from optsweep_core.linalg.arrays import block_rows
from optsweep_core.linalg.reflections import REDRAWN_PANEL
from optsweep_core.models.base import Model, Size
from optsweep_core.optimizers.base import Optimizer, Options, RunSize

DOUBLE = 8
# The rows that a pass is timed on, for projected seconds: enough to outgrow the caches.
SAMPLE_BYTES = {"cpu": 48 * 2**20, "cuda": 2**30}
# Library workspaces, and memory that the allocator has not yet handed back.
SLACK = 16 * 2**20
# Arrays of the reduced rows' size that are alive at once while they are drawn, solved and
# expanded, and while they are only drawn and solved, being triangular from the start.
REDUCED_COPIES, TRIANGULAR_COPIES = 12, 7
# The same for data that is far wider than tall, whose rows are one block.
WIDE_COPIES = 7
# For each entry of sparse data: the stored table, the model's rows, and a few temporary copies.
SPARSE_BYTES = 100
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
    n_classes: int | None
    validation: float
    test: float
    intercept: bool | None
    standardize: bool
    l2: float
    dtype: str
    device: str
    engine: str | None


class TableShape(NamedTuple):
    """What memory depends on, of an uploaded data set."""

    n_samples: int
    n_features: int
    n_classes: int | None = None
    n_entries: int | None = None
    """Only sparse data has this."""


def is_reduced(engine: str | None, dtype: str, model: Model, batch_rows: int | None) -> bool:
    """Whether a run on dense data needs only its reduced rows, and never the real ones."""
    return engine is None and model.quadratic and dtype == "float64" and batch_rows is None


def run_bytes(
    factors: Factors,
    model: type[Model],
    optimizer: type[Optimizer[Any]],
    table: TableShape | None = None,
) -> int:
    return estimate_bytes(
        picked(DataShape, factors),
        table,
        model.with_options(factors.model_options),
        optimizer,
        factors.optimizer_options,
        most_steps(factors),
        factors.batch_size,
    )


def estimate_bytes(
    shape: DataShape,
    table: TableShape | None,
    model: Model,
    optimizer: type[Optimizer[Any]],
    options: Options,
    steps: int,
    batch_size: int | None,
) -> int:
    """The bytes beyond the interpreter's own."""
    n, d, classes, entries = table or (
        shape.n_samples or 1,
        shape.n_features or 0,
        shape.n_classes,
        None,
    )
    intercept = shape.dataset is not None if shape.intercept is None else shape.intercept
    size = Size(n, d, classes or 2, intercept)
    item = 4 if shape.dtype == "float32" else DOUBLE
    batch_rows = optimizer.batch_rows(batch_size, n)
    run = RunSize(steps, n, model.parameter_count(size), model.kernel is not None)

    total = SLACK + BYTES_PER_STEP * steps
    total += item * run.parameters * (VECTORS + optimizer.extra_vectors(options, run))
    total += item * model.working_numbers(size, shape.device)
    if entries is not None:
        # The reference solve has its vectors in float64, whatever the run's precision.
        return total + (DOUBLE - item) * run.parameters * VECTORS + SPARSE_BYTES * (entries + 2 * n)

    reduced = is_reduced(shape.engine, shape.dtype, model, batch_rows)
    total += _reduction_bytes(shape, size, reduced=reduced, hessian=optimizer.uses_hessian)
    if optimizer.uses_hessian and run.parameters > d + 1:
        total += DOUBLE * run.parameters * (8 * run.parameters + 4096)
    dense = DOUBLE * n * (d + 1)
    if shape.validation or shape.test:
        total += 3 * dense + 6 * DOUBLE * n
    if reduced:
        return total + max(
            dense if table else 0, min(DOUBLE * n * (d + 2), SAMPLE_BYTES[shape.device])
        )
    total += (dense if table else item * n * (d + intercept)) + item * n
    if batch_rows is not None:
        total += 2 * DOUBLE * n
    if model.runs_users_code or (model.linear and size.n_classes > 2):
        total += 2 * dense
    # Uncompiled, a linear model has a few temporary numbers for each row.
    if shape.device == "cuda" or (model.linear and model.kernel is None):
        total += 6 * item * n
    return total


def _reduction_bytes(shape: DataShape, size: Size, *, reduced: bool, hessian: bool) -> int:
    """For drawing or finding the reduced rows of dense data, and solving least squares on them."""
    n, d, width = size.n_samples, size.n_features, size.n_features + 2
    changed = shape.dataset or size.intercept or shape.standardize or shape.l2
    copies = TRIANGULAR_COPIES if reduced and n >= d and not changed else REDUCED_COPIES
    copies += 6 * bool(shape.l2 or hessian)
    block = min(n, block_rows(width, shape.device))
    if redraws_rotation(n, d):
        copies = WIDE_COPIES + 3 * (size.intercept or shape.standardize) + 4 * hessian
        return DOUBLE * width * (copies * n + 2 * REDRAWN_PANEL)
    return DOUBLE * (width * (copies * min(n, width) + 4 * block) + (d * d if shape.rotate else 0))
