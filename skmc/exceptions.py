"""The one kind of warning that skmc issues."""

__all__ = ["DataWarning"]


class DataWarning(UserWarning):
    """The result is right but weak, as with too few rows.

    Input that could be misread is never a warning. skmc then gives the right answer, or
    raises a ``ValueError`` that names the cause and the way out.

    Examples
    --------
    >>> import warnings
    >>> from skmc.exceptions import DataWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", DataWarning)
    """
