"""Measure chosen groups for a picture, without the rest of an audit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skmc._data import brief
from skmc.metrics._curves import cumulative_residuals, reliability
from skmc.metrics._judge import judge
from skmc.metrics._measure import Measurement, measure, segment_name
from skmc.metrics._noise import fit_noise
from skmc.metrics._pieces import read_source
from skmc.metrics._sample import Sample
from skmc.metrics._settings import Settings
from skmc.metrics._subgroups import choose_search

_MAX_SIDE = 60
_OPTIONS = {
    "sample_weight",
    "groups",
    "outcome",
    "score_scale",
    "classes",
    "pos_label",
    "level",
    "n_jobs",
}


@dataclass(frozen=True)
class View:
    """A sample with one output."""

    sample: Sample
    settings: Settings

    @classmethod
    def of(
        cls, X: Any, y: Any, y_pred: Any, options: dict[str, Any], **chosen: Any
    ) -> "View":
        if unknown := sorted(options.keys() - _OPTIONS):
            raise ValueError(
                f"This picture takes no {brief(unknown)}. Its options are "
                f"{brief(sorted(_OPTIONS))}."
            )
        options = dict(options)
        source = read_source(
            X,
            y,
            y_pred,
            options.pop("sample_weight", None),
            options.pop("groups", None),
        )
        settings = Settings(**options, **chosen)
        sample = settings.prepare(source)
        if len(sample.scores) > 1:
            raise ValueError(
                "This picture shows one class. Give pos_label, one of "
                f"{brief(sample.outcome.labels)}."
            )
        return cls(sample, settings)

    def _measure(self, *tuples: tuple[int, ...], by_score: bool = True) -> Measurement:
        wanted = list(dict.fromkeys([(), *tuples]))
        return measure(
            self.sample, wanted, 0, fit_noise(self.sample), by_score, lambda _: True
        )

    def reliability(self, n_bins: int) -> pd.DataFrame:
        columns = tuple(range(len(self.sample.codings)))
        measured = self._measure(columns)
        return reliability(
            self.sample, measured, 0 if columns else None, n_bins, self.settings.level
        )

    def grid(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return each pair of groups' gap and p-value; NaN where too small."""
        sample, level = self.sample, self.settings.level
        if len(sample.sizes) != 2 or max(sample.sizes) > _MAX_SIDE:
            raise ValueError(
                f"A heat map needs two different columns, each of at most {_MAX_SIDE} "
                "groups."
            )
        measured = self._measure((0, 1), by_score=False)
        table = judge(sample, [measured], False, np.zeros(1), level).table
        values = np.full((2, *sample.sizes), np.nan)
        for segment, row in zip(measured.segments, table.itertuples(), strict=True):
            if segment and not row.too_small:
                values[:, segment[0][1], segment[1][1]] = row.gap, row.p_value
        rows, columns = (
            [c.describe(g, g + 1) for g in range(len(c.shares))] for c in sample.codings
        )
        return pd.DataFrame(values[0], rows, columns), pd.DataFrame(
            values[1], rows, columns
        )

    def cumulative(self, name: str | None) -> tuple[str, pd.DataFrame]:
        """Return the running residual of the named segment, or of the worst one."""
        sample, level = self.sample, self.settings.level
        tuples, _ = choose_search(sample.sizes, self.settings.max_depth)
        found = measure(sample, tuples, 0, fit_noise(sample), True, lambda _: False)
        names = [segment_name(sample, segment) for segment in found.segments]
        if name is None:
            name = names[
                judge(sample, [found], True, np.zeros(1), level)
                .table["_log_p"]
                .argmin()
            ]
        if name not in names:
            raise ValueError(
                f"No segment is called {name!r}. There are {brief(names)}."
            )
        segment = found.segments[names.index(name)]
        measured = self._measure(tuple(column for column, _ in segment))
        return name, cumulative_residuals(
            sample, measured, 0, measured.segments.index(segment), level
        )
