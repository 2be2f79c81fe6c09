"""Gradient descent, its accelerations and Adam. Those that torch has give its iterates."""

import math

from optsweep_core.training.optimizers.base import Batched
from optsweep_core.training.optimizers.rowwise import RowSteps
from optsweep_core.training.problems import epochs
from optsweep_core.training.problems.base import Evaluation


class SGD(Batched):
    """θ⁺ = θ − η∇f(θ)."""

    rotation_invariant = True

    def prepare(self) -> None:
        self._rows = RowSteps.of(self, epochs.SGD)

    def epoch(self, size: int, here: Evaluation) -> None:
        if self._rows is None:
            super().epoch(size, here)
        else:
            self._rows.take(self.sampler.permutation(self.oracle.problem.n_samples))

    def update(self, here: Evaluation) -> None:
        self.device.add(self.weights, -self.lr, here[1])


class Momentum(Batched):
    """v⁺ = βv + (1 − dampening)∇f(θ), from v = ∇f; θ⁺ = θ − ηv⁺, or θ − η(∇f + βv⁺)."""

    rotation_invariant = True

    def prepare(self) -> None:
        self._sum, self._admitted = self.zeros(), 1.0

    def update(self, here: Evaluation) -> None:
        gradient, beta = here[1], self.setting.beta
        self._sum *= beta
        self.device.add(self._sum, self._admitted, gradient)
        if beta:
            self._admitted = 1 - self.options["dampening"]
        direction = gradient + beta * self._sum if self.options["nesterov"] else self._sum
        self.device.add(self.weights, -self.lr, direction)


class HeavyBall(Batched):
    """θ⁺ = θ − η∇f(θ) + β(θ − θ⁻) (Polyak, 1964)."""

    rotation_invariant = True

    def prepare(self) -> None:
        self._move = self.zeros()

    def update(self, here: Evaluation) -> None:
        self._move *= self.setting.beta
        self.device.add(self._move, -self.lr, here[1])
        self.weights += self._move


class Nesterov(Batched):
    """ζ = θ + β(θ − θ⁻); θ⁺ = ζ − η∇f(ζ) (Nesterov, 1983). The iterate is θ, never ζ."""

    rotation_invariant = True
    evaluates_by_itself = True

    def prepare(self) -> None:
        self._move, self._updates = self.zeros(), 0

    def update(self, here: Evaluation) -> None:
        t = max(self._updates - 1, 0)
        self._updates += 1
        self._move *= t / (t + 3) if self.setting.beta is None else self.setting.beta
        self.device.add(self._move, -self.lr, self.evaluate(self.weights + self._move)[1])
        self.weights += self._move


class Adam(Batched):
    """θ⁺ = θ − η·m/(√v + ε), with m and v unbiased means of ∇f and ∇f² (Kingma and Ba, 2015)."""

    def prepare(self) -> None:
        self._mean, self._square, self._updates = self.zeros(), self.zeros(), 0
        # A large vector made afresh each update would cost more than the arithmetic.
        self._scratch = self.device.xp.empty_like(self.weights)
        self._peak = self.zeros() if self.options["amsgrad"] else None

    def update(self, here: Evaluation) -> None:
        gradient, options, square = here[1], self.options, self._square
        add, xp, scratch = self.device.add, self.device.xp, self._scratch
        beta1, beta2 = options["beta1"], options["beta2"]
        if options["weight_decay"]:
            gradient = gradient + options["weight_decay"] * self.weights
        self._updates += 1
        add(self._mean, 1 - beta1, xp.subtract(gradient, self._mean, out=scratch))
        square *= beta2
        add(square, 1 - beta2, xp.square(gradient, out=scratch))
        if self._peak is not None:
            square = xp.maximum(self._peak, square, out=self._peak)
        root = math.sqrt(1 - beta2**self._updates)
        xp.sqrt(square, out=scratch)
        scratch += options["eps"] * root
        xp.divide(self._mean, scratch, out=scratch)
        add(self.weights, -self.lr * root / (1 - beta1**self._updates), scratch)
