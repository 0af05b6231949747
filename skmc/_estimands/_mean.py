"""The mean of an amount."""

from dataclasses import dataclass

from skmc._estimands._base import Estimand


@dataclass(frozen=True)
class Mean(Estimand):
    """The mean of a real-valued y."""
