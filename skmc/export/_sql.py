"""Write a repair as one SQL SELECT.

The query takes the table's distinct combinations of scores and bins, predicts for them
in common table expressions with generated column names, and joins the result back. So
the table may have any other columns, and needs no key. Its columns never share a
SELECT with generated ones, so that the names of the two cannot clash.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlglot import exp, parse_one

from skmc._binning._encoder import MAX_IMPUTATIONS
from skmc.export._deployed import Deployed
from skmc.export._formula import Formula
from skmc.export._imputation import Imputations
from skmc.export._language import Term, combine
from skmc.export._sql_language import Sql
from skmc.export._sql_rates import write_rate_sql
from skmc.export._sql_values import SOURCE, quoted

# A step has several values for each input column, and PostgreSQL allows 1,664.
MAX_COLUMNS = 200
_NUMBERED, _ROW, _RESULT = "skmc_numbered", "skmc_row", "skmc_result"


def write_sql(deployed: Deployed, parts: Sequence[str], dialect: str, name: str) -> str:
    """Return the query. ``parts`` name the table, after any catalog and schema."""
    names = _output_names(deployed, name, dialect)
    identifiers = map(quoted, reversed(parts))
    table = exp.Table(**dict(zip(("this", "db", "catalog"), identifiers, strict=False)))
    sql = Sql(dialect, parts[-1])
    if deployed.is_rate_table and len(names) == 1:
        return write_rate_sql(deployed, sql, table, name)
    formula = Formula(sql, deployed)
    scores, bins = formula.inputs()
    cells, checks = scores + bins, sql.requirements

    columns, keys = sql.name_columns(cells)
    distinct = exp.Select(expressions=columns, distinct=exp.Distinct())
    sql.steps.add(distinct.from_(table.as_(SOURCE), copy=False))
    scores, bins = keys[: len(scores)], keys[len(scores) :]
    if needed := formula.requirements(scores, bins):
        sql.steps.add(
            exp.select("*").where(combine("And", needed).value[0], copy=False)
        )

    means = formula.start(scores, keys[0])
    if deployed.imputes:
        bins, weight = _expand_imputations(sql, deployed, bins)
        means = _sum_by_keys(
            sql, [m * weight for m in formula.corrected(means, bins)], keys
        )
    elif deployed.repair.chains[0]:
        means = formula.corrected(means, bins)
    results = sql.materialize(formula.finish(means))
    outputs = zip(results, names, strict=True)
    added = [exp.alias_(_result_column(term), quoted(title)) for term, title in outputs]

    same = [
        Term(sql, [exp.EQ(this=_result_column(key), expression=column.this)])
        for key, column in zip(keys, columns, strict=True)
    ]
    query = _join_to_table(sql, table, added, combine("And", same + checks).value[0])
    read = {term.value[0].name for term in keys + results}
    return str(sql.steps.attach_to(query, read, dialect).sql(dialect, copy=False))


def _output_names(deployed: Deployed, name: str, dialect: str) -> list[str]:
    """Return the names of the prediction columns: one, or one for each class.

    Raise ValueError if the repair reads too many columns, or if the dialect cannot tell
    two of the input and output names apart.
    """
    classes = deployed.repair.source.classes
    if classes is None or len(classes) == 2:
        names = [name]
    else:
        names = [f"{name}_{label}" for label in classes]
    if len(deployed.input_names) > MAX_COLUMNS:
        raise ValueError(
            f"The repair reads {len(deployed.input_names)} columns, and the limit for "
            f"SQL is {MAX_COLUMNS}. Fit on fewer features, or use to_onnx."
        )
    every = deployed.input_names + names
    # PostgreSQL cuts long names short, and the others ignore letter case.
    read = [
        n.encode()[:63] if dialect == "postgres" else n.encode().lower() for n in every
    ]
    commonest, count = Counter(read).most_common(1)[0]
    if count > 1:
        first, second, *_ = (
            n for n, r in zip(every, read, strict=True) if r == commonest
        )
        raise ValueError(
            f"{first!r} and {second!r} are one name in {dialect}. Rename a column, or "
            "give the prediction another name."
        )
    return names


def _expand_imputations(
    sql: Sql, deployed: Deployed, bins: list[Term]
) -> tuple[list[Term], Term]:
    """Add steps that repeat each row once for each of its imputations.

    Return the imputed bins of each column, and the weight of each repeated row.
    """
    imputations = Imputations(sql, deployed.repair.features, bins)
    (count,) = sql.materialize([imputations.count()])
    rows, n_choices = sql.steps.last, count.value[0].name
    # Two base-32 digits number the imputations, without a recursive query.
    digits = " UNION ALL ".join(f"SELECT {digit} AS digit" for digit in range(32))
    assert MAX_IMPUTATIONS == 32 * 32
    choice = "32 * high.digit + low.digit"
    # DuckDB would keep every step's repeated rows in memory. It need not, because it
    # computes each value once anyway. The other engines keep them on disk.
    sql.steps.stores = sql.dialect != "duckdb"
    sql.steps.add(
        parse_one(
            f"WITH digits AS MATERIALIZED ({digits}) "
            f"SELECT *, 0 AS choice FROM {rows} UNION ALL "
            f"SELECT own.*, {choice} FROM (SELECT * FROM {rows} WHERE {n_choices} > 1) "
            f"AS own CROSS JOIN digits AS high CROSS JOIN digits AS low "
            f"WHERE {choice} > 0 AND {choice} < {n_choices}"
        )
    )
    return imputations.chosen(Term(sql, [exp.column("choice")]))


def _sum_by_keys(sql: Sql, terms: list[Term], keys: list[Term]) -> list[Term]:
    """Add a step that sums ``terms`` grouped by ``keys``, and return the sums."""
    columns, sums = sql.name_columns(
        [Term(sql, [exp.Sum(this=t.value[0])]) for t in terms]
    )
    groups = [key.value[0] for key in keys]
    sql.steps.add(
        exp.Select(expressions=groups + columns).group_by(*groups, copy=False)
    )
    return sums


def _result_column(term: Term) -> Any:
    """Return a reference to a term's column in the joined table of predictions."""
    return exp.column(term.value[0].name, _RESULT)


def _join_to_table(sql: Sql, table: Any, added: list[Any], on: Any) -> Any:
    """Return the outer SELECT: the table left-joined to the last step.

    It keeps all of the table's columns, and appends the columns ``added``.
    """
    query = exp.select(f"{SOURCE}.*")
    source = table.as_(SOURCE)
    if sql.dialect == "duckdb":  # whose joins lose the order of the rows
        # In a struct, none of the table's columns can clash with the row's number.
        packed = exp.Anonymous(this="STRUCT_PACK", expressions=[exp.var("*COLUMNS(*)")])
        numbered = exp.select(packed.as_(SOURCE), f"ROW_NUMBER() OVER () AS {_ROW}")
        source = numbered.from_(table).subquery(_NUMBERED)
        query = query.order_by(f"{_NUMBERED}.{_ROW}")
    query = query.select(*added).from_(source)
    result = f"{sql.steps.last} AS {_RESULT}"
    return query.join(result, on=on, join_type="left", copy=False)
