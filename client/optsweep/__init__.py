"""The Python client.

Names load on first use, so that `optsweep --help` pays for none of them.
"""

from optsweep_core.domain.errors import (
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    TooLarge,
    Unauthorized,
    Unavailable,
    UserError,
)
lazy from optsweep.client import Client
lazy from optsweep.embedded import local
lazy from optsweep.figure import Figure
lazy from optsweep_core.domain.authoring import Problem, model
lazy from optsweep_core.domain.service.replies import Sweep

__all__ = [
    "Client",
    "Conflict",
    "Figure",
    "Forbidden",
    "Invalid",
    "NotFound",
    "Problem",
    "Sweep",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "UserError",
    "local",
    "model",
]


def __dir__() -> list[str]:
    return __all__
