"""Settings for the tests and the doctests alike."""

import gc
import random
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

matplotlib.use("Agg")


def seed_global_generators():
    """Make ``random_state=None`` repeatable: it draws from these generators."""
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    if "torch" in sys.modules:
        # torch.manual_seed would also record the whole call stack, which is slow.
        sys.modules["torch"].default_generator.manual_seed(0)


def pytest_collection_finish():
    # Otherwise each garbage collection walks through all of torch, pandas and Dask.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup():
    # Each fixture is seeded too, since any of several tests may be the one to make it.
    seed_global_generators()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    seed_global_generators()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(autouse=True)
def doctests_write_to_a_scratch_folder(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
