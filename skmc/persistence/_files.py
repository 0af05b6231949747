"""Save a fitted repair, network or monitor, and load it again."""

import hashlib
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skmc import _versions
from skmc._boosting._repair import Repair
from skmc._boosting._sources import is_frozen
from skmc._estimands._outputs import refuse_outputs
from skmc._utils._files import PathLike, write_text
from skmc._utils._messages import short_list
from skmc._utils._models import class_scorer, is_classifier
from skmc.calibration import (
    MulticalibratedClassifier,
    MulticalibratedIntervals,
    MulticalibratedRegressor,
    MulticalibratedSurvival,
)
from skmc.calibration._outputs import OutputRepairs
from skmc.monitoring import Monitor
from skmc.persistence._checks import check_intervals, check_repair, require
from skmc.persistence._codec import NotPlainData, decode, encode
from skmc.persistence._command_settings import (
    CommandSettings,
    remember_settings,
    settings_of,
)
from skmc.persistence._monitors import build_monitor, monitor_parts
from skmc.persistence._networks import (
    NETWORK_TASKS,
    build_network,
    network_content,
    network_task,
)

_TASKS: dict[str, Any] = {
    "regression": MulticalibratedRegressor,
    "classification": MulticalibratedClassifier,
    "survival": MulticalibratedSurvival,
    "intervals": MulticalibratedIntervals,
    "monitor": Monitor,
}
# What a damaged file can make the decoder raise.
_DECODING_ERRORS = (
    ValueError,
    TypeError,
    KeyError,
    IndexError,
    AttributeError,
    OverflowError,
    RecursionError,
    zlib.error,
)


def save(model: Any, path: PathLike) -> None:
    """Write a repair, a network or a monitor to a file of plain data.

    The file is written whole or not at all, and later releases will read it. It does
    not hold a model that a repair wraps.

    Parameters
    ----------
    model : estimator
        Any of the four ``Multicalibrated`` estimators or the two ``SizeRegularizedMLP``
        ones, fitted, or a ``Monitor`` that has had a batch. One with your own auditors,
        loss, splitter, optimizer or callbacks needs code to load, so pickle it instead.
    path : str or path
        The file to write. By custom its name ends in ``.skmc``.

    Examples
    --------
    >>> import tempfile
    >>> import skmc
    >>> X, y = skmc.datasets.make_subgroup_gap(return_X_y=True, random_state=0)
    >>> model = skmc.MulticalibratedClassifier(score_column="score").fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     skmc.save(model, f"{folder}/repair.skmc")
    ...     loaded = skmc.load(f"{folder}/repair.skmc")
    >>> bool((loaded.predict_proba(X) == model.predict_proba(X)).all())
    True
    """
    save_with_settings(model, path, None)


def save_with_settings(
    model: Any, path: PathLike, settings: CommandSettings | None
) -> None:
    """Save a model together with the command line's file-reading settings.

    If ``settings`` is None, any that the model was loaded with are saved again.
    """
    try:
        if task := network_task(model):
            content = {"task": task, "wraps": None} | network_content(model)
        else:
            content = _content(model, settings)
    except NotPlainData as error:
        raise ValueError(
            f"This model holds a {error}, which cannot be stored as plain data. Use "
            "pickle instead."
        ) from None
    document = {
        "format": "skmc",
        "version": _versions.VERSION,
        "sha256": _digest(content),
        "model": content,
    }
    write_text(json.dumps(document, allow_nan=False), path)


def _content(model: Any, settings: CommandSettings | None) -> dict[str, Any]:
    """Return a repair or a monitor as the JSON data of a file."""
    task = next((task for task, kind in _TASKS.items() if type(model) is kind), None)
    if task is None:
        raise ValueError(
            "save takes a MulticalibratedRegressor, or its like for classes, survival "
            "or intervals, a SizeRegularizedMLP or its classifier, or a Monitor; got "
            f"{type(model).__name__}. Use pickle for others."
        )
    settings = settings or settings_of(model)
    if task == "monitor":
        parts = monitor_parts(model) | {"reading": settings.flags}
    else:
        parts = _repair_parts(model) | {"markers": list(settings.markers)}
        parts |= {"reading": settings.flags} if settings.flags else {}
    options = model.get_params(deep=False)
    options.pop("estimator", None)
    content = {
        "task": task,
        "wraps": _describe_wrapped(model),
        "options": {k: encode(v) for k, v in options.items()},
    }
    return content | {name: encode(part) for name, part in parts.items()}


