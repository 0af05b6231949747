"""Decide an audit's verdict, and say what a pass would take."""

import math
from typing import Any

import numpy as np
import pandas as pd

from skmc import _inference
from skmc._inference import INCONCLUSIVE, VIOLATED, WITHIN, Check
from skmc._render._words import score_span
from skmc.metrics._examination import Examination
from skmc.metrics._settings import Settings

# The reasons for which a column was left out although it might hold groups.
_UNREADABLE = "nested values", "ids or free text", "over "
NO_COLUMN_READ = "the columns of X, of which none could be read"


def verdict_fields(found: Examination, settings: Settings) -> dict[str, Any]:
    """Return the fields of an ``AuditReport`` that hold its verdict."""
    rows, checks = [], []
    for label, measured, judged in zip(
        found.labels, found.measured, found.by_output, strict=True
    ):
        own = _inference.list_checks(
            measured, judged, settings.min_share, settings.level
        )
        of_class = {"class": label} if len(found.labels) > 1 else {}
        rows += [{"check": _name(found, c)} | of_class | _cells(c) for c in own]
        checks += own
    times = _inference.times_the_rows_needed(checks)
    if _read_no_column(found):
        unread = {"check": NO_COLUMN_READ, "kind": "columns", "gap": np.nan}
        rows.append(rows[0] | unread | {"gap_at_most": np.inf, "is_shown": False})
        times = None
    table = pd.DataFrame(rows)
    status = found.judged.evidence.status
    if (status == VIOLATED).any():
        verdict = VIOLATED
    else:
        verdict = WITHIN if table["is_shown"].all() else INCONCLUSIVE
    required = {check.subject for check in checks if check.kind == "segment"}
    return {
        "verdict": verdict,
        "gap_at_most": float(table["gap_at_most"].max()),
        "rows_needed": times and _round_up(times * found.sample.n_rows),
        "checks": table,
        "small_groups": [
            segment.describe(found.sample.codings)
            for at, segment in enumerate(found.segments)
            if segment.depth == 1 and at not in required and status[at] == INCONCLUSIVE
        ],
    }


def _name(found: Examination, check: Check) -> str:
    """Return the name of a check, as the report shows it."""
    codings = found.sample.codings
    if check.kind == "segment":
        return found.segments[check.subject].describe(codings)
    if check.kind == "scores":
        return f"scores {score_span(*check.subject)}"
    return f"the small groups of {codings[check.subject].name}"


def _cells(check: Check) -> dict[str, Any]:
    """Return the columns of ``AuditReport.checks`` that hold a check's result."""
    names = "kind", "n", "gap", "gap_at_most", "tolerance", "is_shown"
    return {name: getattr(check, name) for name in names}


def _read_no_column(found: Examination) -> bool:
    """Tell whether X had columns that might hold groups, and none could be read."""
    subgroups = found.sample.subgroups
    had_some = any(reason.startswith(_UNREADABLE) for reason in subgroups.left_out)
    return not found.sample.codings and (had_some or subgroups.is_too_wide)


def _round_up(n_rows: float) -> int:
    """Round a number of rows up to two significant digits."""
    unit = 10 ** max(math.floor(math.log10(max(n_rows, 1))) - 1, 0)
    return int(math.ceil(n_rows / unit) * unit)
