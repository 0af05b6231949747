"""The commands and their flags."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from skmc import __version__

# Spelled out, since the modules that define them take seconds to import.
OUTCOMES = ["count", "continuous"]
DIALECTS = "duckdb", "postgres", "sqlite"
_COLUMN = {"metavar": "COL"}
_COLUMNS = _COLUMN | {"nargs": "+", "default": []}
_CHOSEN = _COLUMN | {"nargs": "*"}
_LABELS = _COLUMNS | {"metavar": "LABEL"}
_SWITCH = {"action": "store_true"}
_SIDES = {"nargs": "?", "const": "before", "choices": ["before", "after", "both"]}
_PATH = {"type": Path, "metavar": "PATH"}
_REQUIRED = {"required": True}


def _signed_column(text: str) -> tuple[str, int]:
    """Parse an argument such as "age=-1" into a column's name and its sign."""
    name, _, sign = text.rpartition("=")
    if not name or sign.strip() not in ("1", "+1", "-1"):
        raise ArgumentTypeError(f"write COL=1 or COL=-1, not {text!r}")
    return name, int(sign)


def _time_zone(name: str) -> str:
    """Return the name of a time zone, after checking that it is known."""
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ArgumentTypeError(f"write UTC, Asia/Tokyo or so, not {name!r}") from None
    return name


