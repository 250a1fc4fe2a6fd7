"""The command's flags. Each is named after the argument that it sets, and has its default."""

import argparse
import re
import shlex
from decimal import Decimal
from pathlib import Path
from typing import Any

from bitmine.errors import FileFormatError
from bitmine.io.readers import LAYOUTS

# The keyword arguments of `add_argument`, by the name of the library's parameter.
type FlagGroup = dict[str, dict[str, Any]]


def parse_fraction(text: str) -> float:
    """Parse 0.07 or 7%, which give the same float."""
    float(text.removesuffix("%"))  # Raises ValueError, which argparse reports; Decimal does not.
    return float(Decimal(text[:-1]) / 100) if text.endswith("%") else float(text)


def parse_integer(text: str) -> int:
    """Parse an integer, which may be written as 1e6."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def parse_size(text: str) -> int:
    """Parse a number of bytes, with an optional unit K, M or G."""
    match = re.fullmatch(r"([0-9.]{1,18}) ?([KMG]?)I?B?", text.upper())
    if match is None:
        raise ValueError(text)
    return int(float(match[1]) * 1024 ** ["", "K", "M", "G"].index(match[2]))


def parse_gap(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def parse_delimiter(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def parse_bins(text: str) -> tuple[str | None, int | list[float] | None]:
    """Parse a column and its bins from `4`, `age=4`, `age=18,65`, `age=18,` or `month=none`."""
    column, _, bins = text.rpartition("=")
    if column and bins.lower() == "none":
        return column, None
    edges = [float(edge) for edge in bins.split(",") if edge] if "," in bins else None
    return column or None, int(bins) if edges is None else edges


def parse_condition(text: str) -> tuple[str, str, str]:
    """Parse a column, a comparison operator and a value from text such as `year>=2011`."""
    match = re.fullmatch(r"(.+?) *(==?|!=|<=?|>=?) *(.+)", text, re.DOTALL)
    if match is None:
        raise ValueError(text)
    return match[1], match[2].replace("==", "="), match[3]


def _define_list_flag(metavar: str, help: str, **options: Any) -> dict[str, Any]:
    return {"action": "extend", "nargs": "+", "metavar": metavar, "help": help, **options}


def _define_flag(convert: Any, metavar: str, help: str) -> dict[str, Any]:
    return {"type": convert, "metavar": metavar, "help": help}


READING = {
    "layout": {"choices": LAYOUTS, "help": "needed only if the file is ambiguous"},
    "transaction": _define_list_flag("COLUMN", "the key of a long table's transactions"),
    "item": _define_flag(str, "COLUMN", "the items of a long table"),
    "item_sep": _define_flag(parse_delimiter, "TEXT", "the delimiter between the items of a cell"),
    "no_item_sep": {
        "action": "store_const",
        "const": False,
        "dest": "item_sep",
        "help": "make each cell one item",
    },
    "quantity": _define_flag(str, "COLUMN", "an item is present if this column's sum is positive"),
    "value": _define_flag(str, "COLUMN", "an amount per line, such as revenue"),
    "attributes": _define_list_flag("COLUMN", "columns that describe a long table's transactions"),
    "where": _define_list_flag(
        "CONDITION",
        "select transactions, as in country=France or 'year>=2011'",
        type=parse_condition,
    ),
    "header": {"action": argparse.BooleanOptionalAction, "help": "the first row names the columns"},
    "ignore": _define_list_flag("COLUMN", "columns to leave out, by name or position from 0"),
    "no_ignore": {
        "action": "store_const",
        "const": False,
        "dest": "ignore",
        "help": "keep columns of baskets that look like keys or sizes",
    },
    "na_values": _define_list_flag("WORD", "words that stand for a missing value"),
    "bins": _define_list_flag(
        "BINS", "for numeric columns: 4, or age=4 fare=10,50 month=none", type=parse_bins
    ),
    "sep": _define_flag(parse_delimiter, "CHARACTER", "what separates cells, or 'tab'"),
    "encoding": _define_flag(str, "NAME", "of a text file (default: UTF-8)"),
    "sheet": _define_flag(str, "SHEET", "by name or position from 0 (default: first visible)"),
    "taxonomy": _define_flag(Path, "CSV", "lines of an item or category, and its parent"),
    "skiprows": _define_flag(parse_integer, "N", "lines to skip at the top"),
    "skipfooter": _define_flag(parse_integer, "N", "non-empty rows to skip at the end"),
}
SEARCH = {
    "min_support": _define_flag(
        parse_fraction, "FRACTION", "minimum fraction of transactions, as 0.1 or 10%%"
    ),
    "min_count": _define_flag(parse_integer, "N", "minimum number of transactions"),
    "top_k": _define_flag(parse_integer, "K", "only the best K"),
    "max_len": _define_flag(parse_integer, "N", "maximum number of items"),
    "exclude": _define_list_flag("ITEM", "items or columns to remove from the data"),
    "unknown": {
        "choices": ("error", "absent"),
        "help": "how to treat a named item that the data lacks (default: error)",
    },
}
ITEMSETS = {
    "min_len": _define_flag(parse_integer, "N", "minimum number of items"),
    "include": _define_list_flag("ITEM", "items that each itemset must have"),
    "sort": {
        "action": argparse.BooleanOptionalAction,
        "help": "put the most common first (default)",
    },
    "algorithm": {
        "choices": ("auto", "charm", "a-close", "hash-close"),
        "help": "each gives the same result (default: auto)",
    },
    "device": {
        "choices": ("cpu", "cuda"),
        "help": "where a-close or hash-close counts; cuda needs bitmine[cuda] (default: cpu)",
    },
}
RANKING = {"by": {"choices": ("count", "value"), "help": "what to rank by (default: count)"}}
RULES = {
    "min_confidence": _define_flag(parse_fraction, "FRACTION", "minimum confidence"),
    "min_lift": _define_flag(float, "LIFT", "minimum lift"),
    "max_lift": _define_flag(float, "LIFT", "maximum lift"),
    "deduplicate": {"action": "store_true", "help": "keep each itemset's most confident rule"},
    "kind": {"choices": ("productive", "non-redundant", "all"), "help": "default: productive"},
    "consequent": _define_list_flag("ITEM", "items allowed, alone, on the right"),
    "antecedent": _define_list_flag("ITEM", "items allowed on the left"),
    "alpha": _define_flag(
        parse_fraction, "LEVEL", "keep only rules that are significant at this level"
    ),
    "measures": _define_list_flag("NAME", "more columns, such as conviction or phi"),
    "by": _define_flag(str, "MEASURE", "what to rank by (default: leverage)"),
    "saved": {"action": "store_true", "help": "FILE holds closed or frequent sets, saved by -o"},
}
NEGATIVE_PAIRS = {name: flag for name, flag in SEARCH.items() if name != "max_len"} | {
    "alpha": _define_flag(parse_fraction, "LEVEL", "significance level (default: 0.05)"),
    "measures": RULES["measures"],
}
SEQUENCE_READING = {
    "sequence": _define_list_flag("COLUMN", "the key of a long table's sequences"),
    "time": _define_flag(str, "COLUMN", "the times of a long table"),
    "time_format": _define_flag(
        str, "FORMAT", "such as %%d/%%m/%%Y (default: ISO 8601 or numbers)"
    ),
} | {
    name: READING[name]
    for name in (
        *("item", "item_sep", "no_item_sep", "quantity", "header", "na_values"),
        *("sep", "encoding", "sheet", "skiprows", "skipfooter"),
    )
}
SEQUENCE_SEARCH = {
    "min_support": _define_flag(parse_fraction, "FRACTION", "minimum fraction of sequences"),
    "min_count": _define_flag(parse_integer, "N", "minimum number of sequences"),
    "max_len": SEARCH["max_len"],
    "max_gap": _define_flag(parse_gap, "GAP", "between matched events: a number of events, or 30D"),
}
SEQUENTIAL_PATTERNS = {
    "top_k": SEARCH["top_k"],
    "min_len": ITEMSETS["min_len"],
    "closed": {"action": "store_true", "help": "only patterns that no item extends at no loss"},
}
SUBGROUPS = {
    "target": _define_flag(str, "COLUMN", "a numeric or Boolean column, or an item")
    | {"required": True},
    **SEARCH,
    "size_exponent": _define_flag(float, "POWER", "higher favours larger subgroups (default: 0.5)"),
    "direction": {"choices": ("high", "low"), "help": "of the target's mean (default: high)"},
    "selection": {"choices": ("covering", "top"), "help": "default: covering"},
    "bins": _define_flag(parse_integer, "N", "thresholds per numeric column (default: 32)"),
    "weights": _define_flag(str, "COLUMN", "the number of observations in each row of a table"),
    "alpha": _define_flag(parse_fraction, "LEVEL", "keep only significant subgroups"),
    "random_state": _define_flag(parse_integer, "SEED", "for --alpha (default: 0)"),
}
COMPARISON = {
    "by": _define_flag(str, "COLUMN", "the group of each transaction") | {"required": True},
    **SEARCH,
    "min_len": ITEMSETS["min_len"],
    "alpha": _define_flag(parse_fraction, "LEVEL", "significance level (default: 0.05; 1 for all)"),
}
LIMITS = {
    "max_results": _define_flag(parse_integer, "N", "stop with an error beyond this many results"),
    "max_memory": _define_flag(
        parse_size, "SIZE", "stop with an error beyond this much, such as 2G"
    ),
    "n_jobs": _define_flag(parse_integer, "N", "threads (default: all cores)"),
    "progress": {"action": argparse.BooleanOptionalAction, "help": "show a bar while mining"},
}


def add_output_flags(command: argparse.ArgumentParser) -> None:
    group = command.add_mutually_exclusive_group()
    group.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help=".parquet, .csv, .xlsx, .html (report), .dat (FIMI) or .txt (SPMF)",
    )
    group.add_argument(
        "--format",
        choices=("table", "csv", "fimi", "spmf"),
        help="of standard output (default: a short table on a terminal, CSV in a pipe)",
    )


def add_flag_group(command: argparse.ArgumentParser, title: str, flags: FlagGroup) -> None:
    group = command.add_argument_group(title)
    exclusive_group = group.add_mutually_exclusive_group() if "ignore" in flags else group
    for name, settings in flags.items():
        (exclusive_group if name.endswith("ignore") else group).add_argument(
            _format_flag(name), **settings
        )


def _format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _format_arguments(arguments: dict[str, Any]) -> str:
    words = []
    for name, value in arguments.items():
        if isinstance(value, bool):
            words.append(_format_flag(name if value else f"no_{name}"))
        else:
            words += [_format_flag(name), *map(shlex.quote, _format_value(value))]
    return " ".join(words)


def _format_value(value: object) -> list[str]:
    if isinstance(value, dict):
        edges = {k: "".join(f"{e:g}," for e in v) for k, v in value.items() if isinstance(v, list)}
        return [f"{column}={bins}" for column, bins in (value | edges).items()]
    if isinstance(value, list):
        return list(map(str, value))
    return ["tab" if value == "\t" else str(value)]


def format_with_flags(problem: Exception | str) -> str:
    """Return the library's message, with its parameter names replaced by flags."""
    if isinstance(problem, FileFormatError):
        return problem.format_message(_format_arguments)
    names = [
        *READING,
        *SEARCH,
        *ITEMSETS,
        *RULES,
        *SUBGROUPS,
        *LIMITS,
        *SEQUENCE_READING,
        *SEQUENCE_SEARCH,
    ]
    # A name that is also an English word counts only before "=".
    pattern = "|".join(rf"{name}\b=?" if "_" in name else f"{name}=" for name in names)
    return re.sub(
        rf"(?<![\w'-])`?({pattern})`?",
        lambda match: _format_flag(match[1]).replace("=", " "),
        str(problem),
    )
