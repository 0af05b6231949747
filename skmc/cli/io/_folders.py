"""Read all the Parquet files under a folder as one table, with their own types."""

import itertools
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow import dataset

from skmc._utils._messages import short_list
from skmc.cli.io._messages import doubt, note

_PART_BYTES = 256 * 2**20
_TABLE_ENDINGS = {
    ".csv",
    ".tsv",
    ".gz",
    ".xlsx",
    ".orc",
    ".avro",
    ".parquet",
    ".pq",
    "",
}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def open_dataset(folder: Path) -> Any:
    """Return a pyarrow dataset, whose schema has the columns of every file."""
    folder = folder.resolve()
    paths = _parquet_files(folder)
    keys = _key_schema([path.relative_to(folder) for path in paths])
    files = [str(path) for path in paths]
    schemas = [f.physical_schema for f in dataset.dataset(files).get_fragments()]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    for path, own in zip(paths, schemas, strict=True):
        if lacking := sorted({*schema.names} - {*own.names}):
            doubt(
                f"{path.name} lacks {short_list(lacking)}, so its rows have no value there."
            )
            break
    keys = pa.schema(
        schema.field(k.name) if k.name in schema.names else k for k in keys
    )
    return dataset.dataset(
        files,
        pa.unify_schemas([schema, keys]).remove_metadata(),
        partitioning=dataset.partitioning(keys, flavor="hive"),
        partition_base_dir=str(folder),
    )


def _parquet_files(folder: Path) -> list[Path]:
    """Tell the files by what they hold. Writers keep their own notes under _ and ."""
    if (folder / "_delta_log").is_dir():
        doubt("This is a Delta table, whose files also hold deleted rows. Export it.")
    found: dict[bool, list[Path]] = {True: [], False: []}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        parts = path.relative_to(folder).parts
        if not any(part[0] in "_." and "=" not in part for part in parts):
            with path.open("rb") as file:
                start = file.read(4)
            found[start == b"PAR1"] += [path] if start or path.suffix else []
    if damaged := [path.name for path in found[False] if path.suffix == ".parquet"]:
        raise ValueError(f"{short_list(damaged)} is damaged")
    if not found[True]:
        raise ValueError("it holds none")
    if others := found[False]:
        may_hold_rows = any(path.suffix.lower() in _TABLE_ENDINGS for path in others)
        tell = doubt if may_hold_rows else note
        tell(
            f"Left out, since they are not Parquet: {short_list([p.name for p in others])}."
        )
    return found[True]


def _key_schema(paths: list[Path]) -> Any:
    """Type the keys in folder names such as year=2024. branch=007 stays text."""
    values: dict[str, set[str]] = {}
    for part in itertools.chain(*(path.parts[:-1] for path in paths)):
        key, is_pair, value = part.partition("=")
        if is_pair:
            values.setdefault(unquote(key), set()).update({value} - {_NO_VALUE})
    return pa.schema(
        (key, pa.int64() if all(map(_is_whole, own)) else pa.string())
        for key, own in values.items()
    )


def _is_whole(text: str) -> bool:
    return text.removeprefix("-").isdecimal() and text == str(int(text[:18]))


def parts_of(files: Any) -> list[Any]:
    """Cut the files, between row groups, into parts that a worker can hold."""
    parts = []
    for file in files.get_fragments():
        sizes = itertools.accumulate(group.total_byte_size for group in file.row_groups)
        runs = itertools.groupby(enumerate(sizes), lambda each: each[1] // _PART_BYTES)
        ids = [[number for number, _ in run] for _, run in runs]
        parts += [file.subset(row_group_ids=own) for own in ids] if ids[1:] else [file]
    return parts


def read_part(part: Any, schema: Any, is_copied: bool, columns: Any = None) -> Any:
    """Read a part. Whole numbers, and all that is to be copied, keep their type."""

    def kept(kind: Any) -> Any:
        return pd.ArrowDtype(kind) if is_copied or pa.types.is_integer(kind) else None

    if part is None:
        table = schema.empty_table()
    else:
        table = part.to_table(schema=schema, columns=columns and list(columns))
    return table.to_pandas(types_mapper=kept, date_as_object=False)
