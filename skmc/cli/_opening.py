"""Open a file by what it holds, whatever its name says."""

import io
import itertools
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from skmc._data import brief
from skmc.cli._messages import needs, note
from skmc.cli._sheets import (
    MAX_TITLE_ROWS,
    Row,
    Sheet,
    check_width,
    find_header,
    sheet_of,
)
from skmc.cli._text_files import open_text

_FLAGS = {
    "text": ("delimiter", "encoding"),
    "xlsx": ("sheet",),
    "Parquet": (),
    "folder": ("scheduler",),
}


def kind_of(options: Namespace) -> str:
    """Tell what FILE is, and refuse flags that are for another kind."""
    path = options.file
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if path.is_dir():
        kind = "folder"
    elif not path.is_file():
        raise ValueError(
            f"{path} is a pipe or a device, and cannot be read twice. Save it to a "
            "file first."
        )
    else:
        with path.open("rb") as file:
            start = file.read(4)
        if start == b"\xd0\xcf\x11\xe0":
            raise ValueError(
                f"{path} is an old or encrypted Excel file. Save it as a plain xlsx "
                "or CSV."
            )
        kind = {b"PAR1": "Parquet", b"PK\x03\x04": "xlsx"}.get(start, "text")
    for other, flags in _FLAGS.items():
        if other != kind and (
            given := [flag for flag in flags if getattr(options, flag)]
        ):
            raise ValueError(
                f"--{given[0]} is for {other} input, but {path} is {kind}. Leave "
                "it out."
            )
    return kind


def open_sheet(options: Namespace, wanted: Sequence[str]) -> Sheet:
    """Open FILE at the header that has the wanted names."""
    kind = kind_of(options)
    if kind == "text":
        sheet = open_text(options.file, wanted, options.delimiter, options.encoding)
    else:
        sheet = (
            _open_xlsx(options.file, wanted, options.sheet)
            if kind == "xlsx"
            else _open_parquet(options.file)
        )
    for text in sheet.notes:
        note(text)
    return sheet


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Readers of binary formats raise errors of many types on a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ImportError:
        raise
    except Exception as error:
        raise ValueError(
            f"{path} cannot be read as {kind}: {type(error).__name__}: {error}"
        ) from None


def _open_xlsx(path: Path, wanted: Sequence[str], name: str | None) -> Sheet:
    import openpyxl

    with reading(path, "xlsx"):
        # From bytes, since openpyxl goes by the file's name and keeps it open.
        book = openpyxl.load_workbook(
            io.BytesIO(path.read_bytes()), read_only=True, data_only=True
        )
    pages = {page.title: page for page in book.worksheets if name in (None, page.title)}
    if not pages:
        raise ValueError(
            f"There is no sheet {name!r}; there are {brief(book.sheetnames)}."
        )

    def rows(page: Any) -> Iterator[Row]:
        page.reset_dimensions()  # some programs write wrong ones
        numbered = enumerate(page.iter_rows(values_only=True), start=1)
        while True:
            with reading(path, "xlsx"):
                batch = list(itertools.islice(numbered, 100))
            if not batch:
                return
            yield from batch

    merits = {
        title: find_header(list(itertools.islice(rows(page), MAX_TITLE_ROWS)), wanted)[
            0
        ]
        for title, page in pages.items()
    }
    if (
        len(
            fitting := [
                title
                for title, (n_found, _) in merits.items()
                if n_found == len(wanted)
            ]
        )
        > 1
    ):
        raise ValueError(
            f"The sheets {brief(fitting)} all have these columns. Choose one with "
            "--sheet."
        )
    title = max(merits, key=merits.__getitem__)
    sheet = sheet_of(rows(pages[title]), wanted, "row")
    if len(book.worksheets) > 1:
        sheet.notes.append(f"Only the sheet {title!r} was read.")
    return sheet


def _open_parquet(path: Path) -> Sheet:
    with needs("parquet", "A Parquet file"), reading(path, "Parquet"):
        from pyarrow import dataset

        files = dataset.dataset(
            path, format="parquet", partitioning="hive" if path.is_dir() else None
        )
        schema = files.schema
        header = schema.names
    check_width(len(header))

    def chunks() -> Iterator[pd.DataFrame]:
        batches, start = (
            files.to_batches(
                batch_size=65_536, batch_readahead=1, fragment_readahead=1
            ),
            1,
        )
        while True:
            with reading(path, "Parquet"):
                if (batch := next(batches, None)) is None:
                    return
                batch.validate(full=True)
                columns = dict(
                    enumerate(map(pd.arrays.ArrowExtensionArray, batch.columns))
                )
            yield pd.DataFrame(columns, index=range(start, start + len(batch)))
            start += len(batch)

    return Sheet(header, chunks(), schema=schema)
