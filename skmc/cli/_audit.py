"""skmc audit."""

from argparse import Namespace
from dataclasses import replace

from skmc._files import check_output
from skmc.cli._scored import opened_scores
from skmc.metrics._audit import run_audit
from skmc.metrics._settings import Settings


def run(options: Namespace) -> int:
    if options.html is not None:
        check_output(options.html, options.file)
    with opened_scores(options, options.subgroups) as scored:
        settings = Settings(
            subgroups="auto" if scored.is_default and scored.chosen else scored.chosen,
            outcome=options.outcome or "auto",
            score_scale="rank" if options.rank else "outcome",
            max_depth="auto" if options.max_depth is None else options.max_depth,
            tolerance="auto" if options.tolerance is None else options.tolerance,
        )
        report = run_audit(scored.arguments(), settings)
    if (positive := options.positive) is not None:
        report = replace(report, units=f"probability of {positive}", classes=[positive])
    if options.html is not None:
        report.to_html(options.html)
    print(report.to_json() if options.json else report)
    return int(options.fail_on_violation and report.verdict == "violated")
