"""``skmc export``: write a saved repair as SQL, ONNX or a CSV table."""

import itertools
import sys
from argparse import Namespace
from typing import Any

from skmc import export
from skmc._binning._coding import CategoryCoding
from skmc._utils._files import atomic_write, check_output
from skmc._utils._messages import short_list
from skmc.cli.io._messages import note
from skmc.cli.io._spreadsheet import text_cell
from skmc.persistence._command_settings import settings_of
from skmc.persistence._files import load_unattached
from skmc.persistence._networks import network_task

_FLAGS_OF = {
    "sql": ("table", "dialect", "name", "score_name"),
    "onnx": ("score_name",),
    "table": (),
}


def run(options: Namespace) -> int:
    """Run ``skmc export``, and return the exit code."""
    given = {n: v for n in _FLAGS_OF["sql"] if (v := getattr(options, n)) is not None}
    if idle := [name for name in given if name not in _FLAGS_OF[options.to]]:
        flag = idle[0].replace("_", "-")
        raise ValueError(
            f"--{flag} has no effect with --to {options.to}. Leave it out."
        )
    if options.output is not None:
        check_output(options.output, options.model)
    elif options.to == "onnx":
        raise ValueError("An ONNX model is not text. Name its file with -o.")
    model, wraps = load_unattached(options.model)
    if wraps is not None:  # an export takes its score as an input, and never calls it
        model.estimator = wraps["name"]
    if network_task(model) and options.to != "onnx":
        raise ValueError(f"{options.model} holds a network, which needs --to onnx.")
    content = _exported(model, options, given)
    if not network_task(model):
        _note_stricter_reading(model)
    if options.output is None:
        sys.stdout.write(content.decode())
        return 0
    with atomic_write(options.output) as file:
        file.write(content)
    note(f"Wrote {options.output}.")
    return 0


def _note_stricter_reading(model: Any) -> None:
    """Say where the export reads values more strictly than `skmc apply` does."""
    if markers := settings_of(model).markers:
        note(
            f"fit read {short_list(markers)} as missing. The export does not: make "
            "such values NULL or NaN first."
        )
    codings = model._repair.columns().values()
    categories = (c.categories for c in codings if isinstance(c, CategoryCoding))
    if any(isinstance(category, str) for category in itertools.chain(*categories)):
        note(
            "The export matches text exactly, where skmc apply forgives spaces and "
            "letter case. Any other spelling gets an average correction."
        )


def _exported(model: Any, options: Namespace, given: dict[str, Any]) -> bytes:
    """Return the bytes of the export in the format of --to.

    ``given`` holds the flags to pass on to the export function.
    """
    if options.to == "onnx":
        return bytes(export.to_onnx(model, **given).SerializeToString())
    if options.to == "sql":
        if "table" not in given:
            note('The query reads the table "scores". --table names another.')
        return f"{export.to_sql(model, **{'table': 'scores'} | given)}\n".encode()
    if options.output and options.output.suffix.lower() in (".xlsx", ".parquet"):
        raise ValueError("The table is written as CSV. End the file's name in .csv.")
    table = export.to_table(model)
    for name in table.columns.intersection(["class", "column", "condition"]):
        table[name] = table[name].map(text_cell)
    # Without the mark at the start, Excel garbles ≤ and accents.
    encoding = "utf-8-sig" if options.output else "utf-8"
    return bytes(table.to_csv(index=False).encode(encoding))
