"""A smooth calibration curve, its band, and the integrated calibration index (ICI).

The curve is a GLM of y on a restricted cubic spline of the prediction, on the link's
scale (Harrell, 2015, section 2.4.5). The ICI is the mean absolute distance between the
curve and the diagonal (Austin and Steyerberg, 2019).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skmc._inference._validation import (
    EPSILON,
    Group,
    maximise_likelihood,
    standard_covariance,
)
from skmc.losses._links import Link

# Harrell's quantiles for each number of knots, and the events that it takes.
_QUANTILES = {
    3: (0.1, 0.5, 0.9),
    4: (0.05, 0.35, 0.65, 0.95),
    5: (0.05, 0.275, 0.5, 0.725, 0.95),
}
_EVENTS_FOR_KNOTS = {3: 20, 4: 100, 5: 1000}
# The fit pools neighbouring predictions, if more than this many are distinct.
_MAX_POINTS = 4000


class _Spline(NamedTuple):
    """A restricted cubic spline of the prediction, on the link's scale."""

    link: Link
    limits: tuple[float, float]  # to which predictions are clipped
    knots: np.ndarray  # one knot gives a constant, and two give a line

    def design(self, prediction: np.ndarray) -> np.ndarray:
        """Return the basis at these predictions, of shape (n_knots, n_rows)."""
        ones = np.ones(len(prediction))
        if len(self.knots) == 1:
            return ones[None]
        first, width = self.knots[0], np.ptp(self.knots)
        x = (self.link.to_raw(prediction.clip(*self.limits)) - first) / width
        knots = (self.knots - first) / width

        def piece(knot: float) -> np.ndarray:
            past, beyond = np.maximum(x - knot, 0), np.maximum(x - 1, 0)
            # (past³ − beyond³) / (1 − knot), in a form that loses no digits far out.
            return (past - beyond) / (1 - knot) * (past * (past + beyond) + beyond**2)

        last = piece(knots[-2])
        return np.array([ones, x, *(piece(knot) - last for knot in knots[:-2])])


class SmoothCurve(NamedTuple):
    """The mean outcome as a smooth function of the prediction, in one group."""

    spline: _Spline
    coefficients: np.ndarray | None  # None if y is always at one end of its range
    mean: float  # of y
    values: np.ndarray  # the distinct predictions, in ascending order
    shares: np.ndarray  # of the weight, at each of them

    def __call__(self, prediction: np.ndarray) -> np.ndarray:
        if self.coefficients is None:
            return np.full(len(prediction), self.mean)
        raw = self.coefficients @ self.spline.design(prediction)
        return self.spline.link.to_mean(raw)

    @property
    def ici(self) -> float:
        """The weighted mean of |curve(prediction) − prediction|."""
        return float(self.shares @ np.abs(self(self.values) - self.values))

    def grid(self) -> np.ndarray:
        """Return points that span the predictions, and are denser where those are."""
        steps = np.linspace(0, 1, 102)
        even = np.linspace(self.values[0], self.values[-1], 102)[1:-1]
        ends = self.values[[0, -1]]
        return np.unique(np.r_[ends, even, _quantiles(self.values, self.shares, steps)])

    def band(
        self, group: Group, has_labels: bool, at: np.ndarray, level: float
    ) -> np.ndarray:
        """Return pointwise Wald limits of the curve, of shape (2, len(at)).

        Independent, unweighted labels get the model's own covariance, and other rows
        the sandwich. The limits are NaN where the rows give none.
        """
        if self.coefficients is None:
            return np.full((2, len(at)), np.nan)
        link, design = self.spline.link, self.spline.design(group.prediction)
        mean = link.to_mean(self.coefficients @ design)
        inverse = np.linalg.pinv((design * group.weight * link.slope(mean)) @ design.T)
        if has_labels and group.is_simple:
            covariance = inverse * group.case_weight
        else:
            influence = inverse @ design * (group.weight * (group.y - mean))
            covariance = standard_covariance(group, influence)
        basis = self.spline.design(at)
        error = np.sqrt(np.maximum((covariance @ basis * basis).sum(axis=0), 0))
        reach = ndtri(1 - level / 2) * np.array([-error, error])
        return link.to_mean(self.coefficients @ basis + reach)


