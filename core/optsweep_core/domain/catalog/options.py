"""The kinds of option that many optimizers share."""

from optsweep_core.domain.fields import Rule


def decay(default: float, description: str) -> Rule:
    return Rule(type="float", default=default, description=description, ge=0, lt=1)


def amount(default: float, description: str) -> Rule:
    return Rule(type="float", default=default, description=description, ge=0)


def switch(default: bool, description: str) -> Rule:
    return Rule(type="bool", default=default, description=description)
