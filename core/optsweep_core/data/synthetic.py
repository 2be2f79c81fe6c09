"""Gaussian rows of a chosen covariance, drawn as their triangular factor.

The factor of n Gaussian rows has a known law (Bartlett's), so drawing it costs the same at any n.
The rows, when needed, are that factor times a uniformly random orthonormal basis. They are then
exactly Gaussian, and pose exactly the problem that the factor does.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg, special

from optsweep_core.data import native
from optsweep_core.data.arrays import Array, Checkpoint, Stream, block_rows, blocks
from optsweep_core.data.design import Factor, RawRows
from optsweep_core.data.reflections import Reflections
from optsweep_core.domain.factors import Factors

WEIGHT_RANGE = 5.0
LOGIT_DEVIATION = 2.0
TEACHER_UNITS = 16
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


class Population:
    """The true weights and the covariance's axes, which depend on the seed and d alone."""

    def __init__(self, seed: int, n_features: int, *, rotate: bool) -> None:
        generator = Stream.POPULATION.generator(seed, n_features)
        self.weights = generator.uniform(-WEIGHT_RANGE, WEIGHT_RANGE, n_features)
        self.rotation = Reflections.uniform(n_features, generator) if rotate else None
        self.weights_on_axes = (
            self.rotation.times(self.weights, transposed=True) if self.rotation else self.weights
        )


class Gaussians:
    """n standard normal rows: d columns, one of noise, and one whose direction is called 1."""

    def __init__(self, seed: int, n_samples: int, n_features: int) -> None:
        self.key = seed, n_samples, n_features
        generator = Stream.TRIANGLE.generator(*self.key)
        height = min(n_samples, n_features + 2)
        rows = np.arange(height)
        self.triangle = generator.standard_normal((height, n_features + 2))
        self.triangle *= rows[:, None] < np.arange(n_features + 2)
        self.triangle[rows, rows] = np.sqrt(generator.chisquare(n_samples - rows))
        last = self.triangle[:, -1]
        self.ones = last * math.sqrt(n_samples / (last @ last))
        self._whitening: tuple[Array, Array] | None = None

    def expand(self, factor: Array, checkpoint: Checkpoint) -> Iterator[tuple[slice, Array]]:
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
            parts = ((part, basis[part]) for part in blocks(n, block_rows(width + 1), checkpoint))
        else:
            centre, upper = self._whiten(checkpoint)
            # In C order this is the transpose, so it is divided from the right.
            k = centred.shape[1]
            native.blas("dtrsm", "R", "U", "T", "N", k, width, 1.0, upper, width, centred.T, k)
            means -= centre @ centred
            parts = self._normal_blocks(checkpoint)
        for part, block in parts:
            rows = block @ centred
            rows += means
            yield part, rows

    def _normal_blocks(self, checkpoint: Checkpoint) -> Iterator[tuple[slice, Array]]:
        generator, width = Stream.ROWS.generator(*self.key), len(self.triangle) - 1
        for part in blocks(self.key[1], block_rows(width), checkpoint):
            yield part, generator.standard_normal((part.stop - part.start, width))

    def _whiten(self, checkpoint: Checkpoint) -> tuple[Array, Array]:
        """The blocks' mean, and their factor once centred. They are drawn again, never kept."""
        if self._whitening is None:
            n, width = self.key[1], len(self.triangle) - 1
            total, gram = np.zeros(width), np.zeros((width, width), order="F")
            for _, block in self._normal_blocks(checkpoint):
                total += np.ones(len(block)) @ block
                count = len(block)
                native.blas("dsyrk", "U", "N", width, count, 1.0, block.T, width, 1.0, gram, width)
            gram = linalg.blas.dsyr(-1 / n, total, a=gram, overwrite_a=True)
            native.lapack("dpotrf", "U", width, gram, width)
            self._whitening = total / n, gram
        return self._whitening

    def _orthonormal_basis(self) -> Array:
        normals = Stream.ROWS.generator(*self.key).standard_normal(
            (len(self.triangle), self.key[1])
        )
        normals[0] = 1
        basis, upper = linalg.qr(normals.T, overwrite_a=True, mode="economic", check_finite=False)
        basis *= np.sign(upper.diagonal())
        return np.asarray(basis[:, 1:])


class Synthetic:
    """The data of one synthetic problem."""

    def __init__(self, factors: Factors, population: Population, gaussians: Gaussians) -> None:
        assert factors.condition_number is not None
        assert factors.spectrum is not None
        self._population, self._gaussians = population, gaussians
        self._noise = factors.noise or 0.0
        _, n, d = gaussians.key
        self._variances = eigenvalues(
            d, factors.condition_number, factors.largest_eigenvalue, factors.spectrum
        )
        columns = gaussians.triangle[:, :d] * np.sqrt(self._variances)
        target = columns @ population.weights_on_axes + self._noise * gaussians.triangle[:, d]
        self.factor = Factor(n, columns, target, gaussians.ones, population.rotation, n >= d)

    def raw_rows(self, model: str, checkpoint: Checkpoint) -> RawRows:
        joined = np.column_stack([self.factor.features, self.factor.target])
        parts = self._gaussians.expand(joined, checkpoint)
        if model == "least_squares":
            return RawRows(((part, rows[:, :-1], rows[:, -1]) for part, rows in parts), None)
        generator = Stream.TARGETS.generator(*self._gaussians.key)
        label = self._bernoulli(generator) if model == "logistic" else self._teacher(generator)
        return RawRows(((part, rows[:, :-1], label(rows[:, :-1])) for part, rows in parts), None)

    def _bernoulli(self, generator: np.random.Generator) -> Callable[[Array], Array]:
        deviation = math.sqrt(self._variances @ self._population.weights_on_axes**2)
        weights = self._population.weights * (LOGIT_DEVIATION / deviation)
        return lambda x: np.asarray(generator.random(len(x)) < special.expit(x @ weights))

    def _teacher(self, generator: np.random.Generator) -> Callable[[Array], Array]:
        """One tanh layer whatever the student's shape, so that all students see the same data."""
        seed, _, d = self._gaussians.key
        draw = Stream.TEACHER.generator(seed, d).standard_normal
        inner = draw((d, TEACHER_UNITS)) / math.sqrt(self._variances.sum())
        outer = draw(TEACHER_UNITS)
        return lambda x: np.tanh(x @ inner) @ outer + generator.normal(0, self._noise, len(x))
