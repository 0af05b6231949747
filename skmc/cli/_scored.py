"""Read the rows that `audit` and `fit` work on: columns, outcomes and scores."""

import itertools
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._coding import Coding
from skmc._dataset._dataset import Dataset
from skmc._dataset._logits import to_probabilities
from skmc._dataset._partition import YReader
from skmc._frames._dates import look_like_dates
from skmc._utils._messages import Wording, short_list
from skmc._utils._names import normalize_text
from skmc._utils._progress import progress_bar
from skmc.cli._labels import label_meanings, order_scores, read_events, read_labels
from skmc.cli.io._cells import Cells, infer_decimal_mark
from skmc.cli.io._identifiers import cells_look_like_ids
from skmc.cli.io._messages import WORDING, locate_row_errors, note
from skmc.cli.io._readers import file_format, open_sheet, opened_folder
from skmc.cli.io._sheets import Sheet
from skmc.cli.io._totals import find_totals


class Scored:
    """The rows of an input file, and the role that the flags give to each column.

    ``frame`` is a pandas or Dask frame. ``chosen`` lists the subgroup or feature
    columns, and ``unread`` the columns that have no role.
    """

    frame: Any
    classes: list[Any] | None = None  # sorted, if there is a score for each

    def __init__(self, sheet: Sheet, options: Namespace, chosen: Any) -> None:
        self.sheet, self.options, find = sheet, options, self.find
        self.codings: dict[Any, Coding] = {}  # of columns that earlier files had
        self.label, self.weight, self.exposure, self.groups = find(
            options.label, options.weight, options.exposure, options.groups
        )
        self.time, self.trials = find(options.time, getattr(options, "trials", None))
        # The columns of each prediction, in the order of the classes once read.
        self.predictions = [find(*names) for names in _score_flags(options).values()]
        named = [
            self.label,
            self.time,
            self.weight,
            self.exposure,
            self.groups,
            self.trials,
            *self.scores,
        ]
        self.needed = [name for name in named if name]  # which no row may lack
        self.repair_groups = find(*getattr(options, "repair_groups", []))
        signed = getattr(options, "monotonic_cst", [])
        self.signs = {find(name)[0]: sign for name, sign in signed}
        self.text = find(*options.text)
        # Columns that form no groups, but are read for the model of censoring.
        self.covariates: list[str] = []
        self.is_default = chosen is None
        others = [
            t for t in sheet.header if normalize_text(t) not in ["", *self.needed]
        ]
        self.chosen = [*dict.fromkeys(find(*(others if chosen is None else chosen)))]
        self.unread = [
            title for title in others if normalize_text(title) not in self.chosen
        ]
        if len(set(self.needed)) < len(self.needed):
            flags = ", ".join(_score_flags(options))
            raise ValueError(
                f"--label, {flags}, --time, --weight, --exposure, --groups and "
                "--trials must all differ."
            )
        if self.label in self.chosen + self.repair_groups:
            raise ValueError(f"{self.label!r} is the label, so it cannot form groups.")
        if self.has_classes + bool(options.positive) + bool(options.outcome) > 1:
            raise ValueError("Give only one of --positive, --outcome and many scores.")
        if self.trials and (options.positive or options.time or options.outcome):
            raise ValueError("--trials takes none of --positive, --time and --outcome.")
        if options.classes and not self.has_classes:
            raise ValueError("--classes needs a score column for each class.")
        if options.negative_labels and (self.has_classes or options.time):
            raise ValueError("--negative takes one score, and no --time.")
        if (options.censored or options.competing) and not options.time:
            raise ValueError("--censored and --competing need --time.")

    def find(self, *names: str | None) -> list[Any]:
        """Return the normalised header of each named column. None stays None."""
        sheet = self.sheet
        return [
            name and normalize_text(sheet.header[sheet.find(name)]) for name in names
        ]

    def scale(self, prediction: int = 0) -> str:
        """Return a prediction's ``score_scale``, as --logit and --rank state it."""
        chosen = True, "both", ("before", "after")[prediction]
        flags = [n for n in ("logit", "rank") if getattr(self.options, n) in chosen]
        if len(flags) > 1:
            raise ValueError("Give only one of --logit and --rank for a score.")
        return flags[0] if flags else "outcome"

    @property
    def estimand_options(self) -> dict[str, Any]:
        """The arguments that tell an audit or a repair what is predicted."""
        return {}

    @property
    def other_y_columns(self) -> dict[str, str]:
        """The columns of y besides the label, by the name of their flag."""
        return {}

    @property
    def blank_means_no(self) -> bool:
        """Whether a flag says that a row with a blank label had no event."""
        return "" in [*self.options.negative_labels, *self.options.censored]

    def units_of(self, positive: str) -> str:
        """Say what the score is, given the value of --positive."""
        return f"probability of {positive}"

    def y(self, frame: Any) -> Any:
        """Return the outcomes in ``frame``, as an audit or a repair takes them."""
        return frame[self.label or self.scores[0]]  # new rows have no label

    def _read_label(self, cells: Cells) -> Any:
        """Parse the cells of the --label column."""
        if self.trials:
            return cells.numbers()
        return read_labels(cells, self.has_classes)

    def meanings(self, labels: Any) -> dict[Any, float]:
        """Map a folder's distinct labels to numbers; none if they stay as they are."""
        is_named = self.options.positive or self.options.negative_labels
        if self.has_classes or (labels.dtype.kind in "iuf" and not is_named):
            return {}
        return label_meanings(_classes(labels), self.label, self.options)

    @property
    def columns(self) -> list[str]:
        """The names of the columns of X: the chosen ones, and any ``covariates``."""
        return self.chosen + self.covariates

    @property
    def used(self) -> list[str]:
        """The names of all columns that must be read from the file."""
        return list(dict.fromkeys(self.needed + self.columns + self.repair_groups))

    @property
    def scores(self) -> list[str]:
        """The names of all score columns; for compare, both before and after."""
        return [name for names in self.predictions for name in names]

    @property
    def has_classes(self) -> bool:
        """Whether there is a score for each class."""
        return len(self.scores) > len(self.predictions)

    @property
    def score(self) -> Any:
        """The first prediction's column name, or a list with one for each class."""
        return _one_or_all(self.predictions[0])

    def dataset(
        self, read_y: YReader, prediction: int = 0, wording: Wording = WORDING
    ) -> Dataset:
        """Return the rows with one of the predictions: for compare, 0 is --before."""
        score = _one_or_all(self.predictions[prediction])
        X = self.frame[self.columns] if self.columns else None
        y, y_pred = self.y(self.frame), self.frame[score]
        given = self.row_arguments(self.frame)
        given["trials"] = self.trials and self.frame[self.trials]
        given["are_logits"] = self.scale(prediction) == "logit"
        return Dataset.of_predictions(
            X, y, y_pred, wording=wording, read_y=read_y, **given
        )

    def row_arguments(self, frame: Any) -> dict[str, Any]:
        """Return ``sample_weight``, ``exposure`` and ``groups``: columns, or None."""
        names = {
            "sample_weight": self.weight,
            "exposure": self.exposure,
            "groups": self.groups,
        }
        return {argument: name and frame[name] for argument, name in names.items()}

    def leave_out_ids(self, columns: Any) -> None:
        """Drop id-like columns from ``chosen``, unless the user named them."""
        # In a table of totals, each group may well have one row.
        unnamed = self.chosen if self.is_default and not self.trials else []
        if self.options.command == "monitor":
            # It judges text itself, as rows add up: one small file can mislead.
            unnamed = [
                c
                for c in unnamed
                if pd.to_numeric(columns[c].astype(str), errors="coerce").notna().any()
            ]
        if ids := [c for c in unnamed if cells_look_like_ids(c, columns[c])]:
            note(f"Left out, since they look like ids: {short_list(ids, 20)}.")
        self.chosen = [name for name in self.chosen if name not in ids]

    def read(self, cells: Cells) -> Any:
        """Parse one column's cells according to its role, such as label or score."""
        if cells.name == self.label:
            y = self._read_label(cells)
            return np.where(cells.is_blank, 0.0, y) if self.blank_means_no else y
        if cells.name in self.scores:
            return cells.numbers(allow_infinite=bool(self.options.logit))
        if cells.name in (self.time, self.weight, self.exposure, self.trials):
            return cells.numbers()
        if cells.name in self.codings:
            return cells.parse_like(self.codings[cells.name])
        is_text = cells.name in (*self.text, self.groups)
        return cells.categorical() if is_text else cells.parse_inferred()

    def keep(self, frame: Any) -> None:
        """Store the complete rows as ``self.frame``, and order the scores by class.

        A row that lacks a required value is an error, unless --skip-missing is given.
        """
        lacking = frame[self.needed].isna()
        if n_lacking := len(rows := lacking[lacking.any(axis=1)]):
            found = f"{n_lacking:,} row(s) lack a value"
            if isinstance(rows, pd.DataFrame):
                place = f"{rows.index.name} {rows.index[0]}"
                found += f", the first in {rows.iloc[0].idxmax()!r} on {place}"
            if not self.options.skip_missing or n_lacking == len(frame):
                raise ValueError(f"{found}. Fill them in, or give --skip-missing.")
            note(f"{found}. They were left out.")
        self.frame = frame.dropna(subset=self.needed) if n_lacking else frame
        if not self.label:  # new rows, for an estimate
            return
        if n_lacking and len(rows[rows[self.label]]) > len(frame) / 10:
            self._check_blank_labels()
        if self.has_classes:
            classes = _classes(self.frame[self.label])
            self.predictions = [
                order_scores(
                    classes,
                    self._scores_of(at),
                    self.options.classes,
                    self.frame[self.label],
                )
                for at in range(len(self.predictions))
            ]
            if all(isinstance(each, float) and each.is_integer() for each in classes):
                self.frame = self.frame.astype({self.label: int})
            self.classes = sorted(_classes(self.frame[self.label]))

    def _scores_of(self, prediction: int) -> Any:
        """Return a prediction's columns, with any logits turned into probabilities."""
        scores = self.frame[self.predictions[prediction]]
        if self.scale(prediction) != "logit":
            return scores
        if isinstance(scores, pd.DataFrame):
            return _softmax(scores)
        return scores.map_partitions(
            _softmax, meta=dict.fromkeys(scores.columns, float)
        )

    def _check_blank_labels(self) -> None:
        """Refuse to skip blank labels if only events are left: a blank may mean no."""
        if "" not in self.options.missing and _classes(self.frame[self.label]) == [1]:
            flag = "--censored" if self.time else "--negative"
            raise ValueError(
                f"Every row with a value of {self.label!r} is an event. If a blank "
                f"means no, give {flag} ''. If it means unknown, give --missing ''."
            )


