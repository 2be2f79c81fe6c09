"""Methods that use the Hessian, or build up a picture of it from gradients."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from optsweep_core.domain.catalog.options import amount, switch
from optsweep_core.domain.fields import Rule
from optsweep_core.domain.optimizers import OptimizerInfo

# The most evaluations that one line search makes, as in torch.
TRIALS = 25


def evaluation_budget(options: Mapping[str, Any]) -> int:
    """The most evaluations in a step of L-BFGS.

    Torch's default leaves a search no trial when max_iter is small, and so never moves.
    """
    usual = options["max_iter"] * 5 // 4
    return int(options["max_eval"] or (max(usual, TRIALS) if options["line_search_fn"] else usual))


_count = partial(Rule, type="int", ge=1, le=1_000_000)
_curved = partial(OptimizerInfo, family="quasi-Newton", default_lr=1.0, batches="never")
_limited = partial(
    _curved,
    memory="O(d × history_size)",
    cost_per_step="up to max_eval passes",
    options={
        "max_iter": _count(default=20, description="Iterations in a step"),
        "max_eval": _count(
            description="Evaluations in a step; auto is 1.25 × max_iter, with room for a search",
            auto=True,
        ),
        "tolerance_grad": amount(1e-7, "A step ends once no gradient entry is larger"),
        "tolerance_change": amount(1e-9, "A step ends once the loss or the weights move less"),
        "history_size": _count(default=100, description="Pairs of moves and gradient changes"),
        "line_search_fn": Rule(
            type="word", description="Auto is no search", choices=("strong_wolfe",), auto=True
        ),
    },
)

OPTIMIZERS = (
    _limited(
        name="lbfgs",
        description="Limited-memory BFGS: the iterates of torch.optim.LBFGS, compiled",
        tuned=True,
    ),
    _limited(name="torch_lbfgs", description="torch.optim.LBFGS itself"),
    _curved(
        name="bfgs",
        description="Newton's step with a matrix that meets the secant condition",
        memory="O(d²)",
        cost_per_step="1 pass, more while searching, and O(d²)",
        options={"line_search": switch(True, "Search for a strong Wolfe step, from lr")},
        tuned=True,
    ),
    _curved(
        name="newton",
        family="second-order",
        description="The minimum-norm solution of Hessian × step = gradient",
        memory="O(d²)",
        cost_per_step="1 pass, and d passes and O(d³) for each new Hessian",
        options={"line_search": switch(False, "Halve the step until the loss falls enough")},
        tuned=True,
    ),
)
