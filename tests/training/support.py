"""Runs specs on an executor, and replays their rows with stock torch."""

import hashlib
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pytest
import torch
from scipy.sparse import issparse

from optsweep_core.datasets.cache import Cache
from optsweep_core.domain.options import picked
from optsweep_core.domain.runs.records import Result, RunInput
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.interrupts import Stopped
from optsweep_core.models import MODELS
from optsweep_core.models.instance import open_instance
from optsweep_core.planning.replay import problem_rows
from optsweep_core.planning.spec import parse_spec
from optsweep_core.training.executor import Executor

SYNTHETIC = {"n_samples": 200, "n_features": 6, "condition_number": 10}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
LINE = np.array([[1.0, 2], [2, 4], [3, 6]])


class Done(NamedTuple):
    factors: Factors
    result: Result
    trace: dict[str, np.ndarray]


def spec(plugins=(), own_data=False, **keys):
    """Its data is small and synthetic unless it says."""
    document = {"optimizer": "sgd", **({} if own_data or "dataset" in keys else SYNTHETIC), **keys}
    return parse_spec(document, plugins=plugins)


def grid(plugins=(), **keys):
    """The factors of each run of such a spec."""
    return list(spec(plugins, **keys).grid.runs())


def instance(factors, **options):
    return open_instance(MODELS[factors.model_name], factors, Cache(), **options)


class Interrupter:
    """A depot that has its run saved at every so many pauses, and then sends it away."""

    def __init__(self, every, most=2**30):
        self._every, self._most, self._asked = every, most, 0
        self.snapshot, self.trace, self.resumed, self.refusals = None, None, 0, set()

    def cleared(self):
        self.snapshot = None
        return self

    @property
    def wanted(self):
        self._asked += 1
        return self._asked > self._every

    def earlier_snapshot(self):
        content, self.snapshot = self.snapshot, None
        return content

    def most_bytes(self):
        return self._most

    def note_start(self, resuming_seconds):
        self._asked = 0
        self.resumed += resuming_seconds is not None

    def keep(self, saved):
        self._asked, self.trace, self.snapshot = 0, saved.trace, saved.snapshot
        if not saved.refusal:
            # Another process would have other random streams.
            torch.manual_seed(len(saved.trace))
            np.random.seed(len(saved.trace))
            raise Stopped
        self.refusals.add(saved.refusal)


class Bench:
    def __init__(self, device="cpu", **options):
        self.tables = {}
        self.executor = Executor(
            device, memory_bytes=2**32, load_dataset=lambda key: self.tables[key].copy(), **options
        )

    def spec(self, **keys):
        return spec(self.executor.plugins, **keys)

    def sweep(self, table=None, depot=None, **keys):
        """`depot` makes an `Interrupter` for each run."""
        digest = None
        if issparse(table):
            digest = f"sparse {table.shape}{hashlib.sha256(table.data).hexdigest()}"
            self.tables[digest], keys["dataset"] = table, "table"
        elif table is not None:
            table = np.ascontiguousarray(table, float)
            digest = f"{table.shape}{hashlib.sha256(table).hexdigest()}"
            self.tables[digest], keys["dataset"] = table, "table"
        done, parsed = [], self.spec(**keys)
        for factors in parsed.grid.runs():
            given = picked(RunInput, parsed.controls, factors=factors, dataset_digest=digest)
            result, trace = self._to_its_end(given, depot and depot())
            done.append(Done(factors, result, {name: trace[name] for name in trace.dtype.names}))
        return done

    def _to_its_end(self, given, depot):
        while True:
            with suppress(Stopped):
                return self.executor.execute(given, depot=depot)

    def run(self, table=None, **keys):
        (done,) = self.sweep(table, **keys)
        return done

    def result(self, table=None, **keys):
        return self.run(table, **keys).result


def torch_network(factors, inputs, outputs=1):
    layers = []
    for _ in range(factors.depth):
        bend = torch.nn.Tanh() if factors.activation == "tanh" else torch.nn.ReLU()
        layers += [torch.nn.Linear(inputs, factors.width), bend]
        inputs = factors.width
    return torch.nn.Sequential(*layers, torch.nn.Linear(inputs, outputs))


def torch_model(factors, table=None):
    """The run's parameters, and its loss as a function of them, from torch's own layers."""
    x, y, start = map(torch.from_numpy, problem_rows(factors, table).values())
    if factors.model == "mlp":
        model = torch_network(factors, x.shape[1])
    else:
        model = torch.nn.Linear(x.shape[1], 1, bias=False)
    parameters = list(model.to(x.dtype).parameters())
    torch.nn.utils.vector_to_parameters(start, parameters)
    logistic = factors.model == "logistic"
    criterion = torch.nn.BCEWithLogitsLoss() if logistic else torch.nn.MSELoss()
    shrunk = slice(-1 if factors.has_intercept and factors.model != "mlp" else None)

    def loss(rows=slice(None)):
        squares = sum(part[:, shrunk].square().sum() for part in parameters if part.ndim == 2)
        return criterion(model(x[rows])[:, 0], y[rows]) + factors.l2 / 2 * squares

    return parameters, loss


def replay(factors, make, table=None):
    """The losses and gradient norms from step 0 on, and the closure's calls, under autograd."""
    parameters, loss = torch_model(factors, table)
    optimizer, calls = make(parameters), []

    def closure():
        optimizer.zero_grad()
        calls.append(value := loss())
        value.backward()
        return value.detach()

    losses, norms = [], []
    for step in range(factors.steps + 1):
        losses.append(float(closure()))
        norms.append(float(torch.cat([part.grad.ravel() for part in parameters]).norm()))
        if step < factors.steps:
            optimizer.step(closure)
    return np.array(losses), np.array(norms), len(calls) - len(losses)


def numbers(result):
    """All of a result that should repeat."""
    return result.model_dump(exclude={"seconds", "seconds_to_tolerance"})
