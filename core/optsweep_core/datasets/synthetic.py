"""Gaussian rows of a chosen covariance, drawn as their triangular factor.

The factor of n Gaussian rows has a known law (Bartlett's), so drawing it costs the same at any n.
The rows, when needed, are that factor times a uniformly random orthonormal basis. They are then
exactly Gaussian, and pose exactly the problem that the factor does.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from optsweep_core.datasets.design import RawRows, ReducedRows
from optsweep_core.datasets.streams import Stream
from optsweep_core.linalg.arrays import Array, block_rows, blocks
from optsweep_core.linalg.reflections import RedrawnRotation, Reflections

WEIGHT_RANGE = 5.0
# Each cluster of a clustered spectrum spans this share of the range, on a log scale.
CLUSTER_SPAN = 0.05


def eigenvalues(
    n_features: int,
    condition_number: float,
    largest_eigenvalue: float | None = None,
    spectrum: str = "log",
) -> Array:
    """The requested eigenvalues of the covariance, in rising order. A lone one is the largest."""
    place = np.arange(n_features) / (n_features - 1) if n_features > 1 else np.ones(1)
    if spectrum == "clustered":
        place = 2 * CLUSTER_SPAN * place + (1 - 2 * CLUSTER_SPAN) * (place > 0.5)
    values = 1 + (condition_number - 1) * place if spectrum == "linear" else condition_number**place
    return values * (largest_eigenvalue / condition_number) if largest_eigenvalue else values


def redraws_rotation(n_samples: int, n_features: int) -> bool:
    """Whether a rotation's d² numbers would far outweigh the rows, and so are never kept."""
    return n_features > max(4 * n_samples, 1024)


class Population:
    """The true weights and the covariance's axes, which depend on the seed and d alone."""

    def __init__(self, seed: int, n_features: int, rotate: bool, redrawn: bool = False) -> None:
        self.seed, self.n_features = seed, n_features
        generator = Stream.POPULATION.generator(seed, n_features)
        self.weights = self.weights_on_axes = generator.uniform(
            -WEIGHT_RANGE, WEIGHT_RANGE, n_features
        )
        self.rotation: Reflections | RedrawnRotation | None = None
        if rotate and redrawn:
            self.rotation = RedrawnRotation(generator, self.weights)
            self.weights_on_axes = self.rotation.transposed_times
        elif rotate:
            self.rotation = Reflections.uniform(n_features, generator)
            self.weights_on_axes = self.rotation.times(self.weights, transposed=True)


class Gaussians:
    """n standard normal rows: d columns, one of noise, and one whose direction is called 1."""

    def __init__(self, population: Population, n_samples: int) -> None:
        self.population, n_features = population, population.n_features
        self.key = population.seed, n_samples, n_features
        generator = Stream.TRIANGLE.generator(*self.key)
        height = min(n_samples, n_features + 2)
        rows = np.arange(height)
        self.triangle = generator.standard_normal((height, n_features + 2))
        self.triangle *= rows[:, None] < np.arange(n_features + 2)
        self.triangle[rows, rows] = np.sqrt(generator.chisquare(n_samples - rows))
        last = self.triangle[:, -1]
        self.ones = last * math.sqrt(n_samples / (last @ last))
        self._whitening: tuple[Array, Array] | None = None

    def expand(self, factor: Array) -> Iterator[tuple[slice, Array]]:
        """Blocks of U·factor, for a uniform orthonormal U that takes `ones` to the vector 1."""
        n, width = self.key[1], len(self.triangle) - 1
        means = self.ones @ factor / n
        # A reflection that takes `ones` to the first axis leaves the centred part on the others.
        mirror = self.ones.copy()
        mirror[0] += math.copysign(math.sqrt(n), mirror[0])
        centred = factor[1:] - np.outer(mirror[1:], 2 * (mirror @ factor) / (mirror @ mirror))
        parts: Iterator[tuple[slice, Array]]
        if n < 2 * width + 100:
            # A nearly square Gaussian matrix is too ill-conditioned to whiten by its Gram matrix.
            basis = self._orthonormal_basis()
            parts = ((part, basis[part]) for part in blocks(n, block_rows(width + 1)))
        else:
            centre, upper = self._whiten()
            centred = np.linalg.solve(upper, centred)
            means -= centre @ centred
            parts = self._normal_blocks()
        for part, block in parts:
            rows = block @ centred
            rows += means
            yield part, rows

    def _normal_blocks(self) -> Iterator[tuple[slice, Array]]:
        generator, width = Stream.ROWS.generator(*self.key), len(self.triangle) - 1
        for part in blocks(self.key[1], block_rows(width)):
            yield part, generator.standard_normal((part.stop - part.start, width))

    def _whiten(self) -> tuple[Array, Array]:
        """The blocks' mean, and their factor once centred. They are drawn again, never kept."""
        if self._whitening is None:
            n, width = self.key[1], len(self.triangle) - 1
            total, gram = np.zeros(width), np.zeros((width, width))
            for _, block in self._normal_blocks():
                total += np.ones(len(block)) @ block
                gram += block.T @ block
            gram -= np.outer(total, total / n)
            self._whitening = total / n, np.linalg.cholesky(gram, upper=True)
        return self._whitening

    def _orthonormal_basis(self) -> Array:
        normals = Stream.ROWS.generator(*self.key).standard_normal(
            (len(self.triangle), self.key[1])
        )
        normals[0] = 1
        basis, upper = linalg.qr(normals.T, overwrite_a=True, mode="economic", check_finite=False)
        basis *= np.sign(upper.diagonal())
        return np.asarray(basis[:, 1:])


@dataclass(frozen=True)
class Law:
    """The factors that turn standard normal draws into a problem's rows and targets."""

    condition_number: float
    largest_eigenvalue: float | None
    spectrum: str
    noise: float
    n_classes: int


Labeller = Callable[[Array], Array]
"""Gives the targets of each block of rows in turn."""


class Synthetic:
    """The data of one synthetic problem."""

    def __init__(self, gaussians: Gaussians, law: Law) -> None:
        self._gaussians, self.population, self.noise = gaussians, gaussians.population, law.noise
        (_, n, d), self.n_classes = gaussians.key, law.n_classes
        self.variances = eigenvalues(d, law.condition_number, law.largest_eigenvalue, law.spectrum)
        columns = gaussians.triangle[:, :d] * np.sqrt(self.variances)
        target = columns @ self.population.weights_on_axes + law.noise * gaussians.triangle[:, d]
        rotation = self.population.rotation
        if isinstance(rotation, RedrawnRotation):
            columns, rotation = rotation.times_rows(columns), None
        self.reduced = ReducedRows(n, columns, target, gaussians.ones, rotation, n >= d)

    def target_generator(self) -> np.random.Generator:
        """For a model that draws targets of its own."""
        return Stream.TARGETS.generator(*self._gaussians.key)

    def raw_rows(self, targets: "Targets") -> RawRows:
        label = targets.synthetic(self) if targets.synthetic else None
        joined = np.column_stack([self.reduced.features, self.reduced.target])
        labelled = (
            (part, rows[:, :-1], rows[:, -1] if label is None else label(rows[:, :-1]))
            for part, rows in self._gaussians.expand(joined)
        )
        return RawRows(labelled, None)


class Targets(NamedTuple):
    """How a model gets its targets."""

    synthetic: Callable[[Synthetic], Labeller] | None = None
    """By default they are linear in the rows, plus noise."""
    classes: bool = False
    """Whether they are class numbers from 0. An upload's values get those in rising order."""
