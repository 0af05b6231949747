"""Audits by a learned auditor: found on half of the rows, measured on the others.

Then the halves swap. The two results are correlated, and pooling them as if they
were not raises too many alarms. So their z-scores are averaged, which is right even
if they move as one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri
from sklearn.utils import check_random_state

from skmc._data import (
    Features,
    InMemory,
    LevelCoding,
    brief,
    deal_folds,
    find_bins,
    learn_features,
    score_coding,
    splits_of,
    tally_numbers,
)
from skmc._jit import Threads
from skmc.auditors._ensemble import Ensemble, make_folds
from skmc.auditors._families import resolve_family
from skmc.auditors._protocol import Bins, Family, Layout
from skmc.auditors._segment_kernels import sum_by_cluster
from skmc.losses import SquaredError
from skmc.losses._objective import Objective
from skmc.metrics._evidence import cluster_correlation, measure_scatter
from skmc.metrics._judge import INCONCLUSIVE, VIOLATED
from skmc.metrics._noise import Noise, Totals, fit_noise, row_terms
from skmc.metrics._pieces import Source
from skmc.metrics._report import AuditReport
from skmc.metrics._sample import Rows, Sample
from skmc.metrics._segment_audit import audit_segments
from skmc.metrics._settings import Settings
from skmc.metrics._subgroups import Subgroups
from skmc.metrics._sums import cluster_terms

# A function of coded columns and predictions.
Auditor = Callable[[np.ndarray, np.ndarray], np.ndarray]

MIN_ROWS = 20
# The parts of the level that an auditor and its sharpened form get.
_SHARES = 0.85, 0.15
_ROWS_FOR_LEANING = 3000
_REGIONS = ["too high", "about right", "too low"]


@dataclass(frozen=True)
class Learner:
    """A way to find auditors, and what they read."""

    description: str
    names: list[str]  # of the columns
    codes: np.ndarray  # (n_codes, n_rows), in the order of the sample's rows
    columns: np.ndarray  # for each code, the position of its column in ``names``
    reads_prediction: bool
    find: Callable[[Rows, int, int], Auditor]  # takes rows, an output and a seed


def audit_learned(source: Source, sample: Sample, settings: Settings) -> AuditReport:
    """Audit with the family in ``settings``, which reads finely binned columns."""
    if not isinstance(sample.rows, InMemory):
        raise ValueError(
            "A learned auditor needs the rows in memory. Use auditors='segments', or a "
            "sample."
        )
    family, by_score = resolve_family(settings.auditors), settings.by_score
    with Threads(settings.n_jobs) as threads:
        features, codes = _bin_columns(source, sample, threads)
        names = [coding.name for coding in features.codings]
        learner = Learner(
            f"{family.name} auditors of {brief(names, 20)}"
            f"{' and the score' * by_score}",
            names,
            codes,
            columns=np.arange(len(names)),
            reads_prediction=by_score,
            find=partial(_find, family, features, by_score, threads),
        )
        return audit_by_halves(learner, sample, settings)


def audit_by_halves(
    learner: Learner, sample: Sample, settings: Settings
) -> AuditReport:
    """Train an auditor for each output on each half, and test what it claims."""
    rows = replace(sample.rows.piece, codes=learner.codes)  # type: ignore[attr-defined]
    if sample.n_rows < MIN_ROWS or (
        rows.clusters is not None and len(set(rows.clusters)) < MIN_ROWS
    ):
        raise ValueError(
            f"A learned auditor needs at least {MIN_ROWS} independent rows. Use "
            "auditors='segments'."
        )
    seed = int(check_random_state(settings.random_state).randint(2**31 - 1))
    half = deal_folds(2, np.zeros(sample.n_rows, int), rows.clusters, seed) == 0
    noise, outputs = fit_noise(sample), range(len(rows.y))
    first, second = rows.take(half), rows.take(~half)
    auditors = [
        [learner.find(train, output, seed) for train in (first, second)]
        for output in outputs
    ]
    level = settings.level / len(outputs)
    results = [
        (
            _test(one, noise, second, output, level)
            + _test(other, noise, first, output, level)
        )
        / 2
        for output, (one, other) in enumerate(auditors)
    ]
    violations, lower_bounds, z_scores = np.transpose(results, (2, 0, 1))
    log_p = (log_ndtr(-z_scores) - np.log(_SHARES)).min(axis=1)
    worst = int(log_p.argmin())
    p_value = min(float(np.exp(log_p[worst])) * len(outputs), 1.0)
    regions = _audit_regions(sample, settings, second, auditors[worst][0], worst)
    return replace(
        regions,
        violation=float(violations.max(initial=0)),
        lower_bound=float(lower_bounds.max(initial=0)),
        upper_bound=None,
        p_value=p_value,
        verdict=VIOLATED if p_value < settings.level else INCONCLUSIVE,
        searched=(
            f"{learner.description}, each found on one half of {sample.n_rows:,} "
            "rows and measured on the other"
        ),
        n_rows=sample.n_rows,
        notes=[
            *regions.notes,
            "The table groups one half of the rows by what the auditor says of them.",
        ],
        leans_on=_leaning(auditors[worst][0], worst, learner, second, seed),
    )


def _bin_columns(
    source: Source, sample: Sample, threads: Threads
) -> tuple[Features, np.ndarray]:
    """Bin the columns finely, in the order of the sample's rows."""
    piece = source.pieces.piece  # type: ignore[attr-defined]
    features, codes = learn_features(
        piece.table, sample.subgroups.positions, piece.weight, threads
    )
    return features, codes[:, piece.order()]


