"""The two rules for what counts as divergent."""

from optsweep_core.domain.specs.factors import Controls
from optsweep_core.domain.text.labels import number_text
from optsweep_core.domain.values import Rule

GROWTH, THRESHOLD = RULES = ("growth", "threshold")
STUDY_THRESHOLD = 1e6


def rule_in_force(asked: str | None, controls: Controls) -> str:
    if asked is None:
        return THRESHOLD if controls.divergence_threshold else GROWTH
    return str(Rule(type="word", choices=RULES).parse(asked, "rule"))


def threshold_of(controls: Controls) -> float:
    return controls.divergence_threshold or STUDY_THRESHOLD


def rule_text(rule: str, threshold: float) -> str:
    limit = "its start" if rule == GROWTH else number_text(threshold, 6)
    return (
        f"{rule.capitalize()} rule: a run diverged if its loss ended above {limit} or non-finite."
    )
