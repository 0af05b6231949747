"""A repair, or a size-regularised network, as an ONNX model."""

import json
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from skmc._binning._coding import UNKNOWN_BIN
from skmc._estimands._outputs import refuse_outputs
from skmc.export._deployed import Deployed
from skmc.export._formula import Formula
from skmc.export._imputation import Imputations
from skmc.export._language import Term, combine
from skmc.export._onnx_language import Onnx
from skmc.losses._links import MAX_RAW

# Imputations are corrected in batches of this many, or of as many as there are rows.
_MIN_BATCH = 2048


def write_repair(deployed: Deployed) -> ModelProto:
    """Return the ONNX model of a repair. Rows that ``predict`` refuses get NaN."""
    graph = Onnx(deployed.input_names)
    formula = Formula(graph, deployed)
    scores, bins = formula.inputs()
    means = formula.start(scores, (scores + bins)[0])
    if deployed.imputes:
        means = _average_over_imputations(graph, formula, means, bins)
    elif deployed.repair.chains[0]:
        means = formula.corrected(means, bins)
    output = graph.join(formula.finish(means))
    if needed := formula.requirements(scores, bins):
        output = combine("And", needed).choose(output, np.nan)
    return _finish_model(graph, output, deployed.repair.source.classes)


def _finish_model(graph: Onnx, means: Term, classes: Any) -> ModelProto:
    """Build the model, with the output "prediction" or a probability for each class."""
    if classes is None:
        return graph.model(means, "prediction", {})
    output = graph.join([1.0 - means, means]) if means.width == 1 else means
    return graph.model(output, "probabilities", _class_metadata(classes))


def _class_metadata(classes: np.ndarray) -> dict[str, str]:
    """Return the ONNX metadata that lists the class labels as JSON."""
    return {"classes": json.dumps(classes.tolist(), default=str)}


def _average_over_imputations(
    graph: Onnx, formula: Formula, means: list[Term], bins: list[Term]
) -> list[Term]:
    """Return the corrected predictions, averaged over each row's imputations.

    Rows with unknown values are repeated, corrected, and summed with their weights. A
    loop does so in batches, to bound the memory. If no row has an unknown value, it
    runs once, and If nodes skip the repeating and the summing.
    """
    n_means, start, codes = len(means), graph.join(means), graph.join(bins)
    has_unknown = graph.node("ReduceMax", codes, keepdims=0) >= UNKNOWN_BIN

    def add_batch(n_done: Term, total: Term) -> list[Term]:
        branches: list[Any] = []
        with graph.branch(branches) as outputs:
            outputs += _expand_imputations(graph, formula, start, bins, n_done)
        with graph.branch(branches) as outputs:
            outputs += [start, codes, start, start, n_done, n_done]  # 4 placeholders
        widths = [n_means, len(bins), 1, 1, 1, 1]
        repeated, imputed, rows, weight, n_done, n_left = _if_else(
            graph, has_unknown, branches, widths
        )
        corrected = formula.corrected(
            graph.split(repeated, [1] * n_means), graph.split(imputed, [1] * len(bins))
        )
        each, branches = graph.join(corrected), []
        with graph.branch(branches) as outputs:
            places = graph.node("Cast", rows, to=TensorProto.INT64)
            outputs.append(
                graph.node("ScatterND", total, places, each * weight, reduction="add")
            )
        with graph.branch(branches) as outputs:
            outputs.append(each)
        return [n_left >= 1, n_done, *_if_else(graph, has_unknown, branches, [n_means])]

    zeros = graph.node("Expand", np.zeros(1), graph.node("Shape", start), width=n_means)
    _, total = graph.loop(add_batch, [graph.node("Identity", 0.0), zeros])
    return graph.split(total, [1] * n_means)


def _if_else(graph: Onnx, test: Term, branches: Any, widths: list[int]) -> list[Term]:
    """Add an If node with the subgraphs (then, else), and return its outputs."""
    first, second = branches
    return graph.multi_output_node(
        "If", [test], widths, then_branch=first, else_branch=second
    )


