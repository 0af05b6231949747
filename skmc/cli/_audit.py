"""skmc audit, and skmc compare."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from skmc._utils._files import check_output
from skmc._utils._messages import short_list
from skmc.cli._scored import Scored, opened_scores
from skmc.cli.io._messages import WORDING, recorded_notes
from skmc.cli.io._writers import text_ending, write_table
from skmc.metrics import AuditReport, Comparison
from skmc.metrics._audit import run_audit
from skmc.metrics._compare import run_comparison
from skmc.metrics._settings import Settings


def audit(options: Namespace) -> int:
    """Run ``skmc audit``, and return the exit code."""
    with _opened(options) as (scored, notes):
        settings = _settings(scored, 0)
        dataset = scored.dataset(settings.estimand.y_reader("audit"))
        report = run_audit(dataset.with_repeats_as_groups(), settings)
    report = _with_file(report, scored, 0, notes)
    return _show(report, report.verdict, options)


def compare(options: Namespace) -> int:
    """Run ``skmc compare``, and return the exit code."""
    with _opened(options) as (scored, notes):
        datasets, settings = [], []
        for index, side in enumerate(["before", "after"]):
            wording = WORDING._replace(
                y_pred=f"--{side}",
                use_logit=f"use --logit {side}, or --logit both",
                drop_logit="name only the other score after --logit",
                use_rank=f"use --rank {side}",
            )
            settings.append(_settings(scored, index))
            read_y = settings[-1].estimand.y_reader("audit")
            datasets.append(scored.dataset(read_y, index, wording))
        result = run_comparison(datasets, settings)
    result = replace(
        result,
        before=_with_file(result.before, scored, 0, notes),
        after=_with_file(result.after, scored, 1, notes),
    )
    return _show(result, result.after.verdict, options)


@contextmanager
def _opened(options: Namespace) -> Iterator[tuple[Scored, list[str]]]:
    """Open the input file; yield its rows, and the list of notes printed meanwhile."""
    outputs = [path for path in (options.html, options.csv) if path is not None]
    if len({check_output(path, options.file) for path in outputs}) < len(outputs):
        raise ValueError("--html and --csv name the same file. Give each its own.")
    if options.csv is not None:
        text_ending(options.csv)  # so that a wrong name is refused before the audit
    with recorded_notes() as notes, opened_scores(options, options.subgroups) as scored:
        yield scored, notes


def _settings(scored: Scored, prediction: int) -> Settings:
    """Build the audit's ``Settings`` for one prediction, from the command's flags."""
    options = scored.options
    return Settings(
        subgroups="auto" if scored.is_default and scored.chosen else scored.chosen,
        outcome=options.outcome or "auto",
        score_scale=scored.scale(prediction),
        max_depth="auto" if options.max_depth is None else options.max_depth,
        tolerance="auto" if options.tolerance is None else options.tolerance,
        relative_tolerance=options.relative_tolerance,
        test_against=options.test_against,
        min_share=options.min_share,
        title=options.title,
        classes=scored.classes,
        **scored.estimand_options,
    )


def _with_file(
    report: AuditReport, scored: Scored, prediction: int, notes: list[str]
) -> AuditReport:
    """Add the file's name, the columns used and the reading notes to a report."""
    read = {
        "file": scored.options.file.name,
        "label": scored.label,
        "score": scored.predictions[prediction],
        **scored.other_y_columns,
    }
    if scored.unread:
        notes = [
            *notes,
            f"Not among --subgroups, and not audited: {short_list(scored.unread, 20)}.",
        ]
    report = replace(report, notes=notes + report.notes, options=read | report.options)
    if (positive := scored.options.positive) is None:
        return report
    return replace(report, units=scored.units_of(positive), classes=[positive])


def _show(result: AuditReport | Comparison, verdict: str, options: Namespace) -> int:
    """Print the result, write any page or table, and return the exit code."""
    if options.html is not None:
        result.to_html(options.html)
    if options.csv is not None:
        write_table(options.csv, result.segments)
    print(result.to_json() if options.json else result)
    return int(options.fail_on_violation and verdict == "violated")
