"""Find the segments that only repeat another's finding."""

from collections.abc import Sequence

from skmc._inference._evidence import VIOLATED, Judgement
from skmc._segments import BinnedData, Segment, count_shared_rows

# The Jaccard index, rows in both over rows in either, that makes segments the same.
_MIN_JACCARD = 0.8
# One-column groups keep their own names unless they all but coincide.
_MIN_JACCARD_OF_GROUPS = 0.95
# A finding explains a violation if it leaves fewer standard errors of it than this.
_MAX_Z_LEFT = 3.5
_N_FINDINGS = 15
_MAX_COMPARED = 2000


def find_repeats(
    sample: BinnedData, segments: Sequence[Segment], judged: Judgement, level: float
) -> dict[int, int]:
    """Map the index of each redundant segment to that of the finding that it repeats.

    A segment is redundant if it has nearly the same rows as a simpler or more
    significant segment, or if that segment explains its violation. A finding is a
    segment that is not redundant.
    """
    finder = _RepeatFinder(segments, judged, level)
    repeats = finder.repeats_of_parents() | finder.repeats_of_all_rows()
    waiting = [index for index in judged.order.tolist() if index not in repeats]
    repeats |= finder.repeats_of_stronger(sample, waiting[:_MAX_COMPARED])

    def finding(index: int) -> int:
        """Follow a chain of repeats to the segment that repeats no other."""
        return finding(repeats[index]) if index in repeats else index

    return {index: finding(index) for index in repeats}


class _RepeatFinder:
    """Finds the segments of an audit that are redundant with another segment.

    Each ``repeats_of_*`` method applies one rule. It returns a dict from the index of a
    redundant segment to the index of the segment that it repeats.
    """

    def __init__(
        self, segments: Sequence[Segment], judged: Judgement, level: float
    ) -> None:
        self.segments = segments
        self.judged = judged
        self.n = judged.evidence.n.tolist()
        self.is_significant = judged.evidence.p_value < level
        self.is_violated = judged.evidence.status == VIOLATED

    def repeats_of_parents(self) -> dict[int, int]:
        """Map each segment that holds 80% of its smallest parent's rows to that parent.

        Both are indices. A violated segment is not mapped to a parent that is not.
        """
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
        """Find the segments of several conditions that only show all rows' gap."""
        shared = self.judged.evidence.shared.nonzero()[0].tolist()
        return {
            index: 0
            for index in shared
            if self.segments[index].depth > 1 and self._keeps_violation(index, 0)
        }

    def repeats_of_stronger(
        self, sample: BinnedData, waiting: list[int]
    ) -> dict[int, int]:
        """Find the segments that repeat one of the 15 most significant findings.

        ``waiting`` lists the segments to check, most significant first. Each is
        compared with the findings before it, and becomes one if it repeats none. Shared
        rows are counted in batches, since each count is a pass over the data.
        """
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
                finding = next(repeated, None)
                if finding is not None:
                    repeats[index] = finding
                elif len(findings) < _N_FINDINGS:
                    findings.append(index)
        return repeats

    def _keeps_violation(self, index: int, finding: int) -> bool:
        """Return False if segment ``index`` is violated but ``finding`` is not."""
        return not self.is_violated[index] or self.is_violated[finding]

    def _is_repeat(self, index: int, finding: int, n_shared: int) -> bool:
        """Tell whether segment ``index`` is redundant with segment ``finding``.

        It is if they have nearly the same rows, of which ``n_shared`` are in both. A
        segment of several conditions also is if the finding explains its violation.
        """
        if not n_shared or not self._keeps_violation(index, finding):
            return False
        jaccard = n_shared / (self.n[index] + self.n[finding] - n_shared)
        if self.segments[index].depth < 2:
            return (
                jaccard >= _MIN_JACCARD_OF_GROUPS and self.segments[finding].depth == 1
            )
        return jaccard >= _MIN_JACCARD or self._is_explained(index, finding, n_shared)

    def _is_explained(self, index: int, finding: int, n_shared: int) -> bool:
        """Tell whether the rows shared with ``finding`` explain a segment's violation.

        The finding's Σ wr is spread evenly over its rows, and the part in the
        ``n_shared`` rows is subtracted. What is left must be under 3.5 standard errors.
        The segment with the largest violation is never explained.
        """
        strength = self.judged.strength
        signed_sum, opposite_sum = strength.signed_sum, strength.opposite_sum
        standard_error = strength.standard_error
        violation = self.judged.evidence.violation
        # A finding may be too high at some scores and too low at others, and a segment
        # that overlaps it may show either.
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
