"""``skmc fit``: test a repair on held-out rows, then fit it on all rows and save it."""

import sys
from argparse import Namespace
from typing import Any

from skmc._dataset._dataset import Dataset
from skmc._dataset._duplicates import find_duplicates
from skmc._dataset._splits import hold_out_quarter
from skmc._estimands._sample import Sample
from skmc._frames._columns import NumericColumn
from skmc._utils._files import check_output
from skmc.calibration import (
    MulticalibratedClassifier,
    MulticalibratedRegressor,
    MulticalibratedSurvival,
)
from skmc.cli._scored import Scored, opened_scores
from skmc.cli.io._messages import WORDING, note
from skmc.metrics import Comparison, compare
from skmc.metrics._settings import Settings
from skmc.persistence._command_settings import CommandSettings
from skmc.persistence._files import save_with_settings

_MIN_ROWS = 20
# The flags for reading a file that `skmc apply` takes over.
_FOR_APPLY = "first_year", "time_zone"
_REPAIRS: dict[str, Any] = {
    "binary": MulticalibratedClassifier,
    "multiclass": MulticalibratedClassifier,
    "count": MulticalibratedRegressor,
    "continuous": MulticalibratedRegressor,
    "survival": MulticalibratedSurvival,
}
_STILL_VIOLATED = (
    "The trial repair left a violation. The saved one learns from more rows, and may "
    "too:\naudit it on new rows before you rely on it."
)


def run(options: Namespace) -> int:
    """Run ``skmc fit``, and return the exit code."""
    check_output(options.output, options.file)
    if not 0 <= options.seed < 2**32:
        raise ValueError(f"--seed must lie between 0 and {2**32 - 1}.")
    with opened_scores(options, options.features) as scored:
        # This finds any bad row while positions still name places in the file.
        kind = {"outcome": options.outcome or "auto", **scored.estimand_options}
        subgroups = "auto" if scored.is_default and scored.chosen else []
        settings = Settings(subgroups, score_scale=scored.scale(), **kind)
        wording = WORDING._replace(columns="--features")
        dataset = scored.dataset(settings.estimand.y_reader("audit"), 0, wording)
        sample = settings.prepare(dataset.with_repeats_as_groups())
        if sample.n_rows < _MIN_ROWS:
            raise ValueError(f"A repair needs at least {_MIN_ROWS} rows with weight.")
        _add_inferred_groups(scored, dataset)
        train, test = hold_out_quarter(scored.frame, scored.groups, options.seed)
        trial = _fitted(scored, train, sample)
        comparison = _compared(trial, scored, test, sample.estimand.name)
        model = _fitted(scored, scored.frame, sample)
    flags = {name: value for name in _FOR_APPLY if (value := getattr(options, name))}
    stored = CommandSettings(tuple(options.missing), flags)
    save_with_settings(model, options.output, stored)
    n_tested = comparison.after.n_rows
    print(f"Fitted on three quarters of the rows, tested on the other {n_tested:,}:")
    print(comparison)
    if comparison.after.verdict == "violated":
        print(f"\n{_STILL_VIOLATED}")
    print(f"\nFitted on all rows:\n{model.summary()}")
    print(f"\nSaved to {options.output}")
    return 0


def _add_inferred_groups(scored: Scored, dataset: Dataset) -> None:
    """Give rows that repeat each other an id, so that no split parts them."""
    if not dataset.in_memory or dataset.has_clusters:
        return
    ids = dataset.with_repeats_as_groups().rows.groups
    if ids is None:
        scores = map(NumericColumn, dataset.rows.scores)
        ids = find_duplicates([*scores, *dataset.columns.whole_rows()], dataset.rows.y)
    if ids is not None:
        scored.groups = " repeated rows"  # no title of a file starts with a space
        scored.frame = scored.frame.assign(**{scored.groups: ids})
        note("Many rows repeat others, so each set of them was kept together.")


def _fitted(scored: Scored, frame: Any, sample: Sample) -> Any:
    """Fit a repair on ``frame``, with the command's flags as its parameters.

    ``sample`` is what an audit made of all rows. Its estimand chooses the estimator.
    """
    model = _REPAIRS[sample.estimand.name](
        **scored.estimand_options or {"loss": sample.estimand.default_loss},
        score_column=scored.score,
        score_scale=scored.scale(),
        features=None if scored.is_default else scored.chosen,
        repair_groups=scored.repair_groups or None,
        auditors=scored.options.auditors,
        monotonic_score=scored.options.monotonic_score,
        monotonic_cst=scored.signs or None,
        ensemble=not scored.options.no_ensemble,
        random_state=scored.options.seed,
        verbose=sys.stderr.isatty(),
    )
    if scored.has_classes:
        model.set_params(classes=scored.classes)
    if scored.options.outcome:  # the user has confirmed that the label holds amounts
        model.set_params(bounds=(0, None) if sample.has_ratios else None)
    X = frame[
        list(dict.fromkeys(scored.scores + scored.columns + scored.repair_groups))
    ]
    weight, exposure, groups = scored.row_arguments(frame).values()
    return model.fit(X, scored.y(frame), weight, exposure=exposure, groups=groups)


def _compared(model: Any, scored: Scored, test: Any, outcome: str) -> Comparison:
    """Compare the score with its repair, on rows that the repair has not seen."""
    X = test[list(model.feature_names_in_)]
    before, after = test[scored.score], _predictions(model, X)
    if model.score_scale != "outcome":  # map it as at fit, not from the test rows
        before = _predictions(model._uncorrected(), X)
    return compare(
        X,
        scored.y(test),
        before,
        after,
        subgroups=[name for name in model.features_ if name not in scored.scores],
        **scored.estimand_options or {"outcome": outcome},
        classes=getattr(model, "classes_", None),
        **scored.row_arguments(test),
    )


def _predictions(model: Any, X: Any) -> Any:
    """Return ``predict_proba(X)`` if the model has it, and else ``predict(X)``."""
    return getattr(model, "predict_proba", model.predict)(X)
