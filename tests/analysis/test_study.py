"""The published study, and what its design hides, from real runs."""

import statistics

import polars as pl
import pytest

from optsweep_core.analysis.plan import plan_warnings
from tests.analysis.sources import column, executed, preset, summary

# The range of divergent runs, out of 27, over 30 seeds of the study's own script.
RANGES = {
    ("condition_number", 10): {"adam": (0, 0), "lbfgs": (0, 0)},
    ("condition_number", 100): {"adam": (0, 0), "lbfgs": (0, 0)},
    ("condition_number", 1e4): {
        "sgd": (27, 27),
        "momentum": (27, 27),
        "adam": (6, 9),
        "lbfgs": (0, 3),
    },
    ("n_samples", 1000): {"sgd": (15, 18), "momentum": (13, 13), "adam": (2, 3), "lbfgs": (0, 1)},
    ("n_samples", 100_000): {
        "sgd": (12, 12),
        "momentum": (12, 12),
        "adam": (2, 3),
        "lbfgs": (0, 1),
    },
}


@pytest.fixture(scope="module")
def paper():
    return executed(**preset("paper"), seed=[0, 1, 2, 3, 4])


def test_the_study_is_reproduced_and_its_flaws_show(paper):
    """One test, so that parallel test processes do not each run the study five times."""
    median_counts_lie_in_the_published_ranges(paper)
    no_adam_or_lbfgs_run_grows(paper)
    conditioning_ranks_far_above_size(paper)
    steps_are_unequal_work(paper)
    square_data_is_far_worse_than_requested(paper)
    the_plan_foresaw_it(paper)


def median_counts_lie_in_the_published_ranges(paper):
    for (factor, level), ranges in RANGES.items():
        rows = summary("divergence", paper.where(**{factor: level}), ["optimizer", "seed"]).rows
        assert {row["runs"] for row in rows} == {27}
        for name, (low, high) in ranges.items():
            counts = [row["diverged"] for row in rows if row["optimizer"] == name]
            assert low <= statistics.median(counts) <= high, (factor, level, name, counts)


def no_adam_or_lbfgs_run_grows(paper):
    flagged = summary("divergence", paper, ["optimizer"])
    grown = column(summary("divergence", paper, ["optimizer"], "growth"), "diverged")
    for name in ("adam", "lbfgs"):
        assert grown[name] == 0
        assert column(flagged, "disputed")[name] == column(flagged, "diverged")[name] > 0


def conditioning_ranks_far_above_size(paper):
    for runs in (paper, paper.where(seed=0)):
        shares = column(summary("effects", runs), "share", "term")
        assert shares["condition_number"] > 20 * shares["n_samples"]


def steps_are_unequal_work(paper):
    evaluations = column(summary("cost", paper), "mean_gradient_evaluations")
    assert evaluations["adam"] == 50
    assert 700 < evaluations["lbfgs"] < 900


def square_data_is_far_worse_than_requested(paper):
    for row in summary("conditioning", paper).rows:
        square = row["n_samples"] == row["n_features"]
        assert row["times_requested"] > 1000 if square else row["times_requested"] < 2


def the_plan_foresaw_it(paper):
    foreseen = {warning.code: warning.runs for warning in plan_warnings(paper.spec)}
    assert foreseen["near_square"] == 36 * 5
    above = (paper.runs["initial_loss"] > 1e6).sum()
    assert foreseen["starts_above_threshold"] == pytest.approx(above, rel=0.25)
    unstable = paper.runs.filter(~pl.col("predicted_stable")).height
    assert foreseen["expected_divergence"] == pytest.approx(unstable, rel=0.05)


def test_at_a_fixed_scale_conditioning_costs_speed_and_not_stability():
    # The preset without its widest problems, which take nine tenths of its time.
    fixed = executed(**preset("paper-fixed-scale") | {"n_features": [10, 100], "seed": [0, 1, 2]})

    shares = column(summary("effects", fixed), "share", "term")
    assert sum(share for term, share in shares.items() if "condition_number" in term) < 0.01
    assert column(summary("scaling", fixed), "exponent_low")["lbfgs"] > 0


def test_the_fixed_scale_preset_is_the_study_but_for_scale_and_seeds():
    paper, fixed = preset("paper"), preset("paper-fixed-scale")

    changed = {key for key in paper | fixed if paper.get(key) != fixed.get(key)}
    assert changed == {"name", "largest_eigenvalue", "seed"}
