"""Audits by a learned auditor: found on half of the rows, measured on the others.

Then the halves swap. The functions return the fields of a report.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from skmc import _inference
from skmc._binning._coding import CategoryCoding
from skmc._binning._embeddings import ClusterCoding
from skmc._binning._encoder import ColumnEncoder, count_columns, make_encoder
from skmc._boosting._auditing import Auditor, find_auditor
from skmc._dataset._dataset import Dataset
from skmc._dataset._splits import random_folds
from skmc._dataset._subgroups import Subgroups
from skmc._estimands._sample import Sample
from skmc._frames._partitions import InMemory, only_partition
from skmc._render import _notes
from skmc._segments import AuditRows
from skmc._utils._threads import Threads
from skmc.auditors._families import resolve_family
from skmc.metrics._examination import examine
from skmc.metrics._regions import Regions, clear_limit, region_codes
from skmc.metrics._segment_audit import report_fields
from skmc.metrics._settings import Settings

MIN_ROWS = 20
_MAX_CASES = 5_000_000
_ROWS_FOR_IMPORTANCE = 3000


@dataclass(frozen=True)
class AuditorFinder:
    """A function that trains an auditor on some rows, and the inputs that it reads."""

    family: str
    names: list[str]  # of the columns
    codes: np.ndarray  # (n_codes, n_rows), in the order of the sample's rows
    columns: np.ndarray  # each code's position in ``names``; past it, the score
    by_score: bool
    find: Callable[[AuditRows, int, int], Auditor]  # takes rows, an output and a seed


def audit_family(
    dataset: Dataset, sample: Sample, settings: Settings
) -> tuple[dict[str, Any], Regions]:
    """Audit with the learned auditors that ``settings`` names, such as trees.

    Return the fields of an ``AuditReport``, and the regions that its table names.
    """
    if not sample.rows.in_memory:
        raise ValueError(
            "A learned auditor needs the rows in memory. Use auditors='segments', or a "
            "sample."
        )
    family = resolve_family(settings.auditors)
    partition = dataset.rows
    positions = sample.subgroups.encoder.positions
    counts = count_columns(
        partition.table, positions, partition.weight, settings.n_jobs
    )
    features = make_encoder(partition.table, dict(zip(positions, counts, strict=True)))
    for at, coding in zip(positions, sample.subgroups.encoder.codings, strict=True):
        if isinstance(coding, ClusterCoding):
            features = features.plus(at, [coding])
    with Threads(settings.n_jobs) as threads:
        codes = features.encode(partition.table, threads)
        learner = AuditorFinder(
            family.name,
            [coding.name for coding in features.codings],
            codes[:, partition.order()],
            columns=np.arange(len(codes)),
            by_score=settings.by_score,
            find=partial(
                find_auditor, family, features.codings, settings.by_score, threads
            ),
        )
        fields, reported = audit_by_halves(learner, sample, settings)
    return fields, Regions.of(dataset, sample, features, settings.by_score, *reported)


def audit_by_halves(
    learner: AuditorFinder, sample: Sample, settings: Settings
) -> tuple[dict[str, Any], tuple[Auditor, int, AuditRows]]:
    """Train an auditor on each half of the rows, and test it on the other half.

    Return the fields of an ``AuditReport``; and the auditor, the output and the rows
    that its table describes.
    """
    seed = int(check_random_state(settings.random_state).randint(2**31 - 1))
    rows = replace(only_partition(sample.rows), codes=learner.codes)
    if rows.counts is not None and sample.n_rows > _MAX_CASES:
        raise ValueError(
            f"A learned auditor splits the cases, and takes at most {_MAX_CASES:,} "
            "from a table of totals. Use auditors='segments'."
        )
    rows = rows.expanded()
    halves = _halves(rows, seed)
    auditors = [
        [learner.find(half, output, seed) for half in halves]
        for output in range(len(rows.y))
    ]
    level = settings.level / settings.n_outputs
    test = _test_on_other_halves(auditors, halves[::-1], sample, level)
    auditor = auditors[test.output][0]
    values = auditor(halves[1].codes, halves[1].prediction[test.output])
    by_region = examine(
        _by_region(sample, halves[1], values), settings, with_confidence=False
    )
    regions = report_fields(by_region, settings)
    is_violated = test.p_value < level
    if settings.test_against == "tolerance":
        is_violated = regions["verdict"] == _inference.VIOLATED
    fields = regions | {
        "violation": test.violation,
        "lower_bound": test.lower_bound,
        "upper_bound": None,
        "gap_at_most": None,
        "rows_needed": None,
        "checks": None,
        "small_groups": [],
        "p_value": min(test.p_value * settings.n_outputs, 1.0),
        "verdict": _inference.VIOLATED if is_violated else _inference.INCONCLUSIVE,
        "searched": _notes.searched_by_halves(
            learner.family, learner.names, learner.by_score, sample.n_rows
        ),
        "n_rows": sample.n_rows,
        "notes": [
            *_notes.left_out(sample),
            *regions["notes"],
            _notes.ABOUT_REGIONS,
        ],
        "leans_on": _importance(auditor, test.output, learner, halves[1], seed),
    }
    return fields, (auditor, test.output, halves[1])


def _halves(rows: AuditRows, seed: int) -> list[AuditRows]:
    """Split the rows in two at random, keeping each cluster whole."""
    n_rows = len(rows.weight)
    if (n_rows if rows.clusters is None else len(set(rows.clusters))) < MIN_ROWS:
        raise ValueError(
            f"A learned auditor needs at least {MIN_ROWS} independent rows. Use "
            "auditors='segments'."
        )
    folds = random_folds(2, np.zeros(n_rows, int), rows.clusters, seed)
    return [rows.take(folds == 0), rows.take(folds == 1)]


def _test_on_other_halves(
    auditors: list[list[Auditor]], unseen: list[AuditRows], sample: Sample, level: float
) -> _inference.AuditorTest:
    """Test each half's auditor on the other half, and combine the results."""
    noise = sample.fit_noise()
    level /= len(auditors)

    def measure(output: int, auditor: Auditor, rows: AuditRows) -> np.ndarray:
        values = auditor(rows.codes, rows.prediction[output])
        return _inference.measure_auditor(values, noise, rows, output, level)

    results = [
        list(map(partial(measure, output), pair, unseen))
        for output, pair in enumerate(auditors)
    ]
    return _inference.combine_halves(results)


