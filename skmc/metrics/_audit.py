"""``audit``, its report and its display, each of which can make the next."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from skmc._dataset._dataset import Dataset
from skmc._estimands._choice import ESTIMANDS
from skmc._estimands._outputs import SeveralOutputs
from skmc._estimands._sample import Sample
from skmc._render import _html, _pictures, _text
from skmc._render._outputs import joined_text
from skmc._render._result import Result
from skmc._utils._options import check_integer
from skmc._versions import Versioned
from skmc.metrics import _outputs
from skmc.metrics._estimators import Display
from skmc.metrics._examination import Examination, examine
from skmc.metrics._grouped_rows import GroupedRows, keep_rows
from skmc.metrics._learned_audit import audit_family
from skmc.metrics._masks import SegmentMasks
from skmc.metrics._segment_audit import record_fields, report_fields
from skmc.metrics._settings import Settings
from skmc.metrics._tables import page_fields


def audit(
    X: Any,
    y: Any,
    y_pred: Any,
    *,
    subgroups: Any = "auto",
    sample_weight: Any = None,
    exposure: Any = None,
    trials: Any = None,
    groups: Any = None,
    horizon: float | None = None,
    quantile: float | None = None,
    coverage: float | None = None,
    auditors: Any = "segments",
    notion: str = "multicalibration",
    outcome: str = "auto",
    score_scale: str = "outcome",
    classes: Any = None,
    pos_label: Any = None,
    max_depth: int | str = "auto",
    tolerance: float | str = "auto",
    relative_tolerance: float | None = None,
    test_against: str = "zero",
    min_share: float = 0.05,
    level: float = 0.05,
    title: str | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> "AuditReport":
    """Find the groups, and the ranges of scores, in which predictions are off.

    Use rows that the model did not train on.

    Parameters
    ----------
    X : frame or array-like of shape (n_samples, n_features)
        The columns that define groups. They need not be the model's inputs.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The outcomes: labels, soft labels, amounts, or rates; or see ``horizon``.
        Several outputs or labels get one verdict, each judged in its own units.
    y_pred : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted means or probabilities. For several outputs, a column for each,
        or the list of arrays that ``predict_proba`` gives.
    subgroups : "auto" or list of columns, default="auto"
        The columns to look at. "auto" is every usable one, and ``[]`` audits plain
        calibration.
    sample_weight : array-like of shape (n_samples,) or column, default=None
        Survey weights, of which only the ratios matter. For rates, their exposure.
    exposure : array-like of shape (n_samples,) or column, default=None
        With it, y holds counts or totals, and ``y_pred`` and the report hold rates.
    trials : array-like of shape (n_samples,) or column, default=None
        For a table of totals: the number of cases in each row, of which y counts the
        events. The report equals that of the cases, each in a row of its own.
    groups : array-like of shape (n_samples,) or column, default=None
        Ids that mark rows which are not independent, such as one patient's visits.
    horizon : float, default=None
        With it, ``y_pred`` is the risk of an event by this time. y is a structured
        array or two columns: the event, of which 0 is censoring, and its time.
    quantile : float, default=None
        With it, y should be at or under ``y_pred`` in this share of rows.
    coverage : float, default=None
        With it, ``y_pred`` has two columns, and y should lie from the first to the
        second in this share of rows.
    auditors : {"segments", "trees", "linear", "offsets"} or regressor, \
            default="segments"
        "segments" tries every intersection of groups. The others are learned on half
        of the rows and measured on the rest, and give no upper bound.
    notion : {"multicalibration", "multiaccuracy"}, default="multicalibration"
        "multiaccuracy" looks at each group's mean only, not at ranges of scores.
    outcome : {"auto", "binary", "multiclass", "count", "continuous"}, default="auto"
        The noise model. "auto" picks "count" only for counts with ``exposure``.
    score_scale : {"outcome", "logit", "rank"}, default="outcome"
        "logit" audits the expit of one column, or the softmax of several. "rank" maps
        the score to outcomes over all rows, and so asks whether one score means the
        same in every group.
    classes : list, default=None
        The labels, in the order of the columns of ``y_pred``. None sorts those in y,
        unless the columns are named after them.
    pos_label : label, default=None
        The one class to audit. None is the second of two classes, or all of more.
        With ``horizon``, it is the event at risk, and None is 1. Others compete.
    max_depth : int or "auto", default="auto"
        The most columns in one intersection. "auto" is 3, or less if that would give
        over 20,000 segments; the report then says what was left out.
    tolerance : float or "auto", default="auto"
        The gap that you can accept. "auto" is a tenth of the standard deviation of y,
        and at most a quarter of its mean; with exposure, a tenth of the mean rate.
        Observed over expected must then also not be shown to leave 0.8 to 1.25.
    relative_tolerance : float, default=None
        The gap that you can accept, as a share of the mean prediction; for
        probabilities, of the smaller of p and 1 − p. It replaces the automatic
        tolerance. If ``tolerance`` is a number too, the larger gap is accepted.
    test_against : {"zero", "tolerance"}, default="zero"
        With "zero", a segment is violated if its gap is beyond chance and its estimate
        exceeds the tolerance. With "tolerance", it must be shown to exceed it.
    min_share : float, default=0.05
        For a pass, each group with at least this share of the weight must be shown to
        lie within the tolerance. A column's smaller groups are judged together.
    level : float, default=0.05
        The chance of a false alarm that you can accept.
    title : str, default=None
        The heading of the report and its page.
    n_jobs : int, default=None
        The number of threads. None is every core that the process may use.
    random_state : int, RandomState or None, default=None
        Seeds learned auditors. The "segments" audit draws no random numbers.

    Returns
    -------
    report : AuditReport
        The verdict, the violation with its bounds, and a table of segments.

    Notes
    -----
    **Weights.** Rows of weight 0 take no part. Exposure adds evidence, and survey
    weights do not. A table of under 50 rows that expects ten or more events in each
    cannot show its own dispersion, so its counts are taken to be Poisson.

    **Scores.** A rank that falls as y rises is read in reverse. Logits may be infinite.
    Scores that all look like probabilities are refused as logits.

    **Several outputs.** Frames are matched by column name. Any violated output violates
    the verdict, and a pass needs all to pass. A number in ``tolerance`` applies to
    each, so use ``relative_tolerance`` if their units differ. A one-hot y, with
    predictions that sum to 1, is audited as classes.

    **Quantiles and intervals.** Both ends belong to an interval. Rows that tie with the
    prediction count as covered in ``observed``, but ``gap`` is only what remains
    however ties are counted.

    **Limits.** A search of over 1,000,000 segments is refused. A learned auditor
    expands a table of totals, up to five million cases. ``relative_tolerance`` needs a
    y that is never negative.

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
        subgroups=subgroups,
        horizon=horizon,
        quantile=quantile,
        coverage=coverage,
        auditors=auditors,
        notion=notion,
        outcome=outcome,
        score_scale=score_scale,
        classes=classes,
        pos_label=pos_label,
        max_depth=max_depth,
        tolerance=tolerance,
        relative_tolerance=relative_tolerance,
        test_against=test_against,
        min_share=min_share,
        level=level,
        title=title,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    rows = {"sample_weight": sample_weight, "groups": groups, "exposure": exposure}
    outputs, parts = _outputs.read_outputs(
        settings, X, y, y_pred, **rows, trials=trials
    )
    return audit_outputs(outputs, parts, title)


