import pytest

from tests.support.lab import SMALL

SPEC = SMALL | {"seed": 7001, "lr": 0.01}


@pytest.fixture(scope="module")
def original(lab):
    return lab.runs(lab.run(SPEC))[0]


def test_a_reused_run_is_a_full_copy_that_outlives_its_source(lab):
    spec = SPEC | {"seed": 7002}
    first = lab.run(spec)
    source = lab.get(f"/v1/runs/{lab.runs(first)[0]['id']}")
    second = lab.run(spec | {"name": "again", "lr": [0.01, 0.02], "divergence_threshold": 5})
    lab.http.delete(f"/v1/sweeps/{first}")

    assert [run["reused"] for run in lab.runs(second)] == [True, False]
    copy = lab.get(f"/v1/runs/{lab.runs(second)[0]['id']}")
    assert copy.pop("account").endswith(source["account"])  # Its own sweep has a threshold.
    assert {key for key in copy if copy[key] != source[key]} == {
        *("id", "sweep_id", "reused", "finished_at")
    }
    assert lab.runs(lab.run(spec))[0]["reused"]


@pytest.mark.parametrize(
    "change",
    [
        {"tolerance": 1e-3},
        {"stop_at_tolerance": True},
        {"steps": 51},
        {"noise": 2},
        {"l2": 0.1},
        {"intercept": True},
        {"dtype": "float32"},
        {"lr_scale": 2},
        {"reuse": False},
    ],
    ids=str,
)
def test_any_change_that_matters_is_computed_afresh(lab, original, change):
    assert not lab.runs(lab.run(SPEC | change))[0]["reused"]


def test_spelling_out_a_default_still_reuses(lab, original):
    (run,) = lab.runs(lab.run(SPEC | {"largest_eigenvalue": 10, "intercept": False}))
    assert (run["reused"], run["final_loss"]) == (True, original["final_loss"])


def test_the_rows_engine_always_measures(lab):
    for _ in range(2):
        (run,) = lab.runs(lab.run(SPEC | {"engine": "rows"}))
        assert (run["reused"], run["seconds_basis"]) == (False, "measured")
