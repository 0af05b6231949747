"""The rows that a report keeps, for the measures that are computed on request."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._ranks import REVERSED_RANK
from skmc._dataset._dataset import Dataset
from skmc._dataset._partition import Partition
from skmc._estimands._base import Estimand
from skmc._estimands._choice import ESTIMANDS
from skmc._inference import (
    Group,
    error_rates,
    fit_smooth_curve,
    group_measures,
    net_benefit,
)
from skmc._render import _notes
from skmc._segments import AuditRows, sum_by_cell
from skmc._utils._arrays import as_numbers, refuse_rows
from skmc._versions import Fields, Record
from skmc.losses._links import LINKS, Link
from skmc.metrics._examination import Examination

# Of partitioned rows, about this many are brought together.
_MAX_GATHERED = 1_000_000
_ENDS = "", "_low", "_high"


@dataclass(frozen=True, eq=False)
class GroupedRows(Record, tag="grouped_rows"):
    """A copy of an audit's rows, with the one-column groups that they fall in."""

    kind: str  # the estimand's name
    level: float
    names: list[str]  # "all", and then each group, by column and by code
    counts: np.ndarray  # of each one's rows in the audit
    ratios: np.ndarray  # the audit's, with their intervals: (n_groups, 3)
    places: np.ndarray  # the column and code of each group but "all"
    codes: np.ndarray
    y: np.ndarray
    prediction: np.ndarray
    score: np.ndarray | None  # if it is not the prediction
    weight: np.ndarray | None  # None is equal weights, without ``cases``
    clusters: np.ndarray | None
    is_incomplete: np.ndarray  # whether each group has outcomes that cannot be known
    cases: np.ndarray | None = None  # of each row, in a table of totals
    # Of each group in the audit, without sample weights. None if there are none.
    events: np.ndarray | None = None
    exposure: np.ndarray | None = None
    is_reversed: bool = False  # whether ``score`` falls as the outcome rises

    @staticmethod
    def _upgrade_from_2(stored: Fields) -> Fields:
        added = {"cases": None, "events": None, "exposure": None, "is_reversed": False}
        return added | {"is_incomplete": np.zeros(len(stored["names"]), bool)} | stored

    @property
    def link(self) -> Link:
        """The link on whose scale the slope and the curve are fitted."""
        return LINKS[ESTIMANDS[self.kind].link_name]

    def measures(self) -> pd.DataFrame:
        """Return the table of ``AuditReport.measures``."""
        link, rows, indices = self.link, [], []
        for n, ratio, group in zip(
            self.counts, self.ratios, self._groups(), strict=True
        ):
            found = {"ratio": ratio}
            if len(group.y):
                found |= group_measures(group, link, self.kind == "binary", self.level)
            indices.append(
                fit_smooth_curve(group, link).ici if len(group.y) else np.nan
            )
            cells = (zip(_ENDS, each, strict=True) for each in found.values())
            rows.append(
                {"n": n}
                | {
                    k + end: v
                    for k, own in zip(found, cells, strict=True)
                    for end, v in own
                }
            )
        table = pd.DataFrame(rows, self.names).assign(ici=indices)
        table.loc[self.is_incomplete, "ratio":] = np.nan
        for name, totals in ("exposure", self.exposure), ("events", self.events):
            if totals is not None:
                table.insert(1, name, np.where(self.is_incomplete, np.nan, totals))
        if self.score is not None:
            # A rank was mapped to the outcomes of all rows, so these hold by design.
            table.loc["all", "ratio":"slope_high"] = np.nan
            table.loc["all", "ici"] = np.nan
        return table

    def curve(self) -> pd.DataFrame:
        """Return the smooth calibration curve of all rows, with a pointwise band.

        The columns are predicted (ascending, over the range of the predictions),
        observed, low and high. The band is NaN without events, or with under 10
        independent rows. There are no rows if the outcomes cannot be known.
        """
        columns = ["predicted", "observed", "low", "high"]
        if self.is_incomplete[0]:
            return pd.DataFrame(columns=columns, dtype=float)
        group = self.everyone()
        curve = fit_smooth_curve(group, self.link)
        grid = curve.grid()
        low, high = curve.band(group, self.kind == "binary", grid, self.level)
        return pd.DataFrame(np.c_[grid, curve(grid), low, high], columns=columns)

    def histogram(self, edges: Any) -> np.ndarray:
        """Return the share of all weight whose prediction lies in each bin."""
        weight = self.everyone().weight
        return np.histogram(self.prediction, edges, weights=weight)[0] / weight.sum()

    def net_benefit(self, thresholds: Any) -> pd.DataFrame:
        """Return the table of ``AuditReport.net_benefit``, with its details."""
        thresholds = as_numbers(np.ravel(thresholds), "thresholds")
        is_bad = (thresholds < 0) | (thresholds >= 1)
        refuse_rows(thresholds, is_bad, "thresholds", "Give risks from 0 to below 1.")
        if not len(thresholds):
            raise ValueError("thresholds is empty. Give risks from 0 to below 1.")
        parts = ["net_benefit", "low", "high", "treat_all"]
        columns = pd.MultiIndex.from_product([thresholds, parts])
        rows = [
            np.ravel([net_benefit(group, t, self.level) for t in thresholds])
            if len(group.y)
            else np.full(len(columns), np.nan)
            for group in self._groups()
        ]
        table = pd.DataFrame(rows, self.names, columns)
        table.loc[self.is_incomplete] = np.nan
        return table

    def error_rates(self, threshold: Any) -> pd.DataFrame:
        """Return the table of ``AuditReport.error_rates``."""
        if not isinstance(threshold, Real) or not np.isfinite(float(threshold)):
            raise ValueError(f"threshold must be one finite number; got {threshold!r}.")
        cut = float(threshold)
        if self.score is None and not 0 <= cut <= 1:
            raise ValueError(f"threshold must be a risk from 0 to 1; got {threshold}.")
        sign = -1 if self.is_reversed else 1
        rows = []
        for group in self._groups():
            rates = error_rates(group, sign * group.score >= sign * cut, self.level)
            rows.append(np.concatenate(list(rates.values())))
        columns = [name + end for name in rates for end in _ENDS]
        table = pd.DataFrame(rows, self.names, columns)
        table.loc[self.is_incomplete] = np.nan
        return table

    def without_groups(self) -> "GroupedRows":
        """Return the same rows with no group but "all", whose tables come quickly."""
        by_group = "names", "counts", "ratios", "is_incomplete", "events", "exposure"
        own = {name: getattr(self, name) for name in by_group}
        first = {name: each[:1] for name, each in own.items() if each is not None}
        return replace(self, places=self.places[:0], **first)

    def everyone(self) -> Group:
        """Return all rows as one group."""
        score = self.prediction if self.score is None else self.score
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        y = self.y.astype(float)
        return Group(y, self.prediction, score, weight, self.clusters, self.cases)

    def _groups(self) -> Iterator[Group]:
        """Yield all rows, and then the rows of each group, as in ``names``."""
        everyone = self.everyone()
        yield everyone
        for column in np.unique(self.places[:, 0]):
            # One sort for a column, and not a pass over the rows for each group.
            order = np.argsort(self.codes[column], kind="stable")
            ordered = self.codes[column, order]
            for code in self.places[self.places[:, 0] == column, 1].astype(
                ordered.dtype
            ):
                own = order[
                    ordered.searchsorted(code) : ordered.searchsorted(code, "right")
                ]
                yield Group._make(None if a is None else a[own] for a in everyone)


