"""``skmc fit``: test a repair on held-out rows, then fit it on all rows and save it."""

import sys
from argparse import Namespace
from typing import Any

from skmc._dataset._splits import hold_out_quarter
from skmc._estimands._choice import ESTIMANDS
from skmc._utils._files import check_output
from skmc.calibration import (
    MulticalibratedClassifier,
    MulticalibratedRegressor,
    MulticalibratedSurvival,
)
from skmc.cli._scored import Scored, opened_scores
from skmc.metrics import Comparison, compare
from skmc.metrics._settings import Settings
from skmc.persistence._command_settings import CommandSettings
from skmc.persistence._files import save_with_settings

_MIN_ROWS = 20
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
    scale = "rank" if options.rank else "outcome"
    with opened_scores(options, options.features) as scored:
        # This finds any bad row while positions still name places in the file.
        kind = {"outcome": options.outcome or "auto", **scored.estimand_options}
        settings = Settings([], score_scale=scale, **kind)
        sample = settings.prepare(scored.dataset(settings.estimand.y_reader("audit")))
        if sample.n_rows < _MIN_ROWS:
            raise ValueError(f"A repair needs at least {_MIN_ROWS} rows with weight.")
        outcome = sample.estimand.name
        train, test = hold_out_quarter(scored.frame, scored.groups, options.seed)
        trial = _fitted(scored, train, outcome, scale)
        comparison = _compared(trial, scored, test, outcome)
        model = _fitted(scored, scored.frame, outcome, scale)
    save_with_settings(model, options.output, CommandSettings((*options.missing,), {}))
    n_tested = comparison.after.n_rows
    print(f"Fitted on three quarters of the rows, tested on the other {n_tested:,}:")
    print(comparison)
    if comparison.after.verdict == "violated":
        print(f"\n{_STILL_VIOLATED}")
    print(f"\nFitted on all rows:\n{model.summary()}")
    print(f"\nSaved to {options.output}")
    return 0


def _fitted(scored: Scored, frame: Any, outcome: str, scale: str) -> Any:
    """Fit a repair on ``frame``, with the command's flags as its parameters.

    ``outcome`` is the kind of outcome, such as "binary", and chooses the estimator.
    """
    model = _REPAIRS[outcome](
        **scored.estimand_options or {"loss": ESTIMANDS[outcome].default_loss},
        score_column=scored.score,
        score_scale=scale,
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
    X = frame[list(dict.fromkeys(scored.scores + scored.chosen + scored.repair_groups))]
    weight, exposure, groups = scored.row_arguments(frame).values()
    return model.fit(X, scored.y(frame), weight, exposure=exposure, groups=groups)


def _compared(model: Any, scored: Scored, test: Any, outcome: str) -> Comparison:
    """Compare the score with its repair, on rows that the repair has not seen."""
    X = test[list(model.feature_names_in_)]
    before, after = test[scored.score], _predictions(model, X)
    if model.score_scale == "rank":  # map ranks as at fit, not from the test rows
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
