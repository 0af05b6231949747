"""The measures of a validation study, for one group of rows, with their intervals.

Van Calster et al. (2016) define the calibration intercept and slope, and Vickers and
Elkin (2006) net benefit. Each interval is of one measure, with no adjustment.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skmc._inference._tails import effective_size
from skmc._inference._uncertainty import MIN_EFFECTIVE_N
from skmc.losses._links import Link

# A prediction at the very end of its range has no link value.
EPSILON = 1e-15
_MAX_STEPS = 100


class Group(NamedTuple):
    """The outcomes, predictions and weights of one subgroup's rows, as 1-d arrays."""

    y: np.ndarray
    prediction: np.ndarray
    score: np.ndarray  # which orders the rows; the prediction, unless it is a rank
    weight: np.ndarray
    clusters: np.ndarray | None
    # In a table of totals, each row's number of cases. ``weight`` is that of them all.
    counts: np.ndarray | None = None

    @property
    def cases(self) -> np.ndarray | float:
        """``counts`` as a factor: the scalar 1 if each row is one case."""
        return 1.0 if self.counts is None else self.counts

    @property
    def effective_cases(self) -> float:
        """The effective number of cases under their weights, (Σ w)² / Σ w²."""
        squares = (self.weight**2 / self.cases).sum()
        return float(effective_size(self.weight.sum(), squares))

    @property
    def case_weight(self) -> float:
        """The largest weight of one case."""
        return float((self.weight / self.cases).max())

    @property
    def is_simple(self) -> bool:
        """Whether the cases are independent, and of equal weight up to rounding."""
        spread = np.ptp(self.weight / self.cases)
        return self.clusters is None and bool(spread <= 1e-12 * self.case_weight)

    def by_unit(self, terms: np.ndarray) -> np.ndarray:
        """Turn terms of shape (n_terms, n_rows) into those of independent units.

        Their squares then add up to those of the clusters, or else of the cases.
        """
        if self.clusters is None:
            return terms / np.sqrt(self.cases)
        _, units = np.unique(self.clusters, return_inverse=True)
        return np.array([np.bincount(units, each) for each in terms])


def group_measures(
    group: Group, link: Link, has_labels: bool, level: float
) -> dict[str, np.ndarray]:
    """Return a group's calibration intercept and slope, with confidence intervals.

    With the logit link, the Brier score and the AUC are added. Each value of the dict
    is [estimate, low, high], with NaN where the rows give none. ``has_labels`` tells
    that y holds observed labels of 0 and 1.
    """
    z = ndtri(1 - level / 2)

    def with_interval(value: float, error: float) -> np.ndarray:
        return np.array([value, value - z * error, value + z * error])

    offset = link.to_raw(group.prediction.clip(link.low + EPSILON, link.high - EPSILON))
    centred = offset - np.average(offset, weights=group.weight)
    ones = np.ones(len(offset))
    intercept = _last_coefficient(group, link, has_labels, offset, ones[None])
    found = {"intercept": with_interval(*intercept), "slope": np.full(3, np.nan)}
    if np.ptp(offset) > 1e-12 * np.abs(offset).max():
        scale = np.abs(centred).max()
        extra = _last_coefficient(
            group, link, has_labels, offset, np.array([ones, centred / scale])
        )
        found["slope"] = 1 + with_interval(*extra) / scale
    if link.name == "logit":
        # That is (y − p)², in a form that holds for pseudo-observations too.
        brier = _mean_with_error(
            group, group.y * (1 - 2 * group.prediction) + group.prediction**2
        )
        found["brier"] = with_interval(*brier).clip(0, 1)
        found["auc"] = with_interval(*_auc(group)).clip(0, 1)
    return found


def net_benefit(group: Group, threshold: float, level: float) -> list[float]:
    """Return the net benefit of treating the rows whose prediction is ≥ ``threshold``.

    The list is [estimate, low, high, net benefit of treating all rows]. With the
    threshold t, a treated row gains y − (1 − y)·t/(1 − t), and any other row 0.
    """
    gain = group.y - (1 - group.y) * threshold / (1 - threshold)
    benefit, error = _mean_with_error(group, gain * (group.prediction >= threshold))
    half_width = ndtri(1 - level / 2) * error
    of_all = np.average(gain, weights=group.weight)
    return [benefit, benefit - half_width, benefit + half_width, float(of_all)]


