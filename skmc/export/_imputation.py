"""Write ``Features.stand_ins``: a row with unknown values becomes a row a choice."""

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
from skmc.export._language import Language, Term, TreeSplit, combine, lookup, staircase

# exp() neither overflows nor underflows, which some engines take for an error.
_SAFE_LOG = 50.0


class Imputations:
    """The choices of known bins for the unknown ones in a row."""

    def __init__(
        self, language: Language, features: ColumnEncoder, bins: list[Term]
    ) -> None:
        self.language, self.bins = language, bins
        self.columns = [imputed_bins(coding) for coding in features.codings]

    @cached_property
    def _log_sizes(self) -> list[Term]:
        return self.language.materialize(
            [
                (bins >= UNKNOWN_BIN).choose(np.log(len(shares)), 0.0)
                for bins, (_, shares) in zip(self.bins, self.columns, strict=True)
            ]
        )

    def _n_combinations(self, first_column: int) -> Term:
        logs = self._log_sizes[first_column:] or [self.bins[0] * 0.0]
        return (combine("Add", logs).clip(high=_SAFE_LOG).exp() + 0.5).floor()

    def count(self) -> Term:
        """Return the number of each row's choices."""
        (n_all,) = self.language.materialize([self._n_combinations(0)])
        return (n_all <= MAX_IMPUTATIONS).choose(n_all, N_SAMPLED)

    def chosen(self, choice: Term) -> tuple[list[Term], Term]:
        """Return the bins of the numbered choice, and its weight."""
        language = self.language
        n_all, *strides = language.materialize(
            [self._n_combinations(at) for at in range(len(self.bins) + 1)]
        )
        is_exhaustive = n_all <= MAX_IMPUTATIONS
        positions = language.materialize(
            [
                is_exhaustive.choose(
                    _modulo((choice / stride).floor(), len(shares)),
                    self._sampled_position(choice * lattice_step(at), shares),
                )
                for at, (stride, (_, shares)) in enumerate(
                    zip(strides, self.columns, strict=True)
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
        return known, weight

    def _sampled_position(self, step: Term, shares: np.ndarray) -> Term:
        points = (np.arange(N_SAMPLED) + 0.5) / N_SAMPLED
        positions = np.searchsorted(np.cumsum(shares), points)
        cuts = np.flatnonzero(np.diff(positions)) + 1
        tree = staircase(_modulo(step, N_SAMPLED), cuts, positions[[0, *cuts]])
        return self.language.evaluate_trees([tree], step)[0]


def _modulo(term: Term, divisor: int) -> Term:
    return term - (term / divisor).floor() * divisor
