"""The mean of an amount."""

from dataclasses import dataclass

from skmc._dataset._diagnostics import CheckedInput, run_diagnostics
from skmc._estimands._base import Estimand


@dataclass(frozen=True)
class Mean(Estimand):
    """The mean of a real-valued y."""

    def diagnose(
        self, data: CheckedInput, uses: list[str], is_stated: bool = True
    ) -> tuple[str, ...]:
        return run_diagnostics(data, uses if is_stated else [*uses, "amounts"])
