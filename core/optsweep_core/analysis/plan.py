"""Faults in a sweep's design that can be seen before any compute."""

import dataclasses
import math
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from optsweep_core.analysis import fairness
from optsweep_core.analysis.forecast import Forecast
from optsweep_core.domain.options import picked
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.domain.service.replies import PlanWarning
from optsweep_core.domain.specs.factors import HELD_OUT
from optsweep_core.domain.specs.grid import Grid, Method, most_steps
from optsweep_core.domain.text.labels import counted, listed
from optsweep_core.domain.values import Scalar
from optsweep_core.models import model_facts
from optsweep_core.optimizers import OPTIMIZERS, optimizer_facts
from optsweep_core.optimizers.theory import Constants
from optsweep_core.optimizers.transforms import Recipe
from optsweep_core.planning.pairings import model_kinds
from optsweep_core.planning.spec import Spec

DATA_FACTORS = tuple(field.name for field in dataclasses.fields(Forecast))
# A larger grid is judged from a sample, so that a plan is quick at any size.
MOST_PROBLEMS, MOST_PAIRS = 500, 40_000
MOST_PLACES = 50
# A measured κ this many times the requested one is no longer the factor that was set.
INFLATED = 3


def plan_warnings(spec: Spec, datasets: Sequence[Dataset] = ()) -> list[PlanWarning]:
    """`datasets` are those that the spec names."""
    grid, found = spec.grid, []
    if grid.levels["n_samples"] != (None,):
        survey = _Survey(grid)
        found += [_scale_tied(grid), _near_square(survey)]
        if survey.quadratic_runs:
            found += [_starts_above(survey, spec.controls.divergence_threshold)]
            found += [] if spec.search.adaptive else [_unstable(survey)]
    found += [_regression_on_classes(grid, dataset) for dataset in datasets]
    features = [
        *(dataset.n_features for dataset in datasets),
        *filter(None, grid.levels["n_features"]),
    ]
    terms = _unequal_terms(grid, max(features, default=0))
    if spec.search.adaptive:  # The search makes all else equal.
        terms = [warning for warning in terms if warning.code == "unequal_work" and grid.spaces]
    found += [*terms, _nothing_to_tune(grid)]
    # The warnings count runs as a grid's, of which a search has so many times as many.
    times = spec.search.most_runs(grid) / grid.total
    found = [
        one and one.model_copy(update={"runs": round(one.runs * times)})
        for one in (*found, _one_seed(grid))
    ]
    return [warning for warning in found if warning]


