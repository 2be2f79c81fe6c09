"""How an optimizer is described to the API, which never loads its code."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict

from optsweep_core.domain.fields import Rule, Scalar, value_text


class OptimizerInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    family: str
    description: str
    memory: str
    cost_per_step: str
    options: dict[str, Rule] = {}
    plugin: bool = False
    default_lr: float | None = None
    """What `lr: auto` means where theory gives no step."""
    batches: Literal["optional", "never", "always"] = "optional"
    tuned: bool = False
    """Whether it has an implementation written for speed, which flatters its seconds."""
    never_reused: str | None = None
    """For a plug-in whose results may depend on more than its source: the reason to think so."""

    def label(self, options: Mapping[str, Scalar]) -> str:
        """The name with every option that is off its default, so variants are never pooled."""
        changed = [
            f"{name}={value_text(options[name])}"
            for name, rule in self.options.items()
            if options[name] != rule.default
        ]
        return f"{self.name}({', '.join(changed)})" if changed else self.name
