import pytest

from emc_agents import EarlyClassifier


@pytest.fixture(scope="session")
def default(ragged):
    """The default agent and model, fitted."""
    return EarlyClassifier(budget=0.4).fit(ragged)
