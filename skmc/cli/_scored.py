"""Read the rows that `audit` and `fit` work on: columns, outcomes and scores."""

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skmc._data import MAX_OWN_GROUPS, brief
from skmc.cli._cells import Cells, Style, typed
from skmc.cli._labels import order_scores, read_labels
from skmc.cli._messages import note, rows_bar
from skmc.cli._opening import open_sheet
from skmc.cli._sheets import Sheet, simplified, tidy

_ID_NAME = re.compile(r"(^| )(id|uuid|guid|key|index|nbr|no\.?|unnamed: \d+)( |$)")


@dataclass
class Roles:
    """The columns that the flags name, as the file spells them."""

    label: str
    scores: list[str]
    weight: str | None
    groups: str | None
    chosen: list[str]  # subgroups or features
    are_default: bool
    repair_groups: list[str]
    text: list[str]

    @classmethod
    def of(
        cls, sheet: Sheet, options: Namespace, chosen: Sequence[str] | None
    ) -> "Roles":
        def find(*names: str | None) -> list[Any]:
            return [name and tidy(sheet.header[sheet.find(name)]) for name in names]

        label, weight, groups = find(options.label, options.weight, options.groups)
        scores, repair_groups = (
            find(*options.score),
            find(*getattr(options, "repair_groups", [])),
        )
        taken = [name for name in (label, weight, groups, *scores) if name]
        if len(set(taken)) < len(taken):
            raise ValueError(
                "--label, --score, --weight and --groups must name different columns."
            )
        if options.positive is not None and (len(scores) > 1 or options.outcome):
            raise ValueError(
                "--positive is for one score of one class. Leave it out, or leave out "
                "--outcome."
            )
        if len(scores) > 1 and options.outcome:
            raise ValueError("--outcome is for one score. Leave it out.")
        others = (
            find(
                *(
                    title
                    for title in sheet.header
                    if tidy(title) and tidy(title) not in taken
                )
            )
            if chosen is None
            else find(*chosen)
        )
        if label in others + repair_groups:
            raise ValueError(f"{label!r} is the label, so it cannot also form groups.")
        return cls(
            label,
            scores,
            weight,
            groups,
            others,
            chosen is None,
            repair_groups,
            find(*options.text),
        )

    @property
    def needed(self) -> list[str]:
        """The columns that no row may lack."""
        return [
            name
            for name in (self.label, *self.scores, self.weight, self.groups)
            if name
        ]

    def leave_out_ids(self, columns: dict[str, pd.Series]) -> None:
        ids = [
            name
            for name in self.chosen
            if self.are_default and _looks_like_ids(name, columns[name])
        ]
        if ids:
            note(
                f"Left out, since they look like ids: {brief(ids, 20)}. Name them to "
                "use them."
            )
        self.chosen = [name for name in self.chosen if name not in ids]


@dataclass
class Scored:
    """A pandas or Dask frame with the columns that ``roles`` names."""

    frame: Any
    roles: Roles
    unit: str = "row"

    def column(self, name: str | None) -> Any:
        return None if name is None else self.frame[name]

    @property
    def score(self) -> Any:
        return self.frame[
            self.roles.scores if len(self.roles.scores) > 1 else self.roles.scores[0]
        ]

    @contextmanager
    def naming_places(self) -> Iterator[None]:
        """Reword the library's "at position 3" as a place in the file."""
        try:
            yield
        except ValueError as error:
            if not isinstance(self.frame, pd.DataFrame):
                raise
            raise at_places(error, self.frame.index, self.unit) from None


def at_places(error: ValueError, places: pd.Index, unit: str) -> ValueError:
    return ValueError(
        re.sub(
            r"at position (\d+)",
            lambda found: f"on {unit} {places[int(found[1])]}",
            str(error),
        )
    )


