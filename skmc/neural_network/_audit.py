"""Audit a fitted network with small ReLU networks, to test its bound γ."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skmc._boosting._auditing import Auditor
from skmc._dataset._labels import by_class
from skmc._dataset._splits import shuffled_units
from skmc._segments import AuditRows
from skmc.metrics import AuditReport
from skmc.metrics._learned_audit import MIN_ROWS, AuditorFinder, audit_by_halves
from skmc.metrics._settings import Settings
from skmc.neural_network._auditor import HELD_OUT_SHARE, NetworkAuditor, find_auditor
from skmc.neural_network._devices import prediction_device
from skmc.neural_network._graph import Graph
from skmc.neural_network._growth import auditor_inputs
from skmc.neural_network._inputs import Inputs
from skmc.neural_network._splits import hold_out
from skmc.neural_network._training import Problem

# The audited rows are held as a dense array, of no more cells than this.
_MAX_CELLS = 20_000_000
# With more columns, the report does not say which of them an auditor leans on.
_MAX_NAMED_COLUMNS = 200


def audited_rows(
    rows: np.ndarray, groups: np.ndarray | None, n_inputs: int, rng: np.random.Generator
) -> np.ndarray:
    """Subsample the audit's row indices, so that a dense array of them fits in memory.

    One row of each group is taken first, to keep as many independent rows as possible.
    """
    most = max(_MAX_CELLS // n_inputs, MIN_ROWS)
    if len(rows) <= most:
        return rows
    rows = rng.permutation(rows)
    if groups is not None:
        is_first = np.isin(np.arange(len(rows)), np.unique(groups[rows], True)[1])
        rows = rows[np.argsort(~is_first, kind="stable")]
    return rows[:most]


def closing_audit(
    problem: Problem,
    inputs: Inputs,
    graph: Graph,
    rows: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray | None,
    options: dict[str, Any],
    auditor_size: int,
    seed: int,
) -> AuditReport:
    """Audit the fitted network ``graph`` on the held-out ``rows``.

    The auditors are ReLU networks of ``auditor_size`` nodes, which read the features
    and the network's outputs.
    """
    device = prediction_device(problem.device)
    outputs = graph.evaluate(problem.encoding, problem.X, device, rows)
    mean = problem.head.prediction(outputs)
    exposure = None if problem.exposure is None else problem.exposure[rows]
    settings = Settings(
        subgroups=[],
        auditors=NetworkAuditor(auditor_size),
        random_state=seed,
        job="network",
        **options,
    )
    dataset = settings.read(
        None,
        y[rows],
        by_class(mean.T) if "classes" in options else mean,
        problem.weight[rows] / (1.0 if exposure is None else exposure),
        None if groups is None else groups[rows],
        exposure=exposure,
    )
    X, encoding = auditor_inputs(
        problem.X[rows], outputs, problem.encoding, np.arange(len(rows))
    )
    X = X.toarray() if sparse.issparse(X) else X

    def find(half: AuditRows, output: int, seed: int) -> Auditor:
        units = shuffled_units(half.weight, half.clusters, np.random.default_rng(seed))
        of_residual = replace(
            problem,
            X=half.codes.T,
            y=((half.y - half.prediction) * (1.0 - half.ties))[[output]].T,
            weight=half.weight,
            encoding=encoding,
            folds=hold_out(*units, HELD_OUT_SHARE),
        )
        auditor, _ = find_auditor(of_residual, auditor_size, seed)
        return lambda codes, _: auditor.evaluate(encoding, codes.T, device)[:, 0]

    names, columns = _named_columns(inputs)
    learner = AuditorFinder(
        NetworkAuditor.__name__,
        names,
        X[dataset.rows.order()].T,
        columns=np.append(columns, np.full(outputs.shape[1], len(names))),
        by_score=True,
        find=find,
    )
    fields, _ = audit_by_halves(learner, settings.prepare(dataset), settings)
    return AuditReport(**fields)


def _named_columns(inputs: Inputs) -> tuple[list[str], np.ndarray]:
    """Return the names of the columns in use, and each network input's index in them.

    Above ``_MAX_NAMED_COLUMNS``, all columns share one name.
    """
    positions, columns = np.unique(inputs.positions, return_inverse=True)
    if len(positions) > _MAX_NAMED_COLUMNS:
        return [f"all {len(positions):,} columns"], np.zeros_like(columns)
    return [inputs.labels[at] for at in positions], columns
