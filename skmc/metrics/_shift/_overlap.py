"""Compare new rows with labelled ones: how to reweight those, and what they lack."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from skmc._binning._numbers import show_number
from skmc._dataset._time_columns import holds_time
from skmc._frames._categories import canonical_value
from skmc._frames._columns import CategoricalColumn, NumericColumn
from skmc._frames._table import Table
from skmc._utils._names import normalize_name
from skmc.calibration import MulticalibratedClassifier
from skmc.metrics._shift._new_rows import ScoredFrame

# Of new rows like n labelled ones, a share of more than 7 / n lies beyond their largest
# value once in 1,000 times.
_BY_CHANCE = 7
_N_NAMED = 5
_PERIOD = re.compile(r"(^| )(year|quarter|month)$")


class Pooled(NamedTuple):
    """The labelled rows, followed by a sample of the new rows."""

    frame: pd.DataFrame
    scores: np.ndarray
    weight: np.ndarray  # with a mean of 1 in each part
    n_labelled: int

    @classmethod
    def of(cls, labelled: ScoredFrame, new: ScoredFrame) -> "Pooled":
        return cls(
            pd.concat([labelled.frame, new.frame], ignore_index=True),
            np.hstack([labelled.scores, new.scores]),
            np.concatenate(
                [each.weight / each.weight.mean() for each in (labelled, new)]
            ),
            len(labelled.weight),
        )

    @property
    def new_shares(self) -> np.ndarray:
        """Each new row's share of their weight."""
        weight = self.weight[self.n_labelled :]
        return weight / weight.sum()


def later_times(labelled: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    """Return the columns of time in which new rows come after all labelled ones."""
    found, tables = [], (Table(labelled), Table(new))
    for position, name in enumerate(labelled.columns):
        old, now = (table.column(position) for table in tables)
        if not (isinstance(old, NumericColumn) and isinstance(now, NumericColumn)):
            continue
        values = np.concatenate([old.values, now.values])
        is_time = holds_time(name, old.kind, values[~np.isnan(values)])
        is_later = (now.values > np.fmax.reduce(old.values)).any()
        if is_later and (is_time or _PERIOD.search(normalize_name(name))):
            found.append(name)
    return found


def density_ratios(
    pooled: Pooled, columns: list[str], clusters: np.ndarray | None, seed: int
) -> np.ndarray:
    """Return how much likelier each pooled row is among new rows than labelled ones.

    That is the cross-fitted odds of a classifier that tells the two apart, from the
    columns and the score. Where it cannot, every ratio is the same.
    """
    n_rows, n_labelled = len(pooled.weight), pooled.n_labelled
    X = pooled.frame[columns].set_axis(range(len(columns)), axis=1)
    X[len(columns)] = pooled.scores.max(axis=0)
    if len(pooled.scores) > 1:
        X[len(columns) + 1] = pd.Categorical(pooled.scores.argmax(axis=0))
    if clusters is not None:
        clusters = np.append(clusters, np.arange(n_labelled, n_rows))
    model = MulticalibratedClassifier(features=list(X.columns), random_state=seed)
    is_new = np.arange(n_rows) >= n_labelled
    (chance,) = model._fit_and_hold_out(X, is_new, pooled.weight, groups=clusters)
    chance = chance.clip(1e-6, 1 - 1e-6)
    return chance / (1 - chance) * n_labelled / (n_rows - n_labelled)


def find_outside(pooled: Pooled, columns: list[str]) -> dict[str, np.ndarray]:
    """Mark the new rows with values that no labelled row has, by the name of each kind.

    New rows always reach a little further by chance, and that is not counted.
    """
    table = Table(pooled.frame)
    found: dict[str, np.ndarray] = {}
    for name in columns:
        column = table.column(table.names.index(name))
        if isinstance(column, CategoricalColumn):
            found |= dict(_unseen_categories(name, column, pooled))
        elif column is not None:
            found |= dict(_unseen_numbers(name, column, pooled))
    return found


def _unseen_numbers(
    name: str, column: NumericColumn, pooled: Pooled
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the new rows below or above the labelled range, and the missing ones."""
    old, new = np.split(column.values, [pooled.n_labelled])
    low, high = np.fmin.reduce(old), np.fmax.reduce(old)
    kinds = {f"{name} is missing": np.isnan(new) & ~np.isnan(old).any()}
    if np.isnan(low):
        kinds[f"{name} is not missing"] = ~np.isnan(new)
    else:
        kinds[f"{name} < {show_number(low, column.kind)}"] = new < low
        kinds[f"{name} > {show_number(high, column.kind)}"] = new > high
    for kind, rows in kinds.items():
        if pooled.new_shares @ rows > _BY_CHANCE / pooled.n_labelled:
            yield kind, rows


def _unseen_categories(
    name: str, column: CategoricalColumn, pooled: Pooled
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the new rows of each category that no labelled row has.

    By chance, their share is about that of the labelled rows whose category occurs once
    (Good, 1953).
    """
    keys = pd.Series([*map(canonical_value, column.categories), None], dtype=object)
    same, distinct = pd.factorize(keys, use_na_sentinel=False)  # so that 1 equals "1"
    old, new = np.split(same[column.codes], [pooled.n_labelled])
    counts = np.bincount(old, minlength=len(distinct))
    shares = np.bincount(new, pooled.new_shares, len(distinct)) * (counts == 0)
    if shares.sum() <= 3 * np.count_nonzero(counts == 1) / pooled.n_labelled:
        return
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    for code in order[:_N_NAMED]:
        at = int(np.argmax(same == code))
        is_missing = at == len(column.categories)
        words = "is missing" if is_missing else f"= {column.categories[at]}"
        yield f"{name} {words}", new == code
    if len(order) > _N_NAMED:
        yield f"{name} is another new category", np.isin(new, order[_N_NAMED:])


def unlike_any_labelled(
    pooled: Pooled, ratios: np.ndarray, is_outside: np.ndarray
) -> np.ndarray | None:
    """Mark new rows whose density ratio is far beyond every labelled row's.

    Unless they are outside already, they have familiar values in a new combination.
    Return None if there are few.
    """
    old, new = np.split(ratios, [pooled.n_labelled])
    rows = (new > max(2 * old.max(), _BY_CHANCE)) & ~is_outside
    return rows if pooled.new_shares @ rows > _BY_CHANCE / pooled.n_labelled else None
