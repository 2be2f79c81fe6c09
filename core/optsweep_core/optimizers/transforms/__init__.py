"""What can be put around any optimizer: a schedule, clipping and averaging."""

from dataclasses import dataclass

from optsweep_core.domain.values import NONE


@dataclass(frozen=True)
class Recipe:
    """The factors of these names."""

    lr_schedule: str = "constant"
    warmup: float = 0.0
    clip_norm: float | None = None
    averaging: str = NONE
    ema_decay: float | None = None

    @property
    def changes_rate(self) -> bool:
        return self.lr_schedule != "constant" or self.warmup > 0

    @property
    def averages(self) -> bool:
        return self.averaging != NONE

    @property
    def keeps_theory(self) -> bool:
        """Limits of stability are for a constant rate on the true gradient. An average is stable
        exactly if its points are."""
        return not self.changes_rate and self.clip_norm is None
