"""Measure, judge and rank every segment of a sample, for each of its outputs."""

from dataclasses import dataclass
from typing import Any

from skmc import _inference
from skmc._estimands._sample import Sample
from skmc._inference import AuditedOutput, Judgement, Measurement
from skmc._segments import Columns, Segment
from skmc.metrics._preparation import confidence_sample
from skmc.metrics._settings import Settings

_MAX_CURVE_GROUPS = 60


@dataclass(frozen=True)
class Examination:
    """An audit's raw statistics and test results, from which its report is built."""

    sample: Sample
    intersections: list[Columns]
    # These three have an item for each class, and then one for the predicted class.
    samples: list[Sample]
    measured: list[Measurement]
    by_output: list[Judgement]
    judged: Judgement  # each segment by its most doubtful output
    repeats: dict[int, int]  # maps a segment to the finding that it repeats

    @property
    def segments(self) -> list[Segment]:
        return self.measured[0].segments

    @property
    def labels(self) -> list[Any]:
        """The class of each output."""
        pairs = zip(self.samples, self.measured, strict=True)
        return [sample.estimand.labels[each.subject.output] for sample, each in pairs]


def examine(
    sample: Sample, settings: Settings, with_confidence: bool = True
) -> Examination:
    """Measure and test every segment of a sample, for each output.

    With several classes, ``with_confidence`` also tests the top-label confidence.
    """
    intersections = settings.intersections(sample)
    level = settings.level
    drawn = {(c,) for c, size in enumerate(sample.sizes) if size <= _MAX_CURVE_GROUPS}
    outputs = _outputs(sample, with_confidence)
    noise = sample.fit_noise()
    subjects = [
        AuditedOutput(*each, noise, settings.by_score, settings.tolerance_of(*each))
        for each in outputs
    ]
    measured = [
        _inference.measure(subject, intersections, {(), *drawn}) for subject in subjects
    ]
    by_output = [
        _inference.judge(each, level, output, len(measured) * settings.n_outputs)
        for output, each in enumerate(measured)
    ]
    judged = _inference.worst_over_outputs(by_output, len(sample.scores))
    repeats = _inference.find_repeats(sample, measured[0].segments, judged, level)
    samples = [own for own, _ in outputs]
    return Examination(
        sample, intersections, samples, measured, by_output, judged, repeats
    )


def _outputs(sample: Sample, with_confidence: bool) -> list[tuple[Sample, int]]:
    """List what is audited, as (sample, output): each class, then the confidence."""
    outputs = [(sample, output) for output in range(len(sample.scores))]
    # Ranks are mapped class by class, so they name no likeliest class.
    if with_confidence and len(outputs) > 1 and not sample.is_rank:
        outputs.append((confidence_sample(sample), 0))
    return outputs
