"""skmc apply."""

import shutil
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skmc._data import UNKNOWN_BIN, LevelCoding, RangeCoding, Table, brief
from skmc._files import scratch_beside
from skmc._jit import Threads
from skmc.cli._cells import Cells, Style, typed
from skmc.cli._folders import opened_folder
from skmc.cli._messages import note, rows_bar
from skmc.cli._numbers import is_code, parse_number
from skmc.cli._opening import kind_of, open_sheet
from skmc.cli._scored import at_places
from skmc.cli._sheets import Sheet, simplified, tidy
from skmc.cli._writers import check_output, open_writer
from skmc.persistence import load


def run(options: Namespace) -> int:
    check_output(options.output, options.file, options.model)
    to_folder = kind_of(options) == "folder" and not options.output.suffix
    scorer = _Scorer(_load(options.model), options)
    if to_folder:
        with opened_folder(options) as (frame, sheet):
            _write_folder(scorer, frame, sheet, options.output)
    elif options.scheduler:
        raise ValueError(
            "With --scheduler, the workers write a folder. Give -o a new name with no "
            "ending."
        )
    else:
        _write(scorer, open_sheet(options, scorer.wanted), options.output)
    return 0


def _load(path: Path) -> Any:
    try:
        model = load(path)
    except ValueError as error:
        if "estimator=" not in str(error):
            raise
        model = None
    if model is None or model.score_column is None or model._names is None:
        raise ValueError(
            f"{path} does not repair a named score column, so it needs Python: see "
            "skmc.load."
        )
    return model


@dataclass(frozen=True)
class _Scorer:
    """Reads a chunk's cells as the model's columns, and predicts."""

    model: Any
    options: Namespace

    @property
    def _codings(self) -> dict[Any, Any]:
        """Each column that is read, with its coding; None for a score."""
        features, names = self.model._repair.features, self.model._names
        scores = dict.fromkeys(
            names[position] for position in self.model._repair.source.positions
        )
        return {
            names[p]: coding
            for p, coding in zip(features.positions, features.codings, strict=True)
        } | scores

    @property
    def wanted(self) -> list[str]:
        return [str(name) for name in self._codings]

    def new_names(self, sheet: Sheet) -> list[str]:
        classes, name = getattr(self.model, "classes_", []), self.options.name
        is_single = len(classes) <= 2 and len(self.model._repair.source.positions) == 1
        names = [name] if is_single else [f"{name}_{label}" for label in classes]
        if taken := [
            new for new in names if simplified(new) in map(simplified, sheet.header)
        ]:
            raise ValueError(
                f"The file has a column {taken[0]!r} already. Choose another with "
                "--name."
            )
        return names

    def __call__(
        self, sheet: Sheet, style: Style, chunk: pd.DataFrame
    ) -> tuple[np.ndarray, dict[str, int]]:
        """Return the new columns, and how many rows of each column had a new value."""
        columns = dict.fromkeys(self.model._names, np.nan)
        for name, coding in self._codings.items():
            columns[name] = _read(
                Cells(str(name), typed(chunk[sheet.find(str(name))]), style, False),
                coding,
            )
        X = pd.DataFrame(columns, index=chunk.index)
        lacking = (
            X[[name for name, coding in self._codings.items() if coding is None]]
            .isna()
            .any(axis=1)
            .to_numpy()
        )
        if lacking.any() and not self.options.skip_missing:
            raise ValueError(
                f"The score is missing on {sheet.unit} {X.index[lacking][0]}. Fill it "
                "in, or leave such rows empty with --skip-missing."
            )
        new = np.full((len(X), len(self.new_names(sheet))), np.nan)
        if (X := X[~lacking]).empty:
            return new, {}
        try:
            predictions = getattr(self.model, "predict_proba", self.model.predict)(X)
        except ValueError as error:
            raise at_places(error, X.index, sheet.unit) from None
        new[~lacking] = predictions.reshape(len(X), -1)[:, -new.shape[1] :]
        unknown = (
            self.model._repair.features.encode(Table(X), Threads(1)) == UNKNOWN_BIN
        )
        return new, dict(
            zip(self.model.features_, unknown.sum(axis=1).tolist(), strict=True)
        )


def _read(cells: Cells, coding: RangeCoding | LevelCoding | None) -> Any:
    """Read cells as what the column held at fit, whatever they look like here."""
    if isinstance(coding, LevelCoding):
        found = cells.levels(exact=True)
        known = [level for level in coding.pooled + coding.levels if level is not None]
        exact, loose = (
            {tidy(str(level)): level for level in known},
            {_loosely(str(level)): level for level in known},
        )
        # A stranger takes the levels' type, so that it is new and not of a wrong type.
        is_text = any(isinstance(level, str) for level in coding.levels)
        values = [
            exact.get(t, loose.get(_loosely(t), t if is_text else -np.inf))
            for t in found.categories
        ]
        return np.array([*values, None], object)[found.codes]
    if coding is not None and coding.kind == "date":
        return cells.dates()
    return cells.cells.array if cells.cells.dtype.kind == "m" else cells.numbers()


def _loosely(text: str) -> Any:
    """Ignore letter case, and how a number is spelled, unless it is a code like 007."""
    number = None if is_code(text) else parse_number(text, ".")
    return tidy(text).casefold() if number is None else number


def _write(scorer: _Scorer, sheet: Sheet, path: Path) -> None:
    options, style, n_rows = scorer.options, None, 0
    unknown: Counter[str] = Counter()
    with (
        open_writer(path, sheet, scorer.new_names(sheet)) as writer,
        rows_bar("Applying") as bar,
    ):
        for chunk in sheet.chunks:
            style = style or Style.of(sheet, chunk, options.decimal, options.missing)
            new, counts = scorer(sheet, style, chunk)
            writer.write(chunk, new, style.forced_decimal or style.usual_decimal)
            unknown.update(counts)
            n_rows += len(chunk)
            bar.update(len(chunk))
    for name, count in (+unknown).items():
        note(
            f"{count:,} row(s) have a value of {name!r} that fit never saw, and got an "
            "average correction."
        )
    note(f"Wrote {n_rows:,} rows to {path}, with {brief(scorer.new_names(sheet))}.")


def _with_new_columns(
    part: pd.DataFrame, scorer: _Scorer, header: list[str]
) -> pd.DataFrame:
    sheet, chunk = Sheet(header, iter(())), part.set_axis(range(len(header)), axis=1)
    new, _ = scorer(sheet, Style.of(sheet, chunk, None, []), chunk)
    return part.assign(**dict(zip(scorer.new_names(sheet), new.T, strict=True)))


def _write_folder(scorer: _Scorer, frame: Any, sheet: Sheet, path: Path) -> None:
    """Let the workers write the files, and name the folder only when all are there."""
    for name in scorer.wanted:
        sheet.find(name)
    meta = frame.head(0).assign(**dict.fromkeys(scorer.new_names(sheet), 0.0))
    scratch = scratch_beside(path.resolve())
    try:
        frame.map_partitions(
            _with_new_columns, scorer, sheet.header, meta=meta
        ).to_parquet(scratch, write_index=False)
        scratch.rename(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    note(f"Wrote {path}, with {brief(scorer.new_names(sheet))}.")
