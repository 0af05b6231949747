"""The order in which corrections are tried."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from skmc._boosting._constraints import Constraints
from skmc._boosting._ensemble import LEAST_LATER_GAIN, Ensemble
from skmc._versions import Fields, Record
from skmc.auditors._boosted_trees import Trees
from skmc.auditors._linear import Linear
from skmc.auditors._offsets import Offsets
from skmc.auditors._patches import Segments
from skmc.auditors._protocol import Family


@dataclass(frozen=True)
class Attempt(Record, tag="attempt", in_files=True):
    """One stage that a fit tried, with the mean held-out loss before and after."""

    name: str
    before: float
    after: float
    is_round: bool = False  # whether it is a boosting round of the main family

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        return stored | {"is_round": stored["name"].startswith("round")}

    @property
    def kept(self) -> bool:
        """Whether the stage became part of the repair."""
        return self.after < self.before


@dataclass(frozen=True)
class Plan:
    """The settings that decide which stages a fit tries, and in what order.

    ``features`` and ``repair_groups`` hold indices among the binned columns.
    """

    family: Family
    features: list[int]
    repair_groups: list[int]
    # Among the features and repair groups, those that hold time. They are read last.
    time_columns: list[int]
    reads_score: bool
    max_rounds: int
    constraints: Constraints
    # Whether to average the fold models. If not, one more is fitted on all rows.
    averages: bool
    max_slope: float  # the largest slope of the global line, under the pinball loss

    @property
    def is_rate_table(self) -> bool:
        """Whether every stage must add offsets for the groups of single columns."""
        return isinstance(self.family, Offsets)

    @property
    def has_plain_trees(self) -> bool:
        """Whether the rounds are trees with no monotonic constraint."""
        return isinstance(self.family, Trees) and not self.constraints.keeps_order

    def run(self, ensemble: Ensemble) -> list[Attempt]:
        """Try the planned stages, and return the attempts."""
        return [
            *self._on_features(ensemble),
            *self._on_repair_groups(ensemble),
            *self._on_time_columns(ensemble),
        ]

    def _on_features(self, ensemble: Ensemble) -> Iterator[Attempt]:
        """Try the global line, a curve if monotonic, and up to ``max_rounds`` rounds.

        Yield an ``Attempt`` for each, with the held-out loss before and after.
        """
        name = "global slope and intercept" if self.reads_score else "global intercept"
        yield Attempt(name, *ensemble.add_line(self.reads_score, self.max_slope))
        if self.constraints.keeps_order and self.reads_score and self.max_rounds:
            yield Attempt("global curve", *ensemble.add_curve())
        rounds = ensemble.add_rounds(
            self.family,
            self._timeless(self.features),
            self.reads_score,
            self.max_rounds,
        )
        for number, losses in enumerate(rounds, start=1):
            yield Attempt(
                f"round {number} of {self.family.name}", *losses, is_round=True
            )

    def _on_repair_groups(self, ensemble: Ensemble) -> Iterator[Attempt]:
        """Try offsets, and then patches, for the columns in ``repair_groups``."""
        if groups := self._timeless(self.repair_groups):
            # The user named these groups, so any held-out gain is enough. Offsets
            # come first: they need far fewer rows than a search for patches does.
            add = partial(ensemble.add_round, readable=groups, least_gain=0)
            family = self.family if self.is_rate_table else Linear()
            yield Attempt("offsets for repair_groups", *add(family, reads_score=False))
            if not self.is_rate_table:
                losses = add(Segments(), reads_score=self.reads_score)
                yield Attempt("pass over repair_groups", *losses)

    def _on_time_columns(self, ensemble: Ensemble) -> Iterator[Attempt]:
        """Try a round for each column of time, which applies only up to its last value.

        Later rows then get the stages that a fit without the column gives.
        """
        for column in self.time_columns:
            if not self.max_rounds and column not in self.repair_groups:
                continue
            # In a rate table, no other column's offsets may depend on the time.
            others = [] if self.is_rate_table else self._timeless(self.features)
            readable = [*others, column]
            before, after = ensemble.add_round(
                self.family, readable, self.reads_score, LEAST_LATER_GAIN
            )
            if after < before:
                ensemble.limit_to_the_past(column)
            name = ensemble.codings[column].name
            yield Attempt(
                f"round on {name!r}, up to its last value", before, after, True
            )

    def _timeless(self, columns: list[int]) -> list[int]:
        """Return those of the columns that do not hold time."""
        return [column for column in columns if column not in self.time_columns]
