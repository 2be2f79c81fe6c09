"""What became of a run, and what theory expected, in a few sentences."""

from optsweep_core.domain.runs.records import Outcome, Run, RunState
from optsweep_core.domain.text.labels import counted, number_text, sentences

UNFINISHED = {
    RunState.PENDING: "This run is waiting for a slot.",
    RunState.RUNNING: "This run is under way.",
    RunState.FAILED: "This run failed, so it counts neither as stable nor as divergent.",
    RunState.CANCELLED: "This run was cancelled before its end.",
}
ENDINGS = {
    Outcome.CONVERGED: "converged",
    Outcome.IMPROVING: "was still improving",
    Outcome.STALLED: "stalled",
    Outcome.TRANSIENT: "ended above its start, though only in a passing swing",
    Outcome.DIVERGED: "diverged",
}


def account_of(run: Run, threshold: float | None) -> str:
    """`threshold` is that of the run's spec, if it has one."""
    if run.outcome is None:
        return UNFINISHED.get(run.state, "")
    start, end = (None if x is None else number_text(x) for x in (run.initial_loss, run.final_loss))
    steps = counted(run.steps_taken or 0, "step")
    path = f"went from {start} to {end}" if end else "overflowed"
    happened = f"By the growth rule, this run {ENDINGS[run.outcome]}: its loss {path} in {steps}."
    return str(sentences(_by_threshold(run, threshold), happened, _theory(run)))


def _by_threshold(run: Run, threshold: float | None) -> str | None:
    if threshold is None:
        return None
    is_over = run.final_loss is None or run.final_loss > threshold
    verdict, side = ("counts", "above") if is_over else ("does not count", "at or below")
    return (
        f"By its sweep's threshold rule, it {verdict} as diverged, "
        f"since its loss ended {side} {number_text(threshold, 6)}."
    )


def _theory(run: Run) -> str:
    if run.stability_limit is None or run.effective_lr is None:
        return "Theory gives no limit on the rate for this optimizer on this problem."
    expected, side = ("stability", "below") if run.predicted_stable else ("divergence", "not below")
    rate, limit = number_text(run.effective_lr, 4), number_text(run.stability_limit, 4)
    return f"Theory expected {expected}, since the rate {rate} is {side} the limit of {limit}."
