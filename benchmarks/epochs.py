"""An epoch of SAG, SAGA and single-row SGD on logistic loss, against scikit-learn's."""

import warnings

import numpy as np
from scipy.special import log_expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from benchmarks.report import speedup, timed
from benchmarks.training import execute, factors_of, worker
from optsweep_core.planning.replay import problem_rows
from optsweep_core.training.executor import Executor

SHAPES = [(100_000, 10), (20_000, 100), (5_000, 1_000)]
EPOCHS, L2 = 20, 0.5


def compare(executor: Executor, n: int, d: int) -> None:
    """Ours is the run's `seconds`: sampling and steps, without the record that the peer lacks."""
    keys = {"n_samples": n, "n_features": d, "model": "logistic", "l2": L2, "batch_size": 1}
    keys |= {"steps": EPOCHS, "condition_number": 10}
    x, y, _ = problem_rows(factors_of(optimizer="sgd", **keys)).values()
    for name, solver in [("sag", "sag"), ("saga", "saga"), ("sgd", "saga")]:
        results = [execute(executor, factors_of(optimizer=name, **keys)) for _ in range(3)]
        ours = sorted(results, key=lambda result: result.seconds)[1]
        model = LogisticRegression(
            solver=solver, alpha=n * L2, fit_intercept=False, tol=0, max_iter=EPOCHS
        )
        peer, _ = timed(lambda model=model: model.fit(x, y), repeats=3)
        weights = model.coef_[0]
        loss = L2 / 2 * weights @ weights - log_expit((2 * y - 1) * (x @ weights)).mean()
        # Each side samples its own rows. Both reach the optimum, which plain SGD cannot.
        np.testing.assert_allclose(loss, ours.optimal_loss, 1e-3)
        assert name == "sgd" or np.isclose(loss, ours.final_loss, 1e-3)
        work = f"An epoch of {name} against scikit-learn's {solver}, {n:,} × {d:,}"
        speedup(work, ours=ours.seconds / EPOCHS, peer=peer / model.n_iter_[0], must=4)


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    executor = worker()
    for n, d in SHAPES:
        compare(executor, n, d)


if __name__ == "__main__":
    main()
