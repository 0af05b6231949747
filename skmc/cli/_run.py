"""Run a command, and turn whatever goes wrong into a message and an exit code."""

import os
import sys
import warnings
from argparse import Namespace

from skmc.cli import _apply, _audit, _compile, _estimate, _export, _fit, _monitor
from skmc.cli.io._messages import note

_COMMANDS = {
    "audit": _audit.audit,
    "compare": _audit.compare,
    "fit": _fit.run,
    "apply": _apply.run,
    "export": _export.run,
    "monitor": _monitor.run,
    "estimate": _estimate.run,
    "compile": _compile.run,
}


def run(options: Namespace) -> int:
    """Run the chosen subcommand, print any error, and return the exit code."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # for consoles that lack ≤
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: note(str(message))
            code = _COMMANDS[options.command](options)
            sys.stdout.flush()  # so that a full disk shows here, and not at exit
            return code
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _discard_unwritable_output()
        return 141
    except ImportError as error:
        extras = ". Install skmc with its 'parquet' and 'dask' extras."
        if options.command == "export":
            extras = ""
        note(f"error: {error}{extras}")
        return 2
    except (ValueError, OSError, MemoryError) as error:
        _discard_unwritable_output()
        note(f"error: {str(error) or type(error).__name__}")
        return 2
    except KeyboardInterrupt:
        note("interrupted; nothing was written.")
        return 130


def _discard_unwritable_output() -> None:
    """Drop what standard output cannot take, or Python would fail on it at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
