import io

import numpy as np
import pytest

from optsweep_core.data.factorize import measure
from optsweep_core.data.files import measures


def saved(table):
    out = io.BytesIO()
    np.savez(out, X=table[:, :-1], y=table[:, -1])
    return out.getvalue()


@pytest.mark.parametrize(("n", "d", "rank"), [(1, 1, 1), (9, 9, 9), (30, 1100, 30), (30, 1100, 7)])
def test_a_wide_table_is_measured_as_a_run_would_measure_it(read, n, d, rank):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, rank - 1)) @ random.normal(size=(rank - 1, d)) + random.normal(
        size=d
    )
    table = np.column_stack([X * np.logspace(-8, 8, d), np.ones(n)])
    found = read(saved(table)).measure()
    assert found == pytest.approx(measure(table))
    assert found.rank == rank


def test_a_process_of_its_own_measures_alike(read, monkeypatch):
    monkeypatch.setattr(measures, "LONGEST_SIDE_IN_PROCESS", 2)
    table = np.random.default_rng(0).normal(size=(5000, 5))
    assert read(saved(table)).measure() == pytest.approx(measure(table))
