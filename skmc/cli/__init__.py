"""The ``skmc`` command: files in, files out, and no statistics of its own."""

from collections.abc import Sequence

from skmc.cli._flags import make_parser

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the ``skmc`` command.

    Parameters
    ----------
    argv : list of str, default=None
        The arguments. None takes those of the process.

    Returns
    -------
    code : int
        0; 1 for an alarm, or for a violation under ``--fail-on-violation``; 2 for bad
        input.

    Examples
    --------
    >>> from skmc.cli import main
    >>> main(["audit", "absent.csv", "--label", "y", "--score", "p"])
    2
    """
    options = make_parser().parse_args(argv)
    from skmc.cli._run import run  # only now, so that --help is quick

    return run(options)
