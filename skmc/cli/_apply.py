"""``skmc apply``: add a saved repair's predictions to a file, as new columns."""

import io
import sys
from argparse import Namespace
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._coding import CategoryCoding, Coding
from skmc._utils._files import check_output, staged_path
from skmc._utils._messages import short_list
from skmc._utils._names import normalize_name
from skmc._utils._progress import progress_bar
from skmc.cli.io._cells import Cells, infer_decimal_mark
from skmc.cli.io._messages import locate_row_errors, note
from skmc.cli.io._readers import file_format, open_sheet, opened_folder
from skmc.cli.io._sheets import Sheet
from skmc.cli.io._writers import MAX_XLSX_ROWS, open_writer
from skmc.persistence._command_settings import settings_of
from skmc.persistence._files import load_unattached
from skmc.persistence._networks import network_task


def run(options: Namespace) -> int:
    """Run ``skmc apply``, and return the exit code."""
    check_output(options.output, options.file, options.model)
    scorer = _Scorer(options)
    if file_format(options) == "folder" and not options.output.suffix:
        _write_folder(scorer, options)
    elif options.scheduler:
        raise ValueError("With --scheduler, -o must be a new folder, with no ending.")
    else:
        _write_file(scorer, options)
    for name, count in (+scorer.n_unknown).items():
        note(
            f"In {count:,} row(s), {name!r} has a value that fit never saw, such as an "
            "empty cell or a new category. They got an average correction."
        )
    note(f"Wrote {options.output}, with {short_list(scorer.new_names)}.")
    return 0


class _Scorer:
    """Loads a saved repair, and predicts with it on chunks of raw cells."""

    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.model = model = load_unattached(options.model)[0]
        if network_task(model):
            raise ValueError(
                f"{options.model} holds a network, and skmc apply takes only repairs. "
                "Predict in Python, after skmc.load, or use skmc export --to onnx."
            )
        stored = settings_of(model)
        options.missing = [*options.missing, *stored.markers]
        for name in "first_year", "time_zone":
            if getattr(options, name) is None:
                setattr(options, name, stored.flags.get(name))
        if model.score_column is None or model._names is None:
            raise ValueError("This repair has no score column, so it needs Python.")
        self.codings = {model._names[p]: c for p, c in model._repair.columns().items()}
        self.scores = [name for name, coding in self.codings.items() if coding is None]
        self.new_names = [options.name]
        if len(self.scores) > 1:
            self.new_names = [f"{options.name}_{label}" for label in model.classes_]
        self.method = getattr(model, "predict_proba", model.predict)
        if hasattr(model, "predict_interval"):
            self.method = model.predict_interval
            self.new_names = [f"{options.name}_low", f"{options.name}_high"]
        self.n_unknown: Counter[str] = Counter()
        self.date_orders: dict[str, str] = {}

    def check(self, sheet: Sheet) -> None:
        """Raise an error if the file lacks an input column, or has an output's name."""
        for name in self.codings:
            sheet.find(str(name))
        if {*map(normalize_name, self.new_names)} & {
            *map(normalize_name, sheet.header)
        }:
            raise ValueError(f"{self.options.name!r} is a column already. Set --name.")

    def predict(
        self, chunk: pd.DataFrame, sheet: Sheet, decimal_mark: str = ""
    ) -> np.ndarray:
        """Return a chunk's predictions, of shape (n_rows, n_new_columns).

        Rows without a score get NaN under --skip-missing.
        """
        columns = {}
        for name, coding in self.codings.items():
            cells = Cells(
                str(name), chunk[sheet.find(str(name))], self.options, decimal_mark
            )
            columns[name] = self._read(cells, coding)
        X = pd.DataFrame(columns, index=chunk.index)
        scored = X[self.scores].notna().all(axis=1).to_numpy()
        if not scored.all() and not self.options.skip_missing:
            place = f"{X.index.name} {X.index[~scored][0]}"
            raise ValueError(f"The score is missing on {place}. Give --skip-missing.")
        new = np.full((len(X), len(self.new_names)), np.nan)
        if len(X := X[scored]):
            with locate_row_errors(X.index):
                means = self.method(X)
            new[scored] = means.reshape(len(X), -1)[:, -new.shape[1] :]
            table = self.model._new_table(X)
            self.n_unknown.update(self.model._repair.count_unknown(table))
        return new

    def _read(self, cells: Cells, coding: Coding | None) -> Any:
        """Parse a column as the type it had at fit: categories, dates or numbers."""
        if cells.is_embedding:
            return cells.parse_inferred()
        if isinstance(coding, CategoryCoding):
            return cells.known_categories(coding)
        if coding is not None and coding.kind == "date":
            dates = cells.dates(self.date_orders.get(cells.name), coding)
            if cells.cells.dtype.kind != "M" and cells.date_order:
                self.date_orders.setdefault(cells.name, cells.date_order)
            return dates
        if coding is not None and coding.kind == "duration":
            return cells.durations()
        is_logit = coding is None and self.model.score_scale == "logit"
        return cells.numbers(allow_infinite=is_logit)


