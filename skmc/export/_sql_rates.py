"""Write a rate table as a formatted SQL SELECT, with one CASE for each column.

The query is built as a list of lines, which are indented one by one. Indenting its text
would change any name or category that has a line break in it.
"""

from typing import Any

import numpy as np
from sqlglot import exp

from skmc._binning._coding import UNKNOWN_BIN, CategoryCoding, Coding, RangeCoding
from skmc._binning._ranks import RankMap
from skmc._dataset._logits import LARGEST_LOGIT
from skmc.export._deployed import Deployed
from skmc.export._formula import Formula, input_kind
from skmc.export._rates import final_limits, ranges_of, rates_of, score_limits
from skmc.export._sql_categories import category_bin
from skmc.export._sql_language import Sql
from skmc.export._sql_values import (
    SOURCE,
    exact_literal,
    nan_as_null,
    quoted,
    source_column,
)
from skmc.losses._links import MAX_LOGIT, MAX_RAW

Lines = list[str]


def write_rate_sql(deployed: Deployed, sql: Sql, table: Any, name: str) -> str:
    """Return the query of a rate table with one output, in the column ``name``."""
    writer = _RateWriter(deployed, sql)
    value = writer.prediction()
    if conditions := writer.requirements():
        first, *others = conditions
        tests = [f"WHEN {first}", *(f"  AND {each}" for each in others)]
        value = _case([*tests, "THEN", *_indented(value)])
    value[-1] += f" AS {writer.text(quoted(name))}"
    source = f"FROM {writer.text(table.as_(SOURCE))}"
    return "\n".join(["SELECT", *_indented([f"{SOURCE}.*,", *value]), source])


def _indented(lines: Lines) -> Lines:
    """Return the lines, one step further in."""
    return [f"  {line}" for line in lines]


def _wrapped(before: str, lines: Lines, after: str) -> Lines:
    """Put an expression between two texts: on one line if it has one, else indented."""
    if len(lines) == 1:
        return [before + lines[0] + after]
    return [before, *_indented(lines), after]


def _case(branches: Lines) -> Lines:
    """Return a CASE expression with these lines as its branches."""
    return ["CASE", *_indented(branches), "END"]


