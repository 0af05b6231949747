"""The ``skmc`` command: files in, files out, and no statistics of its own."""

import os
import sys
import warnings
from collections.abc import Sequence

from skmc._data import DoubtfulInput
from skmc.cli import _apply, _audit, _export, _fit, _monitor
from skmc.cli._flags import make_parser
from skmc.cli._messages import note

__all__ = ["main"]
_COMMANDS = {
    "audit": _audit.audit,
    "compare": _audit.compare,
    "fit": _fit.run,
    "apply": _apply.run,
    "export": _export.run,
    "monitor": _monitor.run,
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
        0; 1 for an alarm, or for a violation under ``--fail-on-violation``; 2 for bad
        input.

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
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: note(str(message))
            if getattr(options, "fail_on_violation", options.command == "monitor"):
                warnings.simplefilter("error", DoubtfulInput)
            return _COMMANDS[options.command](options)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ImportError as error:
        extras = ". Install skmc with its 'parquet' and 'dask' extras."
        note(f"error: {error}{extras * (options.command != 'export')}")
        return 2
    except DoubtfulInput as error:
        gate = "A monitor" if options.command == "monitor" else "--fail-on-violation"
        note(f"error: {error} {gate} gives no verdict on doubtful input.")
        return 2
    except (ValueError, OSError, MemoryError) as error:
        note(f"error: {str(error) or type(error).__name__}")
        return 2
    except KeyboardInterrupt:
        note("interrupted; nothing was written.")
        return 130
