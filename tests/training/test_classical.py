"""The classical functions against the values that Moré, Garbow and Hillstrom's set is known by."""

import pytest
import torch
from scipy import optimize

from optsweep_core.models import MODELS
from optsweep_core.models.classical import FAMILY

# The loss at the standard start, as it is tabulated with that set, to six digits.
FIRST_LOSSES = {
    "rosenbrock": 24.2,
    "freudenstein_roth": 400.5,
    "powell_badly_scaled": 1.13526,
    "brown_badly_scaled": 9.99998e11,
    "beale": 14.2031,
    "helical_valley": 2500,
    "box_3d": 1031.15,
    "powell_singular": 215,
    "wood": 19192,
    "variably_dimensioned": 2.19855e6,
    "brown_almost_linear": 273.248,
    "discrete_boundary_value": 7.88519e-4,
    "broyden_tridiagonal": 21,
    "linear_full_rank": 50,
}


@pytest.mark.parametrize("name", [kind.name for kind in FAMILY])
def test_the_start_is_the_standard_one_and_scipy_finds_the_minimum(bench, name):
    result = bench.result(model=name, own_data=True, steps=1)
    assert result.initial_loss == pytest.approx(FIRST_LOSSES[name], rel=1e-5)
    problem = MODELS[name].function()

    def evaluate(point):
        gradient, loss = torch.func.grad_and_value(problem.loss)(torch.from_numpy(point))
        return loss.item(), gradient.numpy()

    # From its standard start, this one leads to its local minimum.
    start = [6.0, 3.0] if name == "freudenstein_roth" else problem.start.numpy()
    found = optimize.minimize(evaluate, start, jac=True, method="BFGS", tol=1e-14)
    assert found.fun == pytest.approx(result.optimal_loss, abs=1e-12)


def test_rosenbrock_is_scipys_in_any_dimension(bench):
    result = bench.result(model={"name": "rosenbrock", "dimension": 5}, own_data=True, steps=1)
    assert result.initial_loss == pytest.approx(optimize.rosen([-1.2, 1, -1.2, 1, -1.2]))
