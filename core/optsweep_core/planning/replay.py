"""A run's problem as plain arrays, to replay it anywhere."""

from typing import Any

from optsweep_core.datasets.cache import Cache
from optsweep_core.datasets.uploaded import StoredTable
from optsweep_core.domain.components import ModelInfo
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.models import MODELS, model_facts
from optsweep_core.models.instance import open_instance


def problem_rows(
    factors: Factors, table: Any = None, info: ModelInfo | None = None
) -> dict[str, Any]:
    """`X`, `y` and the start `w0`, as trained, and then any held-out rows, as in `X_test`.

    `table` is the data set's [X y], and is only read. `info` describes a plug-in model, whose start
    only its own function knows. A linear model's intercept is last, and X then ends in ones.
    """
    kind = model_facts(info) if info else MODELS[factors.model_name]
    if not kind.describe().uses_data:
        raise Invalid(f"{kind.name} does not train on the sweep's data, so it has no rows here")
    stored = None if table is None else StoredTable("given", table.copy)
    instance = open_instance(kind, factors, Cache(), stored)
    model, data = instance.model, instance.data
    rows = model.rows(data, factors.dtype)
    arrays = {"X": rows.x, "y": rows.y}
    if not kind.runs_users_code:
        arrays["w0"] = model.start(data, instance.options) * factors.init_scale
    for split, part in data.held_out.items():
        rows = model.rows(part, factors.dtype)
        arrays |= {f"X_{split}": rows.x, f"y_{split}": rows.y}
    return arrays