# Each flag has its names, its help, and its other arguments for argparse.
_FILE = "file", "a CSV, TSV, gzip, Parquet or xlsx file, or a folder of Parquet files"
_SCORED: list[Any] = [
    (*_FILE, {"type": Path, "metavar": "FILE"}),
    ("--label", "the outcome: 0/1, yes/no, a class or an amount", _COLUMN | _REQUIRED),
    ("--positive", "the label whose chance the score gives", {"metavar": "LABEL"}),
    (
        "--negative",
        "labels that mean no; '' for a blank",
        _LABELS | {"dest": "negative_labels"},
    ),
    ("--classes", "the class of each score column, in their order", _LABELS),
    ("--weight", "survey weights, or the exposure of rates", _COLUMN),
    (
        "--exposure",
        "the label is a count over this exposure; scores are rates",
        _COLUMN,
    ),
    ("--time", "when the event or censoring came; the label is the event", _COLUMN),
    (
        "--horizon",
        "with --time: scores are risks of the event by this time",
        {"type": float, "metavar": "T"},
    ),
    ("--censored", "with --time: labels that mean no event was seen", _LABELS),
    ("--competing", "with --time: labels of events that rule it out", _LABELS),
    ("--groups", "ids that mark rows of one person", _COLUMN),
    ("--outcome", "the label is a rate of events, or an amount", {"choices": OUTCOMES}),
    ("--skip-missing", "leave out rows that lack a label, score or weight", _SWITCH),
    ("--text", "columns to take exactly as written, such as codes", _COLUMNS),
]
_SCORE: list[Any] = [
    ("--score", "the prediction, or one for each class", _COLUMNS | _REQUIRED),
    ("--logit", "the score is a logit, or one for each class", _SWITCH),
    ("--rank", "the score only ranks rows, as deciles or points do", _SWITCH),
]
_SCORES: list[Any] = [
    ("--before", "the old prediction, or one for each class", _COLUMNS | _REQUIRED),
    ("--after", "the new prediction, or one for each class", _COLUMNS | _REQUIRED),
    ("--logit", "which score holds logits (alone: before)", _SIDES),
    ("--rank", "which score only ranks rows (alone: before)", _SIDES),
]
_AUDIT: list[Any] = [
    ("--trials", "the cases in each row of totals; the label counts events", _COLUMN),
    ("--subgroups", "the columns to look at (default: all but ids)", _CHOSEN),
    ("--tolerance", "the gap you accept (default: about sd / 10)", {"type": float}),
    (
        "--relative-tolerance",
        "the gap you accept, as a share of the prediction, such as 0.1",
        {"type": float, "metavar": "SHARE"},
    ),
    (
        "--test-against",
        "what a gap must be shown to exceed (default: zero)",
        {"choices": ["zero", "tolerance"], "default": "zero"},
    ),
    (
        "--min-share",
        "groups of this share must each be within the tolerance (default: 0.05)",
        {"type": float, "default": 0.05, "metavar": "SHARE"},
    ),
    ("--title", "the heading of the report", {"metavar": "TEXT"}),
    ("--max-depth", "the most columns in a segment (default: up to 3)", {"type": int}),
    ("--html", "also write the report as a page", _PATH),
    ("--csv", "also write the table of segments", _PATH),
    ("--json", "print the whole report as JSON", _SWITCH),
    ("--fail-on-violation", "exit with 1 if the verdict is 'violated'", _SWITCH),
]
_FIT: list[Any] = [
    ("--features", "the columns that it may read (default: all but ids)", _CHOSEN),
    ("--repair-groups", "columns whose groups get an extra pass", _COLUMNS),
    (
        "--auditors",
        "the kind of corrections; offsets give a rate table (default: trees)",
        {"choices": ["trees", "segments", "linear", "offsets"], "default": "trees"},
    ),
    ("--monotonic-score", "a higher score never gets a lower prediction", _SWITCH),
    (
        "--monotonic-cst",
        "columns in which predictions only rise (age=1) or fall (age=-1)",
        _COLUMNS | {"metavar": "COL=SIGN", "type": _signed_column},
    ),
    ("--no-ensemble", "fit one set of corrections: smaller and faster", _SWITCH),
    ("--seed", "seeds the splits (default: 0)", {"type": int, "default": 0}),
    ("-o --output", "the file to save the repair in", _PATH | _REQUIRED),
]
_APPLY: list[Any] = [
    ("model", "from 'skmc fit' or skmc.save", {"type": Path, "metavar": "MODEL"}),
    _SCORED[0],
    ("-o --output", "a file, whose ending is its format, or folder", _PATH | _REQUIRED),
    ("--name", "the new column (default: repaired)", {"default": "repaired"}),
    ("--skip-missing", "leave the new column empty where the score is", _SWITCH),
]
_EXPORT: list[Any] = [
    _APPLY[0],
    ("--to", "the form", {"choices": ["sql", "onnx", "table"]} | _REQUIRED),
    ("-o --output", "the file to write (default: print SQL or a table)", _PATH),
    ("--table", "the table that SQL reads (default: scores)", {"metavar": "NAME"}),
    ("--dialect", "the engine (default: duckdb)", {"choices": DIALECTS}),
    ("--name", "the column that SQL adds (default: repaired)", {}),
    ("--score-name", "the score of a wrapped model (default: score)", _COLUMN),
]
_MONITOR: list[Any] = [
    (
        "state",
        "the monitor's file, which the first run makes",
        {"type": Path, "metavar": "STATE"},
    ),
    (
        "file",
        "a file of new outcomes (without one: only report)",
        {"type": Path, "metavar": "FILE", "nargs": "?"},
    ),
    ("--label", "the outcome: 0/1, yes/no, a count or an amount", _COLUMN),
    ("--score", "the prediction", _COLUMN | {"nargs": 1}),
    ("--logit", "the prediction is a logit", _SWITCH),
    ("--weight", "survey weights, or the like", _COLUMN),
    ("--batch", "a label for this file, such as its date", {"metavar": "LABEL"}),
    (
        "--bounds",
        "the range that amounts cannot leave",
        {"type": float, "nargs": 2, "metavar": ("LOW", "HIGH")},
    ),
    ("--outcome", "the label is a count, or an amount", {"choices": OUTCOMES}),
    ("--tolerance", "the gap you accept (default: about sd / 10)", {"type": float}),
    ("--max-depth", "the most columns in a segment (default: 2)", {"type": int}),
    (
        "--level",
        "the chance of ever raising a false alarm (default: 0.05)",
        {"type": float},
    ),
    *(
        flag
        for flag in _SCORED + _AUDIT
        if flag[0][2:]
        in (
            "positive",
            "negative",
            "exposure",
            "skip-missing",
            "text",
            "subgroups",
            "relative-tolerance",
            "html",
            "json",
        )
    ),
]
_ESTIMATE: list[Any] = [
    ("file", "rows with outcomes, in one file", {"type": Path, "metavar": "LABELLED"}),
    ("new", "rows without them: a file or folder", {"type": Path, "metavar": "NEW"}),
    *(
        flag
        for flag in _SCORED[1:] + _SCORE
        if flag[0] not in ("--time", "--horizon", "--censored", "--competing")
    ),
    ("--features", "what outcomes may depend on (default: all but ids)", _CHOSEN),
    ("--subgroups", "the columns to give means for (default: the features)", _CHOSEN),
    (
        "--level",
        "the chance that an interval misses (default: 0.05)",
        {"type": float, "default": 0.05},
    ),
    ("--seed", "seeds the splits (default: 0)", {"type": int, "default": 0}),
    ("--html", "also write the estimate as a page", _PATH),
    ("--csv", "also write the table of means", _PATH),
    ("--json", "print the whole estimate as JSON", _SWITCH),
]
_READING: list[Any] = [
    ("--delimiter", "what separates cells; 'tab' for a tab", {"metavar": "CHAR"}),
    ("--decimal", "the decimal mark", {"choices": [*".,"]}),
    ("--date-order", "how to read 01/02/2024", {"choices": ["dmy", "mdy"]}),
    (
        "--first-year",
        "the earliest year that two digits can mean, such as 1930",
        {"type": int, "metavar": "YEAR"},
    ),
    (
        "--time-zone",
        "the zone of times that have none, such as Europe/Paris",
        {"type": _time_zone, "metavar": "NAME"},
    ),
    ("--encoding", "such as utf-8, cp1252 or cp1251", {"metavar": "NAME"}),
    ("--sheet", "the sheet of an xlsx file", {"metavar": "NAME"}),
    ("--missing", "more ways to write a missing value", _COLUMNS | {"metavar": "TEXT"}),
    ("--scheduler", "the Dask scheduler for a folder", {"metavar": "ADDRESS"}),
]
_COMMANDS = {
    "audit": ("Find the groups in which a score is off.", _SCORED + _SCORE + _AUDIT),
    "compare": (
        "Say where a new score is better or worse.",
        _SCORED + _SCORES + _AUDIT,
    ),
    "fit": (
        "Learn a repair, test it on held-out rows, and save it.",
        _SCORED + _SCORE + _FIT,
    ),
    "apply": ("Copy a file, and add the repaired score.", _APPLY),
    "export": ("Write a repair as SQL, as ONNX or as a table.", _EXPORT),
    "monitor": ("Add a file of outcomes to a monitor, and report any alarm.", _MONITOR),
    "estimate": ("Estimate the outcomes of rows that have none yet.", _ESTIMATE),
    "compile": ("Compile the inner loops ahead of their first use.", []),
}


def make_parser() -> ArgumentParser:
    """Build the argument parser of ``skmc`` and all its subcommands."""
    parser = ArgumentParser(
        prog="skmc",
        description="Find the groups for which a score is off, and repair it. "
        "Example: skmc audit scores.csv --label outcome --score risk",
        epilog="Exit codes: 0 for success, 1 for an alarm or for a violation under "
        "--fail-on-violation, 2 for bad input.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"skmc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, flags) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=purpose, description=purpose, allow_abbrev=False
        )
        command.set_defaults(
            classes=[], censored=[], competing=[], time=None, horizon=None
        )
        reading = command.add_argument_group("reading the file (detected unless given)")
        of_file = _READING if _SCORED[0] in flags or name == "estimate" else []
        if name == "monitor":
            of_file = _READING[:-1]  # it reads no folder
        for group, own_flags in (command, flags), (reading, of_file):
            for names, text, options in own_flags:
                group.add_argument(*names.split(), help=text, **options)
    return parser
