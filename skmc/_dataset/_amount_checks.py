"""Input diagnostics for a y that is read as amounts or rates.

Each returns a message, or None if all is well. ``_diagnostics`` lists them.
"""

import numpy as np

from skmc._binning._counts import NumberCounts
from skmc._dataset._checked_input import CheckedInput
from skmc._utils._arrays import as_numbers
from skmc._utils._messages import short_list

# Numbers that often stand for an unknown value.
MARKERS = (-1, -9, -99, -999, -9999, -99999, -999999)
_HIGH_MARKERS = (999, 9999, 99999, 999999, 9999999)
# A marker lies further from the other values than this many times their range.
_MARKER_DISTANCE = 5
# Means that differ by this factor are in different units.
_UNIT_FACTOR = 10
_MAX_CLASS_IDS = 20
_MANY_OUTCOMES = 20


def labels_read_as_amounts(data: CheckedInput) -> str | None:
    """Detect class ids, or labels with a marker, beside scores like probabilities."""
    summary, wording = data.summary, data.dataset.wording
    labels = summary.labels
    if not isinstance(labels, NumberCounts) or not 3 <= len(labels) <= _MAX_CLASS_IDS:
        return None
    scores = data.spreads[1]
    if scores.low < 0 or scores.high > 1.25:
        return None
    if not np.isfinite(labels.values).all():
        return None
    values = [int(v) if v.is_integer() else v for v in labels.values.tolist()]
    others = [value for value in values if value not in (0, 1)]
    is_other = (labels.values != 0) & (labels.values != 1)
    is_rare = labels.weights @ is_other < 0.01 * labels.weights.sum()
    # Counts go on with 2, 3 or 4, and soft labels are not rare.
    is_apart = others[0] < 0 or others[0] > 4 or (others[0] % 1 and is_rare)
    way_out = f"If it is amounts, {wording.use_amounts}."
    if len(others) == len(values) - 2 and is_apart:
        return (
            f"{wording.y} holds 0 and 1, and also {short_list(others)}, which makes it "
            "amounts. If that marks an unknown outcome or is a total, remove its "
            f"rows. {way_out}"
        )
    if values == list(range(1, len(values) + 1)):
        return (
            f"{wording.y} holds {short_list(values)}, and was read as amounts, but the "
            "predictions look like probabilities. If these are classes, name the one "
            f"predicted. {way_out}"
        )
    return None


def marker_among_amounts(data: CheckedInput) -> str | None:
    """Detect a value such as −999 that stands apart from all other values of y."""
    labels, wording = data.summary.labels, data.dataset.wording
    if not isinstance(labels, NumberCounts) or len(labels) < 3:
        return None
    if not np.isfinite(labels.values[[0, -1]]).all():
        return None
    lowest, second, *_ = labels.values[:2].tolist()
    last_but_one, highest = labels.values[-2:].tolist()
    marker = None
    # −1 is often real, as the return on a loan that is lost.
    if lowest in MARKERS[1:]:
        is_apart = second - lowest > _MARKER_DISTANCE * (highest - second)
        marker = lowest if second >= 0 or is_apart else None
    elif highest in _HIGH_MARKERS:
        is_apart = highest - last_but_one > _MARKER_DISTANCE * (last_but_one - lowest)
        marker = highest if is_apart else None
    if marker is None:
        return None
    return (
        f"{wording.y} has the value {marker:g}, far from all others. If that marks an "
        f"unknown outcome, remove its rows. If it is real, {wording.use_amounts}."
    )


def minus_one_among_counts(data: CheckedInput) -> str | None:
    """Detect −1 among counts whose scores fit only the rows without it."""
    labels, wording = data.summary.labels, data.dataset.wording
    if not isinstance(labels, NumberCounts) or len(labels) < 4:
        return None
    y, score = data.spreads
    if y.low != -1 or y.n_fractions or score.low < 0:
        return None
    share = labels.weights[0] / labels.weights.sum()
    mean_of_others = (y.mean + share) / (1 - share)
    if abs(score.mean - mean_of_others) >= abs(score.mean - y.mean):
        return None
    return (
        f"{wording.y} holds counts, and also -1. If that marks an unknown outcome, "
        f"remove its rows. If it is real, {wording.use_amounts}."
    )


