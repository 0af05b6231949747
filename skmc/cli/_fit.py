"""skmc fit."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skmc._data import hash_ids, is_partitioned
from skmc.calibration import MulticalibratedClassifier, MulticalibratedRegressor
from skmc.cli._folders import opened_scores
from skmc.cli._messages import on_terminal
from skmc.cli._scored import Scored
from skmc.cli._writers import check_output
from skmc.metrics import Comparison, audit, compare
from skmc.persistence import save

_MIN_ROWS = 20


def run(options: Namespace) -> int:
    check_output(options.output, options.file)
    if not 0 <= options.seed < 2**32:
        raise ValueError(
            f"--seed must lie between 0 and {2**32 - 1}; got {options.seed}."
        )
    with opened_scores(options, options.features) as scored:
        # This finds any bad row while positions still name places in the file.
        outcome = _audit_overall(scored, options).outcome
        model = _fitted(scored, outcome, options)
        train, test = (
            _part(scored, options.seed, held_out) for held_out in (False, True)
        )
        comparison = _compared(_fitted(train, outcome, options), test, outcome, options)
    save(model, options.output)
    print(
        "Fitted on three quarters of the rows, and tested on the other "
        f"{comparison.after.n_rows:,}:"
    )
    print(
        comparison,
        "\nFitted on all rows:",
        model.summary(),
        f"\nSaved to {options.output}",
        sep="\n",
    )
    return 0


def _audit_overall(scored: Scored, options: Namespace) -> Any:
    roles = scored.roles
    report = audit(
        None,
        scored.column(roles.label),
        scored.score,
        subgroups=[],
        sample_weight=scored.column(roles.weight),
        outcome=options.outcome or "auto",
        score_scale="rank" if options.rank else "outcome",
    )
    if report.n_rows < _MIN_ROWS:
        raise ValueError(
            f"The file has {report.n_rows} row(s) with weight. A repair needs at least "
            f"{_MIN_ROWS}."
        )
    return report


def _inputs(scored: Scored) -> Any:
    roles = scored.roles
    return scored.frame[
        list(dict.fromkeys(roles.scores + roles.chosen + roles.repair_groups))
    ]


def _fitted(scored: Scored, outcome: str, options: Namespace) -> Any:
    roles = scored.roles
    has_classes = outcome in ("binary", "multiclass")
    model = (MulticalibratedClassifier if has_classes else MulticalibratedRegressor)(
        score_column=roles.scores if len(roles.scores) > 1 else roles.scores[0],
        score_scale="rank" if options.rank else "outcome",
        features=None if roles.are_default else roles.chosen,
        repair_groups=roles.repair_groups or None,
        loss="log_loss"
        if has_classes
        else "poisson"
        if outcome == "count"
        else "squared_error",
        random_state=options.seed,
        verbose=on_terminal(),
    )
    return model.fit(
        _inputs(scored),
        scored.column(roles.label),
        scored.column(roles.weight),
        groups=scored.column(roles.groups),
    )


def _part(scored: Scored, seed: int, held_out: bool) -> Scored:
    """Return the quarter of the rows that tests, or the rest."""
    select = partial(_select, scored.roles.groups, seed, held_out)
    frame = scored.frame
    return replace(
        scored,
        frame=frame.map_partitions(select, meta=frame)
        if is_partitioned(frame)
        else select(frame),
    )


def _select(
    groups: str | None, seed: int, held_out: bool, frame: pd.DataFrame
) -> pd.DataFrame:
    if groups is None:
        quarter = np.random.default_rng([seed, len(frame)]).permutation(len(frame)) % 4
    else:
        # Hashed once more than the folds are, so that the two splits are unrelated.
        quarter = hash_ids(hash_ids(hash_ids(frame[groups]) + np.uint64(seed))) % 4
    return frame[(quarter == 0) == held_out]


def _compared(model: Any, test: Scored, outcome: str, options: Namespace) -> Comparison:
    roles, X = test.roles, _inputs(test)
    has_classes = hasattr(model, "classes_")
    return compare(
        X,
        test.column(roles.label),
        test.score,
        model.predict_proba(X) if has_classes else model.predict(X),
        subgroups=[name for name in model.features_ if name not in roles.scores],
        sample_weight=test.column(roles.weight),
        groups=test.column(roles.groups),
        outcome=outcome,
        classes=model.classes_ if has_classes else None,
        score_scale=("rank" if options.rank else "outcome", "outcome"),
    )
