"""A run's problem as plain arrays, to replay it anywhere."""

from optsweep_core.data.arrays import Array
from optsweep_core.data.network import start
from optsweep_core.data.store import Data, Latest
from optsweep_core.domain.factors import Factors


def problem_rows(factors: Factors, table: Array | None = None) -> dict[str, Array]:
    """`X`, `y` and the start `w0`, as trained. `table` is the data set's [X y], and is only read.

    A linear model's intercept is the last weight, and X then ends in a column of ones.
    """
    data = Data(factors, Latest(), None if table is None else table.copy)
    x, y = data.draw_rows()
    return {"X": x, "y": y, "w0": start(factors, data.n_features)}
