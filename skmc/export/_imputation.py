"""Write ``ColumnEncoder.imputations`` in an export language.

A row with unknown values (those that fit never saw) is expanded into one row for each
imputation. Its prediction is the weighted mean of theirs.
"""

from functools import cached_property

import numpy as np

from skmc._binning._coding import UNKNOWN_BIN
from skmc._binning._encoder import (
    MAX_IMPUTATIONS,
    N_SAMPLED,
    ColumnEncoder,
    imputed_bins,
    lattice_step,
)
from skmc.export._deployed import may_be_unknown
from skmc.export._language import Language, Term, TreeSplit, combine, lookup, staircase

# Limits the argument of exp(): some engines raise an error on overflow or underflow.
_SAFE_LOG = 50.0
_BLOCK = 14  # about the square root of the most columns that SQL takes


class Imputations:
    """Enumerates the ways to impute a row's unknown bins with known ones, as terms.

    The imputations are all combinations of the unknown columns' candidate bins or, if
    those exceed ``MAX_IMPUTATIONS``, a lattice sample of ``N_SAMPLED``.
    """

    def __init__(
        self, language: Language, features: ColumnEncoder, bins: list[Term]
    ) -> None:
        self.language, self.all_bins = language, bins
        codings = features.codings
        # Only the columns at these indices need any terms.
        self.indices = [at for at, each in enumerate(codings) if may_be_unknown(each)]
        self.bins = [bins[at] for at in self.indices]
        self.columns = [imputed_bins(codings[at]) for at in self.indices]

    @cached_property
    def _log_sizes(self) -> list[Term]:
        """For each column, the log of its number of candidate bins; 0 if known."""
        return self.language.materialize(
            [
                (bins >= UNKNOWN_BIN).choose(np.log(len(shares)), 0.0)
                for bins, (_, shares) in zip(self.bins, self.columns, strict=True)
            ]
        )

    def _log_sizes_from_each(self) -> list[Term]:
        """Return, for each column, the sum of ``_log_sizes`` from that column on.

        Sums of whole blocks of columns are shared, or the work would be quadratic.
        """
        logs = self._log_sizes
        blocks = [logs[at : at + _BLOCK] for at in range(0, len(logs), _BLOCK)]
        totals = self.language.materialize([combine("Add", b) for b in blocks[1:]])
        return [
            combine("Add", block[at:] + totals[number:])
            for number, block in enumerate(blocks)
            for at in range(len(block))
        ]

    def count(self) -> Term:
        """Return the number of imputations of each row; 1 if nothing is unknown."""
        log_size = combine("Add", self._log_sizes)
        (n_all,) = self.language.materialize([_count_from_log(log_size)])
        return (n_all <= MAX_IMPUTATIONS).choose(n_all, N_SAMPLED)

    def chosen(self, choice: Term) -> tuple[list[Term], Term]:
        """Return each column's bin in imputation number ``choice``, and its weight.

        ``choice`` runs from 0 to ``count() - 1``. Known bins stay as they are.
        """
        language = self.language
        n_all, *strides = language.materialize(
            [*map(_count_from_log, [*self._log_sizes_from_each(), choice * 0.0])]
        )
        is_exhaustive = n_all <= MAX_IMPUTATIONS
        points = language.materialize(
            [_modulo(choice * lattice_step(at), N_SAMPLED) for at in self.indices]
        )
        positions = language.materialize(
            [
                is_exhaustive.choose(
                    _modulo((choice / stride).floor(), len(shares)),
                    self._sampled_position(point, shares),
                )
                for point, stride, (_, shares) in zip(
                    points, strides, self.columns, strict=True
                )
            ]
        )
        known, logs = [], []
        for bins, position, (candidates, shares) in zip(
            self.bins, positions, self.columns, strict=True
        ):
            log_share = TreeSplit(
                bins, "below", UNKNOWN_BIN, 0.0, lookup(position, np.log(shares))
            )
            imputed, log = language.evaluate_trees(
                [lookup(position, candidates), log_share], choice
            )
            known.append((bins >= UNKNOWN_BIN).choose(imputed, bins))
            logs.append(log)
        share = combine("Add", logs).clip(low=-10 * _SAFE_LOG).exp()
        weight, *known = language.materialize(
            [is_exhaustive.choose(share, 1 / N_SAMPLED), *known]
        )
        replaced = dict(zip(self.indices, known, strict=True))
        return [replaced.get(at, own) for at, own in enumerate(self.all_bins)], weight

    def _sampled_position(self, point: Term, shares: np.ndarray) -> Term:
        """Return the index of the candidate bin that a lattice point selects.

        ``point`` is from 0 to ``N_SAMPLED - 1``. Each candidate is selected by a
        fraction of the points that matches its entry in ``shares``.
        """
        points = (np.arange(N_SAMPLED) + 0.5) / N_SAMPLED
        positions = np.searchsorted(np.cumsum(shares), points)
        cuts = np.flatnonzero(np.diff(positions)) + 1
        tree = staircase(point, cuts, positions[[0, *cuts]])
        return self.language.evaluate_trees([tree], point)[0]


def _count_from_log(log: Term) -> Term:
    """Return the whole number whose logarithm is ``log``."""
    return (log.clip(high=_SAFE_LOG).exp() + 0.5).floor()


def _modulo(term: Term, divisor: int) -> Term:
    return term - (term / divisor).floor() * divisor
