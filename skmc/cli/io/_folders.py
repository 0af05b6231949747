"""Read all the Parquet files under a folder as one table, keeping their dtypes."""

import itertools
import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow import dataset

from skmc._utils._messages import short_list
from skmc._utils._names import normalize_name
from skmc.cli.io._messages import note

_PARTITION_BYTES = 256 * 2**20
_TABLE_ENDINGS = {
    ".csv",
    ".tsv",
    ".gz",
    ".xlsx",
    ".orc",
    ".avro",
    ".parquet",
    ".pq",
    ".xls",
    ".jsonl",
    ".feather",
    ".zip",
    "",
}
_DOCUMENTS = {"readme", "license", "licence", "notice", "manifest"}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def open_dataset(folder: Path) -> Any:
    """Return a pyarrow dataset, whose schema has the columns of every file."""
    folder = folder.resolve()
    paths = _parquet_files(folder)
    keys = _key_schema([path.relative_to(folder) for path in paths])
    files = [str(path) for path in paths]
    schemas = [f.physical_schema for f in dataset.dataset(files).get_fragments()]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    _check_columns(paths, schemas, schema.names)
    keys = pa.schema(
        schema.field(k.name) if k.name in schema.names else k for k in keys
    )
    return dataset.dataset(
        files,
        pa.unify_schemas([schema, keys]).remove_metadata(),
        partitioning=dataset.partitioning(keys, flavor="hive"),
        partition_base_dir=str(folder),
    )


def _check_columns(paths: list[Path], schemas: list[Any], names: list[str]) -> None:
    """Note a file that lacks columns, and refuse one that spells them differently."""
    noted = False
    for path, own in zip(paths, schemas, strict=True):
        lacking = sorted({*names} - {*own.names})
        spelled = {normalize_name(name): name for name in own.names} if lacking else {}
        for name in lacking:
            if other := spelled.get(normalize_name(name)):
                raise ValueError(
                    f"{path.name} has {other!r} where other files have {name!r}. Give "
                    "the column one name in all files"
                )
        if lacking and not noted:
            noted = True
            found = short_list(lacking)
            note(f"{path.name} lacks {found}, so its rows have no value there.")


def _delta_files(folder: Path) -> list[Path]:
    """List the files that hold a Delta table's current rows, by replaying its log.

    The other files hold rows that were deleted or updated. Raises ValueError if the log
    is not whole, or needs a reader that knows more than which files were added.
    """
    logs = sorted((folder / "_delta_log").glob(f"{'[0-9]' * 20}.json"))
    is_plain = bool(logs) and [int(log.stem) for log in logs] == [*range(len(logs))]
    current: set[str] = set()
    for log in logs:
        lines = filter(str.strip, log.read_text("utf-8").splitlines())
        for action in map(json.loads, lines):
            is_plain &= action.get("protocol", {}).get("minReaderVersion", 1) == 1
            if "add" in action:
                current.add(action["add"]["path"])
            elif "remove" in action:
                current.discard(action["remove"]["path"])
    if not is_plain:
        raise ValueError(
            "it is a Delta table whose current rows only a Delta reader can tell. "
            "Export them, as with deltalake.DeltaTable(path).to_pyarrow_table()"
        )
    if not current:
        raise ValueError("it is a Delta table without rows")
    note("This is a Delta table. Its latest version was read.")
    return [folder / unquote(path) for path in sorted(current)]


def _parquet_files(folder: Path) -> list[Path]:
    """List the files under a folder that start with Parquet's signature.

    Names that start with "_" or "." hold metadata, and are skipped. Any other file is
    an error if it may hold rows, and is else reported as left out.
    """
    if (folder / "_delta_log").is_dir():
        return _delta_files(folder)
    if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        raise ValueError(
            "it is a Hudi or Iceberg table, whose files also hold deleted rows. Export "
            "its current rows"
        )
    parquet_files, others = [], []
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        parts = path.relative_to(folder).parts
        if not any(part[0] in "_." and "=" not in part for part in parts):
            with path.open("rb") as file:
                start = file.read(4)
            if start == b"PAR1":
                parquet_files.append(path)
            elif start or path.suffix:  # an empty file with no ending is a marker
                others.append(path)
    if damaged := [path.name for path in others if path.suffix == ".parquet"]:
        raise ValueError(f"{short_list(damaged)} is damaged")
    if not parquet_files:
        raise ValueError("it holds none")
    tables = [
        path.name
        for path in others
        if path.suffix.lower() in _TABLE_ENDINGS and path.name.lower() not in _DOCUMENTS
    ]
    if tables:
        raise ValueError(
            f"{short_list(tables)} may hold rows, but is not Parquet. Convert it, or "
            "start its name with _ to leave it out"
        )
    if others:
        names = short_list([path.name for path in others])
        note(f"Left out, since they are not Parquet: {names}.")
    return parquet_files


def _key_schema(paths: list[Path]) -> Any:
    """Return the pyarrow schema of the Hive keys in paths, such as year=2024.

    A key is int64 if all its values are plain integers, and else a string, so that
    branch=007 keeps its zeros.
    """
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
    """Tell whether text is an integer that survives a round trip through int64."""
    return text.removeprefix("-").isdecimal() and text == str(int(text[:18]))


def split_into_partitions(files: Any) -> list[Any]:
    """Split a pyarrow dataset between row groups, into fragments of about 256 MB."""
    partitions = []
    for file in files.get_fragments():
        ends = itertools.accumulate(group.total_byte_size for group in file.row_groups)
        runs: dict[int, list[int]] = {}
        for number, end in enumerate(ends):
            runs.setdefault(end // _PARTITION_BYTES, []).append(number)
        if len(runs) > 1:
            partitions += [file.subset(row_group_ids=ids) for ids in runs.values()]
        else:
            partitions.append(file)
    return partitions


def read_partition(
    part: Any, schema: Any, keep_arrow_dtypes: bool, columns: Any = None
) -> Any:
    """Read a pyarrow fragment as a DataFrame; an empty one if ``part`` is None.

    Integer columns keep their Arrow dtype, so that nulls do not make them floats. With
    ``keep_arrow_dtypes``, all columns do.
    """

    def arrow_dtype(kind: Any) -> Any:
        return (
            pd.ArrowDtype(kind)
            if keep_arrow_dtypes or pa.types.is_integer(kind)
            else None
        )

    if part is None:
        table = schema.empty_table()
    else:
        table = part.to_table(schema=schema, columns=columns and list(columns))
    return table.to_pandas(types_mapper=arrow_dtype, date_as_object=False)
