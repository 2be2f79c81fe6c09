"""A run's problem as plain arrays, to replay it anywhere."""

from optsweep_core.datasets.cache import Cache
from optsweep_core.datasets.uploaded import StoredTable
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.linalg.arrays import Array
from optsweep_core.models import MODELS
from optsweep_core.models.instance import open_instance


def problem_rows(factors: Factors, table: Array | None = None) -> dict[str, Array]:
    """`X`, `y` and the start `w0`, as trained. `table` is the data set's [X y], and is only read.

    A linear model's intercept is the last weight, and X then ends in a column of ones.
    """
    stored = None if table is None else StoredTable("given", table.copy)
    instance = open_instance(MODELS[factors.model_name], factors, Cache(), stored)
    model, data = instance.model, instance.data
    rows = model.rows(data, factors.dtype)
    return {"X": rows.x, "y": rows.y, "w0": model.start(data, instance.options)}
