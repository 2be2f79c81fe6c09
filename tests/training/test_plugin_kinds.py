"""One plug-in of each kind from the popular packages. `benchmarks/packages.py` tries them all."""

from pathlib import Path

import pytest
import pytorch_optimizer
import torch
from numpy.testing import assert_allclose

from benchmarks.package_loops import documented_losses, entry, plugin_source
from benchmarks.plain_loop import function_in, plain_loop
from optsweep_core.domain.errors import Invalid
from optsweep_core.planning.replay import problem_rows
from optsweep_core.plugins.description import snake_case
from tests.training.support import Bench

pytestmark = pytest.mark.filterwarnings("ignore:Using backward")

# Each with the passes that a step takes on a full batch.
KINDS = {
    "PoLion": 1,
    "PoMuon": 1,  # parameter groups
    "PoAdamMini": 1,  # names
    "PoSAM": 2,  # builds a base optimizer
    "PoLookahead": 1,  # wraps one
    "SfScheduleFreeWrapper": 1,  # is no subclass of torch's
    "PoAliG": 1,  # needs the loss, and has no rate
    "PoAdaHessian": 2,  # differentiates its gradients
    "PoRanger21": 1,  # needs the run's length
    "SfAdamWScheduleFreeClosure": 1,
}
MINE = """
import torch

class MyAdam(torch.optim.Adam):
    def __init__(self, params, clip=1.0, **kwargs):
        super().__init__(params, **kwargs)

class Deaf(torch.optim.Adam):
    def __init__(self, params, **kwargs):
        super().__init__(params)

class MyMuon(torch.optim.Muon):
    pass

class Polyak(torch.optim.Optimizer):
    def __init__(self, named_parameters, warmup=0):
        self.named = dict(named_parameters)
        super().__init__(self.named.values(), {"warmup": warmup})

    @torch.no_grad()
    def step(self, loss):
        weight = self.named["weight"]
        weight -= loss / weight.grad.square().sum() * weight.grad
"""
OWN = Path(__file__).with_name("own_models.py")
NETWORK = {"model": "mlp", "width": 8, "depth": 2, "n_samples": 64, "steps": 12}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    (folder / "theirs.py").write_text(
        plugin_source([*KINDS, "PoSOAP", "PoSM3", "PoLARS", "PoSophiaH"])
    )
    (folder / "mine.py").write_text(MINE)
    return Bench(plugin_files=[folder / "theirs.py", folder / "mine.py", OWN])


@pytest.mark.parametrize("name", KINDS)
def test_it_matches_the_loop_of_its_own_docs_and_pays_for_its_work(lab, name):
    for factors, result, trace in lab.sweep(
        optimizer=entry(name), batch_size=["auto", 16], **NETWORK
    ):
        assert_allclose(trace["loss"], documented_losses(name, factors), rtol=1e-7)
        assert result.data_passes == 12 * KINDS[name]


@pytest.mark.parametrize("name", ["AdaHessian", "SophiaH"])
def test_products_on_a_users_model_see_the_updates_own_dropout(lab, name):
    keys = {"steps": 3, "batch_size": 50, "n_classes": 3}
    done = lab.run(model="dropout_net", optimizer=f"Po{name}", lr=0.01, **keys)
    (info,) = (one for one in lab.executor.plugins if one.name == "dropout_net")
    x, y = map(torch.from_numpy, problem_rows(done.factors, info=info).values())
    expected = plain_loop(
        function_in(OWN, "dropout_net"),
        lambda weights: getattr(pytorch_optimizer, name)(weights, lr=0.01),
        rows={"train": (x, y.long())},
        create_graph=True,
        **keys,
    )
    assert_allclose(done.trace["loss"], expected["loss"], rtol=1e-8)


@pytest.mark.parametrize("name", ["SM3", "LARS"])
def test_a_linear_model_has_the_shapes_of_torchs(lab, name):
    keys = {"model": "logistic", "n_classes": 3, "intercept": True, "test": 0.2, "steps": 8}
    factors, result, trace = lab.run(optimizer=f"Po{name}", lr=0.05, batch_size=160, **keys)
    rows = {key: torch.from_numpy(value) for key, value in problem_rows(factors).items()}
    net = torch.nn.Linear(6, 3).double()
    torch.nn.utils.vector_to_parameters(rows["w0"], net.parameters())
    optimizer = getattr(pytorch_optimizer, name)(net.parameters(), lr=0.05)

    def loss(x, y):
        return torch.nn.functional.cross_entropy(net(x[:, :-1]), y.long())

    for step in range(9):
        optimizer.zero_grad()
        (value := loss(rows["X"], rows["y"])).backward()
        assert trace["loss"][step] == pytest.approx(value.item(), rel=1e-5)
        tested = loss(rows["X_test"], rows["y_test"]).item()
        optimizer.step()
    assert result.metrics["test_loss"] == pytest.approx(tested, rel=1e-5)


