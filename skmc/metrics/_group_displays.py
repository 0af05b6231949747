"""Pictures of chosen groups: reliability, a heat map, and cumulative residuals."""

from typing import Any, Self

import pandas as pd

from skmc._render import _pictures
from skmc._utils._options import check_integer
from skmc.metrics._estimators import Display
from skmc.metrics._views import View


class ReliabilityDisplay(Display):
    """Observed against predicted outcomes for each group of a column, with bands.

    Each of the 12 largest groups gets a panel. True predictions lie on the diagonal.

    Parameters
    ----------
    curves : DataFrame
        One row a point: ``group``, ``predicted``, ``observed``, the band's ``low``
        and ``high``, and the point's ``share`` of all rows. Quantiles and intervals
        also have the ``score``, and are drawn against it.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.
    panels_ : list of matplotlib Axes
        Each group's own axes, which lie within ``ax_``.

    Examples
    --------
    >>> from skmc.datasets import make_subgroup_gap
    >>> from skmc.metrics import ReliabilityDisplay
    >>> X, y = make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> display = ReliabilityDisplay.from_predictions(X, y, X["score"], by="sex")
    >>> list(display.curves["group"].unique())
    ['sex = female', 'sex = male']
    """

    def __init__(self, curves: pd.DataFrame) -> None:
        self.curves = curves

    @classmethod
    def from_predictions(
        cls,
        X: Any,
        y: Any,
        y_pred: Any,
        *,
        by: Any = None,
        n_bins: int = 10,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Draw the curves of some predictions.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The columns that define groups.
        y : array-like of shape (n_samples,)
            The outcomes.
        y_pred : array-like of shape (n_samples,) or (n_samples, n_classes)
            The predictions.
        by : column, default=None
            The column whose groups get a curve each. None is one curve for all rows.
        n_bins : int, default=10
            The most points on a curve. Each has a like share of its group.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            ``level``, ``n_jobs``, and the options of :func:`~skmc.audit` that say how
            to read the rows, such as ``sample_weight``, ``outcome`` and ``horizon``.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        check_integer(n_bins, "n_bins", 1)
        view = View.of(X, y, y_pred, options, subgroups=[] if by is None else [by])
        return cls(view.reliability(n_bins)).plot(ax=ax)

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
        ax, self.panels_ = _pictures.reliability(self.curves, ax)
        return self._drawn_on(ax)


class HeatMapDisplay(Display):
    """The gap in each pair of groups of two columns.

    A frame and a star mark a gap that is beyond chance, after adjusting for all the
    cells. A cell that is too small to judge is grey.

    Parameters
    ----------
    gaps : DataFrame
        Observed minus predicted, with one column's groups down and the other's across.
    significant : DataFrame
        Whether each gap is significant.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skmc.datasets import make_subgroup_gap
    >>> from skmc.metrics import HeatMapDisplay
    >>> X, y = make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> display = HeatMapDisplay.from_predictions(
    ...     X, y, X["score"], by=["sex", "region"]
    ... )
    >>> display.gaps.stack().idxmin()
    ('sex = female', 'region = north')
    """

    def __init__(self, gaps: pd.DataFrame, significant: pd.DataFrame) -> None:
        self.gaps = gaps
        self.significant = significant

    @classmethod
    def from_predictions(
        cls, X: Any, y: Any, y_pred: Any, *, by: Any, ax: Any = None, **options: Any
    ) -> Self:
        """Draw the heat map of some predictions.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The columns that define groups.
        y : array-like of shape (n_samples,)
            The outcomes.
        y_pred : array-like of shape (n_samples,) or (n_samples, n_classes)
            The predictions.
        by : pair of columns
            The columns whose groups go down and across.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            ``level``, ``n_jobs``, and the options of :func:`~skmc.audit` that say how
            to read the rows, such as ``sample_weight``, ``outcome`` and ``horizon``.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        view = View.of(X, y, y_pred, options, subgroups=by)
        gaps, p_values = view.grid()
        return cls(gaps, p_values < view.settings.level).plot(ax=ax)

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
        return self._drawn_on(_pictures.heat_map(self.gaps, self.significant, ax))


class CumulativeResidualDisplay(Display):
    """One segment's residuals, summed from its lowest score to its highest.

    The curve falls where predictions are too high, and rises where they are too low.
    Its range is the segment's violation. The band is where chance alone would keep
    it at any one point; it is not adjusted for having chosen the segment.

    Parameters
    ----------
    segment : str
        The segment's name.
    curve : DataFrame
        By score bin: its highest ``score``, the ``share`` of the segment so far, the
        running ``residual``, and the half-width of the ``band``.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skmc.datasets import make_subgroup_gap
    >>> from skmc.metrics import CumulativeResidualDisplay
    >>> X, y = make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> CumulativeResidualDisplay.from_predictions(X, y, X["score"]).segment
    'sex = female and region = north'
    """

    def __init__(self, segment: str, curve: pd.DataFrame) -> None:
        self.segment = segment
        self.curve = curve

    @classmethod
    def from_predictions(
        cls,
        X: Any,
        y: Any,
        y_pred: Any,
        *,
        segment: str | None = None,
        subgroups: Any = "auto",
        max_depth: int | str = "auto",
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Draw the curve of some predictions.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            The columns that define groups.
        y : array-like of shape (n_samples,)
            The outcomes.
        y_pred : array-like of shape (n_samples,) or (n_samples, n_classes)
            The predictions.
        segment : str, default=None
            A segment's name, as a report gives it. None has the strongest evidence.
        subgroups : "auto" or list of columns, default="auto"
            The columns whose segments there are to choose from.
        max_depth : int or "auto", default="auto"
            The most columns in one segment.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            ``level``, ``n_jobs``, and the options of :func:`~skmc.audit` that say how
            to read the rows, such as ``sample_weight``, ``outcome`` and ``horizon``.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        view = View.of(X, y, y_pred, options, subgroups=subgroups, max_depth=max_depth)
        return cls(*view.cumulative(segment)).plot(ax=ax)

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
        return self._drawn_on(_pictures.cumulative(self.segment, self.curve, ax))
