"""What a spec's `record` can name. Every named subclass of `Metric` in this folder is one."""

from optsweep_core.domain.discovery import discover
from optsweep_core.metrics.base import Metric

METRICS: dict[str, type[Metric]] = discover(__name__, Metric)
