"""The built-in models. Every named subclass of `Model` in this folder is one."""

from optsweep_core.domain.components import ModelInfo
from optsweep_core.domain.discovery import discover
from optsweep_core.models.base import Model
from optsweep_core.models.from_function import described_model

# Those that train on the sweep's data come first.
MODELS: dict[str, type[Model]] = dict(
    sorted(discover(__name__, Model).items(), key=lambda item: item[1].runs_users_code)
)


def model_facts(info: ModelInfo) -> type[Model]:
    """The class that knows a model's memory and refusals. No plug-in's code is loaded for it."""
    return described_model(info, __module__="plug-in") if info.plugin else MODELS[info.name]
