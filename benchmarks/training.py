"""What the numerical benchmarks share: runs with no server, and a plain PyTorch loop."""

import numpy as np
import torch

from benchmarks.report import speedup, timed
from optsweep_core.datasets.streams import Stream
from optsweep_core.domain.runs.records import Result, RunInput
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.planning.replay import problem_rows
from optsweep_core.planning.spec import parse_spec
from optsweep_core.training.executor import Executor
from tests.training.support import torch_network

PEERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}


def worker(device: str = "cpu") -> Executor:
    """On a CPU it holds the whole process to one thread, and so the peers too."""
    if device == "cpu":
        torch.set_num_threads(1)
    return Executor(device, memory_bytes=2**34)


def factors_of(**keys: object) -> Factors:
    return next(parse_spec({"condition_number": 100, **keys}).grid.runs())


def execute(executor: Executor, factors: Factors) -> Result:
    return executor.execute(RunInput(factors))[0]


def plain_loop(factors: Factors, x: torch.Tensor, y: torch.Tensor, start: torch.Tensor) -> list:
    """Train as a careful user would, on the same batches, keeping the loss and gradient norm."""
    if factors.model == "mlp":
        model = torch_network(factors, x.shape[1]).append(torch.nn.Flatten(0))
        parameters = list(model.to(x).parameters())
        torch.nn.utils.vector_to_parameters(start.clone(), parameters)
    else:
        parameters = [start.clone().requires_grad_()]

        def model(rows: torch.Tensor) -> torch.Tensor:
            return rows @ parameters[0]

    criterion = torch.nn.BCEWithLogitsLoss() if factors.model == "logistic" else torch.nn.MSELoss()
    optimizer = PEERS[factors.optimizer](parameters, lr=factors.lr)
    sampler, size = Stream.BATCHES.generator(factors.seed), factors.batch_size
    trace = []

    def backward(rows: slice | torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        loss = criterion(model(x[rows]), y[rows])
        loss.backward()
        return loss

    for step in range(factors.steps + 1):
        loss = backward(slice(None))
        norm = torch.nn.utils.get_total_norm([part.grad for part in parameters])
        trace.append((loss.item(), norm.item()))
        if step == factors.steps:
            break
        if size is None:
            optimizer.step()
            continue
        for rows in torch.from_numpy(sampler.permutation(len(y))).to(x.device).split(size):
            backward(rows)
            optimizer.step()
    return trace


def against_plain_loop(executor: Executor, must: float | None, **keys: object) -> None:
    """Both sides start from rows in memory, and both keep the trace. Ours is a whole run."""
    factors = factors_of(lr=1e-3, engine="rows", **keys)
    rows = [torch.from_numpy(part).to(factors.device) for part in problem_rows(factors).values()]
    first = factors.model_copy(update={"steps": 1})
    execute(executor, first)
    plain_loop(first, *rows)
    ours, result = timed(lambda: execute(executor, factors), repeats=3)
    peer, trace = timed(lambda: plain_loop(factors, *rows), repeats=3)
    closeness = 1e-8 if factors.dtype == "float64" else 1e-3
    np.testing.assert_allclose(
        [result.final_loss, result.final_gradient_norm], trace[-1], closeness
    )
    network = f" {factors.depth} × {factors.width} {factors.activation}" if factors.width else ""
    batches = f"batches of {factors.batch_size}" if factors.batch_size else "full batch"
    shape = f"{factors.n_samples:,} × {factors.n_features:,}"
    work = f"{factors.model}{network}, {shape}, {factors.dtype}, {factors.optimizer}, {batches}"
    speedup(work, ours=ours, peer=peer, must=must)
