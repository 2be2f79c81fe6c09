"""Classical test functions with known minima, written as users' models are.

All are sums of squares from Moré, Garbow and Hillstrom, "Testing unconstrained optimization
software" (1981), with their standard starts. The number in each docstring is the paper's.
"""

__lazy_modules__ = ["torch"]

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from optsweep_core.domain.authoring import Problem, model
from optsweep_core.domain.values import Rule
from optsweep_core.models.from_function import describe_function, described_model

Tensor = Any


def _squares(
    start: Sequence[float], residuals: Callable[[Tensor], Any], least: float = 0.0
) -> Problem:
    """`residuals` gives one tensor of them, or several."""

    def loss(w: Tensor) -> Tensor:
        found = residuals(w)
        return sum(part.square().sum() for part in (found if isinstance(found, tuple) else [found]))

    return Problem(start=torch.tensor(start, dtype=torch.float64), loss=loss, optimal_loss=least)


def _counting(last: int, like: Tensor) -> Tensor:
    return torch.arange(1, last + 1, dtype=like.dtype, device=like.device)


def _neighbours(w: Tensor) -> tuple[Tensor, Tensor]:
    """Each weight's left and right neighbour, with zeros beyond the ends."""
    padded = torch.nn.functional.pad(w, (1, 1))
    return padded[:-2], padded[2:]


@model
def rosenbrock(dimension: int = 2) -> Problem:
    """Rosenbrock's curved valley (1), chained past two dimensions."""
    start = [1.0 if i % 2 else -1.2 for i in range(dimension)]
    return _squares(start, lambda w: (10 * (w[1:] - w[:-1] ** 2), 1 - w[:-1]))


@model
def freudenstein_roth() -> Problem:
    """Freudenstein and Roth's function (2), which also has a local minimum of 48.98."""

    def residuals(w: Tensor) -> Any:
        x, y = w
        return x - 13 + ((5 - y) * y - 2) * y, x - 29 + ((y + 1) * y - 14) * y

    return _squares([0.5, -2], residuals)


@model
def powell_badly_scaled() -> Problem:
    """Powell's badly scaled function (3)."""
    return _squares([0, 1], lambda w: (1e4 * w[0] * w[1] - 1, (-w).exp().sum() - 1.0001))


@model
def brown_badly_scaled() -> Problem:
    """Brown's badly scaled function (4), whose minimum is at (10⁶, 2×10⁻⁶)."""
    return _squares([1, 1], lambda w: (w[0] - 1e6, w[1] - 2e-6, w[0] * w[1] - 2))


@model
def beale() -> Problem:
    """Beale's function (5)."""
    return _squares(
        [1, 1], lambda w: w.new_tensor([1.5, 2.25, 2.625]) - w[0] * (1 - w[1] ** _counting(3, w))
    )


@model
def helical_valley() -> Problem:
    """Fletcher and Powell's helical valley (7)."""

    def residuals(w: Tensor) -> Any:
        turn = torch.atan(w[1] / w[0]) / (2 * math.pi) + 0.5 * (w[0] < 0)
        return 10 * (w[2] - 10 * turn), 10 * (torch.hypot(w[0], w[1]) - 1), w[2]

    return _squares([-1, 0, 0], residuals)


@model
def box_3d() -> Problem:
    """Box's three-dimensional function (12), with ten residuals."""

    def residuals(w: Tensor) -> Tensor:
        t = 0.1 * _counting(10, w)
        return (-t * w[0]).exp() - (-t * w[1]).exp() - w[2] * ((-t).exp() - (-10 * t).exp())

    return _squares([0, 10, 20], residuals)


@model
def powell_singular() -> Problem:
    """Powell's singular function (13), whose Hessian is singular at the minimum."""

    def residuals(w: Tensor) -> Any:
        a, b, c, d = w
        return a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2

    return _squares([3, -1, 0, 1], residuals)


@model
def wood() -> Problem:
    """Wood's function (14): two coupled valleys."""

    def residuals(w: Tensor) -> Any:
        a, b, c, d = w
        valleys = 10 * (b - a * a), 1 - a, 90**0.5 * (d - c * c), 1 - c
        return *valleys, 10**0.5 * (b + d - 2), (b - d) / 10**0.5

    return _squares([-3, -1, -3, -1], residuals)


@model
def variably_dimensioned(dimension: int = 10) -> Problem:
    """The variably dimensioned function (25)."""

    def residuals(w: Tensor) -> Any:
        total = (_counting(dimension, w) * (w - 1)).sum()
        return w - 1, total, total * total

    return _squares([1 - j / dimension for j in range(1, dimension + 1)], residuals)


@model
def brown_almost_linear(dimension: int = 10) -> Problem:
    """Brown's almost linear function (27)."""
    return _squares([0.5] * dimension, lambda w: (w[:-1] + w.sum() - (dimension + 1), w.prod() - 1))


@model
def discrete_boundary_value(dimension: int = 10) -> Problem:
    """A discretized boundary value problem (28)."""
    h = 1 / (dimension + 1)

    def residuals(w: Tensor) -> Tensor:
        left, right = _neighbours(w)
        return 2 * w - left - right + h * h * (w + h * _counting(dimension, w) + 1) ** 3 / 2

    return _squares([j * h * (j * h - 1) for j in range(1, dimension + 1)], residuals)


@model
def broyden_tridiagonal(dimension: int = 10) -> Problem:
    """Broyden's tridiagonal function (30)."""

    def residuals(w: Tensor) -> Tensor:
        left, right = _neighbours(w)
        return (3 - 2 * w) * w - left - 2 * right + 1

    return _squares([-1] * dimension, residuals)


@model
def linear_full_rank(dimension: int = 10) -> Problem:
    """A linear function of full rank (32), with twice as many residuals as weights."""

    def residuals(w: Tensor) -> Any:
        common = w.sum() / dimension + 1
        return w - common, common * dimension**0.5

    return _squares([1] * dimension, residuals, least=dimension)


def _built_in(function: Any) -> type:
    info = describe_function(function, function.__name__)
    limits = {"ge": 2, "le": 1_000_000, "description": "How many weights"}
    options: dict[str, Rule] = {
        name: rule.model_copy(update=limits) for name, rule in info.options.items()
    }
    info = info.model_copy(update={"options": options, "row_gradients": True})
    facts = {"random_start": False, "may_have_hidden_layers": False}
    return described_model(info, function=function, __module__=__name__, **facts)


FAMILY = [
    _built_in(function)
    for function in (
        *(rosenbrock, freudenstein_roth, powell_badly_scaled, brown_badly_scaled, beale),
        *(helical_valley, box_3d, powell_singular, wood, variably_dimensioned, brown_almost_linear),
        *(discrete_boundary_value, broyden_tridiagonal, linear_full_rank),
    )
]
