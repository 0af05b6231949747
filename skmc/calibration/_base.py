"""What every repairing estimator shares: the steps of fit."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.model_selection import GroupKFold
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from skmc._boosting._constraints import Constraints, make_constraints, read_signs
from skmc._boosting._embedding_columns import Embedding
from skmc._boosting._learning import Task
from skmc._boosting._plan import Plan
from skmc._boosting._repair import Repair
from skmc._boosting._shards import (
    RepairRows,
    RowReader,
    Shard,
    ShardedData,
    shard_at_random,
)
from skmc._boosting._sources import ScoreSource, is_frozen, make_score_source, snapshot
from skmc._dataset._checked_input import CheckedInput
from skmc._dataset._cross_validation import restrict_splits, scorable_rows
from skmc._dataset._dataset import INFERRED_GROUPS, REPEATED_OUTCOMES, Dataset
from skmc._dataset._diagnostics import Use
from skmc._dataset._partition import Partition
from skmc._dataset._splits import Split
from skmc._dataset._summary import DatasetSummary
from skmc._dataset._time_columns import time_columns
from skmc._estimands._target import Target
from skmc._frames._partitions import (
    InMemory,
    is_partitioned,
    local_columns,
)
from skmc._frames._table import Table
from skmc._render._repairs import reading_notes
from skmc._utils._arrays import as_vector
from skmc._utils._messages import short_list
from skmc._utils._models import check_can_be_retrained, has_tags, seeded_clone
from skmc._utils._options import (
    check_integer,
    check_n_jobs,
    check_option,
    check_verbose,
)
from skmc._utils._progress import progress_bar
from skmc._utils._threads import Threads
from skmc._versions import Versioned
from skmc.auditors._families import resolve_family
from skmc.calibration._columns import ColumnRoles, assign_roles
from skmc.calibration._id_columns import find_id_columns
from skmc.calibration._predicting import WAYS_WITH_UNKNOWN, PredictingMixin
from skmc.calibration._score_checks import (
    check_amount_scores,
    check_logits,
    check_scores,
    check_target,
)
from skmc.calibration._training_rows import check_not_trained_on
from skmc.calibration._wrapped import (
    ModelArguments,
    is_pairwise,
    out_of_fold_scores,
    with_metadata,
)


class BaseMulticalibrated(
    MetaEstimatorMixin, PredictingMixin, Versioned, BaseEstimator, ABC
):
    """A wrapped model, or a column of scores, with corrections on top."""

    estimator: Any
    score_column: Any
    score_scale: str
    auditors: Any
    features: Any
    repair_groups: Any
    notion: str
    handle_unknown: str
    cv: Any
    max_rounds: int
    monotonic_score: bool
    monotonic_cst: Any
    ensemble: bool
    n_jobs: int | None
    random_state: Any
    verbose: int
    _on_held_out: Any = None  # see ``Task``

    @abstractmethod
    def _read_target(self, y: np.ndarray, weight: np.ndarray, data: Dataset) -> Target:
        """Check y, and choose the loss. On Dask, y holds only its distinct values."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        **params: Any,
    ) -> Self:
        """Fit the wrapped model, unless it is frozen, and then its corrections.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            The wrapped model gets it untouched. Corrections read its columns,
            which may hold numbers, strings, dates and missing values. A Dask frame
            needs a frozen model or a score column, and ``y`` on Dask too.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The outcomes. The regressor takes several outputs, and the classifier
            several labels of 0 or 1. Each gets corrections of its own.
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter.
        exposure : array-like of shape (n_samples,) or column name, default=None
            For the regressor. With it, ``y`` holds counts or totals, and predictions
            are rates. The wrapped model is trained on rates, weighted by exposure.
        **params : dict
            ``groups`` holds ids for the splitter: rows that share one stay on one
            side of each split. The rest goes to the wrapped model's ``fit``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_options()
        self.__dict__.pop("_repair", None)  # a fit that fails leaves no stale repair
        self._read_and_fit(X, y, sample_weight, exposure, params)
        return self

    def _fit_and_hold_out(self, *arguments: Any, **keywords: Any) -> np.ndarray:
        """Fit one output in memory, and return the cross-fitted predictions.

        They have the shape (n_outputs, n_rows), for the rows that have weight.
        """
        found: list[np.ndarray] = []
        self._on_held_out = found.append
        self.fit(*arguments, **keywords)
        del self._on_held_out
        return found[0]

    def _read_and_fit(self, X: Any, y: Any, *arguments: Any) -> None:
        """Fit one output. The ``arguments`` are the rest of ``_read_dataset``'s."""
        self._fit(*self._read_dataset(X, y, *arguments))

    def _read_dataset(
        self, X: Any, y: Any, sample_weight: Any, exposure: Any, params: dict[str, Any]
    ) -> tuple[Dataset, ModelArguments]:
        """Validate the arguments of ``fit``."""
        if is_partitioned(X):
            self._check_can_fit_on_dask(params)
        table = self._read_table(local_columns(X), reset=True)
        roles = self._roles(table)
        for_model = ModelArguments.of(self.estimator, y, exposure, params)
        self._estimand.refuse_options(exposure=exposure is not None)
        reads_all = self.estimator is not None or self._estimand.reads_all_columns
        dataset = Dataset.for_fit(
            type(self).__name__,
            table,
            X,
            for_model.flatten(y),
            sample_weight,
            params.get("groups"),
            read_y=self._estimand.y_reader("repair"),
            exposure=self._resolve_exposure(exposure, for_model),
            needed=None if reads_all else roles.score + roles.wanted,
        )
        if roles.score and isinstance(self.cv, Integral):
            dataset = dataset.with_repeats_as_groups(roles.score[-1])
        is_inferred = dataset.groups_name == INFERRED_GROUPS
        if is_inferred or (isinstance(params.get("groups"), str) and dataset.in_memory):
            params = params | {"groups": dataset.rows.groups}
        return dataset, replace(
            for_model, params=params, lazy_X=X if is_partitioned(X) else None
        )

    def _fit(self, dataset: Dataset, for_model: ModelArguments) -> None:
        """Score the rows, learn the corrections, and set the fitted attributes."""
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        if self._trains_model:
            check_can_be_retrained(self.estimator)
        table = dataset.columns
        roles, signs = self._roles(table), read_signs(table, self.monotonic_cst)

        with progress_bar(self.verbose, "Repairing", "step") as bar:
            summary = dataset.summarize(roles.wanted, self.n_jobs)
            repeats = {p: of for p, of in summary.repeats.items() if p in roles.unnamed}
            roles = roles.without(repeats)
            checked = self._diagnose(dataset, summary, roles)
            y, weight = dataset.weighted_y(summary)
            target = self._read_target(y, weight, dataset)
            check_target(checked, target, weight)
            times = [p for p in time_columns(table, summary) if p not in signs]
            embeddings = roles.embeddings(dataset, summary)
            free = roles.wanted if self.max_rounds else roles.repair_groups
            id_columns = find_id_columns(
                dataset,
                summary,
                [p for p in free if p not in signs and p not in times],
                roles.repair_groups,
                len(target.outcomes),
                self._is_rate_table,
            )
            unbinned = embeddings + [each.position for each in id_columns]
            encoder = roles.make_encoder(
                table, summary, times, unbinned, self._is_rate_table
            )
            summary.columns.clear()  # their counts can take twice the memory of X
            source = replace(
                make_score_source(target, weight, table, roles.score, self._classes),
                is_rate=for_model.has_exposure,
                horizon=self._estimand.options.get("horizon"),
                exposure_column=dataset.exposure_column(),
                are_logits=self._reads_logits,
            )
            reader = RowReader(source, target, encoder, id_columns, embeddings)
            constraints = self._constraints(table, reader, signs)
            if dataset.in_memory:
                data = self._split_by_cv(dataset, reader, for_model, seed)
            else:
                complete, n_unknown = self._complete_on_dask(dataset, reader)
                n_rows = summary.n_weighted - n_unknown
                data = self._split_at_random(complete, reader, n_rows, seed)
                data = data._replace(n_unknown=n_unknown)
            is_rank = self._is_rank(source)
            X = dataset.rows.X if dataset.in_memory else for_model.lazy_X
            self._estimand.check_model(self.estimator_, X, is_rank)
            if source.are_logits:
                check_logits(dataset, source, self.estimator_)
            if self._may_misread_amounts and not self._trains_model and not is_rank:
                check_amount_scores(checked, target, data.rows)
            task = self._task(reader, roles, times, constraints, seed)
            repairs = [each.learn(data, bar.update) for each in self._tasks(task)]

        if not self._trains_model:
            # These checks read the global slope, which a rate table does not have.
            sloped = repairs[-1]
            if self._is_rate_table:
                sloped = self._tasks(task)[-1].learn_line(data)
            check_scores(
                checked, self._estimand, sloped, target, data.rows, self._is_rate_table
            )
            if self.estimator is not None:
                check_not_trained_on(checked, sloped, target, self.estimator, data.rows)
        notes = reading_notes(
            roles.left_out(encoder.positions + unbinned),
            {table.label(at): repeated for at, repeated in repeats.items()},
            bool(roles.wanted),
            data.n_unscored,
            data.n_unknown,
        )
        if dataset.groups_name == INFERRED_GROUPS:
            notes.append(REPEATED_OUTCOMES)
        self._install(*(repair.with_notes(notes) for repair in repairs))

    def _diagnose(
        self, dataset: Dataset, summary: DatasetSummary, roles: ColumnRoles
    ) -> CheckedInput:
        """Run the input diagnostics that need no model, and return what they saw."""
        checked = CheckedInput(
            dataset,
            summary,
            # A wrapped model's own X is the user's choice of columns.
            chosen_columns=roles.unnamed if roles.score else (),
            score_columns=roles.score,
            are_logits=self._reads_logits,
        )
        if self._reads_logits:
            self._estimand.check_takes_logits(dataset, summary)
        uses = [Use.ROWS, Use.AMOUNTS] if self._may_misread_amounts else [Use.ROWS]
        self._estimand.diagnose(checked, uses, self.score_scale == "rank")
        return checked

    @property
    def _reads_logits(self) -> bool:
        """Whether there is a score, and it is given as logits."""
        has_score = self.estimator is not None or self.score_column is not None
        return has_score and self.score_scale == "logit"

    @property
    def _may_misread_amounts(self) -> bool:
        """Whether y holds amounts, and ``bounds`` does not state their range."""
        return False

    def _check_options(self) -> None:
        check_option(self.score_scale, "score_scale", ("outcome", "logit", "rank"))
        check_option(self.notion, "notion", ("multicalibration", "multiaccuracy"))
        check_option(self.handle_unknown, "handle_unknown", WAYS_WITH_UNKNOWN)
        check_integer(self.max_rounds, "max_rounds", 0)
        for name in "monotonic_score", "ensemble":
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False; got {value!r}.")
        check_verbose(self.verbose)
        check_n_jobs(self.n_jobs)
        resolve_family(self.auditors)
        if isinstance(self.cv, Integral | str | float | None):
            check_integer(self.cv, "cv, unless it is a splitter,", 2)
        if self.estimator is not None and self.score_column is not None:
            raise ValueError("Give either estimator or score_column, not both.")
        is_model = hasattr(self.estimator, "fit") and not isinstance(
            self.estimator, type
        )
        if self.estimator is not None and not is_model:
            raise ValueError(
                f"estimator must be a scikit-learn estimator; got {self.estimator!r}."
            )

    @property
    def _trains_model(self) -> bool:
        """Whether there is a wrapped model that ``fit`` must train."""
        return self.estimator is not None and not is_frozen(self.estimator)

    @property
    def _is_rate_table(self) -> bool:
        """Whether the repair is to be one offset for each group, and nothing else."""
        return isinstance(self.auditors, str) and self.auditors == "offsets"

    def _roles(self, table: Table) -> ColumnRoles:
        """Find the score columns, the features and the repair groups in X."""
        # A kernel's columns stand for rows, and so are no features.
        is_kernel = self.features is None and is_pairwise(self.estimator)
        features = [] if is_kernel else self.features
        return assign_roles(table, self.score_column, features, self.repair_groups)

    @property
    def _classes(self) -> Any:
        """The class of each score column, if the user has named them."""
        return None

    def _resolve_exposure(self, exposure: Any, for_model: ModelArguments) -> Any:
        """Return the exposure by which y is divided, or None."""
        if exposure is not None:
            raise ValueError(
                "exposure is for counts and totals. Use MulticalibratedRegressor."
            )
        return for_model.exposure_from_offset(is_log_link=False)

    def _route(
        self, params: dict[str, Any], weight: np.ndarray | None, n_rows: int
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the arguments for the wrapped model's fit, and for the splitter."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=weight, **params)
            to_model = dict(routed["estimator"]["fit"]) if self._trains_model else {}
            to_splitter = dict(routed["splitter"]["split"])
        else:
            to_model = dict(params)
            to_splitter = {"groups": to_model.pop("groups", None)}
            if self._trains_model:
                to_model = with_metadata(
                    self.estimator, to_model, weight, **to_splitter
                )
            else:
                _refuse_params(list(to_model))
        if to_splitter.get("groups") is not None:
            to_splitter["groups"] = as_vector(to_splitter["groups"], n_rows, "groups")
        return to_model, to_splitter

    def _split_by_cv(
        self, dataset: Dataset, reader: RowReader, for_model: ModelArguments, seed: int
    ) -> ShardedData:
        """Fit ``estimator_``, and return rows in memory with out-of-fold scores."""
        source, target, encoder = reader[:3]
        given = dataset.rows
        weight = given.weight_or_ones
        y, model_weight, params = for_model.for_model(given, target)
        fit_params, split_params = self._route(params, model_weight, len(y))
        splits = self._splits(for_model, dataset, reader, split_params, seed)
        usable = weight > 0
        if self._trains_model:
            usable &= scorable_rows(splits, target.strata, len(y), self.cv)
        own_splits = restrict_splits(splits, usable, self.cv)
        self.estimator_, scores = self._model_and_scores(
            for_model, source, given, y, fit_params, splits, seed
        )
        with Threads(self.n_jobs) as threads:
            codes = encoder.encode(given.table, threads)
        ids = reader.ids(given.table)
        rows = RepairRows(codes, scores, target.outcomes, weight, ids).take(usable)
        is_rank = self._is_rank(source)
        outcomes = self._estimand.complete_repair_outcomes(
            rows.y, given, usable, encoder, rows.codes, rows.scores, is_rank
        )
        rows = replace(rows, y=outcomes)
        n_unscored = int((weight > 0).sum() - usable.sum())
        is_known = ~np.isnan(outcomes[0])
        if n_unknown := int((~is_known).sum()):
            rows = rows.take(is_known)
            own_splits = restrict_splits(own_splits, is_known, self.cv)
            usable[usable] = is_known
        embeddings = [Embedding.of(given.table, p, usable) for p in reader.embeddings]
        return ShardedData(
            Shard(rows, own_splits),
            InMemory(rows),
            n_unscored,
            n_unknown,
            embeddings,
        )

    def _complete_on_dask(
        self, dataset: Dataset, reader: RowReader
    ) -> tuple[Dataset, int]:
        """Impute any unobserved outcomes, and count the rows where that fails."""
        partitions, n_unknown = self._estimand.complete_repair_partitions(
            dataset.partitions,
            reader.features,
            partial(reader.source.read, self.estimator),
            reader.source.only_ranks(self.estimator) or self.score_scale == "rank",
        )
        return replace(dataset, partitions=partitions), n_unknown

    def _splits(
        self,
        for_model: ModelArguments,
        dataset: Dataset,
        reader: RowReader,
        split_params: dict[str, Any],
        seed: int,
    ) -> list[Split]:
        """Return the splits of ``cv``. Several outputs share them by ``for_model``."""
        return dataset.split(
            self.cv,
            seed,
            strata=reader.target.strata,
            duplicates=reader.duplicates(dataset.rows, self.estimator is not None),
            split_params=split_params,
        )

    def _model_and_scores(
        self,
        for_model: ModelArguments,
        source: Any,
        rows: Partition,
        y: np.ndarray,
        params: dict[str, Any],
        splits: list[Split],
        seed: int,
    ) -> tuple[Any, np.ndarray]:
        """Return the fitted model, and scores of rows that it was not trained on."""
        if not self._trains_model:
            model = snapshot(self.estimator)
            return model, source.read(self.estimator, rows.X, rows.table)
        scores = out_of_fold_scores(
            self.estimator, rows.X, y, params, splits, source, seed, self.n_jobs
        )
        model = snapshot(seeded_clone(self.estimator, seed))
        model.fit(rows.X, y, **params)
        return model, scores

    def _split_at_random(
        self, dataset: Dataset, reader: RowReader, n_rows: int, seed: int
    ) -> ShardedData:
        """Set ``estimator_``, which is frozen, and bin the rows on Dask."""
        self.estimator_ = snapshot(self.estimator)
        rows_of = partial(reader.encode, self.estimator)
        n_folds = int(self.cv)
        return shard_at_random(dataset.partitions, rows_of, n_rows, n_folds, seed)

    def _check_can_fit_on_dask(self, params: dict[str, Any]) -> None:
        """Refuse the options that need the rows in memory."""
        self._estimand.require("repair on Dask")
        if self._trains_model or not isinstance(self.cv, Integral):
            raise ValueError(
                "On Dask, fit needs an integer cv, and a score_column or a fitted "
                "model in FrozenEstimator. Train the model first."
            )
        _refuse_params([name for name in params if name != "groups"])

    def _constraints(
        self, table: Table, reader: RowReader, signs: dict[int, int]
    ) -> Constraints:
        """Return the monotonic constraints, or refuse them where they cannot hold."""
        source, target, features = reader[:3]
        name = None
        if self.monotonic_score:
            name = "monotonic_score"
        elif signs:
            name = "monotonic_cst"
        if name and len(target.outcomes) > 1:
            raise ValueError(
                f"{name} needs one score, and several classes have one each. Repair "
                "one class against the rest."
            )
        if name and not isinstance(self.auditors, str):
            raise ValueError(
                f"{name} cannot bind your own auditors. Use a built-in family."
            )
        return make_constraints(
            table, features, source.positions, self.monotonic_score, signs
        )

    def _task(
        self,
        reader: RowReader,
        roles: ColumnRoles,
        times: list[int],
        constraints: Constraints,
        seed: int,
    ) -> Task:
        """Collect what the boosting engine needs to learn one repair."""
        source, target, features = reader[:3]
        plan = Plan(
            resolve_family(self.auditors),
            *roles.in_encoder(features),
            time_columns=[i for i, p in enumerate(features.positions) if p in times],
            reads_score=self.notion == "multicalibration" and not self._is_rate_table,
            max_rounds=self.max_rounds,
            constraints=constraints,
            averages=self.ensemble,
            max_slope=self._estimand.max_slope if self._trains_model else np.inf,
        )
        # Out-of-fold scores of a weak model fall, by a leak that new rows lack.
        may_fall = not self._trains_model or self._estimand.has_falling_models
        allow_decreasing = may_fall and not self.monotonic_score
        names = target.output_names
        return Task(
            source,
            target.objective,
            self._is_rank(source),
            allow_decreasing,
            features,
            plan,
            names,
            seed,
            self.n_jobs,
            reader.id_columns,
            self._on_held_out,
        )

    def _tasks(self, task: Task) -> list[Task]:
        """Return a task for each repair to learn: one, or two for an interval."""
        return [task]

    def _is_rank(self, source: ScoreSource) -> bool:
        """Tell whether the scores only order the rows, and need a map to outcomes."""
        return source.only_ranks(self.estimator_) or self.score_scale == "rank"

    def _install(self, repair: Repair, *others: Repair) -> None:
        """Set the fitted attributes, from repairs that were learned or loaded."""
        if repair.source.classes is None:
            self.bounds_ = repair.start.objective.low, repair.start.objective.high
        else:
            self.classes_ = repair.source.classes
        self.features_ = list(repair.history.columns)
        attempts = [a for each in (repair, *others) for a in each.history.attempts]
        self.n_rounds_ = sum(a.kept and a.is_round for a in attempts)
        self._repair = repair

    def _upgrade_from_1(self) -> None:
        self.monotonic_score, self.monotonic_cst, self.ensemble = False, None, True
        source = self.__dict__.pop("_source", None)
        history = self.__dict__.pop("_record", None)
        if self.__sklearn_is_fitted__():
            self._repair = replace(self._repair, source=source, history=history)

    def get_metadata_routing(self) -> MetadataRouter:
        """Say where the arguments of ``fit`` go when metadata routing is on.

        Returns
        -------
        routing : MetadataRouter
            The routes to the wrapped model and to the splitter.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if self._trains_model:
            router.add(
                estimator=self.estimator,
                method_mapping=MethodMapping().add(caller="fit", callee="fit"),
            )
        splitter = self.cv if hasattr(self.cv, "split") else GroupKFold()
        return router.add(
            splitter=splitter,
            method_mapping=MethodMapping().add(caller="fit", callee="split"),
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_repair")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Corrections accept anything, so the wrapped model sets the limits.
        inner = (
            get_tags(self.estimator).input_tags if has_tags(self.estimator) else None
        )
        for name in ("sparse", "allow_nan", "string"):
            setattr(tags.input_tags, name, getattr(inner, name, True))
        tags.input_tags.pairwise = self._trains_model and is_pairwise(self.estimator)
        return tags


def _refuse_params(names: list[str]) -> None:
    """Raise an error for fit parameters that no wrapped model will receive."""
    if names:
        raise ValueError(
            f"fit got {short_list(names)}, but there is no model to train."
        )
