"""`save` and `load`, and atomic replacement of a file."""

# Arrow's readers and writers would slow down `import bitmine`.
__lazy_modules__ = ["bitmine.io.results.formats", "bitmine.io.results.metadata"]

import errno
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd

from bitmine.io.results.formats import FORMATS
from bitmine.io.results.metadata import UnsupportedFileError


def save(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a result to a file that `load` reads.

    The file contains every column, the index, `attrs`, and only the labels that the rows show. If
    writing fails or is interrupted, an existing file is unchanged.

    Parameters
    ----------
    table : pandas.DataFrame
        Itemsets, rules or any other result, possibly filtered or with added columns.
    path : str or path-like
        The output file. Its extension selects the format: .parquet, .csv or .xlsx.

    Examples
    --------
    >>> import bitmine as bm, pathlib, tempfile
    >>> table = pd.DataFrame({"itemsets": pd.array([{7, "jam"}], dtype="itemset"), "count": [2]})
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     bm.save(table, pathlib.Path(directory, "sets.csv"))
    ...     bm.load(pathlib.Path(directory, "sets.csv"))
       itemsets  count
    0  {7, jam}      2
    """
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"table must be a DataFrame, not {type(table).__name__}")
    output_path = Path(path).expanduser()
    write = FORMATS[get_suffix(output_path, FORMATS)].write
    with open_atomically(output_path) as file:
        write(table, file)


def load(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a result that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
        A .parquet, .csv or .xlsx file.

    Returns
    -------
    pandas.DataFrame
        The saved frame. A complete table of itemsets is still complete.

    Raises
    ------
    ValueError
        If the file is damaged, has a newer format version, or was not written by `save`.

    Examples
    --------
    >>> import bitmine as bm, pathlib, tempfile
    >>> closed = bm.closed_itemsets([["jam", "tea"], ["tea"]], min_count=1)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     bm.save(closed, pathlib.Path(directory, "closed.parquet"))
    ...     bm.load(pathlib.Path(directory, "closed.parquet")).equals(closed)
    True
    """
    input_path = Path(path).expanduser()
    read = FORMATS[get_suffix(input_path, FORMATS)].read
    # Opening the file first keeps the OSError of a missing or unreadable one.
    with input_path.open("rb"):
        try:
            return read(input_path)
        except (MemoryError, ImportError):
            raise
        except UnsupportedFileError as error:
            raise ValueError(f"{input_path.name}: {error}") from None
        except Exception as error:  # The parsers raise many types for damaged input.
            detail = str(error) if isinstance(error, ValueError | OSError) else repr(error)
            message = f"{input_path.name} is damaged, or was changed after saving: {detail:.300}"
            raise ValueError(message) from error


def get_suffix(path: Path, suffixes: Collection[str]) -> str:
    """Return the lower-case file extension, which must be one of `suffixes`."""
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{path.name}: the file extension must be one of {', '.join(suffixes)}.")
    return path.suffix.lower()


def validate_output_path(path: Path) -> None:
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such directory", str(path.parent))
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not all(
        os.access(checked_path, os.W_OK)
        for checked_path in (path.resolve().parent, path)
        if checked_path.exists()
    ):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


@contextmanager
def open_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file, which replaces `path` once it is complete and flushed to disk."""
    validate_output_path(path)
    target = path.resolve()  # A symbolic link is preserved.
    temporary_path = target.with_name(f".bitmine-{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
