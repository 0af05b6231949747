"""The common table expressions of a query, each of which reads the one before it."""

from typing import Any, NamedTuple

from sqlglot import exp

# The most values that one SELECT may have. DuckDB has no such limit.
_MAX_VALUES = {"postgres": 1664, "sqlite": 2000}


class _Step(NamedTuple):
    """A query, and the names of the values that it computes."""

    query: Any
    added: list[str]
    passes_on: bool  # whether it also has the values of the step before
    is_stored: bool  # whether the engine must finish it before the next step


class Steps:
    """Collects a query's steps, and writes them as a WITH clause.

    Parameters
    ----------
    table : str
        The name of the user's table, which a step of the same name would hide.
    """

    def __init__(self, table: str) -> None:
        self._steps: list[_Step] = []
        # Whether new steps are materialized. An engine may otherwise repeat a value's
        # whole expression at each use.
        self.stores = True
        self._stem = "step" if table.lower().startswith("skmc_step") else "skmc_step"

    @property
    def last(self) -> str:
        """The name of the latest step."""
        return f"{self._stem}_{len(self._steps)}"

    def add(self, query: Any) -> None:
        """Append a query as a step. With no FROM clause, it reads the last step.

        A query that starts with ``SELECT *`` passes on the values of the last step.
        """
        if isinstance(query, exp.Select) and self._steps:
            query = query.from_(self.last, copy=False)
        added = [each.alias_or_name for each in query.selects if not each.is_star]
        self._steps.append(_Step(query, added, query.selects[0].is_star, self.stores))

    def attach_to(self, query: Any, read: set[str], dialect: str) -> Any:
        """Return ``query``, which reads the values ``read``, after all of the steps.

        Raise ValueError if a step needs more values at once than the engine allows.
        """
        limit = _MAX_VALUES.get(dialect, float("inf"))
        held: list[str] = []
        for number, (step, needed) in enumerate(
            zip(self._steps, self._needed_after_each(read), strict=True), 1
        ):
            held = _drop_unneeded(step, held, needed, limit) + step.added
            if len(held) > limit:
                raise ValueError(
                    f"The query needs {len(held):,} values at once, and {dialect} "
                    f"allows {limit:,}. Fit with ensemble=False or a smaller cv, or "
                    "use dialect='duckdb' or to_onnx."
                )
            name = f"{self._stem}_{number}"
            query.with_(name, step.query, materialized=step.is_stored, copy=False)
        return query

    def _needed_after_each(self, read: set[str]) -> list[set[str]]:
        """Return, for each step, the names that later steps or the result read."""
        needed = [read]
        for step in self._steps[:0:-1]:
            names = {column.name for column in step.query.find_all(exp.Column)}
            needed.append(needed[-1] | names)
        return needed[::-1]


def _drop_unneeded(
    step: _Step, held: list[str], needed: set[str], limit: float
) -> list[str]:
    """Replace a step's ``*`` by the values that are needed later, if that pays.

    ``held`` are the values of the step before. Return those that the step passes on.
    """
    if not step.passes_on:
        return []
    kept = [name for name in held if name in needed]
    # A list is longer to write than *, so a few unneeded values may stay.
    is_wasteful = len(held) > 1.5 * len(kept) + 16
    is_full = len(held) + len(step.added) >= limit
    if not isinstance(step.query, exp.Select) or not (is_wasteful or is_full):
        return held
    step.query.set("expressions", [*map(exp.column, kept), *step.query.selects[1:]])
    return kept
