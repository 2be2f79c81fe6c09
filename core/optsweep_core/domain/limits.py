"""Sizes past which input is refused, before anything is allocated for it."""

from pydantic import BaseModel, ConfigDict, PositiveInt


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True)

    max_spec_bytes: PositiveInt = 2**20
    max_runs: PositiveInt = 1_000_000
    max_steps: PositiveInt = 1_000_000
    max_features: PositiveInt = 20_000
    max_sparse_features: PositiveInt = 30_000_000
    max_samples: PositiveInt = 10**12
    max_upload_bytes: PositiveInt = 2**30
    max_dense_bytes: PositiveInt = 2**31
    max_bundle_bytes: PositiveInt = 2**33


# For a spec that was accepted once, and stays valid if an admin lowers a limit.
UNLIMITED = Limits(**dict.fromkeys(Limits.model_fields, 2**62))


def size_text(count: float) -> str:
    """A number of bytes as a person reads it."""
    for unit in ("bytes", "KB", "MB", "GB", "TB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1024
    return f"{count:.3g} PB"
