"""The steps of an audit by segments, from a sample to the fields of its report."""

from typing import Any

import numpy as np

from skmc import _inference
from skmc._data import Sample
from skmc._inference import INCONCLUSIVE, VIOLATED, WITHIN
from skmc._render import _notes
from skmc._segments import Segment
from skmc.metrics._settings import Settings
from skmc.metrics._tables import page_curves, segment_tables

_MAX_CURVE_GROUPS = 60


def audit_segments(sample: Sample, settings: Settings) -> dict[str, Any]:
    """Measure, judge and rank every segment."""
    level = settings.level
    by_score = settings.by_score
    intersections = settings.intersections(sample)
    tolerances = settings.tolerances(sample)
    noise = _inference.fit_noise(sample)
    drawn = {(c,) for c, size in enumerate(sample.sizes) if size <= _MAX_CURVE_GROUPS}
    measured = [
        _inference.measure(sample, intersections, output, noise, by_score, {(), *drawn})
        for output in range(len(sample.scores))
    ]
    segments = measured[0].segments
    judged = _inference.judge(sample, measured, by_score, tolerances, level)
    repeats = _inference.find_repeats(sample, segments, judged, level)
    findings, folded = segment_tables(sample, segments, judged, repeats)
    evidence = judged.evidence
    names = [coding.name for coding in sample.codings]
    return {
        "violation": float(evidence.violation.max()),
        "lower_bound": judged.lower_bound,
        "upper_bound": judged.upper_bound,
        "p_value": float(evidence.p_value.min()),
        "verdict": _verdict(segments, evidence.status),
        "segments": findings,
        "folded": folded,
        "tolerance": float(tolerances.max()),
        "level": level,
        "outcome": sample.outcome.kind,
        "classes": [label for label in sample.outcome.labels if label is not None],
        "units": _notes.units(sample.outcome),
        "searched": _notes.searched_segments(
            names, max(map(len, intersections)), len(segments), sample.n_rows, by_score
        ),
        "notes": _notes_of(sample, settings, intersections, noise),
        "n_rows": sample.n_rows,
        "n_segments": len(segments),
        "n_unjudged": int((evidence.status == INCONCLUSIVE).sum()),
        "smallest_gap": float(evidence.detectable_gap.min()),
        "expected_calibration_error": max(
            _inference.expected_calibration_error(each.curves[Segment()])
            for each in measured
        ),
        "_curves": page_curves(sample, measured, judged, level),
    }


def _verdict(segments: list[Segment], status: np.ndarray) -> str:
    if (status == VIOLATED).any():
        return VIOLATED
    is_group = [segment.depth < 2 for segment in segments]
    return WITHIN if (status[is_group] == WITHIN).all() else INCONCLUSIVE


def _notes_of(
    sample: Sample, settings: Settings, intersections: Any, noise: _inference.Noise
) -> list[str]:
    notes = _notes.left_out(sample.subgroups, sample.n_weightless)
    if settings.max_depth == "auto":
        notes += _notes.cut_search(intersections, len(sample.sizes), sample.wording)
    return notes + _notes.assumptions(
        sample.is_rank,
        noise.dispersion if isinstance(noise, _inference.CountNoise) else None,
        sample.has_clusters,
        settings.tolerances(sample) if settings.tolerance == "auto" else [],
    )
