"""A network's parameters, laid out as torch lays out a stack of `nn.Linear` layers."""

import itertools
import math

import numpy as np

from optsweep_core.data.arrays import Array, Stream
from optsweep_core.domain.factors import Factors


def layer_sizes(factors: Factors, n_features: int) -> list[tuple[int, int]]:
    """Each layer's inputs and outputs. Its weights (outputs × inputs) come before its biases."""
    assert factors.width is not None
    assert factors.depth is not None
    return list(itertools.pairwise([n_features, *[factors.width] * factors.depth, 1]))


def parameter_count(factors: Factors, n_features: int) -> int:
    if factors.model != "mlp":
        return n_features + factors.has_intercept
    return sum((inputs + 1) * outputs for inputs, outputs in layer_sizes(factors, n_features))


def start(factors: Factors, n_features: int) -> Array:
    """Zero for a linear model. For a network, uniform within 1/√inputs, as in torch."""
    if factors.model != "mlp":
        return np.zeros(parameter_count(factors, n_features), factors.dtype)
    generator = Stream.START.generator(factors.seed, n_features)
    layers = [
        generator.uniform(-1, 1, (inputs + 1) * outputs) / math.sqrt(inputs)
        for inputs, outputs in layer_sizes(factors, n_features)
    ]
    return np.concatenate(layers, dtype=factors.dtype)
