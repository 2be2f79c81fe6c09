"""No default may crown the wrong optimizer, or rank unequal ones in silence."""

import polars as pl
import pytest

from optsweep_core.analysis.plan import plan_warnings
from tests.analysis.sources import column, diverged, executed, made_up, summary

PROBLEM = {"n_samples": 1000, "n_features": 10, "condition_number": 1000}
RANKING = ["final-loss", "cost", "convergence", "best-lr", "profile"]


def planned(source):
    return {warning.code: warning.message for warning in plan_warnings(source.spec)}


@pytest.fixture(scope="module")
def swept():
    rates = {"min": 1e-5, "max": 1, "count": 21, "scale": "log"}
    return executed(**PROBLEM, optimizer=["sgd", "adam"], lr=rates)


def test_optimizers_are_compared_at_their_best_rates_and_those_are_named(swept):
    best = swept.runs.sort("final_loss", nulls_last=True).unique("optimizer", keep="first")

    found = summary("final-loss", swept)

    assert column(found, "median") == dict(best.select("optimizer", "final_loss").rows())
    assert found.verdict.startswith("adam ends at the lowest loss on 1 of 1 problem.")
    assert "adam lies at the grid's edge" in found.verdict
    for name in ("final-loss", "oscillation", "gradient-norm", "cost", "convergence"):
        tuned = summary(name, swept)
        assert column(tuned, "best_lr") == dict(best.select("optimizer", "lr").rows())
        assert "5.62×10⁻⁴ for sgd and 1 for adam" in str(tuned.notes)


def test_pooling_is_asked_for_or_is_the_studys_view(swept):
    asked = summary("final-loss", swept, ["optimizer"], rates="all")
    study = made_up(optimizer=["sgd", "adam"], lr=[1, 2], divergence_threshold=1e6)

    assert column(asked, "runs") == {"sgd": 21, "adam": 21}
    assert "lowest" not in (asked.verdict or "")
    assert column(summary("cost", study), "runs") == {"sgd": 2, "adam": 2}
    assert column(summary("cost", study, rates="best"), "runs") == {"sgd": 1, "adam": 1}
    assert len(summary("final-loss", swept, ["optimizer", "lr"]).rows) == 42


def test_a_group_whose_problems_took_several_rates_names_their_range():
    source = executed(condition_number=[10, 1000], optimizer=["sgd", "adam"], lr=[1e-4, 0.01])

    found = summary("final-loss", source, ["optimizer"])

    assert column(found, "best_lr") == {"sgd": None, "adam": 0.01}
    assert "10⁻⁴ to 0.01 for sgd" in str(found.notes)


def test_equal_steps_are_named_as_unequal_work():
    source = executed(**PROBLEM, optimizer=["sgd", "lbfgs", "svrg", "newton"], steps=10)
    passes = dict(source.runs.select("optimizer", "data_passes").rows())

    assert column(summary("final-loss", source), "mean_data_passes") == passes
    assert column(summary("best-lr", source), "data_passes") == passes
    assert (
        "10 for sgd, 20 for newton, 50 for svrg and 200 for lbfgs"
        in planned(source)["unequal_work"]
    )
    for name in RANKING:
        assert "Work is unequal: data passes run up to 10 for sgd" in summary(name, source).verdict


@pytest.mark.parametrize(
    ("entries", "code", "words"),
    [
        (
            [
                {"name": "adam", "beta1": [0.5, 0.8, 0.9], "lr": [0.01, 0.03, 0.1, 0.3, 1, 3]},
                {"name": "sgd", "lr": [1e-4, 1e-3]},
            ],
            "unequal_tuning",
            "18 for adam and 2 for sgd",
        ),
        (["sgd", "adam"], "unequal_rates", "for sgd, and fixed for adam (0.001)"),
        (["sgd", {"name": "adam", "lr": 0.1}], "unequal_rates", "fixed for adam (0.1)"),
        (["adam", "rmsprop"], "unequal_rates", "adam (0.001) and rmsprop (0.01)"),
        (
            [{"name": "adam", "lr": 0.1}, {"name": "adamw", "lr": 0.1}],
            "unequal_aims",
            "weight decay keeps adamw",
        ),
    ],
)
def test_the_plan_and_every_ranking_name_unequal_terms(entries, code, words):
    source = executed(optimizer=entries, steps=3)

    assert words in planned(source)[code]
    for name in RANKING:
        assert words in summary(name, source).verdict


