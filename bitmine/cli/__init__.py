"""The `bitmine` command."""

import os
import sys
import warnings
from collections.abc import Sequence

from bitmine.cli.commands import build_parser, run_command
from bitmine.cli.flags import format_with_flags

_INTERRUPTED_STATUS = 130
_BROKEN_PIPE_STATUS = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after the program name. By default, those of the process.

    Returns
    -------
    int
        The exit status.

    Examples
    --------
    >>> main(["info", "no-such-file.csv"])
    1
    """
    arguments = vars(build_parser().parse_args(argv))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda warning, *_, **__: _print_diagnostic("warning", warning)
            run_command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE_STATUS
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _print_diagnostic("error", error)
        return 1
    return 0


def _print_diagnostic(severity: str, problem: Exception | str) -> None:
    if isinstance(problem, OSError) and problem.filename:
        text = f"{problem.filename}: {problem.strerror}"
    else:
        text = format_with_flags(problem) or type(problem).__name__
    print(f"bitmine: {severity}: {text}", file=sys.stderr)
