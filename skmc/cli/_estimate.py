"""``skmc estimate``: the outcomes of the rows in one file, from those in another."""

import io
from argparse import Namespace
from contextlib import redirect_stderr
from dataclasses import replace
from typing import Any

from skmc._binning._coding import Coding, group_coding
from skmc._binning._counts import count_values
from skmc._dataset._subgroups import MAX_NAMED_CATEGORIES
from skmc._frames._table import Table
from skmc._utils._files import check_output
from skmc._utils._names import normalize_name
from skmc.cli._scored import Scored, opened_scores
from skmc.cli.io._messages import recorded_notes
from skmc.cli.io._readers import file_format, open_sheet
from skmc.cli.io._writers import text_ending, write_table
from skmc.metrics import Estimate
from skmc.metrics._settings import Settings
from skmc.metrics._shift._estimation import estimate_fields
from skmc.metrics._shift._new_rows import no_outcomes

# These flags are about the label, which the new rows lack.
_WITHOUT_LABEL: dict[str, Any] = dict.fromkeys(
    ["label", "positive", "groups", "outcome"]
)
_WITHOUT_LABEL |= {"negative_labels": [], "classes": []}


def run(options: Namespace) -> int:
    """Run ``skmc estimate``, and return the exit code."""
    outputs = [path for path in (options.html, options.csv) if path is not None]
    checked = {check_output(path, options.file, options.new) for path in outputs}
    if len(checked) < len(outputs):
        raise ValueError("--html and --csv name the same file. Give each its own.")
    if options.csv is not None:
        text_ending(options.csv)
    with recorded_notes() as notes:
        result = _estimated(options)
    result = replace(result, notes=notes + result.notes)
    if options.html is not None:
        result.to_html(options.html)
    if options.csv is not None:
        write_table(options.csv, result.means.reset_index())
    print(result.to_json() if options.json else result)
    return 0


def _estimated(options: Namespace) -> Estimate:
    """Read both files, and estimate."""
    of_labelled = Namespace(**vars(options) | {"scheduler": None})
    if file_format(of_labelled) == "folder":
        raise ValueError("LABELLED must be one file. Only NEW may be a folder.")
    named = (options.features or []) + (options.subgroups or [])
    with opened_scores(of_labelled, None if options.features is None else named) as old:
        subgroups = (
            "auto" if options.subgroups is None else old.find(*options.subgroups)
        )
        features = None if options.features is None else old.find(*options.features)
        settings = Settings(
            subgroups=[],
            outcome=options.outcome or "auto",
            score_scale=old.scale(),
            classes=old.classes,
            level=options.level,
            random_state=options.seed,
        )
        labelled = old.dataset(settings.estimand.y_reader("estimate"))
    of_new, columns = _new_options(options, old)
    with opened_scores(of_new, columns, _codings(old, columns)) as new:
        _rename_like(new, old, columns)
        unlabelled = new.dataset(no_outcomes)
        fields = estimate_fields(labelled, unlabelled, settings, subgroups, features)
    if options.positive is not None:
        fields["units"] = old.units_of(options.positive)
    return Estimate(**fields)


def _new_options(options: Namespace, old: Scored) -> tuple[Namespace, list[str]]:
    """Return the flags for reading NEW, and those of the chosen columns that it has."""
    new = Namespace(**vars(options) | _WITHOUT_LABEL | {"file": options.new})
    with redirect_stderr(io.StringIO()), recorded_notes():  # they come when it is read
        titles = {*map(normalize_name, open_sheet(new, options.score).header)}
    for flag in "weight", "exposure":
        if normalize_name(getattr(new, flag) or "") not in titles:
            setattr(new, flag, None)
    new.text = [name for name in new.text if normalize_name(name) in titles]
    return new, [name for name in old.chosen if normalize_name(name) in titles]


def _rename_like(new: Scored, old: Scored, columns: list[str]) -> None:
    """Give the new columns the labelled file's titles, which may differ in case."""
    weight, exposure = new.weight and old.weight, new.exposure and old.exposure
    titles = [*filter(None, [weight, exposure]), *old.scores, *columns]
    new.frame = new.frame.rename(
        columns=dict(zip(new.find(*titles), titles, strict=True))
    )
    new.weight, new.exposure = weight, exposure
    new.predictions, new.chosen = old.predictions, columns


def _codings(old: Scored, columns: list[str]) -> dict[str, Coding]:
    """Return the labelled file's types and categories, to read the new one alike."""
    table, codings = Table(old.frame[columns]), {}
    for position, name in enumerate(columns):
        if column := table.column(position):
            counts = count_values(column, None)
            codings[name] = group_coding(name, counts, MAX_NAMED_CATEGORIES)
    return codings
