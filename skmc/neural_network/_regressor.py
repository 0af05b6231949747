"""A size-regularised network for amounts, counts, probabilities and quantiles."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from skmc._dataset._diagnostics import Use
from skmc._dataset._partition import Partition
from skmc._estimands._base import EstimandMixin
from skmc._estimands._regression import LossRegressorMixin
from skmc._utils._arrays import as_numbers, refuse_rows
from skmc._utils._options import check_option
from skmc.losses import SquaredError, Tweedie
from skmc.losses._objective import Objective
from skmc.neural_network._base import BaseSizeRegularizedMLP
from skmc.neural_network._heads import Head, JointHead, UnitHead
from skmc.neural_network._loss_heads import LossHead, loss_head
from skmc.neural_network._options import is_auto, size_error_message


class SizeRegularizedMLP(LossRegressorMixin, EstimandMixin, BaseSizeRegularizedMLP):
    """The ReLU network of n nodes with the least loss + α·n/k.

    An exact minimiser is multicalibrated against small networks: any that found a
    large violation could be added, and would save more loss than its nodes cost.
    Training only approaches the minimum, and ``gamma_`` allows for that.

    Parameters
    ----------
    alpha : float or "auto", default=1e-5
        How much loss an auditor must save to be worth its nodes. A smaller α asks
        for a smaller violation, allows a larger network, and trains for longer.
        "auto" is an α so large that the audit's noise seldom adds to ``gamma_``.
    k : int, default=16
        The nodes that adding one auditor costs. The auditors that are covered are a
        little smaller; see ``auditor_size_``.
    loss : str or Loss, default="squared_error"
        "squared_error", "log_loss" (for y in [0, 1]), "poisson", "gamma", or a loss
        such as ``Tweedie(1.5)``. Under the last three, the network gives the log of
        the prediction. "quantile" is the pinball loss. Each is divided by the loss of
        the best constant, so α does not depend on the unit of y.
    quantile : float, default=None
        With ``loss="quantile"``: the share of rows whose y should be at or under the
        prediction. If every y is a whole number, so are predictions.
    encoding : {"auto", "standard"}, default="auto"
        The fixed map in front of the network. "auto" clips each number to the range
        that fit saw, and adds ramps between its quantiles. "standard" only scales.
        Both give each common category an indicator.
    bounds : "auto", None or (low, high), default="auto"
        Limits on the predictions; either may be None. "auto" keeps them at 0 or above
        if no y is negative, and at 1 or below if every y is in [0, 1]. Under
        another loss than the squared error, "auto" is the range that the loss allows;
        a quantile also stops at 0, and at a floor or cap where rows pile up.
    sizes : "auto" or list of int, default="auto"
        The values of n to try, output nodes included. "auto" tries the linear model
        and 2 to 128 hidden nodes, doubles while that pays, and averages the best.
    grow : bool, default=True
        Train an auditor on the winner's residuals, and make it part of the network,
        for as long as that lowers the objective.
    target_scale : {"auto", "unit", "standard"}, default="auto"
        "unit" is for y in [0, 1], and clips the output. "standard" standardises y,
        and ``path_`` is in those units. "auto" is "unit" if every y is 0 or 1. It is
        for the squared error only.
    n_layers : int or "auto", default="auto"
        The hidden layers, which share a candidate's hidden nodes equally. "auto" is
        one layer for up to 16 nodes, and two for more.
    learning_rate : float, default=0.008
        The optimiser's step size.
    weight_decay : float, default=0.03
        The optimiser's weight decay. Set it to 0 for one that has none.
    batch_size : int or "auto", default="auto"
        "auto" gives about 64 steps an epoch, with 64 to 2,048 rows each.
    max_epochs : int, default=200
        The most passes over the rows.
    patience : int, default=6
        Training ends when no candidate has made progress for this many epochs.
    validation_fraction : float or "auto", default="auto"
        The share of rows in a held-out fold; "auto" is 0.1 to 0.2. Candidates are
        stopped and chosen on up to 5 folds, as many as it takes to reach 2,000 rows.
    audit_fraction : float, default=0.1
        The share of rows that is set aside for ``audit_``. With 0 there is none, and
        ``gamma_`` rests on the held-out folds alone.
    optimizer : torch optimizer class, default=None
        None is AdamW. Use ``functools.partial`` to give it more arguments.
    callbacks : list of skorch callbacks, default=None
        They see the net that trains all sizes together. Its ``valid_loss`` and its
        predictions are the best candidate's. One that cannot work there is refused.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:1" and so on, or "mps". A fitted model predicts
        on the CPU wherever its device is absent.
    random_state : int, RandomState or None, default=None
        Seeds everything. An integer leaves the global generators alone.
    verbose : int, default=0
        Show a progress bar if it is not 0.

    Attributes
    ----------
    n_nodes_ : int
        The size of the chosen network.
    path_ : DataFrame
        One row a candidate: ``n_nodes``, held-out ``loss``, ``penalty``,
        ``objective``, the ``growths`` that it has had, its best ``epochs``, the
        ``members`` that it averages, and ``loss_se``, the loss's standard error.
    alpha_ : float
        The α that was used.
    bounds_ : tuple of float
        The limits on the predictions, which may be infinite. For several outputs, a
        list of them.
    gamma_ : float or None
        A bound on the violation, in the units of y: that of the theorem for α + ε. It
        rests on an audit, and is no proof. None where the theorem does not apply, or
        if fewer than 20 rows were held out. For several outputs, an array.
    epsilon_ : float or None
        How far above the least objective the network may be: the smallest ε for which
        ``gamma_`` reaches the audit's upper confidence limit.
    auditor_size_ : int or None
        The nodes of the auditors that ``gamma_`` is about.
    audit_ : AuditReport or None
        A fresh auditor's report, on the rows that were set aside and those that were
        held out. None without an ``auditor_size_``, or if under 20 were set aside.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

    Notes
    -----
    These hold for the classifier too.

    **Columns.** Ids and free text are left out, and rare categories are pooled;
    ``summary()`` says which. A category that fit never saw sets no indicator. A sparse
    matrix may have no NaN.

    **Totals.** Under a loss other than the squared error, the intercept is finally
    moved so that the predicted total is the observed one, or the quantile covers its
    share, unless that raises the held-out loss by over 1%.

    **Several outputs** share the hidden nodes. They need the squared error or labels,
    and cannot be exported to ONNX.

    **Routing.** A search passes ``groups`` to the network only with metadata routing
    and ``set_fit_request(groups=True)``. For ``X_val`` in a pipeline, request it
    likewise, and set ``transform_input=["X_val"]``. With ``X_val``, an exposure must be
    a column of both frames.

    **Callbacks** are not copied. They run again for each doubling of the size and each
    seed, and not for auditors. These differ from skorch:

    - ``EpochScoring`` and ``BatchScoring`` score the best candidate, with classes
      numbered from 0. ``use_caching=False`` is refused.
    - ``Checkpoint`` and ``TrainEndCheckpoint`` store all candidates, which ``net_``
      cannot load. To store the model, use :func:`save`.
    - ``Freezer``, ``Unfreezer``, ``Initializer`` and ``ParamMapper`` match ``gates``,
      ``weights.0``, ``biases.0`` and so on, each for all candidates.
    - ``LoadInitState``, ``NeptuneLogger`` and ``MlflowLogger`` need a list of
      ``sizes``, so that there is one run.
    - ``InputShapeSetter`` is refused.

    **On CUDA**, training steps are recorded and replayed, unless you give your own
    optimizer or callbacks. Rows move to the device once, or in chunks if they do not
    fit.

    Examples
    --------
    >>> import numpy as np
    >>> from skmc import SizeRegularizedMLP
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> y = np.abs(X[:, 0]) + X[:, 1]
    >>> model = SizeRegularizedMLP(alpha=0.01, max_epochs=20, random_state=0)
    >>> model.fit(X, y).n_nodes_ < 20, model.score(X, y) > 0.99
    (True, True)
    """

    def __init__(
        self,
        alpha: float | str = 1e-5,
        k: int = 16,
        *,
        loss: Any = "squared_error",
        quantile: float | None = None,
        encoding: str = "auto",
        bounds: Any = "auto",
        sizes: Any = "auto",
        grow: bool = True,
        target_scale: str = "auto",
        n_layers: int | str = "auto",
        learning_rate: float = 0.008,
        weight_decay: float = 0.03,
        batch_size: int | str = "auto",
        max_epochs: int = 200,
        patience: int = 6,
        validation_fraction: float | str = "auto",
        audit_fraction: float = 0.1,
        optimizer: Any = None,
        callbacks: Any = None,
        device: str = "auto",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.k = k
        self.loss = loss
        self.quantile = quantile
        self.encoding = encoding
        self.bounds = bounds
        self.sizes = sizes
        self.grow = grow
        self.target_scale = target_scale
        self.n_layers = n_layers
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.audit_fraction = audit_fraction
        self.optimizer = optimizer
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _check_options(self, has_exposure: bool) -> None:
        self._check_loss()
        self._estimand.refuse_options(exposure=has_exposure)
        check_option(self.target_scale, "target_scale", ("auto", "unit", "standard"))

    def _read_target(self, rows: Partition) -> tuple[np.ndarray, Head]:
        weight = rows.weight_or_ones
        target = self._target(rows.y, weight)
        y, objective = target.outcomes.T, target.objective
        if isinstance(objective.loss, SquaredError):
            head = self._squared_error_head(objective, y[:, 0], weight)
        else:
            head = self._loss_head(objective, y, rows)
        counted = y[weight > 0]
        covers_y = bool(head.low <= counted.min() and counted.max() <= head.high)
        self.bounds_: Any = head.low, head.high
        return y, replace(head, covers_y=covers_y)

    def _output_head(self, rows: Partition) -> Head:
        if not self._has_squared_error:
            raise ValueError(
                f"Several outputs are trained under the squared error, not loss="
                f"{self.loss!r}. Fit a network for each, as MultiOutputRegressor does."
            )
        return self._read_target(rows)[1]

    @property
    def _has_squared_error(self) -> bool:
        return self.loss in ("squared_error", SquaredError())

    def _describe_outputs(self, head: JointHead) -> None:
        self.bounds_ = [(part.low, part.high) for part in head.parts]

    def _targets_of(self, y: np.ndarray) -> np.ndarray:
        y = as_numbers(y, "y")
        self._head.objective.check_outcomes(y)
        return y[:, None]

    def _squared_error_head(
        self, objective: Objective, y: np.ndarray, weight: np.ndarray
    ) -> Head:
        """Return the head that ``target_scale`` asks for."""
        low, high = objective.low, objective.high
        if self.target_scale == "unit":
            advice = "target_scale='unit' needs y between 0 and 1."
            refuse_rows(y, (y < 0) | (y > 1), "y", advice)
        is_binary = np.isin(y[weight > 0], (0, 1)).all()
        if self.target_scale == "unit" or (self.target_scale == "auto" and is_binary):
            if max(low, 0.0) >= min(high, 1.0):
                raise ValueError(
                    f"bounds={self.bounds!r} lie outside [0, 1], where y is."
                )
            return UnitHead(low=max(low, 0.0), high=min(high, 1.0))
        centre = float(np.average(y, weights=weight))
        spread = float(np.sqrt(np.average((y - centre) ** 2, weights=weight)))
        return self._with_room(Head(1, centre, spread, low, high))

    def _loss_head(self, objective: Objective, y: np.ndarray, rows: Partition) -> Head:
        """Return the head of any other loss, which also says what y is to an audit."""
        if self.target_scale != "auto":
            raise ValueError(
                f"target_scale is for the squared error, not loss={self.loss!r}. "
                "Leave it out."
            )
        is_guess = objective.is_high_guessed or objective.link_name == "log"
        if is_auto(self.bounds) and is_guess and objective.high == 1:
            # That every y is under 1 depends on its unit.
            objective = replace(objective, high=np.inf)
        head = loss_head(objective, y, rows.weight_or_ones)
        totals = as_numbers(rows.totals, "y")
        if objective.loss == Tweedie(1) and rows.sample_weight is None:
            head = head if (totals % 1).any() else replace(head, outcome="count")
        if objective.link_name == "logit" and rows.exposure is None:
            head = head if (totals % 1).any() else replace(head, outcome="binary")
        return self._with_room(head)

    def _with_room(self, head: Head) -> Head:
        """Drop automatic bounds for whose nodes ``sizes`` or ``k`` leaves no room."""
        if is_auto(self.bounds) and size_error_message(self, head):
            return replace(head, low=0.0 if head.low >= 0 else -np.inf, high=np.inf)
        return head

    @property
    def _predicts_rates(self) -> bool:
        return self.__sklearn_is_fitted__() and self._inputs.has_exposure

    @property
    def _exposure_column(self) -> str | None:
        return self._inputs.exposure_column

    @property
    def _diagnostic_uses(self) -> list[Use]:
        return [Use.ROWS, Use.AMOUNTS] if is_auto(self.bounds) else [Use.ROWS]

    def _audit_options(self) -> dict[str, Any]:
        if options := self._estimand.options:
            return options
        if isinstance(self._head, LossHead):
            return {"outcome": self._head.outcome}
        return {"outcome": "auto" if isinstance(self._head, UnitHead) else "continuous"}

    def _upgrade_from_2(self) -> None:
        self.loss, self.quantile = "squared_error", None

    def _upgrade_from_1(self) -> None:
        self.bounds = None
        if self.__sklearn_is_fitted__():
            self.bounds_ = self._head.low, self._head.high

    def predict(self, X: Any) -> np.ndarray:
        """Return the chosen network's predictions.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, n_features)
            Rows with the columns that fit saw.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        """
        outputs = self._outputs(X)
        predictions = self._head.prediction(outputs)
        return predictions if self._several else predictions[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._has_squared_error
        return tags
