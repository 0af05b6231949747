"""Test a learned auditor on held-out rows.

An auditor gives each row a value c in [−1, 1], and the test statistic is Σ w·c·r.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri

from skmc._frames._partitions import InMemory
from skmc._inference._clusters import correlation_within
from skmc._inference._noise import Noise
from skmc._inference._tails import bennett_z, confidence_distance
from skmc._inference._totals import ClusterTotals, Totals
from skmc._inference._uncertainty import estimate_uncertainty
from skmc._segments import AuditRows, sum_by_cluster

# The parts of the level that an auditor and its sharpened form get.
_LEVEL_SHARES = 0.85, 0.15


class AuditorTest(NamedTuple):
    """The result of testing learned auditors on held-out rows, over all outputs."""

    violation: float
    lower_bound: float
    p_value: float
    output: int  # with the strongest evidence


def measure_auditor(
    values: np.ndarray, noise: Noise, rows: AuditRows, output: int, level: float
) -> np.ndarray:
    """Test whether an auditor's ``values`` correlate with the held-out residuals.

    Two forms are tested. The values scaled into [−1, 1] have more power. The values
    sharpened towards ±1 find a larger violation. The result has shape (2, 3): for each
    form, the violation, its lower bound and its z-score.
    """
    sizes = np.abs(values)
    if not sizes.max() > 1e-12 * np.abs(rows.prediction[output]).max():
        return np.zeros((len(_LEVEL_SHARES), 3))
    scales = sizes.max(), np.quantile(sizes[sizes > 0], 0.05)
    forms = [np.clip(values / scale, -1, 1) for scale in scales]
    return np.array([_test_form(c, noise, rows, output, level) for c in forms])


def _test_form(
    c: np.ndarray, noise: Noise, rows: AuditRows, output: int, level: float
) -> np.ndarray:
    """Return the violation Σ w·c·r / Σ w, its lower bound and its z-score.

    ``c`` holds an auditor's value for each of the held-out ``rows``, in [−1, 1].
    """
    # The sum is that of one segment, with weights w|c| and residuals r·sign(c).
    prediction = rows.prediction[output]
    of_rows = noise.of_rows(rows, output)
    # A y that is tied with its prediction counts on the side that weakens the finding.
    y = rows.y[output] - rows.ties * (c > 0)
    terms = Totals.of_rows(
        rows.weight * np.abs(c),
        prediction,
        (y - prediction) * np.sign(c),
        of_rows._replace(jump=of_rows.jump * np.sign(c)),
    )
    totals = Totals(*np.sum(terms, axis=1, keepdims=True))
    clusters, correlation = None, 0.0
    if rows.clusters is not None:
        one_cell = np.zeros(len(c), np.uint32)
        sums = sum_by_cluster(1, one_cell, rows.clusters, terms.cluster_terms())
        clusters = ClusterTotals(*sums.T)
        correlation = correlation_within(InMemory(rows), lambda _: terms)
    uncertainty = estimate_uncertainty(noise, totals, clusters, correlation)
    total = totals.residual
    unseen = 0.0
    if noise.unseen is not None:
        unseen = terms.expected_spread @ noise.unseen[(c < 0).astype(int)]
    _, below = confidence_distance(
        ndtri(1 - level / 2), uncertainty.variance, uncertainty.jumps
    )
    both_ways = np.array([total - unseen, unseen - total])
    upward, downward = bennett_z(
        both_ways, uncertainty.null_variance, uncertainty.null_jumps
    )
    weight = rows.weight.sum()
    return np.concatenate(
        [total / weight, (total - unseen - below) / weight, upward - downward]
    )


def combine_halves(results: Sequence[Sequence[np.ndarray]]) -> AuditorTest:
    """Combine the tests of auditors on two halves of the rows into one result.

    ``results[output][half]`` is a result of ``measure_auditor``.

    Each half finds the auditor that the other tests, so their results are correlated.
    The mean of their z-scores has a variance of at most 1 even if they move as one.
    Forms and outputs then share the level, by the weighted rule of Bonferroni (1936).
    """
    violations, lower_bounds, z = np.mean(results, axis=1).transpose(2, 0, 1)
    log_p = (log_ndtr(-z) - np.log(_LEVEL_SHARES)).min(axis=1)
    return AuditorTest(
        violation=float(violations.max(initial=0)),
        lower_bound=float(lower_bounds.max(initial=0)),
        p_value=min(float(np.exp(log_p.min())) * len(results), 1.0),
        output=int(log_p.argmin()),
    )
