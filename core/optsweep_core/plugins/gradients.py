"""The two kinds of gradient that a plug-in is handed, where a plain tensor will not do."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

Tensors = Sequence[torch.Tensor]

# What learns nothing of a gradient's values: its description, and the work of `zero_grad`.
BLIND = {
    *("shape", "size", "ndim", "dim", "numel", "dtype", "device", "is_sparse", "is_complex"),
    *("zeros_like", "grad_fn", "detach_", "requires_grad_", "zero_", "_foreach_zero_"),
}


class WatchedGradient(torch.Tensor):
    """A gradient that reports when its values are first used."""

    on_use: Callable[[], object]

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name not in BLIND:
            for value in tree_leaves((args, kwargs)):
                if isinstance(value, cls):
                    value.on_use()
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, parts: Tensors, product: Any, *parameters: torch.Tensor) -> Any:
        context.product = product
        return tuple(parts)

    @staticmethod
    def backward(context: Any, *vector: torch.Tensor) -> Any:
        return None, None, *context.product(vector)


def with_graph(
    parts: Tensors, parameters: Tensors, product: Callable[[Tensors], Tensors]
) -> Tensors:
    """The gradient's parts, such that autograd differentiates them by the Hessian's `product`."""
    with torch.enable_grad():
        return list(_Differentiable.apply(parts, product, *parameters))
