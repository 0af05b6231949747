"""Write the text of a fitted network's ``summary()``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skmc._utils._messages import short_list
from skmc._versions import Record
from skmc.metrics import AuditReport
from skmc.neural_network._heads import Head

Z = 1.96  # for 95% intervals


@dataclass(frozen=True, eq=False)
class Precision(Record, tag="precision", in_files=True):
    """The sampling error of a size search, and the numbers of rows behind it.

    ``loss_covariance`` is that of the candidates' held-out losses, of shape
    (n_candidates, n_candidates). A model from an old pickle has no ``Precision``.
    """

    loss_covariance: np.ndarray
    n_held_out: int
    n_folds: int
    n_rows: int
    least_alpha: float  # the least α whose γ the audit can tell from zero


def describe_choice(
    path: pd.DataFrame, best: int, head: Head, precision: Precision | None
) -> list[str]:
    """Return sentences on which candidate of the path won, and by how much."""
    path = path.assign(name=[_candidate_name(row, head) for row in path.itertuples()])
    row = path.iloc[best]
    lines = [f"The best of {_count(len(path), 'candidate')} is {row['name']}."]
    loss = f"Its held-out loss is {row['loss']:.4g}"
    if precision is not None:
        folds = f" in {precision.n_folds} folds" if precision.n_folds > 1 else ""
        loss += (
            f"{_plus_minus(row['loss_se'])}, on {precision.n_held_out:,} rows{folds}"
        )
    lines.append(f"{loss}, and its penalty is {row['penalty']:.2g}.")
    # A growth that took no step is the same function again.
    rivals = path[path["loss"] != row["loss"]]
    if len(rivals):
        runner_up = rivals["objective"].idxmin()
        smallest = path["n_nodes"].idxmin()
        lines.append(_describe_lead("The runner-up", path, best, runner_up, precision))
        if smallest not in (best, runner_up):
            lines.append(
                _describe_lead("The smallest", path, best, smallest, precision)
            )
    return lines


def _candidate_name(row: Any, head: Head) -> str:
    """Describe a row of the path, such as "a network with 9 nodes after 1 growth"."""
    kind = f"an average of {row.members} networks" if row.members > 1 else "a network"
    if row.n_nodes == head.n_nodes:
        kind = "a linear model" if row.epochs else "a constant"
    grown = f" after {_count(row.growths, 'growth')}" if row.growths else ""
    return f"{kind} with {_count(row.n_nodes, 'node')}{grown}"


def _count(number: int, noun: str) -> str:
    """Format a number with its noun, such as "1 node" or "2 nodes"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _plus_minus(error: float) -> str:
    """Format a standard error as " ± " and a 95% half-width; "" if it is not finite."""
    return f" ± {Z * error:.2g}" if np.isfinite(error) else ""


def _describe_lead(
    title: str, path: pd.DataFrame, best: int, other: int, precision: Precision | None
) -> str:
    """Return a sentence on how far candidate ``other`` is behind the winner.

    It compares loss + penalty. Both losses come from the same rows, so the standard
    error is that of a paired difference.
    """
    lead = path.loc[other, "objective"] - path.loc[best, "objective"]
    text = f"{title}, {path.loc[other, 'name']}, is behind by {lead:.2g}"
    if precision is None:
        return f"{text}."
    pair = precision.loss_covariance[np.ix_([best, other], [best, other])]
    error = np.sqrt(np.maximum(pair.trace() - 2 * pair[0, 1], 0))
    verdict = "more than noise" if lead > Z * error else "which may be noise"
    return f"{text}{_plus_minus(error)}, {verdict}."


def describe_gamma(
    gamma: float | None,
    alpha: float,
    audit: AuditReport | None,
    precision: Precision | None,
) -> list[str]:
    """Return sentences on whether the audit refuted γ, and had enough rows to."""
    if gamma is None:
        return ["No theorem covers this loss or these bounds, so there is no γ."]
    lines = [f"With α = {alpha:.3g}, the target for the violation is γ = {gamma:.3g}."]
    if audit is None:
        lines.append("This network was not audited, so γ has not been checked.")
    elif audit.lower_bound > gamma:
        lines.append(refutation(gamma, audit))
    else:
        lines.append(
            f"An audit of {audit.n_rows:,} other rows did not refute it, which is no "
            "proof."
        )
    if precision is None:
        return lines
    if alpha >= precision.least_alpha:
        enough = "The rows are enough to check γ"
        return [*lines, f"{enough}: an audit's standard error is at most half of it."]
    ratio = precision.least_alpha / alpha
    return [
        *lines,
        f"The rows are too few to check γ: a violation below about "
        f"{gamma * ratio**0.5:.2g} is lost in the audit's noise. That takes about "
        f"{float(f'{precision.n_rows * ratio:.2g}'):,.0f} rows, or "
        f"alpha={precision.least_alpha:.2g}, which alpha='auto' picks.",
    ]


def refutation(gamma: float, audit: AuditReport) -> str:
    """Return the message for an audit whose violation is provably above γ."""
    return (
        f"The audit refutes gamma_ = {gamma:.3g}: on {audit.n_rows:,} rows that "
        f"training never saw, the violation is at least {audit.lower_bound:.3g}. "
        "Train with more sizes, epochs or growth, or repair the network with a "
        "multicalibrated estimator."
    )


def describe_columns(left_out: list[str]) -> list[str]:
    """Return a sentence that names the columns that were left out, if there are any."""
    if not left_out:
        return []
    return [f"Left out as ids, free text or nested values: {short_list(left_out)}."]