class CensoredScored(Scored):
    """Scored rows whose label is an event, with its time in the column of --time."""

    def __init__(self, sheet: Sheet, options: Namespace, chosen: Any) -> None:
        super().__init__(sheet, options, chosen)
        if self.has_classes or options.outcome or options.exposure:
            raise ValueError(
                "--time takes one score, and neither --outcome nor --exposure."
            )
        if self.time in self.chosen + self.repair_groups:
            raise ValueError(f"{self.time!r} is the time, so it cannot form groups.")
        titles = [*map(normalize_text, sheet.header)]
        self.covariates = [
            name
            for name in map(normalize_text, self.unread)
            if titles.count(name) == 1 and name not in self.repair_groups
        ]

    def read(self, cells: Cells) -> Any:
        try:
            return super().read(cells)
        except ValueError:
            if cells.name not in self.covariates:
                raise
            return cells.categorical()  # nobody asked for it, so it is no error

    @property
    def _is_recoded(self) -> bool:
        """Whether flags said what the labels mean, so that the event is now 1."""
        options = self.options
        return bool(options.positive or any(options.censored + options.competing))

    @property
    def estimand_options(self) -> dict[str, Any]:
        pos_label = 1 if self._is_recoded else None
        return {"horizon": self.options.horizon, "pos_label": pos_label}

    @property
    def other_y_columns(self) -> dict[str, str]:
        return {"time": self.time}

    def units_of(self, positive: str) -> str:
        return f"risk of {positive} by time {self.options.horizon:g}"

    def y(self, frame: Any) -> Any:
        y = frame[[self.label, self.time]]
        titles = {self.label: "event", self.time: "time"}
        # Once flags have named the event, the titles must not be read as hints.
        return y.rename(columns=titles) if self._is_recoded else y

    def _read_label(self, cells: Cells) -> Any:
        return read_events(cells)

    def meanings(self, labels: Any) -> dict[Any, float]:
        if labels.dtype.kind in "iuf" and not self._is_recoded:
            return {}
        distinct = pd.Series(_classes(labels)).rename_axis("row")
        events = read_events(Cells(self.label, distinct, self.options, ""))
        return dict(zip(distinct, events, strict=True))


