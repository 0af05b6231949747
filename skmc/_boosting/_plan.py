"""The order in which corrections are tried."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from skmc._boosting._constraints import Constraints
from skmc._boosting._ensemble import LEAST_LATER_GAIN, Ensemble
from skmc._versions import Fields, Record
from skmc.auditors._linear import Linear
from skmc.auditors._patches import Segments
from skmc.auditors._protocol import Family


@dataclass(frozen=True)
class Attempt(Record, tag="attempt", in_files=True):
    """One correction that was tried, with the mean held-out loss around it."""

    name: str
    before: float
    after: float
    is_round: bool = False  # of the family that ``auditors`` names

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        return stored | {"is_round": stored["name"].startswith("round")}

    @property
    def kept(self) -> bool:
        return self.after < self.before


@dataclass(frozen=True)
class Plan:
    """What a repair may do. Columns are positions among the binned columns."""

    family: Family
    features: list[int]
    repair_groups: list[int]
    reads_score: bool
    max_rounds: int
    constraints: Constraints
    averages: bool  # the folds' chains; or else one more chain, on all rows, is kept
    max_slope: float  # of a quantile's global line

    def run(self, ensemble: Ensemble, shard: int, waves: list[range]) -> list[Attempt]:
        """Add each correction that pays on one shard of the rows."""
        is_first = shard == 0
        # Each later wave brings a round, and no worker need wait for it.
        n_rounds = min(self.max_rounds, max(self.max_rounds + 1 - len(waves), 1))
        if is_first:
            attempts = list(self._on_first_shard(ensemble, n_rounds))
        else:
            attempts = list(self._on_later_shard(ensemble))
        if shard in waves[-1]:
            attempts += self._on_repair_groups(ensemble)
        return [attempt for attempt in attempts if is_first or attempt.kept]

    def _on_first_shard(self, ensemble: Ensemble, n_rounds: int) -> Iterator[Attempt]:
        name = "global slope and intercept" if self.reads_score else "global intercept"
        yield Attempt(name, *ensemble.add_line(self.reads_score, self.max_slope))
        if self.constraints.keeps_order and self.reads_score and self.max_rounds:
            yield Attempt("global curve", *ensemble.add_curve())
        rounds = ensemble.add_rounds(
            self.family, self.features, self.reads_score, n_rounds
        )
        for number, losses in enumerate(rounds, start=1):
            yield Attempt(
                f"round {number} of {self.family.name}", *losses, is_round=True
            )

    def _on_later_shard(self, ensemble: Ensemble) -> Iterator[Attempt]:
        """Give fold models that are fitted already one more round, on new rows."""
        bins_score = self.reads_score and not self.constraints.keeps_order
        if self.max_rounds and (self.features or bins_score):
            losses = ensemble.add_round(
                self.family, self.features, self.reads_score, LEAST_LATER_GAIN
            )
            name = f"round of {self.family.name} on further rows"
            yield Attempt(name, *losses, is_round=True)
        else:
            losses = ensemble.add_line(self.reads_score, self.max_slope)
            yield Attempt("global calibration on further rows", *losses)

    def _on_repair_groups(self, ensemble: Ensemble) -> Iterator[Attempt]:
        if self.repair_groups:
            # The user named these groups, so any held-out gain is enough. Offsets
            # come first: they need far fewer rows than a search for patches does.
            add = partial(ensemble.add_round, readable=self.repair_groups, least_gain=0)
            yield Attempt(
                "offsets for repair_groups", *add(Linear(), reads_score=False)
            )
            losses = add(Segments(), reads_score=self.reads_score)
            yield Attempt("pass over repair_groups", *losses)
