"""The factors of a run. The spec, the runs table, filters and exports all follow from these."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict

from optsweep_core.domain.values import NONE, Rule, Scalar

MOST_CLASSES = 1000
OPTIONAL: dict[str, Any] = {"auto": True, "null_word": NONE}


def declare(kind: Any, description: str, default: Scalar = None, **bounds: Any) -> "Declared":
    return Declared(Rule(type=kind, description=description, default=default, **bounds))


class Declared:
    """Carries a rule on a field, where pydantic would mistake the rule for a schema."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule


def rules_of(model: type[BaseModel]) -> dict[str, Rule]:
    return {
        name: mark.rule
        for name, field in model.model_fields.items()
        for mark in field.metadata
        if isinstance(mark, Declared)
    }


class Factors(BaseModel):
    """One point of a sweep, as requested.

    Null means left to `auto` or to another factor, or of no meaning for this run.
    Runs are ordered as these fields are, so that neighbours share their data.
    """

    model_config = ConfigDict(frozen=True)

    dataset: Annotated[str | None, declare("text", "An uploaded data set, by id or name")]
    seed: Annotated[int, declare("int", "The replicate", 0, ge=0)]
    n_features: Annotated[int | None, declare("int", "Columns of the synthetic data", ge=1)]
    n_samples: Annotated[int | None, declare("int", "Rows of the synthetic data", ge=1)]
    condition_number: Annotated[
        float | None, declare("float", "Of the rows' covariance", ge=1, le=1e30)
    ]
    largest_eigenvalue: Annotated[
        float | None,
        declare("float", "Of the covariance; auto is κ", ge=1e-30, le=1e30, auto=True),
    ]
    noise: Annotated[float | None, declare("float", "Deviation of the noise", 1.0, ge=0, le=1e30)]
    spectrum: Annotated[
        str | None,
        declare(
            "word", "Spacing of the eigenvalues", "log", choices=("log", "linear", "clustered")
        ),
    ]
    rotate: Annotated[bool | None, declare("bool", "False keeps the covariance diagonal", True)]
    n_classes: Annotated[
        int | None, declare("int", "Of synthetic labels", 2, ge=2, le=MOST_CLASSES)
    ]
    validation: Annotated[
        float, declare("float", "The share of rows held out to choose by", 0.0, ge=0, lt=1)
    ]
    test: Annotated[
        float, declare("float", "The share of rows held out to report on", 0.0, ge=0, lt=1)
    ]
    intercept: Annotated[
        bool | None, declare("bool", "Fit an intercept; auto does with a data set", auto=True)
    ]
    standardize: Annotated[bool, declare("bool", "Scale columns to unit deviation", False)]
    l2: Annotated[float, declare("float", "The penalty is (l2/2)‖w‖²", 0.0, ge=0, le=1e30)]
    init_scale: Annotated[
        float, declare("float", "Multiplies the starting weights", 1.0, ge=0, le=1e30)
    ]
    dtype: Annotated[str, declare("word", "Precision", "float64", choices=("float64", "float32"))]
    device: Annotated[str, declare("word", "Where to train", "cpu", choices=("cpu", "cuda"))]
    engine: Annotated[
        str | None, declare("word", "How losses are evaluated", choices=("rows",), auto=True)
    ]
    model: Annotated[
        str, declare("text", "What is fit, with the options that its entry sets", "least_squares")
    ]
    width: Annotated[int | None, declare("int", "Units in a hidden layer", 32, ge=1, le=65536)]
    depth: Annotated[int | None, declare("int", "Hidden layers", 1, ge=1, le=256)]
    activation: Annotated[
        str | None, declare("word", "Of the hidden layers", "tanh", choices=("tanh", "relu"))
    ]
    optimizer: Annotated[str, declare("text", "The name, with every option off its default")]
    lr: Annotated[float | None, declare("float", "The learning rate", gt=0, auto=True)]
    lr_scale: Annotated[float, declare("float", "Multiplies the learning rate", 1.0, gt=0)]
    steps: Annotated[int | None, declare("int", "Steps, or epochs with batches", 50, ge=1)]
    batch_size: Annotated[
        int | None,
        declare("int", "Rows a batch; auto is all, but 1 for sag, saga, svrg", ge=1, auto=True),
    ]
    passes: Annotated[
        float | None,
        declare("float", "A budget of data passes, in place of steps", gt=0, **OPTIONAL),
    ]
    lr_schedule: Annotated[
        str,
        declare(
            "word",
            "How the rate falls",
            "constant",
            choices=("constant", "linear", "cosine", "inverse_sqrt"),
        ),
    ]
    warmup: Annotated[
        float,
        declare("float", "The share of the updates over which the rate rises", 0.0, ge=0, le=1),
    ]
    clip_norm: Annotated[
        float | None,
        declare("float", "The longest gradient that an update takes", gt=0, **OPTIONAL),
    ]
    averaging: Annotated[
        str,
        declare("word", "Score an average of the points", NONE, choices=(NONE, "uniform", "ema")),
    ]
    ema_decay: Annotated[
        float | None,
        declare("float", "The share of that moving average that is kept", 0.99, ge=0, lt=1),
    ]

    optimizer_name: str
    optimizer_options: dict[str, Scalar]
    """Every option, defaults included."""
    model_name: str
    model_options: dict[str, Scalar]

    @property
    def has_intercept(self) -> bool:
        return self.dataset is not None if self.intercept is None else self.intercept


