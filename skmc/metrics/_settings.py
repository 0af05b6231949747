"""The options of an audit, checked once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skmc._data import (
    KINDS,
    Arguments,
    Sample,
    check_between,
    check_integer,
    check_n_jobs,
    check_option,
    prepare_sample,
)
from skmc._segments import Columns, list_intersections
from skmc.auditors._families import resolve_family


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

    def __post_init__(self) -> None:
        resolve_family(self.auditors)
        check_option(self.notion, "notion", ("multicalibration", "multiaccuracy"))
        check_option(self.outcome, "outcome", ("auto", *KINDS))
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

    @property
    def is_learned(self) -> bool:
        return not (isinstance(self.auditors, str) and self.auditors == "segments")

    @property
    def by_score(self) -> bool:
        return self.notion == "multicalibration"

    def prepare(self, arguments: Arguments) -> Sample:
        return prepare_sample(
            arguments,
            subgroups=self.subgroups,
            outcome=self.outcome,
            score_scale=self.score_scale,
            classes=self.classes,
            pos_label=self.pos_label,
            n_jobs=self.n_jobs,
        )

    def intersections(self, sample: Sample) -> list[Columns]:
        name = sample.wording.max_depth
        return list_intersections(sample.sizes, self.max_depth, name)

    def tolerances(self, sample: Sample) -> np.ndarray:
        """Return the gap that is accepted for each output."""
        if self.tolerance == "auto":
            return sample.y_std / 10
        return np.full(len(sample.y_std), float(self.tolerance))
