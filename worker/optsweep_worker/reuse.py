"""The key under which a result can be reused: everything that the result depends on."""

import hashlib
import json
from collections.abc import Mapping

from optsweep_core.storage.claims import Claim
from optsweep_core.version import code_version


def result_key(claim: Claim, versions: Mapping[str, str]) -> bytes | None:
    """None for `engine: rows`, whose point is a fresh measurement.

    The worker makes the key, since it alone knows which code and libraries it has loaded.
    """
    factors, controls = claim.factors, claim.sweep.controls
    if factors.engine == "rows":
        return None
    inputs = vars(factors) | {
        "dataset": claim.dataset_digest,
        "intercept": factors.has_intercept,
        "largest_eigenvalue": factors.largest_eigenvalue or factors.condition_number,
    }
    parts = [inputs, controls.tolerance, controls.stop_at_tolerance, code_version(), versions]
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=16).digest()
