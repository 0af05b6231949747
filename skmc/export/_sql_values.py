"""Write names, numbers and small expressions so that each SQL engine reads them."""

from typing import Any

import numpy as np
from sqlglot import exp, parse_one

SOURCE = "skmc_source"
# PostgreSQL casts no boolean to a double, but text of any number. CONCAT writes a
# boolean as t or f.
POSTGRES_DIGITS = (
    "CASE CONCAT(x) WHEN 't' THEN '1' WHEN 'f' THEN '0' ELSE CAST(x AS TEXT) END"
)


def quoted(name: str) -> Any:
    """Return a name as a quoted SQL identifier. Refuse an empty name, or a NUL."""
    if "\0" in name or not name:
        raise ValueError(f"{name!r} cannot be a name in SQL. Rename it.")
    return exp.Identifier(this=name, quoted=True)


def source_column(name: str) -> Any:
    """Return a reference to a column of the user's table."""
    # Without the table's name, SQLite would read a misspelt column as a string.
    return exp.Column(this=quoted(name), table=exp.to_identifier(SOURCE))


def fill_template(template: str, value: Any, dialect: str) -> Any:
    """Parse a SQL template, and substitute ``value`` for each column named x."""
    return parse_one(template, dialect).transform(
        lambda node: value.copy() if node == exp.column("x") else node
    )


def nan_as_null(number: Any, dialect: str) -> Any:
    """Return an expression that is NULL where ``number`` is NaN, which SQLite lacks."""
    if dialect == "sqlite":
        return number
    return exp.Nullif(this=number, expression=literal(np.nan, dialect))


def literal(number: float, dialect: str) -> Any:
    """Return a literal that every engine reads as a double, or a small integer."""
    if float(number).is_integer() and abs(number) < 2**15:
        return exp.Literal.number(int(number))
    if np.isnan(number):
        return parse_one("CAST('NaN' AS DOUBLE)")
    if np.isinf(number):
        text = "9e999" if dialect == "sqlite" else "CAST('inf' AS DOUBLE)"
        sign = "-" if number < 0 else ""
        return parse_one(f"({sign}{text})")
    digits = np.format_float_scientific(number, trim="-", exp_digits=1)
    decimal = exp.Literal(this=digits, is_string=False)
    return exp.cast(decimal, "double") if dialect == "postgres" else decimal


def exact_literal(number: float, dialect: str) -> Any:
    """Return a literal that the engine reads as exactly this double.

    SQLite may misread the last decimal digit, so it gets an integer over a power of 2.
    """
    if dialect != "sqlite" or not abs(number) < 2**63:
        return literal(number, dialect)
    above, below = float(number).as_integer_ratio()
    if below == 1:
        return exp.Literal.number(above)
    if below >= 2**1024:
        return literal(number, dialect)
    # SQLite compares each constant with all earlier ones, which takes quadratic time,
    # unless the constant calls a function.
    arguments = [exp.Literal.number(2), exp.Literal.number(below.bit_length() - 1)]
    power = exp.Anonymous(this="POW", expressions=arguments)
    return exp.Div(this=exp.Literal.number(above), expression=power, typed=True)