def _check_fits_a_worksheet(scorer: _Scorer, options: Namespace) -> None:
    """Count the input's rows first, since writing a million of them takes minutes."""
    with redirect_stderr(io.StringIO()):  # the notes on the file were printed already
        sheet = open_sheet(options, [str(name) for name in scorer.codings])
    n_rows = 0
    for chunk in sheet.chunks:
        if (n_rows := n_rows + len(chunk)) > MAX_XLSX_ROWS:
            raise ValueError(f"An xlsx sheet holds {MAX_XLSX_ROWS:,} rows. Write CSV.")


def _write_file(scorer: _Scorer, options: Namespace) -> None:
    """Predict on the input chunk by chunk, and write one output file."""
    sheet = open_sheet(options, [str(name) for name in scorer.codings])
    scorer.check(sheet)
    if options.output.suffix.lower() == ".xlsx":
        _check_fits_a_worksheet(scorer, options)
    decimal_mark = None
    with (
        open_writer(options.output, sheet, scorer.new_names) as write,
        progress_bar(sys.stderr.isatty(), "Applying", "row") as bar,
    ):
        for chunk in sheet.chunks:
            decimal_mark = (
                infer_decimal_mark(sheet, chunk)
                if decimal_mark is None
                else decimal_mark
            )
            write(
                chunk,
                scorer.predict(chunk, sheet, decimal_mark),
                options.decimal or decimal_mark,
            )
            bar.update(len(chunk))


def _write_part(
    part: pd.DataFrame, scorer: _Scorer, folder: Path, partition_info: Any = None
) -> pd.Series:
    """Write one Dask partition with its predictions to Parquet; return its length."""
    import pyarrow as pa
    from pyarrow import parquet

    chunk = part.set_axis(range(part.shape[1]), axis=1).rename_axis("row")
    new = scorer.predict(chunk, Sheet(list(part.columns)))
    part = part.assign(**dict(zip(scorer.new_names, new.T, strict=True)))
    # pandas needs its notes to keep whole numbers beside nulls, but cannot read those
    # on dictionaries or lists back.
    exact = [name for name, kind in part.dtypes.items() if kind.kind in "iub"]
    notes = pa.Schema.from_pandas(part[exact], preserve_index=False).metadata
    table = pa.Table.from_pandas(part, preserve_index=False)
    table = table.replace_schema_metadata(notes)
    parquet.write_table(table, folder / f"part.{partition_info['number']}.parquet")
    return pd.Series([len(part)])


def _write_folder(scorer: _Scorer, options: Namespace) -> None:
    """Predict on a folder of Parquet files with Dask, and write a new folder."""
    with (
        opened_folder(options, keep_arrow_dtypes=True) as frame,
        staged_path(options.output) as folder,
    ):
        scorer.check(Sheet(list(frame.columns)))
        folder.mkdir(exist_ok=True)
        frame.map_partitions(_write_part, scorer, folder, meta=(None, int)).compute()