def _score_flags(options: Namespace) -> dict[str, list[str]]:
    """Map --score, or --before and --after, to the column names given for each."""
    flags = ["before", "after"] if options.command == "compare" else ["score"]
    return {f"--{flag}": getattr(options, flag) for flag in flags}


def _softmax(logits: pd.DataFrame) -> pd.DataFrame:
    """Return the probabilities of the classes whose logits are the frame's columns."""
    values = to_probabilities(logits.to_numpy(float).T, WORDING.y_pred)
    return pd.DataFrame(values.T, logits.index, logits.columns)


def _one_or_all(names: list[str]) -> Any:
    """Return the only name in a list, or the whole list if it has several."""
    return names if len(names) > 1 else names[0]


def _classes(labels: Any) -> list[Any]:
    """Return the distinct labels that are not missing, as a list."""
    return np.asarray(labels.dropna().unique()).tolist()


@contextmanager
def opened_scores(
    options: Namespace, chosen: Sequence[str] | None, codings: Any = None
) -> Iterator[Scored]:
    """Yield the rows of FILE: in memory, or on Dask if it is a folder."""
    if (options.time is None) != (options.horizon is None):
        raise ValueError("--time and --horizon go together. Give both, or neither.")
    if file_format(options) == "folder":
        with opened_folder(options) as frame:
            yield _read_folder(frame, options, chosen)
    else:
        scored = _read_file(options, chosen, codings or {})
        with locate_row_errors(scored.frame.index):
            yield scored