class _Survey:
    """The grid's distinct synthetic problems, or a fixed sample of them."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.varied = grid, grid.varied()
        levels = [grid.levels[name] for name in DATA_FACTORS]
        shape = [len(values) for values in levels]
        places = zip(
            *np.unravel_index(_some(range(math.prod(shape)), MOST_PROBLEMS), shape), strict=True
        )
        self.problems = [
            Forecast(*map(tuple.__getitem__, levels, place, strict=True)) for place in places
        ]
        self.sampled = len(self.problems) < math.prod(shape)
        quadratic = sum(
            model_facts(grid.model_infos[one.model_name]).quadratic for one in grid.models
        )
        self.quadratic_runs = grid.total // len(grid.models) * quadratic

    def count(self, share: float, runs: int, *, sampled: bool = False) -> tuple[int, str]:
        number = max(round(share * runs), 1)
        about = "about " if (self.sampled or sampled) and share < 1 else ""
        return number, f"{about}{number:,} of {counted(self.grid.total, 'run')}"

    def where(
        self, points: Iterable[Mapping[str, Any]], names: Sequence[str]
    ) -> list[dict[str, Scalar]]:
        distinct = dict.fromkeys(tuple(point[name] for name in names) for point in points)
        return [dict(zip(names, values, strict=True)) for values in list(distinct)[:MOST_PLACES]]


def _some(items: Sequence[Any], most: int) -> list[Any]:
    if len(items) <= most:
        return list(items)
    return [items[place] for place in sorted(random.Random(0).sample(range(len(items)), most))]


def _scale_tied(grid: Grid) -> PlanWarning | None:
    kappas, scales, modes = (
        grid.levels[name] for name in ("condition_number", "largest_eigenvalue", "standardize")
    )
    if len(kappas) < 2 or None not in scales or False not in modes:
        return None
    return PlanWarning(
        code="scale_tied",
        runs=grid.total // (len(scales) * len(modes)),
        message=(
            f"κ is tied to scale: the largest eigenvalue rises with it, from {min(kappas):g} to "
            f"{max(kappas):g}, so their effects cannot be told apart. "
            "Set largest_eigenvalue to vary κ alone."
        ),
        where=[{"condition_number": k, "largest_eigenvalue": k} for k in kappas[:MOST_PLACES]],
    )


def _near_square(survey: _Survey) -> PlanWarning | None:
    near = [
        problem
        for problem in survey.problems
        if problem.n_features > 1
        and (problem.n_samples <= problem.n_features or problem.inflation >= INFLATED)
    ]
    if not near:
        return None
    runs, text = survey.count(len(near) / len(survey.problems), survey.grid.total)
    shapes = listed(dict.fromkeys(f"{p.n_samples:,} × {p.n_features:,}" for p in near), 3)
    return PlanWarning(
        code="near_square",
        runs=runs,
        message=(
            f"In {text} (n × d = {shapes}) the samples are too few for the requested κ: the data "
            f"will be singular, or measure {INFLATED} or more times that. "
            "Use more samples, or read measured_condition_number."
        ),
        where=survey.where(map(vars, near), ("n_samples", "n_features", "condition_number")),
    )


def _starts_above(survey: _Survey, threshold: float | None) -> PlanWarning | None:
    above = [p for p in survey.problems if threshold and p.initial_loss > threshold]
    if not above:
        return None
    runs, text = survey.count(len(above) / len(survey.problems), survey.quadratic_runs)
    causes = [name for name in ("largest_eigenvalue", "spectrum", "noise") if name in survey.varied]
    return PlanWarning(
        code="starts_above_threshold",
        runs=runs,
        message=(
            f"The loss is expected to start above the threshold of {threshold:g} in {text}, at up "
            f"to {max(problem.initial_loss for problem in above):.2g}. The threshold rule will "
            "call the slow ones divergent: compare it with rule=growth."
        ),
        where=survey.where(map(vars, above), ("n_features", "condition_number", *causes)),
    )


def _unstable(survey: _Survey) -> PlanWarning | None:
    methods = _some(survey.grid.methods, MOST_PAIRS // len(survey.problems))
    lost = [(p, method) for p in survey.problems for method in methods if _diverges(p, method)]
    if not lost:
        return None
    share = len(lost) / (len(survey.problems) * len(methods))
    sampled = len(methods) < len(survey.grid.methods)
    runs, text = survey.count(share, survey.quadratic_runs, sampled=sampled)
    tally = Counter(method.optimizer for _, method in lost).most_common()
    shares = listed(f"{round(runs * count / len(lost)):,} of {name}" for name, count in tally)
    causes = [n for n in (*DATA_FACTORS, "lr_scale") if n in survey.varied and n != "noise"]
    points = (vars(problem) | method._asdict() for problem, method in lost)
    return PlanWarning(
        code="expected_divergence",
        runs=runs,
        message=(
            f"Theory expects {text} to diverge ({shares}): their rate is past the stability limit "
            "for the expected curvature. `lr: auto` stays under it."
        ),
        where=survey.where(points, ("optimizer", "lr", *causes)),
    )


def _diverges(problem: Forecast, method: Method) -> bool:
    """Theory has limits for some built-in methods, on a full batch."""
    kind, options = OPTIMIZERS.get(method.optimizer_name), method.optimizer_options
    if kind is None or kind.batch_rows(method.batch_size, problem.n_samples):
        return False
    if not picked(Recipe, method).keeps_theory:
        return False
    constants = Constants(*problem.curvature)
    if (limit := kind.stability_limit(options, constants)) is None:
        return False
    return (method.lr or kind.auto_rate(options, constants)) * method.lr_scale >= limit


def _unequal_terms(grid: Grid, n_features: int) -> list[PlanWarning]:
    quadratic = all(model.quadratic for model in model_kinds(grid))
    kinds = {name: optimizer_facts(info) for name, info in grid.optimizers.items()}
    passes: dict[str, float] = {}
    for method in grid.methods:
        kind = kinds[method.optimizer_name]
        most = method.passes or most_steps(method) * kind.passes_per_step(method.optimizer_options)
        if kind.uses_hessian and method.steps:
            most += n_features * (1 if quadratic else method.steps)
        passes[method.optimizer] = max(most, passes.get(method.optimizer, 0))
    if len(passes) < 2:
        return []
    terms = {
        "unequal_work": (
            fairness.unequal_work(passes, cut_short=passes),
            "Give `passes` in place of `steps`, or compare them by `convergence` or `profile`.",
        ),
        "unequal_tuning": (fairness.unequal_tuning(grid.methods), "Give each the same number."),
        "unequal_rates": (fairness.unequal_rates(grid.methods), "Sweep `lr` or `lr_scale`."),
        "unequal_recipes": (fairness.unequal_recipes(grid.methods), "Set them for the whole spec."),
        "unequal_aims": (fairness.unequal_losses(grid.methods), "Set it to 0, or use `l2`."),
    }
    return [
        PlanWarning(code=code, runs=grid.total, message=f"{finding} {fix}")
        for code, (finding, fix) in terms.items()
        if finding
    ]


def _nothing_to_tune(grid: Grid) -> PlanWarning | None:
    if not (fixed := [space.label for space in grid.spaces if not space.dimensions]):
        return None
    return PlanWarning(
        code="nothing_to_tune",
        runs=grid.total * len(fixed) // len(grid.spaces),
        message=(
            f"Nothing varies in the entry of {listed(dict.fromkeys(fixed))}, so it stays untuned. "
            "Give it a range, such as lr: {min: 1e-4, max: 1, scale: log}."
        ),
    )


def _regression_on_classes(grid: Grid, dataset: Dataset) -> PlanWarning | None:
    """Only the user knows whether a few whole numbers are grades or mere labels."""
    regressing = [one for one in grid.models if not grid.model_infos[one.model_name].classifier]
    if not regressing or not dataset.looks_like_classes or dataset.binary_target:
        return None
    return PlanWarning(
        code="regression_on_classes",
        runs=grid.total // (len(grid.models) * len(grid.levels["dataset"])) * len(regressing),
        message=(
            f"The target of {dataset.name} takes only {dataset.n_classes} whole values, which "
            f"{regressing[0].model_name} treats as amounts. If they name classes, use a classifier."
        ),
    )


def _one_seed(grid: Grid) -> PlanWarning | None:
    batches = any(method.batch_size for method in grid.methods)
    batches |= any(info.batches == "always" for info in grid.optimizers.values())
    random_start = any(model.random_start for model in model_kinds(grid))
    split = any(share for name in HELD_OUT for share in grid.levels[name])
    drawn = grid.levels["n_samples"] != (None,) or random_start or batches or split
    if len(grid.levels["seed"]) > 1 or not drawn:
        return None
    message = "One seed gives no interval. Add `seed: {min: 0, max: 4}` to see what chance does."
    return PlanWarning(code="one_seed", runs=grid.total, message=message)
