"""A user's model trained as its author would without optsweep. Tests and benchmarks share it."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils.data import default_collate

from optsweep_core.datasets.streams import Stream
from optsweep_core.domain import authoring

EXAMPLES = Path(__file__).parents[1] / "examples"

if sys.version_info < (3, 15):
    # The client does not run on a GPU host's older Python. A model needs only these names of it.
    sys.modules["optsweep"] = authoring


def function_in(path: Path, name: str) -> Any:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return getattr(module, name)


def plain_loop(
    function: Callable[..., Any],
    make_optimizer: Callable[[Any], Any],
    steps: int,
    *,
    batch_size: int | None = None,
    seed: int = 0,
    dtype: torch.dtype = torch.float64,
    device: str = "cpu",
    rows: dict[str, tuple[Any, Any]] | None = None,
    n_classes: int | None = None,
    modeless: bool = False,
    create_graph: bool = False,
) -> dict[str, list[float]]:
    """The records that a run takes, at each step. `rows` are the sweep's, by split.

    A `modeless` model is known to need no precautions, so a full batch is evaluated once a step.
    """
    whole_rows = modeless and batch_size is None
    torch.manual_seed(seed)
    if rows:
        n, d = rows["train"][0].shape
        problem = function(data=SimpleNamespace(n_samples=n, n_features=d, n_classes=n_classes))
    else:
        problem = function()
        named = {name: getattr(problem, name) for name in ("train", "validation", "test")}
        rows = {name: part for name, part in named.items() if part is not None}

    def moved(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(device, dtype if tensor.is_floating_point() else None)

    net = problem.model.to(device, dtype)
    splits = {k: tuple(map(moved, v)) if isinstance(v, tuple) else v for k, v in rows.items()}
    sizes = {k: len(v[0] if isinstance(v, tuple) else v) for k, v in splits.items()}
    parameters = [one for one in net.parameters() if one.requires_grad]
    optimizer, sampler = make_optimizer(parameters), Stream.BATCHES.generator(seed)

    def batches(split: str, order: torch.Tensor) -> Any:
        for chosen in order.split(batch_size or len(order)):
            if isinstance(part := splits[split], tuple):
                yield len(chosen), [x if whole_rows else x[chosen] for x in part]
            else:
                yield (
                    len(chosen),
                    [*map(moved, default_collate([part[i] for i in chosen.tolist()]))],
                )

    def record() -> dict[str, Any]:
        net.eval()
        net.zero_grad()
        found: dict[str, Any] = {}
        for split, size in sizes.items():
            for count, batch in batches(split, torch.arange(size, device=device)):
                with torch.set_grad_enabled(split == "train"):
                    loss = problem.loss(net, *batch) * (count / size)
                name = "loss" if split == "train" else f"{split}_loss"
                found[name] = found.get(name, 0) + loss.detach()
                if split == "train":
                    loss.backward()
                with torch.no_grad():
                    for metric, measure in problem.metrics.items():
                        name = f"{split}_{metric}"
                        found[name] = found.get(name, 0) + measure(net, *batch) * (count / size)
        gradients = [one.grad.ravel() for one in parameters if one.grad is not None]
        net.train()
        return {
            k: float(v) for k, v in (found | {"gradient_norm": torch.cat(gradients).norm()}).items()
        }

    trace, n = [record()], sizes["train"]
    for _ in range(steps):
        if whole_rows:
            optimizer.step()
            trace.append(record())
            continue
        order = torch.as_tensor(sampler.permutation(n)) if batch_size else torch.arange(n)
        for count, batch in batches("train", order.to(device)):
            optimizer.zero_grad()
            loss = problem.loss(net, *batch)
            # A short last batch counts by its share of a whole one.
            loss = loss if count == (batch_size or n) else loss * (count / batch_size)
            loss.backward(create_graph=create_graph)
            optimizer.step()
        trace.append(record())
    return {name: [point[name] for point in trace] for name in trace[0]}
