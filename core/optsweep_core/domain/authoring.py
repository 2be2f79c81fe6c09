"""What a user writes a model with: `optsweep.model` and `optsweep.Problem`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, overload

MARK = "__optsweep_model__"


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What a model's function returns. Give either `model` or `start`."""

    loss: Callable[..., Any]
    """`loss(model, *batch)` or `loss(w, *batch)`: with data, the mean over a batch's rows."""
    model: Any = None
    """A `torch.nn.Module`. Its parameters that require a gradient are trained."""
    start: Any = None
    """The first point of a plain function."""
    gradient: Callable[..., Any] | None = None
    """With this, `start`, `loss` and `gradient` are all NumPy's, and autograd is not used."""
    train: Any = None
    """The model's own data: a tuple of tensors with a row for each sample, or a torch `Dataset`."""
    validation: Any = None
    test: Any = None
    metrics: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Further functions like `loss`. Each is recorded on each split, as in `test_NAME`."""
    optimal_loss: float | None = None


@overload
def model[F: Callable[..., Problem]](function: F, /) -> F: ...
@overload
def model[F: Callable[..., Problem]](*, classes: bool) -> Callable[[F], F]: ...
def model(function: Any = None, /, *, classes: bool | None = None) -> Any:
    """Offer a function that returns a `Problem` as a model, under the function's name.

    Its arguments with defaults are the model's options. If it has one named `data`, it trains on
    the sweep's rows. `classes` says whether their targets are class numbers from 0. By default
    they are if the function reads `data.n_classes`.
    """

    def mark(marked: Any) -> Any:
        setattr(marked, MARK, {"classes": classes})
        return marked

    return mark if function is None else mark(function)
