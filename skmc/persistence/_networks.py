"""Store a fitted network, and check a stored one.

A network is stored as its parameters and its fitted attributes, whatever they are. Its
classes are imported only when one is loaded, since that imports torch.
"""

import json
from dataclasses import fields
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skmc._versions import from_attributes
from skmc.persistence._checks import check_array, check_clocks, check_coding, require
from skmc.persistence._codec import decode, encode

NETWORK_TASKS = {
    "network_regression": "SizeRegularizedMLP",
    "network_classification": "SizeRegularizedMLPClassifier",
}
# These parameters hold code, but only fit reads them.
_FOR_TRAINING = "callbacks", "optimizer"
# These attributes of a report hold rows, or the auditors that were found on them.
_LEFT_OUT_OF_REPORT = {"_rows": None, "_masks": None}


def network_task(model: Any) -> str | None:
    """Return the task under which a network is saved; None for any other object."""
    if not type(model).__module__.startswith("skmc.neural_network."):
        return None
    return {name: task for task, name in NETWORK_TASKS.items()}.get(
        type(model).__name__
    )


def network_content(model: Any) -> dict[str, Any]:
    """Return a fitted network as JSON data, by its key in the file."""
    check_is_fitted(model)
    options = model.get_params(deep=False)
    if given := [name for name in _FOR_TRAINING if options[name]]:
        raise ValueError(
            f"This network's {' and '.join(given)} cannot be stored as plain data. Use "
            f"pickle, or first call set_params({'=None, '.join(given)}=None), which "
            "changes no prediction."
        )
    options["device"] = str(options["device"])  # it may be a torch.device
    fitted = {k: v for k, v in vars(model).items() if _is_fitted_attribute(k)}
    audit = fitted.pop("audit_")
    arrays: dict[str, int] = {}
    return {
        "options": {name: encode(value) for name, value in options.items()},
        "fitted": {k: _share_arrays(encode(v), arrays) for k, v in fitted.items()},
        "arrays": [json.loads(text) for text in arrays],
        "audit": encode(audit and _report_attributes(audit)),
    }


def _report_attributes(report: Any) -> dict[str, Any]:
    """Return what is stored of an ``AuditReport``, and of each output's."""
    parts = {k: _report_attributes(v) for k, v in (report.by_output or {}).items()}
    return vars(report) | _LEFT_OUT_OF_REPORT | {"by_output": parts or None}


def _is_fitted_attribute(name: str) -> bool:
    """Tell whether ``fit`` may have set an attribute, by scikit-learn's conventions."""
    # The exception is what set_fit_request notes, which no repair stores either.
    return "_" in (name[0], name[-1]) and not name.startswith("_metadata")


def _share_arrays(data: Any, numbers: dict[str, int]) -> Any:
    """Replace each array in JSON data by its number, so that equal ones are kept once.

    A grown network repeats all the layers of the one that it grew from. ``numbers``
    maps the JSON text of each array to its number, and gets the new ones.
    """
    if isinstance(data, list):
        return [_share_arrays(item, numbers) for item in data]
    if not isinstance(data, dict):
        return data
    if data["$"] == "array":
        number = numbers.setdefault(json.dumps(data), len(numbers))
        return {"$": "shared", "number": number}
    return {name: _share_arrays(item, numbers) for name, item in data.items()}