def error_rates(
    group: Group, is_selected: np.ndarray, level: float
) -> dict[str, np.ndarray]:
    """Return [estimate, low, high] of each rate; NaN where its denominator is zero.

    A pseudo-observation y counts as y events and 1 − y others.
    """
    y, chosen = group.y, is_selected.astype(float)
    parts_and_wholes = {
        "selected": (chosen, np.ones(len(y))),
        "tpr": (chosen * y, y),
        "fpr": (chosen * (1 - y), 1 - y),
        "precision": (chosen * y, chosen),
        "npv": ((1 - chosen) * (1 - y), 1 - chosen),
    }
    return {name: _rate(group, *pair, level) for name, pair in parts_and_wholes.items()}


def _rate(
    group: Group, part: np.ndarray, whole: np.ndarray, level: float
) -> np.ndarray:
    """Return p = Σ w·part / Σ w·whole, with its interval at an effective size.

    The size is p(1 − p) / Var p (Korn and Graubard, 1998), and at most Kish's for the
    cases. Where the variance cannot be estimated, each cluster counts as one case.
    """
    total = group.weight @ whole
    if not total > 0:
        return np.full(3, np.nan)
    p = group.weight @ part / total
    shares = np.array([whole, part - p * whole]) * group.weight / total
    concentration, variance = (group.by_unit(shares) ** 2).sum(axis=1)
    p, size = float(np.clip(p, 0, 1)), 1 / concentration
    if size >= MIN_EFFECTIVE_N - 1e-6 and p * (1 - p) > 1e-12:
        if group.clusters is not None:
            variance /= 1 - concentration  # the factor m/(m − 1), for m clusters
        of_cases = 1 / (shares[0] ** 2 / group.cases).sum()
        size = p * (1 - p) / max(variance, p * (1 - p) / of_cases)
    return np.array([p, *_wilson_interval(p, size, level)])


def _wilson_interval(p: float, n: float, level: float) -> tuple[float, float]:
    """Return the π with (p − π)² = z²·π(1 − π)/n (Wilson, 1927)."""
    k = ndtri(1 - level / 2) ** 2 / n
    centre, half = p + k / 2, np.sqrt(k * p * (1 - p) + k * k / 4)
    low, high = (centre - half) / (1 + k), (centre + half) / (1 + k)
    return float(np.clip(low, 0, p)), float(np.clip(high, p, 1))


def auc_change(first: Group, second: Group, level: float) -> list[float]:
    """Compare the AUCs of two scores of the same rows, as DeLong et al. (1988) do.

    Return both AUCs, the second minus the first, and the ends of its interval.
    """
    (old, old_influence), (new, new_influence) = map(
        _auc_with_influence, (first, second)
    )
    reach = ndtri(1 - level / 2) * _auc_error(first, new_influence - old_influence)
    old, new = np.clip([old, new], 0, 1)  # pseudo-observations can leave that range
    change = new - old
    return [old, new, change, *np.clip([change - reach, change + reach], -1, 1)]


def standard_covariance(group: Group, influence: np.ndarray) -> np.ndarray:
    """Return the covariance of estimates, from each row's ``influence`` on each.

    It is Σ I·Iᵀ · m/(m − 1) over m cases or clusters, of influence I each. With an
    effective m below 10 it would be far too small, and so is NaN.
    """
    units = group.by_unit(np.vstack([influence, group.weight]))
    m = effective_size(group.weight.sum(), units[-1] @ units[-1])
    factor = m / (m - 1) if m >= MIN_EFFECTIVE_N - 1e-6 else np.nan
    return units[:-1] @ units[:-1].T * factor


def _standard_error(group: Group, influence: np.ndarray) -> float:
    """Return the standard error of one estimate, as in ``standard_covariance``."""
    return float(np.sqrt(standard_covariance(group, influence)[0, 0]))


def _mean_with_error(group: Group, values: np.ndarray) -> tuple[float, float]:
    """Return the weighted mean of ``values`` in a group, and its standard error."""
    shares = group.weight / group.weight.sum()
    mean = float(shares @ values)
    return mean, _standard_error(group, shares * (values - mean))


