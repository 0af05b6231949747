"""The SQL export language: sqlglot expressions in common table expressions."""

from functools import reduce
from typing import Any

import numpy as np
from sqlglot import exp

from skmc._binning._coding import CategoryCoding
from skmc.export._language import (
    Forest,
    Language,
    Term,
    Tree,
    TreeSplit,
    combine,
    width_of,
)
from skmc.export._sql_categories import category_bin
from skmc.export._sql_steps import Steps
from skmc.export._sql_values import (
    POSTGRES_DIGITS,
    exact_literal,
    fill_template,
    literal,
    nan_as_null,
    source_column,
)

_TERMS_PER_BRACKET = 32
_BINARY = {
    "Add": exp.Add,
    "Sub": exp.Sub,
    "Mul": exp.Mul,
    "Div": exp.Div,
    "And": exp.And,
    "LessOrEqual": exp.LTE,
    "GreaterOrEqual": exp.GTE,
}
_FUNCTIONS = {"Exp": "EXP", "Log": "LN", "Floor": "FLOOR"}
_SECONDS = {
    "duckdb": "EPOCH_US(x) / 1e6",  # EPOCH would give 12 months 365¼ days
    "postgres": "EXTRACT(EPOCH FROM x)",
    "sqlite": "STRFTIME('%s', x) + (STRFTIME('%f', x) - STRFTIME('%S', x))",
}

# EPOCH gives a year 365¼ days, and psycopg gives it 365.
_POSTGRES_DURATION = "EXTRACT(EPOCH FROM x) - 21600 * EXTRACT(YEAR FROM x)"


