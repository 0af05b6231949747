"""The public way in to an audit."""

from typing import Any

from skmc.metrics._learned_audit import audit_learned
from skmc.metrics._pieces import Source, read_source
from skmc.metrics._report import AuditReport
from skmc.metrics._sample import Sample
from skmc.metrics._segment_audit import audit_segments
from skmc.metrics._settings import Settings


def audit(
    X: Any,
    y: Any,
    y_pred: Any,
    *,
    subgroups: Any = "auto",
    sample_weight: Any = None,
    groups: Any = None,
    auditors: Any = "segments",
    notion: str = "multicalibration",
    outcome: str = "auto",
    score_scale: str = "outcome",
    classes: Any = None,
    pos_label: Any = None,
    max_depth: int | str = "auto",
    tolerance: float | str = "auto",
    level: float = 0.05,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> AuditReport:
    """Find the groups, and the ranges of scores, in which predictions are off.

    Use rows that the model did not train on.

    Parameters
    ----------
    X : frame or array-like of shape (n_samples, n_features)
        The columns that define groups. They need not be the model's inputs.
    y : array-like of shape (n_samples,)
        The outcomes: labels, soft labels, amounts, or rates.
    y_pred : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted means or probabilities.
    subgroups : "auto" or list of columns, default="auto"
        The columns to look at. "auto" is every usable one, and ``[]`` audits plain
        calibration.
    sample_weight : array-like of shape (n_samples,) or column, default=None
        Survey weights, of which only the ratios matter. For counts, the exposure.
    groups : array-like of shape (n_samples,) or column, default=None
        Ids that mark rows which are not independent, such as one patient's visits.
    auditors : {"segments", "trees", "linear"} or regressor, default="segments"
        "segments" tries every intersection of groups. The others are learned on half
        of the rows and measured on the rest, and give no upper bound.
    notion : {"multicalibration", "multiaccuracy"}, default="multicalibration"
        "multiaccuracy" looks at each group's mean only, not at ranges of scores.
    outcome : {"auto", "binary", "multiclass", "count", "continuous"}, default="auto"
        The noise model. "auto" never picks "count".
    score_scale : {"outcome", "rank"}, default="outcome"
        "rank" maps the score to outcomes over all rows, and so asks whether one
        score means the same in every group.
    classes : list, default=None
        The labels, in the order of the columns of ``y_pred``. None sorts those in y.
    pos_label : label, default=None
        The one class to audit. None is the second of two classes, or all of more.
    max_depth : int or "auto", default="auto"
        The most columns in one intersection. "auto" is 3, or less if that would give
        over 20,000 segments; the report then says what was left out.
    tolerance : float or "auto", default="auto"
        The gap that you can accept. "auto" is a tenth of the standard deviation of y.
    level : float, default=0.05
        The chance of a false alarm that you can accept.
    n_jobs : int, default=None
        The number of threads. None is every core that the process may use.
    random_state : int, RandomState or None, default=None
        Seeds learned auditors. The "segments" audit draws no random numbers.

    Returns
    -------
    report : AuditReport
        The verdict, the violation with its bounds, and a table of segments.

    Examples
    --------
    >>> from skmc import audit
    >>> from skmc.datasets import make_subgroup_gap
    >>> data = make_subgroup_gap(50_000, random_state=0)
    >>> audit(data.data, data.target, data.data["score"]).verdict
    'violated'
    >>> audit(data.data, data.target, data.probability).verdict
    'within_tolerance'
    """
    settings = Settings(
        subgroups,
        auditors,
        notion,
        outcome,
        score_scale,
        classes,
        pos_label,
        max_depth,
        tolerance,
        level,
        n_jobs,
        random_state,
    )
    return run_audit(read_source(X, y, y_pred, sample_weight, groups), settings)


def run_audit(source: Source, settings: Settings) -> AuditReport:
    return audit_sample(source, settings.prepare(source), settings)


def audit_sample(source: Source, sample: Sample, settings: Settings) -> AuditReport:
    if settings.is_learned:
        return audit_learned(source, sample, settings)
    return audit_segments(sample, settings)
