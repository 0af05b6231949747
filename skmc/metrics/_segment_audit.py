"""Turn an examination of segments into the fields of a report."""

from typing import Any

import numpy as np

from skmc import _inference
from skmc._dataset._dataset import Dataset
from skmc._estimands._sample import Sample
from skmc._inference import INCONCLUSIVE
from skmc._render import _notes
from skmc._versions import RELEASE
from skmc.metrics._examination import Examination
from skmc.metrics._settings import Settings
from skmc.metrics._tables import class_table, page_curves, segment_tables
from skmc.metrics._verdict import verdict_fields


def report_fields(found: Examination, settings: Settings) -> dict[str, Any]:
    """Return the fields of an ``AuditReport`` that hold its findings."""
    sample, evidence = found.sample, found.judged.evidence
    of_classes = found.measured[: len(sample.scores)]
    findings, folded = segment_tables(found)
    return {
        "violation": float(evidence.violation.max()),
        "lower_bound": found.judged.lower_bound,
        "upper_bound": found.judged.upper_bound,
        "p_value": float(min(each.evidence.p_value.min() for each in found.by_output)),
        **verdict_fields(found, settings),
        "segments": findings,
        "folded": folded,
        "by_class": class_table(found),
        "tolerance": max(each.subject.tolerance.absolute for each in of_classes),
        "level": settings.level,
        "outcome": sample.estimand.name,
        "classes": [label for label in sample.estimand.labels if label is not None],
        "units": sample.estimand.units,
        "searched": _notes.searched_segments(
            [coding.name for coding in sample.codings],
            max(map(len, found.intersections)),
            len(found.segments),
            sample.n_rows,
            settings.by_score,
        ),
        "notes": _notes_of(found, settings) + _why_inconclusive(found),
        "n_rows": sample.n_rows,
        "n_segments": len(found.segments),
        "n_unjudged": int((evidence.status == INCONCLUSIVE).sum()),
        "smallest_gap": float(evidence.detectable_gap.min()),
        "expected_calibration_error": max(
            _inference.expected_calibration_error(each) for each in of_classes
        ),
        "_curves": page_curves(found, settings.level),
    }


def record_fields(
    dataset: Dataset, sample: Sample, settings: Settings
) -> dict[str, Any]:
    """Return the fields of an ``AuditReport`` that record its options and version."""
    has_band = settings.tolerance_of(sample, 0).has_band
    given = {
        "ratio_band": list(_inference.RATIO_BAND) if has_band else None,
        "sample_weight": dataset.weight_name,
        "exposure": dataset.exposure_name,
        "trials": dataset.trials_name,
        "groups": dataset.groups_name,
    }
    return {
        "title": settings.title,
        "columns": [coding.name for coding in sample.codings],
        "options": settings.recorded() | given,
        "version": RELEASE,
    }


def _notes_of(found: Examination, settings: Settings) -> list[str]:
    """Return the report's notes on what the audit left out and assumed."""
    sample, noise = found.sample, found.measured[0].subject.noise
    notes = _notes.left_out(sample)
    if settings.max_depth == "auto":
        n_columns = len(sample.sizes)
        notes += _notes.skipped_intersections(
            found.intersections, n_columns, sample.wording
        )
    tolerances = [each.subject.tolerance.absolute for each in found.measured]
    notes += sample.estimand.notes(sample)
    if isinstance(noise, _inference.CountNoise):
        notes.append(_notes.count_noise(noise.dispersion, noise.are_totals))
    return notes + _notes.assumptions(
        sample.is_rank,
        sample.has_clusters,
        tolerances if settings.has_automatic_tolerance else [],
    )


def _why_inconclusive(found: Examination) -> list[str]:
    """Return notes on why some segments could not be judged.

    The reasons are heavy tails, few independent rows, and short follow-up.
    """
    evidence = found.judged.evidence
    totals, shares = found.measured[0].totals, found.measured[0].subject.noise.unseen
    unseen = 0.0
    if shares is not None:
        unseen = shares.max() * totals.expected_spread[0] / totals.weight[0]
    # A tail is worth a note where it at least doubles the uncertainty of the mean.
    is_heavy = unseen > (evidence.gap_high - evidence.gap_low)[0] / 3
    is_uneven = evidence.too_small & (evidence.n >= 2 * _inference.MIN_EFFECTIVE_N)
    n_uneven = (is_uneven & ~totals.is_incomplete).sum()
    short = [found.segments[at] for at in np.flatnonzero(totals.lacks_follow_up)]
    # Intersections are named only if no group of one column explains them.
    depth = max(min((each.depth for each in short), default=1), 1)
    unfollowed = [
        each.describe(found.sample.codings) for each in short if each.depth <= depth
    ]
    return (
        _notes.heavy_tails(unseen * is_heavy, evidence.heavy_tail.sum())
        + _notes.few_independent_rows(
            found.sample.n_rows, evidence.effective_n[0], n_uneven
        )
        + _notes.short_follow_up(totals.lacks_follow_up.sum(), unfollowed)
        + _notes.unknown_outcomes(round(totals.n_unknown[0]))
    )
