"""Audit a fitted network with small ReLU networks, and work out its bound γ."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse

from skmc._boosting._auditing import Auditor
from skmc._dataset._labels import by_class
from skmc._dataset._splits import shuffled_units
from skmc._estimands._outputs import SeveralOutputs
from skmc._render._outputs import output_title
from skmc._segments import AuditRows
from skmc._versions import Record
from skmc.metrics import AuditReport
from skmc.metrics._learned_audit import MIN_ROWS, AuditorFinder, audit_by_halves
from skmc.metrics._outputs import joined_fields, standard_deviation
from skmc.metrics._settings import Settings
from skmc.neural_network._auditor import HELD_OUT_SHARE, NetworkAuditor, find_auditor
from skmc.neural_network._devices import prediction_device
from skmc.neural_network._encoding import Encoding
from skmc.neural_network._graph import Graph
from skmc.neural_network._growth import auditor_inputs
from skmc.neural_network._heads import Head, JointHead
from skmc.neural_network._inputs import Inputs
from skmc.neural_network._splits import FitRows, hold_out
from skmc.neural_network._training import Problem

# The audited rows are held as a dense array, of no more cells than this.
_MAX_CELLS = 20_000_000
# With more columns, the report does not say which of them an auditor leans on.
_MAX_NAMED_COLUMNS = 200
_Z_OF_LIMIT = 3.09  # one-sided, at 99.9%
_MAX_MARGINS_OF_SEEDS = 2.0


@dataclass(frozen=True)
class ViolationLimit(Record, tag="violation_limit", in_files=True):
    """An upper limit on a network's violation: the sum of the first three fields.

    They are in the head's ``gamma_units``. An error that changes from one fit to the
    next is spread too thinly for the fit's auditor to learn, but one with more rows
    would find it.
    """

    found: float  # by the auditor
    margin: float  # that chance could hide
    instability: float  # the mean absolute difference between two fits
    is_significant: bool  # whether what was found is beyond chance
    n_rows: int
    loss: float  # the network's held-out loss

    def for_seeds(self) -> "ViolationLimit":
        """Cap an instability that comes from two seeds, and not two sets of rows.

        Seeds differ however many rows there are, mostly in ways that no small auditor
        can express. The audit would have found more than a few margins of the rest.
        """
        most = _MAX_MARGINS_OF_SEEDS * self.margin
        return replace(self, instability=min(self.instability, most))

    def epsilon(self, head: Head, alpha: float, loss: float) -> float:
        """Return the least ε for which γ(α + ε) reaches the limit (Theorem 3.5).

        ``loss`` is that of the network in question. If it is above that of the audited
        one, the network is further from the optimum by as much.
        """
        gamma_at_one = head.gamma(1.0)
        limit = self.found + self.margin + self.instability
        slack = (limit / gamma_at_one) ** 2 if gamma_at_one else 0.0
        return max(slack + max(loss - self.loss, 0.0) - alpha, 0.0)


@dataclass(frozen=True)
class ClosingAudit:
    """Audits a network's outputs with ReLU networks of ``auditor_size`` nodes.

    The auditors read the features and the outputs. ``options`` say what y is.
    """

    inputs: Inputs
    encoding: Encoding
    head: Head
    options: dict[str, Any]
    auditor_size: int
    device: torch.device

    def run(self, rows: FitRows, outputs: np.ndarray, seed: int) -> AuditReport:
        """Audit outputs, for rows that the network did not train on."""
        kept = _rows_that_fit(rows, np.random.default_rng(seed))
        rows, outputs = rows.take(kept), outputs[kept]
        mean, head = self.head.prediction(outputs), self.head
        if not isinstance(head, JointHead):
            return self._of_output(rows, outputs, mean, seed, self.options)[0]
        reports, scales = [], []
        for at, (name, part) in enumerate(zip(head.names, head.parts, strict=True)):
            options = {
                "outcome": "continuous" if type(part) is Head else "auto",
                "n_outputs": head.n_outputs,
                "title": output_title(name),
            }
            own = replace(rows, y=rows.y[:, at])
            report, scale = self._of_output(own, outputs, mean[:, [at]], seed, options)
            reports.append(report)
            scales.append(scale)
        several = SeveralOutputs(head.names)
        return AuditReport(**joined_fields(several, reports, scales, None))

    def _of_output(
        self,
        rows: FitRows,
        outputs: np.ndarray,
        mean: np.ndarray,
        seed: int,
        options: dict[str, Any],
    ) -> tuple[AuditReport, float]:
        """Audit one column of y. Return the report, and y's standard deviation."""
        settings = Settings(
            subgroups=[],
            auditors=NetworkAuditor(self.auditor_size),
            random_state=seed,
            job="network",
            **options,
        )
        dataset = settings.read(
            None,
            rows.y,
            by_class(mean.T) if "classes" in options else mean,
            rows.weight / (1.0 if rows.exposure is None else rows.exposure),
            rows.groups,
            exposure=rows.exposure,
        )
        X, encoding = auditor_inputs(
            rows.X, outputs, self.encoding, np.arange(len(outputs))
        )
        X = X.toarray() if sparse.issparse(X) else X
        names, columns = _named_columns(self.inputs)
        learner = AuditorFinder(
            NetworkAuditor.__name__,
            names,
            X[dataset.rows.order()].T,
            columns=np.append(columns, np.full(outputs.shape[1], len(names))),
            by_score=True,
            find=partial(self._find, encoding),
        )
        sample = settings.prepare(dataset)
        fields, _ = audit_by_halves(learner, sample, settings)
        return AuditReport(**fields, title=settings.title), standard_deviation(sample)

    def of_graphs(self, graphs: list[Graph], rows: FitRows) -> dict[str, list[float]]:
        """Return each network's violation on new rows, and its lower bound."""
        reports = [
            self.run(rows, graph.evaluate(self.encoding, rows.X, self.device), seed=0)
            for graph in graphs
        ]
        return {
            "violation": [report.violation for report in reports],
            "lower_bound": [report.lower_bound for report in reports],
        }

    def _find(
        self, encoding: Encoding, half: AuditRows, output: int, seed: int
    ) -> Auditor:
        """Train an auditor on the residuals of one half of the rows."""
        units = shuffled_units(half.weight, half.clusters, np.random.default_rng(seed))
        residual = ((half.y - half.prediction) * (1.0 - half.ties))[[output]].T
        folds = hold_out(*units, HELD_OUT_SHARE)
        problem = Problem(
            half.codes.T, residual, half.weight, encoding, folds, self.head, self.device
        )
        auditor, _ = find_auditor(problem, self.auditor_size, seed)
        device = prediction_device(self.device)
        return lambda codes, _: auditor.evaluate(encoding, codes.T, device)[:, 0]

    def limit(
        self,
        report: AuditReport,
        rows: FitRows,
        outputs: np.ndarray,
        loss: float,
        instability: float,
    ) -> ViolationLimit:
        """Return what the auditor found, with 3.09 standard errors as its margin.

        The standard error is that of an auditor of ±1: √(Σ (wr)²) / Σ w, for the output
        with the largest. It is by groups, if that is more.
        """
        units = self.head.gamma_units
        reports = report.by_output.values() if report.by_output else [report]
        found = np.max(np.array([each.violation for each in reports]) / units)
        terms = ((rows.targets - self.head.mean(outputs)) / units).T * rows.weight
        squares = np.square(terms).sum(axis=1).max()
        if rows.groups is not None:
            sums = np.array([np.bincount(rows.groups, each) for each in terms])
            squares = max(squares, np.square(sums).sum(axis=1).max())
        # The audit may have taken only a sample of the rows.
        error = np.sqrt(squares * len(rows.y) / report.n_rows) / rows.weight.sum()
        margin = float(_Z_OF_LIMIT * error)
        return ViolationLimit(
            float(found),
            margin,
            instability,
            report.p_value < report.level,
            report.n_rows,
            loss,
        )


