"""A GPU, through torch."""

import time
from collections.abc import Iterable

import torch

from optsweep_core.devices.base import Device, Number, Vector
from optsweep_core.linalg.arrays import Array

CUDA_WORDS = ("CUDA", "CUBLAS", "cusolver")


class Gpu(Device):
    """Any of torch's devices will do, so this code is also tested where there is no GPU."""

    kind = "cuda"
    xp = torch
    runs_kernels = False

    def __init__(self, name: str) -> None:
        self.place = torch.device(name)
        self.clock = time.perf_counter
        self._gpu = self.place.type == "cuda"
        if self._gpu:
            self.place = torch.device("cuda", self.place.index or 0)
            torch.cuda.set_device(self.place)
            self.clock = self._time_when_idle

    def _time_when_idle(self) -> float:
        torch.cuda.synchronize(self.place)
        return time.perf_counter()

    def describe(self) -> str:
        return torch.cuda.get_device_name(self.place)

    def free_bytes(self) -> int:
        """Other programs may hold the rest."""
        return int(torch.cuda.mem_get_info(self.place)[0])

    def put(self, array: Array) -> Vector:
        return torch.from_numpy(array).to(self.place, copy=True)

    def get(self, array: Vector) -> Array:
        return array.cpu().numpy()  # type: ignore[no-any-return]

    def take_rows(self, matrix: Vector, chosen: Vector) -> Vector:
        return matrix.index_select(0, chosen)

    def norm(self, vector: Vector) -> Number:
        return torch.linalg.vector_norm(vector, dim=-1, dtype=torch.float64)

    def add(self, target: Vector, factor: Number, vector: Vector) -> None:
        if isinstance(factor, torch.Tensor):
            target.addcmul_(factor, vector)
        elif abs(factor) <= torch.finfo(target.dtype).max:
            target.add_(vector, alpha=factor)
        else:  # torch would refuse such an alpha, but overflow is a result
            target += factor * vector

    def widened(self, number: Number) -> Number:
        return number

    def rounded(self, loss: Number, weights: Vector) -> Number:
        return loss

    def triangle(self, parts: Iterable[Vector], height: int, width: int) -> Array:
        upper = torch.empty((0, width), dtype=torch.float64, device=self.place)
        for part in parts:
            upper = torch.linalg.qr(torch.cat([upper, part.double()]), mode="r").R
        return self.get(upper)

    def release(self) -> None:
        if self._gpu:
            torch.cuda.empty_cache()

    def is_lost(self, error: Exception) -> bool:
        # Torch raises failures of cuBLAS and cuSOLVER as plain runtime errors.
        if isinstance(error, torch.OutOfMemoryError) or not isinstance(error, RuntimeError):
            return False
        return isinstance(error, torch.AcceleratorError) or any(w in str(error) for w in CUDA_WORDS)
