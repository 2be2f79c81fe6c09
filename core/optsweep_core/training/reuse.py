"""The key under which a result can be reused: everything that the result depends on."""

import hashlib
import json
from collections.abc import Mapping

from optsweep_core.domain.runs.records import RunInput


def result_key(given: RunInput, versions: Mapping[str, str]) -> bytes | None:
    """None for `engine: rows`, whose point is a fresh measurement.

    The key is all of the run's input. Only the worker knows the `versions` of the code and the
    libraries that it has loaded, so it is the worker that makes the key.
    """
    factors = given.factors
    if factors.engine == "rows":
        return None
    # Two spellings of one run share a key. The digest and the model's name and options remain.
    meaning = vars(factors) | {
        "dataset": None,
        "model": None,
        "intercept": factors.has_intercept,
        "largest_eigenvalue": factors.largest_eigenvalue or factors.condition_number,
    }
    text = json.dumps([vars(given) | {"factors": meaning}, versions], sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