def _repair_parts(model: Any) -> dict[str, Any]:
    """Return the fitted attributes of a repair to save, by their key in the file."""
    check_is_fitted(model)
    parts = {
        "columns": model._names,
        "n_features": getattr(model, "n_features_in_", None),
        "repair": model._repair,
    }
    if isinstance(model, MulticalibratedIntervals):
        parts |= {"upper": model._upper, "conformal": model._conformal}
    return parts


def load(path: PathLike, estimator: Any = None) -> Any:
    """Read a model or a monitor that :func:`save` wrote. No code in it is run.

    Parameters
    ----------
    path : str or path
        The file.
    estimator : estimator, default=None
        The fitted model that the repair wrapped: its ``estimator_``. Its task, columns
        and classes are checked, but only you can know that it is the same model. A
        repair of a ``score_column`` needs none, and neither does a network.

    Returns
    -------
    model : estimator
        The fitted repair or network, or the monitor.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.linear_model import Ridge
    >>> import skmc
    >>> X, y = [[x] for x in range(50)], [x**2 for x in range(50)]
    >>> model = skmc.MulticalibratedRegressor(Ridge()).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     skmc.save(model, f"{folder}/repair.skmc")
    ...     skmc.load(f"{folder}/repair.skmc", estimator=model.estimator_)
    MulticalibratedRegressor(estimator=Ridge(...))
    """
    model, wraps = _load(path)
    _attach(model, wraps, estimator)
    return model


def load_unattached(path: PathLike) -> tuple[Any, dict[str, Any] | None]:
    """Load a network, or a repair without its wrapped estimator.

    Also return the stored description of that estimator, or None if there was none.
    """
    model, wraps = _load(path)
    if isinstance(model, Monitor):
        raise ValueError(f"{path} holds a monitor, and not a repair.")
    refuse_outputs(model, "command")
    return model, wraps


def _load(path: PathLike) -> tuple[Any, dict[str, Any] | None]:
    """Return a file's model or monitor, and the description of any wrapped model."""
    content, version = _read(path)
    try:
        wraps = content["wraps"]
        keys = {"name", "frozen", "method"}
        require(wraps is None or wraps.keys() == keys, "the wrapped model")
        model = _build(content, version)
        remember_settings(model, _read_settings(content, version))
        return model, wraps
    except _DECODING_ERRORS as error:
        raise ValueError(
            f"{path} is damaged: {type(error).__name__}: {error}. Save the model again."
        ) from None


def _read_settings(content: dict[str, Any], version: int) -> CommandSettings:
    """Return the command's settings from a file's content."""
    markers = decode(content.get("markers", []), version)
    require(all(isinstance(each, str) for each in markers), "the markers")
    flags = decode(content["reading"], version) if "reading" in content else {}
    require(isinstance(flags, dict), "the monitor")
    return CommandSettings(tuple(markers), flags)


def _digest(content: Any) -> str:
    """Return the SHA-256 checksum of a file's content."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _describe_wrapped(model: Any) -> dict[str, Any] | None:
    """Describe the wrapped estimator, which is not itself saved; None if none."""
    wrapped = getattr(model, "estimator_", None)
    if wrapped is None:
        return None
    inner = wrapped.estimator if isinstance(wrapped, FrozenEstimator) else wrapped
    return {
        "name": type(inner).__name__,
        "frozen": is_frozen(wrapped),
        "method": _scoring_method(wrapped),
    }


def _scoring_method(estimator: Any) -> str:
    """Return the name of the method that gives an estimator's scores."""
    return class_scorer(estimator)[0] if is_classifier(estimator) else "predict"