def marker_among_scores(data: CheckedInput) -> str | None:
    """Detect a score such as −999, far outside the range of y."""
    y, score = data.spreads
    reach = y.high - y.low
    if score.low in MARKERS[1:] and score.low < min(y.low - reach, -reach):
        marker = score.low
    elif score.high in _HIGH_MARKERS and score.high > y.high + _MARKER_DISTANCE * reach:
        marker = score.high
    else:
        return None
    wording = data.dataset.wording
    return (
        f"{wording.y_pred} has the value {marker:g}, far outside the range of "
        f"{wording.y}. If that marks an unknown score, remove its rows. If it is real, "
        f"{wording.use_amounts}."
    )


def y_and_score_swapped(data: CheckedInput) -> str | None:
    """Detect labels or counts given as predictions, beside fractions given as y."""
    y, score = data.spreads
    if score.n_fractions or score.low != 0 or score.std <= y.std:
        return None
    if y.low < 0 or y.n_fractions < 0.5 * data.summary.n_weighted:
        return None
    wording = data.dataset.wording
    return (
        f"{wording.y_pred} holds labels or counts, and {wording.y} holds fractions, so "
        "they seem to be in the wrong order: the outcome comes first. If they are "
        f"right, {wording.use_amounts}."
    )


def score_in_another_unit(data: CheckedInput) -> str | None:
    """Detect predictions whose size cannot belong to y, as thousands beside units."""
    if data.summary.n_weighted < _MANY_OUTCOMES:
        return None
    y, score = data.spreads
    if not score.mean or abs(y.mean - score.mean) <= 5 * y.standard_error:
        return None
    is_disjoint = score.low > y.high or score.high < y.low
    is_far = is_disjoint and abs(y.mean - score.mean) > _UNIT_FACTOR * y.std
    if y.low >= 0 and score.mean > score.std / 10:
        is_far |= not 1 / _UNIT_FACTOR < y.mean / score.mean < _UNIT_FACTOR
    if not is_far or not y.std:
        return None
    wording = data.dataset.wording
    is_share = y.low >= 0 and y.high <= 1
    logits = f"If the score holds logits, {wording.use_logit}. " if is_share else ""
    return (
        f"The mean of {wording.y} is {y.mean:.4g}, and that of {wording.y_pred} is "
        f"{score.mean:.4g}, so they seem to differ in unit or scale. Convert one. "
        f"{logits}If the score only ranks rows, {wording.use_rank}. If both are "
        f"right, {wording.use_amounts}."
    )


def counts_given_as_rates(data: CheckedInput) -> str | None:
    """Detect a y of whole numbers that grow with the weights, as rates do not.

    The elasticity, cov(y, w) / var(w) · mean(w) / mean(y), is 1 for counts and 0 for
    rates. It must be above ½, and the correlation 4 standard errors above zero.
    """
    moments, wording = data.summary.moments, data.dataset.wording
    n_rows, n_fractions = moments[0, 0], moments[0, 3]
    if n_fractions or not n_rows or not np.abs(moments).max() < 1e100:
        return None
    _, mean_y, mean_w, _ = mean = moments[0] / n_rows
    cov = moments / n_rows - np.outer(mean, mean)
    var_y, var_w, cov_yw = cov[1, 1], cov[2, 2], cov[1, 2]
    if var_w <= 1e-9 * mean_w**2 or cov_yw * mean_w <= var_w * mean_y / 2:
        return None
    if cov_yw**2 * n_rows <= 16 * var_y * var_w:
        return None
    return (
        f"{wording.y} holds whole numbers that grow with {wording.sample_weight}, as "
        f"counts do with their exposure. With weights, {wording.y} must hold rates. "
        f"Give counts with {wording.exposure} instead. If the weights are no exposure, "
        "give an exposure of 1 too."
    )


def dominant_outlier(data: CheckedInput) -> str | None:
    """Detect one row whose amount is over half of the total of y."""
    y, weight = data.dataset.weighted_y(data.summary)
    y = as_numbers(y, "y")
    totals = y * weight
    largest = totals.argmax()
    if np.count_nonzero(totals) < _MANY_OUTCOMES or y.min() < 0:
        return None
    if weight[largest] >= weight.sum() / _MANY_OUTCOMES:
        return None
    if totals[largest] <= totals.sum() / 2:
        return None
    return (
        f"The largest outcome, {y[largest]:g}, is over half of the total. "
        "Beside such an outlier, few corrections are beyond chance. Cap it."
    )
