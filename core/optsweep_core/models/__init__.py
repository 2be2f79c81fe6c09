"""The built-in models. Every named subclass of `Model` in this folder is one."""

from optsweep_core.domain.discovery import discover
from optsweep_core.models.base import Model

MODELS: dict[str, type[Model]] = discover(__name__, Model)
