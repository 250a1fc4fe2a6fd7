"""The errors that callers may want to catch by name, and warnings."""

import sys
import traceback
import warnings
from collections.abc import Callable
from itertools import takewhile
from typing import Any

# Keyword arguments to pass, and the condition under which they are right.
type Suggestion = tuple[dict[str, Any], str]


class ResultTooLarge(ValueError):
    """A search exceeded `max_results` or `max_memory`. The message suggests other arguments.

    Examples
    --------
    >>> import bitmine as bm
    >>> bm.frequent_itemsets([range(40)], min_count=1, max_results=1000)
    Traceback (most recent call last):
    bitmine.errors.ResultTooLarge: There are more than max_results=1,000 itemsets. Try ...
    """


class IncompleteTable(ValueError):
    """A table of itemsets lacks sets that the call needs: it was filtered, edited or truncated.

    Examples
    --------
    >>> import bitmine as bm
    >>> bm.Lattice(bm.closed_itemsets(bm.datasets.charm_example(), 0.5).head(3))
    Traceback (most recent call last):
    bitmine.errors.IncompleteTable: ... this one was filtered or edited after mining. ...
    """


class FileFormatError(ValueError):
    """A file is malformed, or its format is ambiguous.

    Parameters
    ----------
    reason : str
        The cause, with the line, column or cell at fault.
    *suggestions : tuple of (dict, str)
        Arguments for `read_transactions`, each with the condition under which they are right.

    Examples
    --------
    >>> import bitmine as bm
    >>> try:
    ...     bm.read_transactions("data/tic_tac_toe.csv")
    ... except bm.FileFormatError as error:
    ...     print(error.file_name)
    tic_tac_toe.csv
    """

    def __init__(self, reason: str, *suggestions: Suggestion) -> None:
        super().__init__(reason, *suggestions)
        self.reason, self.suggestions = reason, suggestions
        self.file_name = ""
        self.first_lines: list[str] = []

    def format_message(self, format_arguments: Callable[[dict[str, Any]], str]) -> str:
        """Return the message, with each suggestion's arguments written by `format_arguments`."""
        lines = [f"{self.file_name}: {self.reason}" if self.file_name else self.reason]
        for arguments, condition in self.suggestions:
            lines.append(f"  Pass {format_arguments(arguments)} {condition}.")
        if self.first_lines:
            lines += ["The file begins:", *(f"  {line}" for line in self.first_lines)]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.format_message(
            lambda arguments: ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        )


def warn(message: str) -> None:
    """A `UserWarning` that points at the line which called bitmine, by whatever route."""
    frames = traceback.walk_stack(sys._getframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    ours = list(takewhile(lambda module: module.partition(".")[0] == "bitmine", modules))
    warnings.warn(message, stacklevel=len(ours) + 1)
