"""What a further metric's name tells of it. A user's own may be anything else."""

VALIDATION_LOSS = "validation_loss"


def higher_is_better(metric: str) -> bool | None:
    """None where nobody has said, and so no verdict can rank by it."""
    return {"accuracy": True, "loss": False, "error": False}.get(metric.rpartition("_")[2])
