"""Measure, judge and rank every segment of a sample, for each of its outputs."""

from dataclasses import dataclass
from typing import Any

from skmc import _inference
from skmc._estimands._sample import Sample, fit_noise
from skmc._inference import Judgement, Measurement, Subject
from skmc._segments import Columns, Segment
from skmc.metrics._preparation import confidence_sample
from skmc.metrics._settings import Settings

_MAX_CURVE_GROUPS = 60


@dataclass(frozen=True)
class Examination:
    """An audit's statistics, before they become tables and words."""

    sample: Sample
    intersections: list[Columns]
    measured: list[Measurement]  # for each class, and then for the predicted class
    by_output: list[Judgement]
    judged: Judgement  # each segment by its most doubtful output
    repeats: dict[int, int]

    @property
    def segments(self) -> list[Segment]:
        return self.measured[0].segments

    @property
    def labels(self) -> list[Any]:
        """The class of each output."""
        subjects = (each.subject for each in self.measured)
        return [each.sample.outcome.labels[each.output] for each in subjects]


def examine(
    sample: Sample, settings: Settings, with_confidence: bool = True
) -> Examination:
    """Examine each class, and with several of them the confidence in the likeliest."""
    intersections = settings.intersections(sample)
    level = settings.level
    drawn = {(c,) for c, size in enumerate(sample.sizes) if size <= _MAX_CURVE_GROUPS}
    measured = [
        _inference.measure(subject, intersections, {(), *drawn})
        for subject in _subjects(sample, settings, with_confidence)
    ]
    by_output = [
        _inference.judge(each, level, output, len(measured))
        for output, each in enumerate(measured)
    ]
    judged = _inference.most_doubtful(by_output, len(sample.scores))
    repeats = _inference.find_repeats(sample, measured[0].segments, judged, level)
    return Examination(sample, intersections, measured, by_output, judged, repeats)


def _subjects(
    sample: Sample, settings: Settings, with_confidence: bool
) -> list[Subject]:
    noise = fit_noise(sample)
    outputs = [(sample, output) for output in range(len(sample.scores))]
    # Ranks are mapped class by class, so they name no likeliest class.
    if with_confidence and len(outputs) > 1 and not sample.is_rank:
        outputs.append((confidence_sample(sample), 0))
    return [
        Subject(*each, noise, settings.by_score, settings.tolerance_of(*each))
        for each in outputs
    ]