class Sql(Language):
    """Builds a query as a sequence of steps, which are common table expressions.

    Each step reads the one before it. A term's value is a list of sqlglot expressions,
    one for each unit of its width.
    """

    def __init__(self, dialect: str, table: str) -> None:
        self.dialect = dialect
        self.steps = Steps(table)
        if dialect == "postgres":  # where one overflow ends the whole query
            self.largest_score = 1e250
        # Conditions that a row of the user's table must meet to get a prediction.
        self.requirements: list[Term] = []
        self._n_names = 0
        more = ("MAX", "MIN") if dialect == "sqlite" else ("GREATEST", "LEAST")
        self._functions = _FUNCTIONS | dict(zip(("Max", "Min"), more, strict=True))

    def number(self, name: str, kind: str = "number") -> Term:
        column = source_column(name)
        if kind == "duration" and self.dialect == "sqlite":
            raise ValueError(
                f"Column {name!r} holds durations, for which SQLite has no type. Fit "
                "on it as a number of days or seconds."
            )
        template = _SECONDS[self.dialect] if kind in ("date", "duration") else "x"
        if self.dialect == "postgres" and kind == "duration":
            template = _POSTGRES_DURATION
        elif self.dialect == "postgres" and kind == "binary":
            template = POSTGRES_DIGITS
        double = exp.cast(fill_template(template, column, self.dialect), "double")
        # It is repeated for each bin edge, so it is turned into text just once.
        value = exp.Var(this=double.sql(self.dialect))
        if self.dialect != "sqlite":
            return Term(self, [value])
        # SQLite would take any text for the number 0, and any number for a date.
        is_readable = "TYPEOF(x) IN ('integer', 'real')"
        if kind == "date":
            is_readable = "TYPEOF(x) = 'text' AND NOT JULIANDAY(x) IS NULL"
        check = fill_template(f"(x IS NULL OR {is_readable})", column, self.dialect)
        self.requirements.append(Term(self, [check]))
        return Term(self, [value])

    def score(self, name: str) -> Term:
        score = self.number(name)
        if self.dialect != "postgres":
            return score
        # A product that underflows to 0 would end the whole query.
        template = "CASE WHEN ABS(x) < 1e-300 THEN 0 ELSE x END"
        return Term(self, [fill_template(template, score.value[0], self.dialect)])

    def category(self, name: str, coding: CategoryCoding) -> Term:
        return Term(self, [category_bin(source_column(name), coding, self.dialect)])

    def constant(self, number: float) -> Any:
        """Return a number as a literal of this dialect."""
        return literal(number, self.dialect)

    def apply(self, operator: str, *operands: Any) -> Term:
        width = width_of(operands)
        chains = zip(*(self._broadcast(each, width) for each in operands), strict=True)
        return Term(
            self, [self._apply_to_chain(operator, *each) for each in chains], width
        )

    def _broadcast(self, operand: Any, width: int) -> list[Any]:
        """Return ``width`` SQL expressions for a term, a number or an array."""
        if isinstance(operand, Term):
            return operand.value * (width // operand.width)
        return [*map(self.constant, np.broadcast_to(operand, width).tolist())]

    def _apply_to_chain(self, operator: str, first: Any, *rest: Any) -> Any:
        """Return the SQL for an operator, named as in ONNX, on single expressions."""
        if operator == "Where":
            return exp.Case(ifs=[exp.If(this=first, true=rest[0])], default=rest[1])
        if operator in _BINARY:
            return exp.Paren(this=_BINARY[operator](this=first, expression=rest[0]))
        return exp.Anonymous(this=self._functions[operator], expressions=[first, *rest])

    def sum_forests(self, forests: list[list[Forest]], like: Term) -> list[Term]:
        def total(forest: Forest, chain: int) -> Any:
            return _sum([self._case(tree, chain) for tree in forest or [0.0]])

        return [
            Term(self, [total(forest, k) for k, forest in enumerate(own)], len(own))
            for own in forests
        ]

    def _case(self, tree: Tree, chain: int) -> Any:
        """Return a decision tree as a CASE expression, nested as little as possible."""
        ifs = []
        while isinstance(tree, TreeSplit):
            test, nested, tree = self._test(tree, chain), tree.yes, tree.no
            if _nesting(nested) > _nesting(tree):
                test, nested, tree = exp.Not(this=test), tree, nested
            ifs.append(exp.If(this=test, true=self._case(nested, chain)))
        leaf = self.constant(tree)
        return exp.Case(ifs=ifs, default=leaf) if ifs else leaf

    def _test(self, split: TreeSplit, chain: int) -> Any:
        """Return the SQL condition under which a split takes its ``yes`` branch."""
        value = split.term.value[chain % split.term.width]
        if split.test == "below":
            return exp.LT(
                this=value, expression=exact_literal(split.operand, self.dialect)
            )
        if split.test == "among":
            return exp.In(this=value, expressions=[*map(self.constant, split.operand)])
        value = nan_as_null(value, self.dialect)
        return exp.Paren(this=exp.Not(this=exp.Is(this=value, expression=exp.null())))

    def mean(self, term: Term) -> Term:
        total = combine("Add", [Term(self, [each]) for each in term.value])
        return total / term.width if term.width > 1 else total

    def materialize(self, terms: list[Term]) -> list[Term]:
        if all(isinstance(each, exp.Column) for term in terms for each in term.value):
            return terms
        columns, kept = self.name_columns(terms)
        self.steps.add(exp.Select(expressions=[exp.Star(), *columns]))
        return kept

    def name_columns(self, terms: list[Term]) -> tuple[list[Any], list[Term]]:
        """Give terms new column names, for use in a SELECT.

        Return the aliased expressions, and terms that refer to them in later steps.
        """
        columns, kept = [], []
        for term in terms:
            names = [f"v{self._n_names + k}" for k in range(term.width)]
            self._n_names += term.width
            for value, name in zip(term.value, names, strict=True):
                double = exp.Cast(this=value, to=exp.DataType.build("double"))
                columns.append(exp.Alias(this=double, alias=exp.to_identifier(name)))
            kept.append(Term(self, [*map(exp.column, names)], term.width))
        return columns, kept


def _sum(terms: list[Any]) -> Any:
    """Return the SQL sum of expressions, bracketed in groups of up to 32.

    SQLite limits both the depth of an expression and the nesting of its brackets.
    """
    runs = [
        exp.Paren(this=reduce(lambda a, b: exp.Add(this=a, expression=b), run))
        for run in (
            terms[at : at + _TERMS_PER_BRACKET]
            for at in range(0, len(terms), _TERMS_PER_BRACKET)
        )
    ]
    return runs[0] if len(runs) == 1 else _sum(runs)


def _nesting(tree: Tree) -> int:
    """Return the depth of nested CASE expressions that a decision tree needs.

    The deeper branch of each split continues the same CASE, and the other one nests.
    """
    if not isinstance(tree, TreeSplit):
        return 0
    low, high = sorted([_nesting(tree.yes), _nesting(tree.no)])
    return max(low + 1, high)
