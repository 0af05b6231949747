import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from skmc import MulticalibratedClassifier, audit
from skmc._utils import _threads
from skmc._utils._threads import MANY_ROWS, Threads, is_only_thread
from skmc.datasets import make_subgroup_gap


@pytest.mark.parametrize("take_turns", [False, True])
def test_results_come_in_order(take_turns):
    def late_square(number):
        time.sleep(0.001 * (number % 3))
        return number**2

    with Threads(3) as threads:
        squares = threads.map(late_square, range(20), take_turns)
    assert squares == [number**2 for number in range(20)]


@pytest.mark.parametrize("in_caller", [False, True])
def test_an_error_in_any_thread_is_raised_and_stops_the_rest(in_caller):
    started, caller = [], threading.current_thread()

    def work(number):
        started.append(number)
        if (threading.current_thread() is caller) == in_caller:
            raise KeyError(number)
        time.sleep(0.01)

    with pytest.raises(KeyError), Threads(2) as threads:
        threads.map(work, range(1000))
    assert len(started) < 1000


def test_a_map_inside_a_map_does_not_wait_on_itself():
    with Threads(2) as threads:
        sums = threads.map(lambda n: sum(threads.map(abs, range(n))), range(6))
    assert sums == [0, 0, 1, 3, 6, 10]


def test_no_thread_is_the_only_one_while_work_is_shared():
    before = is_only_thread()
    with Threads(2) as threads:
        assert not any(threads.map(lambda _: is_only_thread(), range(4)))
    assert is_only_thread() == before


@pytest.fixture
def shared(monkeypatch):
    """The items that were handed to a pool."""
    items = []
    submit = ThreadPoolExecutor.submit
    monkeypatch.setattr(
        ThreadPoolExecutor, "submit", lambda *a: items.append(a) or submit(*a)
    )
    return items


@pytest.fixture(scope="module")
def many():
    return make_subgroup_gap(MANY_ROWS + 5000, return_X_y=True, random_state=0)


def test_an_audit_is_the_same_on_any_number_of_threads(many, shared):
    X, y = many
    one = audit(X, y, X["score"], n_jobs=1).to_json()
    assert not shared
    assert audit(X, y, X["score"], n_jobs=3).to_json() == one
    assert shared


@pytest.mark.parametrize("auditors", ["trees", "segments", "linear", "offsets"])
def test_a_repair_is_the_same_on_any_number_of_threads(auditors, many, shared):
    model = MulticalibratedClassifier(
        score_column="score", auditors=auditors, random_state=0, n_jobs=1
    )
    one = model.fit(*many).predict_proba(many[0])
    assert not shared
    several = model.set_params(n_jobs=3).fit(*many).predict_proba(many[0])
    assert_array_equal(several, one)
    assert shared


def test_importing_skmc_changes_nothing_outside_it():
    code = """
import os, sys, warnings, numba.experimental, numpy, pandas, sklearn.ensemble
def state():
    return dict(os.environ), warnings.filters[:], numpy.geterr(), sklearn.get_config()
before = state()
import skmc
skmc.MulticalibratedRegressor, skmc.audit, skmc.load, skmc.export, skmc.theory
assert state() == before and not {"torch", "dask", "matplotlib"} & {*sys.modules}
assert numba.njit(eval("lambda x: x + 1", {}))(1) == 2
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_limit_of_threadpoolctl_is_obeyed(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(_threads, "_count_cores", lambda: 8)
    for limit in 1, 3:
        with threadpool_limits(limit, "openmp"):
            assert (_threads.count_threads(None), _threads.count_threads(2)) == (
                limit,
                2,
            )
