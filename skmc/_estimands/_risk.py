"""The risk of an event by a horizon, from outcomes that may be censored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from skmc._binning._encoder import ColumnEncoder
from skmc._dataset._checked_input import CheckedInput
from skmc._dataset._dataset import Dataset
from skmc._dataset._diagnostics import Use, run_diagnostics
from skmc._dataset._follow_up import FollowUp, read_follow_up
from skmc._dataset._follow_up_checks import event_codes
from skmc._dataset._labels import check_probabilities
from skmc._dataset._partition import Partition, YReader
from skmc._dataset._summary import DatasetSummary
from skmc._estimands._base import (
    Estimand,
    Observed,
    RowLosses,
    call_lazily,
    first_rows,
    own_estimand,
)
from skmc._estimands._censoring import (
    PseudoObservations,
    pseudo_observations,
)
from skmc._estimands._covariates import choose_covariates
from skmc._estimands._imputation import (
    NamedColumns,
    PartitionImputer,
    count_follow_up,
    count_unknown,
    feature_groups,
    fit_on_partitions,
    imputed_audit_rows,
    read_audited,
    read_features,
    sample_with_weight,
)
from skmc._estimands._survival_models import (
    check_reaches_horizon,
    only_ranks_risks,
    risks_of,
)
from skmc._estimands._target import Target
from skmc._frames._partitions import Partitions, is_partitioned
from skmc._frames._table import Table
from skmc._inference import BinaryNoise, CensoredNoise, Noise
from skmc._segments import AuditRows, BinnedData
from skmc._utils._messages import Wording, short_list
from skmc.losses import LogLoss, Loss
from skmc.losses._objective import Objective
from skmc.losses._proper import resolve_dual_form


@dataclass(frozen=True)
class Risk(Estimand):
    """The chance that the event ``pos_label`` has happened by time ``horizon``.

    Censored outcomes are replaced by pseudo-observations; see ``_censoring``.
    """

    horizon: float
    pos_label: Any = None  # None is the event 1

    name = "survival"
    support = (0, 1)
    default_loss = "brier"
    link_name = "logit"
    has_classes = True
    has_net_benefit = True
    has_falling_models = True  # some predict the time of the event
    allows_outputs = False
    reads_all_columns = True  # any of them may drive censoring
    excluded_options = ("outcome", "classes", "exposure", "trials")

    @property
    def options(self) -> dict[str, float]:
        return {"horizon": self.horizon}

    @property
    def event(self) -> int:
        """The code of the event whose risk is predicted."""
        return 1 if self.pos_label is None else int(self.pos_label)

    def y_reader(self, job: str) -> YReader:
        return read_follow_up

    def resolve(
        self, dataset: Dataset, summary: DatasetSummary, is_rank: bool
    ) -> Estimand:
        self._check_n_scores(dataset, 1, "one number a row")
        return self

    def diagnose(self, data: CheckedInput, uses: list[Use], is_rank: bool) -> None:
        self._check_event_occurs(event_codes(data))
        data = replace(data, horizon=self.horizon, pos_label=self.pos_label)
        own = [Use.FOLLOW_UP] if is_rank else [Use.FOLLOW_UP, Use.RISKS]
        run_diagnostics(data, [*uses, *own])

    def _check_event_occurs(self, codes: list[int]) -> None:
        """Refuse a ``pos_label`` that no row has, unless all rows are censored."""
        event = 1 if self.pos_label is None else self.pos_label
        if (event != 0 and event in codes) or (event == 1 and codes == [0]):
            return
        raise ValueError(
            f"No row has the event {event!r}: there are {short_list(codes)}, and 0 is "
            "censoring. Name the event at risk with pos_label."
        )

    def read_scores(
        self, scores: np.ndarray, is_rank: bool, wording: Wording
    ) -> np.ndarray:
        return scores if is_rank else check_probabilities(scores, wording)

    # Models

    def predictions_of(self, model: Any, X: Any) -> tuple[Any, dict[str, Any]]:
        options: dict[str, Any] = {}
        own = own_estimand(model)
        if isinstance(own, Risk):
            if own.horizon != self.horizon:
                raise ValueError(
                    f"The model predicts the risk by time {own.horizon:g}, but "
                    f"horizon={self.horizon:g}. Give both the same one."
                )
            options["pos_label"] = own.pos_label
        if self.only_ranks(model):
            options["score_scale"] = "rank"
        if is_partitioned(X):
            return call_lazily(partial(_risk_array, model, self.horizon), X), options
        return risks_of(model, X, self.horizon), options

    def only_ranks(self, model: Any) -> bool:
        return own_estimand(model) is None and only_ranks_risks(model)

    def check_model(self, model: Any, X: Any, is_rank: bool) -> None:
        if model is not None and not is_rank:
            rows = first_rows(X) if is_partitioned(X) else X
            check_reaches_horizon(model, rows, self.horizon)

    # Audits

    @property
    def labels(self) -> list[Any]:
        return [self.event]

    @property
    def units(self) -> str:
        return f"risk of event {self.event} by time {self.horizon:g}"

    def observe(
        self, partition: Partition, score: np.ndarray, wording: Wording
    ) -> Observed:
        has_event = partition.follow_up.has_event(self.event, self.horizon)
        return Observed(has_event[None].astype(float), score)

    def audit_rows(
        self,
        partitions: Partitions,
        encode: Callable[[Partition], AuditRows],
        audited: list[int],
        is_rank: bool,
    ) -> Partitions:
        impute: Any = partial(self._impute_in_memory, not is_rank)
        if not partitions.in_memory:
            read = partial(read_audited, encode, audited)
            impute = fit_on_partitions(
                partitions, read, self.event, self.horizon, not is_rank
            )
        if impute is None:
            return partitions.map(encode)
        return partitions.map(partial(imputed_audit_rows, encode, audited, impute))

    def _impute_in_memory(
        self, is_risk: bool, partition: Partition, named: NamedColumns
    ) -> PseudoObservations | None:
        """Fit the models on one partition, and impute it; None without censoring."""
        rows, codes, score = named
        follow_up = partition.follow_up.take(rows)
        if not follow_up.is_censored(self.horizon).any():
            return None
        covariates = choose_covariates(partition, rows, codes, self.horizon)
        groups = covariates.codes(partition, rows, codes)
        weight = partition.weight_or_ones[rows]
        return pseudo_observations(
            follow_up, self.event, self.horizon, groups, score, is_risk, weight
        )

    def events(self, rows: AuditRows, partition: Partition) -> np.ndarray:
        return partition.follow_up.has_event(self.event, self.horizon)[
            partition.order()
        ]

    def standard_deviation(self, mean: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(mean * (1 - mean), 0))

    def fit_noise(self, data: BinnedData) -> Noise:
        return CensoredNoise() if data.n_censored else BinaryNoise()

    def notes(self, data: BinnedData) -> list[str]:
        if not data.n_censored:
            return []
        return [
            f"{data.n_censored:,} of {data.n_rows:,} rows were censored before the "
            "horizon. Observed risks allow for that, assuming that the columns of X "
            "and the score explain who was censored."
        ]

    def check_direction(self, direction: int, wording: Wording) -> None:
        if direction < 0:
            raise ValueError(
                f"Events grow rarer as {wording.y_pred} rises. It must be the risk by "
                "the horizon: of a chance of survival, give 1 − survival. If it only "
                f"ranks rows, {wording.use_rank}."
            )

    def rows_to_compare(
        self, rows: Partitions, other: Partitions, dataset: Dataset
    ) -> Partitions:
        # Each side has pseudo-observations of its own, and a pair needs the same.
        return rows.zip(other).map(_with_mean_outcome)

    def row_losses(self, loss: str | Loss, y_std: float) -> RowLosses:
        resolved = resolve_dual_form("squared_error" if loss == "auto" else loss)
        return partial(_losses_linear_in_y, resolved)

    # Repairs

    def target(self, dataset: Dataset, n_outcomes: int) -> Target:
        """Return a repair's first target, as if censoring depended on nothing.

        On Dask, its ``n_outcomes`` outcomes are all the risk in a sample of the rows.
        """
        counts = count_follow_up(dataset.partitions, self.event, self.horizon)
        if dataset.in_memory:
            partition = dataset.rows
        else:
            partition = sample_with_weight(dataset.partitions, counts.n_rows)
        weight, follow_up = partition.weight_or_ones, partition.follow_up
        is_used = weight > 0
        used, no_score = follow_up.take(is_used), np.zeros(is_used.sum())
        found = pseudo_observations(
            used, self.event, self.horizon, [], no_score, False, weight[is_used]
        )
        y = np.zeros(len(weight))
        y[is_used] = self._outcomes(partition, is_used, found)
        if not counts.event_share:
            raise ValueError(
                f"No row has the event {self.event} by horizon={self.horizon:g}. "
                "Give a later one, in the unit of the times."
            )
        if not dataset.in_memory:  # the sample may lack a rare event
            risk = max(np.average(y, weights=weight), counts.event_share)
            follow_up, y = used.take([0] * n_outcomes), np.full(n_outcomes, risk)
        # To a wrapped model of one event, the competing events are censoring.
        for_model = FollowUp(follow_up.event == self.event, follow_up.time)
        return Target(
            for_model.as_records(),
            y[None],
            Objective(LogLoss(), "logit"),
            strata=follow_up.has_event(self.event, self.horizon).astype(int),
            is_imputed=True,
        )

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
        named = NamedColumns(is_used, feature_groups(encoder, codes), scores[0])
        found = self._impute_in_memory(not is_rank, partition, named)
        return self._outcomes(partition, is_used, found)[None]

    def _outcomes(
        self,
        partition: Partition,
        is_used: np.ndarray,
        found: PseudoObservations | None,
    ) -> np.ndarray:
        """Return the used rows' pseudo-observations, or their events if there are none.

        They are NaN in a group whose follow-up ends before the horizon.
        """
        follow_up = partition.follow_up.take(is_used)
        if found is None:
            return follow_up.has_event(self.event, self.horizon).astype(float)
        if found.follow_up @ partition.weight_or_ones[is_used] < 0:
            raise ValueError(
                f"horizon={self.horizon:g} lies past the follow-up of nearly all rows; "
                f"the longest is {follow_up.time.max():g}. Give an earlier one, in the "
                "unit of the times."
            )
        return np.where(found.is_unknown, np.nan, found.y)

    def complete_repair_partitions(
        self,
        partitions: Partitions,
        encoder: ColumnEncoder,
        read_scores: Callable[[Any, Table], np.ndarray],
        is_rank: bool,
    ) -> tuple[Partitions, int]:
        read = partial(read_features, encoder, read_scores)
        impute = fit_on_partitions(
            partitions, read, self.event, self.horizon, not is_rank
        )
        n_unknown = 0
        if impute is not None and impute.imputer.unfollowed.groups:
            n_unknown = partitions.sum(partial(count_unknown, read, impute))
        return partitions.map(partial(self._with_outcomes, read, impute)), n_unknown

    def _with_outcomes(
        self,
        read: Callable[[Partition], NamedColumns],
        impute: PartitionImputer | None,
        partition: Partition,
    ) -> Partition:
        """Return a partition whose y is imputed, and whose unknown rows weigh 0."""
        y = partition.follow_up.has_event(self.event, self.horizon).astype(float)
        weight = partition.weight_or_ones.copy()
        if impute is not None:
            named = read(partition)
            found = impute(partition, named)
            y[named.rows] = found.y
            weight[named.rows] *= ~found.is_unknown
        return replace(partition, y=y, weight=weight)


def _risk_array(model: Any, horizon: float, X: Any) -> np.ndarray:
    """Return a model's risks by the horizon, or its ranks, as an array."""
    return np.asarray(risks_of(model, X, horizon))


def _with_mean_outcome(pair: tuple[AuditRows, AuditRows]) -> AuditRows:
    """Return the first rows, with the mean of both sides' pseudo-observations."""
    first, second = pair
    # An outcome that either side cannot know counts for neither.
    weight = np.minimum(first.weight, second.weight)
    return replace(first, y=(first.y + second.y) / 2, weight=weight)


def _losses_linear_in_y(loss: Loss, rows: AuditRows) -> np.ndarray:
    """Return y·loss(1, p) + (1 − y)·loss(0, p), which holds for pseudo-observations."""
    (y,), (risk,) = rows.y, rows.prediction
    return y * loss(1.0, risk) + (1 - y) * loss(0.0, risk)
