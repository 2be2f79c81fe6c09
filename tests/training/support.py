"""Runs specs on an executor, and replays their rows with stock torch."""

import hashlib
from typing import NamedTuple

import numpy as np
import torch

from optsweep_core.data.export import problem_rows
from optsweep_core.domain.factors import Factors
from optsweep_core.domain.runs import TRACE_COLUMNS, Result
from optsweep_core.domain.spec import parse_spec
from optsweep_core.training.executor import Executor

SYNTHETIC = {"n_samples": 200, "n_features": 6, "condition_number": 10}
LINE = np.array([[1.0, 2], [2, 4], [3, 6]])


class Done(NamedTuple):
    factors: Factors
    result: Result
    trace: dict[str, np.ndarray]


def grid(plugins=(), **keys):
    """The factors of each run of a spec, whose data is small and synthetic unless it says."""
    document = {"optimizer": "sgd", **({} if "dataset" in keys else SYNTHETIC), **keys}
    return list(parse_spec(document, plugins=plugins).grid.runs())


class Bench:
    def __init__(self, device="cpu", **options):
        self.tables = {}
        self.executor = Executor(
            device, memory_bytes=2**32, load_dataset=lambda key: self.tables[key].copy(), **options
        )

    def sweep(self, table=None, *, tolerance=1e-6, stop_at_tolerance=False, **keys):
        digest = None
        if table is not None:
            table = np.ascontiguousarray(table, float)
            digest = f"{table.shape}{hashlib.sha256(table).hexdigest()}"
            self.tables[digest], keys["dataset"] = table, "table"
        done = []
        for factors in grid(self.executor.plugins, **keys):
            result, trace = self.executor.execute(
                factors,
                tolerance=tolerance,
                stop_at_tolerance=stop_at_tolerance,
                dataset_digest=digest,
            )
            done.append(Done(factors, result, dict(zip(TRACE_COLUMNS, trace.T, strict=True))))
        return done

    def run(self, table=None, **keys):
        (done,) = self.sweep(table, **keys)
        return done

    def result(self, table=None, **keys):
        return self.run(table, **keys).result


def torch_network(factors, inputs):
    layers = []
    for _ in range(factors.depth):
        bend = torch.nn.Tanh() if factors.activation == "tanh" else torch.nn.ReLU()
        layers += [torch.nn.Linear(inputs, factors.width), bend]
        inputs = factors.width
    return torch.nn.Sequential(*layers, torch.nn.Linear(inputs, 1))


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
