"""A snapshot as bytes: NumPy's archive of plain arrays, and JSON that says how they nest.

Nothing in it names a class or a function, so reading one runs no code.
"""

__lazy_modules__ = ["torch"]

import io
import json
import sys
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from optsweep_core.linalg.arrays import Array


def pack(snapshot: object) -> bytes:
    """Raises `TypeError` if it holds anything but containers, arrays, numbers and text."""
    arrays: list[Array] = []
    outline = json.dumps(_outline(snapshot, arrays)).encode()
    file = io.BytesIO()
    np.savez(file, *arrays, outline=np.frombuffer(outline, np.uint8), allow_pickle=False)
    return file.getvalue()


def unpack(content: bytes) -> Any:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        return _rebuilt(json.loads(archive["outline"].tobytes()), archive)


def is_tensor(value: object) -> bool:
    """It does not load torch to find out."""
    return "torch" in sys.modules and isinstance(value, torch.Tensor)


def tensor_bytes(tensor: Any) -> Array:
    """NumPy has no type for some of torch's, such as bfloat16."""
    flat = tensor.detach().cpu().clone(memory_format=torch.contiguous_format).reshape(-1)
    return flat.view(torch.uint8).numpy()  # type: ignore[no-any-return]


def _outline(value: Any, arrays: list[Array]) -> Any:
    """A number or a text stands for itself. All else is a list that begins with its kind."""

    def stored(array: Array) -> str:
        arrays.append(array)
        return f"arr_{len(arrays) - 1}"

    if isinstance(value, np.ndarray | np.generic):
        return ["array" if isinstance(value, np.ndarray) else "scalar", stored(np.asarray(value))]
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return ["dict", _outline(list(value.items()), arrays)]
    if isinstance(value, deque):
        return ["deque", _outline(list(value), arrays), value.maxlen]
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return [kind, *(_outline(one, arrays) for one in value)]
    if is_tensor(value):
        # The order in memory decides the order of sums, and so their last digits.
        layout = list(value.shape), list(value.stride()), value.device.type
        return ["tensor", stored(tensor_bytes(value)), str(value.dtype), *layout]
    raise TypeError(f"its state holds a {type(value).__name__}")


def _rebuilt(outline: Any, archive: Mapping[str, Array]) -> Any:
    match outline:
        case ["array", name]:
            return archive[name]
        case ["scalar", name]:
            return archive[name][()]
        case ["dict", pairs]:
            return dict(_rebuilt(pairs, archive))
        case ["deque", items, longest]:
            return deque(_rebuilt(items, archive), longest)
        case ["list", *items]:
            return [_rebuilt(one, archive) for one in items]
        case ["tuple", *items]:
            return tuple(_rebuilt(one, archive) for one in items)
        case ["tensor", name, dtype, shape, strides, place]:
            kind = getattr(torch, dtype.removeprefix("torch."))
            tensor = torch.empty_strided(shape, strides, dtype=kind, device=place)
            if tensor.numel():
                tensor.copy_(torch.from_numpy(archive[name]).view(kind).reshape(shape))
            return tensor
    return outline