def test_equal_terms_draw_no_caveat():
    entries = ["sgd", "adam", {"name": "svrg", "steps": 2}]
    source = executed(optimizer=entries, steps=10, lr=[1e-4, 1e-3], seed=[0, 1])

    assert planned(source) == {}
    assert not any("unequal" in (summary(name, source).verdict or "") for name in RANKING)


def test_less_work_is_no_handicap_to_an_optimizer_that_converged():
    source = executed(optimizer=["newton", "sgd"], steps=500, stop_at_tolerance=True)

    assert "Work is unequal" not in summary("profile", source).verdict


def test_seconds_name_the_optimizers_whose_code_is_tuned():
    source = made_up(lambda _: {"seconds_to_tolerance": 1}, optimizer=["adam", "nadam"], lr=0.1)

    assert "Seconds favour adam" in summary("profile", source, metric="seconds").verdict
    assert "Seconds" not in summary("profile", source).verdict


def test_a_rate_works_only_if_it_makes_real_progress():
    source = executed(optimizer="adam", lr=[1e-5, 1e-4, 1e-3, 0.01, 0.1, 1])
    working = source.runs.filter(pl.col("relative_gap") < 0.5)["lr"]
    assert source.runs.filter(lr=1e-3)["relative_gap"][0] > 0.9

    (row,) = summary("best-lr", source).rows

    assert (row["working_rates"], row["lowest_working_lr"]) == (len(working), working.min())


def test_the_best_of_rates_that_are_all_too_slow_is_still_named():
    found = summary("best-lr", executed(optimizer="adam", lr=[1e-5, 1e-4]))

    assert (found.rows[0]["best_lr"], found.rows[0]["working_rates"]) == (1e-4, 0)
    assert "too little progress" in found.verdict


def test_one_lucky_seed_does_not_make_a_rate_the_best():
    def result(run):
        if run.lr == 1 and run.seed == 0:
            return {"outcome": "converged", "relative_gap": 1e-7, "passes_to_tolerance": 9}
        return {"relative_gap": 0.4 if run.lr == 1 else 1e-5}

    (row,) = summary("best-lr", made_up(result, lr=[0.1, 1], seed=[0, 1, 2])).rows

    assert row["best_lr"] == 0.1


def test_diverging_on_the_hard_problems_does_not_win():
    def result(run):
        return {"final_loss": run.noise + (run.optimizer == "adam")} | diverged(
            run.optimizer == "sgd" and run.noise > 1
        )

    source = made_up(result, optimizer=["sgd", "adam"], noise=[1, 10, 100], lr=0.1)

    found = summary("final-loss", source, ["optimizer"])

    assert column(found, "median") == {"sgd": 1, "adam": 11}
    assert column(found, "overall_median") == {"sgd": None, "adam": 11}
    assert found.verdict == "adam ends at the lowest loss on 2 of 3 problems, and sgd on 1."


def profile_of(winner, **keys):
    """The verdict where `winner` names the quickest optimizer for each run's problem."""
    source = made_up(
        lambda run: {"passes_to_tolerance": 10 if run.optimizer in winner(run) else 20},
        **{"optimizer": ["sgd", "adam"], "lr": 0.1} | keys,
    )
    return summary("profile", source).verdict


def test_a_tie_is_called_a_tie():
    verdict = profile_of(lambda run: ["sgd" if run.noise else "adam"], noise=[0, 1])

    assert verdict.startswith("adam and sgd tie")


def test_variants_do_not_split_their_optimizers_wins():
    winners = ["adam", "adam", "adam", "momentum", "momentum", *["momentum(momentum=0.5)"] * 2]
    entries = ["adam", {"name": "momentum", "momentum": [0.5, 0.9]}]

    verdict = profile_of(
        lambda run: [winners[int(run.noise)]], optimizer=entries, noise=[*range(7)]
    )

    assert verdict.startswith("momentum (the best of 2 variants) needs the fewest data passes on 4")