def _auc(group: Group) -> tuple[float, float]:
    """Return the AUC, and its standard error by DeLong et al. (1988)."""
    auc, influence = _auc_with_influence(group)
    return auc, _auc_error(group, influence)


def _auc_with_influence(group: Group) -> tuple[float, np.ndarray]:
    """Return the AUC, and each row's influence on it; NaN where the rows give none.

    A row's placement is the share of the other class that it is rightly ranked
    against, with ties as halves. The AUC is the mean placement in either class. A
    pseudo-observation y belongs to the classes by 1 − y and y.
    """
    members = np.array([1 - group.y, group.y])
    unknown = np.full(len(group.y), np.nan)
    if not (members @ group.weight > 0).all():
        return np.nan, unknown
    _, rank = np.unique(group.score, return_inverse=True)
    shares = members * group.weight / (members @ group.weight)[:, None]
    others, events = (np.bincount(rank, each) for each in shares)
    placements = np.array(
        [1 - events.cumsum() + events / 2, others.cumsum() - others / 2]
    )[:, rank]
    auc = float(shares[1] @ placements[1])
    concentration = (shares**2 / group.cases).sum(axis=1, keepdims=True)
    if (members * group.cases).sum(axis=1).min() < 2 or concentration.max() >= 1:
        return auc, unknown
    # Each class's variance has its own n − 1.
    return auc, (shares / np.sqrt(1 - concentration) * (placements - auc)).sum(axis=0)


def _auc_error(group: Group, influence: np.ndarray) -> float:
    """Return the standard error of an AUC, or of a difference between two."""
    if group.clusters is None:
        return float(np.sqrt((influence**2 / group.cases).sum()))
    return _standard_error(group, influence)


def _last_coefficient(
    group: Group, link: Link, has_labels: bool, offset: np.ndarray, design: np.ndarray
) -> tuple[float, float]:
    """Fit a GLM of y with an offset; return its last coefficient and standard error.

    ``design`` has shape (n_coefficients, n_rows). Both results are NaN if the
    likelihood has no maximum.

    Independent, unweighted labels get the model's own standard error. Other rows get
    the sandwich of White (1982), which assumes nothing of their variance.
    """
    y, weight = group.y, group.weight
    unit = 1.0
    if link.name == "identity":  # so that neither a shift nor the units cost digits
        unit = np.abs(y - offset).max() or 1.0
        y, offset = (y - offset) / unit, 0 * offset
    coefficients = maximise_likelihood(link, y, weight, offset, design)
    if coefficients is None:
        return np.nan, np.nan
    mean = link.to_mean(offset + coefficients @ design)
    inverse = np.linalg.inv((design * weight * link.slope(mean)) @ design.T)
    if has_labels and group.is_simple:
        return coefficients[-1], np.sqrt(inverse[-1, -1] * group.case_weight)
    influence = inverse[-1] @ design * weight * (y - mean)
    return unit * coefficients[-1], unit * _standard_error(group, influence)


def maximise_likelihood(
    link: Link,
    y: np.ndarray,
    weight: np.ndarray,
    offset: np.ndarray,
    design: np.ndarray,
) -> np.ndarray | None:
    """Return the coefficients of a weighted GLM with an offset, by Newton's method.

    ``design`` has shape (n_coefficients, n_rows). Steps are halved until the loss does
    not rise. Return None if no maximum exists, as when the classes are separated.
    """

    def loss(coefficients: np.ndarray) -> float:
        eta = offset + coefficients @ design
        with np.errstate(over="ignore"):
            return weight @ (link.cumulant(eta) - y * eta)

    found = np.zeros(len(design))
    best_loss = loss(found)
    for _ in range(_MAX_STEPS):
        mean = link.to_mean(offset + found @ design)
        hessian = (design * weight * link.slope(mean)) @ design.T
        # Where the classes are separated, the curvature dies away.
        curvatures = np.linalg.eigvalsh(hessian)
        if curvatures[0] < max(1e-10 * weight.mean(), 1e-14 * curvatures[-1]):
            return None
        step = np.linalg.solve(hessian, design @ (weight * (y - mean)))
        if np.abs(step).max() <= 1e-8 * (1 + np.abs(found).max()):
            return found + step
        while (new := loss(found + step)) > best_loss + 1e-12 * abs(best_loss):
            step /= 2
        found, best_loss = found + step, new
    return None
