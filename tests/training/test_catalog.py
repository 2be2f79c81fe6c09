"""The built-in optimizers that bear the names of torch's classes have their options and results."""

import inspect

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from benchmarks.plain_loop import EXAMPLES, function_in, plain_loop
from optsweep_core.domain.errors import Invalid
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.optimizers.torch_adapter import member_names
from tests.training.support import Bench, grid, replay, torch_model

OUR_NAMES = {"SGD": "momentum", "LBFGS": "torch_lbfgs"}
# These choose among implementations, apart from the last, which would climb.
NO_OPTIONS = {"params", "lr", "foreach", "fused", "capturable", "differentiable", "maximize"}
CLASSES = {
    name: kind
    for name, kind in vars(torch.optim).items()
    # SparseAdam takes only sparse gradients.
    if inspect.isclass(kind) and name not in ("Optimizer", "SparseAdam")
}


@pytest.mark.parametrize("name", CLASSES)
def test_each_of_torchs_classes_is_here_with_all_its_options(name):
    expected = {}
    for key, argument in inspect.signature(CLASSES[name]).parameters.items():
        if isinstance(default := argument.default, tuple):
            expected |= zip(member_names(key, len(default)), default, strict=True)
        elif key not in NO_OPTIONS:
            expected[key] = default
    expected |= {"momentum": 0.9} if name == "SGD" else {}
    rules = OPTIMIZERS[OUR_NAMES.get(name, name.lower())].info.options
    assert {key: rule.default for key, rule in rules.items() if "adamw_" not in key} == expected


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("Adam", {"weight_decay": 0.1, "decoupled_weight_decay": True}, None),
        ("SGD", {"weight_decay": 0.1, "momentum": 0.5, "nesterov": True}, None),
        ("Adafactor", {"eps1": 1e-3, "eps2": 0.5}, {"eps": (1e-3, 0.5)}),
    ],
)
def test_such_options_act_as_in_torch(bench, name, ours, theirs):
    entry = {"name": OUR_NAMES.get(name, name), **ours}
    factors, _, trace = bench.run(optimizer=entry, model="mlp", lr=0.02, steps=10)
    losses = replay(factors, lambda weights: CLASSES[name](weights, lr=0.02, **theirs or ours))[0]
    assert_allclose(trace["loss"], losses, rtol=1e-9)


def test_weight_decay_lowers_the_limit_of_stability(bench):
    entry = {"name": "momentum", "weight_decay": 30}
    limit = bench.result(optimizer=entry).stability_limit
    below, above = bench.sweep(optimizer=entry, lr=[0.98 * limit, 1.02 * limit], steps=400)
    assert below.result.final_loss < below.result.initial_loss < above.result.final_loss


def test_asgd_is_scored_by_its_average(bench):
    factors, result, _ = bench.run(optimizer={"name": "asgd", "t0": 3}, lr=0.01, steps=10)
    (weights,), loss = torch_model(factors)
    optimizer = torch.optim.ASGD([weights], lr=0.01, t0=3)
    for _ in range(10):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    weights.data = optimizer.state[weights]["ax"]
    assert (result.final_loss, result.data_passes) == (pytest.approx(loss().item(), rel=1e-9), 10)


class Both:
    """Muon for some matrices, and AdamW for the rest, under one schedule."""

    def __init__(self, weights, hidden, lr=0.02, adamw_lr=0.02):
        self.matrices = [one.detach().flatten(1) for i, one in enumerate(weights) if i in hidden]
        self.hidden = [weights[i] for i in hidden]
        rest = [one for i, one in enumerate(weights) if i not in hidden]
        self.parts = (
            torch.optim.Muon(self.matrices, lr),
            torch.optim.AdamW(rest, adamw_lr, weight_decay=0.1),
        )

    def zero_grad(self):
        self.parts[1].zero_grad()
        for one in self.hidden:
            one.grad = None

    def step(self, closure=None):
        for matrix, one in zip(self.matrices, self.hidden, strict=True):
            matrix.grad = one.grad.flatten(1)
        for part in self.parts:
            part.step()


def test_muon_takes_a_networks_hidden_matrices_and_adamw_the_rest(bench):
    entry = {"name": "muon", "lr": 0.02, "adamw_lr": 0.003}
    factors, _, trace = bench.run(optimizer=entry, model="mlp", depth=2, steps=10)
    losses = replay(factors, lambda weights: Both(weights, [0, 2], adamw_lr=0.003))[0]
    assert_allclose(trace["loss"], losses, rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "hidden"), [("small_cnn", [0, 3]), ("char_transformer", [2, 4, 6, 8])]
)
def test_muon_spares_a_users_embeddings_and_head(name, hidden):
    file, options = EXAMPLES / f"{name}.py", {"layers": 1} if "char" in name else {}
    keys = {"steps": 1, "batch_size": 128}
    done = Bench(plugin_files=[file]).run(
        model={"name": name, **options}, own_data=True, optimizer="muon", lr=0.02, **keys
    )
    expected = plain_loop(
        lambda: function_in(file, name)(**options), lambda w: Both(w, hidden), **keys
    )
    assert_allclose(done.trace["loss"], expected["loss"], rtol=1e-9)


def test_each_of_muons_options_changes_the_run(bench):
    def loss(**options):
        return bench.result(optimizer={"name": "muon", **options}, model="mlp", steps=4).final_loss

    others = {"bool": False, "int": 2, "float": 0.3, "word": "match_rms_adamw"}
    for option, rule in OPTIMIZERS["muon"].info.options.items():
        assert loss(**{option: 100 if option == "eps" else others[rule.type]}) != loss(), option


def test_rprops_steps_must_be_in_order():
    with pytest.raises(Invalid, match="above the largest"):
        grid(optimizer={"name": "rprop", "step_size1": 2, "step_size2": 1})


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_rate_past_float32_is_a_result_and_no_error(bench, name):
    model = "least_squares" if name == "newton" else "mlp"
    result = bench.result(optimizer=name, model=model, dtype="float32", lr=1e39, steps=3)
    # These bound their steps, whatever the rate.
    assert result.outcome == "diverged" or (
        name in ("bfgs", "adafactor") and np.isfinite(result.final_loss)
    )
