"""What SQL and ONNX have in common: arithmetic, and sums of decision trees."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from skmc._binning._coding import CategoryCoding


@dataclass(frozen=True, eq=False)
class Term:
    """A value for each row or, if it is wider than 1, for each row and chain.

    It combines with other terms, with numbers, and with arrays of a number a chain.
    """

    language: "Language"
    value: Any
    width: int = 1
    __array_ufunc__ = None

    def __add__(self, other: Any) -> "Term":
        return self.language.apply("Add", self, other)

    def __sub__(self, other: Any) -> "Term":
        return self.language.apply("Sub", self, other)

    def __rsub__(self, other: Any) -> "Term":
        return self.language.apply("Sub", other, self)

    def __mul__(self, other: Any) -> "Term":
        return self.language.apply("Mul", self, other)

    def __truediv__(self, other: Any) -> "Term":
        return self.language.apply("Div", self, other)

    def __le__(self, other: Any) -> "Term":
        return self.language.apply("LessOrEqual", self, other)

    def __ge__(self, other: Any) -> "Term":
        return self.language.apply("GreaterOrEqual", self, other)

    def exp(self) -> "Term":
        return self.language.apply("Exp", self)

    def log(self) -> "Term":
        return self.language.apply("Log", self)

    def floor(self) -> "Term":
        return self.language.apply("Floor", self)

    def clip(self, low: float = -np.inf, high: float = np.inf) -> "Term":
        term = self.language.apply("Max", self, low) if low > -np.inf else self
        return self.language.apply("Min", term, high) if high < np.inf else term

    def choose(self, if_true: Any, if_false: Any) -> "Term":
        return self.language.apply("Where", self, if_true, if_false)


def combine(operator: str, terms: Sequence[Term]) -> Term:
    """Join terms in pairs, since engines limit the depth of an expression."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    pair = combine(operator, terms[:half]), combine(operator, terms[half:])
    return terms[0].language.apply(operator, *pair)


class TreeSplit(NamedTuple):
    """A node of a decision tree. Of a wide term, it reads its own chain's value."""

    term: Term
    test: Literal["below", "among", "known"]
    operand: Any  # a threshold, or whole numbers
    yes: "Tree"
    no: "Tree"


Tree = TreeSplit | float
Forest = list[Tree]  # whose values add up


def staircase(term: Term, edges: np.ndarray, values: np.ndarray) -> Tree:
    """Return the tree of ``values[number of edges at or below term]``."""
    if (values == values[0]).all():
        return float(values[0])
    # Off centre, so that SQL needs to nest less. Its parsers limit that.
    cut = max(len(values) // 4, 1)
    below = staircase(term, edges[: cut - 1], values[:cut])
    above = staircase(term, edges[cut:], values[cut:])
    return TreeSplit(term, "below", float(edges[cut - 1]), below, above)


def lookup(index: Term, values: np.ndarray) -> Tree:
    """Return the tree of ``values[index]``."""
    return staircase(index, np.arange(1, len(values)), values)


class Language(ABC):
    """Writes down the steps that it is asked to take."""

    @abstractmethod
    def number(self, name: str, kind: str = "number") -> Term:
        """Read a column of numbers, or of dates or durations as seconds."""

    @abstractmethod
    def category(self, name: str, coding: CategoryCoding) -> Term:
        """Read a column of categories as bins."""

    @abstractmethod
    def apply(self, operator: str, *operands: Any) -> Term:
        """Apply an operator, named as in ONNX, to terms and constants."""

    @abstractmethod
    def sum_forests(self, forests: list[list[Forest]], like: Term) -> list[Term]:
        """Return a term for each list, which has a forest for each chain or just one.

        ``like`` is any term of the same rows.
        """

    @abstractmethod
    def mean(self, term: Term) -> Term:
        """Average over the chains."""

    def materialize(self, terms: list[Term]) -> list[Term]:
        """Work out terms that are read more than once."""
        return terms

    def evaluate_trees(self, trees: list[Tree], like: Term) -> list[Term]:
        return self.sum_forests([[[tree]] for tree in trees], like) if trees else []


def width_of(operands: Sequence[Any]) -> int:
    return max(x.width if isinstance(x, Term) else np.size(x) for x in operands)
