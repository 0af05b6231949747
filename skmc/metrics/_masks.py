"""What a report keeps of its segments' definitions, to find their rows in any X."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skmc._dataset._dataset import Dataset
from skmc._dataset._partition import as_table
from skmc._frames._partitions import is_partitioned, local_columns, map_lazily
from skmc._frames._table import Table
from skmc._inference import VIOLATED
from skmc._render._notes import REGION_COLUMN, REGIONS
from skmc._segments import Segment
from skmc._utils._messages import short_list
from skmc._utils._warnings import warn
from skmc._versions import Fields, Record
from skmc.metrics._examination import Examination
from skmc.metrics._known_columns import KnownColumns
from skmc.metrics._regions import Regions

# For each of some columns, the groups of which a row must be in one.
Conditions = list[tuple[int, list[int]]]
_REGION_NAMES = [f"{REGION_COLUMN} = {name}" for name in REGIONS]
_LEAST_OVERLAP = 0.5


@dataclass(frozen=True, eq=False)
class SegmentMasks(Record, tag="segment_masks"):
    """The definition of everything that a report names."""

    columns: KnownColumns
    segments: list[Segment]
    sizes_and_gaps: np.ndarray  # which tell segments of one name apart: (n_segments, 2)
    small_groups: dict[str, Conditions]  # by the name of their check
    regions: Regions | None

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        found: Examination,
        min_share: float,
        regions: Regions | None,
    ) -> "SegmentMasks":
        """Keep the definitions of the segments that were examined."""
        weight, evidence = found.measured[0].totals.weight, found.judged.evidence
        small: dict[int, list[int]] = {}
        for at in np.flatnonzero(weight < min_share * weight[0] * (1 - 1e-9)):
            if found.segments[at].depth == 1:
                ((column, code, _),) = found.segments[at].conditions
                small.setdefault(column, []).append(code)
        return cls(
            KnownColumns.of(found.sample.subgroups.encoder, dataset.columns),
            found.segments,
            np.c_[evidence.n, evidence.gap],
            {
                f"the small groups of {found.sample.codings[column].name}": [
                    (column, codes)
                ]
                for column, codes in small.items()
            },
            regions,
        )

    def to_stored(self) -> Fields:
        numbers = [each.to_numbers() for each in self.segments]
        return super().to_stored() | {"segments": numbers}

    @classmethod
    def from_stored(cls, stored: Fields) -> Fields:
        return stored | {"segments": [*map(Segment.from_numbers, stored["segments"])]}

    @cached_property
    def names(self) -> list[str]:
        """The name of each segment."""
        return [each.describe(self.columns.encoder.codings) for each in self.segments]

    def mask(self, findings: pd.DataFrame, segment: Any, X: Any, y_pred: Any) -> Any:
        """Return ``AuditReport.mask``. ``findings`` is the report's ``segments``."""
        if X is None:
            raise ValueError("X is None. Give the rows in which to find the segment.")
        name, row = name_and_row(findings, segment)
        name = _REGION_NAMES[REGIONS.index(name)] if name in REGIONS else name
        mark: Callable[[Any], np.ndarray]
        if self.regions is not None and name in _REGION_NAMES:
            region = _REGION_NAMES.index(name)
            is_violated = findings["status"] == VIOLATED
            is_finding = name in findings.loc[is_violated, "segment"].tolist()
            _check_region(self.regions, region, is_finding, X, y_pred)
            mark = partial(_in_region, self.regions, region, y_pred)
        else:
            mark = partial(_in_groups, self.columns, self._conditions(name, row))
        found = mark(local_columns(X))  # on Dask, this checks the columns at once
        return map_lazily(mark, X, found) if is_partitioned(X) else found

    def _conditions(self, name: str, row: Mapping[str, Any]) -> Conditions:
        """Return the definition of a name. ``row`` is its row of a table, if known."""
        if name == "all":
            return []
        if name in self.small_groups:
            return self.small_groups[name]
        found = [at for at, each in enumerate(self.names) if each == name]
        if not found:
            known = [*self.names, *self.small_groups]
            if self.regions is not None:
                known = _REGION_NAMES + known
            near = get_close_matches(name, known, n=3)
            raise ValueError(
                f"The report has no segment {name!r} that the columns of X define. "
                + (
                    f"The nearest are {short_list(near)}."
                    if near
                    else f"It has {short_list(known)}."
                )
            )
        if len(found) > 1:
            key = [row.get("n"), row.get("gap")]
            found = [at for at in found if self.sizes_and_gaps[at].tolist() == key]
        if len(found) != 1:
            raise ValueError(
                f"Several segments are named {name!r}. Give the row of report.segments "
                "that you mean, or rename the categories that look alike."
            )
        return [
            (column, list(range(start, stop)))
            for column, start, stop in self.segments[found[0]].conditions
        ]


def name_and_row(findings: pd.DataFrame, segment: Any) -> tuple[str, Any]:
    """Read the ``segment`` argument: a name, a row of a table, or an index label."""
    if isinstance(segment, str):
        return segment, {}
    row = segment
    if isinstance(segment, Integral) and not isinstance(segment, bool):
        if segment not in findings.index:
            raise ValueError(
                f"report.segments has no row {segment}: it has {len(findings):,} rows."
            )
        row = findings.loc[segment]
    elif isinstance(segment, pd.DataFrame) and len(segment) == 1:
        row = segment.iloc[0]
    elif hasattr(segment, "_asdict"):  # from itertuples
        row = segment._asdict()
    if isinstance(row, pd.Series | Mapping):
        name = row.get("segment", row.get("check", getattr(row, "name", None)))
        if isinstance(name, str):
            return name, row
    raise ValueError(
        "segment must be one name, one row of report.segments, or its index label; "
        f"got a {type(segment).__name__}."
    )


def _check_region(
    regions: Regions, region: int, is_finding: bool, X: Any, y_pred: Any
) -> None:
    """Refuse a ``y_pred`` that cannot be used, and warn if a finding needs one."""
    if y_pred is not None and (is_partitioned(X) or is_partitioned(y_pred)):
        raise ValueError(
            "With Dask, mask takes no y_pred. Audit with the score as a column of X, "
            "and it is read from there."
        )
    if y_pred is not None and regions.auditor is None:
        raise ValueError(
            "The report could not keep its auditor, which cannot be pickled. Leave out "
            "y_pred, or audit with a regressor that can be."
        )
    if (
        not is_finding
        or regions.predictions(_table(local_columns(X)), y_pred) is not None
    ):
        return
    if (overlap := regions.overlap(region)) < _LEAST_OVERLAP:
        warn(
            f"The region {REGIONS[region]!r} depends on the score, and X alone "
            f"marks it with an overlap of {overlap:.0%}. Give mask y_pred too."
        )


def _table(X: Any) -> Table:
    """Read X as an audit does, so that it may be a single column."""
    return as_table(X, None)


def _in_region(regions: Regions, region: int, y_pred: Any, X: Any) -> np.ndarray:
    """Mark the rows that a learned auditor puts in one region."""
    return regions(_table(X), y_pred) == region


def _in_groups(columns: KnownColumns, conditions: Conditions, X: Any) -> np.ndarray:
    """Mark the rows that meet every condition."""
    table = _table(X)
    inside = np.ones(table.n_rows, bool)
    for column, codes in conditions:
        inside &= np.isin(columns.groups(table, column), codes)
    return inside
