"""What is known about an uploaded data set."""

from datetime import datetime

from pydantic import BaseModel


class Dataset(BaseModel):
    id: str
    name: str
    owner: str
    created_at: datetime
    digest: str
    """Of the stored numbers, so equal for the same data in any format."""
    n_samples: int
    n_features: int
    binary_target: bool
