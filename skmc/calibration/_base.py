"""What the regressor and the classifier share: the steps of fit and predict."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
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
from sklearn.utils.validation import check_is_fitted

from skmc import _data
from skmc._data import Split, Table, brief
from skmc._jit import Threads
from skmc._progress import progress_bar
from skmc._versions import Versioned
from skmc.auditors._families import resolve_family
from skmc.auditors._regressor import seeded_clone
from skmc.calibration._columns import ColumnRoles, assign_roles
from skmc.calibration._history import History
from skmc.calibration._learning import Learned, Rows, Task, with_total_matched
from skmc.calibration._plan import Plan
from skmc.calibration._repair import Repair
from skmc.calibration._sources import (
    ScoreSource,
    is_frozen,
    out_of_fold_scores,
    with_weights,
)
from skmc.calibration._splits import keep_rows, make_splits
from skmc.calibration._targets import Target


class BaseMulticalibrated(
    MetaEstimatorMixin, _data.TableReaderMixin, Versioned, BaseEstimator, ABC
):
    """A wrapped model, or a column of scores, with corrections on top."""

    estimator: Any
    score_column: Any
    score_scale: str
    auditors: Any
    features: Any
    repair_groups: Any
    notion: str
    loss: Any
    handle_unknown: str
    cv: Any
    max_rounds: int
    n_jobs: int | None
    random_state: Any
    verbose: int

    @abstractmethod
    def _read_target(self, y: np.ndarray, weight: np.ndarray) -> Target:
        """Check the outcomes, and the options that depend on the task."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the wrapped model, unless it is frozen, and then its corrections.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            The wrapped model gets it untouched. Corrections read its columns,
            which may hold numbers, strings, dates and missing values. A Dask frame
            needs a frozen model or a score column, and ``y`` on Dask too.
        y : array-like of shape (n_samples,)
            The outcomes.
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter. For counts, give rates as ``y`` and the
            exposure here.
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
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        if _data.is_partitioned(X):
            from skmc.calibration._dask import fit_partitions

            fit_partitions(self, X, y, sample_weight, params, seed)
        else:
            self._fit_in_memory(X, y, sample_weight, params, seed)
        return self

    def _fit_in_memory(
        self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any], seed: int
    ) -> None:
        table = self._read_table(X, reset=True)
        _data.check_not_empty(table.n_rows)
        roles = assign_roles(
            table, self.score_column, self.features, self.repair_groups
        )
        weight = _data.resolve_weights(sample_weight, table.n_rows)
        given_weight = None if sample_weight is None else weight
        target = self._read_target(
            _data.as_target(y, table.n_rows, type(self).__name__), weight
        )
        roles.warn_of_outcome(table, target.labels)
        source = target.score_source(roles.score, weight)
        fit_params, split_params = self._route(params, given_weight, table.n_rows)
        splits = make_splits(
            self.cv, X, target.labels, target.strata, weight, split_params, seed
        )
        usable = self._usable_rows(splits, weight)
        own_splits = keep_rows(splits, usable, self.cv)

        with (
            Threads(self.n_jobs) as threads,
            progress_bar(self.verbose, "Repairing", "step") as bar,
        ):
            features, codes = roles.learn(table, given_weight, threads)
            scores = self._fit_scores(
                X, table, target, source, fit_params, splits, seed
            )
            rows = Rows(codes, scores, target.outcomes, weight).take(usable)
            task = self._task(target, roles, features, seed)
            learned = task.learn(rows, own_splits, threads, bar.update)
        repair = with_total_matched(learned.repair, _data.InMemory(rows), self.n_jobs)
        n_unscored = int((weight > 0).sum() - usable.sum())
        self._keep(task, roles, source, learned, repair, n_unscored)

    def summary(self) -> str:
        """Say what the repair read, tried and changed.

        Returns
        -------
        text : str
            The corrections that were kept, with their held-out loss, and the groups
            whose predictions moved most; or why predictions pass through.
        """
        check_is_fitted(self)
        return str(self._record)

    def _check_options(self) -> None:
        _data.check_option(self.score_scale, "score_scale", ("outcome", "rank"))
        _data.check_option(self.notion, "notion", ("multicalibration", "multiaccuracy"))
        _data.check_option(
            self.handle_unknown, "handle_unknown", ("neutral", "warn", "error")
        )
        _data.check_integer(self.max_rounds, "max_rounds", 0)
        _data.check_verbose(self.verbose)
        _data.check_n_jobs(self.n_jobs)
        resolve_family(self.auditors)
        if isinstance(self.cv, Integral | str | float | None):
            _data.check_integer(self.cv, "cv, unless it is a splitter,", 2)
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
        return self.estimator is not None and not is_frozen(self.estimator)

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
                to_model = with_weights(self.estimator, to_model, weight)
            elif to_model:
                raise ValueError(
                    f"fit got {brief(list(to_model))}, but there is no model to train."
                )
        if to_splitter.get("groups") is not None:
            to_splitter["groups"] = _data.as_vector(
                to_splitter["groups"], n_rows, "groups"
            )
        return to_model, to_splitter

    def _usable_rows(self, splits: list[Split], weight: np.ndarray) -> np.ndarray:
        """Mark the rows with weight that a model can score without training on them."""
        scored = np.full(len(weight), not self._trains_model)
        for train, test in splits:
            scored[test] |= len(train) > 0
        return scored & (weight > 0)

    def _fit_scores(
        self,
        X: Any,
        table: Table,
        target: Target,
        source: ScoreSource,
        params: dict[str, Any],
        splits: list[Split],
        seed: int,
    ) -> np.ndarray:
        """Set ``estimator_``, and return scores that did not see their own outcome."""
        self.estimator_ = self.estimator
        if not self._trains_model:
            return source.read(self.estimator_, X, table)
        scores = out_of_fold_scores(
            self.estimator,
            X,
            target.labels,
            params,
            splits,
            target.classes,
            seed,
            self.n_jobs,
        )
        self.estimator_ = seeded_clone(self.estimator, seed)
        self.estimator_.fit(X, target.labels, **params)
        return scores

    def _task(
        self, target: Target, roles: ColumnRoles, features: _data.Features, seed: int
    ) -> Task:
        plan = Plan(
            resolve_family(self.auditors),
            *roles.among(features),
            reads_score=self.notion == "multicalibration",
            max_rounds=self.max_rounds,
        )
        is_rank = self.score_scale == "rank"
        if target.classes is not None and self.estimator_ is not None:
            is_rank |= _data.class_scorer(self.estimator_)[1]
        return Task(
            target.objective, is_rank, features, plan, target.output_names, seed
        )

    def _keep(
        self,
        task: Task,
        roles: ColumnRoles,
        source: ScoreSource,
        learned: Learned,
        repair: Repair,
        n_unscored: int,
    ) -> None:
        notes = roles.notes(task.features)
        if task.is_rank:
            notes.append("The score was read as a rank, and mapped to outcomes first.")
        if any(len(each.scores) == 1 for each in repair.start.rank_maps):
            notes.append(_data.FALLING_RANK)
        if n_unscored:
            notes.append(
                f"{n_unscored} rows were never held out by cv, so they trained the "
                "wrapped model only."
            )
        if repair.total_factor != 1:
            notes.append(
                f"A last factor of {repair.total_factor:.4f} matches the observed "
                "total."
            )
        columns = [coding.name for coding in task.features.codings]
        self._install(
            source, repair, History(columns, notes, learned.attempts, learned.changes)
        )

    def _install(self, source: ScoreSource, repair: Repair, record: History) -> None:
        """Become fitted, from a fit or from a file."""
        if source.classes is None:
            self.bounds_ = repair.start.objective.low, repair.start.objective.high
        else:
            self.classes_ = source.classes
        self.features_ = list(record.columns)
        self.n_rounds_ = sum(
            a.kept and a.name.startswith("round") for a in record.attempts
        )
        self._source, self._record, self._repair = source, record, repair

    def _inputs(self, X: Any, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores and the binned columns of new rows."""
        _data.check_option(
            self.handle_unknown, "handle_unknown", ("neutral", "warn", "error")
        )
        table, features = self._read_table(X, reset=False), self._repair.features
        _data.check_not_empty(table.n_rows)
        codes = features.encode(table, threads)
        if self.handle_unknown != "neutral":
            features.report_unknown(table, codes, self.handle_unknown)
        return self._source.read(self.estimator_, X, table), codes

    def _predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with Threads(self.n_jobs) as threads:
            return self._repair.predict(*self._inputs(X, threads), threads)

    def _lazily(self, method: str, X: Any, like: np.ndarray) -> Any:
        """Return a Dask array that applies a method to each partition."""
        self._read_table(_data.local_columns(X), reset=False)
        # A copy, so that a later fit cannot change what is yet to be computed.
        return _data.map_lazily(getattr(copy.copy(self), method), X, like)

    def _staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        with Threads(self.n_jobs) as threads:
            yield from self._repair.staged(*self._inputs(X, threads), threads)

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
        has_tags = hasattr(self.estimator, "__sklearn_tags__")
        inner = get_tags(self.estimator).input_tags if has_tags else None
        for name in ("sparse", "allow_nan", "string"):
            setattr(tags.input_tags, name, getattr(inner, name, True))
        return tags