def _find(
    family: Family,
    features: Features,
    by_score: bool,
    threads: Threads,
    rows: Rows,
    output: int,
    seed: int,
) -> Auditor:
    """Regress the residual on the columns and the score."""
    y, mean, columns = (
        rows.y[[output]],
        rows.prediction[[output]],
        list(range(len(rows.codes))),
    )
    if family.is_single:
        score = score_coding(tally_numbers(mean[0], rows.weight), 254)

        def bins(codes: np.ndarray, mean: np.ndarray) -> Bins:
            return Bins(codes, find_bins(mean, score.edges, 0))

        layout = Layout(features.codings, columns, score if by_score else None)
        search = family.search(bins(rows.codes, mean[0]), layout, seed)
        search.step(rows.weight * (y - mean)[0], rows.weight)
        correction = search.correction(1)
        return lambda codes, mean: correction(bins(codes, mean))
    splits = splits_of(
        deal_folds(4, np.zeros(len(rows.weight), int), rows.clusters, seed)
    )
    folds = make_folds(rows.codes, y, rows.weight, [mean] * len(splits), splits)
    ensemble = Ensemble(
        folds, features.codings, Objective(SquaredError(), "identity"), seed, threads
    )
    # Even a doubtful auditor is worth testing: the other half of the rows will judge.
    if columns or by_score:
        ensemble.add_round(family, columns, by_score, least_gain=-np.inf)

    def change(codes: np.ndarray, mean: np.ndarray) -> np.ndarray:
        changes = [
            stage(mean[None], codes)[0] - mean for f in folds for stage in f.stages
        ]
        return np.mean(changes, axis=0) if changes else np.zeros(len(mean))

    return change


def _test(
    auditor: Auditor, noise: Noise, rows: Rows, output: int, level: float
) -> np.ndarray:
    """Return the violation, lower bound and z-score of two forms of an auditor.

    As it is, it has more power. Sharpened towards ±1, it finds a larger violation.
    """
    values = auditor(rows.codes, rows.prediction[output])
    sizes, results = np.abs(values), np.zeros((2, 3))
    if not sizes.max() > 1e-12 * np.abs(rows.prediction[output]).max():
        return results
    for form, scale in enumerate([sizes.max(), np.quantile(sizes[sizes > 0], 0.05)]):
        terms = row_terms(noise, rows, output, np.clip(values / scale, -1, 1))
        totals, clusters, correlation = (
            Totals(*terms.sum(axis=1, keepdims=True)),
            None,
            0.0,
        )
        if rows.clusters is not None:
            one_cell = np.zeros(len(values), np.uint32)
            clusters = sum_by_cluster(1, one_cell, rows.clusters, cluster_terms(terms))
            correlation = cluster_correlation(totals, clusters)
        scatter, found = (
            measure_scatter(noise, totals, clusters, correlation),
            totals.residual,
        )
        least = found - scatter.margin(ndtri(1 - level / 2))[1]
        rise, fall = scatter.z_scores(np.array([found, -found]))
        results[form] = np.concatenate(
            [found / rows.weight.sum(), least / rows.weight.sum(), rise - fall]
        )
    return results


def _audit_regions(
    sample: Sample, settings: Settings, rows: Rows, auditor: Auditor, output: int
) -> AuditReport:
    """Audit the measuring rows, grouped by what the auditor says of them."""
    values = auditor(rows.codes, rows.prediction[output])
    clear = np.abs(values) > 0.25 * np.quantile(np.abs(values), 0.99)
    regions = (1 + np.sign(values) * clear).astype(np.int16)
    coding = LevelCoding("auditor's view", _REGIONS, [], np.full(3, 1 / 3))
    measuring = replace(
        sample,
        rows=InMemory(replace(rows, codes=regions[None])),
        subgroups=Subgroups([0], [coding], []),
        n_rows=len(values),
        total_weight=float(rows.weight.sum()),
    )
    return audit_segments(measuring, settings)


def _leaning(
    auditor: Auditor, output: int, learner: Learner, rows: Rows, seed: int
) -> pd.Series:
    """Return how far shuffling each input moves the auditor, as shares of the total."""
    rng = np.random.default_rng(seed)
    rows = rows.take(rng.permutation(len(rows.weight))[:_ROWS_FOR_LEANING])
    mean = rows.prediction[output]
    names, by_score = learner.names, learner.reads_prediction
    changed = []
    for column in range(len(names)):
        codes, own = rows.codes.copy(), learner.columns == column
        codes[own] = np.roll(codes[own], 1, axis=1)
        changed.append(auditor(codes, mean))
    if by_score:
        changed.append(auditor(rows.codes, np.roll(mean, 1)))
    values = auditor(rows.codes, mean)
    moves = np.array(
        [np.average((other - values) ** 2, weights=rows.weight) for other in changed]
    )
    shares = pd.Series(
        moves / (moves.sum() or 1), index=[*names, *["(score)"] * by_score]
    )
    return shares.sort_values(ascending=False, kind="stable")
