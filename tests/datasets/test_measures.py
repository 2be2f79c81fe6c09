import io

import numpy as np
import pytest

from optsweep_core.datasets.conditioning import measure
from optsweep_core.datasets.tables import measures


def saved(table):
    out = io.BytesIO()
    np.savez(out, X=table[:, :-1], y=table[:, -1])
    return out.getvalue()


def test_a_process_of_its_own_measures_alike(read, monkeypatch):
    monkeypatch.setattr(measures, "LONGEST_SIDE_IN_PROCESS", 2)
    table = np.random.default_rng(0).normal(size=(5000, 5))
    assert read(saved(table)).measure() == pytest.approx(measure(table))
