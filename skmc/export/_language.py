"""The interface that SQL and ONNX share: arithmetic, and sums of decision trees.

An export does not compute predictions. It runs the steps of ``predict`` on symbolic
values (``Term``), and a ``Language`` records each operation as SQL or as ONNX nodes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from skmc._binning._coding import CategoryCoding


@dataclass(frozen=True, eq=False)
class Term:
    """A symbolic array of shape (n_rows, width) in the target language.

    The width is 1, or usually the number of chains in the repair's ensemble. Operators
    on a term record an operation in ``language`` and return a new term. The other
    operand may be a term, a number, or an array of shape (width,). ``value`` is the
    language's own representation, such as the name of a tensor.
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
        """Use this term as a condition, like ``np.where(self, if_true, if_false)``."""
        return self.language.apply("Where", self, if_true, if_false)


def combine(operator: str, terms: Sequence[Term]) -> Term:
    """Reduce terms with a binary operator, such as "Add", as a balanced tree.

    A long chain of operations would exceed the engines' limits on expression depth.
    """
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    pair = combine(operator, terms[:half]), combine(operator, terms[half:])
    return terms[0].language.apply(operator, *pair)


class TreeSplit(NamedTuple):
    """An inner node of a decision tree, which tests ``term`` and takes a branch.

    "below" tests ``term < operand``, "among" tests ``term in operand``, and "known"
    tests that the term is not missing. If the term has a column for each chain, the
    tree reads the column of its own chain.
    """

    term: Term
    test: Literal["below", "among", "known"]
    operand: Any  # a threshold for "below", or a list of bins for "among"
    yes: "Tree"
    no: "Tree"


Tree = TreeSplit | float  # a float is a leaf
Forest = list[Tree]  # its value is the sum of its trees' values


def staircase(term: Term, edges: np.ndarray, values: np.ndarray) -> Tree:
    """Return a decision tree for a step function of ``term``.

    The tree computes ``values[np.searchsorted(edges, term, side="right")]``.
    """
    if (values == values[0]).all():
        return float(values[0])
    # An unbalanced tree needs fewer nested CASEs, whose depth SQL parsers limit.
    cut = max(len(values) // 4, 1)
    below = staircase(term, edges[: cut - 1], values[:cut])
    above = staircase(term, edges[cut:], values[cut:])
    return TreeSplit(term, "below", float(edges[cut - 1]), below, above)


def lookup(index: Term, values: np.ndarray) -> Tree:
    """Return a decision tree that computes ``values[index]``."""
    return staircase(index, np.arange(1, len(values)), values)


class Language(ABC):
    """An export target, which records operations on terms as its own code."""

    # The largest score on which the language can do arithmetic without an error.
    largest_score = float(np.finfo(float).max)

    @abstractmethod
    def number(self, name: str, kind: str = "number") -> Term:
        """Read an input column of numbers. Dates and durations become seconds.

        ``kind`` is "number", "date", "duration", or "binary" for a column that held
        only 0 and 1, and so may be stored as booleans.
        """

    def score(self, name: str) -> Term:
        """Read an input column of scores."""
        return self.number(name)

    @abstractmethod
    def category(self, name: str, coding: CategoryCoding) -> Term:
        """Read a categorical input column, and return the bin of each row."""

    @abstractmethod
    def apply(self, operator: str, *operands: Any) -> Term:
        """Apply an operator, named as in ONNX, to terms and constants."""

    @abstractmethod
    def sum_forests(self, forests: list[list[Forest]], like: Term) -> list[Term]:
        """Evaluate forests, and return one term for each inner list.

        ``forests[i][c]`` is the forest whose sum is column c of term i. An inner list
        has a forest for each chain, or just one. ``like`` is any term with the same
        rows, which gives a constant tree its number of rows.
        """

    @abstractmethod
    def mean(self, term: Term) -> Term:
        """Average a term's columns, one for each chain, into a term of width 1."""

    def materialize(self, terms: list[Term]) -> list[Term]:
        """Return equal terms that are computed once, however often they are read.

        SQL would otherwise repeat the whole expression at each use.
        """
        return terms

    def evaluate_trees(self, trees: list[Tree], like: Term) -> list[Term]:
        """Return a term of width 1 with the value of each decision tree."""
        return self.sum_forests([[[tree]] for tree in trees], like) if trees else []


def width_of(operands: Sequence[Any]) -> int:
    """Return the width to which terms, numbers and arrays broadcast."""
    return max(x.width if isinstance(x, Term) else np.size(x) for x in operands)
