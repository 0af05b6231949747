"""Helpers for parametrized tests."""

import pytest


def slow(*values):
    """Return a case that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


def mostly_slow(cases, quick):
    """Return all cases, of which `make test` runs only those in ``quick``."""
    assert set(quick) <= set(cases)
    return [case if case in quick else slow(case) for case in cases]
