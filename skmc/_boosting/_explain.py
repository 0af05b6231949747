"""Attribute a repair's change in each raw prediction to the columns and the score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from skmc._binning._encoder import ColumnEncoder
from skmc._boosting._repair import Repair
from skmc._boosting._stages import Line, PastOnly, Round
from skmc._utils._threads import Threads

_N_REFERENCES = 16


def attribute_change(
    repair: Repair, scores: np.ndarray, codes: np.ndarray, threads: Threads
) -> np.ndarray:
    """Split the change in each raw prediction into additive contributions.

    The result has shape (n_columns + 2, n_outputs, n_rows): first the global
    calibration, then each column, and last the rest, which depends on the score.

    A column's contribution is its Shapley value, estimated by sampling (Štrumbelj and
    Kononenko, 2014): from a reference row, columns take the row's own values one by
    one, in a random order and in its reverse. The contributions sum to the change
    exactly, whatever is drawn.
    """

    def raw(model: Repair, bins: np.ndarray) -> np.ndarray:
        """Return a repair's predictions for these bins, on the link's scale."""
        mean = model.predict(scores, bins, threads)
        return repair.start.objective.link.to_raw(mean.clip(*limits))

    link = repair.start.objective.link
    limits = link.low + 1e-300, link.high - 1e-16
    start = repair.start.raw(repair.start.mean(scores))
    # The binned columns that come from one column of X change together.
    sources = pd.factorize(np.array(repair.features.positions, int))[0]
    n_columns = len(set(sources))
    parts = np.zeros((n_columns + 2, *start.shape))
    if not repair.chains[0] and not repair.has_postprocessing:
        return parts
    rng, final = np.random.default_rng(0), raw(repair, codes)
    for reference in _reference_rows(repair.features, rng):
        bins = np.repeat(reference[:, None], codes.shape[1], axis=1)
        at_reference = raw(repair, bins)
        parts[-1] += at_reference / _N_REFERENCES
        order = rng.permutation(n_columns)
        for columns in order, order[::-1]:
            mixed, last = bins.copy(), at_reference
            for column in columns:
                mixed[sources == column] = codes[sources == column]
                now = final if column == columns[-1] else raw(repair, mixed)
                parts[1 + column] += (now - last) / (2 * _N_REFERENCES)
                last = now
    overall = parts[-1]
    if any(map(_reads_score, repair.chains[0])):
        if isinstance(repair.chains[0][0], Line):
            line = replace(repair, chains=[chain[:1] for chain in repair.chains])
            overall = raw(line, np.zeros_like(codes))
        else:
            overall = start + np.log(repair.total_factor)
    parts[0], parts[-1] = overall - start, parts[-1] - overall
    return parts


def _reads_score(stage: object) -> bool:
    """Tell whether a stage depends on the score, other than as a global line."""
    if isinstance(stage, PastOnly):
        stage = stage.stage
    if isinstance(stage, Round):
        return any(map(len, stage.score_edges))
    return not isinstance(stage, Line)


def _reference_rows(features: ColumnEncoder, rng: np.random.Generator) -> np.ndarray:
    """Draw the reference rows for Shapley values, as bins of shape (n, n_columns).

    They are a Latin hypercube sample from each column's distribution at fit.
    """
    points = (np.arange(_N_REFERENCES) + 0.5) / _N_REFERENCES
    drawn = [np.searchsorted(np.cumsum(c.shares), points) for c in features.codings]
    return rng.permuted(np.array(drawn, np.uint8).reshape(-1, len(points)), axis=1).T
