"""``Estimand``: all that depends on what is predicted.

Other packages call its methods, in place of testing which one they have. The defaults
here suit the mean of a real-valued y; each subclass overrides what differs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np

from skmc._binning._counts import NumberCounts
from skmc._binning._encoder import ColumnEncoder
from skmc._dataset._checked_input import CheckedInput
from skmc._dataset._dataset import Dataset
from skmc._dataset._diagnostics import Use, run_diagnostics
from skmc._dataset._follow_up import is_structured
from skmc._dataset._logits import check_not_probabilities
from skmc._dataset._partition import Partition, YReader
from skmc._dataset._summary import DatasetSummary
from skmc._estimands._jobs import require_support
from skmc._frames._partitions import Partitions, is_partitioned, map_lazily
from skmc._frames._table import Table
from skmc._inference import Noise, fit_continuous_noise
from skmc._inference._betting import bounded_payoffs
from skmc._segments import AuditRows, BinnedData, ScoreBins
from skmc._utils._arrays import as_numbers, as_vector, refuse_rows
from skmc._utils._messages import Wording
from skmc._utils._models import check_predicts_means, final_model
from skmc.losses import Loss, Tweedie
from skmc.losses._objective import Objective
from skmc.losses._proper import resolve_loss

MONITOR_OUTCOMES = (
    "A monitor takes one kind of outcome for life: two labels (see pos_label), counts "
    "(outcome='count'), or amounts with bounds=(low, high) that no outcome can leave. "
    "Cap amounts that have none, and their predictions. The command's flags are "
    "--positive, --outcome and --bounds. For another kind, start a new monitor."
)
RowLosses = Callable[[AuditRows], np.ndarray]


class Observed(NamedTuple):
    """The numbers whose means an audit compares, of shape (n_outputs, n_rows)."""

    y: np.ndarray
    prediction: np.ndarray
    is_tied: np.ndarray | None = None  # whether y equals its predicted quantile


@dataclass(frozen=True)
class Estimand:
    """A quantity that a model predicts, such as a mean, a risk or a quantile."""

    # The value of ``report.outcome``, and the key in ``_jobs``.
    name: ClassVar[str] = "continuous"
    # The range in which the audited mean lies.
    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    # The loss by which ``compare`` judges, and the link of the calibration slope.
    default_loss: ClassVar[str] = "squared_error"
    link_name: ClassVar[str] = "identity"
    # Whether y has classes or events, and whether weights are exposure, with a unit.
    has_classes: ClassVar[bool] = False
    has_exposure: ClassVar[bool] = False
    # Whether a report has ``measures``, and a net benefit.
    has_measures: ClassVar[bool] = True
    has_net_benefit: ClassVar[bool] = False
    # The steepest global line that a repair may fit to out-of-fold scores.
    max_slope: ClassVar[float] = np.inf
    # Whether a model that is trained for it may give a rank that falls as y rises.
    has_falling_models: ClassVar[bool] = False
    # Whether the columns of a 2d y are several outputs, each with this estimand.
    allows_outputs: ClassVar[bool] = True
    # Whether it reads columns of X that nobody named, so that Dask must load them.
    reads_all_columns: ClassVar[bool] = False
    # The options that cannot be combined with this estimand.
    excluded_options: ClassVar[tuple[str, ...]] = ()

    # Options and jobs

    @property
    def options(self) -> dict[str, float]:
        """The argument of ``audit`` that selects this estimand; a mean has none."""
        return {}

    def require(self, job: str) -> None:
        """Raise an error if this estimand does not support one of ``_jobs.JOBS``."""
        require_support(self.name, job)

    def refuse_options(self, **is_given: bool) -> None:
        """Raise an error for an option that is given, but does not apply."""
        for option in self.excluded_options:
            if is_given.get(option):
                (own,) = self.options
                raise ValueError(f"{option} does not apply with {own}. Leave it out.")

    # Reading the data

    def y_reader(self, job: str) -> YReader:
        """Return the function with which ``Dataset`` reads y for this job."""
        return partial(_read_one_column, job)

    def resolve(
        self, dataset: Dataset, summary: DatasetSummary, is_rank: bool
    ) -> "Estimand":
        """Check the shape of the predictions, and fill in what the data decides."""
        return self

    def _check_n_scores(self, dataset: Dataset, n_columns: int, in_words: str) -> None:
        """Refuse predictions that have another number of columns."""
        if dataset.n_scores != n_columns:
            (option,) = self.options
            raise ValueError(
                f"With {option}, {dataset.wording.y_pred} must have {in_words}; it has "
                f"{dataset.n_scores} column(s)."
            )

    def diagnose(self, data: CheckedInput, uses: list[Use], is_rank: bool) -> None:
        """Run the input diagnostics for ``uses``, and those that this estimand adds."""
        run_diagnostics(data, uses)

    def check_takes_logits(self, dataset: Dataset, summary: DatasetSummary) -> None:
        """Refuse logits, unless y holds classes, events, or shares between 0 and 1.

        If the dataset has its own scores, refuse also those that are probabilities.
        """
        y, wording = summary.labels, dataset.wording
        is_mean = not (self.options or self.has_exposure or dataset.has_exposure)
        is_share = isinstance(y, NumberCounts) and (abs(y.values - 0.5) <= 0.5).all()
        if not (self.has_classes or (is_mean and is_share)):
            raise ValueError(
                "Logits stand for probabilities, of a class or of an event, and here "
                "something else is predicted. For classes, give a column for each. "
                f"Otherwise {wording.drop_logit}, and give predictions in y's units."
            )
        if dataset.n_scores:
            logits = dataset.partitions.map(attrgetter("logits"))
            check_not_probabilities(logits, wording)

    def uses_unless_stated(self, is_rank: bool) -> list[Use]:
        """Return the diagnostics that an audit runs unless ``outcome`` is given."""
        if self.has_classes or self.options:
            return []
        if is_rank:
            return [Use.AMOUNTS]
        return [Use.AMOUNTS, Use.SCORED_AMOUNTS, Use.AUDITED_AMOUNTS]

    def read_scores(
        self, scores: np.ndarray, is_rank: bool, wording: Wording
    ) -> np.ndarray:
        """Check raw predictions, and return a score of shape (n_outputs, n_rows)."""
        if not is_rank:
            self._check_support(scores[0], wording.y_pred)
        return scores

    def _check_support(self, values: np.ndarray, name: str) -> None:
        """Refuse outcomes or predictions outside ``support``."""
        low, high = self.support
        limit = f"leave [{low}, {high}]" if high < np.inf else "be negative"
        advice = f"A {self.name} outcome, and its prediction, cannot {limit}."
        refuse_rows(values, (values < low) | (values > high), name, advice)

    # Models

    def predictions_of(self, model: Any, X: Any) -> tuple[Any, dict[str, Any]]:
        """Return a fitted model's predictions, and the options to audit them with."""
        return call_method(model, "predict", X), {}

    def only_ranks(self, model: Any) -> bool:
        """Tell whether the model's predictions only order the rows."""
        return False

    def check_model(self, model: Any, X: Any, is_rank: bool) -> None:
        """Raise an error unless a fitted model predicts this estimand for X."""
        check_predicts_means(model)

    # Audits

    @property
    def labels(self) -> list[Any]:
        """The class of each output, or [None] where there are no classes."""
        return [None]

    @property
    def units(self) -> str:
        """What a gap is measured in, for the report."""
        return "the units of y"

    def observe(
        self, partition: Partition, score: np.ndarray, wording: Wording
    ) -> Observed:
        """Return the outcome and the prediction of each row, as an audit sums them."""
        y = as_numbers(partition.y, wording.y)
        self._check_support(y, wording.y)
        return Observed(y[None], score)

    def audit_rows(
        self,
        partitions: Partitions,
        encode: Callable[[Partition], AuditRows],
        audited: list[int],
        is_rank: bool,
    ) -> Partitions:
        """Return each partition's ``AuditRows``, with any unobserved outcomes imputed.

        ``audited`` holds the positions in X of the columns in the rows' ``codes``.
        """
        return partitions.map(encode)

    def events(self, rows: AuditRows, partition: Partition) -> np.ndarray | None:
        """Return the events seen in each of ``rows``, or None for amounts."""
        return rows.y[0] * rows.counts_or_ones if self.has_classes else None

    def standard_deviation(self, mean: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Return the standard deviation of y, given its sample mean and deviation."""
        return observed

    def typical_mean(self, observed: float) -> float:
        """Return the mean of y from which the automatic tolerance is worked out."""
        return observed

    def fit_noise(self, data: BinnedData) -> Noise:
        """Return the model of how residuals vary when the predictions are right."""
        return fit_continuous_noise(data)

    def curve_scores(self, bins: ScoreBins, starts: np.ndarray) -> np.ndarray | None:
        """Return the x-axis of a reliability curve; None is the mean prediction."""
        return None

    def notes(self, data: BinnedData) -> list[str]:
        """Return the report's sentences on how y was read."""
        return []

    def check_direction(self, direction: int, wording: Wording) -> None:
        """Raise an error if the way in which y follows the prediction shows a mix-up.

        ``direction`` is 1 if y clearly rises with it, −1 if it falls, and else 0.
        """

    @classmethod
    def describe_gap(cls, is_positive: bool) -> str:
        """Say in words what it means that observed − predicted has this sign."""
        return f"predictions are too {'low' if is_positive else 'high'}"

    # Comparisons

    def rows_to_compare(
        self, rows: Partitions, other: Partitions, dataset: Dataset
    ) -> Partitions:
        """Return one side's ``AuditRows``, in the form that ``row_losses`` reads."""
        return rows

    def row_losses(self, loss: str | Loss, y_std: float) -> RowLosses:
        """Return the function that gives each row's loss. "auto" is the default."""
        resolved = resolve_loss(self.default_loss if loss == "auto" else loss)
        return partial(_losses_of_means, resolved, y_std)

    # Repairs

    def complete_repair_outcomes(
        self,
        y: np.ndarray,
        partition: Partition,
        is_used: np.ndarray,
        encoder: ColumnEncoder,
        codes: np.ndarray,
        scores: np.ndarray,
        is_rank: bool,
    ) -> np.ndarray:
        """Return y, with any unobserved outcomes imputed, or NaN if they cannot be.

        ``is_used`` marks the rows of the partition that the other arrays hold.
        """
        return y

    def complete_repair_partitions(
        self,
        partitions: Partitions,
        encoder: ColumnEncoder,
        read_scores: Callable[[Any, Table], np.ndarray],
        is_rank: bool,
    ) -> tuple[Partitions, int]:
        """Do the work of ``complete_repair_outcomes`` for partitions on Dask.

        Rows that cannot be imputed lose their weight; their number is returned too.
        ``read_scores`` takes a partition's X and its table.
        """
        return partitions, 0

    # The monitor

    def read_batch(
        self, partition: Partition, bounds: tuple[float, float], wording: Wording
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's total and predicted rate. Refuse rows unfit to bet on."""
        y, prediction = as_numbers(partition.y, wording.y), partition.scores[-1]
        advice = f"The bounds are {bounds[0]:g} and {bounds[1]:g}. Cap it there."
        for values, name in (y, wording.y), (prediction, wording.y_pred):
            refuse_rows(values, values != values.clip(*bounds), name, advice)
        return y, prediction

    def implied_variance(
        self, predictions: NumberCounts, n_rows: int, bounds: tuple[float, float]
    ) -> float:
        """Return the variance of y that the predictions allow, before y is known."""
        mean = np.average(predictions.values, weights=predictions.weights)
        return max((mean - bounds[0]) * (bounds[1] - mean), 0)

    def check_inferred_outcome(
        self, y: np.ndarray, expected: np.ndarray, wording: Wording
    ) -> None:
        """Refuse totals that may be of another kind, if the user has named no kind."""

    def dispersion_sums(self, y: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Return the sums over a batch that ``dispersion`` reads."""
        return np.zeros(1)

    def dispersion(self, all_sums: np.ndarray, batch_sums: np.ndarray) -> float:
        """Return the dispersion that bets must allow for. A bounded y needs none."""
        return 1.0

    def bet_unit(self, expected: np.ndarray, bounds: tuple[float, float]) -> Any:
        """Return the size of a typical residual, by which each row's bet is divided."""
        # Amounts that are predicted near a bound mostly vary little, so bet more.
        low, high = bounds
        to_nearest_bound = np.minimum(expected - low, high - expected)
        return np.maximum(2 * to_nearest_bound, 1e-6 * (high - low))

    def payoffs_if_too_high(
        self,
        y: np.ndarray,
        least: np.ndarray,
        unit: Any,
        high: float,
        dispersion: float,
    ) -> np.ndarray:
        """Return the log payoffs of bets that the mean of y is below ``least``."""
        return bounded_payoffs(least - y, high - least, unit)


def _read_one_column(
    job: str, y: Any, n_rows: int, name: str
) -> tuple[np.ndarray, None]:
    """Read a y that has one value for each row, and no times of follow-up."""
    if is_structured(y):
        require_support("survival", job)
        raise ValueError(
            "y holds events and times. Give the horizon of the risk to an audit, or "
            "to MulticalibratedSurvival."
        )
    if getattr(y, "ndim", 1) == 2 and y.shape[1] > 1:
        require_support("multioutput", job)
    return as_vector(y, n_rows, name), None


def _losses_of_means(loss: Loss, y_std: float, rows: AuditRows) -> np.ndarray:
    """Return each row's loss. Under a deviance, a prediction of 0 is raised a bit."""
    objective = Objective(loss, "identity")
    for y in rows.y:
        objective.check_outcomes(y)
    mean = rows.prediction
    if isinstance(loss, Tweedie):
        mean = np.maximum(mean, 1e-9 * y_std + 1e-300)
    return objective.row_losses(rows.y, mean)


class EstimandMixin:
    """Marks skmc's own estimators, which can say what they predict."""

    # Whether the predicting methods take a Dask collection.
    _predicts_on_dask: ClassVar[bool] = False

    @property
    def _estimand(self) -> Estimand:
        raise NotImplementedError

    @property
    def _predicts_rates(self) -> bool:
        """Whether the estimator was fitted with an exposure."""
        return False

    @property
    def _exposure_column(self) -> str | None:
        """The column of X that held that exposure, if one did."""
        return None


def own_estimand(model: Any) -> Estimand | None:
    """Return what a model's last step predicts, if that step is one of skmc's."""
    final = final_model(model)
    return final._estimand if isinstance(final, EstimandMixin) else None


def call_method(model: Any, name: str, X: Any) -> Any:
    """Call a model's predicting method; on Dask, lazily for each partition."""
    method = getattr(model, name)
    if isinstance(model, EstimandMixin):
        takes_dask = model._predicts_on_dask
    else:
        takes_dask = "dask" in type(model).__module__
    if takes_dask or not is_partitioned(X):
        return method(X)
    return call_lazily(method, X)


def call_lazily(function: Callable[[Any], Any], X: Any) -> Any:
    """Return a lazy array of a function's results for each partition of a Dask X."""
    return map_lazily(function, X, np.asarray(function(first_rows(X)))[:0])


def first_rows(X: Any) -> Any:
    """Return one or more rows of a Dask X, in memory."""
    return X.head(1, npartitions=-1) if hasattr(X, "head") else X.blocks[0].compute()
