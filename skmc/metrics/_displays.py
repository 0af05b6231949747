"""Pictures of whole reports: the worst segments, and before against after."""

from typing import Any, Self

import numpy as np

from skmc._data import check_integer
from skmc.metrics import _drawing as draw
from skmc.metrics._audit import audit
from skmc.metrics._compare import Comparison, compare
from skmc.metrics._report import AuditReport
from skmc.metrics._scorer import predictions_of

_STYLES = {
    "violated": (draw.RED, "o"),
    "inconclusive": (draw.GREY, "D"),
    "within_tolerance": (draw.BLUE, "s"),
}


class Display:
    """A picture that can be made from an estimator or from its predictions."""

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, **options: Any) -> Self:
        """Draw the picture for a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            A fitted regressor or classifier.
        X : frame or array-like of shape (n_samples, n_features)
            The estimator's input, which also holds the subgroups.
        y : array-like of shape (n_samples,)
            The outcomes.
        **options : dict
            The keywords of ``from_predictions``, such as ``ax``.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        y_pred, options = predictions_of(estimator, X, options)
        return cls.from_predictions(X, y, y_pred, **options)  # type: ignore[attr-defined]

    def _drawn_on(self, ax: Any) -> Self:
        self.ax_, self.figure_ = ax, ax.figure
        return self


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
        self.report, self.n_segments = report, n_segments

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
        report = self.report
        rows = report.segments.head(self.n_segments)
        names = rows["segment"]
        if "class" in rows:
            names = names + " (class " + rows["class"].astype(str) + ")"
        ax = draw.list_axes(ax, list(names), report.tolerance, report.units)
        for status, (colour, marker) in _STYLES.items():
            if len(part := rows[rows["status"] == status]):
                limits = part["gap"], part["gap_low"], part["gap_high"]
                draw.intervals(
                    ax,
                    part.index,
                    *limits,
                    color=colour,
                    marker=marker,
                    label=status.replace("_", " "),
                )
        # A segment can be right on average and wrong at some scores.
        off = rows[(rows["status"] == "violated") & (rows["range_gap"] != rows["gap"])]
        if len(off):
            ax.plot(
                off["range_gap"],
                off.index,
                "x",
                color=draw.RED,
                label="at its worst scores",
            )
        draw.legend(ax, above=True)
        return self._drawn_on(ax)


class ComparisonDisplay(Display):
    """The gaps of the leading segments, before and after a repair.

    Parameters
    ----------
    comparison : Comparison
        The result of :func:`~skmc.compare`.
    n_segments : int, default=10
        How many segments to draw: any that got worse, then the worst before.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skmc.datasets import make_subgroup_gap
    >>> from skmc.metrics import ComparisonDisplay
    >>> data = make_subgroup_gap(20_000, random_state=0)
    >>> X, y = data.data, data.target
    >>> display = ComparisonDisplay.from_predictions(X, y, X["score"], data.probability)
    >>> display.comparison.before.verdict
    'violated'
    """

    def __init__(self, comparison: Comparison, *, n_segments: int = 10) -> None:
        check_integer(n_segments, "n_segments", 1)
        self.comparison, self.n_segments = comparison, n_segments

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, before: Any = None, **options: Any
    ) -> Self:
        """Compare a fitted estimator with an earlier one, and draw the result.

        Parameters
        ----------
        estimator : estimator
            The fitted model after the change.
        X : frame or array-like of shape (n_samples, n_features)
            The estimators' input, which also holds the subgroups.
        y : array-like of shape (n_samples,)
            The outcomes.
        before : estimator, default=None
            The fitted model before it. None is a repaired model's own starting point.
        **options : dict
            The keywords of ``from_predictions``, such as ``ax``.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        new, new_options = predictions_of(estimator, X, options)
        staged = getattr(
            estimator,
            "staged_predict_proba",
            getattr(estimator, "staged_predict", None),
        )
        if before is not None:
            old, old_options = predictions_of(before, X, options)
        elif staged is not None:
            old, old_options = next(staged(X)), new_options
        else:
            raise ValueError(
                f"{type(estimator).__name__} has no stages. Give the earlier model as "
                "before=."
            )
        scales = tuple(
            each.get("score_scale", "outcome") for each in (old_options, new_options)
        )
        options = old_options | new_options | {"score_scale": scales}
        return cls.from_predictions(X, y, old, new, **options)

    @classmethod
    def from_predictions(
        cls,
        X: Any,
        y: Any,
        before: Any,
        after: Any,
        *,
        n_segments: int = 10,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Compare two sets of predictions, and draw the result.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The columns that define groups.
        y : array-like of shape (n_samples,)
            The outcomes.
        before : array-like of shape (n_samples,) or (n_samples, n_classes)
            The first predictions.
        after : array-like of shape (n_samples,) or (n_samples, n_classes)
            The second predictions.
        n_segments : int, default=10
            How many segments to draw.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            The options of :func:`~skmc.compare`.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        return cls(compare(X, y, before, after, **options), n_segments=n_segments).plot(
            ax=ax
        )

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
        result = self.comparison
        if result.segments.empty:
            raise ValueError(
                "Learned auditors have no segments in common. Compare with "
                "auditors='segments'."
            )
        worse = result.segments["segment"].isin(
            result.worsened["segment"].head(self.n_segments // 2)
        )
        rows = result.segments.iloc[
            np.argsort(~worse.to_numpy(), kind="stable")[: self.n_segments]
        ]
        ax = draw.list_axes(
            ax, list(rows["segment"]), result.before.tolerance, result.before.units
        )
        for side, shift, colour, marker in (
            ("before", -0.14, draw.RED, "o"),
            ("after", 0.14, draw.BLUE, "s"),
        ):
            limits = (rows[f"{name}_{side}"] for name in ("gap", "gap_low", "gap_high"))
            draw.intervals(
                ax,
                np.arange(len(rows)) + shift,
                *limits,
                color=colour,
                marker=marker,
                label=side,
            )
        draw.legend(ax, above=True)
        return self._drawn_on(ax)