def read_scored(options: Namespace, chosen: Sequence[str] | None) -> Scored:
    """Read FILE into memory."""
    sheet = open_sheet(options, [options.label, *options.score])
    roles = Roles.of(sheet, options, chosen)
    names = list(dict.fromkeys(roles.needed + roles.chosen + roles.repair_groups))
    style, columns = _read_columns(sheet, names, options)
    roles.leave_out_ids(columns)

    def read(name: str) -> Any:
        cells = Cells(name, columns.pop(name), style, sheet.schema is not None)
        if name == roles.label:
            return read_labels(cells, options).to_numpy()
        if name in (*roles.scores, roles.weight):
            return cells.numbers()
        return (
            cells.levels(exact=True)
            if name in (*roles.text, roles.groups)
            else cells.by_content()
        )

    places = columns[roles.label].index
    used = dict.fromkeys(roles.needed + roles.chosen + roles.repair_groups)
    frame = _complete_rows(
        pd.DataFrame({name: read(name) for name in used}, index=places),
        roles,
        options,
        sheet.unit,
    )
    if len(roles.scores) > 1:
        frame[roles.label] = (
            frame[roles.label].convert_dtypes(convert_string=False).to_numpy()
        )
        roles.scores = order_scores(frame[roles.label].unique(), roles.scores)
    return Scored(frame, roles, sheet.unit)


def _read_columns(
    sheet: Sheet, names: list[str], options: Namespace
) -> tuple[Style, dict[str, pd.Series]]:
    positions, style = [sheet.find(name) for name in names], None
    parts: list[list[pd.Series]] = [[] for _ in names]
    with rows_bar("Reading") as bar:
        for chunk in sheet.chunks:
            style = style or Style.of(sheet, chunk, options.decimal, options.missing)
            for own, position in zip(parts, positions, strict=True):
                own.append(_compact(chunk[position]))
            bar.update(len(chunk))
    if style is None:
        raise ValueError("The file has a header, but no rows.")
    return style, {
        name: typed(pd.concat(own)) for name, own in zip(names, parts, strict=True)
    }


def _compact(cells: pd.Series) -> pd.Series:
    """Let equal cells share one object, so that the file's text is not all kept."""
    if cells.dtype != object:
        return cells
    codes, values = pd.factorize(cells.to_numpy())
    return pd.Series(
        np.append(values, np.array([None]))[codes], cells.index, dtype=object
    )


def _complete_rows(
    frame: pd.DataFrame, roles: Roles, options: Namespace, unit: str
) -> pd.DataFrame:
    lacking = frame[roles.needed].isna()
    if not (rows := lacking.any(axis=1)).any():
        return frame
    first = rows.idxmax()
    found = (
        f"{rows.sum():,} row(s) lack a value, the first in "
        f"{lacking.loc[first].idxmax()!r} on {unit} {first}"
    )
    if not options.skip_missing or rows.all():
        raise ValueError(
            f"{found}. Fill them in, or leave them out with --skip-missing."
        )
    note(f"{found}. They were left out.")
    return frame[~rows].copy()


def _looks_like_ids(name: str, cells: pd.Series) -> bool:
    if cells.dtype.kind in "Mmb":
        return False
    try:
        values = pd.Series(cells.head(20_000).dropna().unique()).astype(str).str.strip()
    except TypeError:
        return False  # nested values, which get an error of their own
    n_rows = min(len(cells), 20_000)
    if len(values) <= min(MAX_OWN_GROUPS, n_rows - 1):
        return False
    if _ID_NAME.search(simplified(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))):
        return True
    if values.str.fullmatch(r"[0-9]{1,15}(\.0)?").all():
        numbers = values.astype(float)
        is_regular = (
            numbers.is_monotonic_increasing
            or np.ptp(numbers) < 2 * len(cells)
            or numbers.min() > 1e7
        )
        return len(values) == n_rows > MAX_OWN_GROUPS and bool(is_regular)
    has_words = values.str.contains(r"[^\W\d_eETZ]").mean() > 0.5
    return bool(has_words) and len(values) > max(n_rows / 2, MAX_OWN_GROUPS)
