"""Some grids, and JAX with `vmap` over each, as an expert would write it.

It trains on our rows, start and shuffles. It keeps each run's loss and gradient norm at every step,
as we do, and stores nothing.
"""

import time
from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import optax

from optsweep_core.datasets.streams import Stream
from optsweep_core.planning.replay import problem_rows
from optsweep_core.planning.spec import parse_spec

jax.config.update("jax_enable_x64", True)


def grid(model, shape, steps, optimizer, rates, **keys):
    span = dict(zip(("min", "max", "count"), rates, strict=True), scale="log")
    data = dict(zip(("n_samples", "n_features"), shape, strict=True))
    data |= {"condition_number": 100, "largest_eigenvalue": 1}
    return data | keys | {"model": model, "steps": steps, "optimizer": optimizer, "lr": span}


MOMENTA = {"name": "momentum", "momentum": {"min": 0, "max": 0.99, "count": 100}}
SINGLE = {"dtype": "float32"}
GRIDS = {
    "map": grid("least_squares", (1000, 10), 200, MOMENTA, (0.01, 3, 100)),
    "logistic": grid("logistic", (50_000, 100), 100, ["sgd", "momentum", "adam"], (1e-3, 10, 32)),
    "logistic-batches": grid(
        "logistic",
        (16_000, 50),
        10,
        ["momentum", "adam", "rmsprop"],
        (1e-4, 0.3, 32),
        batch_size=32,
    ),
    "mlp": grid("mlp", (500, 10), 500, ["sgd", "adam"], (1e-4, 0.1, 64), width=32, **SINGLE),
    "mlp-batches": grid(
        "mlp",
        (4096, 20),
        10,
        ["momentum", "adamw"],
        (1e-4, 0.03, 32),
        width=64,
        batch_size=32,
        **SINGLE,
    ),
}
# Shapes that nothing was tuned on.
OTHERS = {
    "wide logistic": grid(
        "logistic", (2000, 1000), 200, ["momentum", "adamw"], (1e-3, 1, 24), **SINGLE
    ),
    "narrow logistic": grid(
        "logistic", (100_000, 5), 3, ["sgd", "adam"], (1e-3, 1, 40), batch_size=250
    ),
    "wide mlp": grid("mlp", (2000, 30), 100, ["adam"], (1e-4, 0.01, 20), width=200),
}


def loss_of(run):
    def loss(weights, x, y):
        if run.model == "mlp":
            sizes = np.cumsum([run.width * run.n_features, run.width, run.width])
            matrix, bias, output, last = jnp.split(weights, sizes)
            return jnp.mean(
                (jnp.tanh(x @ matrix.reshape(run.width, -1).T + bias) @ output + last - y) ** 2
            )
        if run.model == "logistic":
            return optax.sigmoid_binary_cross_entropy(x @ weights, y).mean()
        return jnp.mean((x @ weights - y) ** 2)

    return loss


def rule_of(name, lr, momentum):
    if name == "rmsprop":
        return optax.rmsprop(lr, decay=0.99, eps_in_sqrt=False)
    if name in ("adam", "adamw"):
        return optax.adamw(lr, weight_decay=0.01) if name == "adamw" else optax.adam(lr)
    return optax.sgd(lr, momentum if name == "momentum" else None)


def trainer(run):
    evaluate = jax.value_and_grad(loss_of(run))

    def train(lr, momentum, start, x, y, shuffles):
        rule = rule_of(run.optimizer_name, lr, momentum)

        def moved(weights, state, gradient):
            change, state = rule.update(gradient, state, weights)
            return optax.apply_updates(weights, change), state

        def on_batch(point, rows):
            return moved(*point, evaluate(point[0], x[rows], y[rows])[1]), None

        def step(point, batches):
            loss, gradient = evaluate(point[0], x, y)
            after = (
                moved(*point, gradient)
                if batches is None
                else jax.lax.scan(on_batch, point, batches)[0]
            )
            return after, (loss, optax.tree.norm(gradient))

        return jax.lax.scan(step, (start, rule.init(start)), shuffles, run.steps)[1]

    return jax.jit(jax.vmap(train, (0, 0, None, None, None, None)))


def with_jax(spec):
    """The seconds of compiling and of training, and each run's losses before its last step."""
    by_name = defaultdict(list)
    for run in parse_spec(spec).grid.runs():
        by_name[run.optimizer_name].append(run)
    rows, shuffles = problem_rows(run), None
    if run.batch_size:
        draw = Stream.BATCHES.generator(run.seed).permutation
        shuffles = np.stack(
            [draw(run.n_samples).reshape(-1, run.batch_size) for _ in range(run.steps)]
        )
    data = [*(jnp.asarray(rows[name]) for name in ("w0", "X", "y")), shuffles]
    compiling, training, losses = 0, 0, []
    for runs in by_name.values():
        numbers = [(one.lr, one.optimizer_options.get("momentum", 0)) for one in runs]
        given = *jnp.asarray(numbers, run.dtype).T, *data
        began = time.perf_counter()
        compiled = trainer(runs[0]).lower(*given).compile()
        ready = time.perf_counter()
        losses += list(np.asarray(jax.block_until_ready(compiled(*given))[0]))
        compiling, training = compiling + ready - began, training + time.perf_counter() - ready
    return compiling, training, losses