def has_enough_rows(rows: FitRows) -> bool:
    """Tell whether there are enough independent rows for an audit."""
    return len(rows.y if rows.groups is None else np.unique(rows.groups)) >= MIN_ROWS


def _rows_that_fit(rows: FitRows, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of as many rows with weight as fit in a dense array.

    One row of each group is taken first, to keep as many independent rows as possible.
    """
    kept = np.flatnonzero(rows.weight)
    most = max(_MAX_CELLS // rows.X.shape[1], MIN_ROWS)
    if len(kept) <= most:
        return kept
    kept = rng.permutation(kept)
    if rows.groups is not None:
        is_first = np.isin(np.arange(len(kept)), np.unique(rows.groups[kept], True)[1])
        kept = kept[np.argsort(~is_first, kind="stable")]
    return kept[:most]


def _named_columns(inputs: Inputs) -> tuple[list[str], np.ndarray]:
    """Return the names of the columns in use, and each network input's index in them.

    Above ``_MAX_NAMED_COLUMNS``, all columns share one name.
    """
    positions, columns = np.unique(inputs.positions, return_inverse=True)
    if len(positions) > _MAX_NAMED_COLUMNS:
        return [f"all {len(positions):,} columns"], np.zeros_like(columns)
    return [inputs.labels[at] for at in positions], columns
