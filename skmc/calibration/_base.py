"""What the regressor and the classifier share: the steps of fit and predict."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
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
from sklearn.utils.validation import check_is_fitted

from skmc import _data
from skmc._data import Features, InMemory, Partitions, brief, seeded_clone
from skmc._progress import progress_bar
from skmc._render._repairs import repair_notes
from skmc._threads import Threads
from skmc._versions import Versioned
from skmc.auditors._families import resolve_family
from skmc.calibration._columns import ColumnRoles, assign_roles
from skmc.calibration._learning import Task, with_total_matched
from skmc.calibration._pieces import Survey, read_pieces, survey
from skmc.calibration._plan import Plan
from skmc.calibration._repair import Repair
from skmc.calibration._shards import Dealt, Rows, Shard, deal_at_random, encode
from skmc.calibration._sources import ScoreSource, is_frozen
from skmc.calibration._splits import keep_rows, make_splits
from skmc.calibration._targets import Target
from skmc.calibration._wrapped import out_of_fold_scores, with_weights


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
            self._check_partitioned(params)
        table = self._read_table(_data.local_columns(X), reset=True)
        roles = assign_roles(
            table, self.score_column, self.features, self.repair_groups
        )
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        pieces = read_pieces(
            type(self).__name__, table, **given, groups=params.get("groups")
        )

        with progress_bar(self.verbose, "Repairing", "step") as bar:
            found = survey(pieces, roles.wanted, self.n_jobs)
            target = self._read_target(found.y, found.weight)
            roles.warn_of_outcome(table, target.labels)
            features = roles.make_features(table, found.counts, found.n_rows)
            source = target.score_source(roles.score, found.weight)
            if pieces.in_memory:
                dealt = self._split_by_cv(
                    pieces, found, target, source, features, params, seed
                )
            else:
                self.estimator_ = self.estimator
                rows_of = partial(encode, self.estimator, source, target, features)
                dealt = deal_at_random(
                    pieces, rows_of, found.n_rows, int(self.cv), seed
                )
            task = self._task(target, source, roles, features, seed)
            repair = task.learn(dealt.shards, bar.update)
            repair = with_total_matched(repair, dealt.rows, self.n_jobs)

        left_out = roles.left_out(features)
        notes = repair_notes(repair, left_out, bool(roles.wanted), dealt.n_unscored)
        self._install(replace(repair, history=replace(repair.history, notes=notes)))
        return self

    def summary(self) -> str:
        """Say what the repair read, tried and changed.

        Returns
        -------
        text : str
            The corrections that were kept, with their held-out loss, and the groups
            whose predictions moved most; or why predictions pass through.
        """
        check_is_fitted(self)
        return self._repair.summary()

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
            else:
                _refuse_params(list(to_model))
        if to_splitter.get("groups") is not None:
            to_splitter["groups"] = _data.as_vector(
                to_splitter["groups"], n_rows, "groups"
            )
        return to_model, to_splitter

    def _split_by_cv(
        self,
        pieces: Partitions,
        found: Survey,
        target: Target,
        source: ScoreSource,
        features: Features,
        params: dict[str, Any],
        seed: int,
    ) -> Dealt:
        """Set ``estimator_``. Return one shard, whose scores never saw their own y."""
        piece = _data.only_piece(pieces)
        X, y = piece.X, target.labels
        fit_params, split_params = self._route(params, piece.given_weight, len(y))
        splits = make_splits(
            self.cv, X, y, target.strata, found.weight, split_params, seed
        )
        usable = np.full(len(y), not self._trains_model)
        for train, test in splits:
            usable[test] |= len(train) > 0
        usable &= found.weight > 0
        own_splits = keep_rows(splits, usable, self.cv)
        if self._trains_model:
            scores = out_of_fold_scores(
                self.estimator,
                X,
                y,
                fit_params,
                splits,
                target.classes,
                seed,
                self.n_jobs,
            )
            self.estimator_ = seeded_clone(self.estimator, seed)
            self.estimator_.fit(X, y, **fit_params)
        else:
            self.estimator_ = self.estimator
            scores = source.read(self.estimator, X, piece.table)
        with Threads(self.n_jobs) as threads:
            codes = features.encode(piece.table, threads)
        rows = Rows(codes, scores, target.outcomes, found.weight).take(usable)
        n_unscored = found.n_rows - int(usable.sum())
        return Dealt(InMemory(Shard(rows, own_splits)), InMemory(rows), n_unscored)

    def _check_partitioned(self, params: dict[str, Any]) -> None:
        if self._trains_model or not isinstance(self.cv, Integral):
            raise ValueError(
                "On Dask, fit needs an integer cv, and a score_column or a fitted "
                "model in FrozenEstimator. Train the model first."
            )
        _refuse_params([name for name in params if name != "groups"])

    def _task(
        self,
        target: Target,
        source: ScoreSource,
        roles: ColumnRoles,
        features: Features,
        seed: int,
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
        names = target.output_names
        return Task(
            source, target.objective, is_rank, features, plan, names, seed, self.n_jobs
        )

    def _install(self, repair: Repair) -> None:
        """Become fitted, from a fit or from a file."""
        if repair.source.classes is None:
            self.bounds_ = repair.start.objective.low, repair.start.objective.high
        else:
            self.classes_ = repair.source.classes
        self.features_ = list(repair.history.columns)
        self.n_rounds_ = sum(a.kept and a.is_round for a in repair.history.attempts)
        self._repair = repair

    def _migrate(self, version: int) -> None:
        if version == 1:
            source = self.__dict__.pop("_source", None)
            history = self.__dict__.pop("_record", None)
            if self.__sklearn_is_fitted__():
                self._repair = replace(self._repair, source=source, history=history)

    def _inputs(self, X: Any, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores and the binned columns of new rows."""
        _data.check_option(
            self.handle_unknown, "handle_unknown", ("neutral", "warn", "error")
        )
        table = self._read_table(X, reset=False)
        features = self._repair.features
        _data.check_not_empty(table.n_rows)
        codes = features.encode(table, threads)
        if self.handle_unknown != "neutral":
            features.report_unknown(table, codes, self.handle_unknown)
        return self._repair.source.read(self.estimator_, X, table), codes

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


def _refuse_params(names: list[str]) -> None:
    if names:
        raise ValueError(f"fit got {brief(names)}, but there is no model to train.")
