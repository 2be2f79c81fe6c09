"""How an optimizer is described to the API, which never loads its code."""

from collections.abc import Mapping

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

    def label(self, options: Mapping[str, Scalar]) -> str:
        """The name with every option that is off its default, so variants are never pooled."""
        changed = [
            f"{name}={value_text(options[name])}"
            for name, rule in self.options.items()
            if options[name] != rule.default
        ]
        return f"{self.name}({', '.join(changed)})" if changed else self.name
