"""A size-regularised network for classes."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from skmc._dataset._labels import class_columns, class_numbers, find_classes
from skmc._dataset._partition import Partition
from skmc.losses import LogLoss, Loss, MarginLoss, SquaredError
from skmc.losses._margin import NAMED_MARGIN_LOSSES, resolve_margin_loss
from skmc.neural_network._base import BaseSizeRegularizedMLP
from skmc.neural_network._heads import (
    BrierHead,
    Head,
    JointHead,
    LogitHead,
    MarginHead,
    UnitHead,
)


class SizeRegularizedMLPClassifier(ClassifierMixin, BaseSizeRegularizedMLP):
    """The ReLU network of n nodes with the least classification loss + α·n/k.

    An exact minimiser of a proper loss is multicalibrated against small networks.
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
    encoding : {"auto", "standard"}, default="auto"
        The fixed map in front of the network. "auto" clips each number to the range
        that fit saw, and adds ramps between its quantiles. "standard" only scales.
        Both give each common category an indicator.
    sizes : "auto" or list of int, default="auto"
        The values of n to try, output nodes included. "auto" tries the linear model
        and 2 to 128 hidden nodes, doubles while that pays, and averages the best.
    grow : bool, default=True
        Train an auditor on the winner's residuals, and make it part of the network,
        for as long as that lowers the objective.
    loss : str, MarginLoss or callable, default="log_loss"
        "log_loss" or "squared_error". For two classes, also a loss of the margin:
        "hinge", "squared_hinge", "logistic", "exponential", "sigmoid", or your own.
        No theorem applies to those, or to "squared_error" with more classes, and
        nothing grows.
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
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of ``predict_proba``. For a y of
        several labels, their positions.
    n_nodes_ : int
        The size of the chosen network.
    path_ : DataFrame
        One row a candidate: ``n_nodes``, held-out ``loss``, ``penalty``,
        ``objective``, the ``growths`` that it has had, its best ``epochs``, the
        ``members`` that it averages, and ``loss_se``, the loss's standard error.
    alpha_ : float
        The α that was used.
    gamma_ : float or None
        A bound on the violation, in the units of y: that of the theorem for α + ε. It
        rests on an audit, and is no proof. None where the theorem does not apply, or
        if fewer than 20 rows were held out. For several labels, an array.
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

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from skmc import SizeRegularizedMLPClassifier
    >>> X, y = make_moons(1000, noise=0.2, random_state=0)
    >>> model = SizeRegularizedMLPClassifier(alpha=0.02, max_epochs=20, random_state=0)
    >>> round(model.fit(X, y).gamma_, 1), model.score(X, y) > 0.95
    (0.1, True)
    """

    def __init__(
        self,
        alpha: float | str = 1e-5,
        k: int = 16,
        *,
        encoding: str = "auto",
        sizes: Any = "auto",
        grow: bool = True,
        loss: Any = "log_loss",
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
        self.encoding = encoding
        self.sizes = sizes
        self.grow = grow
        self.loss = loss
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

    def _margin_loss(self) -> MarginLoss | None:
        is_named = isinstance(self.loss, str) and self.loss in NAMED_MARGIN_LOSSES
        is_own = callable(self.loss) and not isinstance(self.loss, Loss)
        return resolve_margin_loss(self.loss) if is_named or is_own else None

    def _check_options(self, has_exposure: bool) -> None:
        if has_exposure:
            raise ValueError(
                "exposure is for counts and totals. Use SizeRegularizedMLP."
            )

    def _targets_of(self, y: np.ndarray) -> np.ndarray:
        return class_columns(class_numbers(y, self.classes_), len(self.classes_)).T

    def _read_target(self, rows: Partition) -> tuple[np.ndarray, Head]:
        self.classes_ = find_classes(rows.y, rows.weight_or_ones)
        targets = self._targets_of(rows.y)
        return targets, self._head_for(targets.shape[1])

    def _output_head(self, rows: Partition) -> Head:
        return self._head_for(1)

    def _describe_outputs(self, head: JointHead) -> None:
        self.classes_ = np.arange(head.n_outputs)

    def _head_for(self, n_outputs: int) -> Head:
        """Return the head that ``loss`` asks for. Two classes have one output."""
        if (phi := self._margin_loss()) is not None:
            if n_outputs > 1:
                raise ValueError(
                    "Only binary classification is supported. The margin loss "
                    f"{self.loss!r} needs 2 classes; "
                    f"y has {n_outputs}. Use loss='log_loss'."
                )
            return MarginHead(phi=phi)
        if self.loss in ("log_loss", LogLoss()):
            return LogitHead(n_outputs)
        if self.loss in ("squared_error", SquaredError()):
            return UnitHead() if n_outputs == 1 else BrierHead(n_outputs)
        names = ", ".join(
            map(repr, ["log_loss", "squared_error", *NAMED_MARGIN_LOSSES])
        )
        raise ValueError(
            f"loss must be one of {names}, or a function of the margin; got "
            f"{self.loss!r}."
        )

    def _audit_options(self) -> dict[str, Any]:
        return {"classes": self.classes_}

    def _has_probabilities(self) -> bool:
        phi = self._margin_loss()
        return phi is None or phi.has_probabilities

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities. A loss such as the hinge has none to return.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, n_features)
            Rows with the columns that fit saw.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Each row sums to 1, unless y had several labels: then each column is one
            label's probability.
        """
        outputs = self._outputs(X)
        return self._head.probabilities(outputs)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return margins or logits. With two classes, a positive one means the second.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, n_features)
            Rows with the columns that fit saw.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The network's outputs; for a clipped one, less one half.
        """
        outputs = self._outputs(X)
        return self._head.scores(outputs)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most likely class. A margin of exactly zero picks the first.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, n_features)
            Rows with the columns that fit saw.

        Returns
        -------
        labels : ndarray of shape (n_samples,) or (n_samples, n_labels)
            Labels from ``classes_``; for several labels, 0 or 1 for each.
        """
        outputs = self._outputs(X)
        numbers = self._head.class_numbers(outputs)
        if isinstance(self._head, JointHead):
            return numbers.astype(self._head.dtype)
        return self.classes_[numbers]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._margin_loss() is None
        tags.classifier_tags.multi_label = True
        return tags
