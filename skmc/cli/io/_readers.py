"""Open a file by what it holds, whatever its name says."""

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

from skmc._utils._messages import DoubtfulInput, short_list
from skmc.cli.io._messages import note
from skmc.cli.io._sheets import MAX_TITLE_ROWS, Sheet, best_header, sheet_of

MAX_LINE = 1_000_000
_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "cp1252",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
]
_SIGNATURES = {"Parquet": rb"PAR1[\0-\x1f]", "xlsx": b"PK\3\4", "xls": b"\xd0\xcf\x11"}
_FLAGS = {"text": ["delimiter", "encoding"], "xlsx": ["sheet"], "folder": ["scheduler"]}


def kind_of(options: Namespace) -> str:
    """Tell what FILE is, and refuse flags that are for another kind."""
    path = options.file
    if not path.is_file() and not path.is_dir():
        raise ValueError(f"{path} does not exist, or is a pipe. Name a file.")
    kind = "folder" if path.is_dir() else _signed_kind(path)
    if kind == "xls":
        raise ValueError(f"{path} is an old or encrypted Excel file. Save it as xlsx.")
    for flag in (flag for other in _FLAGS if other != kind for flag in _FLAGS[other]):
        if getattr(options, flag):
            raise ValueError(f"--{flag} does not apply, since {path} is {kind}.")
    return kind


def _signed_kind(path: Any) -> str:
    with path.open("rb") as file:
        start = file.read(16)
    return next((k for k, sign in _SIGNATURES.items() if re.match(sign, start)), "text")


def open_sheet(options: Namespace, wanted: Sequence[str]) -> Sheet:
    """Open FILE at the header that has the wanted names."""
    openers = {"text": _open_text, "xlsx": _open_xlsx, "Parquet": _open_parquet}
    return (openers | {"folder": _open_parquet})[kind_of(options)](options, wanted)


@contextmanager
def _reading(options: Namespace, kind: str, advice: str = "") -> Iterator[None]:
    """Readers raise errors of many types on a damaged file."""
    try:
        yield
    except DoubtfulInput:
        raise
    except Exception as error:
        message = f"{options.file} cannot be read as {kind}: {error}"
        raise ValueError(f"{message.rstrip('.')}. {advice}") from None


def _open_text(options: Namespace, wanted: Sequence[str]) -> Sheet:
    given = "\t" if options.delimiter in ("tab", r"\t") else options.delimiter
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise ValueError(f"--delimiter must be one character, or 'tab'; got {given!r}.")
    with options.file.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
    with _reading(options, "text"), opener(options.file, "rb") as file:
        encoding = options.encoding or _detect_encoding(file.read())
    lines = _lines(options, partial(opener, mode="rt", encoding=encoding, newline=""))
    first = list(itertools.islice(lines, MAX_TITLE_ROWS))
    csv.field_size_limit(MAX_LINE)
    merits = {
        d: best_header((next(csv.reader([x], delimiter=d)) for x in first), wanted)
        for d in given or ",;\t| "
    }
    if not given and (
        merits[" "][0] < len(wanted) or {*first[-merits[" "][2]]} & {*",;\t|"}
    ):
        del merits[" "]  # a name may have spaces in it
    sep = max(merits, key=lambda delimiter: merits[delimiter][:2])
    header = first[-merits[sep][2]] if first else ""
    rows = _rows(itertools.chain(first, lines), sep, f"{sep} " in header)
    sheet = sheet_of(rows, wanted, "line")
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
    return encoding


def _lines(options: Namespace, opener: Any) -> Iterator[str]:
    advice = "Mend it, or set --encoding."
    with _reading(options, "text", advice), opener(options.file) as file:
        while line := file.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE or "\0" in line:
                limit = f"is past the limit of {MAX_LINE:,} characters"
                raise ValueError(f"a line {limit}, or holds a zero byte")
            yield line.removeprefix("\ufeff").removesuffix("\x1a")


def _rows(lines: Iterator[str], sep: str, spaced: bool) -> Iterator[Any]:
    # Unlike read_csv, this tells a line that was cut short from one with empty cells.
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=spaced, strict=True)
    place = 1
    try:
        for cells in reader:
            yield place, cells
            place = reader.line_num + 1
    except csv.Error:
        raise ValueError(f"Line {place} has a stray quotation mark. Mend it.") from None


def _open_xlsx(options: Namespace, wanted: Sequence[str]) -> Sheet:
    from skmc.cli.io._workbooks import Workbook

    def rows(title: str) -> Iterator[list[Any]]:
        with _reading(options, "xlsx"):
            yield from book.rows(title)

    with _reading(options, "xlsx"), warnings.catch_warnings(action="ignore"):
        book = Workbook(options.file.read_bytes())
    titles = [options.sheet] if options.sheet else book.titles
    merits = {title: best_header(rows(title), wanted)[:2] for title in titles}
    if len(fitting := [t for t in titles if merits[t][0] == len(wanted)]) > 1:
        raise ValueError(f"{short_list(fitting)} all have these columns. Set --sheet.")
    title = max(merits, key=merits.__getitem__)
    if len(book.titles) > 1:
        note(f"Only the sheet {title!r} was read.")
    return sheet_of(enumerate(rows(title), start=1), wanted, "row")


def _open_parquet(options: Namespace, wanted: Sequence[str]) -> Sheet:
    from pyarrow import dataset

    from skmc.cli.io._folders import open_dataset

    def chunks(start: int = 1) -> Iterator[pd.DataFrame]:
        with _reading(options, "Parquet"):
            ahead = {"batch_readahead": 1, "fragment_readahead": 1}
            for batch in files.to_batches(batch_size=65_536, **ahead):
                batch.validate(full=True)
                columns = map(pd.arrays.ArrowExtensionArray, batch.columns)
                places = pd.RangeIndex(start, start := start + len(batch), name="row")
                yield pd.DataFrame(dict(enumerate(columns)), places)

    with _reading(options, "Parquet"):
        files = (open_dataset if options.file.is_dir() else dataset.dataset)(
            options.file
        )
        return Sheet(files.schema.names, chunks(), schema=files.schema)


@contextmanager
def opened_folder(options: Namespace, is_copied: bool = False) -> Iterator[Any]:
    """Connect to the scheduler, if there is one, and yield FILE as a Dask frame."""
    for flag in ("decimal", "missing", "text"):
        if getattr(options, flag, None):
            raise ValueError(f"--{flag} does not apply to a folder, which has types.")
    import dask.dataframe
    from dask.diagnostics import ProgressBar
    from distributed import Client, KilledWorker

    from skmc.cli.io._folders import open_dataset, parts_of, read_part

    local = ProgressBar(2, out=sys.stderr) if sys.stderr.isatty() else nullcontext()
    with Client(options.scheduler) if options.scheduler else local:
        with _reading(options, "a folder of Parquet files"):
            files = open_dataset(options.file)
            args = [files.schema, is_copied]
            # Or Dask would turn decimals, lists and the like into text.
            with dask.config.set({"dataframe.convert-string": False}):
                frame = dask.dataframe.from_map(
                    read_part,
                    parts_of(files),
                    args=args,
                    meta=read_part(None, *args),
                    enforce_metadata=False,
                )
        try:
            yield frame
        except KilledWorker as error:
            raise MemoryError(f"{error} Give the workers more memory.") from None
