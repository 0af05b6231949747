"""The monitor's options and methods."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from skmc._dataset._checked_input import CheckedInput
from skmc._dataset._dataset import Dataset, are_auto
from skmc._dataset._diagnostics import Use, run_diagnostics
from skmc._estimands._base import Estimand
from skmc._estimands._choice import AMOUNTS, ESTIMANDS
from skmc._frames._partitions import is_partitioned
from skmc._render import _monitoring
from skmc._utils._options import check_integer, check_option, resolve_bounds
from skmc._utils._warnings import warn
from skmc._versions import Versioned
from skmc.metrics._settings import Settings, plain_option
from skmc.monitoring._batches import read_batch, resolve_outcome
from skmc.monitoring._betting_config import BettingConfig
from skmc.monitoring._repeats import Fingerprint
from skmc.monitoring._report import MonitorReport, make_report
from skmc.monitoring._state import State
from skmc.monitoring._warmup import FIRST_ROWS

# Once so many outcomes other than 0 have passed for counts, all later ones do.
_ROWS_TO_TELL_COUNTS = 10


class Monitor(Versioned, BaseEstimator):
    """Add up the evidence, batch by batch, that a model is off in some segment.

    While no segment is off by more than the tolerance, at any value of the prediction,
    the chance of ever raising an alarm is at most ``level``, however often you look.
    Rows must be independent. The monitor keeps sums and hashes, and no rows.

    Parameters
    ----------
    subgroups : "auto" or list of columns, default="auto"
        The columns whose groups are watched. "auto" takes all but ids, dates, and
        copies of y or of the prediction. Numbers are cut into ranges, and cut anew if
        their values move.
    tolerance : "auto" or float, default="auto"
        The gap that is accepted; 0 tests perfect calibration. "auto" is a tenth of the
        standard deviation of y that the predictions so far imply, and less where
        observed over predicted would leave 0.8 to 1.25.
    relative_tolerance : float, default=None
        The accepted gap as a share of the prediction. It replaces "auto"; beside a
        number, the larger of the two holds.
    outcome : {"auto", "binary", "count", "continuous"}, default="auto"
        "auto" is "continuous" with ``bounds``, "count" with an exposure, and else
        "binary". The dispersion of counts is estimated, and allowed for.
    score_scale : {"outcome", "logit"}, default="outcome"
        "logit" reads the predictions as the log-odds of the event.
    pos_label : int, float, bool or str, default=None
        The label whose probability is predicted. Booleans, {0, 1} and {-1, 1} need
        none.
    bounds : (low, high), default=None
        The range that amounts cannot leave. The tighter it is, the sooner a gap shows.
    max_depth : int, default=2
        The most columns in a segment.
    level : float, default=0.05
        The most that the chance of a false alarm may be, over the monitor's life.

    Attributes
    ----------
    alarm_ : bool
        Whether a segment has been shown to be off. Once True, it stays so.
    n_batches_ : int
        How many batches were counted.

    Notes
    -----
    **The first batch** fixes the columns, the kind of outcome, and the use of weights
    and exposure. Until 200 rows have come, only "all rows" is watched.

    **Later batches** can add up to 100 categories to a column; more are pooled. Numbers
    that pile up in one range are cut anew, at most 5 times. The automatic tolerance is
    updated when it is off by a factor of 1.2. New ranges, or a wider tolerance, start
    their evidence afresh. A monitor starts with at most 10,000 segments and grows to
    20,000, at about 4 kB each.

    **Repeated rows** are recognised if their outcomes agree far beyond chance, which
    takes about 30 shared rows, or 5 to 10 shared rare events. Small batches can be
    equal by chance, so label them with ``batch``. The same customers with new outcomes
    are counted.

    **Counts** are assumed to vary no more than negative binomial counts with one shape
    for all rows, and no more than geometric ones. A few very large sample weights delay
    alarms.

    **The command** locks the file ``STATE.lock``, so the state needs a file system with
    locks.

    Examples
    --------
    >>> from skmc import Monitor
    >>> from skmc.datasets import make_subgroup_gap
    >>> monitor = Monitor(["sex", "region"])
    >>> for week in range(12):
    ...     X, y = make_subgroup_gap(2000, return_X_y=True, random_state=week)
    ...     monitor = monitor.update(X, y, X["score"], batch=f"week {week}")
    >>> monitor.alarm_
    True
    >>> monitor.report().segments.loc[0, "segment"]
    'sex = female and region = north'
    """

    _options: dict[str, Any]

    def __init__(
        self,
        subgroups: Any = "auto",
        *,
        tolerance: float | str = "auto",
        relative_tolerance: float | None = None,
        outcome: str = "auto",
        score_scale: str = "outcome",
        pos_label: Any = None,
        bounds: tuple[float, float] | None = None,
        max_depth: int = 2,
        level: float = 0.05,
    ) -> None:
        self.subgroups = subgroups
        self.tolerance = tolerance
        self.relative_tolerance = relative_tolerance
        self.outcome = outcome
        self.score_scale = score_scale
        self.pos_label = pos_label
        self.bounds = bounds
        self.max_depth = max_depth
        self.level = level

    def _upgrade_from_2(self) -> None:
        self.pos_label, self.score_scale = None, "outcome"
        if hasattr(self, "_options"):
            self._options = self._options | {
                "pos_label": None,
                "score_scale": "outcome",
            }

    def update(
        self,
        X: Any,
        y: Any,
        y_pred: Any,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        batch: Any = None,
    ) -> Self:
        """Count one batch of outcomes. If it is refused, the monitor stays as it was.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features), or None
            The columns that define groups. A category that is new is watched too.
        y : array-like of shape (n_samples,)
            The outcomes: two labels, counts, or amounts within the bounds.
        y_pred : array-like of shape (n_samples,)
            The predictions, as they were made before the outcomes were known.
        sample_weight : array-like of shape (n_samples,) or column, default=None
            Survey weights, or the like. Gaps are then weighted means. Each row is one
            observation, whatever its weight.
        exposure : array-like of shape (n_samples,) or column, default=None
            What each count was observed over. Predictions are then rates.
        batch : object, default=None
            A label for the report, such as a date. A batch that is given again, in any
            order, counts once. One that repeats only some earlier rows is refused.

        Returns
        -------
        self : object
            The monitor.
        """
        if any(map(is_partitioned, (X, y, y_pred))):
            raise ValueError("A batch must be in memory. Give each partition in turn.")
        read_y = Estimand().y_reader("monitor")
        dataset = Dataset.of_predictions(
            X,
            y,
            y_pred,
            sample_weight,
            read_y=read_y,
            exposure=exposure,
            are_logits=self.score_scale == "logit",
        )
        self._update(dataset, batch, self.pos_label)
        return self

    def _update(self, dataset: Dataset, label: Any, pos_label: Any) -> None:
        """Count one batch, unless it duplicates an earlier one."""
        state = self._state_for(dataset)
        self._diagnose(dataset, state)
        rules, table = state.rules, dataset.columns
        batch, neg_label = read_batch(
            dataset, rules.estimand, rules.bounds, pos_label, state.neg_label
        )
        if self.outcome == "auto" and state.history.n_nonzero < _ROWS_TO_TELL_COUNTS:
            expected = batch.prediction * batch.exposure
            rules.estimand.check_inferred_outcome(batch.y, expected, dataset.wording)
        label = "" if label is None else str(label).removesuffix(" 00:00:00")
        is_first = not state.n_rows
        if not is_first:
            fingerprint = Fingerprint.of(batch, table, state.hashed_columns)
            if (earlier := state.log.find(fingerprint, label)) is not None:
                name = state.log.name(earlier)
                warn(f"These rows were given before, as {name!r}, and count once.")
                return
        state = state.after(dataset, batch, self.subgroups)
        if is_first:  # which has only now chosen the columns to hash
            fingerprint = Fingerprint.of(batch, table, state.hashed_columns)
        log = state.log.with_batch(label, fingerprint)
        self._install(replace(state, log=log, neg_label=neg_label))

    def _diagnose(self, dataset: Dataset, state: State) -> None:
        """Run the input diagnostics. Columns are checked only as they are chosen."""
        chosen = []
        if are_auto(self.subgroups) and state.n_rows < FIRST_ROWS:
            chosen = dataset.default_columns()
            repeats = dataset.columns_not_to_learn(chosen)
            chosen = [position for position in chosen if position not in repeats]
        checked = CheckedInput(dataset, dataset.summarize([], None), chosen)
        if self.score_scale == "logit":
            state.rules.estimand.check_takes_logits(dataset, checked.summary)
        run_diagnostics(checked, [Use.ROWS])

    def _install(self, state: State) -> None:
        """Set the fitted attributes, from a state that was updated or loaded."""
        self._state, self._options = state, self._plain_params()
        self.alarm_ = bool((state.wealth.alarms >= 0).any())
        self.n_batches_ = state.wealth.n_batches

    def _plain_params(self) -> dict[str, Any]:
        """Return the parameters as plain values, to store and to compare later."""
        return {name: plain_option(value) for name, value in self.get_params().items()}

    def _state_for(self, dataset: Dataset) -> State:
        """Return the current state, or an empty one if this is the first batch.

        Raise a ValueError if the parameters, or the use of an exposure or of weights,
        have changed.
        """
        if not self.__sklearn_is_fitted__():
            rules = self._betting_config(dataset.has_exposure)
            return State.empty(rules, int(self.max_depth), float(self.level), dataset)
        self._check_unchanged()
        state, wording = self._state, dataset.wording
        for name, was_given, is_given in (
            (wording.exposure, state.has_exposure, dataset.has_exposure),
            (wording.sample_weight, state.has_weights, dataset.weight_name is not None),
        ):
            if is_given != was_given:
                raise ValueError(
                    f"Give {name} with every batch or with none. The first came "
                    f"{'with' if was_given else 'without'} it. To change that, start a "
                    "new monitor."
                )
        return state

    def _check_unchanged(self) -> None:
        """Raise an error if a parameter has changed since the first batch.

        To state an outcome that was inferred, or a first ``pos_label`` for text, is no
        change: errors advise both.
        """
        allowed = {"outcome": self._state.rules.outcome}
        if self._options["pos_label"] is None and isinstance(self.pos_label, str):
            allowed["pos_label"] = self.pos_label
        for name, value in self._plain_params().items():
            first = self._options[name]
            if value not in (first, allowed.get(name, first)):
                raise ValueError(
                    f"This monitor began with {name}={first!r}, and its guarantee "
                    f"holds for no other. Start a new one for {value!r}."
                )

    def _betting_config(self, has_exposure: bool) -> BettingConfig:
        """Validate the parameters, and turn them into the settings of the bets."""
        check_option(self.outcome, "outcome", ("auto", "binary", *AMOUNTS))
        check_option(self.score_scale, "score_scale", ("outcome", "logit"))
        check_integer(self.max_depth, "max_depth", 0)
        is_automatic = Settings(
            self.subgroups,
            tolerance=self.tolerance,
            relative_tolerance=self.relative_tolerance,
            level=self.level,
        ).has_automatic_tolerance
        outcome = resolve_outcome(self.outcome, self.bounds, has_exposure)
        if self.pos_label is not None and outcome != "binary":
            raise ValueError(
                f"pos_label is for labels, but the outcome is {outcome!r}. Leave out "
                "either pos_label, or the bounds, exposure and outcome."
            )
        low, high = ESTIMANDS[outcome].support
        if self.bounds is not None:
            low, high = resolve_bounds(self.bounds, np.array([-1]))
            if not np.isfinite(high - low):
                raise ValueError(f"bounds must be two numbers; got {self.bounds!r}.")
        if self.relative_tolerance is not None and low < 0:
            raise ValueError(
                "Amounts may be negative, so a ratio means nothing. Give an absolute "
                "tolerance in place of a relative one."
            )
        absolute = 0.0 if self.tolerance == "auto" else float(self.tolerance)
        relative = float(self.relative_tolerance or 0)
        if absolute >= high - low or relative > 1:
            raise ValueError(
                "That tolerance accepts gaps of any size. It is no percentage: write "
                "5% as 0.05."
            )
        return BettingConfig(outcome, low, high, absolute, relative, is_automatic)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def _fitted_state(self) -> State:
        """Return the state, or raise ``NotFittedError`` before the first batch."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                "This monitor has had no batch yet. Call update first."
            )
        return self._state

    def report(self) -> MonitorReport:
        """Say which segments are off, which way, by how much, and about since when.

        Returns
        -------
        report : MonitorReport
            With the table ``segments``.
        """
        return make_report(self._fitted_state(), dict(self._options))

    def plot(self, ax: Any = None) -> Any:
        """Draw the evidence over time for the worst segments.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ax : matplotlib Axes
            The axes.
        """
        return _monitoring.evidence(self.report(), ax)
