"""Class labels: drawn for synthetic rows, and read from an upload's target."""

import math

import numpy as np
from scipy import special

from optsweep_core.datasets.streams import Stream
from optsweep_core.datasets.synthetic import Labeller, Synthetic
from optsweep_core.domain.specs.factors import MOST_CLASSES
from optsweep_core.linalg.arrays import Array

LOGIT_DEVIATION = 2.0


def linear_labels(source: Synthetic) -> Labeller:
    """Drawn from true logits that are linear in the rows, and have a deviation of about 2."""
    population, generator = source.population, source.target_generator()
    if source.n_classes == 2:
        deviation = math.sqrt(source.variances @ population.weights_on_axes**2)
        weights = population.weights * (LOGIT_DEVIATION / deviation)
        return lambda x: np.asarray(generator.random(len(x)) < special.expit(x @ weights))
    shape = population.n_features, source.n_classes
    directions = Stream.CLASSES.generator(population.seed, *shape).standard_normal(shape)
    directions *= LOGIT_DEVIATION / math.sqrt(source.variances.sum())
    return lambda x: draw_classes(x @ directions, generator)


def draw_classes(logits: Array, generator: np.random.Generator) -> Array:
    """A class for each row, by the softmax of its logits (the Gumbel-max trick)."""
    return np.asarray((logits + generator.gumbel(size=logits.shape)).argmax(axis=1))


def class_numbers(column: Array) -> Array:
    return np.unique(column, return_inverse=True)[1]


def count_classes(column: Array) -> int | None:
    """None unless the target has two values, or a limited number of whole ones that repeat."""
    values = np.unique(column)
    whole = np.array_equal(values, values.round())
    if len(values) == 2 or (whole and 2 < len(values) <= min(MOST_CLASSES, len(column) - 1)):
        return len(values)
    return None
