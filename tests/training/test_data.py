"""Synthetic rows follow the study's law, and the factor poses the same problem as the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from optsweep_core.datasets.conditioning import measure
from optsweep_core.datasets.synthetic import Population, eigenvalues
from optsweep_core.planning.replay import problem_rows
from tests.training.support import grid, instance


def rows(table=None, **keys):
    (factors,) = grid(**keys)
    return problem_rows(factors, table)


def test_spectra_span_the_condition_number():
    assert_allclose(eigenvalues(3, 100), [1, 10, 100])
    assert_allclose(eigenvalues(3, 9, spectrum="linear"), [1, 5, 9])
    assert_allclose(eigenvalues(3, 100, largest_eigenvalue=1), [0.01, 0.1, 1])
    assert_allclose(eigenvalues(1, 100), [100])
    clustered = eigenvalues(10, 1e4, spectrum="clustered")
    assert_allclose(clustered[[0, -1]], [1, 1e4])
    assert clustered[4] < 2 < 5000 < clustered[5]


@pytest.mark.parametrize("rotate", [True, False])
def test_rows_have_the_requested_covariance_and_noise(rotate):
    x, y, start = rows(n_samples=50_000, condition_number=100, noise=3, rotate=rotate).values()
    covariance = np.cov(x.T)
    assert_allclose(np.linalg.eigvalsh(covariance), eigenvalues(6, 100), rtol=0.04)
    assert (np.abs(np.corrcoef(x.T) - np.eye(6)).max() > 0.1) == rotate
    noise = y - x @ Population(0, 6, rotate=rotate).weights
    assert stats.kstest(noise, stats.norm(0, 3).cdf).pvalue > 1e-3
    assert_array_equal(start, np.zeros(6))


@pytest.mark.parametrize("n", [2, 7, 120])
def test_entries_and_means_are_gaussian_over_seeds(n):
    drawn = [
        problem_rows(factors)["X"]
        for factors in grid(
            n_samples=n, n_features=3, condition_number=1, seed={"min": 0, "max": 399}
        )
    ]
    x = np.array(drawn)
    for sample in (x[:, 0, 0], x[:, -1, 2], x[:, :, 1].sum(1) / np.sqrt(n)):
        assert stats.kstest(sample, "norm").pvalue > 1e-3
    assert abs(np.corrcoef(x[:, 0, 0], x[:, 1, 0])[0, 1]) < 0.17


@pytest.mark.parametrize("d", [3, 70])
def test_the_rotation_is_orthogonal_and_favours_no_direction(d):
    rotations = [Population(seed, d, rotate=True).rotation for seed in range(200)]
    matrix = rotations[0].times_rows(np.eye(d), triangular=True)
    assert_allclose(matrix @ matrix.T, np.eye(d), atol=1e-13)
    corner = [rotation.times(np.eye(d)[-1])[-1] ** 2 for rotation in rotations]
    assert stats.kstest(corner, stats.beta(0.5, (d - 1) / 2).cdf).pvalue > 1e-3


def test_problems_that_differ_in_conditioning_or_model_share_their_draw():
    mild, harsh = (rows(condition_number=k, rotate=False)["X"] for k in (1, 1e4))
    assert_allclose(harsh, mild * np.sqrt(eigenvalues(6, 1e4)), atol=1e-10)
    for model in ("logistic", "mlp"):
        assert_array_equal(rows(model=model)["X"], rows()["X"])
    assert_array_equal(rows(dtype="float32")["X"], rows()["X"].astype("float32"))


@pytest.mark.parametrize("n", [1, 2, 7, 80, 700])
@pytest.mark.parametrize("d", [1, 7, 80])
def test_the_factor_gives_the_optimum_and_curvature_of_the_rows(n, d):
    both = [False, True]
    for factors in grid(n_samples=n, n_features=d, intercept=both, standardize=both, l2=[0, 0.1]):
        x, y, _ = problem_rows(factors).values()
        penalty = np.r_[np.full(d, factors.l2), [0.0] * factors.has_intercept]
        hessian = 2 / n * x.T @ x + np.diag(penalty)
        best = np.linalg.pinv(hessian, hermitian=True, rcond=1e-12) @ (2 / n * x.T @ y)
        values = np.linalg.eigvalsh(hessian)
        values = values[values > 1e-12 * values[-1]]
        found = instance(factors).data.quadratic(factors.l2)
        assert_allclose(found.optimum, best, atol=1e-6)
        assert_allclose(found.curvature[:3], [values[-1], values[0], len(values)], rtol=1e-6)
        loss = np.mean((x @ best - y) ** 2) + penalty @ best**2 / 2
        assert found.optimal_loss == pytest.approx(loss, abs=1e-9)


def test_standardizing_centres_only_with_an_intercept_and_survives_a_constant_column():
    table = np.random.default_rng(0).normal(50, [1, 1e4, 0, 1], (700, 4))
    kept = table.copy()
    x = rows(table, dataset="a", standardize=True)["X"]
    assert_allclose(x.std(0), [1, 1, 0, 0], atol=1e-12)
    assert_allclose(x.mean(0), [0, 0, 0, 1], atol=1e-12)
    x = rows(table, dataset="a", standardize=True, intercept=False, dtype="float32")["X"]
    assert_allclose(x, table[:, :3] / [*table[:, :2].std(0), 1], rtol=1e-6)
    assert_array_equal(table, kept)


def test_an_upload_is_measured_with_its_intercept_from_a_read_only_file(tmp_path):
    table = np.random.default_rng(0).normal(3, [1, 20, 5, 1], (20_000, 4))
    np.save(tmp_path / "table.npy", table)
    x = np.c_[table[:, :3], np.ones(len(table))]
    values = np.linalg.eigvalsh(2 / len(x) * x.T @ x)
    found = measure(np.load(tmp_path / "table.npy", mmap_mode="r"))
    assert_allclose(found, [4, values[-1] / values[0], values[-1]], rtol=1e-9)


@pytest.mark.parametrize(
    ("table", "rank"),
    [([[1, 1, 3], [2, 2, 1], [4, 4, 0]], 2), ([[0, 0], [0, 0]], 1), ([[1, 2, 3]], 1)],
)
def test_a_singular_upload_has_no_condition_number(table, rank):
    assert measure(np.array(table, float))[:2] == (rank, None)


def test_a_wide_upload_is_measured_as_a_run_on_it_is(bench):
    table = np.random.default_rng(0).normal(size=(30, 1500)) * np.geomspace(1e-3, 1e3, 1500)
    table[7] = table[3]
    result = bench.result(table, steps=1)
    assert measure(table) == (29, None, pytest.approx(result.smoothness))
    assert result.rank == 29


def test_an_upload_whose_curvature_overflows_is_still_measured():
    assert measure(np.array([[1e200, 1], [3e200, 2], [0, 5]])) == (2, None, None)
