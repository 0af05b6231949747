"""Open text, xlsx and Parquet files. The content decides the format, not the name."""

import csv
import gzip
import itertools
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import chardet
import pandas as pd

from skmc._utils._messages import short_list
from skmc.cli.io._messages import note
from skmc.cli.io._sheets import (
    MAX_TITLE_ROWS,
    Sheet,
    best_header,
    is_filled,
    sheet_from_rows,
)

MAX_LINE = 1_000_000
_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "cp1252",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
]
_SIGNATURES = {"Parquet": rb"PAR1[\0-\x1f]", "xlsx": b"PK\3\4", "xls": b"\xd0\xcf\x11"}
_FLAGS_OF_KIND = {
    "text": ["delimiter", "encoding"],
    "xlsx": ["sheet"],
    "folder": ["scheduler"],
}


def file_format(options: Namespace) -> str:
    """Return the format of the input: "text", "xlsx", "Parquet" or "folder".

    Raises ValueError if it cannot be read, or if a flag for another format was given.
    """
    path = options.file
    if not path.is_file() and not path.is_dir():
        raise ValueError(f"{path} does not exist, or is a pipe. Name a file.")
    kind = "folder" if path.is_dir() else _kind_from_signature(path)
    if kind == "xls":
        raise ValueError(f"{path} is an old or encrypted Excel file. Save it as xlsx.")
    for other, flags in _FLAGS_OF_KIND.items():
        for flag in flags:
            if other != kind and getattr(options, flag):
                raise ValueError(f"--{flag} does not apply, since {path} is {kind}.")
    return kind


def _kind_from_signature(path: Any) -> str:
    """Return "Parquet", "xlsx" or "xls" by a file's first bytes, and else "text"."""
    with path.open("rb") as file:
        start = file.read(16)
    return next((k for k, sign in _SIGNATURES.items() if re.match(sign, start)), "text")


def open_sheet(options: Namespace, wanted: Sequence[str]) -> Sheet:
    """Open the input file. The ``wanted`` column names identify its header row."""
    kind = file_format(options)
    if kind == "text":
        return _open_text(options, wanted)
    if kind == "xlsx":
        return _open_xlsx(options, wanted)
    return _open_parquet(options)


@contextmanager
def _translate_errors(
    options: Namespace, kind: str, advice: str = ""
) -> Iterator[None]:
    """Re-raise a reader's exception as a ValueError that names the file and format.

    Libraries raise errors of many types on a damaged file. ``advice`` ends the message.
    """
    try:
        yield
    except Exception as error:
        message = f"{options.file} cannot be read as {kind}: {error}"
        raise ValueError(f"{message.rstrip('.')}. {advice}") from None


def _open_text(options: Namespace, wanted: Sequence[str]) -> Sheet:
    """Open a delimited text file, gzipped or not, inferring encoding and delimiter."""
    given = "\t" if options.delimiter in ("tab", r"\t") else options.delimiter
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise ValueError(f"--delimiter must be one character, or 'tab'; got {given!r}.")
    with options.file.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
    with _translate_errors(options, "text"), opener(options.file, "rb") as file:
        encoding = options.encoding or _detect_encoding(file.read())
    lines = _read_lines(
        options, partial(opener, mode="rt", encoding=encoding, newline="")
    )
    lines, ahead = itertools.tee(lines)
    filled = (line for line in ahead if line.strip(",;| \t\r\n"))
    first = list(itertools.islice(filled, MAX_TITLE_ROWS + 1))
    del ahead, filled  # or tee would keep every line for them
    csv.field_size_limit(MAX_LINE)
    headers = {
        d: best_header((next(csv.reader([x], delimiter=d)) for x in first), wanted)
        for d in given or ",;\t| "
    }
    if not given:
        # Names may contain spaces, so a space separates only if nothing else can.
        spaced = headers[" "]
        if spaced.n_matches < len(wanted) or set(first[spaced.row]) & set(",;\t|"):
            del headers[" "]
    sep = max(headers, key=lambda delimiter: headers[delimiter].rank)
    header = first[headers[sep].row] if first else ""
    rows = _split_lines(lines, sep, f"{sep} " in header)
    sheet = sheet_from_rows(rows, wanted, "line")
    newline = "\r\n" if header.endswith("\r\n") else "\n"
    sheet.dialect = {"sep": sep, "lineterminator": newline, "encoding": encoding}
    return sheet


