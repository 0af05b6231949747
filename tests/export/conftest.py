import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import psycopg
import pytest
from psycopg import sql

from skmc.export import to_sql

_TYPES = {"f": "float8", "i": "int8", "b": "bool", "M": "timestamp", "m": "interval"}


@pytest.fixture(scope="session")
def postgres():
    """Start a server of our own, which listens on a socket in its folder alone."""
    debian = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *debian]))
    if initdb is None:
        pytest.fail("Install PostgreSQL, as with: apt-get install postgresql")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *flags):
            command = [Path(initdb).resolve().with_name(program), "-D", folder, *flags]
            subprocess.run(command, check=True, user=user, cwd=folder)

        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "skmc", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-k {folder} -h ''")
        yield {"host": folder, "user": "skmc", "dbname": "postgres"}
        run("pg_ctl", "stop", "-m", "immediate")


def in_duckdb(query, X, table):
    with duckdb.connect() as database:
        database.register(table, X)
        return database.sql(query).df()


def in_sqlite(query, X, table):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql(table, database, index=False)
        return pd.read_sql(query, database)


def in_postgres(query, X, table, address):
    kinds = [
        getattr(dtype, "categories", pd.Index([], dtype)).dtype.kind
        for dtype in X.dtypes
    ]
    columns = sql.SQL(", ").join(
        sql.SQL("{} " + _TYPES.get(kind, "text")).format(sql.Identifier(name))
        for name, kind in zip(X, kinds, strict=True)
    )
    name = sql.Identifier(table)
    with psycopg.connect(**address) as database, database.cursor() as cursor:
        cursor.execute(sql.SQL("CREATE TEMP TABLE {} ({})").format(name, columns))
        with cursor.copy(sql.SQL("COPY {} FROM STDIN").format(name)) as copy:
            for row in X.astype(object).where(X.notna(), None).to_numpy():
                copy.write_row(row)
        cursor.execute("SET jit = off")
        rows = cursor.execute(query).fetchall()
        return pd.DataFrame(rows, columns=[each.name for each in cursor.description])


@pytest.fixture(
    params=["duckdb", "sqlite", pytest.param("postgres", marks=pytest.mark.slow)]
)
def engine(request):
    """Export a repair, run it on a table of X, and return the new columns."""
    dialect = request.param
    address = [request.getfixturevalue("postgres")] if dialect == "postgres" else []
    execute = {"duckdb": in_duckdb, "sqlite": in_sqlite, "postgres": in_postgres}[
        dialect
    ]

    def run(model, X, table="my rows", **options):
        query = to_sql(model, table, dialect=dialect, **options)
        rows = execute(query, X.assign(row=range(len(X))), table, *address)
        assert list(rows)[: X.shape[1] + 1] == [*X, "row"]
        assert dialect == "postgres" or rows.row.is_monotonic_increasing
        return rows.sort_values("row").iloc[:, X.shape[1] + 1 :].astype(float)

    run.dialect = dialect
    return run
