"""Parse and validate the arguments ``monotonic_score`` and ``monotonic_cst``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pandas.api.types import is_list_like

from skmc._binning._coding import CategoryCoding
from skmc._binning._encoder import ColumnEncoder
from skmc._frames._table import Table
from skmc._utils._messages import short_list


@dataclass(frozen=True)
class Constraints:
    """The monotonic constraints that a repair must respect."""

    # Whether predictions must not fall as the score rises. A constraint on a column
    # needs this too, since each round reads the predictions of the round before.
    keeps_order: bool = False
    # 1 (increasing) or -1 (decreasing), by index among the binned columns.
    signs: dict[int, int] = field(default_factory=dict)


def read_signs(table: Table, monotonic_cst: Any) -> dict[int, int]:
    """Parse ``monotonic_cst`` into {position in X: 1 or -1}, leaving out the zeros."""
    if monotonic_cst is None:
        return {}
    if isinstance(monotonic_cst, Mapping):
        signs = {
            table.position(k, "monotonic_cst"): v for k, v in monotonic_cst.items()
        }
    elif is_list_like(monotonic_cst) and len(monotonic_cst) == len(table.names):
        signs = dict(enumerate(monotonic_cst))
    else:
        raise ValueError(
            "monotonic_cst must be a dict of columns, or a list with an item for each "
            f"column of X; got {monotonic_cst!r}."
        )
    if wrong := [sign for sign in signs.values() if sign not in (-1, 0, 1)]:
        raise ValueError(f"monotonic_cst takes 1, -1 or 0; got {short_list(wrong)}.")
    return {position: int(sign) for position, sign in signs.items() if sign}


def make_constraints(
    table: Table,
    features: ColumnEncoder,
    score_positions: list[int],
    monotonic_score: bool,
    signs: dict[int, int],
) -> Constraints:
    """Build the ``Constraints``, with ``signs`` re-indexed by binned column.

    ``signs`` is keyed by position in X. Raise a ValueError if it names the score or a
    categorical column, or if ``monotonic_score`` is set and the score is also a
    feature.
    """
    if named := [
        table.label(position) for position in score_positions if position in signs
    ]:
        raise ValueError(
            f"monotonic_cst names the score, {short_list(named)}. Use "
            "monotonic_score=True."
        )
    read = [
        table.label(position)
        for position in score_positions
        if position in features.positions
    ]
    if monotonic_score and read:
        raise ValueError(
            f"With monotonic_score, leave the score {short_list(read)} out of features "
            "and repair_groups."
        )
    binned_signs: dict[int, int] = {}
    for index, position in enumerate(features.positions):
        if position in signs and isinstance(features.codings[index], CategoryCoding):
            raise ValueError(
                f"monotonic_cst names {table.label(position)!r}, whose categories have "
                "no order. Give it as numbers."
            )
        if position in signs:
            binned_signs[index] = signs[position]
    return Constraints(monotonic_score or bool(signs), binned_signs)