def test_soap_is_not_adam_on_a_linear_model(lab):
    """Its steps there turn on the rounding of null eigenvectors, so no replay can pin them."""
    entries = [
        {"name": "PoSOAP", "weight_decay": 0},
        {"name": "adam", "beta1": 0.95, "beta2": 0.95},
    ]
    soap, adam = (done.trace["loss"] for done in lab.sweep(optimizer=entries, lr=0.05, steps=20))
    assert abs(soap[1:] / adam[:-1] - 1).max() > 0.01


def test_a_budget_counts_both_of_sams_gradients_and_ends_on_an_unperturbed_point(lab):
    keys = {"optimizer": entry("PoSAM"), "lr_schedule": "cosine"}
    budgeted, counted = lab.result(passes=10, **keys), lab.result(steps=5, **keys)
    assert (budgeted.final_loss, budgeted.data_passes) == (pytest.approx(counted.final_loss), 10)
    odd, whole = (lab.result(optimizer=entry("PoSAM"), passes=passes) for passes in (11, 10))
    assert (odd.final_loss, odd.data_passes) == (whole.final_loss, 10)


def test_a_wrapper_counts_the_state_of_what_it_wraps(lab):
    adam, wrapped = (lab.result(optimizer=one) for one in ("adam", entry("PoLookahead")))
    assert wrapped.state_bytes >= 1.5 * adam.state_bytes


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"optimizer": "PoSAM", "lr": 0.1}, "base_optimizer: .* one of sgd, momentum, adam"),
        ({"optimizer": "PoAliG", "lr": [0.1, 1]}, "has no rate"),
        ({"optimizer": "PoAliG", "warmup": 0.1}, "has no rate"),
        ({"optimizer": "PoMuon"}, "hidden layers"),
        ({"optimizer": entry("SfScheduleFreeWrapper"), "averaging": "ema"}, "its own average"),
        ({"optimizer": {"name": "adam", "betas": [0.5, 0.99]}}, "as beta1 and beta2"),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_at_submit(lab, keys, message):
    with pytest.raises(Invalid, match=message):
        lab.spec(**keys)


def test_inherited_options_are_offered_and_none_is_dropped_in_silence(lab):
    ours, theirs = lab.sweep(
        optimizer=[{"name": n, "beta1": 0.5} for n in ("my_adam", "adam")], lr=0.1
    )
    assert_allclose(ours.trace["loss"], theirs.trace["loss"], rtol=1e-9)
    with pytest.raises(Invalid, match="does not pass it on"):
        lab.run(optimizer="deaf", lr=0.1)


def test_a_step_may_take_the_loss_and_an_option_may_have_a_factors_name(lab):
    factors, result, _ = lab.run(optimizer={"name": "polyak", "warmup": 5}, noise=0, steps=200)
    assert (factors.optimizer, factors.warmup) == ("polyak(warmup=5)", 0)
    assert (result.outcome, result.effective_lr, result.data_passes) == ("converged", None, 200)


def test_a_subclass_of_torchs_muon_is_used_as_the_built_in_one_is(lab):
    mine, built_in = lab.sweep(optimizer=["my_muon", "muon"], lr=0.02, **NETWORK)
    assert_allclose(mine.trace["loss"], built_in.trace["loss"], rtol=1e-12)


def test_muon_is_torchs_unless_a_file_brings_its_own(tmp_path):
    (file := tmp_path / "torchs.py").write_text("from torch.optim import Muon")
    assert (
        not Bench(plugin_files=[file])
        .spec(optimizer="muon", model="mlp")
        .grid.optimizers["muon"]
        .plugin
    )
    (file := tmp_path / "other.py").write_text("from pytorch_optimizer import Muon")
    done = Bench(plugin_files=[file]).run(optimizer="muon", lr=0.01, **NETWORK)
    assert_allclose(done.trace["loss"], documented_losses("PoMuon", done.factors), rtol=1e-7)


def test_names_read_well():
    names = ["AdamWScheduleFree", "SGDScheduleFree", "ScheduleFreeRAdam", "MyAdamW", "AdamMini"]
    assert list(map(snake_case, names)) == [
        *(
            "adamw_schedule_free",
            "sgd_schedule_free",
            "schedule_free_radam",
            "my_adamw",
            "adam_mini",
        )
    ]
