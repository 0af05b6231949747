"""Find the segments that only repeat another's finding."""

from collections.abc import Sequence

from skmc._inference._evidence import VIOLATED, Judgement
from skmc._segments import BinnedData, Segment, count_shared_rows

# The Jaccard index, rows in both over rows in either, that makes segments the same.
_MIN_JACCARD = 0.8
# One-column groups keep their own names unless they all but coincide.
_MIN_JACCARD_OF_GROUPS = 0.95
# What is left of a fault, in standard errors, below which another explains it.
_MAX_Z_LEFT = 3.5
_N_FINDINGS = 15
_MAX_COMPARED = 2000


def find_repeats(
    sample: BinnedData, segments: Sequence[Segment], judged: Judgement, level: float
) -> dict[int, int]:
    """Map each segment that repeats a finding to that finding, by their positions."""
    finder = _RepeatFinder(segments, judged, level)
    repeats = finder.repeats_of_parents() | finder.repeats_of_all_rows()
    waiting = [index for index in judged.order.tolist() if index not in repeats]
    repeats |= finder.repeats_of_stronger(sample, waiting[:_MAX_COMPARED])

    def finding(index: int) -> int:
        return finding(repeats[index]) if index in repeats else index

    return {index: finding(index) for index in repeats}


class _RepeatFinder:
    def __init__(
        self, segments: Sequence[Segment], judged: Judgement, level: float
    ) -> None:
        self.segments = segments
        self.judged = judged
        self.n = judged.evidence.n.tolist()
        self.is_significant = judged.evidence.p_value < level
        self.is_violated = judged.evidence.status == VIOLATED

    def repeats_of_parents(self) -> dict[int, int]:
        """Find the intersections that are most of a simpler segment."""
        index_of = {segment: index for index, segment in enumerate(self.segments)}
        repeats = {}
        for index, segment in enumerate(self.segments):
            if segment.depth > 1:
                parents = [index_of[parent] for parent in segment.parents()]
                parent = min(parents, key=self.n.__getitem__)
                is_most = self.n[index] >= _MIN_JACCARD * self.n[parent]
                if is_most and self._keeps_violation(index, parent):
                    repeats[index] = parent
        return repeats

    def repeats_of_all_rows(self) -> dict[int, int]:
        """Find the intersections whose fault is only the one that all rows share."""
        shared = self.judged.evidence.shared.nonzero()[0].tolist()
        return {
            index: 0
            for index in shared
            if self.segments[index].depth > 1 and self._keeps_violation(index, 0)
        }

    def repeats_of_stronger(
        self, sample: BinnedData, waiting: list[int]
    ) -> dict[int, int]:
        """Go down the ranking, and compare each segment with the findings above it."""
        findings: list[int] = []
        repeats: dict[int, int] = {}
        while waiting:
            is_full = len(findings) == _N_FINDINGS
            if is_full and not self.is_significant[waiting[0]]:
                break
            size = 500 if is_full else 16 + min(2 * len(repeats), 100)
            batch, waiting = waiting[:size], waiting[size:]
            candidates = findings + ([] if is_full else batch)
            counts = count_shared_rows(
                sample,
                [self.segments[index] for index in batch],
                [self.segments[index] for index in candidates],
            )
            for index, own_counts in zip(batch, counts, strict=True):
                shared = dict(zip(candidates, own_counts, strict=True))
                repeated = (f for f in findings if self._is_repeat(index, f, shared[f]))
                if (finding := next(repeated, None)) is not None:
                    repeats[index] = finding
                elif len(findings) < _N_FINDINGS:
                    findings.append(index)
        return repeats

    def _keeps_violation(self, index: int, finding: int) -> bool:
        return not self.is_violated[index] or self.is_violated[finding]

    def _is_repeat(self, index: int, finding: int, n_shared: int) -> bool:
        if not n_shared or not self._keeps_violation(index, finding):
            return False
        jaccard = n_shared / (self.n[index] + self.n[finding] - n_shared)
        if self.segments[index].depth < 2:
            return (
                jaccard >= _MIN_JACCARD_OF_GROUPS and self.segments[finding].depth == 1
            )
        return jaccard >= _MIN_JACCARD or self._is_explained(index, finding, n_shared)

    def _is_explained(self, index: int, finding: int, n_shared: int) -> bool:
        """Tell whether little is left of a fault without its share of the finding's."""
        _, signed_sum, opposite_sum, standard_error, *_ = self.judged.strength
        violation = self.judged.evidence.violation
        # A crossing is two faults, and a part of it may show either one.
        same_direction = signed_sum[index] * signed_sum[finding] > 0
        of_finding = abs(
            signed_sum[finding] if same_direction else opposite_sum[finding]
        )
        left = abs(signed_sum[index]) - of_finding * n_shared / self.n[finding]
        return bool(
            self.is_significant[index]
            and self.judged.output[index] == self.judged.output[finding]
            and (same_direction or of_finding > _MAX_Z_LEFT * standard_error[finding])
            and left < _MAX_Z_LEFT * standard_error[index]
            and violation[index] < violation.max()
        )
