"""The options of an audit, checked once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from skmc._dataset._dataset import Dataset
from skmc._estimands._base import Estimand
from skmc._estimands._choice import ESTIMAND_OPTIONS, MEANS, choose_estimand
from skmc._estimands._outputs import find_outputs
from skmc._estimands._sample import Sample
from skmc._frames._partitions import is_partitioned
from skmc._inference import Tolerance
from skmc._segments import Columns, list_intersections
from skmc._utils._messages import USUAL_WORDING, Wording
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
    """The validated options of ``audit``: every argument except the data."""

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
    min_share: float = 0.05
    # Whether X is a model's own input, so that none of it comes after the outcome.
    trusts_columns: bool = False
    # The job that the estimand must support, if the auditor is learned.
    job: str = "learned audit"
    # How many outputs are audited at once, this one included. P-values allow for all.
    n_outputs: int = 1

    def __post_init__(self) -> None:
        resolve_family(self.auditors)
        check_option(self.notion, "notion", ("multicalibration", "multiaccuracy"))
        check_option(self.outcome, "outcome", ("auto", *MEANS))
        check_option(self.score_scale, "score_scale", ("outcome", "logit", "rank"))
        check_between(self.level, "level", 0, 1)
        if self.min_share != 0:
            check_between(self.min_share, "min_share, unless it is 0,", 0, 1)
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
        if self.is_learned:
            self.estimand.require(self.job)
        self.estimand.refuse_options(
            outcome=self.outcome != "auto",
            classes=self.classes is not None,
            pos_label=self.pos_label is not None,
            score_scale=self.score_scale != "outcome",
        )

    @property
    def estimand(self) -> Estimand:
        """What is predicted, such as a mean or a quantile, from the options alone."""
        return choose_estimand(
            self.horizon,
            self.quantile,
            self.coverage,
            self.outcome,
            self.classes,
            self.pos_label,
        )

    @property
    def is_learned(self) -> bool:
        """Whether an auditor is trained, in place of a search of segments."""
        return not (isinstance(self.auditors, str) and self.auditors == "segments")

    @property
    def by_score(self) -> bool:
        """Whether ranges of scores are tested, as well as whole groups."""
        return self.notion == "multicalibration"

    def read(
        self,
        X: Any,
        y: Any,
        y_pred: Any,
        sample_weight: Any = None,
        groups: Any = None,
        wording: Wording = USUAL_WORDING,
        *,
        exposure: Any = None,
        trials: Any = None,
    ) -> Dataset:
        """Validate the data arguments of ``audit``, and return a ``Dataset``."""
        estimand = self.estimand
        estimand.refuse_options(
            exposure=exposure is not None, trials=trials is not None
        )
        if outputs := find_outputs(y, estimand):  # an audit has split them by now
            outputs.require("compare")
        if any(map(is_partitioned, (X, y, y_pred))):
            estimand.require("audit on Dask")
        return Dataset.of_predictions(
            X,
            y,
            y_pred,
            sample_weight,
            groups,
            wording,
            read_y=estimand.y_reader("audit"),
            exposure=exposure,
            trials=trials,
            subgroups="auto" if estimand.reads_all_columns else self.subgroups,
            are_logits=self.score_scale == "logit",
        )

    def prepare(self, dataset: Dataset) -> Sample:
        """Return the dataset as a binned ``Sample``.

        A relative tolerance is refused if y has negative values.
        """
        sample = prepare_sample(
            dataset,
            self.estimand,
            subgroups=self.subgroups,
            is_rank=self.score_scale == "rank",
            are_logits=self.score_scale == "logit",
            is_outcome_stated=self.outcome != "auto",
            trusts_columns=self.trusts_columns,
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
        """List the sets of columns whose groups are crossed to form segments."""
        name = sample.wording.max_depth
        return list_intersections(sample.sizes, self.max_depth, name)

    @property
    def has_automatic_tolerance(self) -> bool:
        return self.tolerance == "auto" and self.relative_tolerance is None

    def tolerance_of(self, sample: Sample, output: int) -> Tolerance:
        """Return the gap that is accepted for one output."""
        absolute = 0.0 if self.tolerance == "auto" else self.tolerance
        if self.has_automatic_tolerance:
            absolute = sample.automatic_tolerance(output)
        return Tolerance(
            float(absolute),
            float(self.relative_tolerance or 0),
            has_band=self.has_automatic_tolerance and sample.has_ratios,
            is_probability=sample.estimand.support == (0, 1),
            is_tested=self.test_against == "tolerance",
        )

    def recorded(self) -> dict[str, Any]:
        """Return the options as plain values, for the report."""
        unused = {"title", "n_jobs", "trusts_columns", "job", "n_outputs"}
        unused |= {*ESTIMAND_OPTIONS} - {*self.estimand.options}
        options = {k: v for k, v in vars(self).items() if k not in unused}
        return {name: plain_option(value) for name, value in options.items()}


def plain_option(value: Any) -> Any:
    """Convert an option to a value that JSON can hold; any object, to its repr."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if is_list_like(value) and not hasattr(value, "fit"):
        return [plain_option(item) for item in value]
    return repr(value)
