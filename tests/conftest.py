import numpy as np
import pytest

from skmc.datasets import make_subgroup_gap


@pytest.fixture(params=range(4))
def rng(request):
    """Run a property test on a few seeds."""
    return np.random.default_rng(request.param)


@pytest.fixture(
    params=[0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))]
)
def costly_rng(request):
    """Run a costly test on one seed, and on more among the slow tests."""
    return np.random.default_rng(request.param)


@pytest.fixture
def gap():
    """Rows whose score is too high for women in the north."""
    return make_subgroup_gap(6000, gap=0.2, random_state=0)


@pytest.fixture
def fresh():
    """More rows of the same kind."""
    return make_subgroup_gap(20_000, gap=0.2, random_state=1)
