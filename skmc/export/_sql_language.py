"""The SQL export language: sqlglot expressions in common table expressions."""

from functools import reduce
from typing import Any

import numpy as np
from sqlglot import exp, parse_one

from skmc._binning._coding import CategoryCoding
from skmc._frames._columns import LARGEST_EXACT
from skmc._utils._messages import short_list
from skmc.export._deployed import category_bins, spellings
from skmc.export._language import (
    Forest,
    Language,
    Term,
    Tree,
    TreeSplit,
    combine,
    width_of,
)

SOURCE = "skmc_source"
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


class Sql(Language):
    """Builds a query as a sequence of steps, which are common table expressions.

    Each step reads the one before it. A term's value is a list of sqlglot expressions,
    one for each unit of its width.
    """

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self.steps: list[exp.CTE] = []
        # Conditions that a row of the user's table must meet to get a prediction.
        self.requirements: list[Term] = []
        self._n_names = 0
        more = ("MAX", "MIN") if dialect == "sqlite" else ("GREATEST", "LEAST")
        self._functions = _FUNCTIONS | dict(zip(("Max", "Min"), more, strict=True))

    def number(self, name: str, kind: str = "number") -> Term:
        column = _source_column(name)
        if kind == "duration" and self.dialect == "sqlite":
            raise ValueError(
                f"Column {name!r} holds durations, for which SQLite has no type. Fit "
                "on it as a number of days or seconds."
            )
        value = (
            column
            if kind == "number"
            else self._fill_template(_SECONDS[self.dialect], column)
        )
        if self.dialect != "sqlite":
            read = (
                "NULLIF(CAST(x AS DOUBLE PRECISION), CAST('NaN' AS DOUBLE PRECISION))"
            )
            return Term(self, [self._fill_template(read, value)])
        # SQLite would take any text for the number 0, and any number for a date.
        is_readable = "TYPEOF(x) IN ('integer', 'real')"
        if kind == "date":
            is_readable = "TYPEOF(x) = 'text' AND NOT JULIANDAY(x) IS NULL"
        check = self._fill_template(f"(x IS NULL OR {is_readable})", column)
        self.requirements.append(Term(self, [check]))
        return Term(self, [exp.cast(value, "double")])

    def category(self, name: str, coding: CategoryCoding) -> Term:
        bins, missing, other = category_bins(coding)
        value = self._category_column(name, [*bins])
        members: dict[int, list[Any]] = {}
        for category, code in bins.items():
            # In SQLite, any column may hold a number as text.
            texts = (
                dict.fromkeys(spellings(category)) if self.dialect == "sqlite" else ()
            )
            members.setdefault(code, []).extend(
                map(self._category_literal, [category, *texts])
            )
        cases = [(value.is_(exp.null()), missing)]
        cases += [(exp.In(this=value, expressions=v), k) for k, v in members.items()]
        ifs = [exp.If(this=test, true=self.constant(code)) for test, code in cases]
        return Term(self, [exp.Case(ifs=ifs, default=self.constant(other))])

    def _category_column(self, name: str, categories: list[Any]) -> Any:
        """Return a source column, cast so that it can be compared with categories.

        Raise ValueError if no SQL type can hold all of the categories.
        """
        texts = [category for category in categories if isinstance(category, str)]
        if any("\0" in text for text in texts) or 0 < len(texts) < len(categories):
            raise ValueError(
                f"Column {name!r} has categories that no SQL column holds: text among "
                f"numbers, or a NUL character. They are {short_list(categories)}."
            )
        if texts:
            return exp.cast(_source_column(name), "text")
        largest = max((abs(x) for x in categories if isinstance(x, int)), default=0)
        if largest >= 2**63:
            raise ValueError(f"Column {name!r} has codes past 2⁶³. Fit on it as text.")
        if largest >= LARGEST_EXACT or self.dialect == "sqlite":
            return _source_column(name)
        if all(isinstance(category, bool) for category in categories):
            return exp.cast(_source_column(name), "int")
        return self.number(name).value[0]

    def _category_literal(self, category: Any) -> Any:
        """Return a category as a SQL literal: a string, an integer or a float."""
        if isinstance(category, str):
            return exp.Literal.string(category)
        is_whole = isinstance(category, int)
        return (
            exp.Literal.number(int(category))
            if is_whole
            else self._exact_literal(category)
        )

    def constant(self, number: float) -> Any:
        """Return a literal that every engine reads as a double, or a small integer."""
        if float(number).is_integer() and abs(number) < 2**15:
            return exp.Literal.number(int(number))
        if np.isinf(number):
            text = "9e999" if self.dialect == "sqlite" else "CAST('inf' AS DOUBLE)"
            sign = "-" if number < 0 else ""
            return parse_one(f"({sign}{text})")
        digits = np.format_float_scientific(number, trim="-", exp_digits=1)
        literal = exp.Literal(this=digits, is_string=False)
        return exp.cast(literal, "double") if self.dialect == "postgres" else literal

    def _exact_literal(self, number: float) -> Any:
        """Return a literal that the engine reads as exactly this double.

        SQLite may misread the last decimal digit, so it gets a ratio of integers.
        """
        if self.dialect == "sqlite" and abs(number) < 2**63:
            above, below = float(number).as_integer_ratio()
            if below == 1:
                return exp.Literal.number(above)
            if below < 2**124:
                first = min(below, 2**62)
                rest = f" / {below // first}" if below > first else ""
                return parse_one(f"(1.0 * {above} / {first}{rest})", "sqlite")
        return self.constant(number)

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
            return exp.LT(this=value, expression=self._exact_literal(split.operand))
        if split.test == "among":
            return exp.In(this=value, expressions=[*map(self.constant, split.operand)])
        return exp.Paren(this=exp.Not(this=exp.Is(this=value, expression=exp.null())))

    def mean(self, term: Term) -> Term:
        total = combine("Add", [Term(self, [each]) for each in term.value])
        return total / term.width if term.width > 1 else total

    def materialize(self, terms: list[Term]) -> list[Term]:
        if all(isinstance(each, exp.Column) for term in terms for each in term.value):
            return terms
        columns, kept = self.name_columns(terms)
        self.add_step(exp.Select(expressions=[exp.Star(), *columns]))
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

    @property
    def last_step(self) -> str:
        """The name of the latest common table expression."""
        return f"skmc_step_{len(self.steps)}"

    def add_step(self, query: Any) -> None:
        """Append a query as a step. With no FROM clause, it reads the last step.

        Steps are materialized, or an engine would inline them at each use.
        """
        if isinstance(query, exp.Select) and not query.find(exp.From):
            query = query.from_(self.last_step, copy=False)
        name = exp.to_identifier(f"skmc_step_{len(self.steps) + 1}")
        alias = exp.TableAlias(this=name)
        self.steps.append(exp.CTE(this=query, alias=alias, materialized=True))

    def _fill_template(self, template: str, value: Any) -> Any:
        """Parse a SQL template, and substitute ``value`` for each column named x."""
        return parse_one(template, self.dialect).transform(
            lambda node: value.copy() if node == exp.column("x") else node
        )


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


def quoted(name: str) -> Any:
    """Return a name as a quoted SQL identifier. Refuse an empty name, or a NUL."""
    if "\0" in name or not name:
        raise ValueError(f"{name!r} cannot be a name in SQL. Rename it.")
    return exp.Identifier(this=name, quoted=True)


def _source_column(name: str) -> Any:
    """Return a reference to a column of the user's table."""
    # Without the table's name, SQLite would read a misspelt column as a string.
    return exp.Column(this=quoted(name), table=exp.to_identifier(SOURCE))