def audit_outputs(
    outputs: SeveralOutputs | None,
    parts: Iterator[tuple[Dataset, Settings]],
    title: str | None,
) -> "AuditReport":
    """Audit what ``read_outputs`` returned: one output, or each of several."""
    parts = ((dataset.with_repeats_as_groups(), own) for dataset, own in parts)
    if outputs is None:
        return run_audit(*next(parts))
    reports, scales = _outputs.for_each_output(outputs, parts, run_audit)
    return AuditReport(**_outputs.joined_fields(outputs, reports, scales, title))


def run_audit(
    dataset: Dataset,
    settings: Settings,
    sample: Sample | None = None,
    found: Examination | None = None,
) -> "AuditReport":
    """Audit a dataset, which may have been prepared and examined already."""
    sample = sample or settings.prepare(dataset)
    regions = None
    if settings.is_learned:
        fields, regions = audit_family(dataset, sample, settings)
        found = examine(sample, replace(settings, auditors="segments", max_depth=1))
    else:
        found = found or examine(sample, settings)
        fields = report_fields(found, settings)
    rows, notes = keep_rows(dataset, found, settings.level)
    fields |= record_fields(dataset, sample, settings)
    fields |= page_fields(found, settings.level)
    fields["_masks"] = SegmentMasks.of(dataset, found, settings.min_share, regions)
    return AuditReport(**fields | {"notes": fields["notes"] + notes}, _rows=rows)


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport(Result, Versioned):
    """The result of :func:`audit`. Print it, plot it, or write it as a page.

    An audit can show that predictions are off. It cannot show that they are fair.

    The report keeps a copy of the outcomes, predictions and groups, from which
    ``measures``, ``net_benefit`` and ``error_rates`` are computed. So its pickle holds
    them, and its page and JSON do not.

    Attributes
    ----------
    violation : float
        The estimate of γ in the units of y: the largest sum of residuals over a
        segment and a range of scores, divided by the weight of all rows.
    lower_bound : float
        A confidence bound on γ from below.
    upper_bound : float or None
        A confidence bound on γ from above; None for learned auditors.
    p_value : float
        For "perfectly multicalibrated", adjusted for all that was searched.
    verdict : {"violated", "within_tolerance", "inconclusive"}
        "violated" if any segment is. "within_tolerance" if none is, and every row of
        ``checks`` is shown to lie within the tolerance.
    segments : DataFrame
        One row for each finding, strongest evidence first. The notes list the columns.
    folded : DataFrame
        The segments that only repeat a finding, which ``same_as`` names.
    tolerance : float
        The absolute gap that was accepted. With several classes, the largest of
        theirs. The column ``tolerance`` has each segment's own.
    level : float
        The chance of a false alarm that was accepted.
    outcome : str
        The noise model: "binary", "multiclass", "count", "continuous", "survival",
        "quantile" or "interval"; "multioutput" if each output has its own.
    classes : list
        The classes that were audited; empty if y has none.
    units : str
        What gaps are measured in.
    searched : str
        What was searched, in words.
    notes : list of str
        What was left out, and what was assumed.
    n_rows : int
        The number of rows with weight.
    n_segments : int
        The number of segments, folded ones included.
    n_unjudged : int
        How many of them are inconclusive.
    smallest_gap : float
        The smallest gap that any segment would have shown 80% of the time. The
        column ``detectable_gap`` has each segment's own.
    expected_calibration_error : float
        The mean absolute gap over at most 15 ranges of the score, for all rows.
        Noise alone keeps it above zero.
    leans_on : Series or None
        For learned auditors: each column's share in the auditor's values.
    by_class : DataFrame or None
        With several classes: each one's most doubtful segment, as in ``segments``.
        The class "predicted class" is the confidence in the likeliest one.
    title : str or None
        The heading.
    columns : list of str
        The columns that defined groups.
    options : dict
        The options of the audit, as plain values.
    version : str or None
        The version of skmc that made the report; None if it did not record it.
    gap_at_most : float or None
        The largest upper bound in ``checks``: the smallest absolute tolerance that
        these rows can show. None for learned auditors.
    rows_needed : int or None
        How many rows like these it takes for true predictions to pass 80% of the time.
        None if no number of rows would do, and for learned auditors.
    checks : DataFrame or None
        What a pass needs: all rows, each third of the scores, each group of at least
        ``min_share``, and each column's smaller groups together. Each has its ``gap``,
        the upper bound ``gap_at_most``, its ``tolerance``, and whether it ``is_shown``.
    small_groups : list of str
        The groups under ``min_share`` that were not shown to lie within the tolerance.
    by_output : dict or None
        With several outputs: each one's report by name, with p-values that allow for
        all. The tables here then name each row's ``output``, and are in its units.
        Single gaps, such as ``violation``, are the largest in standard deviations.

    Notes
    -----
    The columns of ``segments`` are:

    segment, depth
        Its name, and how many columns define it.
    status
        "violated", "within_tolerance" or "inconclusive".
    n, effective_n
        Its rows, and how many independent rows of equal weight they are worth.
    predicted, observed, gap, ratio
        The two means, their difference and their ratio.
    gap_low, gap_high, ratio_low, ratio_high, gap_at_most
        Confidence bounds, which are not adjusted for the search. Among hundreds of
        segments, some exclude zero by chance.
    score_low, score_high, range_n, range_predicted, range_observed, range_gap
        The range of scores that is furthest off, with its rows, means and gap.
    gap_at_least
        A lower bound on the size of that gap, which holds for all segments at once.
    p_value, tolerance, violation
        The segment's own. The p-value is adjusted for the search.
    detectable_gap
        The gap that would be found here 80% of the time.
    shared
        Whether the other rows are off in the same way.
    too_small, short_follow_up, heavy_tail
        Why it is inconclusive: it has too few effective rows or clusters, its follow-up
        ends before the horizon, or it may only lack its rare large values.

    With several classes, ``measures`` and the page's curve are of the confidence in the
    predicted class. Reports of networks, and of ranks of several classes, keep no rows
    and have no measures.

    Examples
    --------
    >>> from skmc import audit
    >>> from skmc.datasets import make_subgroup_gap
    >>> X, y = make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> report = audit(X, y, X["score"])
    >>> report.verdict
    'violated'
    >>> report.segments.loc[0, "segment"]
    'sex = female and region = north'
    """

    violation: float
    lower_bound: float
    upper_bound: float | None
    p_value: float
    verdict: str
    segments: pd.DataFrame
    folded: pd.DataFrame
    tolerance: float
    level: float
    outcome: str
    classes: list[Any]
    units: str
    searched: str
    notes: list[str]
    n_rows: int
    n_segments: int
    n_unjudged: int
    smallest_gap: float
    expected_calibration_error: float
    leans_on: pd.Series | None = None
    # Reliability curves for the page: one frame for each of a few columns.
    _curves: dict[str, pd.DataFrame] = field(default_factory=dict)
    by_class: pd.DataFrame | None = None
    title: str | None = None
    columns: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    version: str | None = None
    _rows: GroupedRows | None = None
    gap_at_most: float | None = None
    rows_needed: int | None = None
    checks: pd.DataFrame | None = None
    small_groups: list[str] = field(default_factory=list)
    # For the page: the binned curve of all rows, and each column's group means.
    _overall_curve: pd.DataFrame | None = None
    _group_means: dict[str, pd.DataFrame] | None = None
    _masks: SegmentMasks | None = None
    by_output: dict[Any, "AuditReport"] | None = None
    _scales: list[float] | None = None  # the standard deviation of each output

    def _upgrade_from_1(self) -> None:
        vars(self).update(columns=[], options={})

    def _upgrade_from_2(self) -> None:
        vars(self).update(small_groups=[], _masks=None, by_output=None, _scales=None)

    def __repr__(self) -> str:
        return joined_text(self, False) if self.by_output else _text.report_text(self)

    def summary(self) -> str:
        """Say in full what the audit searched, found and assumed.

        Returns
        -------
        text : str
            The verdict, the table of the leading segments, the open checks, the
            definitions, γ with its bounds, and every note.
        """
        return joined_text(self, True) if self.by_output else _text.report_summary(self)

    @cached_property
    def measures(self) -> pd.DataFrame:
        """The usual measures of a validation, for "all" and each one-column group.

        The columns are ``n``, ``ratio``, ``intercept`` (with the slope held at 1) and
        ``slope`` on the link's scale, and for risks ``brier`` and ``auc``.
        All but ``n`` have an interval, from ``_low`` to ``_high``. ``events`` and
        ``exposure`` are totals, where the outcome has them. ``ici`` is the mean
        distance between a smooth calibration curve and the diagonal. With several
        classes, they are of the confidence in the predicted class. The table is empty
        for quantiles and intervals, and if the report holds no rows. With several
        outputs, the index is the output and the group.
        """
        if self.by_output:
            return _outputs.table_by_output(self, lambda own: own.measures)
        return pd.DataFrame() if self._rows is None else self._rows.measures()

    def net_benefit(self, thresholds: Any, *, details: bool = False) -> pd.DataFrame:
        """Return the net benefit of treating those whose risk reaches a threshold.

        At the threshold t it is (true positives − false positives · t/(1 − t)) / n.

        Parameters
        ----------
        thresholds : float or array-like of floats
            Risks from 0 up to, but not including, 1.
        details : bool, default=False
            Give each threshold the columns "net_benefit", its interval's "low" and
            "high", and "treat_all": the net benefit of treating everyone.

        Returns
        -------
        net_benefit : DataFrame
            With the index of ``measures``, and a column for each threshold.

        Examples
        --------
        >>> from skmc import audit
        >>> report = audit(None, [0, 0, 1, 1], [0.1, 0.6, 0.7, 0.9])
        >>> report.net_benefit([0.5, 0.8])
             0.5   0.8
        all  0.25  0.25
        """
        if self.by_output:
            return _outputs.table_by_output(
                self, lambda own: own.net_benefit(thresholds, details=details)
            )
        table = self._rows_of_risks("Net benefit").net_benefit(thresholds)
        return table if details else table.xs("net_benefit", axis=1, level=1)

    def error_rates(self, threshold: float) -> pd.DataFrame:
        """Return each group's rates when rows at or above a threshold are selected.

        Parameters
        ----------
        threshold : float
            A risk. With ``score_scale="rank"`` it is a value of your own score; if that
            falls as the risk rises, the rows at or below it are selected.

        Returns
        -------
        error_rates : DataFrame
            With the index of ``measures``. The columns are the share ``selected``,
            ``tpr``, ``fpr``, ``precision`` and ``npv``, each with a Wilson interval
            from ``_low`` to ``_high``.

        Examples
        --------
        >>> from skmc import audit
        >>> report = audit(None, [0, 0, 1, 1], [0.1, 0.6, 0.7, 0.9])
        >>> report.error_rates(0.5)[["selected", "tpr", "fpr"]]
             selected  tpr  fpr
        all      0.75  1.0  0.5
        """
        if self.by_output:
            return _outputs.table_by_output(self, lambda r: r.error_rates(threshold))
        return self._rows_of_risks("error_rates").error_rates(threshold)

    def mask(self, segment: Any, X: Any, *, y_pred: Any = None) -> Any:
        """Mark the rows of any X that belong to a segment.

        Parameters
        ----------
        segment : str, int or Series
            A name from the report's tables, a row of one of them, or an index label of
            ``segments``. For a learned audit, also "too high" or "too low".
        X : frame or array-like of shape (n_samples, n_features)
            Any rows. Frames match by column name, and arrays by position.
        y_pred : array-like, default=None
            These rows' predictions, which only a learned auditor reads. None takes
            them from X, if the audited X held them too. Failing that, the mask is the
            part of X in which the auditor's region is typical.

        Returns
        -------
        mask : ndarray of bool, of shape (n_samples,)
            A lazy Dask array if X is on Dask.

        Examples
        --------
        >>> from skmc import audit
        >>> report = audit(["a", "b"] * 20, [0, 0, 1, 1] * 10, [0.5] * 40)
        >>> report.mask("x0 = b", ["b", "a", "c"])
        array([ True, False, False])
        """
        if self.by_output:
            return _outputs.mask_of_output(self, segment, X, y_pred)
        if self._masks is None:
            raise ValueError(
                "This report does not hold its segments' definitions, as it comes from "
                "an earlier release or a network's fit. Audit again, and use that one."
            )
        return self._masks.mask(self.segments, segment, X, y_pred)

    def _rows_of_risks(self, wanted: str) -> GroupedRows:
        """Return the rows for a measure of decisions, or say why there are none."""
        if not ESTIMANDS[self.outcome].has_net_benefit:
            raise ValueError(
                f"{wanted} needs a binary outcome, and this one is {self.outcome}. "
                "To take one of several classes, audit with pos_label."
            )
        if self._rows is None:
            raise ValueError(
                "This report holds no rows. Call audit to get one that does."
            )
        return self._rows

    def plot(self, *, n_segments: int = 10, ax: Any = None) -> "SegmentDisplay":
        """Draw the leading findings, each against its own tolerance; rates as ratios.

        Parameters
        ----------
        n_segments : int, default=10
            How many to draw.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : SegmentDisplay
            The picture and its numbers.
        """
        return SegmentDisplay(self, n_segments=n_segments).plot(ax=ax)

    def _page(self, whole: bool) -> str:
        render = _html.outputs_page if self.by_output else _html.report_page
        return render(self, whole)


class SegmentDisplay(Display):
    """The segments with the strongest evidence, each with its gap and interval.

    Parameters
    ----------
    report : AuditReport
        The audit to draw.
    n_segments : int, default=10
        How many segments to draw.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skmc.datasets import make_subgroup_gap
    >>> from skmc.metrics import SegmentDisplay
    >>> X, y = make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> SegmentDisplay.from_predictions(X, y, X["score"]).report.verdict
    'violated'
    """

    def __init__(self, report: AuditReport, *, n_segments: int = 10) -> None:
        check_integer(n_segments, "n_segments", 1)
        self.report = report
        self.n_segments = n_segments

    @classmethod
    def from_predictions(
        cls,
        X: Any,
        y: Any,
        y_pred: Any,
        *,
        n_segments: int = 10,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Audit predictions, and draw the result.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The columns that define groups.
        y : array-like of shape (n_samples,)
            The outcomes.
        y_pred : array-like of shape (n_samples,) or (n_samples, n_classes)
            The predictions.
        n_segments : int, default=10
            How many segments to draw.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            The options of :func:`~skmc.audit`.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        return cls(audit(X, y, y_pred, **options), n_segments=n_segments).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        return self._drawn_on(_pictures.segments(self.report, self.n_segments, ax))
