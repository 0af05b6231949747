"""``skmc monitor``: add a file to a saved monitor as one batch, and report."""

from argparse import Namespace
from typing import Any

from filelock import FileLock

from skmc._estimands._base import Estimand
from skmc._utils._files import check_output
from skmc.cli._scored import opened_scores
from skmc.cli.io._readers import file_format
from skmc.monitoring import Monitor
from skmc.persistence import load
from skmc.persistence._command_settings import CommandSettings, settings_of
from skmc.persistence._files import save_with_settings

# The flags that say how to read a file. The first run stores them for the others.
_READING = (
    *("label", "score", "positive", "exposure", "skip_missing", "text", "missing"),
    *("delimiter", "decimal", "date_order", "encoding", "sheet"),
)
_OF_AUDITS = dict.fromkeys(["weight", "groups", "time", "horizon", "scheduler"])


def run(options: Namespace) -> int:
    """Run ``skmc monitor``, and return the exit code: 1 if there is an alarm."""
    state = check_output(options.state, options.file)
    if options.html is not None and check_output(options.html, options.file) == state:
        raise ValueError("--html would overwrite the state. Choose another name.")
    vars(options).update(_OF_AUDITS, negative=[])
    if file_format(options) == "folder":
        raise ValueError("A batch is one file. Give each file of the folder in turn.")
    with FileLock(f"{state}.lock"):  # or two runs at once would lose one's batch
        monitor = load(state) if state.exists() else None
        if not isinstance(monitor, Monitor | None):
            raise ValueError(f"{options.state} holds a repair, and not a monitor.")
        stored = settings_of(monitor).flags if monitor else {}
        flags = _with_stored_flags(options, stored)
        monitor = _updated(monitor, options)
        flags["negative"] = options.negative
        save_with_settings(monitor, state, CommandSettings((), flags))
    report = monitor.report()
    if options.html is not None:
        report.to_html(options.html)
    print(report.to_json() if options.json else report)
    return int(monitor.alarm_)


def _updated(monitor: Monitor | None, options: Namespace) -> Monitor:
    """Add the file's rows to the monitor, or to a new one if there is none yet."""
    given = {
        n: v for n in Monitor().get_params() if (v := getattr(options, n)) is not None
    }
    if options.bounds or (monitor and monitor._state.rules.outcome == "continuous"):
        options.outcome = "continuous"
    chosen = options.subgroups if monitor is None else monitor._state.column_keys
    codings = (
        {each.key: each.coding for each in monitor._state.watched} if monitor else {}
    )
    titles = {}
    with opened_scores(options, chosen, codings) as scored:
        if monitor is not None:  # a title may differ from the first file's in its case
            titles = dict(zip(scored.chosen, chosen, strict=True))
            scored.frame, scored.chosen = scored.frame.rename(columns=titles), chosen
        if options.subgroups is not None:
            named = scored.find(*options.subgroups)
            given["subgroups"] = [titles.get(name, name) for name in named]
        monitor = (monitor or Monitor()).set_params(**given)
        monitor._update(scored.dataset(Estimand().y_reader("monitor")), options.batch)
    return monitor


def _with_stored_flags(options: Namespace, stored: dict[str, Any]) -> dict[str, Any]:
    """Fill ``options`` with the file-reading flags that earlier runs stored.

    Flags given now take precedence. Return the merged flags, to be stored again.
    """
    given = {name: value for name in _READING if (value := getattr(options, name))}
    for name in ("positive", "text") if stored else ():
        if given.get(name, stored.get(name)) != stored.get(name):
            raise ValueError(
                f"--{name} differs from the first run's. Start a new monitor."
            )
    vars(options).update(reading := stored | given)
    if not (options.label and options.score):
        raise ValueError(
            "The first run needs --label and --score. Later ones keep them."
        )
    return reading
