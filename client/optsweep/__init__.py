"""The Python client and the command.

Names load on first use, so that `optsweep --help` pays for none of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from optsweep.client import Client
    from optsweep.embedded import local
    from optsweep.figure import Figure
    from optsweep_core.domain.replies import Sweep

__all__ = [
    "Client",
    "Conflict",
    "Figure",
    "Forbidden",
    "Invalid",
    "NotFound",
    "Sweep",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "UserError",
    "local",
]
_HOMES = {
    "Client": "optsweep.client",
    "Figure": "optsweep.figure",
    "Sweep": "optsweep_core.domain.replies",
    "local": "optsweep.embedded",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'optsweep' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
