import pytest

from tests.analysis.sources import executed


@pytest.fixture(scope="session")
def small_study():
    """The study in little, over three seeds."""
    return executed(
        n_samples=[100, 1000],
        n_features=10,
        condition_number=[10, 100, 1e4],
        optimizer=["sgd", "momentum", "adam", "lbfgs"],
        lr=[0.001, 0.01, 0.1],
        steps=20,
        seed=[0, 1, 2],
        divergence_threshold=1e4,
    )
