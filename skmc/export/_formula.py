"""Write ``Repair.predict`` in an export language, step by step."""

from typing import Any

import numpy as np

from skmc._binning._coding import UNKNOWN_BIN, CategoryCoding, RangeCoding
from skmc._binning._ranks import RankMap
from skmc._boosting._monotone import MAX_STRETCH, STRETCH_UNIT, Curve, TiltedRound
from skmc._boosting._stages import Line, PastOnly
from skmc._dataset._labels import PROBABILITY_ROUNDING, allowed_sum_error
from skmc._dataset._logits import LARGEST_LOGIT
from skmc.export._corrections import CorrectionWriter
from skmc.export._deployed import Deployed
from skmc.export._language import Language, Term, Tree, TreeSplit, combine, staircase
from skmc.losses._links import MAX_LOGIT, MAX_RAW, NEAR_CERTAIN

_LARGEST = float(np.finfo(float).max)


def input_kind(coding: RangeCoding) -> str:
    """Return the ``kind`` as which ``Language.number`` must read a column."""
    if coding.kind == "number" and coding.exact and {*coding.lows} <= {0, 1}:
        return "binary"
    return coding.kind


class Formula:
    """Writes the steps of a repair's prediction as terms of a language.

    The steps are ``inputs``, ``start``, ``corrected`` and ``finish``, in that order. A
    prediction is a list with a term for each output: on the scale of y if it is named
    ``means``, and on the scale of the link if it is named ``raw``.
    """

    def __init__(self, language: Language, deployed: Deployed) -> None:
        self.language, self.deployed = language, deployed
        self.repair = deployed.repair
        self.objective = self.repair.start.objective
        self.link = self.objective.link

    def inputs(self) -> tuple[list[Term], list[Term]]:
        """Read the inputs; return a term for each score, and each column's bins."""
        language, codings = self.language, self.repair.features.codings
        scores = [language.score(name) for name in self.deployed.score_names]
        bins, trees, number = {}, {}, None
        for at, coding in enumerate(codings):
            if isinstance(coding, CategoryCoding):
                bins[at] = language.category(coding.name, coding)
                continue
            number = language.number(coding.name, input_kind(coding))
            known = staircase(number, coding.edges, np.arange(len(coding.edges) + 1))
            trees[at] = TreeSplit(
                number, "known", None, known, float(coding.missing_bin)
            )
        if number is not None:
            binned = language.evaluate_trees([*trees.values()], number)
            bins |= dict(zip(trees, binned, strict=True))
        return scores, [bins[at] for at in range(len(codings))]

    def requirements(self, scores: list[Term], bins: list[Term]) -> list[Term]:
        """Return the conditions that a row must meet for ``predict`` to accept it."""
        low, high = -_LARGEST, _LARGEST
        conditions = []
        if self.repair.source.are_logits:
            # Logits may be infinite, but not missing, nor -inf for every class.
            # Some engines sort NaN above infinity, so test the reciprocal.
            positive = [(z <= 1).choose(1.0, z) for z in scores]
            conditions = [self.language.apply("Div", 1.0, z) <= 1 for z in positive]
            if len(scores) > 1:
                conditions.append(combine("Max", scores) >= low)
            scores = []
        elif not self.repair.start.rank_maps and self.link.high == 1:
            low, high = -PROBABILITY_ROUNDING, 1 + PROBABILITY_ROUNDING
            if len(scores) > 1:
                miss = combine("Add", [score.clip(0, 1) for score in scores]) - 1
                most = allowed_sum_error(len(scores))
                conditions += [miss >= -most, miss <= most]
        elif not self.repair.start.rank_maps:
            # A bound clips a huge score, and so does the logarithm before corrections.
            if self.objective.low == -np.inf:
                low = -self.language.largest_score
            takes_log = self.link.name == "log" and self.repair.chains[0]
            if self.objective.high == np.inf and not takes_log:
                high = self.language.largest_score
        for score in scores:
            conditions += [score >= low, score <= high]
        if self.deployed.refuses_unknown:
            conditions += [each <= UNKNOWN_BIN - 1 for each in bins]
        return conditions

    def start(self, scores: list[Term], like: Term) -> list[Term]:
        """Return the uncorrected prediction, as ``Start.mean`` does."""
        source, start = self.repair.source, self.repair.start
        if not scores:
            scores = self.language.evaluate_trees(source.constant.tolist(), like)
        if source.are_logits:
            logits = [z.clip(-LARGEST_LOGIT, LARGEST_LOGIT) for z in scores]
            scores = self._to_mean(logits, "softmax" if len(logits) > 1 else "logit")
        scores = scores if self.link.name == "softmax" else scores[-1:]
        if source.is_of_first:
            scores = [1.0 - scores[0]]
        if start.rank_maps:
            pairs = zip(scores, start.rank_maps, strict=True)
            scores = self.language.materialize(
                [self._apply_rank_map(*pair) for pair in pairs]
            )
        elif self.link.high == 1:
            scores = [score.clip(0, 1) for score in scores]
        if self.link.name == "softmax":
            return self._normalize([score + 1e-300 for score in scores])
        if self.link.name == "log":
            scores = [scores[0].clip(low=start.clip_by)]
        return self.language.materialize(self._bound(scores))

    def corrected(self, means: list[Term], bins: list[Term]) -> list[Term]:
        """Apply every chain's stages to ``means``, and average over the chains.

        The average is taken on the scale of the link, and returned on that of y.
        """
        language, margin = self.language, self.repair.start.clip_by
        low, high = self.link.low + margin, self.link.high - margin
        raw = language.materialize(
            [self._to_raw(mean.clip(low, high)) for mean in means]
        )
        writer = CorrectionWriter(language, self.repair.features.codings, bins)
        stages: Any
        for stages in zip(*self.repair.chains, strict=True):
            first = stages[0]
            if isinstance(first, PastOnly):
                inner = [stage.stage for stage in stages]
                pairs = zip(self._apply_stage(inner, raw, writer), raw, strict=True)
                time = bins[first.column]
                is_later = combine(
                    "And", [time >= first.later_bin, time <= first.later_bin]
                )
                raw = [is_later.choose(old, new) for new, old in pairs]
            else:
                raw = self._apply_stage(stages, raw, writer)
            raw = language.materialize(raw)
        return self._bound(self._to_mean([*map(language.mean, raw)]))

    def finish(self, means: list[Term]) -> list[Term]:
        """Clip to the bounds, then round or apply the factor that matches the total."""
        factor = self.repair.total_factor
        means = self._bound(means)
        if self.objective.rounds:
            return self._bound([(mean + 0.5).floor() for mean in means])
        if factor == 1:
            return means
        return self._bound([mean * factor for mean in means])

    def _apply_rank_map(self, score: Term, to_mean: RankMap) -> Term:
        """Map a score to a mean outcome by linear interpolation, as ``np.interp``."""
        xs, ys = to_mean.scores, to_mean.outcomes
        slopes = np.append(np.diff(ys) / np.diff(xs), 0)
        trees: list[Tree] = [staircase(score, xs[1:], v) for v in (xs, ys, slopes)]
        x, y, slope = self.language.evaluate_trees(trees, score)
        return slope * (score.clip(xs[0], xs[-1]) - x) + y

    def _apply_stage(
        self, stages: Any, raw: list[Term], writer: CorrectionWriter
    ) -> list[Term]:
        """Return the raw prediction after one stage. ``stages`` has one per chain."""

        def each(name: str) -> np.ndarray:
            return np.array([getattr(stage, name) for stage in stages])

        first, z = stages[0], raw[0]
        if isinstance(first, Line):
            pairs = zip(raw, each("intercepts")[..., 0].T, strict=True)
            return [z * each("slope") + intercept for z, intercept in pairs]
        if isinstance(first, Curve):
            pieces = zip(each("slopes").T, *first.pieces, strict=True)
            ramps = [z.clip(low, high) * slope for slope, low, high in pieces]
            return [combine("Add", ramps) + each("intercept")]
        if isinstance(first, TiltedRound):
            offset, stretch = (
                writer.correct([getattr(s, name) for s in stages], z, np.empty(0))
                for name in ("offset", "stretch")
            )
            slope = (stretch * STRETCH_UNIT).clip(-MAX_STRETCH, MAX_STRETCH).exp()
            return [(z - each("centre")) * slope + each("centre") + offset * first.unit]
        after = []
        for k, score in enumerate(self._scores(raw)):
            corrections = [stage.corrections[k] for stage in stages]
            change = writer.correct(corrections, score, first.score_edges[k])
            after.append(raw[k] + change * first.unit)
        return after

    def _scores(self, raw: list[Term]) -> list[Term]:
        """Return the score that each output's corrections read.

        It is the raw prediction itself or, under softmax, each class's log-odds.
        """
        if self.link.name != "softmax":
            return raw
        means = [m.clip(NEAR_CERTAIN, 1 - NEAR_CERTAIN) for m in self._to_mean(raw)]
        return self.language.materialize(
            [(mean / (1.0 - mean)).log() for mean in means]
        )

    def _to_raw(self, mean: Term) -> Term:
        """Apply the link function. Under softmax that is the logarithm."""
        if self.link.name == "identity":
            return mean
        return (mean / (1.0 - mean) if self.link.name == "logit" else mean).log()

    def _to_mean(self, raw: list[Term], link_name: str = "") -> list[Term]:
        """Invert the repair's link, or the named one, clipping against overflow."""
        link_name = link_name or self.link.name
        if link_name == "identity":
            return raw
        if link_name == "log":
            return [raw[0].clip(-MAX_RAW, MAX_RAW).exp()]
        if link_name == "logit":
            (odds,) = self.language.materialize(
                [raw[0].clip(-MAX_RAW, MAX_LOGIT).exp()]
            )
            return [odds / (odds + 1)]
        (top,) = self.language.materialize([combine("Max", raw)])
        return self._normalize([(z - top).clip(low=-MAX_RAW).exp() for z in raw])

    def _normalize(self, terms: list[Term]) -> list[Term]:
        """Divide terms by their sum, so that they add up to 1 in each row."""
        total, *terms = self.language.materialize([combine("Add", terms), *terms])
        return self.language.materialize([term / total for term in terms])

    def _bound(self, means: list[Term]) -> list[Term]:
        """Clip predictions to the repair's bounds, if tighter than the link's range."""
        low, high = self.objective.low, self.objective.high
        if low <= self.link.low and high >= self.link.high:
            return means
        return [mean.clip(low, high) for mean in means]
