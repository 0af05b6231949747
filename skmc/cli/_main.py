"""Run a command, and turn whatever goes wrong into a message and an exit code."""

import os
import re
import sys
import warnings
from collections.abc import Sequence

from skmc.cli import _apply, _audit, _fit
from skmc.cli._arguments import make_parser
from skmc.cli._messages import note

BAD_INPUT = 2
_COMMANDS = {"audit": _audit.run, "fit": _fit.run, "apply": _apply.run}
# The library's advice, in the words of the command line.
_FLAGS = {
    r"(pass )?score_scale='rank'": "use --rank",
    r"\bmax_depth='auto'": "The search",
    r"\bmax_depth\b": "--max-depth",
    r"\bsample_weight\b": "--weight",
    r"\bpos_label\b=?": "--positive ",
    r"\brepair_groups\b": "--repair-groups",
    r"\boutcome='(\w+)'": r"--outcome \1",
    r"\by_pred\b": "The score",
    r"^y has": "The label has",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the ``skmc`` command.

    Parameters
    ----------
    argv : list of str, default=None
        The arguments. None takes those of the process.

    Returns
    -------
    code : int
        0, or 1 for a violation under ``--fail-on-violation``, or 2 for bad input.

    Examples
    --------
    >>> from skmc.cli import main
    >>> main(["audit", "absent.csv", "--label", "y", "--score", "p"])
    2
    """
    options = make_parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # for consoles that lack ≤
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(
                _in_flags(str(message))
            )
            warnings.simplefilter("default", UserWarning)
            return _COMMANDS[options.command](options)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError, MemoryError) as error:
        note(f"error: {_in_flags(str(error) or type(error).__name__)}")
        return BAD_INPUT
    except KeyboardInterrupt:
        note("interrupted; nothing was written.")
        return 130


def _in_flags(message: str) -> str:
    for pattern, flag in _FLAGS.items():
        message = re.sub(rf"(?<!['\"]){pattern}", flag, message)
    return message
