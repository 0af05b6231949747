"""``skmc monitor``: add a file to a saved monitor as one batch, or only report."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from filelock import FileLock

from skmc._binning._coding import CategoryCoding, Coding
from skmc._estimands._base import Estimand
from skmc._utils._files import check_output
from skmc._utils._names import normalize_name
from skmc.cli._scored import opened_scores
from skmc.cli.io._readers import file_format
from skmc.cli.io._text import label_key
from skmc.monitoring import Monitor
from skmc.persistence import load
from skmc.persistence._command_settings import CommandSettings, settings_of
from skmc.persistence._files import save_with_settings

# The flags that say how to read a file. The first run stores them for the others.
_READING = (
    *("label", "score", "positive", "negative_labels", "weight", "exposure"),
    *("logit", "skip_missing", "first_year", "time_zone"),
    *("text", "missing", "delimiter", "decimal", "date_order", "encoding", "sheet"),
)
# The flags whose later values add to the stored ones.
_LISTS = "negative_labels", "text", "missing"
_OF_AUDITS = dict.fromkeys(["groups", "time", "horizon", "scheduler", "rank"])
_PARAMETERS = [
    name for name in Monitor().get_params() if name not in ("pos_label", "score_scale")
]


def run(options: Namespace) -> int:
    """Run ``skmc monitor``, and return the exit code: 1 if there is an alarm."""
    inputs = [] if options.file is None else [options.file]
    state = check_output(options.state, *inputs)
    if options.html is not None and check_output(options.html, *inputs) == state:
        raise ValueError("--html would overwrite the state. Choose another name.")
    monitor = _add_file(state, options) if inputs else _only_load(state, options)
    report = monitor.report()
    if options.html is not None:
        report.to_html(options.html)
    print(report.to_json() if options.json else report)
    return int(monitor.alarm_)


def _load(state: Path) -> Monitor:
    """Load a file that must hold a monitor."""
    monitor = load(state)
    if not isinstance(monitor, Monitor):
        raise ValueError(f"{state} holds a repair or a network, and not a monitor.")
    return monitor


def _only_load(state: Path, options: Namespace) -> Monitor:
    """Load the monitor for a run without a file. Saves are atomic, so no lock."""
    if not state.exists():
        raise ValueError(
            f"There is no monitor {options.state}. To start one, give a file after it, "
            "with --label and --score."
        )
    monitor = _load(state)
    for name in *_READING, *_PARAMETERS, "batch":
        value = getattr(options, name)
        if value is not None and value is not False and value != []:
            flag = name.removesuffix("_labels").replace("_", "-")
            raise ValueError(
                f"--{flag} needs a file of outcomes. To see only the "
                "report, leave it out."
            )
    return monitor


def _add_file(state: Path, options: Namespace) -> Monitor:
    """Add the file to the monitor at ``state``, or start one there, and save it."""
    vars(options).update(_OF_AUDITS)
    if file_format(options) == "folder":
        raise ValueError("A batch is one file. Give each file of the folder in turn.")
    with FileLock(f"{state}.lock"):  # or two runs at once would lose one's batch
        monitor = _load(state) if state.exists() else None
        stored = settings_of(monitor).flags if monitor else {}
        if monitor and monitor.pos_label is not None:  # it was started in Python
            stored = {"positive": str(monitor.pos_label)} | stored
        if monitor and monitor.score_scale == "logit":
            stored = {"logit": True} | stored
        flags = _with_stored_flags(options, stored)
        monitor = _updated(monitor, options)
        flags["negative"] = options.negative
        save_with_settings(monitor, state, CommandSettings((), flags))
    return monitor


def _known_codings(monitor: Monitor, text: list[str]) -> dict[Any, Coding]:
    """Return how earlier files' columns were read, but for numbers now under --text."""
    as_text = {*map(normalize_name, text)}
    return {
        each.key: each.coding
        for each in monitor._state.watched
        if normalize_name(str(each.key)) not in as_text
        or (
            isinstance(each.coding, CategoryCoding)
            and any(isinstance(category, str) for category in each.coding.categories)
        )
    }


def _updated(monitor: Monitor | None, options: Namespace) -> Monitor:
    """Add the file's rows to the monitor, or to a new one if there is none yet."""
    given = {n: v for n in _PARAMETERS if (v := getattr(options, n)) is not None}
    if options.logit:
        given["score_scale"] = "logit"
    if options.bounds or (monitor and monitor._state.rules.outcome == "continuous"):
        options.outcome = "continuous"
    chosen, codings = options.subgroups, {}
    if monitor is not None:
        state = monitor._state
        chosen = state.column_keys + [each.key for each in state.waiting]
        codings = _known_codings(monitor, options.text)
    titles = {}
    with opened_scores(options, chosen, codings) as scored:
        if monitor is not None:  # a title may differ from the first file's in its case
            titles = dict(zip(scored.chosen, chosen, strict=True))
            scored.frame, scored.chosen = scored.frame.rename(columns=titles), chosen
        if options.subgroups is not None:
            named = scored.find(*options.subgroups)
            given["subgroups"] = [titles.get(name, name) for name in named]
        monitor = (monitor or Monitor()).set_params(**given)
        dataset = scored.dataset(Estimand().y_reader("monitor"))
        monitor._update(dataset, options.batch, None)  # --positive has been read as 1
    return monitor


def _with_stored_flags(options: Namespace, stored: dict[str, Any]) -> dict[str, Any]:
    """Fill ``options`` with the file-reading flags that earlier runs stored.

    Flags given now take precedence, or add to a list. Return the merged flags, to be
    stored again.
    """
    negative = [*map(label_key, options.negative_labels)]
    given = {name: value for name in _READING if (value := getattr(options, name))}
    positive = stored.get("positive", options.positive)
    if given.get("positive", positive) != positive:
        raise ValueError(
            "--positive differs from the first run's. Start a new monitor."
        )
    if positive and label_key(positive) in negative:
        raise ValueError("--negative must name other labels than --positive.")
    for name in _LISTS:
        if name in given:
            given[name] = [*dict.fromkeys([*stored.get(name, []), *given[name]])]
    vars(options).update(reading := stored | given)
    # The labels that have meant no so far, or that were said to.
    options.negative = [*dict.fromkeys([*stored.get("negative", []), *negative])]
    if not (options.label and options.score):
        raise ValueError(
            "The first run needs --label and --score. Later ones keep them."
        )
    return reading
