"""Runs for summaries to read, with no database: executed for real, or made up."""

import functools
import json
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from optsweep_core.analysis.registry import summarize
from optsweep_core.analysis.tables import finite
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.options import picked
from optsweep_core.domain.presets import preset_text
from optsweep_core.domain.runs.filters import is_option
from optsweep_core.domain.runs.records import Result, Run, RunInput
from optsweep_core.domain.service.replies import Counts
from optsweep_core.domain.specs.documents import load_document
from optsweep_core.planning.spec import Spec, parse_spec
from optsweep_core.training.executor import Executor

SMALL = {"n_samples": 200, "n_features": 5, "condition_number": 10, "optimizer": "sgd"}
TYPES = {"int": pl.Int64, "float": pl.Float64, "bool": pl.Boolean}
MADE_UP = {
    "outcome": "improving",
    "initial_loss": 100.0,
    "final_loss": 2.0,
    "optimal_loss": 1.0,
    "relative_gap": 0.01,
    "steps_taken": 50,
    "gradient_evaluations": 50,
    "data_passes": 50.0,
    "seconds": 0.1,
    "seconds_basis": "measured",
}


@dataclass(frozen=True)
class Source:
    spec: Spec
    runs: pl.DataFrame
    points: dict[int, np.ndarray]
    pending: int = 0
    filters: dict = field(default_factory=dict)
    sealed: bool = True
    tunings: tuple = ()

    name = property(lambda self: self.spec.controls.name)
    controls = property(lambda self: self.spec.controls)
    varied = property(lambda self: self.spec.grid.varied())
    optimizers = property(lambda self: list({m.optimizer: 0 for m in self.spec.grid.methods}))
    option_columns = property(lambda self: [c for c in self.runs.columns if is_option(c)])
    metric_names = property(
        lambda self: [c for c in self.runs.columns if c not in Run.model_fields and "." not in c]
    )

    @property
    def counts(self):
        return Counts(pending=self.pending, running=0, done=len(self.runs), failed=0, cancelled=0)

    def frame(self, columns):
        return self.runs.select(columns)

    def traces(self, run_ids=None):
        wanted = self.runs["id"] if run_ids is None else run_ids
        return ((run, self.points[run]) for run in wanted if run in self.points)

    def where(self, *conditions, **values):
        return replace(self, runs=self.runs.filter(*conditions, **values))

    def unfinished(self, done):
        return replace(self, runs=self.runs.head(done), pending=len(self.runs) - done)

    def having(self, **columns):
        return replace(self, runs=self.runs.with_columns(**columns))


def preset(name):
    return load_document(preset_text(name).encode(), Limits())


def executed(table=None, own_data=False, **keys):
    """The spec's runs, as a worker does them. `table` is a data set's [X y]."""
    data = {} if own_data else SMALL if table is None else {"dataset": "table"}
    spec = parse_spec(data | keys)
    executor = _executor()
    if table is not None:
        executor = Executor(memory_bytes=2**30, load_dataset=lambda _: table.copy())
    done = [
        (
            run,
            *executor.execute(
                picked(RunInput, spec.controls, factors=run, dataset_digest=run.dataset)
            ),
        )
        for run in spec.grid.runs()
    ]
    runs = _frame(
        (run, result.model_dump() | result.metrics | {"metrics": json.dumps(result.metrics)})
        for run, result, _ in done
    )
    return Source(spec, runs, {place: trace for place, (*_, trace) in enumerate(done)})


def made_up(result=lambda run: {}, **keys):
    """The spec's runs, each with the result that a function of its factors gives."""
    spec = parse_spec(keys if "dataset" in keys else SMALL | keys)
    rows = (
        (run, MADE_UP | {"effective_lr": (run.lr or 0.1) * run.lr_scale} | result(run))
        for run in spec.grid.runs()
    )
    return Source(spec, _frame(rows), {})


@functools.cache
def _executor():
    return Executor(memory_bytes=2**30)


def _frame(rows):
    records = [
        {"id": place, "hardware": "cpu"}
        | run.model_dump(exclude={"optimizer_options", "model_options"})
        | {f"optimizer.{name}": value for name, value in run.optimizer_options.items()}
        | result
        for place, (run, result) in enumerate(rows)
    ]
    types = {
        name: TYPES.get(declared.annotation.__args__[0].__name__, pl.String)
        for name, declared in Result.model_fields.items()
        if name != "metrics"
    }
    runs = pl.DataFrame(records, infer_schema_length=None)
    runs = runs.with_columns(
        (pl.col(name) if name in runs.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in types.items()
    )
    return finite(runs.with_columns(pl.col(pl.Null).cast(pl.Float64)))


def summary(name, source, by=None, rule=None, tolerance=None, **parameters):
    given = {"by": by, "rule": rule, "tolerance": tolerance, "parameters": parameters}
    return summarize(name, source, **given).summary


def column(found, name, key="optimizer"):
    """One column of a summary, by another."""
    return {row[key]: row[name] for row in found.rows}


def diverged(condition):
    return {"outcome": "diverged", "final_loss": None, "relative_gap": None} if condition else {}
