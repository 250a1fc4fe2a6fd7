"""The input of `bitmine subgroups`: a table whose columns keep their types."""

from pathlib import Path
from typing import Any

import pandas as pd

from bitmine.io.readers.options import find_column
from bitmine.transactions.validation import is_missing_token

_TEXT_ARGUMENTS = {"header", "na_values", "sep", "encoding", "skiprows", "skipfooter"}
_WORKBOOK_ARGUMENTS = {"header", "na_values", "sheet", "skiprows", "skipfooter"}


def read_table(path: Path, ignore: Any = (), **arguments: Any) -> pd.DataFrame:
    """Read Parquet, a workbook or delimited text with pandas. `arguments` are reading flags."""
    is_parquet = path.is_dir() or path.suffix.lower() in (".parquet", ".pq")
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")
    allowed = set() if is_parquet else _WORKBOOK_ARGUMENTS if is_workbook else _TEXT_ARGUMENTS
    if others := sorted(arguments.keys() - allowed):
        raise ValueError(f"--{others[0].replace('_', '-')} does not apply to the table {path.name}")
    options: dict[str, Any] = arguments | {
        "header": 0 if arguments.get("header", True) else None,
        "na_values": ["", *arguments.get("na_values", ())],
        "keep_default_na": False,  # "NA" and "None" may be categories.
    }
    if is_parquet:
        table = pd.read_parquet(path)
    elif is_workbook:
        sheet = options.pop("sheet", "0")
        with pd.ExcelFile(path, "calamine") as workbook:
            is_position = sheet.isdecimal() and sheet not in workbook.sheet_names
            table = workbook.parse(int(sheet) if is_position else sheet, **options)
    else:
        options.setdefault("sep", "\t" if ".tsv" in path.suffixes else ",")
        options |= {"engine": "python"} if "skipfooter" in options else {"low_memory": False}
        table = pd.read_csv(path, skipinitialspace=True, index_col=False, **options)
    table = table.rename(columns=lambda name: str(name).strip())
    ignored = {find_column(reference, table.columns.tolist()) for reference in ignore or ()}
    table = table.iloc[:, [index for index in range(table.shape[1]) if index not in ignored]]
    for name, column in table.items():
        if not is_parquet and column.dtype.kind == "O":
            _check_missing_tokens(column, name)
    return table


def _check_missing_tokens(column: pd.Series, name: object) -> None:
    """Raise if only words such as "NA" prevent `column` from being numeric."""
    words = pd.Series(column.dropna().unique()).astype("str")
    others = words[pd.to_numeric(words, errors="coerce").isna()]
    if 0 < len(others) < len(words) and all(map(is_missing_token, others)):
        raise ValueError(
            f"column {name!r} has {others.iloc[0]!r}, but otherwise numbers. If that is a missing "
            "value, pass it to --na-values"
        )