def _read_file(
    options: Namespace, chosen: Sequence[str] | None, codings: Any
) -> Scored:
    """Read and parse the needed columns of one file into memory.

    ``codings`` gives the types of the columns that a monitor has seen before.
    """
    scores = itertools.chain(*_score_flags(options).values())
    sheet = open_sheet(options, [*filter(None, [options.label]), *scores])
    scored = (CensoredScored if options.time else Scored)(sheet, options, chosen)
    scored.codings = dict(zip(scored.find(*codings), codings.values(), strict=True))
    positions = [sheet.find(name) for name in scored.used]
    parts: list[pd.DataFrame] = []
    with progress_bar(sys.stderr.isatty(), "Reading", "row") as bar:
        for chunk in sheet.chunks:
            if not parts:
                usual = infer_decimal_mark(sheet, chunk)
            # Equal texts share one object, so that the file's text is not all kept.
            own = chunk[positions]
            parts.append(own.map(sys.intern).astype(object) if sheet.dialect else own)
            bar.update(len(chunk))
    if not parts:
        raise ValueError("The file has a header, but no rows.")
    cells = pd.concat(parts).set_axis(scored.used, axis=1)
    summed = [*filter(None, [scored.label]), *scored.scores]
    totals = find_totals(cells, chunk.tail(), summed, options.decimal or usual)
    if totals.any():
        places = f"{cells.index.name} {short_list(cells.index[totals].tolist())}"
        note(f"Left out, as a row of totals: {places}.")
        cells = cells[~totals]
    scored.leave_out_ids(cells)
    columns = {c: scored.read(Cells(c, cells[c], options, usual)) for c in scored.used}
    scored.keep(pd.DataFrame(columns, index=cells.index))
    return scored


def _read_folder(frame: Any, options: Namespace, chosen: Any) -> Scored:
    """Wrap a Dask frame of Parquet files as ``Scored``, parsing dates and labels."""
    kind = CensoredScored if options.time else Scored
    scored = kind(Sheet(list(frame.columns)), options, chosen)
    frame = frame.rename(
        columns={title: normalize_text(title) for title in frame.columns}
    )
    if scored.blank_means_no:
        flag = "--censored" if options.time else "--negative"
        raise ValueError(f"{flag} '' needs one file. In a folder, write 0 for it.")
    for name in scored.used if any(options.missing) else []:
        frame[name] = frame[name].map_partitions(
            _without_markers, options, meta=(name, frame[name].dtype)
        )
    first = frame[scored.columns].to_delayed()[0].compute()
    scored.leave_out_ids(first)
    for name in scored.columns:
        if first[name].dtype.kind in "OU" and look_like_dates(
            first[name].dropna().astype(str)
        ):
            order = Cells(name, first[name], options, "").date_order
            dates = _as_dates(first[name], options, order)
            frame[name] = frame[name].map_partitions(
                _as_dates, options, order, meta=dates.iloc[:0]
            )
    name = scored.label
    if name and (meanings := scored.meanings(frame[name])):
        frame[name] = frame[name].astype(object).map(meanings, meta=(name, float))
    scored.keep(frame[scored.used])
    return scored


def _without_markers(values: pd.Series, options: Namespace) -> pd.Series:
    """Return one partition's column, with nulls for the values that --missing lists."""
    is_marker = Cells(str(values.name), values, options, "").is_listed_as_missing
    return values.mask(is_marker) if is_marker.any() else values


def _as_dates(texts: pd.Series, options: Namespace, order: str | None) -> pd.Series:
    """Parse one partition's text as dates, in the given order of day and month."""
    cells = Cells(str(texts.name), texts.rename_axis("row"), options, "")
    return pd.Series(cells.dates(order), texts.index, name=texts.name)
