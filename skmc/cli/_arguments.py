"""The commands and their flags."""

import argparse
from pathlib import Path
from typing import Any

import skmc

_FILE = "a CSV, TSV, gzip, Parquet or xlsx file, or a folder of Parquet files"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="skmc",
        description=(
            "Find the groups for which a score is too high or too low, and repair it."
        ),
        epilog=(
            "Exit codes: 0 for success, 1 for a violation under --fail-on-violation, 2 "
            "for bad input."
        ),
        allow_abbrev=False,
    )
    parser.add_argument(
        "--version", action="version", version=f"skmc {skmc.__version__}"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (_add_audit, _add_fit, _add_apply):
        _add_reading(add(commands))
    return parser


def _command(
    commands: Any, name: str, purpose: str, example: str
) -> argparse.ArgumentParser:
    description = f"{purpose[0].upper()}{purpose[1:]}."
    return commands.add_parser(
        name,
        help=purpose,
        description=description,
        epilog=f"Example: skmc {name} {example}",
        allow_abbrev=False,
    )


def _add_audit(commands: Any) -> argparse.ArgumentParser:
    parser = _command(
        commands,
        "audit",
        "find the groups in which a score is off",
        "scores.csv --label outcome --score risk --html report.html",
    )
    _add_outcomes(parser)
    add = parser.add_argument
    add(
        "--subgroups",
        nargs="*",
        metavar="COL",
        help="the columns to look at (default: all but ids; none: plain calibration)",
    )
    add(
        "--tolerance",
        type=float,
        metavar="GAP",
        help=(
            "the gap that you accept (default: a tenth of the label's standard "
            "deviation)"
        ),
    )
    add(
        "--max-depth",
        type=int,
        metavar="N",
        help="the most columns in one intersection (default: up to 3)",
    )
    add("--html", type=Path, metavar="OUT", help="also write the report as a page")
    add("--json", action="store_true", help="print the whole report as JSON")
    add(
        "--fail-on-violation",
        action="store_true",
        help="exit with 1 if the verdict is 'violated'",
    )
    return parser


def _add_fit(commands: Any) -> argparse.ArgumentParser:
    parser = _command(
        commands,
        "fit",
        "learn a repair, show what it does on held-out rows, and save it",
        "scores.csv --label outcome --score risk -o repair.skmc",
    )
    _add_outcomes(parser)
    add = parser.add_argument
    add(
        "--features",
        nargs="*",
        metavar="COL",
        help="the columns that the repair may read (default: all but ids)",
    )
    add(
        "--repair-groups",
        nargs="+",
        default=[],
        metavar="COL",
        help="columns whose groups get a last pass of their own",
    )
    add("--seed", type=int, default=0, help="seeds the splits (default: 0)")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="MODEL",
        help="the file to save the repair in",
    )
    return parser


def _add_apply(commands: Any) -> argparse.ArgumentParser:
    parser = _command(
        commands,
        "apply",
        "copy a file, and add the repaired score",
        "repair.skmc new.csv -o repaired.csv",
    )
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a file from 'skmc fit' or skmc.save")
    add("file", type=Path, metavar="FILE", help=_FILE)
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help=(
            "the file to write; its ending picks the format. For a folder, it may be a "
            "new folder"
        ),
    )
    add(
        "--name",
        default="repaired",
        help="the new column, or the start of one for each class (default: repaired)",
    )
    add(
        "--skip-missing",
        action="store_true",
        help="leave the new column empty where the score is",
    )
    return parser


def _add_outcomes(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help=_FILE)
    add(
        "--label",
        required=True,
        metavar="COL",
        help="the outcome: 0/1, yes/no, a class or an amount",
    )
    add(
        "--score",
        required=True,
        nargs="+",
        metavar="COL",
        help="the prediction, or one for each class",
    )
    add(
        "--rank",
        action="store_true",
        help="the score only ranks rows, as deciles or points do",
    )
    add("--positive", metavar="LABEL", help="the label whose chance the score gives")
    add("--weight", metavar="COL", help="survey weights, or the exposure of rates")
    add("--groups", metavar="COL", help="ids that mark rows of one person")
    add(
        "--outcome",
        choices=["count", "continuous"],
        help=(
            "read the label as a rate of events, or as an amount (default: by its "
            "values)"
        ),
    )
    add(
        "--skip-missing",
        action="store_true",
        help="leave out rows that lack a label, score or weight",
    )
    add(
        "--text",
        nargs="+",
        default=[],
        metavar="COL",
        help="columns to take exactly as written, such as codes",
    )


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading the file (each is detected unless given)"
    ).add_argument
    add("--delimiter", metavar="CHAR", help="what separates cells; 'tab' for a tab")
    add(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,"
    )
    add("--encoding", metavar="NAME", help="such as utf-8, cp1252 or cp1251")
    add("--sheet", metavar="NAME", help="the sheet of an xlsx file")
    add(
        "--missing",
        nargs="+",
        default=[],
        metavar="TEXT",
        help="more ways in which a missing value is written",
    )
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="the Dask scheduler for a folder (default: this machine's threads)",
    )