@pytest.mark.parametrize(("wins", "seeds", "chance"), [(3, 5, True), (18, 20, False)])
def test_a_lead_within_the_seeds_noise_is_not_called_firm(wins, seeds, chance):
    verdict = profile_of(lambda run: ["sgd" if run.seed < wins else "adam"], seed=[*range(seeds)])

    assert verdict.startswith(f"sgd needs the fewest data passes on {wins} of {seeds} problems")
    assert ("other seeds could reverse" in verdict) == chance


def test_a_profile_takes_one_rate_for_all_seeds():
    def result(run):
        lucky = run.lr == 1 + run.seed
        return {"passes_to_tolerance": 10 if run.optimizer == "sgd" else 5 if lucky else None}

    source = made_up(result, optimizer=["sgd", "adam"], lr=[1, 2, 3], seed=[0, 1, 2])

    found = summary("profile", source)

    assert column(found, "failed") == {"sgd": 0, "adam": 2}
    assert found.verdict.startswith("sgd needs the fewest")


def test_an_exponent_from_the_easy_problems_alone_says_so():
    def result(run):
        return {
            "passes_to_tolerance": run.condition_number if run.condition_number < 1000 else None
        }

    found = summary("scaling", made_up(result, condition_number=[10, 100, 1000]))

    assert "from the 2 of 3 problems that it solved" in found.verdict


def test_theory_gets_no_silent_credit_for_runs_that_only_it_calls_stable():
    source = executed(optimizer="heavy_ball", condition_number=1e4, steps=3)

    assert "1 ended above their start" in summary("stability-map", source).verdict


@pytest.fixture(scope="module")
def own_rates():
    entries = [{"name": "sgd", "lr": [1e-3, 1, 10]}, {"name": "adam", "lr": [0.02, 0.2, 20]}]
    return made_up(lambda run: diverged(run.lr >= 1), optimizer=entries)


def test_effects_begin_with_what_they_cannot_explain(own_rates):
    found = summary("effects", own_rates)

    assert column(found, "share", "term")["residual"] == pytest.approx(8 / 9)
    assert found.verdict.startswith(
        "89% of the variance in divergence is unexplained. It comes from lr, which differs"
    )
    assert "explains most" not in found.verdict


def test_effects_name_a_pair_that_outweighs_every_factor():
    source = made_up(lambda run: diverged(run.lr == run.noise), lr=[1, 2], noise=[1, 2])

    assert "interaction of noise and lr explains more" in summary("effects", source).verdict


@pytest.mark.parametrize("name", ["divergence", "outcomes"])
def test_counts_over_unlike_rates_are_no_ranking(own_rates, name):
    alike = made_up(optimizer=["sgd", "adam"], lr=[1, 2])

    assert "do not rank them" in summary(name, own_rates, ["optimizer"]).verdict
    assert summary(name, alike, ["optimizer"]).verdict is None


def test_losses_of_different_models_are_not_pooled():
    source = made_up(model=["least_squares", "logistic"], n_features=[2, 3])

    assert summary("final-loss", source).by == ["optimizer", "n_features", "model"]


def test_runs_within_the_tolerance_tie_and_the_verdict_says_why():
    source = executed(optimizer=["bfgs", "newton"], stop_at_tolerance=True)

    verdict = summary("final-loss", source).verdict

    assert "tie: each ends at the lowest loss or within the tolerance of the optimum" in verdict


def test_a_budget_that_every_optimizer_was_given_is_not_called_unequal():
    source = executed(optimizer=["sgd", "adam"], lr=0.02, steps=[10, 1000], tolerance=1e-9)

    found = summary("profile", source)

    assert column(found, "failed") == {"sgd": 0, "adam": 1}
    assert "Work is unequal" not in found.verdict


def test_rounding_crowns_nobody():
    def result(run):
        return {"final_loss": 2 + 1e-12 * (run.optimizer == "adam")}

    source = made_up(result, optimizer=["sgd", "adam"], lr=0.1)

    assert summary("final-loss", source).verdict.startswith("adam and sgd tie")
