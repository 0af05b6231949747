"""Write the text of a fitted network's ``summary()``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._coding import MAX_BINS
from skmc._utils._messages import short_list
from skmc._versions import Record
from skmc.neural_network._audit import ViolationLimit
from skmc.neural_network._heads import Head, JointHead
from skmc.neural_network._inputs import Inputs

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
    lines.append(f"{loss}. The penalty for its size is {row['penalty']:.2g}.")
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
    """Describe a row of the path, such as "a network with 9 nodes"."""
    kind = f"an average of {row.members} networks" if row.members > 1 else "a network"
    if row.n_nodes == head.n_nodes:
        kind = "a linear model" if row.epochs else "a constant"
    grown = f" ({_count(row.growths, 'auditor')} added)" if row.growths else ""
    in_all = " in all" if row.members > 1 else ""
    return f"{kind} with {_count(row.n_nodes, 'node')}{in_all}{grown}"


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
    text = f"{title} is {path.loc[other, 'name']}. Its loss + penalty is higher by "
    text += f"{lead:.2g}"
    if precision is None:
        return f"{text}."
    pair = precision.loss_covariance[np.ix_([best, other], [best, other])]
    error = np.sqrt(np.maximum(pair.trace() - 2 * pair[0, 1], 0))
    if error < 1e-6:  # they predict alike, so only their penalties differ
        return f"{text}."
    verdict = "which is more than noise" if lead > Z * error else "which may be noise"
    return f"{text}{_plus_minus(error)}, {verdict}."


def describe_gamma(
    gamma: Any,
    alpha: float,
    epsilon: float | None,
    limit: ViolationLimit | None,
    head: Head,
) -> list[str]:
    """Return sentences on what γ rests on, and what would lower it."""
    if head.gamma(1.0) is None:
        return ["No theorem covers this loss with these settings, so there is no γ."]
    if limit is None:
        return ["The rows were too few for an audit, so there is no γ. Add rows."]
    if not limit.n_rows:
        return [
            f"γ = {gamma:.3g} was not measured, and may be too low: the release that "
            "fitted this network took ε to be 0. Fit it again."
        ]
    lines = []
    if isinstance(head, JointHead):
        pairs = zip(head.names, gamma, strict=True)
        each = ", ".join(f"{value:.3g} for {name!r}" for name, value in pairs)
        lines.append(
            f"In each output's own units, γ is {each}. The figures below are of the "
            "worst output, in standard units."
        )
        gamma = head.gamma(alpha + (epsilon or 0.0))
    lines += [
        f"No group is likely to have a violation (gap × share of rows) above γ = "
        f"{gamma:.3g}. That is an estimate, for groups that a small network can "
        "describe.",
        f"Such a network searched {limit.n_rows:,} held-out rows, and found a "
        f"violation of {limit.found:.2g}. Chance could hide {limit.margin:.2g} more.",
    ]
    if limit.instability:
        lines.append(
            "Training is partly random, and a search of more rows could find its "
            f"errors. They could add {limit.instability:.2g}."
        )
    return [*lines, _how_to_lower_gamma(alpha, epsilon, limit)]


def _how_to_lower_gamma(
    alpha: float, epsilon: float | None, limit: ViolationLimit
) -> str:
    """Say whether α, the training or the number of rows limits γ."""
    if not epsilon:
        return (
            f"γ is larger than that, since α = {alpha:.3g} sets a floor under it. So a "
            "smaller α would lower it."
        )
    total = f"That gives γ, with α = {alpha:.3g} and ε = {epsilon:.3g}."
    if limit.is_significant:
        return (
            f"{total} What was found is beyond chance, so more training would lower γ: "
            "allow more epochs, sizes or growth, or repair the network."
        )
    return f"{total} More rows would lower γ: four times as many would about halve it."


def describe_columns(inputs: Inputs) -> list[str]:
    """Return sentences on the columns that were left out, and on pooled categories."""
    lines = []
    if left_out := inputs.left_out:
        lines.append(
            f"Left out as ids, free text or nested values: {short_list(left_out)}."
        )
    for coding in inputs.codings.values():
        if len(coding.pooled) > 1:
            n_all = len(coding.categories) + len(coding.pooled)
            share = coding.shares[len(coding.categories)]
            lines.append(
                f"The rarest {len(coding.pooled):,} of the {n_all:,} categories of "
                f"{coding.name!r} ({share:.0%} of rows) were pooled into one."
            )
            if n_all > MAX_BINS:
                lines[-1] += " A repair of the network would give each an offset."
    return lines