class Controls(BaseModel):
    """The keys of a spec that hold one value for the whole sweep."""

    model_config = ConfigDict(frozen=True)

    name: Annotated[str, declare("text", "What the sweep is called", "sweep")]
    divergence_threshold: Annotated[
        float | None, declare("float", "A final loss above this is divergent", gt=0, auto=True)
    ]
    tolerance: Annotated[
        float, declare("float", "The relative gap that counts as converged", 1e-6, gt=0, lt=1)
    ]
    stop_at_tolerance: Annotated[bool, declare("bool", "End a run once it converges", False)]
    reuse: Annotated[bool, declare("bool", "Take results that any sweep already has", True)]
    hardware: Annotated[str | None, declare("text", "Run only on workers so labelled", auto=True)]
    record: Annotated[tuple[str, ...], declare("word", "Further metrics to take along a run")] = ()
    record_every: Annotated[
        float | None,
        declare(
            "float",
            "Steps between those, or a share of an epoch; auto gives about 100",
            ge=1e-6,
            auto=True,
        ),
    ] = None


FACTORS = rules_of(Factors)
CONTROLS = rules_of(Controls)

SYNTHETIC_FACTORS = (
    "n_features",
    "n_samples",
    "condition_number",
    "largest_eigenvalue",
    "noise",
    "spectrum",
    "rotate",
    "n_classes",
)
HELD_OUT = ("validation", "test")
NETWORK_FACTORS = ("width", "depth", "activation")
# A loss at one level of these says nothing of a loss at another.
UNLIKE_LOSSES = ("dataset", "model", "n_classes")
RATE_FACTORS = ("lr", "lr_scale")
BUDGET_FACTORS = ("steps", "passes")
RECIPE_FACTORS = ("lr_schedule", "warmup", "clip_norm", "averaging", "ema_decay")
# An optimizer's entry in a spec may set these for itself alone.
STEP_FACTORS = ("lr", "lr_scale", "steps", "batch_size", "passes", *RECIPE_FACTORS)
# Runs that have these in common make their updates at the same moments, and in the same way.
PACE_FACTORS = ("optimizer_name", "batch_size", *BUDGET_FACTORS, *RECIPE_FACTORS)
# What is then left, for runs on one problem to differ in.
OWN_FACTORS = ("optimizer", *RATE_FACTORS, "optimizer_options")
# These are null in runs where they have no meaning, which does not make them vary.
SOMETIMES_ABSENT = (*NETWORK_FACTORS, "ema_decay")
PROBLEM_FACTORS = tuple(name for name in FACTORS if name not in ("optimizer", *STEP_FACTORS))
MODEL_FACTORS = ("model", *NETWORK_FACTORS)
# Every model of a sweep meets every level of these.
SHARED_FACTORS = tuple(name for name in PROBLEM_FACTORS if name not in MODEL_FACTORS)
# The factors whose levels are components. Each has the fields NAME_name and NAME_options.
COMPONENT_FACTORS = ("optimizer", "model")
# Where a summary has several sweeps, it can group by this as by a factor.
SWEEP = "sweep"
