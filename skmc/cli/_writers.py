"""Write a copy of a table, chunk by chunk, with new columns at its end."""

import csv
import datetime
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
import pandas as pd

from skmc._files import check_writable, replacing
from skmc.cli._messages import needs, note
from skmc.cli._numbers import parse_number
from skmc.cli._sheets import Dialect, Sheet

_FORMATS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
_XLSX_ROWS, _XLSX_TEXT = 1_048_576, 32_767


class Writer(Protocol):
    def write(
        self, chunk: pd.DataFrame, new: np.ndarray, decimal: str | None
    ) -> None: ...

    def close(self) -> None: ...


def check_output(path: Path, *inputs: Path) -> None:
    """Refuse, before any work, an output that cannot be written or is an input."""
    target = check_writable(path)
    for source in inputs:
        if source.exists() and (
            source.resolve() in target.parents
            or (path.exists() and path.samefile(source))
        ):
            raise ValueError(
                f"Writing {path} would change the input {source}. Choose another name."
            )


def format_of(path: Path) -> str:
    for ending in _FORMATS:
        if path.name.lower().endswith(ending):
            return ending
    raise ValueError(
        f"The name {path.name!r} must end in one of {', '.join(_FORMATS)}."
    )


@contextmanager
def open_writer(path: Path, sheet: Sheet, new_names: list[str]) -> Iterator[Writer]:
    """Yield a writer. The file appears only once all is written."""
    ending = format_of(path)
    with replacing(path) as file:
        writer: Writer
        if ending == ".parquet":
            writer = _ParquetWriter(file, sheet, new_names)
        elif ending == ".xlsx":
            writer = _XlsxWriter(file, sheet, new_names)
        else:
            writer = _TextWriter(file, sheet, new_names, ending)
        try:
            yield writer
        finally:
            writer.close()


def _rows(chunk: pd.DataFrame) -> list[list[Any]]:
    return chunk.astype(object).where(chunk.notna(), None).to_numpy().tolist()


class _TextWriter:
    def __init__(
        self, file: IO[bytes], sheet: Sheet, new_names: list[str], ending: str
    ) -> None:
        dialect = sheet.dialect or Dialect()
        self.delimiter = {
            ".tsv": "\t",
            ".csv": dialect.delimiter.replace("\t", ","),
        }.get(ending[:4], dialect.delimiter)
        self.gzip = (
            gzip.GzipFile("", "wb", 6, file, mtime=0)
            if ending.endswith(".gz")
            else None
        )
        self.text = io.TextIOWrapper(self.gzip or file, dialect.encoding, newline="")  # type: ignore[arg-type]
        self.csv = csv.writer(
            self.text, delimiter=self.delimiter, lineterminator=dialect.newline
        )
        self.copies_text, self.n_guarded = sheet.dialect is not None, 0
        header = sheet.header if self.copies_text else map(self._guarded, sheet.header)
        self.csv.writerow([*header, *map(self._guarded, new_names)])

    def _guarded(self, cell: Any) -> Any:
        """Keep a spreadsheet from running text as a formula."""
        if (
            not isinstance(cell, str)
            or len(cell) < 2
            or cell.lstrip()[:1] not in tuple("=+-@")
            or parse_number(cell, ".") is not None
        ):
            return cell
        self.n_guarded += 1
        return "'" + cell

    def write(self, chunk: pd.DataFrame, new: np.ndarray, decimal: str | None) -> None:
        mark = "," if decimal == "," and self.copies_text else "."
        for cells, values in zip(_rows(chunk), new.tolist(), strict=True):
            numbers = [
                "" if value != value else repr(value).replace(".", mark)
                for value in values
            ]
            self.csv.writerow(
                [*(cells if self.copies_text else map(self._guarded, cells)), *numbers]
            )

    def close(self) -> None:
        self.text.detach()
        if self.gzip:
            self.gzip.close()
        if self.n_guarded:
            note(
                f"{self.n_guarded:,} cell(s) of text would open as formulas, and now "
                "start with an apostrophe."
            )


class _XlsxWriter:
    def __init__(self, file: IO[bytes], sheet: Sheet, new_names: list[str]) -> None:
        import openpyxl

        self.file, self.book, self.n_rows = file, openpyxl.Workbook(write_only=True), 1
        self.page, self.from_text = self.book.create_sheet(), sheet.dialect is not None
        self.page.append([self._cell(title) for title in [*sheet.header, *new_names]])

    def _cell(self, value: Any) -> Any:
        from openpyxl.cell import WriteOnlyCell
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

        if not isinstance(value, str) and _fits_excel(value):
            return value
        text = str(value)
        if len(text) > _XLSX_TEXT or ILLEGAL_CHARACTERS_RE.search(text):
            raise ValueError(
                f"An xlsx cell cannot hold {text[:40]!r}. Write CSV or Parquet instead."
            )
        cell = WriteOnlyCell(self.page, text)
        cell.data_type = "s"  # never a formula or an error
        return cell

    def write(self, chunk: pd.DataFrame, new: np.ndarray, decimal: str | None) -> None:
        self.n_rows += len(chunk)
        if self.n_rows > _XLSX_ROWS:
            raise ValueError(
                f"An xlsx sheet holds at most {_XLSX_ROWS:,} rows. Write CSV or "
                "Parquet instead."
            )
        for cells, values in zip(_rows(chunk), new.tolist(), strict=True):
            cells = [*map(_number_if_same, cells)] if self.from_text else cells
            self.page.append(
                [*map(self._cell, cells), *(None if v != v else v for v in values)]
            )

    def close(self) -> None:
        self.book.save(self.file)


def _fits_excel(value: Any) -> bool:
    if isinstance(value, int | float | Decimal):
        return abs(float(value)) < (1e15 if isinstance(value, int) else np.inf)
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    return value is None or (is_time and getattr(value, "tzinfo", None) is None)


def _number_if_same(text: str | None) -> Any:
    """Return a number only if it is written back as the very same text."""
    number = parse_number(text or "", ".")
    if (
        number is not None
        and text in (repr(number), f"{number:.15g}")
        and "e" not in str(text)
    ):
        return number
    return text or None


class _ParquetWriter:
    """Keeps a Parquet file's types. Cells of other files have none, and stay text."""

    def __init__(self, file: IO[bytes], sheet: Sheet, new_names: list[str]) -> None:
        with needs("parquet", "A Parquet file"):
            import pyarrow
            from pyarrow import parquet

        self.arrow, self.is_typed = pyarrow, sheet.schema is not None
        own = (
            sheet.schema
            if self.is_typed
            else [pyarrow.field(title, pyarrow.string()) for title in sheet.header]
        )
        fields = [*own, *(pyarrow.field(name, pyarrow.float64()) for name in new_names)]
        self.schema = pyarrow.schema(fields, getattr(sheet.schema, "metadata", None))
        self.writer = parquet.ParquetWriter(file, self.schema)

    def write(self, chunk: pd.DataFrame, new: np.ndarray, decimal: str | None) -> None:
        if self.is_typed:
            own = [cells.array.__arrow_array__() for _, cells in chunk.items()]
        else:
            own = [
                [None if cell in (None, "") else str(cell) for cell in cells]
                for _, cells in chunk.items()
            ]
        added = [self.arrow.array(column, from_pandas=True) for column in new.T]
        self.writer.write_table(self.arrow.table([*own, *added], schema=self.schema))

    def close(self) -> None:
        self.writer.close()