def _expand_imputations(
    graph: Onnx, formula: Formula, start: Term, bins: list[Term], n_done: Term
) -> list[Term]:
    """Repeat each row for a batch of its imputations, after the first ``n_done``.

    Return four terms over the repeated rows: the uncorrected prediction ``start``, the
    imputed bins, the index of the original row, and the imputation's weight. Then come
    two numbers: how many imputations a row has had now, and the most that one has left.
    """
    features = formula.repair.features
    count = Imputations(graph, features, bins).count()
    most = graph.node("ReduceMax", count, keepdims=0)
    unfinished, _ = _true_cells(graph, graph.node("Less", n_done, count))
    n_rows, n_unfinished = (
        graph.as_double(graph.node("Size", each)) for each in (count, unfinished)
    )
    n_each = (n_rows.clip(low=_MIN_BATCH) / n_unfinished).floor()
    stop = graph.apply("Min", n_done + n_each, most)
    choices = graph.node("Range", n_done, stop, 1.0)
    is_needed = graph.node("Less", choices, graph.node("GatherND", count, unfinished))
    places, offsets = _true_cells(graph, is_needed)
    rows = graph.node("GatherND", unfinished, places)
    start, *bins = (
        graph.node("GatherND", each, rows, width=each.width) for each in [start, *bins]
    )
    choice = graph.as_double(offsets) + n_done
    known, weight = Imputations(graph, features, bins).chosen(choice)
    return [start, graph.join(known), graph.as_double(rows), weight, stop, most - stop]


def _true_cells(graph: Onnx, mask: Term) -> list[Term]:
    """Return the row numbers and the column numbers of a matrix's true cells."""
    pairs = graph.node("Transpose", graph.node("NonZero", mask), width=2)
    return graph.split(pairs, [1, 1])


def write_network(model: Any) -> ModelProto:
    """Return the ONNX model of a fitted size-regularised network."""
    from skmc.neural_network._heads import MarginHead

    refuse_outputs(model, "export")
    inputs, head = model._inputs, model._head
    graph = Onnx(
        [inputs.labels[at] for at in [*inputs.kinds, *inputs.codings, *inputs.vectors]]
    )
    values = _network_inputs(graph, inputs)
    # Zero, or NaN in a row that predict refuses for a value that is not finite.
    nan_if_refused = graph.node("ReduceSum", values * 0.0, np.array([1]))
    outputs = _through_layers(
        graph, model._graph, _encoded(graph, model._encoding, values)
    )
    if isinstance(head, MarginHead):
        return graph.model(
            outputs + nan_if_refused, "margin", _class_metadata(model.classes_)
        )
    means = outputs
    if head.link_name == "log":
        means = outputs.clip(-MAX_RAW, MAX_RAW).exp()
    elif head.link_name != "identity":
        means = graph.apply("Sigmoid" if outputs.width == 1 else "Softmax", outputs)
    if head.objective.rounds:
        means = (means + 0.5).floor()
    means = means.clip(head.low, head.high)
    return _finish_model(
        graph, means + nan_if_refused, getattr(model, "classes_", None)
    )


def _network_inputs(graph: Onnx, inputs: Any) -> Term:
    """Build the network's input matrix from the columns, as ``Inputs.read`` does.

    It holds the numbers with missing ones imputed, indicators of missing values,
    one-hot categories, and the numbers of embeddings.
    """
    numbers = {at: graph.number(inputs.labels[at]) for at in inputs.kinds}
    parts = []
    if numbers:
        read = dict(numbers)
        for at, (last, typical) in inputs.later.items():
            read[at] = graph.apply("Less", last, read[at]).choose(typical, read[at])
        given = graph.join([*read.values()])
        fills = np.array([inputs.fills.get(at, np.nan) for at in numbers])
        parts.append(graph.apply("IsNaN", given).choose(fills, given))
    if inputs.gapped:
        gapped = graph.join([numbers[at] for at in inputs.gapped])
        parts.append(graph.as_double(graph.apply("IsNaN", gapped)))
    for at, coding in inputs.codings.items():
        code = graph.category(inputs.labels[at], coding)
        is_category = graph.apply("Equal", code, np.arange(len(coding.shares)))
        parts.append(graph.as_double(is_category))
    for at, mean in inputs.vectors.items():
        given = graph.vector(inputs.labels[at], len(mean))
        parts.append(graph.apply("IsNaN", given).choose(mean, given))
    return graph.join(parts)


def _encoded(graph: Onnx, encoding: Any, values: Term) -> Term:
    """Apply a network's ``Encoding``: select, clip, centre and scale the inputs."""
    features = graph.node("Gather", values, encoding.source.astype(np.int64), axis=1)
    clipped = graph.apply(
        "Min", graph.apply("Max", features, encoding.low), encoding.high
    )
    return (clipped - encoding.centre) / encoding.scale


def _through_layers(graph: Onnx, network: Any, values: Term) -> Term:
    """Apply the layers of a network's ``Graph`` to features; return its outputs."""
    for layer in network.layers:
        weight, bias = layer.weight.astype(float), layer.bias.astype(float)
        nodes = graph.node("MatMul", values, weight, width=len(bias)) + bias
        values = graph.join([values, nodes.clip(low=0) if layer.relu else nodes])
    outputs = np.array(network.outputs, np.int64)
    return graph.node("Gather", values, outputs, width=len(outputs), axis=1)
