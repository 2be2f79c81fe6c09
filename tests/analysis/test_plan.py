import pytest

from optsweep_core.analysis.forecast import Forecast
from optsweep_core.analysis.plan import DATA_FACTORS, MOST_PLACES, plan_warnings
from optsweep_core.planning.spec import parse_spec
from tests.analysis.sources import SMALL, executed, preset


def warnings(**keys):
    return {found.code: found for found in plan_warnings(parse_spec(keys))}


def test_the_study_draws_every_warning():
    found = warnings(**preset("paper"))

    assert list(found) == [
        "scale_tied",
        "near_square",
        "starts_above_threshold",
        "expected_divergence",
        "unequal_work",
        "one_seed",
    ]
    assert found["near_square"].runs == 36
    assert {(at["n_samples"], at["n_features"]) for at in found["near_square"].where} == {
        (1000, 1000)
    }
    assert {at["condition_number"] for at in found["starts_above_threshold"].where} == {1e4}
    assert {at["optimizer"] for at in found["expected_divergence"].where} == {"sgd", "momentum"}


def test_a_fixed_scale_and_several_seeds_remove_theirs():
    assert list(warnings(**preset("paper-fixed-scale"))) == [
        "near_square",
        "expected_divergence",
        "unequal_work",
    ]


def test_a_sound_design_draws_none():
    optimizers = ["sgd", "momentum", "heavy_ball", "nesterov", "newton", "saga"]
    design = {"condition_number": [10, 1e4], "largest_eigenvalue": 1, "seed": [0, 1]}

    assert warnings(**SMALL | design | {"optimizer": optimizers}) == {}


def test_theory_is_silent_outside_full_batch_least_squares():
    wild = SMALL | {"lr": 100, "seed": [0, 1]}

    assert warnings(**wild, model="logistic") == warnings(**wild, batch_size=10) == {}
    assert (
        warnings(**wild, model=["least_squares", "mlp"], width=[2, 3])["expected_divergence"].runs
        == 2
    )


def test_seeds_are_asked_for_only_where_they_would_draw_something():
    assert warnings(dataset="wine", optimizer="sgd") == {}
    assert list(warnings(dataset="wine", optimizer="saga")) == ["one_seed"]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"n_samples": 400},
        {"n_samples": 50},
        {"condition_number": 1},
        {"spectrum": "linear"},
        {"spectrum": "clustered", "largest_eigenvalue": 0.01, "l2": 0.1},
        {"standardize": True, "condition_number": 10},
        {"standardize": True, "rotate": False},
        {"n_features": 3, "condition_number": 1e4},
    ],
)
def test_the_forecast_is_near_what_the_data_measures(keys):
    shape = {"n_samples": 2000, "n_features": 200, "condition_number": 100}
    runs = executed(**shape | keys, steps=1, seed=[0, 1, 2, 3, 4]).runs

    forecast = Forecast(*runs.select(DATA_FACTORS).row(0))

    assert forecast.curvature[0] == pytest.approx(runs["smoothness"].mean(), rel=0.1)
    if forecast.n_features > 3:
        assert forecast.initial_loss == pytest.approx(runs["initial_loss"].mean(), rel=0.2)
    if forecast.n_samples > forecast.n_features and not forecast.standardize and not forecast.l2:
        measured = runs["measured_condition_number"].mean() / forecast.condition_number
        assert forecast.inflation == pytest.approx(measured, rel=0.2)


def test_a_million_runs_at_the_limits_are_judged_from_a_sample():
    found = warnings(
        n_samples=[1e4, 1e12],
        n_features={"min": 19_501, "max": 20_000},
        condition_number={"min": 1, "max": 1e30, "count": 1000, "scale": "log"},
        optimizer="sgd",
        lr=1e-15,
    )

    assert found["near_square"].runs == pytest.approx(500_000, rel=0.15)
    assert found["expected_divergence"].runs == pytest.approx(500_000, rel=0.15)
    assert "about" in found["near_square"].message
    assert len(found["near_square"].where) == MOST_PLACES
