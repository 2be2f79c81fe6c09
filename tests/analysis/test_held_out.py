"""With a validation split, "best" means best on it. Nothing is chosen on the test split."""

import pytest

from tests.analysis.sources import column, diverged, executed, made_up, preset, summary

GRID = {"optimizer": ["sgd", "adam"], "lr": [0.01, 0.1, 1], "seed": [0, 1, 2], "test": 0.2}


def disagreeing(run):
    """Training favours the rate 1, validation 0.1 and the test 0.01. Adam validates better."""
    adam = run.optimizer == "adam"
    found = {"final_loss": 1 + adam + 1 / run.lr, "relative_gap": (1 + adam) / run.lr / 1000}
    found |= {"test_loss": run.lr, "test_accuracy": 0.9 - run.lr / 2 - 0.1 * adam}
    return found | ({"validation_loss": 2 - adam + abs(run.lr - 0.1)} if run.validation else {})


@pytest.mark.parametrize(("validation", "best"), [(0.2, 0.1), (0, 1)])
def test_every_summary_takes_the_same_rate_whatever_it_reports(validation, best):
    source = made_up(disagreeing, validation=validation, **GRID)
    assert set(column(summary("best-lr", source), "best_lr").values()) == {best}
    assert set(column(summary("cost", source), "best_lr").values()) == {best}
    tested = summary("final-loss", source, metric="test_loss")
    assert column(tested, "mean") == pytest.approx({"sgd": best, "adam": best})


def test_the_verdict_goes_by_validation_and_knows_that_accuracy_should_be_high():
    source = made_up(disagreeing, validation=0.2, **GRID)
    assert "adam ends at the lowest validation loss" in summary("final-loss", source).verdict
    for metric, feat in [("final_loss", "lowest loss"), ("test_accuracy", "highest test accuracy")]:
        assert f"sgd ends at the {feat}" in summary("final-loss", source, metric=metric).verdict


def test_a_rate_that_diverges_on_one_seed_is_not_best_on_the_others():
    def result(run):
        lost = run.lr == 0.1 and run.seed == 2
        return disagreeing(run) | diverged(lost) | ({"validation_loss": None} if lost else {})

    source = made_up(result, validation=0.2, **GRID)
    assert set(column(summary("best-lr", source), "best_lr").values()) == {0.01}


def test_curves_and_effects_take_a_held_out_metric():
    source = executed(model="logistic", n_classes=3, validation=0.2, steps=5, **GRID)
    curve = summary("convergence", source, by=["optimizer"], metric="test_accuracy")
    assert curve.rows[-1]["median"] > curve.rows[0]["median"]
    shares = column(summary("effects", source, metric="validation_loss"), "share", "term")
    assert sum(shares.values()) == pytest.approx(1)


def test_the_classical_preset_gives_a_profile_over_its_functions():
    document = preset("classical") | {"optimizer": ["bfgs", "sgd"], "steps": 60}
    source = executed(own_data=True, **document)
    rows = {row["optimizer"]: row for row in summary("profile", source).rows}
    assert rows["bfgs"]["problems"] == len(document["model"]) >= 12
    assert rows["bfgs"]["share"] > 0.75 > rows["sgd"]["share"]
