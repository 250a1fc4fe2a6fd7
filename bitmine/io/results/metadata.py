"""The JSON metadata of a saved file, and its storage in spreadsheet cells."""

import json
import re
from collections.abc import Iterable
from typing import Any

from bitmine.io.results.cell_text import escape_last_character

FORMAT_VERSION = 2
METADATA_KEY = "bitmine"  # The name of the Parquet key, CSV column or worksheet.
METADATA_HEADER_PATTERN = re.compile(rf"{METADATA_KEY}( \d+)?")

type FileMetadata = dict[str, Any]
type ColumnMetadata = dict[str, Any]

_CHUNK_LENGTH = 30_000  # A spreadsheet cell holds 32,767 characters.
_STRING_PATTERN = re.compile(r'"(?:[^"\\]|\\.)*"')
_FORMULA_OR_XLSX_ESCAPE_PATTERN = re.compile(r"[=+\-@]|_(?=x[0-9A-Fa-f]{4})")


class UnsupportedFileError(ValueError):
    """The file is intact, but was not written by `save` in a known format version."""


def serialize_metadata(metadata: FileMetadata) -> str:
    return json.dumps(metadata, separators=(",", ":"), allow_nan=False)


def parse_metadata(text: str | bytes | None) -> FileMetadata:
    if not text:
        raise UnsupportedFileError(
            "it lacks the metadata that `save` writes. Use pandas to read other tables, "
            "and `read_transactions` to read data."
        )
    metadata: FileMetadata = json.loads(text)
    if metadata["format"] not in range(1, FORMAT_VERSION + 1):
        raise UnsupportedFileError(
            f"it has format version {metadata['format']}, but this bitmine reads versions up to "
            f"{FORMAT_VERSION}. Upgrade bitmine."
        )
    return metadata


def split_metadata(metadata: FileMetadata) -> list[str]:
    """Return the JSON as cells `1 of 2:...;`, numbered so that sorting the rows is harmless."""
    text = _STRING_PATTERN.sub(
        lambda literal: _FORMULA_OR_XLSX_ESCAPE_PATTERN.sub(escape_last_character, literal[0]),
        serialize_metadata(metadata),
    )
    chunks = [text[start : start + _CHUNK_LENGTH] for start in range(0, len(text), _CHUNK_LENGTH)]
    return [f"{number} of {len(chunks)}:{chunk};" for number, chunk in enumerate(chunks, 1)]


def join_metadata(cells: Iterable[object]) -> FileMetadata:
    """Invert `split_metadata`, ignoring other cells."""
    matches = [re.fullmatch(r"(\d+) of (\d+):(.*);", str(cell).strip()) for cell in cells]
    chunks = sorted((int(match[1]), int(match[2]), match[3]) for match in matches if match)
    if chunks and [chunk[0] for chunk in chunks] != [*range(1, chunks[0][1] + 1)]:
        raise ValueError("a chunk of its metadata is missing or repeated")
    return parse_metadata("".join(chunk[2] for chunk in chunks))
