"""Write a copy of a table, chunk by chunk, with new columns at its end.

Each writer is a context manager that yields ``write(chunk, new, decimal)``. ``chunk``
has cells of the input, ``new`` has shape (n_rows, n_new_columns), and ``decimal`` is
the input's decimal mark.
"""

import gzip
import io
import operator
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from skmc._utils._files import atomic_write
from skmc.cli.io._messages import note
from skmc.cli.io._sheets import Sheet
from skmc.cli.io._spreadsheet import text_cell, xlsx_cell

MAX_XLSX_ROWS = 1_048_575  # below the header


@contextmanager
def open_writer(path: Path, sheet: Sheet, names: list[str]) -> Iterator[Any]:
    """Yield the ``write`` function for the format that the ending of ``path`` names.

    ``sheet`` is the input table, and ``names`` has the titles of the new columns. The
    file appears only once all is written.
    """
    ending = next((e for e in _WRITERS if path.name.lower().endswith(e)), None)
    if ending is None:
        raise ValueError(f"{path.name!r} must end in one of {', '.join(_WRITERS)}.")
    with (
        atomic_write(path) as file,
        _WRITERS[ending](file, sheet, names, ending) as write,
    ):
        yield write


def text_ending(path: Path) -> str:
    """Return the ending that decides how a text table is written; ".csv" by default."""
    ending = next((e for e in _WRITERS if path.name.lower().endswith(e)), ".csv")
    if _WRITERS[ending] is not _text_writer:
        raise ValueError(f"--csv writes text. Name a .csv file, not {path.name!r}.")
    return ending


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a table of results as text, in which no cell can act as a formula."""
    with (
        atomic_write(path) as file,
        _text_writer(file, Sheet(list(table.columns)), [], text_ending(path)) as write,
    ):
        write(table, np.empty((len(table), 0)), ".")


class _LineEndingWriter(io.TextIOWrapper):
    """A text stream that replaces the CRLF at the end of each row by ``ending``.

    The csv module quotes only the line breaks that occur in its line terminator. Rows
    are therefore written with CRLF, so that cells with either character are quoted.
    """

    ending = "\n"

    def write(self, row: str) -> int:
        return super().write(row.removesuffix("\r\n") + self.ending)


@contextmanager
def _text_writer(
    file: Any, sheet: Sheet, names: list[str], ending: str
) -> Iterator[Any]:
    """Yield a function that appends chunks to a CSV or TSV file, gzipped or not.

    A text input's delimiter, line ending and encoding are kept. Cells from other
    formats are escaped, so that a spreadsheet does not run them as formulas.
    """

    def write(chunk: pd.DataFrame, new: Any, decimal: str) -> None:
        cells = chunk.astype(object).where(chunk.notna(), "").to_numpy()
        safe = cells if sheet.dialect else np.frompyfunc(text_cell, 1, 1)(cells)
        changed.append(any(map(operator.is_not, safe.flat, cells.flat)))
        table = pd.concat([pd.DataFrame(safe, dtype=object), pd.DataFrame(new)], axis=1)
        mark = "," if decimal == "," and sheet.dialect else "."
        table.to_csv(
            text,
            header=False,
            index=False,
            decimal=mark,
            sep=sep,
            lineterminator="\r\n",
        )

    changed: list[bool] = []  # for each chunk, whether a cell was escaped
    dialect = {"sep": ",", "lineterminator": "\n", **(sheet.dialect or {})}
    sep = dialect["sep"]
    if ending.startswith(".tsv"):
        sep = "\t"
    elif ending.startswith(".csv") and sep.isspace():
        sep = ","
    is_zipped = ending.endswith(".gz")
    with gzip.GzipFile("", "wb", 6, file, 0) if is_zipped else nullcontext(file) as out:
        text = _LineEndingWriter(out, dialect.get("encoding", "utf-8"), newline="")
        text.ending = dialect["lineterminator"]
        try:
            write(pd.DataFrame([sheet.header]), [list(map(text_cell, names))], ".")
            yield write
            text.detach()
        except BaseException:
            with suppress(OSError):
                text.close()  # now, since it would fail again when it is collected
            raise
    if any(changed):
        note("Text that would open as a formula now starts with an apostrophe.")


@contextmanager
def _xlsx_writer(
    file: IO[bytes], sheet: Sheet, names: list[str], _: str
) -> Iterator[Any]:
    """Yield a function that appends chunks to a workbook of one sheet."""
    import openpyxl

    def write(chunk: pd.DataFrame, new: np.ndarray, decimal: str) -> None:
        table = np.hstack([chunk.astype(object), new])
        for row in np.where(pd.isna(table), "", table):
            page.append([xlsx_cell(page, bool(sheet.dialect), cell) for cell in row])

    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet()
    try:
        page.append([xlsx_cell(page, False, title) for title in sheet.header + names])
        yield write
        page.close()
    except BaseException:
        # openpyxl writes through two nested generators. A failing close ends only one,
        # and one that is left open would print a traceback when it is collected.
        for _attempt in range(2):
            with suppress(Exception):
                page.close()
        raise
    # So would an archive that a full disk left open, so it is built in memory.
    book.save(content := io.BytesIO())
    file.write(content.getbuffer())


@contextmanager
def _parquet_writer(
    file: IO[bytes], sheet: Sheet, names: list[str], _: str
) -> Iterator[Any]:
    """Yield a function that appends chunks to a Parquet file.

    A Parquet input keeps its schema. The columns of other inputs are written as
    strings.
    """
    import pyarrow as pa
    from pyarrow import parquet

    def write(chunk: pd.DataFrame, new: np.ndarray, decimal: str) -> None:
        cells = chunk if sheet.schema else chunk.astype(str).where(chunk != "")
        columns = [*(cells[at] for at in cells), *new.T]
        arrays = map(pa.array, map(pd.Series, columns), schema.types)
        writer.write_table(pa.table(list(arrays), schema=schema))

    schema = sheet.schema or pa.schema((title, pa.string()) for title in sheet.header)
    for name in names:
        schema = schema.append(pa.field(name, pa.float64()))
    writer = parquet.ParquetWriter(file, schema)
    try:
        yield write
        writer.close()
    except BaseException:
        with suppress(OSError):
            writer.close()
        writer.is_open = False  # or it would try again when it is collected
        raise


_WRITERS: dict[str, Any] = {".parquet": _parquet_writer, ".xlsx": _xlsx_writer}
_WRITERS |= dict.fromkeys([".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz"], _text_writer)
