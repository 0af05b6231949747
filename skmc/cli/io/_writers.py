"""Write a copy of a table, chunk by chunk, with new columns at its end.

A writer yields a function of a chunk, its new columns, and its decimal mark.
"""

import gzip
import io
import operator
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from skmc._render._spreadsheet import text_cell, xlsx_cell
from skmc._utils._files import atomic_write
from skmc.cli.io._messages import note
from skmc.cli.io._sheets import Sheet

_XLSX_ROWS = 1_048_576


@contextmanager
def open_writer(path: Path, sheet: Sheet, names: list[str]) -> Iterator[Any]:
    """Yield a writer. The file appears only once all is written."""
    ending = next((e for e in _WRITERS if path.name.lower().endswith(e)), None)
    if ending is None:
        raise ValueError(f"{path.name!r} must end in one of {', '.join(_WRITERS)}.")
    with (
        atomic_write(path) as file,
        _WRITERS[ending](file, sheet, names, ending) as write,
    ):
        yield write


class _Lines(io.TextIOWrapper):
    """Ends each row as the file did. A csv writer quotes only its own line ending."""

    ending = "\n"

    def write(self, row: str) -> int:
        return super().write(row.removesuffix("\r\n") + self.ending)


@contextmanager
def _text(file: Any, sheet: Sheet, names: list[str], ending: str) -> Iterator[Any]:
    def write(chunk: pd.DataFrame, new: Any, decimal: str) -> None:
        cells = chunk.astype(object).where(chunk.notna(), "").to_numpy()
        safe = cells if sheet.dialect else np.frompyfunc(text_cell, 1, 1)(cells)
        changed.append(any(map(operator.is_not, safe.flat, cells.flat)))
        table = pd.DataFrame(safe, dtype=object).join(pd.DataFrame(new), rsuffix="+")
        mark = "," if decimal == "," and sheet.dialect else "."
        table.to_csv(
            text,
            header=False,
            index=False,
            decimal=mark,
            sep=sep,
            lineterminator="\r\n",
        )

    changed: list[bool] = []
    dialect = {"sep": ",", "lineterminator": "\n", **(sheet.dialect or {})}
    sep = dialect["sep"]
    sep = {".tsv": "\t", ".csv": "," if sep.isspace() else sep}.get(ending[:4], sep)
    is_zipped = ending.endswith(".gz")
    with gzip.GzipFile("", "wb", 6, file, 0) if is_zipped else nullcontext(file) as out:
        text = _Lines(out, dialect.get("encoding", "utf-8"), newline="")
        text.ending = dialect["lineterminator"]
        write(pd.DataFrame([sheet.header]), [list(map(text_cell, names))], ".")
        yield write
        text.detach()
    if any(changed):
        note("Text that would open as a formula now starts with an apostrophe.")


@contextmanager
def _xlsx(file: IO[bytes], sheet: Sheet, names: list[str], _: str) -> Iterator[Any]:
    import openpyxl

    def write(chunk: pd.DataFrame, new: np.ndarray, decimal: str) -> None:
        table = np.hstack([chunk.astype(object), new])
        for row in np.where(pd.isna(table), "", table):
            if next(room, None) is None:
                raise ValueError(f"An xlsx sheet holds {_XLSX_ROWS:,} rows. Write CSV.")
            page.append([xlsx_cell(page, bool(sheet.dialect), cell) for cell in row])

    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet()
    room = iter(range(_XLSX_ROWS - 1))
    try:
        page.append([xlsx_cell(page, False, title) for title in sheet.header + names])
        yield write
    finally:
        book.save(file)


@contextmanager
def _parquet(file: IO[bytes], sheet: Sheet, names: list[str], _: str) -> Iterator[Any]:
    """Keep a Parquet file's types. Cells of other files have none, and stay text."""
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
    with parquet.ParquetWriter(file, schema) as writer:
        yield write


_WRITERS: dict[str, Any] = {".parquet": _parquet, ".xlsx": _xlsx}
_WRITERS |= dict.fromkeys([".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz"], _text)
