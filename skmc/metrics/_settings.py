"""The options of an audit, checked once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from skmc._dataset._dataset import Arguments, read_arguments
from skmc._estimands._base import MEANS
from skmc._estimands._options import Estimand
from skmc._estimands._sample import Sample
from skmc._inference import Tolerance
from skmc._segments import Columns, list_intersections
from skmc._utils._options import (
    check_between,
    check_integer,
    check_n_jobs,
    check_option,
)
from skmc.auditors._families import resolve_family
from skmc.metrics._preparation import prepare_sample


@dataclass(frozen=True)
class Settings:
    """The arguments of ``audit`` that hold no rows."""

    subgroups: Any = "auto"
    auditors: Any = "segments"
    notion: str = "multicalibration"
    outcome: str = "auto"
    score_scale: str = "outcome"
    classes: Any = None
    pos_label: Any = None
    max_depth: Any = "auto"
    tolerance: Any = "auto"
    level: float = 0.05
    n_jobs: int | None = None
    random_state: Any = None
    relative_tolerance: float | None = None
    test_against: str = "zero"
    title: str | None = None
    horizon: float | None = None
    quantile: float | None = None
    coverage: float | None = None

    def __post_init__(self) -> None:
        resolve_family(self.auditors)
        check_option(self.notion, "notion", ("multicalibration", "multiaccuracy"))
        check_option(self.outcome, "outcome", ("auto", *MEANS))
        check_option(self.score_scale, "score_scale", ("outcome", "rank"))
        check_between(self.level, "level", 0, 1)
        check_n_jobs(self.n_jobs)
        if self.subgroups is None:
            raise ValueError(
                "subgroups must be 'auto' or a list of columns; [] is none."
            )
        if self.max_depth != "auto":
            check_integer(self.max_depth, "max_depth, unless it is 'auto',", 0)
            if self.is_learned:
                raise ValueError(
                    "max_depth applies to auditors='segments' only. Leave it out."
                )
        if self.tolerance not in ("auto", 0):
            check_between(self.tolerance, "tolerance, unless it is 'auto' or 0,", 0)
        if self.relative_tolerance not in (None, 0):
            check_between(self.relative_tolerance, "relative_tolerance", 0)
        check_option(self.test_against, "test_against", ("zero", "tolerance"))
        if not isinstance(self.title, str | None):
            raise ValueError(f"title must be text or None; got {self.title!r}.")
        has_no_events = self.horizon is None
        self.estimand.refuse(
            auditors=self.is_learned,
            outcome=self.outcome != "auto",
            classes=self.classes is not None,
            pos_label=has_no_events and self.pos_label is not None,
            score_scale=has_no_events and self.score_scale == "rank",
        )

    @property
    def estimand(self) -> Estimand:
        return Estimand(self.horizon, self.quantile, self.coverage)

    @property
    def is_learned(self) -> bool:
        return not (isinstance(self.auditors, str) and self.auditors == "segments")

    @property
    def by_score(self) -> bool:
        return self.notion == "multicalibration"

    def read(self, *rows: Any, **options: Any) -> Arguments:
        """Check the arguments that do hold rows, as ``read_arguments`` takes them."""
        has_times = self.horizon is not None
        return read_arguments(
            *rows, **options, subgroups=self.subgroups, has_times=has_times
        )

    def prepare(self, arguments: Arguments) -> Sample:
        sample = prepare_sample(
            arguments,
            subgroups=self.subgroups,
            outcome=self.outcome,
            score_scale=self.score_scale,
            classes=self.classes,
            pos_label=self.pos_label,
            estimand=self.estimand,
            n_jobs=self.n_jobs,
        )
        if self.relative_tolerance is not None and not sample.has_ratios:
            wording = sample.wording
            raise ValueError(
                f"{wording.y} has negative values, so a ratio means nothing. Give an "
                "absolute tolerance in place of a relative one."
            )
        return sample

    def intersections(self, sample: Sample) -> list[Columns]:
        name = sample.wording.max_depth
        return list_intersections(sample.sizes, self.max_depth, name)

    @property
    def has_automatic_tolerance(self) -> bool:
        return self.tolerance == "auto" and self.relative_tolerance is None

    def tolerance_of(self, sample: Sample, output: int) -> Tolerance:
        """Return what is accepted of one output."""
        absolute = 0.0 if self.tolerance == "auto" else self.tolerance
        if self.has_automatic_tolerance:
            absolute = sample.y_std[output] / 10
        return Tolerance(
            float(absolute),
            float(self.relative_tolerance or 0),
            has_band=self.has_automatic_tolerance and sample.has_ratios,
            is_probability=sample.outcome.support == (0, 1),
            is_tested=self.test_against == "tolerance",
        )

    def recorded(self) -> dict[str, Any]:
        """Return the options as plain values, for the report."""
        unused = {"title", "n_jobs", *vars(self.estimand)} - {self.estimand.name}
        options = {k: v for k, v in vars(self).items() if k not in unused}
        return {name: plain_option(value) for name, value in options.items()}


def plain_option(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if is_list_like(value) and not hasattr(value, "fit"):
        return [plain_option(item) for item in value]
    return repr(value)
