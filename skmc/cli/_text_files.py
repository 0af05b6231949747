"""Open delimited text, finding its encoding, delimiter and header."""

import codecs
import csv
import gzip
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from skmc.cli._sheets import MAX_TITLE_ROWS, Dialect, Row, Sheet, find_header, sheet_of

MAX_LINE = 1_000_000
_DELIMITERS = ",;\t|"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def open_text(
    path: Path, wanted: Sequence[str], delimiter: str | None, encoding: str | None
) -> Sheet:
    """Open a text file, which may be gzipped, at the row that has the wanted names."""
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ValueError(
            f"--delimiter must be one character, or 'tab'; got {delimiter!r}."
        )
    found = encoding or _find_encoding(path)
    lines = _lines(path, found)
    first = list(itertools.islice(lines, MAX_TITLE_ROWS))

    def best_header(candidate: str) -> tuple[tuple[int, int], int]:
        rows = [
            next(csv.reader([line], delimiter=candidate, skipinitialspace=True))
            for line in first
        ]
        return find_header(list(enumerate(rows)), wanted)

    csv.field_size_limit(MAX_LINE)
    delimiter = delimiter or max(
        _DELIMITERS, key=lambda candidate: best_header(candidate)[0]
    )
    header = first[best_header(delimiter)[1]] if first else ""
    rows = _rows(
        itertools.chain(first, lines), delimiter, spaced=f"{delimiter} " in header
    )
    sheet = sheet_of(
        rows, wanted, "line", " If that is not it, set --delimiter or --encoding."
    )
    # Excel reads UTF-8 only after a byte-order mark.
    sheet.dialect = Dialect(
        delimiter,
        "\r\n" if header.endswith("\r\n") else "\n",
        "utf-8" if found == "utf-8" else "utf-8-sig",
    )
    if encoding is None and found == "cp1252":
        sheet.notes.append(
            "The file is not UTF-8, so it was read as Windows-1252. If letters look "
            "wrong, set --encoding."
        )
    return sheet


@contextmanager
def _opened(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    with path.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
    try:
        with opener(path, mode, **options) as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is a damaged gzip file: {error}.") from None


def _find_encoding(path: Path) -> str:
    with _opened(path, "rb") as file:
        block = file.read(4096)
        for mark, encoding in _MARKS.items():
            if block.startswith(mark):
                return encoding
        even, odd = block[0::2].count(0), block[1::2].count(0)
        if max(even, odd) > len(block) / 8:
            return "utf-16-le" if odd > even else "utf-16-be"
        decoder, has_utf8 = codecs.getincrementaldecoder("utf-8")(), False
        try:
            while block:
                has_utf8 |= not decoder.decode(block).isascii()
                _lines_end(block := file.read(MAX_LINE + 1))
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            if has_utf8 or not error.object[: error.start].isascii():
                raise ValueError(
                    "The file mixes UTF-8 with another encoding. Save it again, or set "
                    "--encoding."
                ) from None
            return "cp1252"
    return "utf-8"


def _lines_end(block: bytes) -> None:
    """Refuse an endless line at once, and not after reading the whole file."""
    if len(block) > MAX_LINE and b"\n" not in block and b"\r" not in block:
        raise ValueError(f"A line is longer than the limit of {MAX_LINE:,} characters.")


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with _opened(path, "rt", encoding=encoding, newline="") as file:
            for number, line in enumerate(
                iter(lambda: file.readline(MAX_LINE + 1), ""), start=1
            ):
                if len(line) > MAX_LINE:
                    raise ValueError(
                        f"Line {number} is longer than the limit of {MAX_LINE:,} "
                        "characters."
                    )
                if "\0" in line:
                    raise ValueError(
                        f"Line {number} holds a zero byte, so this is not text. If it "
                        "is, set --encoding."
                    )
                yield (
                    line.removeprefix("\ufeff")
                    if number == 1
                    else line.removesuffix("\x1a")
                )
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"The file cannot be read as {encoding} text: {error}. Set --encoding."
        ) from None


def _rows(lines: Iterable[str], delimiter: str, spaced: bool) -> Iterator[Row]:
    reader, start = (
        csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True),
        1,
    )
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"Line {start} has a stray or unclosed quotation mark: {error}. Mend it."
        ) from None