def _read(path: PathLike) -> tuple[Any, int]:
    """Return a file's JSON content and format version, after verifying its checksum."""
    with Path(path).open("rb") as file:
        start = file.read(1)
        text = start + file.read() if start == b"{" else b""
    try:
        document = json.loads(text)
        kind, version = document["format"], document["version"]
        require(kind == "skmc" and isinstance(version, int), "the format")
    except _DECODING_ERRORS:
        raise ValueError(
            f"{path} is not a file from skmc.save, or it is cut short or damaged. "
            "A pickle is read by pickle.load, and skmc apply takes the model first."
        ) from None
    if version > _versions.VERSION:
        raise ValueError(
            f"{path} has the newer format version {version}; this skmc reads "
            f"{_versions.VERSION}. Upgrade skmc."
        )
    if version < 1 or document.get("sha256") != _digest(document.get("model")):
        raise ValueError(
            f"{path} was edited or damaged: its checksum does not match. Save the "
            "model again."
        )
    return document["model"], version


def _build(content: dict[str, Any], version: int) -> Any:
    """Rebuild and validate the fitted model or monitor in a file's JSON content."""
    if content["task"] in NETWORK_TASKS:
        return build_network(content, version)
    if version == 1:
        content["repair"] |= {"source": content["source"], "history": content["record"]}
    options = {k: decode(value, version) for k, value in content["options"].items()}
    if content["task"] == "monitor":
        return build_monitor(content, options, version)
    model = _TASKS[content["task"]](None, **options)
    model._check_options()
    names = decode(content["columns"], version)
    n_features = content["n_features"]
    repair = decode(content["repair"], version)
    require(n_features is None or isinstance(n_features, int), "the number of columns")
    require(
        names is None
        or (isinstance(names, list) and len(set(names)) == n_features == len(names)),
        "the list of columns",
    )
    for each in _repairs_in(repair):
        require(isinstance(each, Repair), "the repair")
        source = each.source
        has_classes = source.classes is not None
        require(has_classes == (content["task"] == "classification"), "the task")
        require(bool(source.horizon) == (content["task"] == "survival"), "the horizon")
        require(content["wraps"] is None or not source.positions, "the score")
        check_repair(each, n_features or 0)
    model._names = names
    others = []
    if content["task"] == "intervals":
        others.append(decode(content["upper"], version))
        model._conformal = decode(content["conformal"], version)
        check_intervals(repair, others[0], model._conformal, n_features or 0)
    model._install(repair, *others)
    model.estimator_ = None
    if n_features is not None:
        model.n_features_in_ = n_features
    if names and all(isinstance(name, str) for name in names):
        model.feature_names_in_ = np.array(names, object)
    return model


def _repairs_in(stored: Any) -> list[Any]:
    """Return the repair of each output, from what a file holds under "repair"."""
    if not isinstance(stored, OutputRepairs):
        return [stored]
    require(1 < len(set(stored.names)) == len(stored.repairs), "the outputs")
    require(np.dtype(stored.dtype).kind in "biufO", "the dtype of y")
    return stored.repairs


def _attach(model: Any, wraps: dict[str, Any] | None, estimator: Any) -> None:
    """Set ``estimator`` as the wrapped model of a loaded repair.

    Raise a ValueError unless it matches the stored description ``wraps``, and the
    repair's classes and columns.
    """
    if wraps is None and estimator is not None:
        raise ValueError("What was saved wraps no model, so it takes no estimator.")
    if network_task(model):
        return
    if wraps is not None:
        if estimator is None:
            raise ValueError(
                f"This repair wraps a {wraps['name']}. Give the fitted one: "
                "skmc.load(path, estimator=...)."
            )
        if hasattr(estimator, "__sklearn_tags__"):
            check_is_fitted(estimator)
        if _scoring_method(estimator) != wraps["method"]:
            raise ValueError(
                f"This repair corrects the {wraps['method']} of a {wraps['name']}, but "
                f"{type(estimator).__name__} would be read by "
                f"{_scoring_method(estimator)}."
            )
        # Models of several labels do not agree on what classes_ holds.
        classes = [] if getattr(model, "_several", None) else ["classes_"]
        for name in (*classes, "n_features_in_", "feature_names_in_"):
            ours, theirs = (
                np.ravel(getattr(each, name, [])).tolist()
                for each in (model, estimator)
            )
            if ours and theirs and ours != theirs:
                raise ValueError(
                    f"This repair has {name} {short_list(ours)}, but the estimator has "
                    f"{short_list(theirs)}."
                )
        estimator = (
            FrozenEstimator(estimator)
            if wraps["frozen"] and not is_frozen(estimator)
            else estimator
        )
    model.estimator = model.estimator_ = estimator
