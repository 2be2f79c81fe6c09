"""What problems and optimizers ask of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from optsweep_core.linalg.arrays import Array

Vector = Any
"""An array of the device's kind."""
Number = Any
"""A float on a CPU. On a GPU it may be a tensor that nothing has waited for yet."""


class Device(ABC):
    kind: str
    place: Any
    """What torch calls it."""
    xp: Any
    """The array library: NumPy or torch."""
    clock: Callable[[], float]
    """The time, once all the work that was sent to the device is done."""
    runs_kernels: bool
    """Whether its arrays can be given to the compiled code in `kernels`."""

    @abstractmethod
    def describe(self) -> str:
        """The hardware's name."""

    @abstractmethod
    def put(self, array: Array) -> Vector:
        """The host's array on this device."""

    @abstractmethod
    def get(self, array: Vector) -> Array:
        """This device's array on the host."""

    @abstractmethod
    def take_rows(self, matrix: Vector, chosen: Vector) -> Vector: ...

    @abstractmethod
    def norm(self, vector: Vector) -> Number:
        """The 2-norm, or each row's. It does not overflow where only its square would."""

    @abstractmethod
    def add(self, target: Vector, factor: Number, vector: Vector) -> None:
        """target += factor·vector. For several runs, the factor may be a column with a row each."""

    def scale(self, target: Vector, factor: Number) -> None:
        """target *= factor, which may be such a column too."""
        target *= factor

    @abstractmethod
    def widened(self, number: Number) -> Number:
        """A partial loss, in the form in which such parts are added up."""

    @abstractmethod
    def rounded(self, loss: Number, weights: Vector) -> Number:
        """A whole loss at the weights' precision, so it overflows and ties as torch's would."""

    @abstractmethod
    def triangle(self, parts: Iterable[Vector], height: int, width: int) -> Array:
        """The stacked parts' triangular factor, in float64 on the host."""

    def release(self) -> None:  # noqa: B027 - a CPU has nothing to release
        """Hand freed memory back to the system."""

    def is_lost(self, error: Exception) -> bool:
        """Whether the error leaves this process unable to use the device again."""
        return False
