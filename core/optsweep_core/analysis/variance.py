"""Shares of variance on a grid, with intervals over its seeds.

On a grid whose factors are crossed in equal proportion the terms are orthogonal. Each one's sum
of squares then follows from marginal means, exactly, and no order of fitting can change it.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from optsweep_core.analysis.intervals import ROUNDING, t_quantile


@dataclass(frozen=True)
class CodedFactor:
    """Each run's level of one factor, numbered from 0."""

    codes: np.ndarray
    count: int

    def by(self, other: CodedFactor) -> CodedFactor:
        return CodedFactor(self.codes * other.count + other.codes, self.count * other.count)

    def sums(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.codes, values, self.count)


def crossed(factors: Sequence[CodedFactor]) -> bool:
    """Whether every combination of levels occurs, as often as its levels' own shares imply."""
    if not factors:
        return True
    total = len(factors[0].codes)
    if math.prod(factor.count for factor in factors) > total:
        return False
    cells, expected = factors[0], factors[0].sums()
    for factor in factors[1:]:
        cells, expected = cells.by(factor), np.outer(expected, factor.sums() / total).ravel()
    return bool(np.allclose(cells.sums(), expected, rtol=1e-9, atol=0))


def shares(
    values: np.ndarray, factors: Mapping[str, CodedFactor], seeds: CodedFactor
) -> dict[tuple[str, ...], np.ndarray]:
    """Each factor's and each pair's share, with what is left under the empty term.

    The first entry is over all seeds. With several, one follows for each seed left out.
    The factors and the seeds must be `crossed`.
    """
    values = values - values.mean()

    def pooled(per_seed: np.ndarray) -> np.ndarray:
        whole = per_seed.sum(axis=0, keepdims=True)
        return np.concatenate([whole, whole - per_seed]) if seeds.count > 1 else whole

    def explained(cells: CodedFactor) -> np.ndarray:
        """The sum of squares of these cells' means, about zero."""
        table = seeds.by(cells)
        sums = pooled(table.sums(values).reshape(seeds.count, -1))
        return np.asarray((sums**2 / pooled(table.sums().reshape(seeds.count, -1))).sum(axis=1))

    centre = explained(CodedFactor(np.zeros(len(values), int), 1))
    total = pooled(seeds.sums(values**2)) - centre
    squares: dict[tuple[str, ...], np.ndarray] = {
        (name,): explained(levels) - centre for name, levels in factors.items()
    }
    for first, second in itertools.combinations(factors, 2):
        joint = explained(factors[first].by(factors[second])) - centre
        squares[first, second] = joint - squares[first,] - squares[second,]
    squares[()] = total - sum(squares.values())
    # Leaving out the only seed in which anything varies leaves no variance to share.
    total[total <= ROUNDING * total[0]] = np.inf
    return {
        term: np.where(part > ROUNDING * total, np.minimum(part / total, 1), 0.0)
        for term, part in squares.items()
    }


def jackknife(share: np.ndarray) -> tuple[float, float]:
    """A t interval on the seeds' pseudo-values, from an entry of `shares`.

    Noise inflates a share, and the pseudo-values correct for that. The interval is widened by
    the correction, so that it lies about the plain share as well.
    """
    whole, left_out = share[0], share[1:]
    seeds = len(left_out)
    pseudo = seeds * whole - (seeds - 1) * left_out
    half = float(t_quantile(seeds) * pseudo.std(ddof=1)) / math.sqrt(seeds)
    low, high = sorted((whole, pseudo.mean()))
    return max(low - half, 0.0), min(high + half, 1.0)
