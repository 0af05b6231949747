"""The "offsets" family: one shrunken offset for each group of each column."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from sklearn.isotonic import isotonic_regression

from skmc._binning._coding import Coding, RangeCoding
from skmc._binning._counts import group_of_bin
from skmc.auditors._linear import Effects
from skmc.auditors._protocol import Bins, Layout

# The prior variances τ² among which each column's evidence chooses.
_VARIANCES = np.geomspace(1e-7, 1e3, 81)[:, None]
# A column has no effect unless twice its log Bayes factor exceeds this, as in AIC.
_LEAST_EVIDENCE = 2.0
_N_EM_STEPS = 6


@dataclass(frozen=True, eq=False)
class GroupOffsets(Effects, tag="group_offsets"):
    """Additive effects that are constant on each group, and do not read the score.

    ``offsets[i, UNKNOWN_BIN]`` is the offset of a value that ``fit`` never saw.
    """

    hessians: np.ndarray  # their sum in each bin, which says how sure its offset is

    @classmethod
    def of(
        cls, columns: np.ndarray, offsets: np.ndarray, hessians: np.ndarray
    ) -> "GroupOffsets":
        """Return the correction for two arrays of shape (len(columns), 256)."""
        return cls(columns, offsets, np.zeros_like(offsets), np.empty(0), hessians)


class Offsets:
    """The auditor family of rate tables. Each step is one sweep of backfitting."""

    name = "offsets"
    max_steps = 20
    patience = 2
    is_single = False

    def search(self, bins: Bins, layout: Layout, seed: int) -> "_OffsetSearch":
        return _OffsetSearch(bins, layout)


class _OffsetSearch:
    """The state of backfitting offsets to residuals, on fixed binned rows.

    ``steps[k]`` holds the offsets of all bins after k steps.
    """

    def __init__(self, bins: Bins, layout: Layout) -> None:
        self.bins, self.layout = bins, layout
        self.steps = [np.zeros((len(layout.readable), 256))]
        self.hessians = np.zeros_like(self.steps[0])

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        offsets, n_train = self.steps[-1].copy(), len(residual)
        change = np.zeros(len(self.bins.score))
        for slot, column in enumerate(self.layout.readable):
            coding, codes = self.layout.codings[column], self.bins.columns[column]
            left = residual - hessian * change[:n_train]
            sums = np.array(
                [np.bincount(codes[:n_train], each, 256) for each in (left, hessian)]
            )
            sums[0] += sums[1] * offsets[slot]  # as if without this column's offsets
            sums_r, sums_h = np.add.reduceat(sums, coding.group_starts, axis=1)
            sign = self.layout.signs.get(column, 0)
            fitted = _fit_column(sums_r, sums_h, coding, sign)
            fitted = fitted[group_of_bin(coding.group_starts)]
            change += (fitted - offsets[slot])[codes]
            offsets[slot], self.hessians[slot] = fitted, sums[1]
        self.steps.append(offsets)
        return change

    def correction(self, n_steps: int) -> GroupOffsets:
        columns = np.array(self.layout.readable, np.int64)
        return GroupOffsets.of(columns, self.steps[n_steps], self.hessians)


def _fit_column(
    sum_residuals: np.ndarray, sum_hessians: np.ndarray, coding: Coding, sign: int
) -> np.ndarray:
    """Return the offset of each group of one column, from the sums in its groups.

    The offsets scatter about their mean independently or, for ranges of numbers, as a
    random walk, whichever is likelier. A walk lets neighbours share their evidence.
    With a ``sign`` of 1 or -1, the offsets of the ranges rise or fall.
    """
    sum_hessians = sum_hessians + 1e-9
    mean = sum_residuals.sum() / sum_hessians.sum()
    designs, n_ranges = [np.eye(len(sum_hessians))], 0
    if isinstance(coding, RangeCoding):
        n_ranges = int(np.searchsorted(coding.group_starts, coding.n_values))
    if n_ranges > 2:
        walk = np.tri(n_ranges, n_ranges - 1, -1)
        walk -= np.average(walk, axis=0, weights=sum_hessians[:n_ranges])
        designs.append(block_diag(walk, np.eye(len(sum_hessians) - n_ranges)))
    # Centred, so that the mean of all groups is not shrunk.
    designs = [d - np.average(d, axis=0, weights=sum_hessians) for d in designs]
    priors = [(*best_prior(sum_residuals, sum_hessians, d), d) for d in designs]
    evidence, variance, design = max(priors, key=lambda prior: prior[0])
    if evidence <= _LEAST_EVIDENCE:
        return np.full(len(design), mean)
    offsets = _posterior_mean(sum_residuals, sum_hessians, design, variance)
    if sign and n_ranges:
        offsets[:n_ranges] = isotonic_regression(
            offsets[:n_ranges],
            sample_weight=sum_hessians[:n_ranges],
            increasing=sign > 0,
        )
    return mean + offsets


def best_prior(
    sum_residuals: np.ndarray, sum_hessians: np.ndarray, design: np.ndarray
) -> tuple[float, float]:
    """Return the evidence for offsets ``design @ u``, and the likeliest variance of u.

    This is empirical Bayes (Efron and Morris, 1973), with the prior u ~ N(0, τ²I). Let
    λ be the eigenvalues of DᵀHD, and g be DᵀR in its eigenvectors. Twice the log Bayes
    factor against τ² = 0 is Σ τ²g² / (1 + τ²λ) − ln(1 + τ²λ), and the evidence is its
    maximum over τ².
    """
    precisions, vectors = np.linalg.eigh(design.T @ (sum_hessians[:, None] * design))
    gradient = vectors.T @ (design.T @ sum_residuals)
    inflation = 1 + _VARIANCES * precisions.clip(0)
    evidence = (_VARIANCES * gradient**2 / inflation - np.log(inflation)).sum(axis=1)
    return float(evidence.max()), float(_VARIANCES[evidence.argmax(), 0])


def _posterior_mean(
    sum_residuals: np.ndarray,
    sum_hessians: np.ndarray,
    design: np.ndarray,
    variance: float,
) -> np.ndarray:
    """Return the shrunken offsets ``design @ u``, under a Cauchy prior of this scale².

    Its heavy tails keep one clear jump sharp, where a normal prior would smear it.
    Given a variance v for each u, the posterior has the covariance C = (DᵀHD + 1/v)⁻¹
    and the mean u = C DᵀR. The EM step for Student's t (Lange, Little and Taylor, 1989)
    then sets v to (``variance`` + u² + diag C) / 2.
    """
    precision = design.T @ (sum_hessians[:, None] * design)
    variances = np.full(len(precision), variance)
    for _ in range(_N_EM_STEPS):
        covariance = np.linalg.inv(precision + np.diag(1 / variances))
        means = covariance @ (design.T @ sum_residuals)
        variances = (variance + means**2 + covariance.diagonal().clip(0)) / 2
    return design @ means
