"""The rows of a user's model: tuples of tensors, or a torch `Dataset`, served as batches."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map
from torch.utils.data import IterableDataset, Subset, TensorDataset, default_collate

from optsweep_core.domain.errors import Invalid
from optsweep_core.linalg.arrays import Array, blocks


class TorchRows:
    """Floating numbers get the run's precision. Integers, such as tokens and classes, stay."""

    def __init__(self, given: Any, split: str, place: torch.device, dtype: torch.dtype) -> None:
        self._split, self._place, self._dtype = split, place, dtype
        given = given.tensors if type(given) is TensorDataset else given
        given = (given,) if isinstance(given, torch.Tensor | np.ndarray) else given
        self._tensors: tuple[torch.Tensor, ...] | None = None
        self._dataset = given
        self.needs_copies = True
        """Whether the model works on its input in place."""
        if isinstance(given, tuple | list) and all(hasattr(part, "shape") for part in given):
            self._tensors = tuple(self._moved(torch.as_tensor(part)) for part in given)
            self._versions = [part._version for part in self._tensors]
            sizes = [len(part) if part.ndim else 0 for part in self._tensors]
            if len(set(sizes)) > 1:
                cause = f"the tensors of its `{split}` have {sizes} rows"
                raise Invalid(cause, fix="Give each a row for every sample")
            self.count = sizes[0] if sizes else 0
        elif (
            hasattr(given, "__getitem__")
            and hasattr(given, "__len__")
            and not isinstance(given, IterableDataset | Mapping)
        ):
            self.count = len(given)
        else:
            fix = "Give a tuple of tensors, or a Dataset with a length"
            raise Invalid(f"its `{split}` is a {type(given).__name__}", fix=fix)
        if not self.count:
            raise Invalid(f"its `{split}` has no rows", fix="Give it some, or leave it out")

    def batch(self, chosen: Any) -> tuple[Any, ...]:
        """`chosen` is a slice, or a tensor of row numbers."""
        if self._tensors is not None:
            if not isinstance(chosen, slice):
                return tuple(x.index_select(0, chosen) for x in self._tensors)
            if [x._version for x in self._tensors] != self._versions:
                fix = "Clone it first"
                raise Invalid("it changes its input in place, on some calls only", fix=fix)
            return tuple(
                x[chosen].clone() if self.needs_copies else x[chosen] for x in self._tensors
            )
        numbers = range(self.count)[chosen] if isinstance(chosen, slice) else chosen.tolist()
        batch = tree_map(self._moved, default_collate([self._dataset[row] for row in numbers]))
        return tuple(batch) if isinstance(batch, list | tuple) else (batch,)

    def batches(self, size: int | None) -> Iterator[tuple[float, tuple[Any, ...]]]:
        """All rows in order, with each batch's share of them."""
        for part in blocks(self.count, size or self.count):
            yield (part.stop - part.start) / self.count, self.batch(part)

    def classes(self) -> Array | None:
        """The last tensor, if it is a whole number for each row."""
        last = self._tensors[-1] if self._tensors else None
        if last is None or last.ndim != 1 or last.is_floating_point():
            return None
        return last.cpu().numpy()

    def subset(self, rows: Array) -> "TorchRows":
        chosen = torch.as_tensor(rows, device=self._place)
        given = (
            Subset(self._dataset, rows.tolist()) if self._tensors is None else self.batch(chosen)
        )
        return TorchRows(given, self._split, self._place, self._dtype)

    def _moved(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return value.detach().to(self._place, self._dtype if value.is_floating_point() else None)
