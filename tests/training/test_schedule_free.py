"""Schedule-free optimizers, against the loops that their packages' docs describe."""

import pytest
import pytorch_optimizer
import schedulefree
import torch
from numpy.testing import assert_allclose

from optsweep_core.datasets.streams import Stream
from tests.training.support import Bench, torch_model

KINDS = {
    "with_modes": schedulefree.AdamWScheduleFree,
    "plain_with_modes": schedulefree.SGDScheduleFree,
    "reference": schedulefree.AdamWScheduleFreeReference,
    "with_closure": schedulefree.AdamWScheduleFreeClosure,
    "other_package": pytorch_optimizer.ScheduleFreeAdamW,
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "schedule_free.py"
    lines = (
        f"from {kind.__module__} import {kind.__name__} as {name}" for name, kind in KINDS.items()
    )
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def bench(file):
    return Bench(plugin_files=[file])


def plain_loop(factors, kind, steps):
    """Train in train mode, and take the loss once, at the end, in eval mode."""
    parameters, loss = torch_model(factors)
    optimizer = kind(parameters, lr=factors.lr)
    sampler, has_modes = Stream.BATCHES.generator(factors.seed), hasattr(optimizer, "eval")

    def backward(rows):
        optimizer.zero_grad()
        (value := loss(rows)).backward()
        return value

    if has_modes:
        optimizer.train()
    for _ in range(steps):
        order = torch.from_numpy(sampler.permutation(factors.n_samples))
        for rows in order.split(factors.batch_size or factors.n_samples):
            if has_modes:
                backward(rows)
                optimizer.step()
            else:
                optimizer.step(lambda rows=rows: backward(rows))
    if has_modes:
        optimizer.eval()
    return loss().item()


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("model", ["least_squares", "mlp"])
@pytest.mark.parametrize(("batch_size", "updates"), [("auto", 1), (50, 4)])
def test_each_point_is_the_loss_in_eval_mode_and_a_step_costs_one_pass(
    bench, name, model, batch_size, updates
):
    factors, result, trace = bench.run(
        optimizer=name, model=model, lr=0.02, steps=20, batch_size=batch_size
    )

    steps = [1, 7, 20]
    expected = [plain_loop(factors, KINDS[name], count) for count in steps]
    assert_allclose(trace["loss"][steps], expected, rtol=1e-9)
    assert (result.data_passes, result.gradient_evaluations) == (20, 20 * updates)


def test_taking_records_leaves_the_path_unchanged_to_the_bit(bench, monkeypatch):
    kind, gradient_points = KINDS["with_modes"], []
    step = kind.step

    def watched(self, closure):
        gradient_points.append(self.param_groups[0]["params"][0].tolist())
        return step(self, closure)

    keys = {"optimizer": "with_modes", "lr": 0.1, "steps": 30, "dtype": "float32"}
    bench.run(**keys)
    monkeypatch.setattr(kind, "step", watched)
    bench.run(**keys)
    monkeypatch.setattr(kind, "eval", None)
    bench.run(**keys)

    assert gradient_points[:30] == gradient_points[30:]


def test_the_distance_to_the_optimum_is_that_of_the_answer_too(bench):
    modes, closure = bench.sweep(optimizer=["with_modes", "with_closure"], lr=0.1, steps=100)

    assert modes.result.parameter_error == pytest.approx(closure.result.parameter_error, rel=1e-9)
    assert closure.result.data_passes == 100
