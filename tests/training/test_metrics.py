"""Further metrics, taken along a run."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from tests.training.support import numbers, torch_model


@pytest.mark.parametrize("keys", [{}, {"n_features": 70}, {"model": "mlp"}, {"engine": "rows"}])
def test_the_weight_norm_is_torchs_and_recording_it_changes_nothing(bench, keys):
    keys = {"lr": 0.01, "steps": 7, **keys}
    plain = bench.run(**keys)
    factors, result, trace = bench.run(record="weight_norm", record_every=3, **keys)
    assert numbers(result) == numbers(plain.result) | {"metrics": result.metrics}
    assert_array_equal(trace["loss"], plain.trace["loss"])

    parameters, loss = torch_model(factors)
    optimizer, norms = torch.optim.SGD(parameters, 0.01), []
    for step in range(8):
        norm = torch.nn.utils.parameters_to_vector(parameters).norm().item()
        norms.append(norm if step in (0, 3, 6, 7) else np.nan)
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    assert_allclose(trace["weight_norm"], norms, rtol=1e-9)
    assert result.metrics == {"weight_norm": trace["weight_norm"][-1]}


@pytest.mark.parametrize(("every", "kept"), [("auto", 101), (7, 716), (1, 1000)])
def test_a_thinned_trace_keeps_the_steps_that_were_recorded(bench, every, kept):
    trace = bench.run(record="weight_norm", record_every=every, steps=5000, lr=1e-4).trace
    taken = trace["step"][~np.isnan(trace["weight_norm"])]
    assert len(trace["step"]) <= 2000
    assert (taken[0], taken[-1]) == (0, 5000)
    assert len(taken) == kept or (every == 1 and len(taken) == len(trace["step"]))


def test_a_run_that_stops_early_is_measured_where_it_stops(bench):
    keys = {"record": "weight_norm", "record_every": 1000, "steps": 999}
    stopped = bench.run(stop_at_tolerance=True, **keys)
    assert stopped.result.metrics["weight_norm"] == stopped.trace["weight_norm"][-1] > 0
    assert bench.result(lr=1e9, **keys).metrics == {"weight_norm": None}
