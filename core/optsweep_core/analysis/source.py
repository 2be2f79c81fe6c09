"""Where a summary gets its runs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, cast

import numpy as np
import polars as pl

from optsweep_core.domain.runs.filters import Filters
from optsweep_core.domain.service.replies import Counts
from optsweep_core.domain.specs.factors import Controls
from optsweep_core.planning.spec import Spec


class RunSource(Protocol):
    """The runs that pass a request's filters."""

    @property
    def name(self) -> str: ...

    @property
    def controls(self) -> Controls: ...

    @property
    def filters(self) -> Filters: ...

    @property
    def counts(self) -> Counts: ...

    @property
    def varied(self) -> list[str]:
        """The factors and options with more than one value in the whole sweep."""

    @property
    def optimizers(self) -> list[str]:
        """The labels of the whole sweep, so that a filter changes no colour."""

    @property
    def option_columns(self) -> list[str]:
        """Every option of the sweep's components, as `optimizer.NAME` or `model.NAME`."""

    @property
    def metric_names(self) -> list[str]:
        """The runs' further metrics."""

    @property
    def sealed(self) -> bool:
        """False while a search may still add runs."""

    @property
    def tunings(self) -> list[Spec]:
        """The specs of the tuning searches that these runs come from."""

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        """The done runs, in run order. Enums are text, and a non-finite number is null.

        A column is a field of `Run`, an option such as `optimizer.momentum`, or a further metric.
        """

    def traces(self, run_ids: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Each of these runs' id and its trace, a structured array with a field for each column."""


class SweepSource(RunSource, Protocol):
    """The runs of one sweep, with what tells them from those of another."""

    @property
    def id(self) -> int: ...

    @property
    def digests(self) -> dict[tuple[str, str], str]:
        """Of each plug-in and data set, by its factor and its name."""


class View:
    """A source that is the given one in all that a subclass leaves alone."""

    def __init__(self, source: RunSource) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def as_source(self) -> SweepSource:
        return cast("SweepSource", self)