class _RateWriter:
    """Writes the parts of a rate table's query, as lines of one dialect."""

    def __init__(self, deployed: Deployed, sql: Sql) -> None:
        self.deployed, self.repair, self.sql = deployed, deployed.repair, sql
        self.formula = Formula(sql, deployed)
        self.scores = [sql.score(name) for name in deployed.score_names]

    def text(self, expression: Any) -> str:
        """Return a sqlglot expression as SQL."""
        return str(expression.sql(self.sql.dialect))

    def prediction(self) -> Lines:
        """Return the score with the base and each column's rate applied to it."""
        objective = self.repair.start.objective
        base, columns = rates_of(self.deployed, 0)
        lines = self._clipped(self._start(), *score_limits(self.deployed))
        if not self.repair.chains[0] and self.repair.total_factor == 1:
            return self._rounded(lines)
        if objective.link_name == "logit":  # the odds, in a form that reads p once
            lines = _wrapped("1.0 / (1.0 / ", lines, " - 1)")
        operator = "+" if objective.link_name == "identity" else "*"
        lines.append(f"{operator} {base!r}  -- base")
        for coding, rates in columns:
            first, *rest = self._rate(coding, rates)
            lines += [f"{operator} {first}", *rest]
        if objective.link_name == "logit":
            lines = _wrapped("1 / (1 + 1 / (", lines, "))")
        else:
            lines = _wrapped("(", lines, ")")
        return self._rounded(self._clipped(lines, *final_limits(self.deployed)))

    def requirements(self) -> Lines:
        """Return the conditions that a row must meet for ``predict`` to accept it."""
        needed = self.formula.requirements(self.scores, [])
        conditions = [self.text(each.value[0]) for each in needed]
        codings = self.repair.features.codings
        for coding in codings if self.deployed.refuses_unknown else []:
            if isinstance(coding, CategoryCoding):
                code = self.sql.category(coding.name, coding).value[0]
                conditions.append(f"{self.text(code)} < {UNKNOWN_BIN}")
            elif coding.missing_bin == UNKNOWN_BIN:
                number = nan_as_null(self._number(coding), self.sql.dialect)
                conditions.append(f"{self.text(number)} IS NOT NULL")
        conditions += [self.text(each.value[0]) for each in self.sql.requirements]
        return list(dict.fromkeys(conditions))

    def _start(self) -> Lines:
        """Return the score on the outcome's scale, as ``Start.mean`` does."""
        if self.repair.source.are_logits:
            *first, last = (z.clip(-LARGEST_LOGIT, LARGEST_LOGIT) for z in self.scores)
            odds = (last - first[0] if first else last).clip(-MAX_RAW, MAX_LOGIT).exp()
            score = f"(1 / (1 + 1 / {self.text(odds.value[0])}))"
        elif self.scores:
            score = self.text(self.scores[-1].value[0])
        else:
            constant = exp.Literal.number(float(self.repair.source.constant[0]))
            score = self.text(exp.cast(constant, "double"))
        if self.repair.source.is_of_first:
            score = f"(1 - {score})"
        maps = self.repair.start.rank_maps
        return _interpolated(score, maps[0]) if maps else [score]

    def _clipped(self, lines: Lines, low: float, high: float) -> Lines:
        """Return an expression that is kept between those limits that are finite."""
        is_sqlite = self.sql.dialect == "sqlite"
        functions = ("MAX", "MIN") if is_sqlite else ("GREATEST", "LEAST")
        for function, limit in zip(functions, (low, high), strict=True):
            if np.isfinite(limit):
                lines = _wrapped(f"{function}(", lines, f", {float(limit)!r})")
        return lines

    def _rounded(self, lines: Lines) -> Lines:
        """Return the prediction as a whole number, if the objective rounds it."""
        if not self.repair.start.objective.rounds:
            return lines
        lines = _wrapped("FLOOR(", lines, " + 0.5)")
        return self._clipped(lines, *final_limits(self.deployed))

    def _rate(self, coding: Coding, rates: np.ndarray) -> Lines:
        """Return the CASE that gives each value of one column its rate."""
        values = rates.tolist()
        if isinstance(coding, CategoryCoding):
            column = source_column(coding.name)
            return self._lines(category_bin(column, coding, self.sql.dialect, values))
        number = self._number(coding)
        null = self.text(nan_as_null(number, self.sql.dialect))
        branches = [f"WHEN {null} IS NULL THEN {values[coding.missing_bin]!r}"]
        for start, stop in ranges_of(coding, rates):
            if stop == coding.n_values:
                branches.append(f"ELSE {values[start]!r}")
                break
            test = f"{self.text(number)} < {self._cut(coding, stop)}"
            note = "" if coding.kind == "number" else f"  -- {coding.show_edge(stop)}"
            branches.append(f"WHEN {test} THEN {values[start]!r}{note}")
        return _case(branches)

    def _number(self, coding: RangeCoding) -> Any:
        """Return the expression that reads a numeric column as a double."""
        return self.sql.number(coding.name, input_kind(coding)).value[0]

    def _cut(self, coding: RangeCoding, start: int) -> str:
        """Return the lower edge of a bin exactly, and in round numbers if it can be.

        The edge of a cut such as 0.7 is a little lower, to take in 0.7 as a float32.
        """
        edge = float(coding.edges[start - 1])
        if edge.is_integer() and abs(edge) < 2**53:
            return str(int(edge))
        cut = float(coding.show_edge(start)) if coding.kind == "number" else edge
        if cut == edge or float(f"{cut:.12g}") != cut:
            return self.text(exact_literal(edge, self.sql.dialect))
        return f"{cut!r} - {cut - edge:.10e}"  # with digits down to the edge's last bit

    def _lines(self, expression: Any) -> Lines:
        """Format a CASE, or a COALESCE of several, with a line for each branch."""
        if isinstance(expression, exp.Anonymous):
            parts = [self._lines(each) for each in expression.expressions]
            for part in parts[:-1]:
                part[-1] += ","
            return _wrapped("COALESCE(", [line for part in parts for line in part], ")")
        if not isinstance(expression, exp.Case):
            return [self.text(expression)]
        branches = [
            f"WHEN {self.text(each.this)} THEN {self.text(each.args['true'])}"
            for each in expression.args["ifs"]
        ]
        if (default := expression.args.get("default")) is not None:
            branches.append(f"ELSE {self.text(default)}")
        lines = _case(branches)
        if expression.this is not None:
            lines[0] += f" {self.text(expression.this)}"
        return lines


def _interpolated(score: str, to_mean: RankMap) -> Lines:
    """Return a CASE that maps a score to a mean outcome, as ``np.interp`` does."""
    xs, ys = to_mean.scores.tolist(), to_mean.outcomes.tolist()
    branches = [f"WHEN {score} < {xs[0]!r} THEN {ys[0]!r}"]
    for x, end, y, next_y in zip(xs, xs[1:], ys, ys[1:], strict=False):
        line = f"{y!r} + {(next_y - y) / (end - x)!r} * ({score} - {x!r})"
        branches.append(f"WHEN {score} < {end!r} THEN {line}")
    return _case([*branches, f"ELSE CAST({ys[-1]!r} AS DOUBLE PRECISION)"])
