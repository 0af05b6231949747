"""Read a frame's columns by name, at the positions that they had at fit."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from skmc._frames._table import Table
from skmc._utils._messages import did_you_mean, short_list


class AlignedTable(Table):
    """A view of a frame that has the columns ``names``, in that order.

    The frame may hold other columns too, and need only hold those that are read.
    """

    def __init__(self, frame: Table, names: list[Hashable]) -> None:
        vars(self).update(
            vars(frame), names=names, _categorical_columns={}, _vectors={}
        )
        self._frame = frame
        self._found = {name: position for position, name in enumerate(frame.names)}

    def find(self, positions: Iterable[int]) -> list[int]:
        """Return where the frame has these columns; raise if it lacks any."""
        names = [self.names[position] for position in positions]
        if missing := [name for name in names if name not in self._found]:
            others = [str(name) for name in self._found if name not in self.names]
            hint = did_you_mean(str(missing[0]), others)
            raise ValueError(
                f"X lacks the column(s) {short_list(missing)}, which the repair reads. "
                + (hint or f"X has {short_list(self._frame.names)}.")
            )
        return [self._found[name] for name in names]

    def default_positions(self) -> list[int]:
        return [at for at, name in enumerate(self.names) if name in self._found]

    def fetch(self, positions: Sequence[int]) -> None:
        self._frame.fetch(self.find(positions))

    def raw(self, position: int) -> Any:
        return self._frame.raw(*self.find([position]))
