from dataclasses import replace

import numpy as np
import pytest

from skmc.datasets import make_subgroup_gap
from tests._tools import slow


@pytest.fixture(params=[0, 1, slow(2), slow(3)])
def rng(request):
    """Run a property test on two seeds, and on more among the slow tests."""
    return np.random.default_rng(request.param)


@pytest.fixture(params=[0, slow(1), slow(2), slow(3)])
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


@pytest.fixture
def brief_auditors(request, monkeypatch):
    """Train network auditors for 2 epochs, except in tests marked ``full_auditors``.

    They would otherwise take most of the time of a small network's fit.
    """
    from skmc.neural_network import _auditor

    if not request.node.get_closest_marker("full_auditors"):
        brief = replace(_auditor._TRAINER, max_epochs=2)
        monkeypatch.setattr(_auditor, "_TRAINER", brief)