def keep_rows(
    dataset: Dataset, found: Examination, level: float
) -> tuple[GroupedRows | None, list[str]]:
    """Return the rows that a report keeps for its measures, and any notes on them.

    With several classes, they are the rows of the predicted class.
    """
    sample = found.samples[-1]
    if len(sample.scores) > 1 or not sample.estimand.has_measures:
        return None, []
    at = [index for index, each in enumerate(found.segments) if each.depth < 2]
    groups = [found.segments[index] for index in at[1:]]
    places = np.array([each.conditions[0][:2] for each in groups], int).reshape(-1, 2)
    partitions = sample.rows
    n_stored, events, exposure = partitions.zip(dataset.partitions).sum(
        partial(_group_totals, sample.estimand, sample.has_rates, sample.sizes, places)
    )
    share = 1.0 if partitions.in_memory else min(_MAX_GATHERED / n_stored, 1)
    if sample.is_rank:
        read = partial(
            sample.estimand.read_scores, is_rank=True, wording=sample.wording
        )
        partitions = partitions.zip(dataset.partitions).map(partial(_with_scores, read))
    (parts,) = partitions.sum(partial(_subsample, share))
    rows = _concatenate(parts)
    evidence = found.by_output[-1].evidence
    is_binary = sample.estimand.has_classes and not sample.n_censored
    kept = GroupedRows(
        "binary" if is_binary else sample.estimand.name,
        level,
        names=["all", *(each.describe(sample.codings) for each in groups)],
        counts=evidence.n[at],
        ratios=np.c_[evidence.ratio, evidence.ratio_low, evidence.ratio_high][at],
        places=places,
        codes=rows.codes,
        y=rows.y[0].astype(bool) if is_binary else rows.y[0],
        prediction=rows.prediction[0],
        score=rows.prediction[1] if sample.is_rank else None,
        weight=rows.weight if np.ptp(rows.weight) or dataset.has_trials else None,
        clusters=rows.clusters,
        is_incomplete=found.measured[-1].totals.is_incomplete[at],
        cases=rows.counts,
        events=events if len(events) else None,
        exposure=exposure if len(exposure) else None,
        is_reversed=REVERSED_RANK in sample.reading_notes,
    )
    notes = _notes.sampled_measures(len(rows.weight)) if share < 1 else []
    if kept.kind in ("binary", "count"):
        is_certain = np.isin(kept.prediction, sample.estimand.support)
        is_wrong = is_certain & (kept.y != kept.prediction)
        notes += _notes.wrongly_certain(int(rows.counts_or_ones[is_wrong].sum()))
    return kept, notes


