"""Measure chosen groups for a picture, without the rest of an audit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skmc._estimands._sample import Sample
from skmc._inference import (
    AuditedOutput,
    Judgement,
    Measurement,
    cumulative_residuals,
    judge,
    measure,
)
from skmc._segments import Columns
from skmc._utils._messages import short_list
from skmc.metrics._settings import Settings
from skmc.metrics._tables import reliability_table

_MAX_SIDE = 60
_OPTIONS = {
    "sample_weight",
    "exposure",
    "trials",
    "groups",
    "horizon",
    "quantile",
    "coverage",
    "outcome",
    "score_scale",
    "classes",
    "pos_label",
    "level",
    "n_jobs",
}


@dataclass(frozen=True)
class View:
    """A prepared sample with one output, from which a display takes its numbers."""

    sample: Sample
    settings: Settings

    @classmethod
    def of(
        cls, X: Any, y: Any, y_pred: Any, options: dict[str, Any], **chosen: Any
    ) -> "View":
        """Validate and bin a display's data. ``chosen`` are settings that it fixes."""
        if unknown := sorted(options.keys() - _OPTIONS):
            raise ValueError(
                f"This picture takes no {short_list(unknown)}. Its options are "
                f"{short_list(sorted(_OPTIONS))}."
            )
        options = dict(options)
        rows = {
            k: options.pop(k, None)
            for k in ("sample_weight", "exposure", "trials", "groups")
        }
        settings = Settings(**options, **chosen)
        sample = settings.prepare(settings.read(X, y, y_pred, **rows))
        if len(sample.scores) > 1:
            raise ValueError(
                "This picture shows one class. Give pos_label, one of "
                f"{short_list(sample.estimand.labels)}."
            )
        return cls(sample, settings)

    def _measure(self, columns: Columns, by_score: bool = True) -> Measurement:
        """Measure all rows, and each intersection of the groups of ``columns``."""
        wanted = list(dict.fromkeys([(), columns]))
        return measure(self._subject(by_score), wanted, wanted, is_fine=by_score)

    def _subject(self, by_score: bool) -> AuditedOutput:
        """Return the sample's only output, with its fitted noise model."""
        return AuditedOutput(self.sample, 0, self.sample.fit_noise(), by_score)

    def _judge(self, measured: Measurement) -> Judgement:
        """Test the measured segments at the false-alarm level of the settings."""
        return judge(measured, self.settings.level)

    def reliability(self, n_bins: int) -> pd.DataFrame:
        """Return a table of each group's reliability curve, with ``n_bins`` points."""
        columns = tuple(range(len(self.sample.codings)))
        measured = self._measure(columns)
        level = self.settings.level
        return reliability_table(self.sample, measured, columns, n_bins, level)

    def grid(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return tables of the gap and p-value for each pair of two columns' groups.

        Cells with too few rows are NaN.
        """
        sizes = self.sample.sizes
        if len(sizes) != 2 or max(sizes) > _MAX_SIDE:
            raise ValueError(
                f"A heat map needs two different columns, each of at most {_MAX_SIDE} "
                "groups."
            )
        measured = self._measure((0, 1), by_score=False)
        evidence = self._judge(measured).evidence
        gaps, p_values = np.full((2, *sizes), np.nan)
        for index, segment in enumerate(measured.segments):
            if segment.depth and not evidence.too_small[index]:
                cell = tuple(condition.start for condition in segment.conditions)
                gaps[cell] = evidence.gap[index]
                p_values[cell] = evidence.p_value[index]
        names = [
            [coding.describe(group, group + 1) for group in range(len(coding.shares))]
            for coding in self.sample.codings
        ]
        return pd.DataFrame(gaps, *names), pd.DataFrame(p_values, *names)

    def cumulative(self, name: str | None) -> tuple[str, pd.DataFrame]:
        """Return the running residual of the named segment, or of the worst one."""
        sample = self.sample
        intersections = self.settings.intersections(sample)
        found = measure(self._subject(by_score=True), intersections)
        names = [segment.describe(sample.codings) for segment in found.segments]
        if name is None:
            name = names[self._judge(found).strength.log_p.argmin()]
        if name not in names:
            raise ValueError(
                f"No segment is called {name!r}. There are {short_list(names)}."
            )
        segment = found.segments[names.index(name)]
        curve = cumulative_residuals(
            self._measure(segment.columns).curves[segment],
            sample.scores[0].highs,
            sample.total_weight,
            self.settings.level,
        )
        return name, pd.DataFrame(curve)
