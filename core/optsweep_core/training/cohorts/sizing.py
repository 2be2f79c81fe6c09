"""How many runs a cohort should have: enough to pay, and few enough for cache and memory."""

import math
from typing import NamedTuple

from optsweep_core.domain.runs.records import RunInput
from optsweep_core.domain.specs.grid import most_steps
from optsweep_core.models.base import Size
from optsweep_core.models.instance import Instance
from optsweep_core.optimizers.base import RunSize
from optsweep_core.planning.memory import BYTES_PER_STEP, DOUBLE, VECTORS
from optsweep_core.training.cohorts.pricing import Price
from optsweep_core.training.recorder import AUTOMATIC_POINTS
from optsweep_core.training.run import OptimizerClass

MOST_RUNS, MOST_MAPPED_RUNS = 512, 32
# The few vectors that an update touches should fit a CPU's caches. But so many runs are worth
# more, since they share each read of the rows.
CACHE_BYTES, HOT_VECTORS, WORTHWHILE_RUNS = 2**21, 4, 16
# What a cohort adds to each update, and what each run alone would cost to claim and to store.
UPDATE_SECONDS, LONE_RUN_SECONDS = 25e-6, 1e-3
BLOCK_ROWS, SCORE_BYTES = 512, 400


class Room(NamedTuple):
    """For runs like one that has been priced."""

    fewest: int
    most: int
    price: Price


def room_for(
    given: RunInput, kind: OptimizerClass, instance: Instance, price: Price, spare_bytes: int
) -> Room:
    factors, model, data = given.factors, instance.model, instance.data
    item, steps = 4 if factors.dtype == "float32" else DOUBLE, most_steps(factors)
    size = RunSize(steps, instance.n_samples, price.parameters, has_kernel=False)
    each = item * price.parameters * (VECTORS + kind.extra_vectors(factors.optimizer_options, size))
    each += BYTES_PER_STEP * steps + SCORE_BYTES * int(
        steps // given.record_every if given.record_every else AUTOMATIC_POINTS
    )
    most = MOST_MAPPED_RUNS
    if not model.runs_users_code:
        block = Size(BLOCK_ROWS, data.n_features, data.n_classes, data.intercept)
        each += item * (model.working_numbers(block, "cpu") + VECTORS * BLOCK_ROWS)
        most = MOST_RUNS
    if instance.options.device.kind == "cpu":
        most = min(
            most, max(CACHE_BYTES // (HOT_VECTORS * item * price.parameters), WORTHWHILE_RUNS)
        )
    fewest = UPDATE_SECONDS * price.updates / (price.real_seconds + LONE_RUN_SECONDS)
    return Room(max(math.ceil(fewest), 2), min(most, spare_bytes // each), price)
