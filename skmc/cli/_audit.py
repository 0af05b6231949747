"""skmc audit."""

from argparse import Namespace
from dataclasses import replace

from skmc.cli._folders import opened_scores
from skmc.cli._writers import check_output
from skmc.metrics import audit


def run(options: Namespace) -> int:
    if options.html is not None:
        check_output(options.html, options.file)
    with opened_scores(options, options.subgroups) as scored:
        roles = scored.roles
        report = audit(
            scored.frame[roles.chosen] if roles.chosen else None,
            scored.column(roles.label),
            scored.score,
            subgroups="auto" if roles.are_default and roles.chosen else roles.chosen,
            sample_weight=scored.column(roles.weight),
            groups=scored.column(roles.groups),
            outcome=options.outcome or "auto",
            score_scale="rank" if options.rank else "outcome",
            max_depth="auto" if options.max_depth is None else options.max_depth,
            tolerance="auto" if options.tolerance is None else options.tolerance,
        )
    if options.positive is not None:
        report = replace(
            report,
            units=f"probability of {options.positive}",
            classes=[options.positive],
        )
    if options.html is not None:
        report.to_html(options.html)
    print(report.to_json() if options.json else report)
    return int(options.fail_on_violation and report.verdict == "violated")
