"""Gradient descent, its accelerations, and the methods that reduce a batch's variance."""

from functools import partial

from optsweep_core.domain.catalog.options import decay, switch
from optsweep_core.domain.fields import Rule
from optsweep_core.domain.optimizers import OptimizerInfo

BETA = Rule(type="float", description="The momentum; auto is from L and μ", ge=0, lt=1, auto=True)

_plain = partial(OptimizerInfo, memory="O(d)", cost_per_step="1 pass", tuned=True)
_variance_reduced = partial(_plain, family="variance-reduced", batches="always")

OPTIMIZERS = (
    _plain(
        name="sgd",
        family="gradient descent",
        description="Steps against the gradient, of all rows or of a batch",
        memory="O(1)",
    ),
    _plain(
        name="momentum",
        family="accelerated",
        description="SGD with a running sum of gradients, as torch.optim.SGD keeps it",
        options={
            "momentum": decay(0.9, "The share of the sum that is kept"),
            "dampening": decay(0.0, "The share of each new gradient that is left out"),
            "nesterov": switch(False, "Torch's variant, whose iterate is the look-ahead point"),
        },
    ),
    _plain(
        name="heavy_ball",
        family="accelerated",
        description="Polyak's method: a gradient step plus β times the last move",
        options={"beta": BETA},
    ),
    _plain(
        name="nesterov",
        family="accelerated",
        description="Moves on by β times the last move, and takes the gradient step from there",
        options={
            "beta": BETA,
            "schedule": Rule(
                type="word",
                default="constant",
                description="Convex takes β = t/(t + 3)",
                choices=("constant", "convex"),
            ),
        },
    ),
    _variance_reduced(
        name="sag",
        description="Steps along the mean of the latest gradient of every row",
        memory="O(n + d); O(nd) for a network",
    ),
    _variance_reduced(
        name="saga",
        description="Corrects a row's gradient by its stored one, which leaves no bias",
        memory="O(n + d); O(nd) for a network",
    ),
    _variance_reduced(
        name="svrg",
        description="Corrects a row's gradient by its gradient at an anchor",
        cost_per_step="1 + 2 × inner_epochs passes",
        options={
            "inner_epochs": Rule(
                type="float",
                default=2.0,
                description="Rows drawn between anchors, as a multiple of n",
                gt=0,
                le=1000,
            ),
            "anchor": Rule(
                type="word",
                default="last",
                description="Which inner iterate becomes the next anchor",
                choices=("last", "random"),
            ),
        },
    ),
)
