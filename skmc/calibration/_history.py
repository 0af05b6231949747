"""What a fit read, tried and changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skmc._data import Coding, sum_by_bin
from skmc._versions import Record
from skmc.calibration._plan import Attempt

_N_NAMED = 5


@dataclass(frozen=True)
class Change(Record, tag="change"):
    """How the mean held-out prediction moved in one group."""

    group: str
    share: float
    before: float
    after: float


@dataclass(frozen=True)
class History(Record, tag="record"):
    """What a fit read, tried and changed."""

    columns: list[str]
    notes: list[str]
    attempts: list[Attempt]
    changes: list[Change]


def largest_changes(
    codings: Sequence[Coding],
    codes: np.ndarray,
    weight: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    output_names: Sequence[str],
) -> list[Change]:
    """Find the one-column groups, or their low or high scores, that moved most."""
    weight = weight / weight.sum()
    found: list[tuple[float, int, Change]] = []
    for name, old, new in zip(output_names, before, after, strict=True):
        terms = np.column_stack([weight, weight * old, weight * new])
        middle = terms[:, 1].sum()
        whole = sum_by_bin(codes, terms)
        high = sum_by_bin(codes, terms * (old > middle * (1 + 1e-9))[:, None])
        sums = np.stack([whole, whole - high, high], axis=2)
        parts = "", f", scores up to {middle:.3g}", f", scores above {middle:.3g}"
        overall = Change(
            f"all rows{name}", 1.0, float(middle), float(terms[:, 2].sum())
        )
        found.append((abs(overall.after - overall.before), -1, overall))
        for column, coding in enumerate(codings):
            starts, n_bins = coding.group_starts(), len(coding.shares)
            if len(starts) < 2:
                continue
            share, was, now = np.add.reduceat(sums[column, :n_bins], starts).transpose(
                2, 0, 1
            )
            size = np.abs(now - was) / np.sqrt(np.maximum(share, 1e-9)) * [1, 0.8, 0.8]
            group, part = at = np.unravel_index(size.argmax(), size.shape)
            stop = starts[group + 1] if group + 1 < len(starts) else n_bins
            words = coding.describe(starts[group], stop) + parts[part] + name
            if share[at] > 1e-9:
                means = float(was[at] / share[at]), float(now[at] / share[at])
                found.append(
                    (size[at], column, Change(words, float(share[at]), *means))
                )
    best_of_column: dict[int, Change] = {}
    for size, column, change in sorted(found, key=lambda item: -item[0]):
        if size > 0:
            best_of_column.setdefault(column, change)
    return list(best_of_column.values())[:_N_NAMED]
