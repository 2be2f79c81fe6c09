"""How models, optimizers, metrics and searches are described, apart from their code."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from optsweep_core.domain.values import Rule, Scalar, value_text


class ComponentInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    description: str
    options: dict[str, Rule] = {}
    plugin: bool = False
    never_reused: str | None = None
    """For a plug-in whose results may depend on more than its source: the reason to think so."""

    @classmethod
    def key_of(cls, name: str) -> str:
        """What a worker lists a plug-in as. A model and an optimizer may share a name."""
        return name

    @property
    def plugin_key(self) -> str:
        return self.key_of(self.name)

    def label(self, options: Mapping[str, Scalar]) -> str:
        """The name with each of these options that is off its default, so variants stay apart."""
        changed = [
            f"{name}={value_text(options[name])}"
            for name, rule in self.options.items()
            if options.get(name, rule.default) != rule.default
        ]
        return f"{self.name}({', '.join(changed)})" if changed else self.name


class ModelInfo(ComponentInfo):
    uses_data: bool = True
    """Whether it trains on the sweep's rows. If not, it brings its own, or is a plain function."""
    classifier: bool = False
    row_gradients: bool = True
    """Whether it is known that a single row has a gradient, as it has not under batch norm."""
    takes_network_factors: bool = False
    """Whether a spec's own `width`, `depth` and `activation` set its options of those names."""

    @classmethod
    def key_of(cls, name: str) -> str:
        return f"model:{name}"


class OptimizerInfo(ComponentInfo):
    family: str
    memory: str
    cost_per_step: str
    default_lr: float | None = None
    """What `lr: auto` means where theory gives no step."""
    batches: Literal["optional", "never", "always"] = "optional"
    takes_rate: bool = True
    required: tuple[str, ...] = ()
    """Options that have no default."""
    needs_hidden_matrices: bool = False
    averages: bool = False
    """Whether it keeps an average of its own, which is what is scored."""
    tuned: bool = False
    """Whether it has an implementation written for speed, which flatters its seconds."""


def kind_of(published: Mapping[str, Any]) -> type[OptimizerInfo | ModelInfo]:
    return ModelInfo if "uses_data" in published else OptimizerInfo


def described(published: Mapping[str, Any]) -> OptimizerInfo | ModelInfo:
    """A plug-in's description, from its JSON."""
    return kind_of(published).model_validate(published)