def _by_region(sample: Sample, rows: AuditRows, values: np.ndarray) -> Sample:
    """Group rows by the auditor's verdict: "too high", "right" and "too low"."""
    regions = region_codes(values, clear_limit(values))
    coding = CategoryCoding(_notes.REGION_COLUMN, _notes.REGIONS, [], np.full(3, 1 / 3))
    return replace(
        sample,
        rows=InMemory(replace(rows, codes=regions[None])),
        subgroups=Subgroups(ColumnEncoder.of([0], [coding])),
        codings=[coding],
        n_rows=len(values),
        n_weightless=0,
        total_weight=float(rows.weight.sum()),
    )


def _importance(
    auditor: Auditor, output: int, learner: AuditorFinder, rows: AuditRows, seed: int
) -> pd.Series:
    """Return permutation importances (Breiman, 2001), as shares of their total.

    A column's is the mean squared change in the auditor when that column is shuffled.
    """
    rng = np.random.default_rng(seed)
    rows = rows.take(rng.permutation(len(rows.weight))[:_ROWS_FOR_IMPORTANCE])
    prediction = rows.prediction[output]
    values = auditor(rows.codes, prediction)
    names = [*learner.names, *["(score)"] * learner.by_score]
    changes = np.zeros(len(names))
    for column in range(len(names)):
        codes = rows.codes.copy()
        own = learner.columns == column
        codes[own] = np.roll(codes[own], 1, axis=1)
        is_score = column == len(learner.names)
        shuffled = auditor(codes, np.roll(prediction, int(is_score)))
        changes[column] = np.average((shuffled - values) ** 2, weights=rows.weight)
    shares = pd.Series(changes / (changes.sum() or 1), index=names)
    return shares.sort_values(ascending=False, kind="stable")