def _detect_encoding(content: bytes) -> str:
    """Return the name of the codec that decodes the whole of a file's content."""
    encoding = chardet.detect(
        content,
        max_bytes=sys.maxsize,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise ValueError("its encoding is unknown. Set --encoding")
    if encoding == "cp1252":
        note("The file was read as Windows-1252. If that is wrong, set --encoding.")
    # `apply` writes in this encoding, and a new column's name may have accents.
    return "utf-8" if encoding == "ascii" else encoding


def _read_lines(options: Namespace, opener: Any) -> Iterator[str]:
    """Yield the decoded lines of the input file; refuse binary or overlong ones."""
    advice = "Fix it, or set --encoding."
    with _translate_errors(options, "text", advice), opener(options.file) as file:
        while line := file.readline(MAX_LINE + len("\r\n")):
            if "\0" in line:
                raise ValueError("a line holds a zero byte")
            if len(line) > MAX_LINE and len(line.rstrip("\r\n")) > MAX_LINE:
                break
            yield line.removeprefix("\ufeff").removesuffix("\x1a")
    if line:
        raise ValueError(f"A line is past the limit of {MAX_LINE:,} characters.")


def _split_lines(lines: Iterator[str], sep: str, spaced: bool) -> Iterator[Any]:
    """Parse lines as CSV, and yield (line number, cells) for each record.

    ``spaced`` skips the spaces that follow a delimiter.
    """
    # Unlike read_csv, this tells a line that was cut short from one with empty cells.
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=spaced, strict=True)
    place = 1
    try:
        for cells in reader:
            yield place, cells
            place = reader.line_num + 1
    except csv.Error:
        raise ValueError(f"Line {place} has a stray quotation mark. Fix it.") from None


def _open_xlsx(options: Namespace, wanted: Sequence[str]) -> Sheet:
    """Open the worksheet named by --sheet, or else the one with the wanted columns."""
    from skmc.cli.io._workbooks import Workbook

    def rows(title: str) -> Iterator[list[Any]]:
        with _translate_errors(options, "xlsx"):
            yield from book.rows(title)

    with _translate_errors(options, "xlsx"), warnings.catch_warnings(action="ignore"):
        book = Workbook(options.file.read_bytes())
    if options.sheet and options.sheet not in book.titles:
        known = short_list(book.titles)
        raise ValueError(f"There is no sheet {options.sheet!r}. Choose from {known}.")
    titles = [options.sheet] if options.sheet else book.titles
    headers = {t: best_header(filter(is_filled, rows(t)), wanted) for t in titles}
    fitting = [title for title in titles if headers[title].n_matches == len(wanted)]
    fitting = [title for title in fitting if book.is_visible(title)] or fitting
    if len(fitting) > 1:
        raise ValueError(f"{short_list(fitting)} all have these columns. Set --sheet.")
    title = max(fitting or titles, key=lambda each: headers[each].rank)
    if len(book.titles) > 1:
        note(f"Only the sheet {title!r} was read.")
    if n_hidden := book.count_hidden_rows(title):
        note(f"{n_hidden:,} row(s) are hidden or filtered out. They were read too.")
    return sheet_from_rows(enumerate(rows(title), start=1), wanted, "row")


def _open_parquet(options: Namespace) -> Sheet:
    """Open a Parquet file or folder as a Sheet of Arrow-backed chunks."""
    from pyarrow import dataset

    from skmc.cli.io._folders import open_dataset

    def chunks(start: int = 1) -> Iterator[pd.DataFrame]:
        with _translate_errors(options, "Parquet"):
            ahead = {"batch_readahead": 1, "fragment_readahead": 1}
            for batch in files.to_batches(batch_size=65_536, **ahead):
                batch.validate(full=True)
                columns = map(pd.arrays.ArrowExtensionArray, batch.columns)
                places = pd.RangeIndex(start, start + len(batch), name="row")
                start += len(batch)
                yield pd.DataFrame(dict(enumerate(columns)), places)

    with _translate_errors(options, "Parquet"):
        opener = open_dataset if options.file.is_dir() else dataset.dataset
        files = opener(options.file)
        return Sheet(files.schema.names, chunks(), schema=files.schema)


@contextmanager
def opened_folder(options: Namespace, keep_arrow_dtypes: bool = False) -> Iterator[Any]:
    """Yield a folder of Parquet files as a Dask frame, connected to any --scheduler.

    With ``keep_arrow_dtypes``, columns keep their Arrow dtypes, so they can be written
    out unchanged.
    """
    for flag in ("decimal", "text"):
        if getattr(options, flag, None):
            raise ValueError(f"--{flag} does not apply to a folder, which has types.")
    import dask.dataframe
    from dask.diagnostics import ProgressBar
    from distributed import Client, KilledWorker

    from skmc.cli.io._folders import open_dataset, read_partition, split_into_partitions

    local = ProgressBar(2, out=sys.stderr) if sys.stderr.isatty() else nullcontext()
    with Client(options.scheduler) if options.scheduler else local:
        with _translate_errors(options, "a folder of Parquet files"):
            files = open_dataset(options.file)
            args = [files.schema, keep_arrow_dtypes]
            # Otherwise Dask would turn decimals, lists and the like into text.
            with dask.config.set({"dataframe.convert-string": False}):
                frame = dask.dataframe.from_map(
                    read_partition,
                    split_into_partitions(files),
                    args=args,
                    meta=read_partition(None, *args),
                    enforce_metadata=False,
                )
        try:
            yield frame
        except KilledWorker as error:
            raise MemoryError(f"{error} Give the workers more memory.") from None
