"""The base class of the size-regularised regressor and classifier."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import is_regressor
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from skorch import NeuralNet
from skorch.history import History

from skmc._dataset._partition import Partition, is_column_name
from skmc._dataset._splits import shuffled_units
from skmc._estimands._base import Estimand
from skmc._estimands._outputs import SeveralOutputs, find_outputs
from skmc._render._words import paragraph
from skmc._utils._arrays import as_numbers
from skmc._utils._warnings import warn
from skmc.model_selection import SizePathDisplay
from skmc.model_selection._path import size_path
from skmc.neural_network import _options, _summary
from skmc.neural_network._audit import ClosingAudit, ViolationLimit, has_enough_rows
from skmc.neural_network._auditor import HELD_OUT_SHARE
from skmc.neural_network._devices import prediction_device, resolve_device
from skmc.neural_network._encoding import Encoding, ramp_encoding, standard_encoding
from skmc.neural_network._estimator import BaseNetwork
from skmc.neural_network._graph import EncodedModule, Graph
from skmc.neural_network._heads import Head, JointHead
from skmc.neural_network._inputs import input_values, times_at_fit, with_typical_times
from skmc.neural_network._net import GraphNet, HeadLoss
from skmc.neural_network._options import is_auto
from skmc.neural_network._search import SizeSearch, winner
from skmc.neural_network._splits import (
    FitRows,
    hold_out,
    split_rows,
    split_with_validation,
)
from skmc.neural_network._stack import Architecture
from skmc.neural_network._summary import Precision
from skmc.neural_network._training import Problem

# The fraction of audited rows that alpha="auto" assumes if there is no audit.
_USUAL_AUDIT_SHARE = 0.1
# The network that finds the typical time for the later dates of X_val.
_SMALL = Architecture((16,))


class BaseSizeRegularizedMLP(BaseNetwork, ABC):
    """The ReLU network with the least held-out loss + α·n/k."""

    # Groups that are routed to a splitter are no error here, and come only on request.
    __metadata_request__fit: ClassVar = {"groups": False}

    alpha: Any
    k: int
    encoding: str
    sizes: Any
    grow: bool
    n_layers: int | str
    learning_rate: float
    validation_fraction: float | str
    audit_fraction: float
    optimizer: Any
    device: str
    random_state: Any
    _precision: Precision | None
    _limit: ViolationLimit | None
    epsilon_: float | None
    gamma_: Any

    @abstractmethod
    def _check_options(self, has_exposure: bool) -> None:
        """Validate what only the regressor or the classifier takes."""

    @abstractmethod
    def _read_target(self, rows: Partition) -> tuple[np.ndarray, Head]:
        """Return y as an array of shape (n_samples, n_outputs), and the output head."""

    @abstractmethod
    def _targets_of(self, y: np.ndarray) -> np.ndarray:
        """Check the y of other rows, and return it in the form of ``_read_target``."""

    @abstractmethod
    def _audit_options(self) -> dict[str, Any]:
        """Return the arguments of ``audit`` that say what y is."""

    @abstractmethod
    def _output_head(self, rows: Partition) -> Head:
        """Return the head of one of several outputs, from the rows with its y."""

    @abstractmethod
    def _describe_outputs(self, head: JointHead) -> None:
        """Set the fitted attributes that describe several outputs."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        exposure: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train the candidate sizes, grow the winner, and audit the result.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, n_features)
            Numbers on any scale, strings, categories, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The outcomes. Several outputs are each standardised on their own, and share
            the hidden nodes. The classifier takes several labels of 0 or 1.
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter.
        groups : array-like of shape (n_samples,), default=None
            Ids, such as a patient's. Rows that share one are trained on, held out or
            audited together, and count as one in every standard error.
        exposure : array-like of shape (n_samples,) or column name, default=None
            For the regressor. With it, ``y`` holds counts or totals, and predictions
            are rates. Its column is no feature. With ``X_val``, it must be a column.
        X_val : frame, array-like or sparse matrix, default=None
            Rows with the columns of X, such as the latest ones. Candidates are stopped
            and chosen on these, in place of folds of X, and never train on them.
        y_val : array-like of shape (n_val,), default=None
            Their outcomes.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights. None takes the column that ``sample_weight`` names, if any.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.__dict__.pop("_candidates", None)  # a fit that fails leaves no network
        _options.check_options(self)
        self._check_options(exposure is not None)
        device = resolve_device(self.device)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        rng = np.random.default_rng(seed)
        read = partial(
            self._read_dataset,
            X,
            sample_weight=sample_weight,
            groups=groups,
            exposure=exposure,
        )
        if outputs := find_outputs(y, Estimand()):
            given, targets, head = self._read_outputs(outputs, y, read)
        else:
            given = read(y)
            targets, head = self._read_target(given)
        self._set_head(head)
        rows = FitRows.of(given, self._inputs.read(X, given.table), targets)
        units = shuffled_units(rows.weight, rows.groups, rng)
        audit_share = 0 if self.auditor_size_ is None else self.audit_fraction
        if X_val is None and y_val is None and sample_weight_val is None:
            folds, audit_rows = split_rows(
                *units, self.validation_fraction, audit_share
            )
        else:
            if sample_weight_val is None and is_column_name(sample_weight):
                sample_weight_val = sample_weight
            other = self._validation_rows(rows, X_val, y_val, sample_weight_val, rng)
            held_out = len(rows.y) + np.flatnonzero(other.weight)
            folds, audit_rows = split_with_validation(*units, held_out, audit_share)
            rows = rows.followed_by(other)
        X, weight = rows.X, rows.weight
        self._encoding = self._fit_encoding(X, folds.learned_from)
        problem = Problem(
            X, rows.targets, weight, self._encoding, folds, head, device, rows.exposure
        )

        search = self._search(problem, len(audit_rows), rng)
        self._audit(search, rows, audit_rows, int(rng.integers(2**31)))
        self._candidates = search.candidates
        self._choose()
        # "standard" is for trends that go on. X_val may have fixed the typical times.
        if self.encoding != "standard" and not self._inputs.later:
            n_own = len(given.y)
            self._inputs = with_typical_times(
                self._inputs, X[:n_own], weight[:n_own], self._evaluate, rng
            )
        return self

    def _read_outputs(
        self, outputs: SeveralOutputs, y: Any, read: Callable[[Any], Partition]
    ) -> tuple[Partition, np.ndarray, Head]:
        """Return the rows of a fit with several outputs, their targets and head."""
        given, parts = self._read_each_output(outputs, y, read, self._output_head)
        dtype = given.totals.dtype.name
        head = JointHead(len(parts), names=outputs.names, parts=parts, dtype=dtype)
        self._describe_outputs(head)
        return given, given.y.astype(float), head

    def _read_each_output(
        self,
        outputs: SeveralOutputs,
        y: Any,
        read: Callable[[Any], Partition],
        check: Callable[[Partition], Any],
    ) -> tuple[Partition, tuple[Any, ...]]:
        """Read the rows with each column of y, and pass them to ``check``.

        Return the rows with a y of shape (n_rows, n_outputs), and what ``check`` gave.
        """
        columns = outputs.split(y, "y") if is_regressor(self) else outputs.indicators(y)
        found = []
        for output, column in enumerate(columns):
            with outputs.naming(output):
                rows = read(column)
                found.append((rows.y, rows.totals, check(rows)))
        rates, totals, results = zip(*found, strict=True)
        rows = replace(rows, y=np.column_stack(rates), totals=np.column_stack(totals))
        return rows, results

    def _read_other_rows(
        self, X: Any, y: Any, weight: Any
    ) -> tuple[Partition, np.ndarray]:
        """Validate rows that fit did not read, and return them with their targets."""
        if not isinstance(self._head, JointHead):
            given = self._read_validation(X, y, weight)
            return given, self._targets_of(given.y)
        given, targets = self._read_each_output(
            SeveralOutputs(self._head.names),
            y,
            partial(self._read_validation, X, sample_weight=weight),
            lambda rows: as_numbers(rows.y, "y"),
        )
        return given, np.column_stack(targets)

    @property
    def _several(self) -> SeveralOutputs | None:
        """The outputs of a fitted network, if y had several."""
        head = self._head
        return SeveralOutputs(head.names) if isinstance(head, JointHead) else None

    def _validation_rows(
        self, own: FitRows, X: Any, y: Any, weight: Any, rng: np.random.Generator
    ) -> FitRows:
        """Read ``X_val``, ``y_val`` and their weights as ``predict`` will read rows."""
        if X is None or y is None:
            raise ValueError(
                "X_val and y_val go together, and sample_weight_val needs both."
            )
        try:
            given, targets = self._read_other_rows(X, y, weight)
            matrix = self._inputs.read(X, given.table)
        except ValueError as error:
            error.add_note("This is about X_val, y_val or sample_weight_val.")
            raise
        if self.encoding != "standard" and any(
            (input_values(matrix, index) > times.max()).any()
            for index, _, times in times_at_fit(self._inputs, own.X, own.weight)
        ):
            self._fix_typical_times(own, rng)
            matrix = self._inputs.read(X, given.table)
        return FitRows.of(given, matrix, targets)

    def _fix_typical_times(self, rows: FitRows, rng: np.random.Generator) -> None:
        """Decide how later times are read, from one small network of these rows.

        ``X_val`` must be read before any candidate is trained. ``predict`` keeps the
        same times, so the held-out loss is that of its predictions.
        """
        folds = hold_out(*shuffled_units(rows.weight, rows.groups, rng), HELD_OUT_SHARE)
        encoding = self._fit_encoding(rows.X, folds.rows)
        device = resolve_device(self.device)
        problem = Problem(
            rows.X, rows.targets, rows.weight, encoding, folds, self._head, device
        )
        trainer = replace(_options.make_trainer(self), callbacks=None, verbose=0)
        (small,) = trainer.train(problem, [_SMALL], 0.0, int(rng.integers(2**31)))
        output = small.hidden.reading(small.hidden.outputs, small.weight, small.bias)
        graph = self._head.finish(small.hidden, output)
        evaluate = partial(graph.evaluate, encoding, device=prediction_device(device))
        self._inputs = with_typical_times(
            self._inputs, rows.X, rows.weight, evaluate, rng
        )

    def with_alpha(self, alpha: float | str) -> Self:
        """Return a copy that picks again from the same path, without training.

        Parameters
        ----------
        alpha : float or "auto"
            The new α. A much smaller one might have led the search to larger sizes.

        Returns
        -------
        model : object
            The copy. If it picks another network, its ``audit_`` is None, and its
            ``epsilon_`` allows for any rise in the held-out loss.
        """
        check_is_fitted(self)
        _options.check_alpha(alpha)
        other = copy.copy(self).set_params(alpha=alpha)
        other._choose()
        if other._winner != self._winner:
            other.audit_ = None
        return other

    def summary(self) -> str:
        """Say which size won, what ``gamma_`` rests on, and what lowers it.

        Returns
        -------
        text : str
            A few sentences. Each ± is a 95% interval that does not allow for the
            choice among candidates. The search for groups reads the rows that chose
            the size, and also those that ``audit_fraction`` set aside.
        """
        check_is_fitted(self)
        precision = self._precision
        lines = [
            *_summary.describe_choice(self.path_, self._winner, self._head, precision),
            *_summary.describe_gamma(
                self.gamma_, self.alpha_, self.epsilon_, self._limit, self._head
            ),
            *_summary.describe_columns(self._inputs),
        ]
        return "\n".join(paragraph(line) for line in lines)

    def plot_path(
        self, ax: Any = None, *, X: Any = None, y: Any = None, sample_weight: Any = None
    ) -> SizePathDisplay:
        """Draw the loss, the penalty and their sum against n, and mark the winner.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        X : frame, array-like or sparse matrix, default=None
            Rows that fit did not see. With them, each candidate is audited, and its
            violation is drawn too. An exposure must be a column.
        y : array-like of shape (n_samples,), default=None
            Their outcomes.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        display : SizePathDisplay
            The picture. Its ``path`` then has the columns ``violation`` and
            ``lower_bound``.
        """
        check_is_fitted(self)
        path = self.path_
        if X is not None or y is not None or sample_weight is not None:
            if self.auditor_size_ is None:
                raise ValueError("No auditor suits this loss. Leave out X and y.")
            given, targets = self._read_other_rows(X, y, sample_weight)
            rows = FitRows.of(given, self._inputs.read(X, given.table), targets)
            audit = self._closing_audit(prediction_device(self.device))
            path = path.assign(
                **audit.of_graphs([c.graph for c in self._candidates], rows)
            )
        return SizePathDisplay(path).plot(ax=ax)

    def to_graph(self) -> dict[str, Any]:
        """Write the chosen network out as a plain graph, for use without torch.

        Returns
        -------
        graph : dict
            Values are numbered: ``n_inputs`` unscaled inputs, then the ``nodes``.
            A node has ``inputs`` (numbers of earlier values), their ``weights``, a
            ``bias``, and whether ``relu`` follows. The first ``n_encoding_nodes``
            are the encoding, and do not count in ``n_nodes_``. ``outputs`` numbers
            the prediction, the margin, or the logits. The ``link`` says what turns
            them into predictions: "identity", "log" (take exp), "logit" or "softmax".
            If ``rounds``, the prediction is then the nearest whole number.

            If X held numbers with none missing, the inputs are its columns. In any
            case ``inputs`` gives the ``column`` and the ``kind`` of each: "number",
            "date" (seconds since 1970, UTC) or "duration" (seconds), with the
            ``fill`` for a missing value and, for time, ``later``, which replaces
            any above ``last``; "missing", which is 1 for a missing value; "vector",
            the number at ``index`` in an embedding, with its ``fill``; or
            "levels", which is 1 for any of its ``levels``. A None among those stands
            for every category that no input lists.
        """
        check_is_fitted(self)
        return self._graph.as_plain(self._encoding) | {
            "inputs": self._inputs.describe(),
            "link": self._head.link_name,
            "rounds": self._head.objective.rounds,
        }

    @property
    def net_(self) -> NeuralNet:
        """The chosen network as a skorch net on the CPU, with its training history."""
        check_is_fitted(self)
        net = GraphNet(
            EncodedModule(self._encoding, self._graph),
            HeadLoss(self._head) if is_regressor(self) else torch.nn.MSELoss,
            optimizer=self.optimizer or torch.optim.AdamW,
            lr=self.learning_rate,
            verbose=0,
        ).initialize()
        net.history = History(self._candidates[self._winner].history)
        net.inputs_, net.names_ = self._inputs, self._names
        net.classifier_head_ = self._head if hasattr(self, "predict_proba") else None
        return net

    def _set_head(self, head: Head) -> None:
        """Store the output head, and set ``auditor_size_`` from it and ``k``.

        The size is None for a head that is neither grown nor audited.
        """
        if problem := _options.size_error_message(self, head):
            raise ValueError(problem)
        self._head = head
        self.auditor_size_ = self.k - head.nodes_to_compose if head.is_audited else None

    def _fit_encoding(self, X: Any, rows: np.ndarray) -> Encoding:
        """Fit the input encoding, standardisation or ramps, on the given rows of X."""
        if self.encoding == "standard":
            return standard_encoding(X, rows)
        return ramp_encoding(X, rows, len(self._inputs.kinds))

    def _search(
        self, problem: Problem, n_audited: int, rng: np.random.Generator
    ) -> SizeSearch:
        """Train networks of several sizes, and return the search that holds them.

        Also set ``_precision``, which holds the uncertainty of their held-out losses.
        """
        price = 0.0 if is_auto(self.alpha) else self.alpha / self.k
        trainer = _options.make_trainer(self)
        search = SizeSearch(problem, trainer, self.n_layers, price, rng)
        if is_auto(self.sizes):
            search.try_first_sizes()
        else:
            search.try_sizes(sorted({int(size) for size in self.sizes}))
        folds = problem.folds
        n_rows = len(folds.rows) + n_audited
        least_alpha = search.least_alpha(n_audited or _USUAL_AUDIT_SHARE * n_rows)
        search.price = price or least_alpha / self.k
        if is_auto(self.sizes):
            search.try_larger_sizes()
            search.try_other_seeds()
            search.try_averages()
        elif search.larger_may_pay():
            warn(
                f"The largest of sizes, {max(self.sizes)}, won, so a larger network "
                "may be better. Add sizes, or use sizes='auto'.",
            )
        if self.grow and self.auditor_size_ is not None:
            search.grow(self.auditor_size_)
        self._precision = Precision(
            search.loss_covariance(),
            len(folds.held_out),
            folds.n_folds,
            n_rows,
            least_alpha,
        )
        return search

    def _audit(
        self, search: SizeSearch, rows: FitRows, reserved: np.ndarray, seed: int
    ) -> None:
        """Audit the winner, and set ``audit_`` and the limit on its violation.

        The audit reads the ``reserved`` rows, and the held-out rows, each as predicted
        by the copy that did not train on it.
        """
        self.audit_ = self._limit = None
        problem, has_gamma = search.problem, self._head.gamma(1.0) is not None
        is_reported = self.auditor_size_ is not None and len(reserved) > 0
        audited = rows.take(np.append(reserved, problem.folds.held_out))
        if not (is_reported or has_gamma) or not has_enough_rows(audited):
            return
        index = winner(search.candidates, self._resolved_alpha / self.k)
        best, outputs = search.candidates[index], search.held_out[index]
        if len(reserved):
            device = prediction_device(problem.device)
            own = best.graph.evaluate(self._encoding, rows.X, device, reserved)
            outputs = np.vstack([own, outputs])
        audit = self._closing_audit(problem.device)
        report = audit.run(audited, outputs, seed)
        if is_reported:
            self.audit_ = report
        if has_gamma:
            instability = search.instability(index)
            self._limit = audit.limit(report, audited, outputs, best.loss, instability)
            if problem.folds.n_copies == 1:
                self._limit = self._limit.for_seeds()

    def _closing_audit(self, device: torch.device) -> ClosingAudit:
        assert self.auditor_size_ is not None
        options, size = self._audit_options(), self.auditor_size_
        return ClosingAudit(
            self._inputs, self._encoding, self._head, options, size, device
        )

    @property
    def _resolved_alpha(self) -> float:
        """``alpha`` as a number. "auto" is the smallest that the data can support."""
        if not is_auto(self.alpha):
            return self.alpha
        if self._precision is None:
            raise ValueError(
                "This model was fitted before skmc had alpha='auto'. Give a number, "
                "or fit it again."
            )
        return self._precision.least_alpha

    def _choose(self) -> None:
        """Pick the candidate with the least penalised loss, and set the attributes."""
        candidates, precision = self._candidates, self._precision
        self.alpha_ = self._resolved_alpha
        self._winner = winner(candidates, self.alpha_ / self.k)
        sizes = [c.graph.n_nodes for c in candidates]
        path = size_path(sizes, [c.loss for c in candidates], self.alpha_, self.k)
        self.path_ = path.assign(
            growths=[c.growths for c in candidates],
            epochs=[c.epochs for c in candidates],
            members=[c.members for c in candidates],
            loss_se=precision.loss_covariance.diagonal() ** 0.5
            if precision
            else np.nan,
        )
        self.n_nodes_ = sizes[self._winner]
        self.epsilon_ = self.gamma_ = None
        if self._limit is not None:
            loss = candidates[self._winner].loss
            self.epsilon_ = self._limit.epsilon(self._head, self.alpha_, loss)
            slack = self.alpha_ + self.epsilon_
            self.gamma_ = self._head.gamma(slack)
            if isinstance(self._head, JointHead):
                self.gamma_ = np.array([p.gamma(slack) for p in self._head.parts])

    @property
    def _graph(self) -> Graph:
        """The chosen network."""
        return self._candidates[self._winner].graph

    def _evaluate(self, inputs: Any) -> np.ndarray:
        """Return the chosen network's outputs for rows that are a matrix already."""
        device = prediction_device(self.device)
        return self._graph.evaluate(self._encoding, inputs, device)

    def _outputs(self, X: Any) -> np.ndarray:
        """Return the chosen network's raw outputs, of shape (n_samples, n_outputs)."""
        check_is_fitted(self)
        return self._evaluate(self._read_inputs(X))

    def _upgrade_from_2(self) -> None:
        if self.__sklearn_is_fitted__():
            # That release took ε to be 0, and its γ is kept.
            self.epsilon_ = None if self.gamma_ is None else 0.0
            loss = self._candidates[self._winner].loss
            unmeasured = ViolationLimit(0.0, 0.0, 0.0, False, 0, loss)
            self._limit = None if self.gamma_ is None else unmeasured

    def _upgrade_from_1(self) -> None:
        self.encoding = "standard"
        if self.__sklearn_is_fitted__():
            # Graphs read unscaled columns, and gave y in standard units.
            history, head = self.__dict__.pop("_history"), self._head
            self._candidates = [
                replace(
                    c, graph=c.graph.times(head.spread, head.centre), history=history
                )
                for c in self._candidates
            ]
            self._encoding = Encoding.identity(self.n_features_in_)
            self._precision = None
            # alpha may have been set since the fit, and must not change the winner.
            self.alpha_ = self.k * self.path_["penalty"][0] / self.path_["n_nodes"][0]
            self.path_ = self.path_.assign(members=1, loss_se=np.nan)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_candidates")