def _group_totals(
    estimand: Estimand,
    has_rates: bool,
    sizes: list[int],
    places: np.ndarray,
    pair: tuple[AuditRows, Partition],
) -> list[Any]:
    """Return a partition's number of rows, and each group's events and exposure.

    An array is empty if the outcome has no such thing.
    """
    rows, partition = pair
    exposure = None
    if has_rates:
        given = (
            partition.weight_or_ones
            if partition.exposure is None
            else partition.exposure
        )
        exposure = given[partition.order()]

    def by_group(values: np.ndarray | None) -> np.ndarray:
        if values is None:
            return np.zeros(0)
        values = np.asarray(values, float)[None]
        sums = [
            sum_by_cell(values, codes, size)[0]
            for codes, size in zip(rows.codes, sizes, strict=True)
        ]
        return np.array([values.sum(), *(sums[c][code] for c, code in places)], float)

    return [
        len(rows.weight),
        by_group(estimand.events(rows, partition)),
        by_group(exposure),
    ]


def _with_scores(read: Any, pair: tuple[AuditRows, Any]) -> AuditRows:
    """Append the raw rank to ``prediction``, as a second row."""
    rows, partition = pair
    score = read(partition.scores)[:, partition.order()]
    return replace(rows, prediction=np.concatenate([rows.prediction, score]))


def _subsample(share: float, rows: AuditRows) -> list[tuple[AuditRows]]:
    """Draw a random fraction ``share`` of a partition's clusters or rows.

    The result is wrapped in a tuple, so that adding partitions' results lists them.
    """
    if share < 1:
        n_rows = len(rows.weight)
        units = np.arange(n_rows) if rows.clusters is None else rows.clusters
        luck = np.random.default_rng(0).random(units.max(initial=0) + 1)
        rows = rows.take(luck[units] < share)
    return [(rows,)]


def _concatenate(parts: tuple[AuditRows, ...]) -> AuditRows:
    """Concatenate partitions into arrays that share no memory with the user's."""
    fields = zip(*(vars(each).values() for each in parts), strict=True)
    *arrays, clusters, _, _, _, counts = fields
    ids = None
    if clusters[0] is not None:
        ids = np.concatenate([own * len(parts) + at for at, own in enumerate(clusters)])
    codes, bins, y, prediction, weight = (np.concatenate(a, axis=-1) for a in arrays)
    cases = None if counts[0] is None else np.concatenate(counts)
    return AuditRows(codes, bins, y, prediction, weight, ids, counts=cases)