def _with_arrays(data: Any, arrays: list[np.ndarray]) -> Any:
    """Undo ``_share_arrays``, with arrays that are decoded already."""
    if isinstance(data, list):
        return [_with_arrays(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    if data["$"] == "shared":
        require(0 <= data["number"] < len(arrays), "the number of an array")
        return arrays[data["number"]]
    return {name: _with_arrays(item, arrays) for name, item in data.items()}


def build_network(content: dict[str, Any], version: int) -> Any:
    """Return the network that a file's content describes, once it is checked."""
    from skmc import neural_network
    from skmc.neural_network._options import check_options

    kind = getattr(neural_network, NETWORK_TASKS[content["task"]])
    arrays = decode(content["arrays"], version)
    options = {k: decode(value, version) for k, value in content["options"].items()}
    fitted = {
        name: decode(_with_arrays(value, arrays), version)
        for name, value in content["fitted"].items()
    }
    require(
        all(_is_fitted_attribute(name) and not hasattr(kind, name) for name in fitted),
        "the name of an attribute",
    )
    fitted["audit_"] = _build_report(decode(content["audit"], version), version)
    model = from_attributes(kind, options | fitted, version)
    names = {name for name in vars(model) if not _is_fitted_attribute(name)}
    require(names == kind().get_params().keys(), "the list of options")
    require(content["wraps"] is None, "the wrapped model")
    check_options(model)
    _check_columns(model)
    _check_candidates(model)
    _check_by_using(model)
    return model


def _build_report(attributes: dict[str, Any] | None, version: int) -> Any:
    """Return the ``AuditReport`` with these attributes, or None."""
    from skmc.metrics import AuditReport

    if attributes is None:
        return None
    if parts := attributes.get("by_output"):
        attributes["by_output"] = {
            k: _build_report(v, version) for k, v in parts.items()
        }
    report = from_attributes(AuditReport, attributes, version)
    known = {field.name for field in fields(AuditReport)} | {"measures"}
    require(vars(report).keys() <= known, "the audit")
    return report


def _check_columns(model: Any) -> None:
    """Check how a loaded network reads the columns of X, and encodes its inputs."""
    inputs, encoding, names = model._inputs, model._encoding, model._names
    n_columns = model.n_features_in_
    require(len(inputs.labels) == n_columns, "the number of columns")
    require(names is None or len(set(names)) == n_columns, "the list of columns")
    require(
        list(getattr(model, "feature_names_in_", names or [])) == (names or []),
        "the list of columns",
    )
    for mean in inputs.vectors.values():
        check_array(mean, "an embedding", np.float32, (None,), -3e38, 3e38)
    for coding in inputs.codings.values():
        check_coding(coding)
    check_array(
        inputs.positions, "the inputs", np.int64, (encoding.n_inputs,), 0, n_columns - 1
    )
    require(
        {*inputs.kinds.values()} <= {"number", "date", "duration"}, "a column's kind"
    )
    require(
        {*inputs.fills, *inputs.gapped, *inputs.later} <= {*inputs.kinds}, "the inputs"
    )
    check_clocks(inputs.clocks.values())
    numbers = [
        *inputs.fills.values(),
        *(t for pair in inputs.later.values() for t in pair),
    ]
    require(np.isfinite(numbers).all(), "a column's imputed value")
    shape = (encoding.n_features,)
    check_array(
        encoding.source, "the encoding", np.int64, shape, 0, encoding.n_inputs - 1
    )
    for array in encoding.low, encoding.high, encoding.centre, encoding.scale:
        check_array(array, "the encoding", np.float64, shape, -np.inf, np.inf)


def _check_candidates(model: Any) -> None:
    """Check the shapes and values of every candidate, as any may win at another α."""
    head, candidates = model._head, model._candidates
    require(0 <= model._winner < len(candidates) == len(model.path_), "the path")
    for part in map(head.part, range(head.n_outputs)):
        is_finite = np.isfinite([part.centre, part.spread]).all()
        require(part.low < part.high and is_finite, "the head")
    n_classes = len(model.classes_) if is_classifier(model) else 0
    if model._several:
        require(head.n_outputs == len(head.names) == len(head.parts), "the outputs")
        require(n_classes in (0, head.n_outputs), "the classes")
    else:
        require(head.n_outputs == (n_classes if n_classes > 2 else 1), "the classes")
    for graph in (candidate.graph for candidate in candidates):
        n_values = model._encoding.n_features
        require(graph.n_inputs == n_values, "a network's number of inputs")
        for layer in graph.layers:
            check_array(layer.bias, "the biases", np.float64, (None,))
            shape = n_values, len(layer.bias)
            check_array(layer.weight, "the weights", np.float64, shape)
            n_values += len(layer.bias)
        require(len(graph.outputs) == head.n_outputs, "a network's outputs")
        require(all(0 <= at < n_values for at in graph.outputs), "a network's outputs")


def _check_by_using(model: Any) -> None:
    """Predict one row and write the summary, which fail if any part is missing."""
    from skmc.neural_network._devices import prediction_device

    row = np.zeros((1, model._encoding.n_inputs))
    outputs = model._graph.evaluate(model._encoding, row, prediction_device("cpu"))
    outputs = outputs if is_classifier(model) else model._head.prediction(outputs)
    require(np.isfinite(outputs).all(), "the network")
    model.summary()
