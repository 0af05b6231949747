"""Check the options of a size-regularised network."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skmc._utils._options import (
    check_between,
    check_integer,
    check_option,
    check_verbose,
)
from skmc.neural_network._auditor import BOUNDING_NODES
from skmc.neural_network._callbacks import check_callbacks
from skmc.neural_network._heads import Head
from skmc.neural_network._training import Trainer

# The stopping tolerances grow with α, but only up to this α.
_COARSEST_ALPHA = 1e-4


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_alpha(alpha: Any) -> None:
    if not is_auto(alpha):
        check_between(alpha, "alpha, unless it is 'auto',", 0)


def check_options(model: Any) -> None:
    """Validate the parameters of a network estimator that do not depend on y."""
    check_alpha(model.alpha)
    check_option(model.encoding, "encoding", ("auto", "standard"))
    check_between(model.learning_rate, "learning_rate", 0)
    for name in ("k", "max_epochs", "patience"):
        check_integer(getattr(model, name), name, 1)
    for name in ("n_layers", "batch_size"):
        if not is_auto(getattr(model, name)):
            check_integer(getattr(model, name), f"{name}, unless it is 'auto',", 1)
    held_out = 0 if is_auto(model.validation_fraction) else model.validation_fraction
    if not is_auto(model.validation_fraction):
        check_between(held_out, "validation_fraction, unless it is 'auto',", 0, 1)
    if model.audit_fraction != 0:
        check_between(model.audit_fraction, "audit_fraction", 0, 1 - held_out)
    if model.weight_decay != 0:
        check_between(model.weight_decay, "weight_decay", 0)
    if not isinstance(model.grow, bool | np.bool_):
        raise ValueError(f"grow must be True or False; got {model.grow!r}.")
    if model.optimizer is not None and not callable(model.optimizer):
        raise ValueError(
            "optimizer must be a class such as torch.optim.SGD; got "
            f"{model.optimizer!r}."
        )
    is_list = isinstance(model.sizes, Iterable) and not isinstance(model.sizes, str)
    if not is_auto(model.sizes) and not (is_list and list(model.sizes)):
        raise ValueError(
            f"sizes must be 'auto' or a list of node counts; got {model.sizes!r}."
        )
    if is_list:
        for size in model.sizes:
            check_integer(size, "Each of sizes", 1)
    check_callbacks(model.callbacks, trains_once=is_list)
    check_verbose(model.verbose)


def size_error_message(model: Any, head: Head) -> str | None:
    """Return an error message if ``k`` or one of ``sizes`` is too small, or None.

    Both count nodes, and must leave space for the output nodes of ``head``.
    """
    least = BOUNDING_NODES + 1 + head.nodes_to_compose
    if head.is_audited and model.k < least:
        return (
            "k, with room for an auditor of one hidden node, must be an integer, "
            f"{least} or more; got {model.k!r}."
        )
    least = head.n_nodes + (1 if is_auto(model.n_layers) else model.n_layers)
    for size in [] if is_auto(model.sizes) else model.sizes:
        if size != head.n_nodes and size < least:
            return (
                f"Each of sizes counts {head.n_nodes} output node(s), and one or more "
                f"for each hidden layer, so it must be {head.n_nodes} or at least "
                f"{least}; got {size!r}."
            )
    return None


def make_trainer(model: Any) -> Trainer:
    """Build a ``Trainer`` from an estimator's parameters. α sets its tolerances."""
    alpha = min(np.inf if is_auto(model.alpha) else model.alpha, _COARSEST_ALPHA)
    return Trainer(
        model.learning_rate,
        model.weight_decay,
        model.batch_size,
        model.max_epochs,
        model.patience,
        # A gain far below the price of one auditor cannot change the choice.
        tol=alpha / 2,
        relative_tol=min(3 * alpha**0.5, 0.02),
        optimizer=model.optimizer,
        callbacks=model.callbacks,
        is_classifier=is_classifier(model),
        verbose=model.verbose,
    )