def fit_smooth_curve(group: Group, link: Link) -> SmoothCurve:
    """Fit the curve with as many knots as the group's events support, up to five.

    Where the likelihood has no maximum, knots are removed. If a line has none either,
    the classes are separated, and one case of the mean outcome is spread over the rows
    (Clogg et al., 1991).
    """
    values, index = np.unique(group.prediction, return_inverse=True)
    weight = group.weight / group.weight.sum()
    shares, totals = np.bincount(index, weight), np.bincount(index, weight * group.y)
    mean = float(np.clip(totals.sum(), link.low, link.high))
    limits = _limits(values, link)
    constant = _Spline(link, limits, np.zeros(1))
    if np.isclose(mean, [link.low, link.high], 0, 1e-12).any():
        return SmoothCurve(constant, None, mean, values, shares)

    point = np.arange(len(values)) * min(_MAX_POINTS, len(values)) // len(values)
    mass = np.bincount(point, shares)
    at, y = (np.bincount(point, each) / mass for each in (shares * values, totals))
    centre = link.to_raw(np.array([mean]))[0]
    # With the identity link, neither a shift nor the units of y may cost digits.
    shift, unit = (mean, np.ptp(y) or 1.0) if link.name == "identity" else (0.0, 1.0)
    offset = np.full(len(y), centre - shift)
    raw = link.to_raw(values.clip(*limits))
    n_events = _effective_events(group, link) + 1e-6
    attempts = [(k, 0.0) for k in (5, 4, 3) if n_events >= _EVENTS_FOR_KNOTS[k]]
    for n_knots, prior in [*attempts, (2, 0.0), (2, 1 / (1 + group.effective_cases))]:
        spline = _Spline(link, limits, _knots(raw, shares, n_knots))
        target = (y + prior * (mean - y) - shift) / unit
        found = maximise_likelihood(link, target, mass, offset, spline.design(at))
        if found is not None:
            found = unit * found
            found[0] += centre
            return SmoothCurve(spline, found, mean, values, shares)
    return SmoothCurve(constant, np.array([centre]), mean, values, shares)


def _limits(values: np.ndarray, link: Link) -> tuple[float, float]:
    """Return where to put predictions at an end of the range, which have no link value.

    Each goes halfway to the nearest other prediction, so that it cannot bend the curve.
    """
    inner = values[(values > link.low) & (values < link.high)]
    lowest, highest = inner[[0, -1]] if len(inner) else (0.5, 0.5)
    return (
        max((link.low + lowest) / 2, link.low + EPSILON),
        min((link.high + highest) / 2, link.high - EPSILON),
    )


def _effective_events(group: Group, link: Link) -> float:
    """Return the effective number of cases, or of events or non-events if fewer."""
    ends = [end for end in (link.low, link.high) if np.isfinite(end)]
    parts = [group._replace(weight=group.weight * (group.y - end)) for end in ends]
    return min(each.effective_cases for each in [group, *parts])


def _knots(raw: np.ndarray, shares: np.ndarray, n_knots: int) -> np.ndarray:
    """Return at most ``n_knots`` distinct knots, for ascending values of the link."""
    if np.ptp(raw) <= 1e-12 * np.abs(raw).max():
        return raw[:1]
    if len(raw) <= n_knots:
        return np.unique(raw)
    if n_knots == 2:
        return raw[[0, -1]]
    steps = np.array(_QUANTILES[n_knots])
    knots = np.unique(_quantiles(raw, shares, steps))
    if len(knots) < n_knots:  # many rows share one prediction
        knots = np.unique(_quantiles(raw, np.full(len(raw), 1 / len(raw)), steps))
    return knots


def _quantiles(values: np.ndarray, shares: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the first of the ascending values at which each share is reached."""
    return values[shares.cumsum().searchsorted(steps - 1e-9).clip(max=len(values) - 1)]
