"""The steps of ``estimate``: read, repair, reweight, and combine."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from skmc._dataset._dataset import Dataset, are_auto
from skmc._dataset._partition import Partition
from skmc._estimands._sample import Sample
from skmc._frames._table import Table
from skmc._inference._doubly_robust import Reweighted
from skmc._render import _estimates
from skmc._versions import RELEASE
from skmc.calibration import MulticalibratedClassifier, MulticalibratedRegressor
from skmc.metrics._settings import Settings
from skmc.metrics._shift import _new_rows, _overlap
from skmc.metrics._shift._new_sums import (
    Combiner,
    NewSums,
    Outside,
    Summer,
    group_encoder,
)
from skmc.metrics._shift._performance import RowLosses

_MIN_LABELLED = 20
# The new rows that are compared with the labelled ones: four for each, within limits.
_SAMPLE_LIMITS = 10_000, 200_000
_MAX_OUTSIDE = 0.5


def estimate_fields(
    labelled: Dataset, new: Dataset, settings: Settings, subgroups: Any, features: Any
) -> dict[str, Any]:
    """Return the fields of an ``Estimate``, from validated rows."""
    _new_rows.check_scores_match(labelled, new)
    labelled = labelled.with_repeats_as_groups()
    checked = settings.prepare(labelled)
    estimand, is_rank = checked.estimand, checked.is_rank
    seed = int(check_random_state(settings.random_state).randint(2**31 - 1))
    labels, places, named, notes = _columns(labelled, new, subgroups, features)

    def reader(dataset: Dataset, positions: Any) -> _new_rows.FrameReader:
        by_label = dict(zip(labels, positions, strict=True))
        return _new_rows.FrameReader(by_label, estimand, is_rank, dataset.wording)

    given = labelled.rows
    if not given.weight_or_ones.all():
        given = given.take(np.flatnonzero(given.weight_or_ones))
    if len(given.y) < _MIN_LABELLED:
        raise ValueError(f"An estimate needs at least {_MIN_LABELLED} labelled rows.")
    rows = reader(labelled, places)(given)
    partitions = new.partitions.map(reader(new, places.values()))
    n_sampled = int(np.clip(4 * len(given.y), *_SAMPLE_LIMITS))
    sample = _new_rows.sample_of(partitions, n_sampled, seed)
    times = [
        n for n in _overlap.later_times(rows.frame, sample.frame) if n not in named
    ]
    notes += _estimates.time_notes(times)
    usable = [label for label in labels if label not in times]
    keep = partial(_new_rows.with_columns, usable)
    rows, sample, partitions = keep(rows), keep(sample), partitions.map(keep)

    y = estimand.observe(given, rows.scores, labelled.wording).y
    model, repaired = _repaired(rows, y, given, named, checked, seed)
    columns = [n for n in usable if n in model.features_ or _is_embedding(rows, n)]
    notes += _estimates.unread_notes([n for n in usable if n not in columns])

    pooled = _overlap.Pooled.of(rows, sample)
    outside = _overlap.find_outside(pooled, columns)
    ratios = _overlap.density_ratios(pooled, columns, given.clusters, seed)
    is_outside = _any_outside(pooled, ratios, outside)
    shares = pd.Series(
        {k: pooled.new_shares @ v for k, v in outside.items()}, dtype=float
    )
    shares = shares.sort_values(ascending=False, kind="stable").rename("share")
    if (outside_share := float(pooled.new_shares @ is_outside)) > _MAX_OUTSIDE:
        raise ValueError(_estimates.refusal(outside_share, shares))

    grouped = columns if are_auto(subgroups) else _labels(labelled.columns, subgroups)
    is_binary = estimand.has_classes and len(y) == 1
    losses = None if is_binary else RowLosses.of(y, repaired, rows.weight)
    summer = Summer(model._repair, group_encoder(pooled, grouped), losses, None)
    reweighted = Reweighted(rows.weight, ratios[: len(rows.weight)], given.clusters)
    combiner = Combiner(
        summer,
        NewSums(*partitions.sum(summer)),
        Outside.of(sample, is_outside, summer),
        rows,
        y,
        repaired,
        reweighted,
        (0, np.inf)
        if checked.has_ratios and not estimand.has_classes
        else estimand.support,
        settings.level,
    )
    means = _indexed(combiner.means(), estimand.labels)
    return {
        "means": means.drop(columns="score"),
        "score_means": means["score"],
        "outside": shares,
        "outside_share": outside_share,
        "n_labelled": len(given.y),
        "n_effective": reweighted.n_effective,
        "outcome": estimand.name,
        "units": estimand.units,
        "columns": columns,
        "level": settings.level,
        "notes": [*checked.reading_notes, *notes],
        "version": RELEASE,
        "_performance": None if is_rank else combiner.performance(),
    }


def _labels(table: Table, names: Any, argument: str = "subgroups") -> list[str]:
    """Return the labels of the columns that an argument names."""
    return [table.label(position) for position in table.positions(names, argument)]


def _columns(
    labelled: Dataset, new: Dataset, subgroups: Any, features: Any
) -> tuple[list[str], dict[int, int], list[str], list[str]]:
    """Choose the columns to read.

    Return their labels; their positions in X, mapped to those in X_new; the labels of
    those that the user named; and notes.
    """
    table = labelled.columns
    named = [] if are_auto(subgroups) else table.positions(subgroups, "subgroups")
    if features is not None:
        named = list(dict.fromkeys(table.positions(features, "features") + named))
    wanted = named
    if features is None:
        scores = labelled.rows.given_scores
        default = [
            position
            for position in labelled.default_columns()
            if not any(table.holds(position, score) for score in scores)
        ]
        repeats = labelled.columns_not_to_learn(default)
        wanted = sorted({*named, *(p for p in default if p not in repeats)})
    places = _new_rows.match_columns(table, new.columns, wanted, named)
    notes = _estimates.column_notes(
        [table.label(position) for position in wanted if position not in places],
        labelled.weight_name and not new.weight_name,
        labelled.exposure_name and not new.exposure_name,
    )
    labels = [table.label(position) for position in places]
    return labels, places, [table.label(position) for position in named], notes


def _repaired(
    rows: _new_rows.ScoredFrame,
    y: np.ndarray,
    given: Partition,
    named: list[str],
    checked: Sample,
    seed: int,
) -> tuple[Any, np.ndarray]:
    """Repair the score; return the fitted model, and its cross-fitted predictions."""
    estimand = checked.estimand
    stem = "score"
    while any(label.startswith(stem) for label in rows.frame.columns):
        stem += "_"
    scores = [f"{stem}{output}" for output in range(len(y))]
    X = rows.frame.assign(**dict(zip(scores, rows.scores, strict=True)))
    model: Any = MulticalibratedRegressor(loss=estimand.default_loss)
    target, arguments = y[0], {"sample_weight": given.sample_weight}
    if estimand.has_classes:
        model = MulticalibratedClassifier(classes=range(len(y)) if len(y) > 1 else None)
        target = y.argmax(axis=0) if len(y) > 1 else y[0].astype(int)
    else:
        model.set_params(bounds=(0, None) if checked.has_ratios else None)
        if given.exposure is not None:
            target, arguments["exposure"] = given.totals, given.exposure
    model.set_params(
        score_column=scores,
        score_scale="rank" if checked.is_rank else "outcome",
        repair_groups=named or None,
        random_state=seed,
    )
    return model, model._fit_and_hold_out(X, target, groups=given.clusters, **arguments)


def _is_embedding(rows: _new_rows.ScoredFrame, label: str) -> bool:
    return Table(rows.frame[[label]][:100]).vectors(0) is not None


def _any_outside(
    pooled: _overlap.Pooled, ratios: np.ndarray, outside: dict[str, np.ndarray]
) -> np.ndarray:
    """Mark the new rows that are outside, and add new combinations to ``outside``."""
    rows = np.zeros(len(pooled.new_shares), bool)
    for each in outside.values():
        rows |= each
    unlike = _overlap.unlike_any_labelled(pooled, ratios, rows)
    if unlike is not None:
        outside["a new combination of values"] = unlike
        rows |= unlike
    return rows


def _indexed(means: pd.DataFrame, classes: list[Any]) -> pd.DataFrame:
    """Index the table of means by group and, if there are several, by class."""
    if len(classes) == 1:
        return means.drop(columns="output").set_index("group")
    means["class"] = [classes[output] for output in means.pop("output")]
    return means.set_index(["group", "class"])
