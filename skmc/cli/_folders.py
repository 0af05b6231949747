"""Read a folder of Parquet files through Dask. Its types are taken as they are."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from skmc.cli._labels import MAX_CLASSES, label_meanings, order_scores, unknown_labels
from skmc.cli._messages import needs, note, on_terminal
from skmc.cli._opening import kind_of, reading
from skmc.cli._scored import Roles, Scored, read_scored
from skmc.cli._sheets import Sheet, check_width, tidy


@contextmanager
def opened_folder(options: Namespace) -> Iterator[tuple[Any, Sheet]]:
    """Connect to the scheduler, if there is one, and yield the lazy frame."""
    if given := [
        flag for flag in ("decimal", "missing", "text") if getattr(options, flag, None)
    ]:
        raise ValueError(
            f"--{given[0]} does not apply to a folder, whose types are taken as they "
            "are. Leave it out."
        )
    with needs("dask", "A folder of Parquet files"):
        import dask.dataframe
        from dask.diagnostics import ProgressBar
        from distributed import Client, KilledWorker

    local = ProgressBar(minimum=2, out=sys.stderr) if on_terminal() else nullcontext()
    with Client(options.scheduler) if options.scheduler else local:
        with reading(options.file, "a folder of Parquet files"):
            frame = dask.dataframe.read_parquet(options.file.resolve(), index=False)
        check_width(len(frame.columns))
        try:
            yield frame, Sheet(list(frame.columns), iter(()))
        except KilledWorker as error:
            raise MemoryError(
                "Dask's workers kept dying. Give them more memory, or smaller files. "
                f"{error}"
            ) from None


@contextmanager
def opened_scores(options: Namespace, chosen: Sequence[str] | None) -> Iterator[Scored]:
    """Yield the rows of FILE: in memory, or on Dask if it is a folder."""
    if kind_of(options) != "folder":
        scored = read_scored(options, chosen)
        with scored.naming_places():
            yield scored
        return
    with opened_folder(options) as (frame, sheet):
        roles = Roles.of(sheet, options, chosen)
        frame = frame.rename(columns={title: tidy(title) for title in sheet.header})
        roles.leave_out_ids(dict(frame[roles.chosen].head(20_000).items()))
        frame = frame[
            list(dict.fromkeys(roles.needed + roles.chosen + roles.repair_groups))
        ]
        if n_lacking := int(frame[roles.needed].isna().any(axis=1).sum().compute()):
            found = f"{n_lacking:,} row(s) lack a label, score, weight or id"
            if not options.skip_missing:
                raise ValueError(
                    f"{found}. Fill them in, or leave them out with --skip-missing."
                )
            note(f"{found}. They were left out.")
            frame = frame.dropna(subset=roles.needed)
        yield Scored(_with_labels(frame, roles, options), roles)


def _with_labels(frame: Any, roles: Roles, options: Namespace) -> Any:
    labels = frame[roles.label]
    if (
        len(roles.scores) == 1
        and options.positive is None
        and labels.dtype.kind in "iuf"
    ):
        return frame
    found = labels.unique().compute().tolist()
    if len(roles.scores) > 1:
        roles.scores = order_scores(found, roles.scores)
        return frame
    meanings = label_meanings(found, roles.label, options.positive)
    if meanings is None or len(found) > MAX_CLASSES:
        raise unknown_labels(roles.label, found)
    return frame.assign(
        **{roles.label: labels.astype(object).map(meanings, meta=(roles.label, float))}
    )
