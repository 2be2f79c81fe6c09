"""The key under which a result can be reused: everything that the result depends on."""

import hashlib
import json
from collections.abc import Mapping, Sequence

from optsweep_core.domain.runs.records import RunInput
from optsweep_core.domain.specs.factors import OWN_FACTORS, Factors


def result_keys(
    given: RunInput, runs: Sequence[Factors], versions: Mapping[str, str]
) -> list[bytes | None]:
    """For runs that are `given` in all but `OWN_FACTORS`. `engine: rows` has none, since its point
    is a fresh measurement.

    A key is all of the run's input. Only the worker knows the `versions` of the code and the
    libraries that it has loaded, so it is the worker that makes the key.
    """
    factors = given.factors
    if factors.engine == "rows":
        return [None] * len(runs)
    # Two spellings of one run share a key. The digest and the model's name and options remain.
    meaning = vars(factors) | {
        "dataset": None,
        "model": None,
        "intercept": factors.has_intercept,
        "largest_eigenvalue": factors.largest_eigenvalue or factors.condition_number,
        **dict.fromkeys(OWN_FACTORS),
    }
    text = json.dumps([vars(given) | {"factors": meaning}, versions], sort_keys=True)
    shared = hashlib.blake2b(text.encode()).digest()
    own = (repr([getattr(run, name) for name in OWN_FACTORS]).encode() for run in runs)
    # With one beginning, a cohort's keys lie on one page of the index, and not on a page each.
    return [shared[:6] + hashlib.blake2b(shared + part, digest_size=16).digest() for part in own]
